"""Detection of changes that modification times do not show."""

import json
import os
import shutil

import pytest

from dptools.storage.manifest import ModelFormat
from dptools.workspace import changes
from dptools.workspace.changes import ChangeDetector
from dptools.workspace.planning import find_forced_targets
from dptools.workspace.steps import run_step


def find_forced(workspace, external_inputs=None, changed_settings=()):
    detector = ChangeDetector(workspace)
    keys = find_forced_targets(workspace, detector, external_inputs or {}, changed_settings)
    detector.save_cache()
    return keys


def overwrite_preserving_mtime(path, text):
    status = path.stat()
    path.write_text(text)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def build_model(workspace):
    """A function that runs the steps of a model and of an output that depends on it."""
    with ModelFormat("test", 1, "make").create(workspace.root / "template", {}) as directory:
        for name in ("weights", "moses.ini"):
            (directory / name).write_text("original")

    def build_model():
        manifest = workspace.root / "lm/en/manifest.json"
        run_step(workspace, manifest, [], "mkdir -p lm && cp -R template lm/en")
        run_step(workspace, workspace.root / "lm/output", [manifest], "cat lm/en/moses.ini")

    build_model()
    assert not find_forced(workspace)
    return build_model


def test_cached_fingerprint_is_reused_until_content_changes(workspace, write, monkeypatch):
    monkeypatch.setattr(changes, "_TIMESTAMP_RESOLUTION_SECONDS", 0)
    source, target = write("source", "a" * 100_000), workspace.root / "lm/target"
    run_step(workspace, target, [source], "echo")
    assert not find_forced(workspace, {target: [source]})
    with monkeypatch.context() as patch:
        read_paths, compute_fingerprint = [], changes.compute_fingerprint
        patch.setattr(
            changes,
            "compute_fingerprint",
            lambda path: read_paths.append(path) or compute_fingerprint(path),
        )
        assert not find_forced(workspace, {target: [source]})
        assert read_paths == [target]
    overwrite_preserving_mtime(source, "b" * 100_000)
    assert find_forced(workspace, {target: [source]}) == {"lm/target"}


def test_directory_input_is_adopted_by_older_record_and_then_tracked(workspace, write):
    weights, target = write("encoder/weights", "a"), workspace.root / "detect/target"
    inputs = {target: [weights.parent]}
    run_step(workspace, target, [], "cat encoder/weights")
    assert find_forced(workspace, inputs) == {"detect/target"}
    run_step(workspace, target, inputs[target], "false")
    assert not find_forced(workspace, inputs)
    overwrite_preserving_mtime(weights, "b")
    assert find_forced(workspace, inputs) == {"detect/target"}
    run_step(workspace, target, inputs[target], "cat encoder/weights")
    assert target.read_text() == "b"


def test_deleted_input_with_shared_name_is_not_a_change(workspace, tmp_path_factory):
    sources = [tmp_path_factory.mktemp("external") / "text" for _ in range(2)]
    for source in sources:
        source.write_text(str(source))
    target = workspace.root / "prepare/mono.zh"
    run_step(workspace, target, sources, "echo")
    assert not find_forced(workspace, {target: sources[1:]})
    assert find_forced(workspace, {target: sources[::-1]}) == {"prepare/mono.zh"}


def test_changed_setting_forces_dependents(workspace, write):
    first, second = workspace.root / "lm/a", workspace.root / "lm/b"
    run_step(workspace, first, [write("settings/A", "1")], "echo")
    run_step(workspace, second, [first], "echo")
    assert find_forced(workspace, changed_settings=["A", "B"]) == {"lm/a", "lm/b"}


def test_modified_model_file_is_backed_up_and_rebuilt(workspace, build_model):
    overwrite_preserving_mtime(workspace.root / "lm/en/weights", "modified")
    assert find_forced(workspace) == {"lm/en/manifest.json", "lm/output"}
    build_model()
    assert (workspace.root / "lm/en/weights").read_text() == "original"
    assert (workspace.root / "backup/lm/en.1/weights").read_text() == "modified"


def test_edited_moses_ini_is_kept_and_rebuilds_dependents(workspace, build_model):
    overwrite_preserving_mtime(workspace.root / "lm/en/moses.ini", "modified")
    assert find_forced(workspace) == {"lm/output"}
    build_model()
    assert (workspace.root / "lm/output").read_text() == "modified"
    assert not find_forced(workspace)


@pytest.mark.parametrize("content", ["", "[]", '{"target": "lm/output"}'])
def test_target_with_malformed_record_is_forced(workspace, build_model, write, content):
    write("steps/lm--output.json", content)
    assert find_forced(workspace) == {"lm/output"}


@pytest.mark.parametrize("name", ["a;b", "$(info a)", "a b", "a=b", "../../a"])
def test_names_with_make_syntax_are_not_listed(workspace, build_model, write, name):
    record = json.loads((workspace.steps_directory / "lm--output.json").read_text())
    write("steps/other.json", json.dumps(record | {"target": f"lm/{name}"}))
    shutil.copy("lm/output", f"lm/{name.replace('/', '')}")
    assert not find_forced(workspace)

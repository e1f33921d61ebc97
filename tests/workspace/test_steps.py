"""Skipping, locking, failure handling and staleness of Makefile steps."""

import os
import re
import subprocess

import pytest

from dptools.errors import UserError
from dptools.workspace.approvals import approve_setting
from dptools.workspace.records import find_stale_targets, read_step_records
from dptools.workspace.steps import run_step


def test_run_step_reruns_only_when_content_changes(workspace, write):
    source, target = write("source", "a"), workspace.root / "stage" / "target"

    def run_and_count_executions():
        run_step(workspace, target, [source], "cat source; printf . >> runs")
        return len((workspace.root / "runs").read_text())

    assert (run_and_count_executions(), run_and_count_executions()) == (1, 1)
    source.write_text("b")
    assert (run_and_count_executions(), target.read_text()) == (2, "b")
    target.write_text("")
    assert (run_and_count_executions(), target.read_text()) == (3, "b")
    assert [record["target"] for record in read_step_records(workspace)] == ["stage/target"]


@pytest.mark.parametrize("command", ["echo partial; false | cat", "echo partial; kill -9 $$"])
def test_run_step_failure_leaves_no_target_or_record(workspace, command):
    with pytest.raises(UserError, match="target was not built"):
        run_step(workspace, workspace.root / "stage" / "target", [], command)
    assert not list((workspace.root / "stage").iterdir())
    assert not read_step_records(workspace)


def test_run_step_rebuilds_target_after_sigkill(run, workspace):
    target = workspace.root / "stage" / "target"
    run(
        "dptools",
        "step",
        workspace.root,
        target,
        "--run",
        "echo partial; kill -9 $PPID",
        fails=True,
    )
    assert not target.exists()
    run_step(workspace, target, [], "echo complete")
    assert [path.read_text() for path in target.parent.iterdir()] == ["complete\n"]


def test_concurrent_step_waits_for_lock(workspace):
    os.mkfifo("fifo")
    command = ["dptools", "step", ".", "target", "--run", "cat fifo"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as first:
        first.stderr.readline()
        with subprocess.Popen(command, stderr=subprocess.PIPE) as second:
            message = second.stderr.readline()
            (workspace.root / "fifo").write_text("once")
    assert b"Waiting" in message
    assert (first.returncode, second.returncode) == (0, 0)
    assert (workspace.root / "target").read_text() == "once"


def test_run_step_preserves_directory_it_did_not_create(workspace, write):
    user_file = write("lm/user-file", "user data")
    for _ in range(2):
        with pytest.raises(UserError):
            run_step(workspace, user_file.with_name("manifest.json"), [], "false")
    assert user_file.read_text() == "user data"


def test_find_stale_targets_is_transitive(workspace, write):
    setting, (first, second, unrelated) = (
        write("settings/A", "1"),
        (workspace.root / n for n in "abc"),
    )
    run_step(workspace, first, [setting], "echo same")
    run_step(workspace, second, [first], "cat a")
    run_step(workspace, unrelated, [], "echo")
    setting.write_text("2")
    assert find_stale_targets(workspace) == {first, second}
    run_step(workspace, first, [setting], "echo same")
    assert not find_stale_targets(workspace)


@pytest.mark.parametrize("has_record", [False, True])
def test_run_step_backs_up_file_that_it_did_not_write(workspace, write, caplog, has_record):
    target = workspace.root / "stage/target"
    if has_record:
        run_step(workspace, target, [], "echo built")
    for text in ("first edit", "second edit"):
        write("stage/target", text)
        run_step(workspace, target, [], "echo built")
    assert target.read_text() == "built\n"
    backups = sorted(workspace.root.glob("backup/stage/*"))
    assert [path.read_text() for path in backups] == ["first edit", "second edit"]
    assert str(backups[0]) in caplog.text


def test_run_step_replaces_its_own_output_without_backup(workspace, write):
    for text in "ab":
        run_step(workspace, workspace.root / "target", [write("source", text)], "cat source")
    assert (workspace.root / "target").read_text() == "b"
    assert not workspace.backup_directory.exists()


def test_run_step_drops_former_input_from_record(workspace, write):
    setting, target = write("settings/A", "1"), workspace.root / "target"
    run_step(workspace, target, [setting], "echo")
    setting.write_text("2")
    run_step(workspace, target, [], "false")
    assert not find_stale_targets(workspace)


@pytest.mark.parametrize("name", ["LM_COMMAND", "TVSUB_REPOSITORY"])
def test_run_step_requires_approval_of_exact_value(workspace, write, monkeypatch, name):
    monkeypatch.setenv("XDG_STATE_HOME", str(workspace.root / "state"))
    setting, target = write(f"settings/{name}", "cat $x\x1b[2K\n"), workspace.root / "target"
    approve_setting(name, "cat $x")
    with pytest.raises(UserError, match=re.escape(f"{name}='cat $$x\\x1b[2K'")):
        run_step(workspace, target, [setting], "echo")
    assert not target.exists()
    setting.write_text("cat $x\n")
    run_step(workspace, target, [setting], "echo")
    assert target.exists()

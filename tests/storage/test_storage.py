import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from dptools.errors import UserError
from dptools.storage.atomic import lock_directory, open_atomic_file
from dptools.storage.manifest import ModelFormat

FORMAT = ModelFormat("toy model", 2, "`dp-toy`")


@pytest.fixture
def model(tmp_path):
    with FORMAT.create(tmp_path / "model", {"size": 3}, seed=7) as partial_directory:
        (partial_directory / "weights").write_text("12345")
    return tmp_path / "model"


def test_create_gives_weights_the_manifest_permissions(tmp_path):
    with FORMAT.create(tmp_path / "model", {}) as partial_directory:
        (partial_directory / "weights.safetensors").touch(0o400)
    assert len({path.stat().st_mode for path in (tmp_path / "model").iterdir()}) == 1


def test_open_atomic_file_keeps_old_content_on_error(write, tmp_path):
    path = write("out", "old")
    with pytest.raises(KeyError), open_atomic_file(path) as stream:
        stream.write(b"new")
        raise KeyError
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_open_atomic_file_follows_symlink(write, tmp_path):
    path, link = write("out", "old"), tmp_path / "link"
    link.symlink_to(path)
    with open_atomic_file(link) as stream:
        stream.write(b"new")
    assert link.is_symlink()
    assert path.read_text() == "new"


def test_create_records_kind_version_settings_and_seed(model):
    manifest = json.loads((model / "manifest.json").read_text())
    assert [manifest[key] for key in ("kind", "version", "seed")] == ["toy model", 2, 7]
    assert FORMAT.open(model) == {"size": 3}


def test_create_keeps_old_model_on_error(model, tmp_path):
    with pytest.raises(KeyError), FORMAT.create(model, {"size": 4}):
        raise KeyError
    assert FORMAT.open(model) == {"size": 3}
    assert list(tmp_path.iterdir()) == [model]


def test_create_replaces_old_model_and_keeps_mode(model):
    model.chmod(0o710)
    with FORMAT.create(model, {"size": 4}):
        pass
    assert [path.name for path in model.parent.rglob("*")] == ["model", "manifest.json"]
    assert model.stat().st_mode & 0o777 == 0o710


@pytest.mark.parametrize("mode", [0o600, 0o755])
def test_open_atomic_file_keeps_mode(write, mode):
    path = write("out", "old")
    path.chmod(mode)
    with open_atomic_file(path) as stream:
        stream.write(b"new")
    assert path.stat().st_mode & 0o777 == mode


def test_open_atomic_file_accepts_longest_name(tmp_path):
    with open_atomic_file(tmp_path / ("字" * 85)) as stream:
        stream.write(b"new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"]


def test_writers_keep_user_files_with_similar_names(model, write, tmp_path):
    names = ".out.partial", ".model.partial/notes", ".model.old/notes"
    user_files = [write(name, "mine") for name in names]
    with open_atomic_file(tmp_path / "out"), FORMAT.create(model, {}):
        pass
    assert [path.read_text() for path in user_files] == ["mine"] * 3


def test_concurrent_file_writers_leave_last_complete_output(tmp_path):
    path = tmp_path / "out"
    with open_atomic_file(path) as first_stream:
        first_stream.write(b"first " * 9999)
        with open_atomic_file(path) as second_stream:
            second_stream.write(b"second")
        assert path.read_bytes() == b"second"
        first_stream.write(b"end")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first " * 9999 + b"end"]


def test_concurrent_model_writers_leave_one_complete_model(tmp_path):
    def write_model(index):
        with FORMAT.create(tmp_path / "model", {"index": index}) as partial_directory:
            (partial_directory / f"weights-{index}").write_text(str(index))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_model, range(100)))
    index = FORMAT.open(tmp_path / "model")["index"]
    names = {path.name for path in tmp_path.rglob("*")}
    assert names == {"model", "manifest.json", f"weights-{index}"}


def test_lock_directory_blocks_second_writer(tmp_path):
    def acquire_lock():
        with lock_directory(tmp_path):
            return True

    with ThreadPoolExecutor(1) as pool:
        with lock_directory(tmp_path):
            future = pool.submit(acquire_lock)
            with pytest.raises(TimeoutError):
                future.result(timeout=0.1)
        assert future.result(timeout=60)


def test_create_keeps_file_added_while_writing(model, write):
    with pytest.raises(UserError, match="contains notes"), FORMAT.create(model, {}):
        user_file = write("model/notes", "mine")
    assert user_file.read_text() == "mine"


def test_create_does_not_overwrite_unrelated_files(model, write):
    user_file = write("model/notes", "mine")
    with pytest.raises(UserError, match="contains notes"), FORMAT.create(model, {}):
        pass
    with pytest.raises(UserError, match="is a file"), FORMAT.create(user_file, {}):
        pass
    assert user_file.read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("manifest.json", None, "missing or unfinished"),
        ("manifest.json", '{"kind": "toy', "unreadable"),
        ("manifest.json", "[]", "unreadable"),
        ("manifest.json", '{"kind": "toy model", "version": 3}', "format version 3"),
        ("manifest.json", '{"kind": "parser", "version": 1}', "another kind"),
        ("weights", None, "weights is missing or truncated"),
        ("weights", "123", "weights is missing or truncated"),
        ("weights", "123\0\0", "weights does not match its checksum"),
    ],
)
def test_open_error_names_cause_and_build_command(model, name, content, cause):
    (model / name).unlink()
    if content:
        (model / name).write_text(content)
    with pytest.raises(UserError, match=f"{model} .*{cause}.*`dp-toy` makes it"):
        FORMAT.open(model)


def test_open_accepts_modified_editable_file(model):
    (model / "weights").write_text("1")
    assert FORMAT.open(model, editable_patterns=["weights"]) == {"size": 3}

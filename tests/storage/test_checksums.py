"""The verification of large model files, and of every kind of model in a work directory."""

import json
import shutil

import pytest

import dptools
from dptools.errors import UserError
from dptools.storage import checksums
from dptools.storage.manifest import ModelFormat

FORMAT = ModelFormat("toy model", 1, "`dp-toy`")
FILE_BYTES = 1 << 20


def zero_range(path, start, byte_count):
    with path.open("r+b") as stream:
        stream.seek(start)
        stream.write(bytes(byte_count))


@pytest.fixture(params=["sampled", "0.5.0"])
def large_model(request, tmp_path, monkeypatch):
    """A model with one large file, with or without a sample checksum in its manifest."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(checksums, "MAX_FULL_CHECK_BYTES", FILE_BYTES - 1)
    with FORMAT.create(tmp_path / "model", {}) as directory:
        (directory / "weights").write_bytes(b"w" * FILE_BYTES)
    if request.param == "0.5.0":
        path = tmp_path / "model/manifest.json"
        manifest = json.loads(path.read_text())
        del manifest["files"]["weights"]["sample_crc32"]
        path.write_text(json.dumps(manifest))
    return tmp_path / "model"


@pytest.mark.parametrize("start", [0, FILE_BYTES // 3, FILE_BYTES - FILE_BYTES // 63])
def test_open_rejects_large_file_zeroed_after_first_use(large_model, start):
    FORMAT.open(large_model)
    zero_range(large_model / "weights", start, FILE_BYTES // 63)
    for _ in range(2):
        with pytest.raises(UserError, match="weights does not match its checksum"):
            FORMAT.open(large_model)


def test_open_does_not_read_whole_copy_of_large_file(large_model, tmp_path, monkeypatch):
    FORMAT.open(large_model)
    copy = shutil.copytree(large_model, tmp_path / "copy")
    monkeypatch.setattr(checksums, "compute_fingerprint", pytest.fail)
    assert FORMAT.open(copy) == {}
    assert {path.name for path in copy.iterdir()} == {"manifest.json", "weights"}


def test_open_works_without_writable_cache(large_model, write):
    write("cache", "a file, not a directory")
    assert FORMAT.open(large_model) == {}


@pytest.mark.parametrize(
    "name",
    [
        "detect/model/weights.safetensors",
        "lm/en/model.lm",
        "lm/inserted/model.lm",
        "translate/tables/inserted/phrase-table.gz.index/scores",
        "translate/tables/inserted/reordering-table.gz.index/scores",
    ],
)
def test_translate_rejects_half_zeroed_file(work_copy, name):
    half_size = (work_copy / name).stat().st_size // 2
    zero_range(work_copy / name, half_size, half_size)
    with pytest.raises(UserError, match="does not match its checksum"):
        dptools.load(work_copy).translate("来吗")

"""The selection of packed models, and the warning about their training text."""

import logging

import pytest

from dptools.errors import UserError
from dptools.storage.manifest import ModelFormat
from dptools.workspace.layout import PackedPart, Workspace
from dptools.workspace.pack import FORMAT, pack_models


def create_model(directory, kind, **settings):
    with ModelFormat(kind, 1, "").create(directory, settings) as partial_directory:
        (partial_directory / "weights").write_text("12")


@pytest.mark.parametrize(
    ("part", "variant", "uses_lm", "expected"),
    [
        ("restore", "sentence", True, ["detect/model", "lm/inserted"]),
        ("restore", "sentence", False, ["detect/model"]),
        ("neural", "sentence", True, ["neural/variants/v"]),
        ("neural", "pro", True, ["detect/model", "lm/inserted", "neural/variants/v"]),
    ],
)
def test_pack_has_only_required_models(tmp_path, caplog, part, variant, uses_lm, expected):
    create_model(tmp_path / "w/detect/model", "detector", uses_lm=uses_lm)
    create_model(tmp_path / "w/lm/inserted", "language model")
    create_model(tmp_path / "w/neural/variants/v", "neural model", variant=variant)
    with caplog.at_level(logging.WARNING):
        pack_models(Workspace(tmp_path / "w"), tmp_path / "packed", [PackedPart(part)])
    assert FORMAT.open(tmp_path / "packed")["folders"] == expected
    assert ("training text" in caplog.text) == ("lm/inserted" in expected)


def test_pack_names_tables_with_training_text(sample_work, tmp_path, caplog):
    pack_models(Workspace(sample_work), tmp_path / "packed", [])
    assert "(translate/tables/inserted, translate/tables/plain) contain training" in caplog.text


def test_pack_rejects_corrupt_table_index(work_copy, tmp_path):
    path = work_copy / "translate/tables/plain/phrase-table.gz.index/scores"
    path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(UserError, match="scores does not match its checksum"):
        pack_models(Workspace(work_copy), tmp_path / "packed", [])

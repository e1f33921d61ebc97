"""Translation of raw text with a work directory that has only the `sentence` variant."""

import shutil

import pytest

import dptools


@pytest.fixture
def model(sentence_model_directory, tmp_path):
    shutil.copytree(sentence_model_directory, tmp_path / "neural/variants/sentence")
    return dptools.load(tmp_path)


def test_translate_rejects_only_explicit_restore(model):
    assert model.translate("我吃鱼", engine="neural") == ["I ate fish"]
    with pytest.raises(dptools.UserError, match="sentence reads no restored pronouns"):
        model.translate("我吃鱼", pronouns="restore", engine="neural")


def test_translate_preserves_literals_that_model_cannot_copy(model):
    lines = ["<i>我吃鱼</i>", "我吃鱼a.b@example.net", "No Chinese"]
    expected = ["<i>I ate fish</i>", "I ate fish a.b@example.net", "No Chinese"]
    assert model.translate(lines, engine="neural") == expected

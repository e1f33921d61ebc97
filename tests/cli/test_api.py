"""The Python API, packed models and subtitles, compared with the commands' output on text."""

import shutil
import sys
from typing import get_args

import pytest

import dptools
from dptools.api import EngineName, PronounModeName
from dptools.inference.translator import PronounMode, TranslationEngine


@pytest.fixture(scope="module")
def model(sample_work):
    return dptools.load(sample_work)


@pytest.fixture
def read_work_lines(sample_work):
    """A function that reads a file of the sample work directory as a list of lines."""
    return lambda name: (sample_work / name).read_text(encoding="utf-8").split("\n")[:-1]


def test_model_methods_match_pipeline_outputs(model, sample_work, read_work_lines):
    source = read_work_lines("corpus/test/text.zh")
    with (sample_work / "corpus/test/text.zh").open(encoding="utf-8") as stream:
        restored = model.restore(stream)
    assert [line.render() for line in restored] == read_work_lines("detect/test.zh")
    assert [line.text for line in restored] == source
    assert all(0 < pronoun.probability <= 1 for line in restored for pronoun in line.pronouns)
    annotated = model.annotate("\n".join(source), read_work_lines("corpus/test/text.en"))
    assert [line.render() for line in annotated] == read_work_lines("annotate/test.zh")
    assert model.translate(source) == read_work_lines("translate/test.generated.en")
    assert model.translate(source, pronouns="none") == read_work_lines("translate/test.baseline.en")


def test_load_is_independent_of_later_working_directory(model, sample_work, tmp_path, monkeypatch):
    monkeypatch.chdir(sample_work.parent)
    relative_model = dptools.load(sample_work.name)
    monkeypatch.chdir(tmp_path)
    assert relative_model.translate("明天来吗？") == model.translate("明天来吗？")


def test_restore_keeps_no_context_between_calls(model):
    expected = model.restore(["明天来吗？"], threshold=0)
    model.restore(["他是我哥哥。", "他很忙。"])
    assert model.restore(["明天来吗？"], threshold=0) == expected
    assert model.restore("<你>来吗", threshold=1)[0].pronouns == (dptools.Pronoun(0, "你", None),)
    assert model.restore([]) == model.translate("") == model.annotate([], []) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.restore(["好", "一\n二"]), "Line 2 contains the invalid character"),
        (lambda model: model.restore("好" * 10**6), "Line 1 exceeds the limit"),
        (lambda model: model.translate(["好", None]), "Line 2 has the type NoneType"),
        (lambda model: model.translate(None), "iterable of lines, not NoneType"),
        (lambda model: model.annotate(["好"], []), "the translation has 0"),
        (lambda model: model.annotate(["Fine"], ["好"]), "swapped"),
        (
            lambda model: model.translate("好", pronouns="all"),
            "pronouns='all' is not one of restore",
        ),
        (lambda model: model.translate("好", engine="rules"), "engine='rules' is not one of smt"),
        (lambda model: model.restore("好")[0].render("jsonl"), "style='jsonl' is not one of marks"),
        (lambda model: model.restore("好", threshold=2), "threshold=2 is outside"),
        (lambda model: model.translate("好", engine="neural"), "make neural"),
    ],
)
def test_model_raises_user_error_for_invalid_input(model, call, message):
    with pytest.raises(dptools.UserError, match=message):
        call(model)


@pytest.mark.parametrize(
    ("alias", "enum"), [(PronounModeName, PronounMode), (EngineName, TranslationEngine)]
)
def test_literal_types_match_enums(alias, enum):
    assert get_args(alias.__value__) == tuple(enum)


def test_translate_needs_detector_only_to_restore(sample_work, tmp_path):
    model = dptools.Model(sample_work, detector=tmp_path / "missing")
    assert model.translate("好", pronouns="none") == model.translate("<我>好", pronouns="none")
    assert len(model.translate("<我>好", pronouns="given")) == 1
    # The error must come from the call itself, before any input is read.
    with pytest.raises(dptools.UserError, match="missing"):
        model.translate_batches([], PronounMode.RESTORE, TranslationEngine.SMT)


# A new interpreter is needed so that the calls import torch and numba. The spies also detect a
# change that is undone before the call returns, which other threads would observe.
GC_SCRIPT = """
import gc, sys

def get_gc_state():
    return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()

def install_spy(name):
    original = getattr(gc, name)
    def spy(*arguments):
        caller = sys._getframe(1).f_globals["__name__"]
        if caller.startswith("dptools"):
            print(caller, "called", name)
        return original(*arguments)
    setattr(gc, name, spy)

for name in ("disable", "enable", "freeze", "unfreeze", "set_threshold"):
    install_spy(name)
expected = get_gc_state()
import dptools
model = dptools.load(sys.argv[1])
model.restore("来吗")
model.annotate("来吗", "Are you coming?")
model.translate("来吗")
print(get_gc_state() == expected)
"""


def test_api_does_not_change_garbage_collector(run, sample_work):
    assert run(sys.executable, "-c", GC_SCRIPT, sample_work).stdout == "True\n"


def test_pack_output_is_self_contained_and_has_no_corpus(
    run, make, work_copy, tmp_path, read_work_lines
):
    run("dp-pack", work_copy, "-o", tmp_path / "packed")
    (work_copy / "settings/SEED").write_text("2\n")
    assert "out of date" in run("dp-pack", work_copy, "-o", tmp_path / "old", fails=True).stderr
    shutil.rmtree(work_copy)
    moved_directory = (tmp_path / "packed").rename(tmp_path / "moved")
    assert {path.name for path in moved_directory.iterdir()} == {
        "detect",
        "lm",
        "translate",
        "manifest.json",
    }
    assert not [
        *moved_directory.rglob("*.zh"),
        *moved_directory.rglob("*.en"),
        *moved_directory.rglob("*.arpa"),
    ]
    translated = dptools.load(moved_directory).translate(read_work_lines("corpus/test/text.zh"))
    assert translated == read_work_lines("translate/test.generated.en")
    assert "is a model" in make("detect", f"WORK={moved_directory}", fails=True).stderr


def test_subtitle_cues_are_processed_as_one_chronological_document(
    run, model, sample_work, write, read_work_lines
):
    utterances = [line for line in read_work_lines("corpus/test/text.zh") if line][:30]

    def format_reversed_srt(texts):
        cues = [
            f"{index}\n00:00:{index:02},000 --> 00:00:59,000\n<i>{text}</i>\n\n"
            for index, text in enumerate(texts)
        ]
        return "".join(reversed(cues))

    path = write(
        "电影 1.srt", format_reversed_srt(utterances).replace("\n", "\r\n").encode("utf-16")
    )
    run("dp-translate", "--model", sample_work, path, "-o", path.with_suffix(".en.srt"))
    assert path.with_suffix(".en.srt").read_text() == format_reversed_srt(
        model.translate(utterances)
    )
    restored = run(
        "dp-restore",
        "--model",
        sample_work,
        "--style",
        "plain",
        input=format_reversed_srt(utterances),
    )
    assert restored.stdout == format_reversed_srt(
        [line.render("plain") for line in model.restore(utterances)]
    )
    assert restored.stdout != format_reversed_srt(utterances)


def test_translate_both_writes_tab_separated_pairs(run, sample_work):
    options = "--model", sample_work, "--pronouns", "none", "--both"
    assert run("dp-translate", *options, input="A\tB\n").stdout == "A B\tA B\n"

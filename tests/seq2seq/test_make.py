"""Tests of the Make targets neural, summarize and answer, and of the commands that use them."""

import shutil

import pytest

SMALL_MODEL_OVERRIDES = "width=32 filter_size=64 updates=20 beam=2"
DOCUMENT_VARIANT = "pro-words+labels+adversarial"


@pytest.fixture(scope="module")
def trained_workspace(make, sample_work, tmp_path_factory):
    """Return a work directory with all three targets built, and Make's standard output."""
    work_directory = shutil.copytree(sample_work, tmp_path_factory.mktemp("neural") / "work")
    result = make(
        *("-j2", "neural", "summarize", "answer", f"WORK={work_directory}"),
        f"NEURAL_SET={SMALL_MODEL_OVERRIDES}",
        *(f"NEURAL_VARIANTS=sentence {DOCUMENT_VARIANT}", "NEURAL_UPDATES=3"),
        *(f"QA_SET={SMALL_MODEL_OVERRIDES} max_tokens=60", "QA_VARIANTS=pro-words", "QA_UPDATES=3"),
        env={"OMP_NUM_THREADS": 1},
    )
    return work_directory, result.stdout


def test_make_scores_every_system_and_is_idempotent(make, trained_workspace):
    work_directory, stdout = trained_workspace
    for label in ("Neural, sentence", f"Neural, {DOCUMENT_VARIANT}", "ROUGE-L", "lead", "nearest"):
        assert label in stdout
    assert "[" not in make("neural", "summarize", "answer", f"WORK={work_directory}").stderr


def test_translate_selects_variant_by_pronoun_mode(run, trained_workspace):
    work_directory, _ = trained_workspace
    outputs = [
        (work_directory / f"neural/test.{variant}.en").read_text()
        for variant in (DOCUMENT_VARIANT, "sentence")
    ]
    assert outputs[0] != outputs[1]
    command = "dp-translate", "--model", work_directory, "--engine", "neural"
    source_path = work_directory / "corpus/test/text.zh"
    for pronoun_mode, expected in zip(("restore", "none"), outputs, strict=True):
        assert run(*command, "--pronouns", pronoun_mode, source_path).stdout == expected


def test_summarize_writes_one_line_per_input_line(run, trained_workspace):
    text = f"小猫不吃饭。怎么办？\n\n{'很长。' * 100}\n"
    result = run("dp-summarize", "--model", trained_workspace[0], input=text)
    assert [bool(line) for line in result.stdout.split("\n")] == [True, False, True, False]
    assert "Truncated 1 lines to max_tokens=60" in result.stderr


def test_restore_texts_preserves_input_characters(run, sample_work):
    text = "吃饭了吗？ 还没有！！ a &amp; b;想去吗\n\n 。\n"
    options = "--texts", "--style", "placeholder", "--threshold", 0
    marked_text = run("dp-restore", "--model", sample_work, *options, input=text).stdout
    assert "<zp>" in marked_text and marked_text.replace("<zp>", "") == text


def test_answer_without_model_names_make_target(run, sample_work):
    assert "`make answer`" in run("dp-answer", "--model", sample_work, fails=True).stderr


@pytest.mark.parametrize(
    "assignment", ["NEURAL_VARIANTS=pro nonsense", "QA_SET=width=2 nonsense=1"]
)
def test_make_rejects_invalid_setting_before_building(make, tmp_path, assignment):
    assert "nonsense" in make("neural", f"WORK={tmp_path}/w", assignment, fails=True).stderr
    assert not (tmp_path / "w/corpus").exists()

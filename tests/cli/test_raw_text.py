"""The inference commands on edge cases of raw text, and on missing or relocated models."""

import json
import shutil

import pytest

from dptools.smt.system import load_system
from dptools.text.chinese import normalize_text
from dptools.text.marks import MARK_SYNTAX

RESERVED_STRINGS = ["|||", "|", "[", "]", "&", "<s>", "</s>", "<unk>", "<script>"]
EDGE_CASE_PAIRS = [
    *((f"看到 {text} 了吗", f"Did you see {text} there?") for text in RESERVED_STRINGS),
    ("<书名>看完了", "I finished <the book>."),
    *((f"到了{separator}吗", f"Are{separator}you there?") for separator in "\r\u2028\x85\f"),
    ("", "Only English."),
    ("只有中文", ""),
    (" \u3000", ""),
    (250 * "太晚了吧，", "I say: " + 333 * "too late, "),
]
# Spelling variants that must all give the output of the first pair.
EQUIVALENT_PAIRS = [
    ("还没吃饭，我们走吧", "I haven't eaten, let's go."),
    ("還沒吃飯，我們走吧", "I haven’t eaten, let’s go."),
    ("还\u200b没吃饭,我们走吧", "I haven &apos;t eaten , let &apos;s go ."),
]


def get_stdout_lines(result):
    return result.stdout.split("\n")[:-1]


def extract_marks(line):
    """Return the normalized (preceding text, pronoun) of feature mark in `line`."""
    text, marks = MARK_SYNTAX.split(line)
    return [(normalize_text(text[: mark.position]), normalize_text(mark.pronoun)) for mark in marks]


@pytest.fixture
def input_paths(write):
    """Source and target files with one document per pair, CRLF and non-UTF-8 encodings."""
    sides = zip(*EQUIVALENT_PAIRS, *EDGE_CASE_PAIRS, strict=True)
    return [
        write(name, "\r\n\r\n".join(lines).encode(encoding))
        for name, lines, encoding in zip(
            ("a.zh", "a.en"), sides, ("gb18030", "utf-16"), strict=True
        )
    ]


@pytest.mark.parametrize("command", ["dp-annotate", "dp-restore"])
def test_marking_commands_preserve_input_text(run, sample_work, input_paths, command):
    inputs = input_paths if command == "dp-annotate" else input_paths[:1]
    lines = get_stdout_lines(run(command, "--model", sample_work, *inputs))
    assert not any(lines[1::2])
    assert [MARK_SYNTAX.split(line)[0] for line in lines[::2]] == [
        zh for zh, _ in EQUIVALENT_PAIRS + EDGE_CASE_PAIRS
    ]
    assert extract_marks(lines[0]) == extract_marks(lines[2]) == extract_marks(lines[4])


def test_translate_preserves_line_count_and_reserved_strings(run, sample_work, input_paths):
    lines = get_stdout_lines(run("dp-translate", "--model", sample_work, input_paths[0]))
    assert not any(lines[1::2])
    assert [bool(line) for line in lines[::2]] == [
        bool(zh.strip()) for zh, _ in EQUIVALENT_PAIRS + EDGE_CASE_PAIRS
    ]
    assert lines[0] == lines[2] == lines[4]
    for text, line in zip(RESERVED_STRINGS, lines[2 * len(EQUIVALENT_PAIRS) :: 2], strict=False):
        assert text in line


@pytest.fixture(params=["dp-annotate", "dp-restore", "dp-translate"])
def run_inference(request, run, write):
    """A function that runs feature inference command on `text` with the model in `work`."""

    def run_inference(work, text, **options):
        inputs = [write("in.zh", text), write("in.en", text.count("\n") * "Go.\n")]
        inputs = inputs if request.param == "dp-annotate" else inputs[:1]
        return run(request.param, "--model", work, *inputs, **options)

    return run_inference


def test_inference_on_empty_input_writes_nothing(run_inference, sample_work):
    assert run_inference(sample_work, "").stdout == ""


def test_missing_model_error_names_path_and_make_target(run_inference, tmp_path):
    message = run_inference(tmp_path / "missing", "走\n", fails=True).stderr
    assert str(tmp_path / "missing") in message
    assert "`make " in message


def test_inference_rejects_newer_format_version(run_inference, work_copy):
    for path in work_copy.rglob("manifest.json"):
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"version": 99}))
    assert "format version 99" in run_inference(work_copy, "走\n", fails=True).stderr


def test_annotate_rejects_swapped_languages(run, sample_work, sample):
    result = run(
        "dp-annotate", "--model", sample_work, sample / "dev.en", sample / "dev.zh", fails=True
    )
    assert "swapped" in result.stderr
    assert not result.stdout


def test_translate_is_unchanged_in_relocated_work_directory(run, sample_work, tmp_path):
    copied_directory = shutil.copytree(sample_work, tmp_path / "新 directory")
    # Other tests read the original concurrently, so check the paths instead of deleting it.
    paths = [
        feature.path
        for feature in load_system(copied_directory / "translate/generated").features
        if feature.path
    ]
    assert len(paths) == 3 and all(
        path.resolve().is_relative_to(copied_directory.resolve()) for path in paths
    )
    result = run(
        "dp-translate", "--model", copied_directory, copied_directory / "corpus/test/text.zh"
    )
    assert result.stdout == (copied_directory / "translate" / "test.generated.en").read_text()

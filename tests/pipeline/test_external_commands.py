"""Held-out splits, and external commands that replace stages."""

import shutil
from itertools import pairwise

import pytest

from dptools.datasets.ingest import copy_corpus, find_corpus_files
from dptools.errors import UserError

SPLITS = "train", "dev", "test"


def split_corpus(write, tmp_path, sizes):
    """Return each split's documents, as lists of (document index, line index)."""
    for suffix, word in (("zh", "话"), ("en", "line"), ("gold.zh", "<我>话")):
        texts = (
            "".join(f"{word} {document_index} {line_index}\n" for line_index in range(line_count))
            for document_index, line_count in enumerate(sizes)
        )
        write(f"all.{suffix}", "\n".join(texts))
    splits = []
    for split_name in SPLITS:
        copy_corpus(
            find_corpus_files(tmp_path / "all"), tmp_path / split_name, None, SPLITS[1:], split_name
        )
        text = (tmp_path / split_name / "text.en").read_text()
        assert text == (tmp_path / split_name / "gold.zh").read_text().replace("<我>话", "line")
        documents = (document.strip().split("\n") for document in text.split("\n\n"))
        splits.append(
            [[tuple(map(int, line.split()[1:])) for line in lines] for lines in documents]
        )
    all_lines = sorted(line for documents in splits for document in documents for line in document)
    assert all_lines == [
        (document_index, line_index)
        for document_index, size in enumerate(sizes)
        for line_index in range(size)
    ]
    return splits


@pytest.mark.parametrize("sizes", [[30, 31, 29], [7] * 40, [900, 40, 50, 60, 70]])
def test_held_out_splits_contain_whole_documents(write, tmp_path, sizes):
    for documents in split_corpus(write, tmp_path, sizes):
        assert all(len(document) == sizes[document[0][0]] for document in documents)


def test_long_document_is_split_into_contiguous_spans(write, tmp_path):
    train, dev, test = split_corpus(write, tmp_path, [3000])
    assert sum(map(len, dev)) == sum(map(len, test)) == 300
    assert all(
        current[1] == previous[1] + 1
        for document in train + dev
        for previous, current in pairwise(document)
    )
    with pytest.raises(UserError, match="too few pairs"):
        split_corpus(write, tmp_path, [2])


def test_init_makefile_holds_out_dev_and_test_unless_set(run, get_built_steps, sample, tmp_path):
    def run_make(*settings):
        goals = [f"w/corpus/{split_name}/manifest.json" for split_name in SPLITS]
        steps = get_built_steps(run("make", "-C", tmp_path / "job", "WORK=w", *goals, *settings))
        return steps, (tmp_path / "job/w/corpus/train/text.en").read_text().split()

    run("dp-init", tmp_path / "job")
    all_words = (sample / "train.en").read_text().split()
    assert 0.7 * len(all_words) < len(run_make(f"TRAIN={sample}/train")[1]) < 0.9 * len(all_words)
    assert not run_make()[0]
    assert run_make(f"DEV={sample}/dev", f"TEST={sample}/test")[1] == all_words
    (tmp_path / "job/Makefile").write_text("mine")
    assert "exists" in run("dp-init", tmp_path / "job", fails=True).stderr


def test_translate_command_is_scored_with_and_without_pronouns(make, work_copy):
    commands = "DETECT_COMMAND=sed 's/^./<我>&/'", "TRANSLATE_COMMAND=sed 's/.$$/  end/' {source}"
    output = make("translate", f"WORK={work_copy}", *commands).stdout
    assert "Your translator, with restored pronouns" in output and "+ generated" not in output
    first_line = (work_copy / "corpus/test/text.zh").read_text().split("\n")[0]
    for name, prefix in (("outside", ""), ("outside-restored", "我")):
        text = (work_copy / f"translate/test.{name}.en").read_text()
        assert text.startswith(f"{prefix}{first_line[:-1]}  end\n")


def test_external_commands_replace_stages(make, get_built_steps, aligned_work):
    commands = (
        "PREPARE_EN_COMMAND=cat",
        "ALIGN_COMMAND=sed 's/..*/0-0/' {source} | tee {forward} > {reverse}",
        "LM_COMMAND=dp-lm train --order 2",
        "ANNOTATE_COMMAND=sed 's/^./<他>&/' {source}",
    )
    files = aligned_work / "lm/inserted/manifest.json", aligned_work / "align/inserted.links"
    goals = "align", *files, f"WORK={aligned_work}"
    make(*goals, *commands)
    assert (
        "&apos;" in (text := (aligned_work / "prepare/train.en").read_text()) and " ." not in text
    )
    assert set((aligned_work / "align/train.links").read_text().split()) == {"0-0"}
    # The marks split words, so the aligner has run again.
    assert "0-0" in (aligned_work / "align/inserted.links").read_text().split()
    assert (aligned_work / "annotate/inserted.zh").read_text().startswith("他 ")
    assert '"order": 2' in (aligned_work / "lm/inserted/manifest.json").read_text()
    assert not get_built_steps(make(*goals))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-program", "command not found"),
        ("echo oops >&2; kill -9 $$", "SIGKILL. Its last output:\n  oops"),
        ("head -1", "its output has 1"),
        ("sed s/好/坏/", "line 2: without its marks"),
    ],
)
def test_outside_reports_command_failure(run, write, command, cause):
    source = write("a b.zh", "走\n好\n")
    assert (
        cause in run("dptools", "outside", "--writes", "marks", command, source, fails=True).stderr
    )


@pytest.mark.skipif(
    not all(map(shutil.which, ["eflomal-align", "lmplz"])), reason="needs eflomal and lmplz"
)
def test_eflomal_and_lmplz_run_the_pipeline(make, work_copy):
    commands = (
        "ALIGN_COMMAND=eflomal-align -s {source} -t {target} -f {forward} -r {reverse}",
        "LM_COMMAND=lmplz -o 4 -S 200M --discount_fallback",
    )
    before = (work_copy / "align/train.links").read_text()
    assert "+ generated" in make("translate", f"WORK={work_copy}", *commands).stdout
    assert (work_copy / "align/train.links").read_text() != before
    assert '"order": 4' in (work_copy / "lm/en/manifest.json").read_text()


def test_doctor_reports_available_and_missing_programs(run, tmp_path):
    lines = run("dp-doctor", env={"MOSES_HOME": tmp_path}).stdout.splitlines()
    rows = {line.split()[0]: line for line in lines}
    assert shutil.which("make") in rows["make"] and "not found" in rows["Moses"]

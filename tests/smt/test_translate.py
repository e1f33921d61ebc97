"""End-to-end tests of phrase-based translation on the sample work directory."""

import pytest


@pytest.fixture
def translate(run, sample_work):
    def translate_text(text, *options):
        return run("dp-translate", "--model", sample_work, *options, input=text).stdout.split("\n")[
            :-1
        ]

    return translate_text


def test_translate_outputs_cased_detokenized_parallel_lines(translate, sample):
    source = (sample / "train.zh").read_text(encoding="utf-8").split("\n")[:60]
    output = translate("\n".join(source) + "\n")
    assert [bool(line) for line in output] == [bool(line) for line in source]
    assert not any(" ." in line or "&apos;" in line or line[:1].islower() for line in output)


def test_translate_uses_marks_only_with_pronouns_given(translate):
    lines = "<他>很累。\n<她>很累。\n很累。\n"
    he, she, _ = translate(lines, "--pronouns", "given")
    assert he.startswith("He")
    assert she.startswith("She")
    assert len(set(translate(lines, "--pronouns", "none"))) == 1


def test_translate_handles_notation_traditional_script_and_long_lines(translate):
    notation, simplified, traditional, long_line = translate(
        "我 ||| <s> </s> <unk> [ ] & | <书名>\n我们喜欢这个\n我們喜歡這個\n"
        + "我很好，" * 300
        + "\n",
        "--pronouns",
        "none",
    )
    for text in ("|||", "<s>", "</s>", "<unk>", "[", "]", "&"):
        assert text in notation
    assert notation.count("<") == notation.count(">") == 4
    assert simplified == traditional
    assert len(long_line.split()) > 300


def test_translate_matches_make_output(translate, sample, sample_work):
    expected = (sample_work / "translate/test.generated.en").read_text(encoding="utf-8")
    assert translate((sample / "test.zh").read_bytes()) == expected.split("\n")[:-1]


def test_translate_treats_multiword_mark_as_overt_text(translate):
    marked, overt = translate("这是<我自己的>书\n这是我自己的书\n", "--pronouns", "given")
    assert marked == overt


def test_index_command_skips_current_indexes(run, work_copy):
    def get_index_file_stats():
        paths = work_copy.glob("translate/tables/plain/*.index/*")
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}

    expected = get_index_file_stats()
    assert expected
    run("dp-smt", "index", work_copy / "translate/baseline")
    assert get_index_file_stats() == expected


def test_inserted_alignment_preserves_plain_alignment(sample_work):
    def read_aligned_words(tokens, links):
        texts = ((sample_work / name).read_text().splitlines() for name in (tokens, links))
        return {
            (row, line.split()[int(i)], j)
            for row, (line, pairs) in enumerate(zip(*texts, strict=True))
            for i, j in (pair.split("-") for pair in pairs.split())
        }

    plain = read_aligned_words("prepare/train.zh", "align/train.links")
    inserted = read_aligned_words("annotate/train.tokens.zh", "align/inserted.links")
    added = inserted - plain
    assert added and all(word.startswith("<") for _, word, _ in added)
    assert {(row, j) for row, _, j in plain - inserted} <= {(row, j) for row, _, j in added}


def test_generated_system_adds_plain_table_only_for_1best_input(make, work_copy):
    ini = work_copy / "translate/generated/moses.ini"
    assert "tables/inserted" in ini.read_text() and "tables/plain" not in ini.read_text()
    make(ini.with_name("manifest.json"), f"WORK={work_copy}", "GENERATED_INPUT=marks")
    assert "tables/inserted" in ini.read_text() and "tables/plain" in ini.read_text()

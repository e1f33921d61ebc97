"""Tests of the language checks, alone and through import and ingestion."""

import json

import pytest
from click.testing import CliRunner

from dptools.cli.corpus import command as corpus_command
from dptools.datasets.checks import ExclusionReason, PairChecker
from dptools.datasets.importers.segment_table import SegmentTable
from dptools.datasets.importers.writer import write_corpus
from dptools.datasets.ingest import FORMAT, copy_corpus, find_corpus_files
from dptools.errors import UserError
from dptools.formats.csv_tables import Row

VALID_PAIRS = [
    ("门锁好了吗？", "Did you lock the door?"),
    ("早就锁了。", "I did, long ago."),
    ("那就睡吧。", "Then go to sleep."),
    ("晚安。", "Good night."),
]
JAPANESE = ["鍵をかけましたか？", "とっくにかけました。", "では寝ましょう。", "就寝"]
FRENCH = ["Tu as fermé la porte ?", "Oui, il y a longtemps.", "Alors va dormir.", "Bonne nuit."]
SOURCES, TARGETS = map(list, zip(*VALID_PAIRS, strict=True))
MIXED_PAIRS = [
    VALID_PAIRS[0],
    ("翻译 小王", "校对 小李"),
    VALID_PAIRS[1],
    ("", ""),
    (JAPANESE[0], "Did you use the key?"),
    ("Turn off the light.", "把灯关了。"),
    *VALID_PAIRS[2:],
]


@pytest.fixture
def write_pairs(write, tmp_path):
    def write_pairs(pairs):
        for language, lines in zip(("zh", "en"), zip(*pairs, strict=True), strict=True):
            write(f"in.{language}", "".join(f"{line}\n" for line in lines))
        return tmp_path / "in"

    return write_pairs


def read_pairs(prefix):
    sides = (prefix.with_suffix(suffix).read_text().splitlines() for suffix in (".zh", ".en"))
    return list(zip(*sides, strict=True))


def import_pairs(pairs, prefix):
    rows = (Row(line_number, list(pair)) for line_number, pair in enumerate(pairs, 1))
    write_corpus([SegmentTable("in.tsv", "table", ["zh", "en"], rows)], prefix, False, False)


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("鍵をかけましたか？", "Did you lock it?", ExclusionReason.SOURCE_LANGUAGE),
        ("東京都知事選挙の結果です", "The election result", ExclusionReason.SOURCE_LANGUAGE),
        ("문을 잠갔어요?", "Did you lock it?", ExclusionReason.SOURCE_LANGUAGE),
        ("Ты запер дверь?", "Did you lock it?", ExclusionReason.SOURCE_LANGUAGE),
        ("Did you lock it?", "Did you lock it?", ExclusionReason.SOURCE_LANGUAGE),
        ("锁门了吗", "鍵をかけましたか？", ExclusionReason.TARGET_LANGUAGE),
        ("锁门了吗", "Ты запер дверь?", ExclusionReason.TARGET_LANGUAGE),
        ("锁门了吗", "Est-ce que tu as fermé la porte ?", ExclusionReason.TARGET_LANGUAGE),
        ("锁门了吗", "Hast du die Tür abgeschlossen?", ExclusionReason.TARGET_LANGUAGE),
        ("锁门了吗", "Did you lock the 门?", ExclusionReason.SOURCE_IN_TARGET),
        ("", "字幕组", ExclusionReason.SOURCE_IN_TARGET),
        ("1998", "第二年", ExclusionReason.SOURCE_IN_TARGET),
        ("OK", "He wrote the character 好 twice.", ExclusionReason.SOURCE_IN_TARGET),
        ("Did you lock it?", "锁门了吗", ExclusionReason.SWAPPED),
        ("OK", "OK.", None),
        ("Mary Ann Smith", "Mary Ann Smith?", None),
        ("3.14", "3.14", None),
        ("J-o-h-n", "J-o-h-n.", None),
        ("♪ row your boat gently ♪", "♪ Row your boat gently ♪", None),
        ("他只说了 see you later", "All he said was see you later.", None),
        ("他说了ありがとう就走了", "He thanked me and left.", None),
        ("π", "π", None),
        ("何塞的未婚妻", "José's fiancée", None),
        ("没有钱 没有朋友", "No money, no friends.", None),
        ("好😀", "Fine 😀 ¯\\_(ツ)_/¯", None),
    ],
)
def test_check_pair_returns_expected_reason(source, target, expected):
    assert PairChecker(["in.zh", "in.en"]).check_pair(1, source, target) == expected


def test_copy_corpus_excludes_pairs_and_preserves_lines_and_documents(write_pairs, write, tmp_path):
    prefix = write_pairs(MIXED_PAIRS)
    write("in.gold.zh", prefix.with_suffix(".zh").read_text())
    directory = tmp_path / "train"
    copy_corpus(find_corpus_files(prefix), directory, None)
    assert read_pairs(directory / "text") == [
        pair if pair in (*VALID_PAIRS, ("", "")) else ("∅", "") for pair in MIXED_PAIRS
    ]
    assert (directory / "gold.zh").read_text() == (directory / "text.zh").read_text()
    assert FORMAT.open(directory) == {
        "lines": 8,
        "pairs": 4,
        "one_side_empty": 0,
        "excluded": {"source_in_target": 1, "source_language": 1, "swapped": 1},
    }
    records = map(json.loads, (directory / "excluded.jsonl").read_text().splitlines())
    assert [(record["line"], (record["zh"], record["en"])) for record in records] == [
        (line_number, MIXED_PAIRS[line_number - 1]) for line_number in (2, 5, 6)
    ]


@pytest.mark.parametrize(
    ("name", "options"), [("dev", []), ("test", []), ("news", ["--part", "test"])]
)
def test_corpus_copy_counts_evaluation_pairs_without_changes(write_pairs, tmp_path, name, options):
    arguments = ["copy", str(write_pairs(MIXED_PAIRS)), str(tmp_path / name), *options]
    assert CliRunner().invoke(corpus_command, arguments).exit_code == 0
    assert read_pairs(tmp_path / name / "text") == MIXED_PAIRS
    assert sum(FORMAT.open(tmp_path / name)["flagged"].values()) == 3


def test_import_restores_swapped_pairs_and_counts_others(tmp_path, caplog):
    prefix_pairs = VALID_PAIRS * 200
    import_pairs(prefix_pairs + MIXED_PAIRS, tmp_path / "out")
    expected = [*MIXED_PAIRS[:5], ("把灯关了。", "Turn off the light."), *MIXED_PAIRS[6:]]
    assert read_pairs(tmp_path / "out") == prefix_pairs + expected
    assert "1 had swapped sides" in caplog.text
    assert "Chinese on the English side (1), source not in Chinese (1)" in caplog.text


@pytest.mark.parametrize("entry_point", ["import", "copy", "copy with held-out splits"])
@pytest.mark.parametrize(
    ("sources", "targets", "message"),
    [
        (JAPANESE, TARGETS, r"in\.(zh|tsv) is not Chinese: detected Japanese .* line \d"),
        (SOURCES, FRENCH, r"in\.(en|tsv) is not English: detected French"),
        (SOURCES, ["Danke schön.", "Guten Morgen!", "Natürlich nicht.", "Bis später."], "German"),
        (SOURCES, SOURCES, r"in\.(en|tsv) is not English: detected Chinese"),
        (["Yes", "No", "Maybe", "Never"], TARGETS, "no Chinese character.*--encoding"),
        (TARGETS, SOURCES, r"swapped: .*in\.(zh|tsv)"),
    ],
)
def test_corpus_in_wrong_language_is_rejected(
    write_pairs, tmp_path, entry_point, sources, targets, message
):
    pairs = list(zip(sources, targets, strict=True)) * 10
    files = find_corpus_files(write_pairs(pairs))
    with pytest.raises(UserError, match=message):
        if entry_point == "import":
            import_pairs(pairs, tmp_path / "out")
        else:
            copy_corpus(files, tmp_path / "out", None, ["dev"] * (entry_point != "copy"))
    assert not list(tmp_path.glob("*out*"))


def test_copy_corpus_rejects_reference_in_wrong_language(write_pairs, write, tmp_path):
    write("in.ref0.en", "\n".join(SOURCES))
    with pytest.raises(UserError, match=r"in\.ref0\.en is not English"):
        copy_corpus(find_corpus_files(write_pairs(VALID_PAIRS)), tmp_path / "out", None)

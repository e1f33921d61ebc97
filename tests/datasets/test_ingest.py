import gzip
import lzma

import pytest

from dptools.datasets.ingest import FORMAT, copy_corpus, find_corpus_files, list_reference_files
from dptools.errors import UserError

SOURCE_TEXT, TARGET_TEXT = (
    "明天来吗？\n\n还不知道。\n好。\n",
    "Are you coming tomorrow?\n\nI don't know yet.\n\n",
)


@pytest.fixture
def ingest_files(write, tmp_path):
    def ingest_files(files):
        for suffix, content in files.items():
            write(f"data/[my] set.{suffix}", content)
        copy_corpus(find_corpus_files(tmp_path / "data" / "[my] set"), tmp_path / "copy", None)
        return tmp_path / "copy"

    return ingest_files


def test_copy_corpus_converts_to_utf8_and_preserves_lines(ingest_files, caplog):
    chinese = gzip.compress(SOURCE_TEXT.replace("\n", "\r\n").encode("gbk"))
    directory = ingest_files(
        {"zh.gz": chinese, "en.xz": lzma.compress(TARGET_TEXT.encode("utf-16")), "zh.bak": "?"}
    )
    assert [(directory / name).read_bytes().decode() for name in ("text.zh", "text.en")] == [
        SOURCE_TEXT,
        TARGET_TEXT,
    ]
    assert FORMAT.open(directory) == {"lines": 4, "pairs": 2, "one_side_empty": 1}
    assert "1 lines with one side empty" in caplog.text
    assert list_reference_files(directory) == [directory / "text.en"]


def test_copy_corpus_includes_gold_and_reference_files(ingest_files):
    directory = ingest_files(
        {
            "zh": SOURCE_TEXT,
            "en": TARGET_TEXT,
            "gold.zh": f"<你>{SOURCE_TEXT}",
            "ref0.en": TARGET_TEXT,
            "ref1.en": TARGET_TEXT,
        }
    )
    assert (directory / "gold.zh").read_text() == f"<你>{SOURCE_TEXT}"
    assert [path.name for path in list_reference_files(directory)] == ["ref0.en", "ref1.en"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"zh": SOURCE_TEXT}, "set.en is missing"),
        ({"zh": SOURCE_TEXT, "en": TARGET_TEXT + "More.\n"}, "set.zh has 4, .*set.en has 5"),
        ({"zh": SOURCE_TEXT, "en": TARGET_TEXT, "ref0.en": "One.\n"}, "ref0.en has 1"),
        ({"zh": TARGET_TEXT, "en": SOURCE_TEXT}, "swapped"),
        ({"zh": "", "en": ""}, "no pair"),
        ({"zh": "好\n\n", "en": "\nGood\n"}, "no pair"),
        (
            {"zh": SOURCE_TEXT, "en": TARGET_TEXT, "gold.zh": SOURCE_TEXT.replace("好", "走")},
            "gold.zh, line 4",
        ),
        (
            {"zh": SOURCE_TEXT, "en.xz": lzma.compress(TARGET_TEXT.encode())[:-20]},
            r"en.xz, line \d: .* truncated",
        ),
    ],
)
def test_copy_corpus_rejects_invalid_input_without_output(ingest_files, tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        ingest_files(files)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]

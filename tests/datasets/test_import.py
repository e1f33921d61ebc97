import csv
import gzip
import io
import json
import random
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dptools.datasets.importers.pairing import pair_inputs
from dptools.datasets.importers.readers import read_file
from dptools.datasets.importers.writer import write_corpus
from dptools.errors import UserError

FIRST_DOCUMENT = [
    ("吃饭了吗？", "Have you eaten?"),
    ("他说“好, 行”", '"Fine," he said; R&D <b> =cmd'),
]
SECOND_DOCUMENT = [("看过<红楼梦>吗", "Have you read it?")]
DOCUMENTS = list(enumerate([FIRST_DOCUMENT, SECOND_DOCUMENT]))
EXPECTED = [*FIRST_DOCUMENT, ("", ""), *SECOND_DOCUMENT]


@pytest.fixture
def import_files(write, tmp_path):
    def import_files(files, **columns):
        paths = [str(write(name, content)) for name, content in files.items()]
        inputs = [parsed for path in paths for parsed in read_file(path, None, None, columns)]
        write_corpus(pair_inputs(inputs), tmp_path / "out/c", separate=False, overwrite=True)
        return list(zip(*(read_output_lines(tmp_path, side) for side in ("zh", "en")), strict=True))

    return import_files


def read_output_lines(tmp_path, suffix):
    return (tmp_path / f"out/c.{suffix}").read_bytes().decode().split("\n")[:-1]


def format_csv(rows, delimiter=","):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows(rows)
    return stream.getvalue()


def format_sgml(side, system="", step=1):
    return "".join(
        f'<DOC docid="d{index}" {system}>\n'
        + "".join(f"<seg id={k}> {escape(pair[side])} </seg>\n" for k, pair in enumerate(pairs))
        + "</DOC>\n"
        for index, pairs in DOCUMENTS[::step]
    )


def format_srt(cues):
    def format_timestamp(seconds):
        return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}".replace(".", ",")

    return "".join(
        f"1\n{format_timestamp(start)} --> {format_timestamp(end)}\n{text}\n\n"
        for start, end, text in cues
    )


TMX = '<?xml version="1.0" encoding="UTF-16"?><tmx><body>{}</body></tmx>'.format(
    "".join(
        f'<tu><prop type="x-document">{index}</prop><tuv xml:lang="ja"><seg>食</seg></tuv>'
        f'<tuv xml:lang="EN-US"><seg><ph>&lt;br&gt;</ph>{escape(en)}</seg></tuv>'
        f'<tuv xml:lang="zh-CN"><seg><hi>{escape(zh)}</hi></seg></tuv></tu>'
        for index, pairs in DOCUMENTS
        for zh, en in pairs
    )
    + '<tu><tuv xml:lang="en"><seg>Alone</seg></tuv></tu>'
)
ROWS_WITH_HEADER = [("id", "English", "中文", "doc")]
ROWS_WITH_HEADER += [(7, en, zh, index) for index, pairs in DOCUMENTS for zh, en in pairs]
FILES = {
    "unquoted tabs": {
        "a.txt": "".join(f"{en}\t{zh}\t{en and 'CC-BY #1'}\n" for zh, en in EXPECTED)
    },
    "quoted tabs": {"a.tsv": format_csv(EXPECTED, "\t")},
    "header": {"a.csv": format_csv(ROWS_WITH_HEADER)},
    "title": {"a.csv": format_csv([["Our films"], [], ["Texts", "", "", ""], *ROWS_WITH_HEADER])},
    "Excel's sep": {"a.csv": "sep=;\n" + format_csv(ROWS_WITH_HEADER, ";")},
    "CR line endings": {"a.csv": format_csv(ROWS_WITH_HEADER).replace("\r\n", "\r")},
    "semicolons in GBK": {"a.csv": format_csv(ROWS_WITH_HEADER, ";").encode("gbk")},
    "bars": {
        "a.gz": gzip.compress("\n".join(zh and f"{zh} ||| {en}" for zh, en in EXPECTED).encode())
    },
    "jsonl": {
        "a": "\n".join(
            json.dumps({"doc_id": doc, "translation": {"en": en, "zh": zh}, "note": "Seen"})
            for _, en, zh, doc in ROWS_WITH_HEADER[1:]
        )
    },
    "tmx": {"a.tmx": TMX.encode("utf-16")},
    "sgml": {"en.sgm": format_sgml(1, step=-1), "zh.sgm": f"<srcset>{format_sgml(0)}</srcset>"},
    "one xml": {
        "a.xml": f"<mteval><srcset>{format_sgml(0)}</srcset>"
        f"<refset>{format_sgml(1)}</refset></mteval>"
    },
    "lines": {
        str(side): "[doc]\n" + "\n".join(pair[side] or "[doc]" for pair in EXPECTED)
        for side in (1, 0)
    },
}


@pytest.mark.parametrize("name", FILES)
def test_import_gives_same_corpus_for_every_format(import_files, name):
    assert import_files(FILES[name]) == EXPECTED


def test_import_replaces_quoted_line_break_with_space(import_files):
    for delimiter in ",\t":
        files = {
            "a.csv": format_csv([("走吧\n快点", 'Go,\r\n"now"'), FIRST_DOCUMENT[0]], delimiter)
        }
        assert import_files(files) == [("走吧 快点", 'Go, "now"'), FIRST_DOCUMENT[0]]


def test_import_keeps_first_row_with_empty_side(import_files):
    assert import_files({"a.csv": format_csv([("走吧", ""), *FIRST_DOCUMENT])}) == [
        ("走吧", ""),
        *FIRST_DOCUMENT,
    ]


def test_import_accepts_subtitles_with_cr_line_endings(import_files):
    text = format_srt([(1, 2, "走吧\nGo."), (3, 4, "来吧\nCome.")]).replace("\n", "\r")
    assert import_files({"a.srt": text}) == [("走吧", "Go."), ("来吧", "Come.")]


def test_import_requires_override_for_ambiguous_columns(import_files):
    files = {"a.csv": "Draft,Final,Text\nCome,Come here,过来\n"}
    with pytest.raises(UserError, match="1 'Draft', 2 'Final', 3 'Text'"):
        import_files(files)
    assert import_files(files, en="final") == import_files(files, en="2") == [("过来", "Come here")]


def test_import_writes_gold_and_reference_files(import_files, tmp_path):
    files = {"zh": "<你>_S去<它>_O吗\n", "first": "Going?\n", "second": "Will you go?\n"}
    assert import_files(files) == [("去吗", "Going?")]
    assert read_output_lines(tmp_path, "gold.zh") == ["<你>去<它>吗"]
    assert read_output_lines(tmp_path, "ref1.en") == ["Will you go?"]
    import_files(
        {
            "zh.sgm": format_sgml(0),
            "en.sgm": format_sgml(1, "sysid=a") + format_sgml(1, "sysid='b'"),
        }
    )
    assert read_output_lines(tmp_path, "ref1.en") == [en for _, en in EXPECTED]
    assert not (tmp_path / "out/c.gold.zh").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"zh": "一\n二\n", "en": "One\n"}, "zh has 2, .*en has 1"),
        ({"a": "一 ||| One\n二 ||| Two ||| 2\n"}, "a, line 2: 3 fields"),
        ({"a.jsonl": '{"zh": "一", "en": "One"}\n{"zh": \n'}, "line 2: expected one JSON"),
        ({"a.jsonl": '{"zh": "一\\ud800", "en": "One"}\n'}, "line 1: a segment contains"),
        ({"a.tmx": "<tmx><body>\n<tu></body>"}, "line 2: not XML"),
        (
            {"zh.sgm": format_sgml(0), "en.sgm": format_sgml(1).replace("d1", "d2")},
            "line 6: .* of document d2",
        ),
        ({"a.sgm": "<doc>\n<seg>一\n<seg>二</seg>"}, "line 2: this <seg> is never closed"),
        ({"a.tsv": f"一\tOne\n{'二' * 30_000}\tTwo\n"}, "line 2: a segment is longer"),
        (
            {"a.srt": "1\n00:00:01,000 --> 00:00:02,000\n一\n\n2\n00:03 -> 4\n二"},
            "line 6: expected",
        ),
        ({"a.csv": "问题,回答\n为什么,因为\n"}, "no column in en"),
    ],
)
def test_import_rejects_invalid_input_without_output(import_files, tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        import_files(files)
    assert not list(tmp_path.glob("out/*"))


def test_import_sorts_bilingual_cues_and_strips_styling(import_files, caplog):
    cues = [(5, 6, "<i>再见</i>\n{\\fs14}Bye."), (1, 2, "Hi.\n你好"), (3, 4, "{\\an8}字幕组")]
    assert import_files({"a.srt": format_srt(cues)}) == [("你好", "Hi."), ("再见", "Bye.")]
    assert "Skipped: cues without a counterpart (1)" in caplog.text


def test_import_pairs_subtitle_files_by_timestamp(import_files):
    chinese = [(1, 3, "你好"), (4, 5, "走吧"), (5, 6, "快点"), (9, 10, "字幕组"), (12, 13, "好")]
    english = [(1.2, 2.9, "Hi."), (4, 6.1, "Let's go,\nquickly."), (12, 13, "OK.")]
    assert import_files({"zh.srt": format_srt(chinese), "en.srt": format_srt(english)}) == [
        ("你好", "Hi."),
        ("走吧 快点", "Let's go, quickly."),
        ("好", "OK."),
    ]


def generate_subtitles(seed, word, scale=1, offset=0):
    draw_uniform, start, cues = random.Random(seed).uniform, 0, []
    for index in range(300):
        start += draw_uniform(2, 5)
        cues.append((start * scale + offset, (start + 1.8) * scale + offset, f"{word}{index}"))
    return format_srt(cues)


def test_import_synchronizes_releases_and_rejects_unrelated_subtitles(import_files):
    pairs = import_files(
        {
            "zh.srt": generate_subtitles(1, "话"),
            "en.srt": generate_subtitles(1, "Line", 25 / 23.976, 7),
        }
    )
    assert pairs == [(f"话{index}", f"Line{index}") for index in range(300)]
    with pytest.raises(UserError, match="one film"):
        import_files(
            {"zh.srt": generate_subtitles(1, "话"), "en.srt": generate_subtitles(2, "Line")}
        )


FUZZ_SEEDS = [content for files in FILES.values() for content in files.values()]
FUZZ_SEEDS = [seed for seed in FUZZ_SEEDS if isinstance(seed, str)] + [
    TMX,
    format_srt([(1, 2, "好\nYes")] * 2),
]


@pytest.mark.integration
def test_import_of_mutated_file_succeeds_or_raises_user_error(write, tmp_path):
    imported_texts = set()

    @settings(max_examples=300)
    @given(st.sampled_from(FUZZ_SEEDS), st.data())
    def check_mutated_file(text, data):
        for _ in range(data.draw(st.integers(1, 3))):
            position, deleted_count = (
                data.draw(st.integers(0, len(text))),
                data.draw(st.integers(0, 30)),
            )
            noise = data.draw(st.text('<>/"{}|,\t\n\r&;:好a1', max_size=3))
            text = text[:position] + noise + text[position + deleted_count :]
        try:
            inputs = list(read_file(str(write("a", text)), None, None, {}))
            write_corpus(pair_inputs(inputs), tmp_path / "out/c", separate=False, overwrite=True)
        except UserError:
            return
        # There is one output file if the input has become monolingual.
        sides = [read_output_lines(tmp_path, path.suffix[1:]) for path in tmp_path.glob("out/c.??")]
        rows = list(zip(*sides, strict=True))
        assert any(rows[0]) and any(rows[-1])
        if len(sides) == 2 and text not in FUZZ_SEEDS:
            imported_texts.add(text)

    check_mutated_file()
    assert len(imported_texts) >= 15


def test_import_command_logs_summary_and_requires_overwrite(run, write, tmp_path):
    path, prefix = write("表 1.csv", format_csv(ROWS_WITH_HEADER)), tmp_path / "c"
    report = run("dp-import", path, "-o", prefix).stderr
    assert "3 pairs in 2 documents" in report and "Skipped: header (1)" in report
    assert "--overwrite" in run("dp-import", path, "--separate", "-o", prefix, fails=True).stderr
    files = f"{prefix}.zh", f"{prefix}.en"
    assert "is an input" in run("dp-import", *files, "-o", prefix, "--overwrite", fails=True).stderr
    run("dp-import", "--separate", "--overwrite", "-o", prefix, input=format_csv(ROWS_WITH_HEADER))
    assert (tmp_path / "c.zh").read_text().count("\n\n") == 2

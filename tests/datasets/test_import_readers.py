"""Each reader yields or counts everything that it reads."""

import csv
import io
import json
from collections import Counter
from xml.sax.saxutils import escape

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dptools.datasets.importers import columns, records
from dptools.datasets.importers.pairing import pair_inputs
from dptools.datasets.importers.readers import read_file
from dptools.errors import UserError
from dptools.formats import json_records
from dptools.formats.quoting import Quoting

PAIRS = [
    ["下雨了。", "It is raining."],
    ["带伞吧。", "Take an umbrella."],
    ["好的。", "All right."],
]


@pytest.fixture
def read_rows(write):
    """read_rows(content, ...) returns the non-empty rows and the skipped counts."""

    def read_rows(*contents, name="a", quoting=None, keep_breaks=False, **overrides):
        paths = [str(write(f"{k}{name}", content)) for k, content in enumerate(contents)]
        inputs = [one for path in paths for one in read_file(path, None, None, overrides, quoting)]
        rows, skipped_counts = [], Counter()
        for table in pair_inputs(inputs):
            rows += [row.cells for row in table.rows if keep_breaks or any(row.cells)]
            skipped_counts += table.skipped_counts
        return rows, skipped_counts

    return read_rows


def format_csv(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


def format_unquoted(rows, delimiter="\t"):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def format_jsonl(objects):
    return "".join(json.dumps(content) + "\n" for content in objects)


def build_objects(pairs):
    return [{"id": f"r{k}", "zh": zh, "en": en} for k, (zh, en) in enumerate(pairs)]


def format_workbook(**sheets):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(stream)
    return stream.getvalue()


def format_tmx(units):
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'
    body = (f"<tu>{''.join(variant.format(*pair) for pair in unit)}</tu>\n" for unit in units)
    return f"<tmx><body>{''.join(body)}</body></tmx>"


def format_wmt(documents):
    """Format documents that map a start tag's content to the texts of its segments."""
    return "<dataset>{}</dataset>".format(
        "".join(
            f'<doc id="d{index}">'
            + "".join(
                f"<{tag}>"
                + "".join(f'<seg id="{k}">{escape(text)}</seg>' for k, text in enumerate(texts))
                + f"</{tag.split()[0]}>\n"
                for tag, texts in document.items()
            )
            + "</doc>"
            for index, document in enumerate(documents)
        )
    )


def number_rows(pairs):
    return [[str(k), *pair] for k, pair in enumerate(pairs)]


FORMATTERS = {
    "csv": lambda pairs: format_csv(number_rows(pairs)),
    "quoted tsv": lambda pairs: format_csv(number_rows(pairs), delimiter="\t"),
    "fully quoted tsv": lambda pairs: format_csv(
        number_rows(pairs), delimiter="\t", quoting=csv.QUOTE_ALL
    ),
    "unquoted tsv": lambda pairs: format_unquoted(number_rows(pairs)),
    "bars": lambda pairs: format_unquoted(
        ([cell or " " for cell in row] for row in number_rows(pairs)), " ||| "
    ),
    "xlsx": lambda pairs: format_workbook(a=number_rows(pairs)),
    "jsonl": lambda pairs: format_jsonl(build_objects(pairs)),
    "array": lambda pairs: json.dumps(build_objects(pairs), indent=1),
    "container": lambda pairs: json.dumps({"data": build_objects(pairs)}, indent=1),
    "tmx": lambda pairs: format_tmx([("zh", escape(zh)), ("en", escape(en))] for zh, en in pairs),
    "wmt": lambda pairs: format_wmt(
        {"src": [zh]} | ({"ref": [en]} if en else {}) for zh, en in pairs
    ),
}


def build_text_strategy(word):
    edges = st.sampled_from(["", "", '"', ",", ";", "<", "&", "\\"])
    return st.just("") | st.tuples(edges, st.just(word), edges).map("".join)


@pytest.mark.parametrize("format_name", FORMATTERS)
@settings(max_examples=20)
@given(st.lists(st.tuples(build_text_strategy("雨"), build_text_strategy("rain")), max_size=8))
def test_reader_yields_or_counts_every_row(read_rows, monkeypatch, format_name, tail):
    for module in (columns, records):
        monkeypatch.setattr(module, "SAMPLE_ROWS", 5)
    monkeypatch.setattr(json_records, "_MIN_BUFFERED_LINES", 1)
    pairs = [*PAIRS, *map(list, tail)]
    rows, skipped_counts = read_rows(FORMATTERS[format_name](pairs))
    rows = [cells for row in rows if any(cells := [cell.strip() for cell in row])]
    assert len(rows) + skipped_counts.total() == len(pairs)
    assert list(filter(all, rows)) == list(filter(all, pairs))


@given(st.lists(st.sampled_from([*PAIRS, ["<title>雨</title>", "<title>Rain</title>"]])))
def test_line_reader_yields_or_counts_every_line(read_rows, tail):
    pairs = PAIRS + tail
    rows, skipped_counts = read_rows(*("\n".join(side) for side in zip(*pairs, strict=True)))
    assert rows == [pair for pair in pairs if pair in PAIRS]
    assert 2 * len(rows) + skipped_counts.total() == 2 * len(pairs)


@pytest.mark.parametrize("format_name", FORMATTERS)
@settings(max_examples=25)
@given(st.data())
def test_reader_of_mutated_file_succeeds_or_raises_user_error(read_rows, format_name, data):
    content = FORMATTERS[format_name](PAIRS)
    content = content if isinstance(content, bytes) else content.encode()
    # The size of a workbook depends on its timestamp, so the strategy must not depend on it.
    start = data.draw(st.integers(0, 1000)) * len(content) // 1000
    noise = data.draw(st.text('<>/"{}[],\t\n\r&:好a1', max_size=3)).encode()
    try:
        rows, _ = read_rows(
            content[:start] + noise + content[start + data.draw(st.integers(0, 9)) :]
        )
    except UserError as error:
        assert "0a" in str(error)
    else:
        assert len(set(map(len, rows))) <= 1


QUOTATION = [["“别走。", '"Do not go.'], ["还早。", "It is early."], ["坐吧。”", 'Sit down."']]


@pytest.mark.parametrize(
    "pairs",
    [QUOTATION, QUOTATION[:1], [["“好。”", '"Fine."']], [['"别走', "Stay"], ['坐吧"', "Sit"]]],
)
def test_tsv_quotes_are_text_if_rows_are_whole(read_rows, pairs):
    pairs = 200 * PAIRS + pairs + PAIRS
    assert read_rows(format_unquoted(pairs)) == (pairs, {})


def test_ambiguous_tsv_quoting_requires_option(read_rows):
    text = format_unquoted([*PAIRS, QUOTATION[0], ["等等"], QUOTATION[2]])
    with pytest.raises(UserError, match=r"line 4: .*--quoting"):
        read_rows(text)
    assert read_rows(text, quoting=Quoting.NONE)[0][3:] == [
        QUOTATION[0],
        ["等等", ""],
        QUOTATION[2],
    ]
    assert len(read_rows(text, quoting=Quoting.CSV)[0]) == 4


@pytest.mark.parametrize(
    "header",
    [
        ["Chinese (Traditional)", "English (UK)"],
        ["Original text", "Our version"],
        ["zh-Hans", "en-GB"],
        ["简体中文", "English"],
        ["中文句子", "英文句子"],
    ],
)
def test_header_is_skipped_wherever_it_occurs(read_rows, header):
    rows = [header, *PAIRS, *PAIRS, header[::-1], PAIRS[0][::-1], header, PAIRS[1]]
    assert read_rows(format_csv(rows)) == ([*PAIRS, *PAIRS, *PAIRS[:2]], {"header": 3})


@pytest.mark.parametrize("pair", [["OK", "Ok."], ["不", "No"], ["学中文", "Learn Chinese"]])
def test_first_pair_is_not_a_header(read_rows, pair):
    assert read_rows(format_csv([pair, *PAIRS])) == ([pair, *PAIRS], {})


def test_rows_with_another_delimiter_are_counted(read_rows):
    text = format_csv(200 * PAIRS) + format_unquoted(PAIRS) + format_csv(PAIRS, delimiter=";")
    assert read_rows(text) == (200 * PAIRS, {"rows with both languages in one cell": 6})


def test_title_above_table_without_header_is_counted(read_rows):
    assert read_rows(format_unquoted([["Weather talk"], [], *PAIRS])) == (PAIRS, {"title rows": 1})


def test_header_selects_column_that_is_empty_in_sample(read_rows):
    rows = [["zh", "en", "note"], *600 * [["雨", "", "To do"]], [*PAIRS[0], "Done"]]
    assert read_rows(format_csv(rows))[0][-1] == PAIRS[0]


def test_columns_are_detected_if_half_of_rows_are_swapped(read_rows):
    rows = [PAIRS[0], *PAIRS, *(pair[::-1] for pair in PAIRS)]
    assert read_rows(format_unquoted(rows)) == (rows, {})


def test_system_output_column_is_not_selected(read_rows):
    rows = [["zh", "en_mt", "post-edit"], *([zh, "Rain fall", en] for zh, en in PAIRS)]
    assert read_rows(format_csv(rows))[0] == PAIRS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("雨が降る。\tIt rains.\n傘を持つ。\tI take an umbrella.\n", "Column 1 is in Japanese"),
        ("今日は雨です。\n", "it is in Japanese"),
        ("비가 와요.\tIt rains.\n", "Column 1 is in Korean"),
        ("学校".encode("gbk"), "--encoding"),
        (format_csv([["zh", "fr"], ["下雨了。", "Il pleut."]]), "no column in en"),
        (format_csv([zh, f"s{k}"] for k, (zh, _) in enumerate(PAIRS)), "no column in en"),
        (format_jsonl([{"id": "x", "zh": "雨"}]), "no column in en"),
        (
            format_jsonl([*build_objects(200 * PAIRS), {"cn": "雨", "eng": "Rain"}]),
            "line 601: the record has 'cn' instead of 'zh'",
        ),
        (
            format_jsonl([*build_objects(PAIRS), {"zh": "雨", "target": "Rain"}]),
            "line 4: the record has 'target' instead of 'en'",
        ),
        (format_jsonl([{"zh": ["雨", "伞"], "en": ["Rain"]}]), "line 1: 'zh' has 2 sentences"),
        ('[\n{"zh": "雨", "en": "Rain"},\n', "line 3: expected one JSON"),
        (format_wmt([{"hyp": ["Rain"]}]), "only segments of system output"),
        ('<tstset><doc sysid="x"><seg>Rain</seg></doc></tstset>', "only segments of system"),
        (
            format_wmt([{"src": ["雨", "伞"], "ref": ["Rain"]}]),
            "segment 1 of document d0 is missing",
        ),
        (format_tmx([[("zh-yue", "落雨"), ("en", "Rain")]]), "languages are: en, zh-yue"),
        ("[00:01.00]下雨了\n[00:03.00]带伞吧\n", "LRC lyrics.*--format lines"),
        (b"PK\x03\x04 truncated", "not a readable workbook"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_reader_rejects_input(read_rows, content, message):
    with pytest.raises(UserError, match=message):
        read_rows(content)


def test_json_list_gives_references(read_rows, monkeypatch):
    monkeypatch.setattr(records, "SAMPLE_ROWS", 2)
    references = [["Rain"], ["Rain", "Wet"], ["Rain", "Wet", "Damp"]]
    text = format_jsonl({"id": "x", "zh": "雨", "en": texts} for texts in references)
    rows, skipped_counts = read_rows(text, format_csv(PAIRS[:1]))
    assert rows == [["雨", "Rain", ""], *2 * [["雨", "Rain", "Wet"]], [*PAIRS[0], ""]]
    assert skipped_counts == {"references after the first 2 of a record": 1}


def test_json_parallel_lists_and_nested_arrays_give_pairs(read_rows):
    sources, targets = zip(*PAIRS, strict=True)
    assert read_rows(json.dumps({"zh": sources, "en": targets})) == (PAIRS, {})
    assert read_rows(json.dumps(PAIRS)) == (PAIRS, {})


def test_workbook_counts_unused_sheets_and_formats_numbers(read_rows):
    table = [[], ["", "中文", "English"], *(["", *pair] for pair in PAIRS), ["", "七", 7]]
    content = format_workbook(notes=[["Read me"], ["first"]], a=table, hidden=PAIRS, b=PAIRS)
    rows, skipped_counts = read_rows(content)
    assert rows == [*PAIRS, ["七", "7"], *PAIRS]
    assert list(skipped_counts.values()) == [1, 2, 3]


def test_empty_document_cell_continues_document(read_rows):
    rows = [["doc", "zh", "en"], ["1", *PAIRS[0]], ["", *PAIRS[1]], ["2", *PAIRS[2]]]
    assert read_rows(format_csv(rows), keep_breaks=True)[0] == [*PAIRS[:2], ["", ""], PAIRS[2]]


def test_wmt_file_yields_only_english_references(read_rows):
    documents = [
        {"src": ["雨"], 'ref translator="A"': ["Rain"], 'hyp system="X"': ["Water"]},
        {"src": ["伞"], 'ref translator="B"': ["Umbrella"], 'ref lang="de"': ["Schirm"]},
        {"src": ["风", "雪"]},
    ]
    assert read_rows(format_wmt(documents)) == (
        [["雨", "Rain"], ["伞", "Umbrella"]],
        {
            "segments of system output": 1,
            "segments in de": 1,
            "segments of documents without a reference": 2,
        },
    )


def test_sgml_decodes_cdata_and_ignores_comments(read_rows):
    source = "<srcset><!-- <seg>风</seg> --><seg>雨</seg></srcset>"
    reference = '<tstset><doc sysid="ref" id=""><seg><![CDATA[Rain &amp;]]></seg></doc></tstset>'
    assert read_rows(source.replace("<!--", "<doc><!--"), reference)[0] == [["雨", "Rain &amp;"]]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("Stay<ph>&lt;br&gt;</ph>dry", "Stay dry"),
        ('Stay,<ph x="1"/>dry', "Stay, dry"),
        ("Stay <ph>{1}</ph> dry<ph>{2}</ph>.", "Stay dry."),
        ("<bpt>&lt;b&gt;</bpt>S<ept>&lt;/b&gt;</ept>tay", "Stay"),
    ],
)
def test_tmx_native_codes_keep_word_boundaries(read_rows, markup, expected):
    assert read_rows(format_tmx([[("zh", "雨"), ("en", markup)]]))[0] == [["雨", expected]]


def test_tmx_prefers_simplified_mandarin(read_rows):
    unit = [
        ("zh-yue", "落雨"),
        ("zh-TW", "雨傘"),
        ("zh", ""),
        ("zh-Hans", "雨伞"),
        ("en", "Umbrella"),
    ]
    rows, skipped_counts = read_rows(format_tmx([unit]))
    assert rows == [["雨伞", "Umbrella"]] and skipped_counts.total() == 1


@pytest.mark.parametrize(
    "header",
    [["中文句子", "English sentence"], ["句子", "English text"], ["中文", "Meaning"]],
)
def test_descriptive_header_is_skipped(read_rows, header):
    assert read_rows(format_unquoted([header, *PAIRS])) == (PAIRS, {"header": 1})


@pytest.mark.parametrize(
    "pair", [["OK", "Okay."], ["英语很难", "English is hard"], ["中文", "Mandarin Chinese"]]
)
def test_first_pair_that_resembles_header_is_kept(read_rows, pair):
    assert read_rows(format_unquoted([pair, *PAIRS])) == ([pair, *PAIRS], {})


def test_small_table_of_accented_names_is_read(read_rows):
    pairs = [["何塞", "José"], ["佐伊", "Zoë"], ["蕾妮", "Renée"]]
    assert read_rows(format_unquoted(pairs)) == (pairs, {})


@pytest.mark.parametrize(
    "sources",
    [
        ["Good morning to you all", "See you later", "好"],
        ["OK,下雨了", "Tom,带伞吧", "Hi,好的"],
        ["[10:30]下雨了", "[10:31]带伞吧", "[10:32]好的"],
    ],
)
def test_source_file_with_latin_text_or_timestamps_is_paired(write, sources):
    targets = [target for _, target in PAIRS]
    paths = [write("a.zh", "\n".join(sources)), write("a.en", "\n".join(targets))]
    (table,) = pair_inputs([read_file(str(path), None, None, {})[0] for path in paths])
    assert [row.cells for row in table.rows] == list(map(list, zip(sources, targets, strict=True)))


def test_table_rows_after_monolingual_lines_are_rejected(read_rows):
    lines = "下雨了。\n" * 600
    with pytest.raises(UserError, match="line 601: tab-separated zh and en"):
        read_rows(lines + format_unquoted(2 * PAIRS))
    assert len(read_rows(lines + "Tom\t下雨了。\n" * 6)[0]) == 606

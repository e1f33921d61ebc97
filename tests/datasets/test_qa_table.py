import csv
import io
import json

import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dptools.datasets.qa_table import QaRole, QaSplitConfig, read_split, split_table
from dptools.datasets.splits import Split
from dptools.errors import UserError
from dptools.formats.csv_tables import parse_rows
from dptools.formats.quoting import Quoting
from dptools.inference import baselines

HEADER = ["id", "question", "description", "answer", "class"]
ROWS = [[k, f"问题{k}", f'第{k}行, 有"引号";\n还有换行', f"=回答{k}", "甲"] for k in range(30)]
PAIRS = sorted((" ".join(row[2].split()), row[1]) for row in ROWS)


def format_csv(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


@pytest.fixture
def split_csv(write, tmp_path):
    def split_csv(content, seed=1, **columns):
        directory = tmp_path / "table"
        roles = QaRole.DESCRIPTION, QaRole.QUESTION
        split_table(write("t.csv", content), None, roles, columns, QaSplitConfig(seed), directory)
        return [list(zip(*read_split(directory, split), strict=True)) for split in Split]

    return split_csv


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("header", [[HEADER], []])
def test_split_table_is_invariant_to_csv_dialect_and_encoding(
    split_csv, delimiter, encoding, header
):
    splits = split_csv(format_csv(header + ROWS, delimiter=delimiter).encode(encoding))
    assert list(map(len, splits)) == [24, 3, 3]
    assert sorted(pair for split in splits for pair in split) == PAIRS
    assert splits == split_csv(format_csv([HEADER, *ROWS]))


def test_split_table_skips_and_counts_title_row(split_csv, caplog):
    expected = split_csv(format_csv([HEADER, *ROWS]))
    assert "Skipped" not in caplog.text
    assert split_csv(format_csv([["Questions of May"], HEADER, *ROWS])) == expected
    assert "Skipped 1 above the table" in caplog.text


def test_split_table_selects_columns_by_name_or_number(split_csv):
    rows = [[row[2], "其他", row[1]] for row in ROWS]
    with_header, expected = (
        format_csv([["The Ask", "x", "title"], *rows]),
        split_csv(format_csv([HEADER, *ROWS])),
    )
    assert split_csv(with_header, description="the ask", question="title") == expected
    assert split_csv(with_header, description="1", question="3") == expected
    assert split_csv(format_csv(rows), description="1", question="3") == expected
    with pytest.raises(UserError, match="1 'The Ask', 2 'x', 3 'title'"):
        split_csv(with_header)


def test_split_table_skips_and_counts_invalid_and_duplicate_rows(split_csv, caplog):
    invalid_rows = [
        [0, "問題1！", "新的"],
        [0, "新的", ROWS[2][2]],
        [0, " ", "空"],
        [0, "长", "长" * 257],
        [0],
    ]
    splits = split_csv(format_csv([HEADER, *ROWS, *invalid_rows]))
    assert sorted(pair for split in splits for pair in split) == PAIRS
    log = caplog.text
    assert all(
        reason in log
        for reason in ("2 that repeat", "2 with an empty", "1 with a text of over 256")
    )
    assert split_csv(format_csv([HEADER, *ROWS]), seed=2) != splits


@pytest.mark.parametrize("row", ['1,"没有结束,乙,丙,丁\n', "1,甲,多了,一个,逗号,丁\n"])
def test_split_table_reports_line_of_malformed_row(split_csv, tmp_path, row):
    with pytest.raises(UserError, match=r"t\.csv, line 62"):
        split_csv(format_csv([HEADER, *ROWS]) + row)
    assert not (tmp_path / "table").exists()


@given(st.lists(st.lists(st.text('好a,;\t"\n '), min_size=3, max_size=3)), st.sampled_from(",;\t"))
@example(rows=[["", "", ";;;;;a"]], delimiter=",")
def test_parse_rows_round_trips_cells(rows, delimiter):
    lines = (
        format_csv([["a", "b", "c"], *rows], delimiter=delimiter).replace("\r", "").split("\n")[:-1]
    )
    normalized = [[" ".join(cell.split()) for cell in row] for row in rows]
    assert [row.cells for row in parse_rows(lines, "t.csv", Quoting.CSV)][1:] == normalized


def test_lead_and_nearest_neighbor_baselines(split_csv, tmp_path):
    train = split_csv(
        format_csv([HEADER, *([k, f"{k:08}", f"{k:08}后面的话"] for k in range(30))])
    )[0]
    assert (
        baselines.build_lead_baseline(tmp_path / "table")("一二三四五六七八九十")
        == "一二三四五六七八"
    )
    assert baselines.build_nearest_baseline(tmp_path / "table")(train[5][0] + "吗") == train[5][1]
    index = baselines.TfidfIndex(["怎么办猫", "怎么办狗", "怎么办鱼", "小鸟"])
    assert [index.find_nearest(line) for line in ("狗怎么办", "鸟", "龙")] == [1, 3, 0]


def test_table_command_parses_columns_option(run, write, tmp_path):
    path = write("t.csv", format_csv([["n", "the title", "ask", "answer", "class"], *ROWS]))
    command = "dp-table", path, "description", "question", "-o", tmp_path / "out", "--columns"
    assert "24 rows" in run(*command, "question=the title description=ask").stderr
    assert "ROLE=COLUMN" in run(*command, "title=ask", fails=True).stderr


def format_workbook(**sheets):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(stream)
    return stream.getvalue()


def format_json(rows):
    return json.dumps([dict(zip(HEADER, row, strict=True)) for row in rows], indent=1)


def test_split_table_reads_workbooks_json_and_concatenated_files(split_csv, caplog):
    expected = split_csv(format_csv([HEADER, *ROWS]))
    sheets = {"notes": [["by", "date"]], "a": [HEADER, *ROWS[:9]], "b": [HEADER, *ROWS[9:]]}
    assert split_csv(format_workbook(**sheets)) == expected
    assert "Skipped 1 in a sheet without the columns" in caplog.text
    assert split_csv(format_json(ROWS)) == expected
    reversed_rows = [row[::-1] for row in [HEADER, *ROWS[9:]]]
    assert split_csv(format_csv([HEADER, *ROWS[:9], *reversed_rows])) == expected
    assert "Skipped 1 as a header" in caplog.text


@pytest.mark.parametrize(
    "format_rows",
    [
        lambda rows: format_csv([HEADER, *rows]),
        lambda rows: "".join("\t".join(row) + "\n" for row in [HEADER, *rows]),
        lambda rows: format_workbook(a=[HEADER, *rows]),
        format_json,
    ],
    ids=["csv", "unquoted tsv", "xlsx", "json"],
)
@settings(max_examples=15)
@given(st.lists(st.lists(st.text('好坏,"', max_size=3), min_size=2, max_size=2)))
def test_split_table_writes_or_counts_every_row(split_csv, tmp_path, format_rows, texts):
    texts = [[f"问{k}", f"述{k}"] for k in range(3)] + texts
    splits = split_csv(format_rows([["1", *pair, "答", "类"] for pair in texts]))
    manifest = json.loads((tmp_path / "table/manifest.json").read_text())
    assert sum(map(len, splits)) + sum(manifest["settings"]["left_out"].values()) == len(texts)


def test_dp_table_counts_records_with_several_answers(run, write, tmp_path):
    records = [
        {"question": f"第{index}个问题", "answer": [f"回答{index}", *["补充"] * (index < 2)]}
        for index in range(5)
    ]
    path = write("qa.json", json.dumps(records))
    result = run("dp-table", path, "question", "answer", "-o", tmp_path / "table")
    assert "'answer' has several values in 2 records" in result.stderr

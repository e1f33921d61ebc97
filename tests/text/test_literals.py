"""Detection of literals, and the insertion points that they exclude."""

import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dptools.formats.tokens import TokenizedCorpus
from dptools.text.insertions import Insertions
from dptools.text.literals import LiteralType, find_literals
from dptools.text.marks import render_line
from dptools.text.raw_lines import RawLines, compute_insertion_mask

LITERALS = [
    *("wang.fang+news@mail.example.net", "https://example.net/x_(y)?q=2&r=%20#end", "10.0.0.1:80"),
    *("https://example.net/wiki/上海?a=1", "C:\\用户\\a.txt", "../bin/run", "--dry-run", "@li_na"),
    *("2031-07-09", "9/7/31", "08:45:10", "8：45", "v2.10.3-rc1", "007", "(021) 555-0199"),
    *("-4.5℃", "+7", "±0.5", "3e-8", "5³", "6.02×10²³", "1,250.00", "£20", "15%", "½", "H₂O"),
    *("%s", "%.2f", "%1$s", "%(count)d", "{}", "{user}", "{用户}", "{{ a.b }}", "${HOME}", "$2"),
    *("👩🏽‍🚀", "🇸🇬", "2️⃣", "❤️", "🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f"),
    *("<em>", '<a href="/a?b=1" title="首页">', "<br/>", "[/b]", "{\\an8}", "&nbsp;", "List<int>"),
    *("Vue.js", "F#", ".NET", "f(x)", "D’Arcy", "Zoe\u0308", "San José", "U.K.", "AT&T", "Москва"),
]


@pytest.mark.parametrize("literal", LITERALS)
@pytest.mark.parametrize("template", ["请看@吧", "@，好", "请看 @", "他说：“@”。", "好(@), 走"])
def test_find_literals_returns_whole_literal(template, literal):
    line = template.replace("@", literal)
    assert [line[start:end] for start, end, *_ in find_literals(line)] == [literal]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("等等...好吧 -走~", []),
        ("去唱卡拉OK", []),
        ("&quot;好&quot; <书名>", []),
        ("若a<b 而且 c>d", ["a<b", "c>d"]),
        ("请访问https://example.net/了解详情", ["https://example.net/"]),
        ("有３个", ["3"]),
        ("零下5度到零下2.5℃", ["-5", "-2.5℃"]),
        ("身高5'11\"吧", ["5'11\""]),
        ("好^_^ 走吧:) 他说:(笑)", ["^_^", ":)"]),
        ("4.5万人，2-3億元，$80万", ["45,000", "200 million-300 million", "$800,000"]),
        ("2万5，3亿5千万，3 千 5 百万，5千克", ["25,000", "350 million", "35 million", "5"]),
        ("2031年7月9日，13月，3个月", ["2031", "July", "9", "13", "3"]),
    ],
)
def test_find_literals_separates_source_text(line, expected):
    assert [literal.text for literal in find_literals(line)] == expected


@given(
    st.lists(st.sampled_from([*LITERALS, *'好万月 ，.()<>"-%{}\u200d']), max_size=8).map("".join)
)
def test_find_literals_covers_every_alphanumeric_once(line):
    cursor, remainder = 0, ""
    for literal in find_literals(line):
        assert cursor <= literal.start < literal.end
        assert literal.type == LiteralType.CONVERTED or literal.text == line[slice(*literal[:2])]
        cursor, remainder = literal.end, remainder + line[cursor : literal.start]
    assert not any(c.isascii() and c.isalnum() for c in remainder + line[cursor:])


@pytest.mark.parametrize("unit", ["http://a/", "-", "<a b=", "{", "%1", "(a"])
def test_find_literals_is_fast_on_longest_line(unit):
    start_time = time.process_time()
    find_literals(unit * (20_000 // len(unit)))
    assert time.process_time() - start_time < 2


@pytest.mark.parametrize(
    ("line", "expected"),
    [("看a@b.net吧", [0, 1, 6, 7]), ("<你>看👩‍🚀", [0, 1, 2, 4]), ("Not Chinese.", [])],
)
def test_insertion_points_exclude_literals(line, expected):
    raw_lines = RawLines([line])
    positions = np.arange(raw_lines.tokens.lines.lengths[0] + 1)
    assert [index for index in positions if raw_lines.allows_insertion(0, index)] == expected
    tokens = TokenizedCorpus.from_lines(raw_lines.tokens.to_lines())
    assert positions[compute_insertion_mask(tokens, 0 * positions, positions)].tolist() == expected


def test_apply_insertions_moves_mark_out_of_literal():
    insertions = Insertions(*np.array([[0], [3], [0]]), np.ones(1))
    assert (
        render_line(*RawLines(["看a@b.net吧"]).apply_insertions(insertions)[0]) == "看<我>a@b.net吧"
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("打开/home/小明/报告.pdf看看", ["/home/小明/报告.pdf"]),
        ("存在~/下载/a.txt里", ["~/下载/a.txt"]),
        ("打开C:\\用户\\报告.docx吧", ["C:\\用户\\报告.docx"]),
        ("放到/tmp/里面就行", ["/tmp/"]),
        ("回答是/否/不知道", []),
    ],
)
def test_find_literals_includes_source_letters_inside_paths(line, expected):
    assert [literal.text for literal in find_literals(line)] == expected

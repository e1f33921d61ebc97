import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dptools.text.chinese import (
    compute_gap_offsets,
    normalize_text,
    segment_marked_line,
    segment_words,
    tokenize_line,
)
from dptools.text.inventory import INVENTORY
from dptools.text.languages import PAUSE
from dptools.text.marks import MARK_SYNTAX, render_line
from dptools.text.script import ScriptTracker, to_simplified

FRAGMENTS = [
    *"我你妳们們的走好 \u3000\u200b\u2028，.…-<>|&Ａa1¨㈱\u0301",
    *(PAUSE, "&amp;", "&#91;", "<i>", "电影", "自己", "&am", "p;"),
]
LINES = st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join)
MARKED_LINES = st.lists(st.sampled_from([*FRAGMENTS, *5 * ["<他>", "<zp>"]]), max_size=10).map(
    "".join
)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("我要带你去", "我 要 带 你 去"),
        ("这是我们的书", "这 是 我们的 书"),
        ("他自己弹吉他", "他自己 弹 吉他"),
        ("其他人呢？", "其他人 呢 ?"),
        ("太晚了 明天再说吧", f"太晚 了 {PAUSE} 明天 再说 吧"),
        ("3.5元", "3.5 元"),
        ("<你>走<zp>", "<你> 走 <zp>"),
        ("电<它>影", "电 <它> 影"),
        ("<书名>", "&lt; 书名 &gt;"),
        ("<s>|||[&]</s>", "&lt;s&gt; &#124;&#124;&#124; &#91; &amp; &#93; &lt;/s&gt;"),
        (" \u200b\t", ""),
    ],
)
def test_tokenize_separates_pronouns_and_escapes_text(line, expected):
    assert tokenize_line(line) == expected


@pytest.mark.parametrize(
    ("variant", "canonical"),
    [
        ("<妳>說我們的書", "<你>说我们的书"),
        ("我\u200b们有ＡＢＣ１２", "我们有ABC12"),
        ("走吧\u3000你先走", "走吧 你先走"),
        ("这 是 我 的 书", "这是我的书"),
        ("他 们 自己 来", "他们自己来"),
        ("&quot; 走 &quot;", '"走"'),
    ],
)
def test_tokenize_normalizes_variants(variant, canonical):
    assert tokenize_line(variant) == tokenize_line(canonical)


def test_inventory_pronouns_are_single_tokens_and_valid_marks():
    assert len(INVENTORY.pronouns) == 30
    for pronoun in INVENTORY.pronouns:
        assert tokenize_line(f"是{pronoun.text}吗") == f"是 {pronoun.text} 吗"
        assert MARK_SYNTAX.split(f"是<{pronoun.text}>吗")[0] == "是吗"


@settings(max_examples=400)
@given(MARKED_LINES)
@example("<妳>")
def test_segment_marked_line_preserves_characters_and_marks(line):
    text, marks = MARK_SYNTAX.split(line)
    words, word_marks = segment_marked_line(line)
    assert "".join(words).replace(PAUSE, "") == "".join(
        normalize_text(text).replace(PAUSE, "").split()
    )
    assert [mark.pronoun for mark in word_marks] == [to_simplified(mark.pronoun) for mark in marks]
    assert render_line(text, marks) == line


@settings(max_examples=400)
@given(LINES)
def test_compute_gap_offsets_is_monotonic_and_in_bounds(line):
    words = segment_words(line)
    offsets = compute_gap_offsets(line, words)
    assert len(offsets) == len(words) + 1
    assert [0, *offsets, len(line)] == sorted([0, *offsets, len(line)])


def test_compute_gap_offsets_indexes_raw_characters():
    line = "&amp;妳\u200b走了  明天來"
    assert segment_words(line) == ["&", "你", "走", "了", PAUSE, "明天", "来"]
    assert compute_gap_offsets(line, segment_words(line)) == [0, 5, 7, 8, 9, 11, 13, 14]


def test_script_tracker_resolves_ambiguous_lines_from_context():
    tracker = ScriptTracker()
    assert tracker.detect_traditional(["好", "說話", "走", "说话"]) == [True, True, True, False]
    assert tracker.detect_traditional(["好"]) == [False]

import pysubs2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dptools.cli.documents import InputDocument, write_subtitles
from dptools.errors import UserError
from dptools.formats.cues import SubtitleFormat, escape_cue_text, get_visible_text, tokenize_cue
from dptools.formats.subtitles import SubtitleFile, detect_format_by_content
from dptools.inference.subtitles import SubtitleDocument
from dptools.text.marks import MARK_SYNTAX, Mark, MarkedLine

SRT = """\
7
00:00:05,000 --> 00:00:08,000 X1:40
{\\an8}<i>走吧</i>
♪ La la ♪

8
00:00:01,000 --> 00:00:06,000
- 吃了吗？ - 吃了。
看过<红楼梦>吗

9
00:00:09,000 --> 00:00:10,000

10
00:00:11,000 --> 00:00:12,000
42
"""
ASS = """\
[Script Info]
; 注释
[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Comment: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,别动
Dialogue: 0,0:00:05.00,0:00:08.00,Default,张三,0,0,0,,{\\fn黑体}走吧\\N{\\p1}m 0 0 l 9 9{\\p0}
Dialogue: 0,0:00:01.00,0:00:06.00,Default,,0,0,0,,-吃了吗？-吃了。\\N看过<红楼梦>吗
"""
VTT = """\
WEBVTT 标题

STYLE
::cue { color: red }

第二
00:05.000 --> 00:08.000 line:0 align:start
<v 张三><c.loud>走吧</c>

NOTE 别动

00:01.000 --> 00:06.000
-吃了吗？ -吃了。
看过&lt;红楼梦&gt;吗
"""
UTTERANCES = ["吃了吗？", "吃了。", "看过<红楼梦>吗", "走吧"]
ENGLISH = ["Eaten?", "Yes.", "Read it?", "Go."]


def parse_subtitles(text):
    lines = text.split("\n")
    return SubtitleFile.parse([lines], detect_format_by_content(lines) or "srt", "film")


def render_translation(text, translations, bilingual=False, format_=None):
    subtitles = parse_subtitles(text)
    texts = SubtitleDocument(subtitles).render_translated(translations, bilingual)
    return "\n".join(subtitles.render_lines(texts, format_))


@pytest.mark.parametrize("text", [SRT, ASS, VTT])
def test_translation_changes_only_utterances(text):
    assert SubtitleDocument(parse_subtitles(text)).lines == UTTERANCES
    expected = text.replace("看过&lt;红楼梦&gt;吗", UTTERANCES[2])
    for utterance, english in zip(UTTERANCES, ENGLISH, strict=True):
        expected = expected.replace(utterance, english)
    assert render_translation(text, ENGLISH) == expected


def test_bilingual_translation_shares_cue():
    assert "<i>走吧</i>\n♪ La la ♪\n{\\an8}<i>Go.</i>\n\n8" in render_translation(
        SRT, ENGLISH, bilingual=True
    )
    assert "吗\\N-Eaten?-Yes.\\NRead it?\n" in render_translation(ASS, ENGLISH, bilingual=True)


@pytest.mark.parametrize("text", [ASS, VTT])
def test_format_conversion_preserves_timings(text):
    cues = pysubs2.SSAFile.from_string(render_translation(text, ENGLISH, format_="srt"), "srt")
    assert (1000, 6000, "Read it?") in [
        (cue.start, cue.end, cue.text.split("\\N")[-1]) for cue in cues
    ]


def test_inline_tag_stays_inside_utterance():
    text = "00:00:01,000 --> 00:00:02,000\n知道<b>真的</b>想去"
    assert render_translation(text, ["one two three"]).endswith("one <b>two </b>three")
    subtitles = parse_subtitles(text)
    marked = MarkedLine("知道真的想去", [Mark(0, "我"), Mark(2, "你")])
    assert SubtitleDocument(subtitles).render_restored([marked], "marks") == [
        "<我>知道<b><你>真的</b>想去"
    ]


def test_webvtt_text_is_escaped():
    assert "a &lt;script&gt; &amp; --&gt;" in render_translation(VTT, ["a <script> & -->"] * 4)


@pytest.mark.parametrize("original", [SRT, ASS, VTT], ids=["srt", "ass", "vtt"])
def test_mutated_file_is_rejected_or_round_trips(original):
    accepted_texts = set()

    @settings(max_examples=150)
    @given(st.data())
    def check_mutated_file(data):
        text = original
        for _ in range(data.draw(st.integers(1, 4))):
            offset, deleted_length = (
                data.draw(st.integers(0, len(text))),
                data.draw(st.integers(0, 9)),
            )
            noise = data.draw(st.text("{}<>\\Ni-,:1 \n好", max_size=4))
            text = text[:offset] + noise + text[offset + deleted_length :]
        try:
            subtitles = parse_subtitles(text)
        except UserError:
            return
        # Only the input may be rejected: a UserError from parsing the output fails the test.
        accepted_texts.add(text)
        document = SubtitleDocument(subtitles)
        marked = [MarkedLine(line, [Mark(0, "zp")]) for line in document.lines]
        restored = "\n".join(subtitles.render_lines(document.render_restored(marked, "marks")))
        assert MARK_SYNTAX.strip(restored.replace("&lt;zp&gt;", "")) == text
        for format_ in SubtitleFormat:
            converted = parse_subtitles(render_translation(text, document.lines, format_=format_))
            assert len(converted.cues) == len(subtitles.cues)
        reparsed = parse_subtitles(
            render_translation(text, ["Words."] * len(marked), bilingual=True)
        )
        assert [cue[:2] for cue in reparsed.cues] == [cue[:2] for cue in subtitles.cues]

    check_mutated_file()
    assert len(accepted_texts) >= 15


def format_single_cue(text, format_="srt"):
    return {
        "srt": f"1\n00:00:01,000 --> 00:00:02,000\n{text}",
        "vtt": f"WEBVTT\n\n00:01.000 --> 00:02.000\n{text}",
        "ass": f"[Script Info]\n[Events]\nDialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,{text}",
    }[format_]


@pytest.mark.parametrize(
    ("format_", "text", "utterances", "expected"),
    [
        ("srt", "\u200f-到了吗？ \u200f-到了", ["到了吗？", "到了"], "-T0 -T1"),
        ("srt", "&rlm;<i>到\u200b了</i>", ["到了"], "<i>T0</i>"),
        ("srt", "到了吗？ -到了", ["到了吗？", "到了"], "T0 -T1"),
        ("srt", "-8度太冷了", ["-8度太冷了"], "T0"),
        ("srt", "-几点了\n-8点", ["几点了", "8点"], "-T0\n-T1"),
        ("srt", "[SPEAKER_07]: 到了", ["到了"], "[SPEAKER_07]: T0"),
        ("srt", "- ANNA (V.O.): 到了", ["到了"], "- ANNA (V.O.): T0"),
        ("srt", "老李：到了吗\n（旁白）到了", ["到了吗", "到了"], "老李：T0\n（旁白）T1"),
        ("srt", "说话人2：\n到了", ["到了"], "说话人2：\nT0"),
        ("srt", "她说：到了", ["她说：到了"], "T0"),
        ("srt", "地址：长安街", ["地址：长安街"], "T0"),
        ("srt", "火车9:45开", ["火车9:45开"], "T0"),
        ("srt", "Https://a.example 打不开", ["Https://a.example 打不开"], "T0"),
        ("srt", "9:15 广州->深圳", ["9:15 广州->深圳"], "T0"),
        ("srt", "9:15 --> 9:45 开会", ["9:15 --> 9:45 开会"], "T0"),
        (
            "srt",
            "<i>我妹妹上周\n搬走了</i>\nShe moved.",
            ["我妹妹上周搬走了"],
            "<i>T0</i>\nShe moved.",
        ),
        ("srt", "去找Anna\nSmith吧", ["去找Anna Smith吧"], "T0"),
        ("srt", "（敲门声）\n请进", ["（敲门声）", "请进"], "T0\nT1"),
        ("vtt", "<v A>到了吗\n<v B>到了", ["到了吗", "到了"], "<v A>T0\n<v B>T1"),
        ("vtt", "<ruby>上<rt>shàng</rt>海<rp>(</rp><rt>hǎi</ruby>", ["上海"], "T0"),
        ("vtt", r"打开 C:\New &amp; 保存", [r"打开 C:\New & 保存"], "T0"),
        ("ass", r"{\p1}m 1 1 l 5 5{\p0}<b>到\N了</b>", ["到了"], r"{\p1}m 1 1 l 5 5{\p0}<b>T0</b>"),
    ],
)
def test_translation_replaces_only_speech(format_, text, utterances, expected):
    subtitles = parse_subtitles(format_single_cue(text, format_))
    document = SubtitleDocument(subtitles)
    assert document.lines == utterances
    translations = [f"T{index}" for index in range(len(utterances))]
    assert document.render_translated(translations, bilingual=False) == [expected]


def test_bilingual_translation_follows_joined_lines():
    text = format_single_cue("我妹妹上周\n搬走了\n♪ La ♪")
    assert render_translation(text, ["Moved."], bilingual=True) == f"{text}\nMoved."


@pytest.mark.parametrize(
    ("source_format", "text", "format_", "expected"),
    [
        ("vtt", "Q&amp;A 1 &lt; 2", "srt", "Q&A 1 < 2"),
        ("vtt", "<c.red><b>a</b></c>&nbsp;{b}\nc", "ass", r"{\b1}a{\b0}\h\{b\}\Nc"),
        ("srt", "{\\an8}<i>Q&A <zp>\n\n1 < 2", "vtt", "<i>Q&amp;A &lt;zp&gt;\n1 &lt; 2</i>"),
        ("srt", "{\\an8}<I>a</I> <name>", "ass", r"{\an8}{\i1}a{\i0} <name>"),
        ("ass", r"{\an8\i1\bord2}a{\b1}b{\i0}c{\r}d", "srt", r"{\an8}<i>a<b>b</b></i><b>c</b>d"),
        ("ass", r"{\p1}m 1 1 l 5 5{\p0}\N\Na{note}", "vtt", "a"),
        ("ass", r"{\p1}m 1 1 l 5 5", "srt", ""),
    ],
)
def test_conversion_uses_syntax_of_output_format(source_format, text, format_, expected):
    converted = render_translation(format_single_cue(text, source_format), [], format_=format_)
    assert [cue[:3] for cue in parse_subtitles(converted).cues] == [(1000, 2000, expected)]


def test_conversion_to_ass_keeps_times_after_ten_hours():
    text = render_translation("1\n10:00:01,996 --> 10:00:03,120\na", [], format_="ass")
    assert [cue[:2] for cue in parse_subtitles(text).cues] == [(36_002_000, 36_003_120)]
    assert pysubs2.SSAFile.from_string(text)[0].text == "a"


def test_conversion_applies_ass_style():
    styles = "[V4+ Styles]\nFormat: Name, Italic\nStyle: Default,-1\n[Events]"
    text = format_single_cue(r"a{\i0}b", "ass").replace("[Events]", styles)
    assert "\n<i>a</i>b\n" in render_translation(text, [], format_="srt")


MARKUP_FRAGMENTS = [*"<>{}\\&;Nnh a\u00a0", "<i>", "&amp;", "{\\p1}", "<br>", "<rt>", "-->"]
MARKUP_FRAGMENTS += ["00:00:05,000"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(MARKUP_FRAGMENTS), max_size=8).map("".join))
def test_text_survives_every_conversion(fragment):
    text = f"{fragment}."
    for source_format in SubtitleFormat:
        original = format_single_cue(escape_cue_text(text, source_format), source_format)
        for format_ in SubtitleFormat:
            (cue,) = parse_subtitles(render_translation(original, [], format_=format_)).cues
            assert get_visible_text(tokenize_cue(cue.text, format_)) == text


@pytest.mark.parametrize("format_", SubtitleFormat)
@pytest.mark.parametrize("source_format", SubtitleFormat)
def test_restored_marks_read_back_unchanged(source_format, format_):
    text = "老李：<i>上周</i>\n买了<ruby>书<rt>shū</rt></ruby>"
    text = text.replace("\n", "\\N") if source_format == "ass" else text
    subtitles = parse_subtitles(format_single_cue(text, source_format))
    marks = [Mark(0, "我"), Mark(2, "zp"), Mark(4, "你的"), Mark(5, "它")]
    marked_lines = [MarkedLine("上周买了书", marks)]
    texts = SubtitleDocument(subtitles).render_restored(marked_lines, "marks")
    restored = parse_subtitles("\n".join(subtitles.render_lines(texts, format_)))
    document = SubtitleDocument(restored)
    assert document.lines == ["<我>上周<zp>买了<你的>书<它>"]
    assert document.render_restored(marked_lines, "marks") == [restored.cues[0].text]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_single_cue("一\n\n2\n00:00:03,000 - 00:00:04,000\n二"), "line 6: expected times"),
        (format_single_cue("一\n00:00:03,000 -> 00:00:04,000\n二"), "line 4: expected times"),
        (format_single_cue("一\n\n二", "vtt"), "line 6: text outside a cue"),
    ],
)
def test_parse_rejects_malformed_cue(text, message):
    with pytest.raises(UserError, match=message):
        parse_subtitles(text)


@pytest.mark.parametrize(
    ("name", "text", "document_type"),
    [
        ("a", '{"body": [{"from": 1, "to": 2, "content": "到了"}]}', "Bilibili JSON"),
        ("a", '[\n {\n  "text": "到了"\n }\n]', "JSON"),
        ("a", '["到了", "走吧"]', "JSON"),
        pytest.param("a.json", f'["{"到了" * 20_000}"]', "JSON", id="minified"),
        ("a.srt", '<?xml version="1.0"?>\n<tt xmlns="x"><p>到了</p></tt>', "TTML"),
        ("a", "<SAMI>\n<BODY><SYNC Start=1><P>到了", "SAMI"),
        ("a", "<lines>\n<line>到了</line>\n</lines>", "XML"),
        ("a", "{10}{50}到了\n{60}{90}走吧", "MicroDVD"),
        ("a", "[ti:歌]\n[00:01.50]到了", "LRC"),
        ("a", "[ti:歌]\n[00:01]到了", "LRC"),
        ("a", '<html lang="zh">\n<p>到了', "HTML"),
        ("a", "0:00:01.000,0:00:02.000\n到了", "SubViewer"),
    ],
)
def test_input_document_rejects_structured_document(write, name, text, document_type):
    with pytest.raises(UserError, match=f"is {document_type}.*--format text"):
        InputDocument(str(write(name, text)), None, None)


@pytest.mark.parametrize(
    "text",
    [
        "<zp>到了",
        "<b><i>到了</i></b>",
        "<unk> <unk> 到了 </s>",
        "{name}到了",
        "{0}{1}到了",
        "[12:30] 到了",
        "[12:30]小王：到了",
        '{"a": "}"}是什么格式',
        "<html>是什么标签",
        "9:15 --> 9:45 开会",
    ],
)
def test_input_document_reads_text_that_resembles_markup(write, text):
    document = InputDocument(str(write("a", text)), None, None)
    assert list(document.batches) == [[text]]


def test_write_subtitles_rejects_unsupported_extension(tmp_path):
    with pytest.raises(UserError, match="cannot write TTML"):
        write_subtitles(parse_subtitles(format_single_cue("a")), ["a"], tmp_path / "a.ttml")

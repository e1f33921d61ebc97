"""LiteralPreservingTranslator around stub translators that drop, repeat or alter their input."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dptools.errors import UserError
from dptools.inference.literal_preserving import LiteralPreservingTranslator
from dptools.inference.translator import PronounMode

LITERALS = ["a.b@example.net", "2031-07-09", "7³", "-0.25", "{user}", "%d", "👩‍🚀", "<br/>", "Zoë"]
LITERALS += ["Smith", "4096", "J", "26"]


class StubTranslator:
    """Applies `translate_line` to each line, and records its input."""

    def __init__(self, translate_line):
        self._translate_line, self.inputs = translate_line, []

    def translate_batches(self, batches, pronoun_mode):
        for lines in batches:
            self.inputs.append(lines)
            yield [self._translate_line(line) if line else "" for line in lines]


def gloss_line(line):
    return " ".join(re.sub("[一-鿿]", " word ", line).split())


def translate_lines(translate_line, lines):
    translator = LiteralPreservingTranslator(StubTranslator(translate_line))
    (outputs,) = translator.translate_batches([lines], PronounMode.GIVEN)
    return outputs


@pytest.mark.parametrize(
    "translate_line",
    [
        pytest.param(gloss_line, id="copy"),
        pytest.param(lambda line: " ".join(reversed(gloss_line(line).split())), id="reorder"),
        pytest.param(lambda line: "word word.", id="drop"),
        pytest.param(lambda line: "", id="empty"),
        pytest.param(lambda line: f"{gloss_line(line)} {gloss_line(line)}", id="repeat"),
        pytest.param(lambda line: gloss_line(line).lower().replace("6", "5"), id="alter"),
    ],
)
@given(literals=st.lists(st.sampled_from(LITERALS), unique=True, min_size=1))
def test_translation_has_each_literal_once(translate_line, literals):
    (output,) = translate_lines(translate_line, ["好" + "和".join(literals)])
    for literal in literals:
        assert output.count(literal) == 1
        output = output.replace(literal, "")
    assert not output.replace("word", "").strip(" .")


@pytest.mark.parametrize(
    ("line", "translation"),
    [
        ("有3个", "There are three."),
        ("5点见", "See you at 5:00."),
        ("第21次", "The twenty-first time."),
        ("1200人", "1,200 people."),
        ("80年代", "The 1980s."),
        ("7月9日", "July 9th."),
        ("4万人", "40,000 people."),
    ],
)
def test_translated_number_is_accepted(line, translation):
    assert translate_lines(lambda _: translation, [line]) == [translation]


@pytest.mark.parametrize("mistranslation", ["4 million", "four", "140,000"])
def test_mistranslated_number_is_retried(mistranslation):
    def translate_line(line):
        return mistranslation if "万" in line else gloss_line(line)

    assert translate_lines(translate_line, ["有4万人"]) == ["word 40,000 word"]


def test_currency_sign_is_not_repeated():
    def prepend_sign(line):
        return re.sub(r"(?=\b\d)", "$", gloss_line(line))

    assert translate_lines(prepend_sign, ["有€5"]) == ["word €5"]


@pytest.mark.parametrize(
    ("line", "translation", "expected"),
    [
        ("卖25元", "It is $25.", "It is 25 yuan."),
        ("卖200万日元", "It is $2 million.", "It is 2 million yen."),
        ("有3万5千", "I have $35,000.", "I have 35,000."),
        ("卖25美元", "It is $25.", "It is $25."),
    ],
)
def test_dollar_sign_requires_dollars_in_source(line, translation, expected):
    assert translate_lines(lambda _: translation, [line]) == [expected]


@pytest.mark.parametrize("label", ["1.", "(2)", "3）", "[10:30]", "[2031-07-09 10:30]"])
def test_line_label_is_kept_at_line_start(label):
    assert translate_lines(lambda _: "One door.", [f"{label}开门"]) == [f"{label} One door."]


def test_retry_has_context_and_another_stand_in(caplog):
    stub = StubTranslator(lambda line: gloss_line(line).replace("J", "Jay"))
    batches = LiteralPreservingTranslator(stub).translate_batches(
        [["一", "", "二", "<你>看a.net"]], PronounMode.GIVEN
    )
    assert next(batches)[-1].endswith("word a.net")
    assert stub.inputs == [["一", "", "二", "<你>看J"], ["二", "<你>看David", ""]]
    assert not caplog.messages


def test_repair_inserts_at_relative_position_and_warns(caplog):
    assert translate_lines(lambda _: "Send it now.", ["发给a@b.net吧"]) == ["Send it a@b.net now."]
    assert "literals of 1 of 1 lines" in caplog.text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("<i>好</i>", "<i>word</i>"),
        ("😀好😀", "😀 word 😀"),
        ("好<b>好</b>好", "word <b>word</b> word"),
        ("%s有%d个", "word %s word %d"),
    ],
)
def test_tags_and_positional_placeholders_keep_their_order(line, expected):
    def reverse_words(line):
        return " ".join(reversed(gloss_line(line).split()))

    assert translate_lines(reverse_words, [line]) == [expected]


def test_tags_still_enclose_text():
    def move_stand_ins(line):
        return " ".join(sorted(gloss_line(line).split()))

    assert translate_lines(move_stand_ins, ["好<b>好</b>好"]) == ["word <b>word</b> word"]


def test_line_without_chinese_is_copied_without_reading_ahead():
    lines = ["  it isn't  Chinese ,ok", "……", "https://example.net/wiki/上海"]
    batches = iter([lines, ["好"]])
    translator = LiteralPreservingTranslator(StubTranslator(gloss_line))
    assert next(translator.translate_batches(batches, PronounMode.GIVEN)) == lines
    assert list(batches) == [["好"]]


def test_untranslated_chinese_is_counted(caplog):
    translate_lines(lambda line: line.replace("好", "good"), ["好", "好饕餮", "鼎"])
    assert caplog.messages == ["3 Chinese characters are left untranslated, in 2 of 3 lines."]


@pytest.mark.parametrize("line_count", [0, 2])
def test_wrong_output_line_count_is_an_error(line_count):
    stub = StubTranslator(None)
    stub.translate_batches = lambda batches, _: (lines * line_count for lines in batches)
    with pytest.raises(UserError, match="The translator returned"):
        list(LiteralPreservingTranslator(stub).translate_batches([["好"]], PronounMode.GIVEN))

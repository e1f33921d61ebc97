import pytest
from sacremoses import MosesTokenizer

from dptools.text.english import detokenize_line, tokenize_line
from dptools.text.tokenization import tokenize_batches


def test_tokenize_matches_moses_on_clean_text(sample):
    moses = MosesTokenizer("en")
    for line in (sample / "dev.en").read_text().split("\n"):
        assert tokenize_line(line) == moses.tokenize(line, return_str=True)


@pytest.mark.parametrize(
    "line",
    [
        "It's a well-known trick, isn't it?",
        "It’s a well-known trick, isn’t it？",
        "It &apos;s a well-known trick , isn &apos;t it ?",
        "It 's a well @-@ known trick , is n't it ?",
        "Ｉｔ's\u3000a well-known\u2028tri\u200bck,\xa0isn't it?\r",
    ],
)
def test_tokenize_normalizes_variants(line):
    assert tokenize_line(line) == "It &apos;s a well-known trick , isn &apos;t it ?"


def test_tokenize_composes_combining_accents():
    assert tokenize_line("Zoe\u0308's cafe\u0301") == "Zoë &apos;s café"


def test_tokenize_inserts_spaces_missing_from_subtitles():
    assert tokenize_line("-I know.You said--we did") == "- I know . You said -- we did"


@pytest.mark.parametrize(
    "line", ["Use <s> and </s> or <unk> here.", "A ||| b | c & d [e]", "I can't. Can you?"]
)
def test_detokenize_inverts_tokenize(line):
    tokens = tokenize_line(line)
    assert not set(tokens) & set("<>|[]")
    assert detokenize_line(tokens) == line


def test_detokenize_capitalizes_sentence_starts():
    assert detokenize_line("no . iPhones ... maybe ? yes") == "No. iPhones... maybe? Yes"


def test_tokenize_batches_preserves_order_across_processes():
    batches = [[f"line {index}.", ""] for index in range(6)]
    expected = [[f"line {index} .", ""] for index in range(6)]
    assert list(tokenize_batches("en", batches, process_count=2)) == expected


@pytest.mark.parametrize(
    "line",
    [
        "Come at 10:30 and/or 9:00-9:45, 24/7.",
        "See https://example.net:80/a/b?c=1&d=2#end now.",
        "wang_fang@example.net is R&D's #1 in C++ and C#.",
        "He said: 30 is 50% of $60.",
    ],
)
def test_detokenize_rejoins_literals(line):
    assert detokenize_line(tokenize_line(line)) == line


def test_detokenize_command_preserves_lines(run):
    tokens = "it &apos;s 10 : 30 .\n\nyes and / or no\n"
    assert run("dp-detokenize", input=tokens).stdout == "It's 10:30.\n\nYes and/or no\n"

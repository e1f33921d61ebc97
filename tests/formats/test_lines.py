import gzip
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dptools.errors import UserError
from dptools.formats import lines
from dptools.formats.lines import MAX_RAW_CHARACTERS, read_lines, read_parallel
from dptools.text.languages import get_source_script_pattern

SIMPLIFIED = ["你明天几点到？", "", "还不知道 买到票再告诉你。"]
TRADITIONAL = ["妳明天幾點到？", "", "還不知道 買到票再告訴妳。"]
TEXT = "\n".join(SIMPLIFIED) + "\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.rstrip("\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("gbk"),
        TEXT.encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.encode("utf-32"),
        gzip.compress(TEXT.encode("gbk"), mtime=0),
        lzma.compress(TEXT.encode()),
    ],
    ids=["clean", "crlf", "unterminated", "bom", "gbk", "utf16", "utf16be", "utf32", "gz", "xz"],
)
def test_read_lines_is_invariant_to_encoding_and_compression(write, data):
    assert read_lines(write("text", data)) == SIMPLIFIED


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("\n".join(TRADITIONAL), "big5"),
        ("我們明天再說", "big5"),
        ("我要走了", "gbk"),
        ("知道了", "gbk"),
        ("吃饭了吗", "gbk"),
        ("他姓𠮷，住在楼上。", "gb18030"),
        ("好", "utf-16"),
        ("It’s late, isn’t it?", "gbk"),
        ("It’s late.\nWe’ll meet at the café.\nDon’t wait.", "cp1252"),
    ],
)
def test_read_lines_detects_encoding_of_short_text(write, text, encoding):
    assert read_lines(write("text", f"{text}\n".encode(encoding))) == text.split("\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32", "gbk", "big5"])
@pytest.mark.parametrize("block_bytes", range(200, 204))
def test_detection_accepts_block_ending_inside_character(write, monkeypatch, encoding, block_bytes):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block_bytes)
    expected = 20 * TRADITIONAL
    assert read_lines(write("text", "\n".join(expected).encode(encoding))) == expected


def test_read_lines_accepts_utf16_starting_with_surrogate_pair(write):
    assert read_lines(write("text", "𠮷先生\n".encode("utf-16"))) == ["𠮷先生"]


def test_detected_encoding_is_logged_and_can_be_overridden(write, caplog):
    path = write("text", TEXT.encode("gbk"))
    read_lines(path)
    assert "as gb18030" in caplog.text
    assert read_lines(path, "latin-1")[0] == SIMPLIFIED[0].encode("gbk").decode("latin-1")
    assert read_lines(write("no-bom", TEXT.encode("utf-16-le")), "utf-16-le") == SIMPLIFIED


@pytest.mark.parametrize("invalid_bytes", [b"\xe9", b"\xff", b"\x80", "好".encode()[:2]])
def test_read_lines_reports_line_of_invalid_utf8(write, invalid_bytes):
    path = write("text", "走吧\n你先".encode() + invalid_bytes + "走\n".encode())
    with pytest.raises(UserError, match="text, line 2: not utf-8"):
        read_lines(path)


@pytest.mark.parametrize("character", ["\r", "\u2028", "\x85", "\f", "\v", "\x1c", "\ufffd"])
def test_read_lines_splits_only_at_line_feed(write, character):
    assert read_lines(write("text", f"a{character}b\nc\n")) == [f"a{character}b", "c"]


def test_read_lines_strips_boms_of_concatenated_files(write):
    assert read_lines(write("text", 2 * TEXT.encode("utf-8-sig"))) == 2 * SIMPLIFIED


@pytest.mark.parametrize("data", [b"", "\ufeff".encode()])
def test_read_lines_returns_no_lines_for_empty_file(write, data):
    assert read_lines(write("text", data)) == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\nb\nc\0d\n", "line 3: a NUL byte"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), r"line \d: "),
        (b"a\n" + b"b" * 10_000_000, "line 2: longer than the limit of 20,000"),
    ],
    ids=["nul", "binary", "long"],
)
def test_read_lines_rejects_binary_data_and_long_lines(write, data, message):
    with pytest.raises(UserError, match=f"text, {message}"):
        read_lines(write("text", data))


def test_read_lines_accepts_line_of_maximum_length(write):
    line = "好" * MAX_RAW_CHARACTERS
    assert read_lines(write("text", f"{line}\r\n")) == [line]


@pytest.mark.parametrize(("name", "module"), [("text.gz", gzip), ("text.xz", lzma)])
def test_read_lines_reports_line_of_truncated_archive(write, name, module):
    data = module.compress("".join(f"{n * n}\n" for n in range(40_000)).encode())
    with pytest.raises(UserError, match=rf"{name}, line \d{{5}}: the file is truncated"):
        read_lines(write(name, data[:-100]))


def test_read_lines_rejects_missing_file_and_directory(tmp_path):
    with pytest.raises(UserError, match="nothing: No such file"):
        read_lines(tmp_path / "nothing")
    with pytest.raises(UserError, match="Is a directory"):
        read_lines(tmp_path)


@given(
    st.lists(st.text("ab 好𠮷\u2028", max_size=6)),
    st.sampled_from(["utf-8", "utf-16", "gb18030"]),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 9),
)
def test_read_lines_is_invariant_to_block_size(
    write, monkeypatch, texts, encoding, terminator, block_bytes
):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block_bytes)
    path = write("text", "".join(text + terminator for text in texts).encode(encoding))
    assert read_lines(path, encoding) == texts


def test_read_parallel_yields_aligned_batches(write):
    numbers = [str(number) for number in range(50_001)]
    paths = write("a", "\n".join(numbers)), write("b", "x\n".join(numbers) + "x")
    pairs = [pair for batch in read_parallel(paths) for pair in zip(*batch, strict=True)]
    assert pairs == [(number, f"{number}x") for number in numbers]


def test_read_parallel_rejects_unequal_lengths_before_first_batch(write):
    paths = write("a", "x\n" * 50_000), write("b", "y\n" * 50_001)
    with pytest.raises(UserError, match=r"a has 50000, .*b has 50001"):
        next(read_parallel(paths))


@given(st.lists(st.text("ab 好", min_size=1, max_size=6)), st.integers(1, 9), st.booleans())
def test_read_lines_splits_file_without_line_feed_at_carriage_returns(
    write, monkeypatch, texts, block_bytes, is_terminated
):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", block_bytes)
    text = "\r".join(texts) + "\r" * (is_terminated and bool(texts))
    assert read_lines(write("text", text), "utf-8", max_characters=6) == texts
    assert lines.validate_lines(text) == texts


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ab\r" * 10_000 + b"c\nd", "line 10001: .* the previous lines end in"),
        ("走吧\r你先".encode() + b"\xff", "line 2: not utf-8"),
    ],
    ids=["mixed", "invalid"],
)
def test_read_lines_reports_line_in_carriage_return_file(write, data, message):
    with pytest.raises(UserError, match=message):
        read_lines(write("text", data))


def test_read_lines_rejects_guessed_encoding_without_expected_script(write):
    path = write("text", "We’ll meet at the café.\nDon’t wait.\n".encode("cp1252"))
    with pytest.raises(UserError, match=r"contains no Chinese .* --encoding"):
        read_lines(path, script=get_source_script_pattern())
    assert read_lines(path, "cp1252", script=get_source_script_pattern())[1] == "Don’t wait."


@pytest.mark.parametrize(
    ("data", "expects_warning"),
    [("学校\n".encode("gbk"), True), (b"Hi\n", True), ("Hi\n好\n".encode(), False), (b"\n", False)],
)
def test_read_lines_warns_about_utf8_without_expected_script(write, caplog, data, expects_warning):
    path, script = write("text", data), get_source_script_pattern()
    assert read_lines(path, script=script) == data.decode().splitlines()
    assert ("--encoding" in caplog.text) == expects_warning


def test_prepare_command_names_encoding_option_only_for_source_language(run):
    assert "--encoding" in run("dp-prepare", "--lang", "zh", input="学校".encode("gbk")).stderr
    assert not run("dp-prepare", "--lang", "en", input="School").stderr

"""The tokens of a cue's text, and their escaping and conversion for each subtitle format."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, StrEnum, auto
from functools import cache
from typing import NamedTuple


class SubtitleFormat(StrEnum):
    """A subtitle file format."""

    SRT = "srt"
    ASS = "ass"
    VTT = "vtt"


class TokenType(Enum):
    """The function of a token. The lowercase names are the groups of the token patterns."""

    CHARACTER = auto()
    LINE_BREAK = auto()
    TAG = auto()
    # A ruby tag or a pronunciation. The annotated characters are CHARACTER tokens.
    RUBY = auto()
    DRAWING = auto()
    # A direction mark or a zero-width character.
    INVISIBLE = auto()


class CueToken(NamedTuple):
    """One character or one item of markup. Concatenating `raw` gives back the cue's text."""

    type: TokenType
    raw: str
    text: str = ""  # the unescaped character of a CHARACTER or INVISIBLE token


# U+200C and U+200D are absent, because they are part of emoji and of words.
_INVISIBLE_CHARACTERS = frozenset(
    "\u00ad\u061c\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
)
WORD_JOINER = "\u2060"
_ASS_ESCAPES = {"\\h": "\u00a0", "\\{": "{", "\\}": "}"}
_ASS_ESCAPE_TABLE = str.maketrans({text: raw for raw, text in _ASS_ESCAPES.items()})
_SRT_OVERRIDE = r"\{\\[^{}\n]*\}"


def _compile_token_pattern(line_break: str, override: str, escape: str) -> re.Pattern[str]:
    # Files that were converted between formats have HTML tags and entities in every format.
    return re.compile(
        rf"(?P<line_break>{line_break}|(?i:<br ?/?>))"
        # The end tag of an annotation is optional before </ruby>.
        r"|(?P<ruby>(?i:<r[tp](?:\.[^<>\s]*)?>(?:(?!</?r[tpu])[^\n]){0,300}"
        r"|</?(?:ruby|r[btp])(?:\.[^<>\s]*)?>))"
        rf"|(?P<tag>{override}|<(?:[0-9]+:)?[0-9]{{2}}:[0-9]{{2}}\.[0-9]{{3}}>"
        r"|(?i:</?(?:[ibusc]|em|strong)(?:\.[^<>\s]*)? ?>"
        r"|</?(?:font|span|v|lang)(?:[. \t][^<>\n]{0,300})?>))"
        rf"|(?P<character>{escape}&#?[0-9A-Za-z]{{1,10}};)"
    )


_TOKEN_PATTERNS: dict[str, re.Pattern[str]] = {
    SubtitleFormat.SRT: _compile_token_pattern(
        r"\n|\\N|\\n(?![a-z])", _SRT_OVERRIDE, r"\\h(?![a-z])|"
    ),
    SubtitleFormat.ASS: _compile_token_pattern(r"\\[Nn]", r"\{[^{}]*\}", r"\\[h{}]|"),
    SubtitleFormat.VTT: _compile_token_pattern(r"\n", _SRT_OVERRIDE, ""),
}
_DRAWING_SCALE = re.compile(r"\\p([0-9]+)")
_ALIGNMENT = re.compile(r"\\an?[0-9]{1,2}")
_HTML_STYLE = re.compile(r"<(/?)([ibus])\b", re.IGNORECASE)
_ASS_STYLE = re.compile(r"\\([ibus])([0-9]*)(?=[\\}\s])|\\r")
_FONT_TAG = re.compile(r"</?font\b", re.IGNORECASE)


def get_line_break(format_: str) -> str:
    """Return the line separator inside a cue."""
    return "\\N" if format_ == SubtitleFormat.ASS else "\n"


def _build_character_token(raw: str, text: str) -> CueToken:
    is_invisible = text in _INVISIBLE_CHARACTERS
    return CueToken(TokenType.INVISIBLE if is_invisible else TokenType.CHARACTER, raw, text)


@cache
def _build_literal_token(character: str) -> CueToken:
    return _build_character_token(character, character)


def _tokenize_characters(text: str, in_drawing: bool = False) -> Iterable[CueToken]:
    if in_drawing and text:
        return [CueToken(TokenType.DRAWING, text)]
    return map(_build_literal_token, text)


def tokenize_cue(text: str, format_: str) -> list[CueToken]:
    """Split the verbatim `text` of a cue into tokens."""
    tokens: list[CueToken] = []
    offset, in_drawing = 0, False
    for match in _TOKEN_PATTERNS[format_].finditer(text):
        tokens += _tokenize_characters(text[offset : match.start()], in_drawing)
        raw, offset, token_type = match[0], match.end(), TokenType[str(match.lastgroup).upper()]
        if token_type != TokenType.CHARACTER:
            tokens.append(CueToken(token_type, raw))
            if raw[0] == "{" and (scales := _DRAWING_SCALE.findall(raw)):
                in_drawing = bool(scales[-1].strip("0"))
        elif len(character := _ASS_ESCAPES.get(raw) or html.unescape(raw)) == 1:
            tokens.append(_build_character_token(raw, " " if character in "\r\n" else character))
        else:
            tokens += _tokenize_characters(raw, in_drawing)
    return [*tokens, *_tokenize_characters(text[offset:], in_drawing)]


def split_token_lines(tokens: Iterable[CueToken]) -> list[list[CueToken]]:
    """Return the tokens of each displayed line, including the line break that ends it."""
    lines: list[list[CueToken]] = [[]]
    for token in tokens:
        lines[-1].append(token)
        if token.type == TokenType.LINE_BREAK:
            lines.append([])
    return lines


def get_visible_text(tokens: Iterable[CueToken]) -> str:
    """Return the unescaped characters of `tokens`, without markup or invisible characters."""
    return "".join(token.text for token in tokens if token.type == TokenType.CHARACTER)


def escape_cue_text(text: str, format_: str) -> str:
    """Escape one line of plain `text`, so that no part of it is parsed as markup in `format_`.

    Where the format has no escape sequence, an invisible word joiner interrupts the markup.
    """
    if format_ == SubtitleFormat.VTT:
        text = html.escape(text, quote=False)
        return text.replace("{\\", "&#123;\\")
    text = re.sub(r"(?<=[0-9])(\s*-+)(?=>\s*[0-9]+:)", rf"\1{WORD_JOINER}", text)
    if format_ == SubtitleFormat.ASS:
        text = re.sub(r"\\(?=[Nnh{}\u00a0]|$)", rf"\\{WORD_JOINER}", text)

    def interrupt_markup(match: re.Match[str]) -> str:
        return match[0][0] + WORD_JOINER + pattern.sub(interrupt_markup, match[0][1:])

    pattern = _TOKEN_PATTERNS[SubtitleFormat.SRT]
    text = pattern.sub(interrupt_markup, text)
    return text.translate(_ASS_ESCAPE_TABLE) if format_ == SubtitleFormat.ASS else text


def _update_styles(styles: str, tag: str, default_styles: str) -> str:
    """Return the active styles, as letters among "ibus" in nesting order, after `tag`."""
    changes = [(match[2].lower(), not match[1]) for match in _HTML_STYLE.finditer(tag)]
    for name, value in _ASS_STYLE.findall(tag):
        if name:
            changes.append((name, bool(value.strip("0")) if value else name in default_styles))
        else:
            changes += [(style, style in default_styles) for style in "ibus"]
    for name, is_active in changes:
        if is_active != (name in styles):
            styles = styles + name if is_active else styles.replace(name, "")
    return styles


def _format_style_change(old_styles: str, new_styles: str, format_: str) -> str:
    """Return the properly nested tags that change `old_styles` to `new_styles`."""
    start_tag, end_tag = (
        ("{{\\{}1}}", "{{\\{}0}}") if format_ == SubtitleFormat.ASS else ("<{}>", "</{}>")
    )
    tags = []
    while not new_styles.startswith(old_styles):
        tags.append(end_tag.format(old_styles[-1]))
        old_styles = old_styles[:-1]
    return "".join([*tags, *map(start_tag.format, new_styles[len(old_styles) :])])


def _convert_other_tag(tag: str, format_: str) -> str:
    """Return the part of `tag`, other than its styles, that `format_` supports."""
    if format_ == SubtitleFormat.ASS:
        return tag if tag[0] == "{" and _ASS_STYLE.sub("", tag) != "{}" else ""
    if format_ == SubtitleFormat.VTT:
        return ""
    if alignment := _ALIGNMENT.search(tag):
        return f"{{{alignment[0]}}}"
    return tag if _FONT_TAG.match(tag) else ""


def convert_cue_tokens(tokens: Sequence[CueToken], format_: str, default_styles: str = "") -> str:
    """Serialize the `tokens` of another format in `format_`, without unsupported markup.

    `default_styles` has the letters among "ibus" that the cue's ASS style activates.
    """

    def generate_parts() -> Iterator[str]:
        styles, written_styles, text, line_break = default_styles, "", "", ""
        for line in split_token_lines(tokens):
            # An empty line would end an SRT or WebVTT cue.
            is_blank = not get_visible_text(line).strip()
            if not is_blank:
                yield line_break
                line_break = get_line_break(format_)
            for token in line:
                if token.type == TokenType.TAG:
                    styles = _update_styles(styles, token.raw, default_styles)
                    if format_ == SubtitleFormat.VTT:
                        styles = styles.replace("s", "")
                    if tag := _convert_other_tag(token.raw, format_):
                        yield escape_cue_text(text, format_) + tag
                        text = ""
                elif token.text and not is_blank:
                    if styles != written_styles:
                        yield escape_cue_text(text, format_)
                        yield _format_style_change(written_styles, styles, format_)
                        text, written_styles = "", styles
                    text += token.text
            yield escape_cue_text(text, format_)
            text = ""
            if not styles.startswith(written_styles):
                yield _format_style_change(written_styles, "", format_)
                written_styles = ""
        yield _format_style_change(written_styles, "", format_)

    if format_ == SubtitleFormat.VTT:
        default_styles = default_styles.replace("s", "")
    return "".join(generate_parts())

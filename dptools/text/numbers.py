"""Numbers whose translation differs from their digits: number words, months and magnitudes."""

import re
from collections import Counter
from decimal import Decimal

from dptools.text.languages import SOURCE, TARGET, load_language_config
from dptools.text.script import to_simplified

_SOURCE_CONFIG = load_language_config(SOURCE)["literals"]
_TARGET_CONFIG = load_language_config(TARGET)["numbers"]
_MAGNITUDES: dict[str, int] = _SOURCE_CONFIG["magnitudes"]
# English has a word for each smaller magnitude, so the model translates those.
_MIN_CONVERTED_EXPONENT = 4
_MONTH_SUFFIX_PATTERN = re.compile(f" ?(?:{'|'.join(_SOURCE_CONFIG['month_suffixes'])})")
# A sequence of magnitudes and further numbers. A final digit has an implicit magnitude.
_MAGNITUDE_SUFFIX_PATTERN = re.compile(
    r" ?{0}{{1,2}}(?: ?[0-9]{{1,4}} ?{0}{{1,2}}){{0,3}}(?:[1-9](?![!-~]))?".format(
        f"[{''.join(_MAGNITUDES)}]"
    )
)
_DECIMAL_PATTERN = re.compile(r"(?:\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?:\.\d{1,12})?")
_AMOUNT_PATTERN = re.compile(
    rf"[-+~$€£¥￥]{{0,2}}{_DECIMAL_PATTERN.pattern}(?:[-~–]{_DECIMAL_PATTERN.pattern})?"
)
_MONTH_RANGE_PATTERN = re.compile(r"(?:0?[1-9]|1[0-2])(?:[-~–](?:0?[1-9]|1[0-2]))?")
_DIGITS_PATTERN = re.compile(r"(?<![A-Za-z\d])\d+(?:[.,]\d+)*")
_DECADE_PATTERN = re.compile(r"\b\d\d(\d0)s\b")
_CURRENCIES: dict[str, str] = _SOURCE_CONFIG["currency_suffixes"]
_CURRENCY_SUFFIX_PATTERN = re.compile(rf"[\d{''.join(_MAGNITUDES)}] ?({'|'.join(_CURRENCIES)})")
_DOLLAR_AMOUNT_PATTERN = re.compile(
    rf"\$ ?(\d+(?:[.,]\d+)*(?: (?:{'|'.join(_TARGET_CONFIG['scales'])})\b)?)"
)
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r",(?=\d{3}(?!\d))")


def _build_number_words() -> dict[str, int]:
    """Return the value of each English word for a number below 100."""
    units = {
        word: value for value, words in enumerate(_TARGET_CONFIG["units"]) for word in words.split()
    }
    values = dict(units)
    for index, words in enumerate(_TARGET_CONFIG["tens"], 2):
        values |= dict.fromkeys(words.split(), 10 * index)
        values |= {
            f"{words.split()[0]} {word}": 10 * index + value
            for word, value in units.items()
            if 0 < value < 10
        }
    return values


_NUMBER_WORDS = _build_number_words()
_NUMBER_WORD_PATTERN = re.compile(
    rf"\b(?:{'|'.join(sorted(_NUMBER_WORDS, key=len, reverse=True))})\b"
)


def count_numbers(translation: str) -> tuple[Counter[str], Counter[str]]:
    """Count the numbers that `translation` has as digits, and as words. The keys are digits."""
    digits = _DIGITS_PATTERN.findall(_THOUSANDS_SEPARATOR_PATTERN.sub("", translation))
    digits += _DECADE_PATTERN.findall(translation)
    words = _NUMBER_WORD_PATTERN.findall(translation.lower().replace("-", " "))
    return Counter(digits), Counter(str(_NUMBER_WORDS[word]) for word in words)


def correct_dollar_signs(source: str, translation: str) -> str:
    """Remove each dollar sign that `source` does not justify, and name the currency of `source`.

    Subtitles of American films teach a model to write any amount in dollars.
    """
    if "$" not in translation:
        return translation
    source = to_simplified(source)
    if any(word in source for word in _SOURCE_CONFIG["dollar_words"]):
        return translation
    names = {_CURRENCIES[suffix] for suffix in _CURRENCY_SUFFIX_PATTERN.findall(source)}
    name = names.pop() if len(names) == 1 else ""
    suffix = "" if name in translation else f" {name}"
    return _DOLLAR_AMOUNT_PATTERN.sub(lambda amount: amount[1] + suffix, translation)


def _compute_amount(digits: str, suffix: str) -> Decimal:
    """Return the value of `digits` followed by a match of `_MAGNITUDE_SUFFIX_PATTERN`."""
    number, terms = Decimal(digits.replace(",", "")), list[tuple[int, Decimal]]()
    for token in re.findall(r"\d+|\S", suffix):
        if token not in _MAGNITUDES:
            number = Decimal(token)
            continue
        # A magnitude also multiplies the preceding terms that have a smaller one.
        exponent = _MAGNITUDES[token]
        while terms and terms[-1][0] < exponent:
            number += terms.pop()[1]
        terms.append((exponent, number.scaleb(exponent)))
        number = Decimal(0)
    return sum((value for _, value in terms), number.scaleb(terms[-1][0] - 1))


def _format_amount(value: Decimal) -> str:
    """Return `value` in English, such as 35,000 or 1.2 billion."""
    for name, scale in _TARGET_CONFIG["scales"].items():
        if value >= 10**scale:
            return f"{value.scaleb(-scale).normalize():,f} {name}"
    return f"{value.normalize():,f}"


def convert_suffixed_number(number: str, following_text: str) -> tuple[str, int] | None:
    """Translate `number` with the magnitude or month suffix that starts `following_text`.

    Return the translation and the length of the suffix, or None if there is no such suffix.
    """
    following_text = to_simplified(following_text)
    if _MONTH_RANGE_PATTERN.fullmatch(number) and (
        match := _MONTH_SUFFIX_PATTERN.match(following_text)
    ):
        months = _TARGET_CONFIG["months"]
        return _DECIMAL_PATTERN.sub(lambda month: months[int(month[0]) - 1], number), match.end()
    if _AMOUNT_PATTERN.fullmatch(number) and (
        match := _MAGNITUDE_SUFFIX_PATTERN.match(following_text)
    ):
        suffix = match[0]
        if any(_MAGNITUDES.get(character, 0) >= _MIN_CONVERTED_EXPONENT for character in suffix):
            translation = _DECIMAL_PATTERN.sub(
                lambda digits: _format_amount(_compute_amount(digits[0], suffix)), number
            )
            return translation, len(suffix)
    return None

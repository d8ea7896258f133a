"""The number that a reply gives as its answer."""

import re
import unicodedata

from evaluators.scoring.answers.final_answer import (
    Statement,
    bold_parts,
    last,
    plain_latex,
    statement,
    undecorate,
)
from evaluators.scoring.answers.numerals import spell_decimal, spell_fraction

_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())}
_WORDS |= {
    f"{ten} {unit}".removesuffix(" zero"): 10 * tens + units
    for tens, ten in enumerate(_TENS.split(), 2)
    for units, unit in enumerate(_UNITS.split()[:10])
}

_VULGAR = "\u00bc\u00bd\u00be" + "".join(map(chr, range(0x2150, 0x215F)))
_SYMBOLS = str.maketrans(
    {
        **dict.fromkeys("\u2212\u2010\u2011\u2012\u2013\uff0d", "-"),
        **dict.fromkeys("\u00a2\u00a3\u00a5\u20a9\u20ac\u20b9\u20bd", "$"),
        **{chr(ord(char) + 0xFEE0): char for char in "0123456789./$%"},  # full-width forms
        **{
            char: " " + unicodedata.normalize("NFKC", char).replace("\u2044", "/")
            for char in _VULGAR
        },
        "\u2044": "/",
        "\u00d7": "x",
    }
)
_RAISED = "\u2070\u00b9\u00b2\u00b3\u2074\u2075\u2076\u2077\u2078\u2079\u207b"
_LOWER = str.maketrans(_RAISED, "0123456789-")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\{,\}|,\\!|(?<=\d)\uff0c(?=\d{3}(?!\d))", ","),
        (r"(?<=\d)(?:\\,|['\u2019\u00a0\u2009\u202f])(?=\d{3}(?!\d))", ""),
        (r"\\[,;! ]|\u00a0|\u202f", " "),
        (r"\\(?=[$%])|\^\{?\\circ\}?", ""),
        (r"\\(?:times|cdot)", "x"),
        (r"</?(?:b|strong|em|p|br|s)>", " "),
        (r"(?<=\d)(?=\\[dt]?frac)", " "),
        (r"(-?)\\[dt]?frac\{ ?(-?)([\d.,]++) ?\}\{ ?([\d.,]++) ?\}", r"\1\2\3/\4"),
        (r"\\[dt]?frac(\d)(\d)", r"\1/\2"),
        (r"\b(?:USD|EUR|GBP|INR|Rs\.?)(?=\d)", "$"),
    )
]

_DIGITS = r"\d++(?:[.,]\d++)*+"
_NUMBER = re.compile(
    rf"""
    (?:(?<![\w)%-])(?P<minus>-|minus\ |negative\ )\$?)?
    (?<![A-Za-z\d^])(?<!\^[{{(-])(?<!\^[{{(]-)(?<!\d[.,])    # not part of a name, a power or another number
    (?:
        (?:(?P<whole>\d++)\ {{1,2}}(?=\d++/))?(?P<top>{_DIGITS})\ ?/\ ?(?P<bottom>{_DIGITS})
      | (?P<digits>{_DIGITS}|(?<![.\w])\.\d++)
        (?:[eE](?P<e>[-+]?\d++)|\ ?[x*]\ ?10\^[{{(]?(?P<power>[-+]?\d++)[}})]?)?
    )
    (?:\ (?P<scale>(?i:{"|".join(_SCALES)}))\b)?
    """,
    re.VERBOSE | re.ASCII,
)
# Next to these a number is only a piece of something else: 2^10, \sqrt{2}, 3:30, 2\pi, 2024-01-05.
_PIECE_BEFORE = re.compile(r"(?:sqrt ?[{(]?|\u221a\(?|frac\{|\}\{|\d[:/]|\d-\d\d-|\\pi ?/)$")
_PIECE_AFTER = re.compile(r"\^|[:/]\d|-\d\d-\d| ?(?:\\pi|\u03c0|\\sqrt|\u221a)")
_SPACED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?: \d{3})++(?![\d/])")
_ASIDE = re.compile(r"\((?:[^()\n]*+)\)|<<[^<>\n]*+>>|(?<=[ .\]])\[\d{1,2}\]")
_REASON = re.compile(r"\b(?:because|since|not)\b|, i\.e\.")
_HEDGE = re.compile(r"\d[$* ]++or [-$* ]*+\d")
_LEAD = re.compile(r"(?:[\s*_`$\"'~\u2248(\[]|\\[(\[]|about|approximately|exactly)*+")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d++)?")
_GROUPED_BY_POINTS = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})++(?:,\d++)?")
_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}+")
_WORDS_OF_PROSE = 3
_UNIT_POWER = re.compile(
    r"(?<=[ms])\}?\^\{?-?[123]\}?|(?<=ft|in|yd|mi)\}?\^\{?[23]\}?|(?<=[A-Z])\}?_\{?\d\}?"
)
# What is left once the first number has become #.
_MATHEMATICS = re.compile(
    r"[\d^<>\u2264\u2265\u00b1\u221a\u03c0]|#[xyzinab](?![a-z])|#!|\S ?\+|# [-*] [a-z]\b|\b[a-z] ?[-*/] ?#|#/[xyzn]\b"
    r"|\\(?:pi|sqrt|[dt]?frac|pm|infty|[lg]eq?|log|ln|sin|cos|tan)(?![a-z])"
)


def normalize_number(text: str) -> str | None:
    if stated := _statement(text):
        if (stated.is_box or not _WORD.search(stated.answer)) and is_expression(
            _unexclaimed(stated)
        ):
            return None
        answer = _plain(stated.answer)
        if found := _in_statement(answer):
            return _value(found)
        if (worded := _in_words(answer)) is not None:
            return worded
        text = stated.rest if stated.is_firm else text
    text = _plain(text).strip()
    found = _in_prose(text)
    return _value(found) if found else _in_words(text)


def sole_number(text: str) -> str | None:
    """The value of a text that is one number and no more, but for a currency, degree or percent sign."""
    found = _NUMBER.fullmatch(
        _plain(text).strip().removeprefix("$").removesuffix("%").removesuffix("\u00b0").strip()
    )
    is_list = found and "," in found[0] and not _GROUPED.search(found[0])
    return _value(found) if found and not is_list else None


def is_expression(answer: str) -> bool:
    """Whether it is mathematics of which a number is only a piece: 2x + 5, (2, 5), 101_2. Prose is not."""
    claim = (
        _REASON.split(_without_asides(_plain(answer)), maxsplit=1)[0]
        .replace("\\approx", "=")
        .replace("\u2248", "=")
    )
    claim = _UNIT_POWER.sub("", undecorate(claim.rpartition("=")[2]))
    if len(_WORD.findall(claim)) >= _WORDS_OF_PROSE or not (found := _NUMBER.search(claim)):
        return False
    rest = f"{claim[: found.start()]}#{claim[found.end() :]}"
    return bool(_MATHEMATICS.search(rest) or ("," in found[0] and re.search(r"[(\[{] ?#", rest)))


def _unexclaimed(stated: Statement) -> str:
    """Outside a box or a formula, "18!" is seldom a factorial."""
    return stated.answer if stated.is_box else stated.answer.rstrip("!* ")


def _statement(text: str) -> Statement | None:
    stated = statement(text)
    return (
        stated
        if stated and stated.is_box
        else statement(text, lambda answer: _NUMBER.match(answer.lstrip("$*")))
    )


def _plain(text: str) -> str:
    text = re.sub(
        f"[{_RAISED}]+", lambda raised: "^" + raised[0].translate(_LOWER), plain_latex(text)
    )
    text = text.translate(_SYMBOLS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    # In running text "3 100" may be two numbers, so plain spaces group digits only where no other number is near.
    spaced = _SPACED.search(text)
    if spaced and not re.search(r"\d", text[: spaced.start()]):
        return text[: spaced.start()] + spaced[0].replace(" ", "") + text[spaced.end() :]
    return text


def _in_statement(answer: str) -> re.Match[str] | None:
    """The number that a stated answer opens with, or the result of the sum that it shows."""
    claim = _REASON.split(_without_asides(answer), maxsplit=1)[0].rpartition("=")[2]
    lead = _LEAD.match(claim)
    return _NUMBER.match(claim, lead.end() if lead else 0) or _in_prose(claim.strip())


def _in_prose(text: str) -> re.Match[str] | None:
    """A number alone on the last line or the first, else one in bold on the last line, else the last of all."""
    first_line, last_line = text.partition("\n")[0].strip(), text.rpartition("\n")[2]
    if (alone := _NUMBER.fullmatch(undecorate(last_line).lstrip("$"))) is not None:
        return alone
    if (
        "\n" in text
        and "=" not in last_line
        and (alone := _NUMBER.fullmatch(first_line.strip("*$%"))) is not None
    ):
        return alone
    emphasized = [part for part in bold_parts(last_line) if not re.match(r"(?i)step|.*:$", part)]
    for part in (" ; ".join(emphasized), _without_asides(text)):
        for found in last(_NUMBER.finditer(part)):
            return found
    return None


def _without_asides(text: str) -> str:
    """Brackets after a result explain it: 18 (9 eggs at $2). They stay if the last line has no other number."""
    head, newline, last_line = text.rpartition("\n")
    bare = _ASIDE.sub(
        lambda aside: aside[0] if last_line[aside.start() - 1] in "^t\u221a" else " ", last_line
    )
    return head + newline + bare if _NUMBER.search(bare) else text


def _in_words(text: str) -> str | None:
    """Only a whole answer counts, or "no one knows" would be 1."""
    value = _WORDS.get(undecorate(text).lower().replace("-", " "))
    return None if value is None else str(value)


def _value(found: re.Match[str]) -> str | None:
    text, (start, end) = found.string, found.span()
    if _PIECE_BEFORE.search(text, max(0, start - 8), start) or _PIECE_AFTER.match(text, end):
        return None
    if _is_hedged(found):
        return None
    sign = "-" if found["minus"] else ""
    shift = _SCALES.get((found["scale"] or "").lower(), 0)
    if found["top"]:
        top, bottom = _ungrouped(found["top"]), _ungrouped(found["bottom"])
        return (
            spell_fraction(sign, found["whole"] or "", top, bottom, shift)
            if top and bottom
            else None
        )
    digits = _ungrouped(found["digits"])
    return digits and spell_decimal(f"{sign}{digits}e{found['e'] or found['power'] or 0}", shift)


def _is_hedged(found: re.Match[str]) -> bool:
    """Two guesses, as in "5 or 6", are no answer. "1/2 or 0.5" and "0.5 or 50%" say one thing twice."""
    text, (start, end) = found.string, found.span()
    left = max(0, start - 12)
    joined = _HEDGE.match(text, end - 1) or any(
        start < hedge.end() for hedge in _HEDGE.finditer(text, left, end)
    )
    return bool(joined) and not re.search("[/%]", text[left : end + 12])


def _ungrouped(digits: str) -> str | None:
    """1,234 and 1.234 are read the English way. A comma that cannot group thousands is a decimal comma."""
    if _GROUPED.fullmatch(digits):
        return digits.replace(",", "")
    if digits.count(",") + digits.count(".") <= 1:
        return digits.replace(",", ".")
    return (
        digits.replace(".", "").replace(",", ".") if _GROUPED_BY_POINTS.fullmatch(digits) else None
    )

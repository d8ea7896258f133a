"""The number that a reply gives as its answer."""

import re
import unicodedata
from collections.abc import Sequence

from evaluators.scoring.answers.final_answer import (
    Statement,
    bold_parts,
    is_asserted,
    plain_latex,
    statement,
    undecorate,
)
from evaluators.scoring.answers.numerals import spell_decimal, spell_fraction

_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen "
    "fourteen fifteen sixteen"
)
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
        # Arabic, Persian and Devanagari digits
        **{chr(zero + digit): str(digit) for zero in (0x660, 0x6F0, 0x966) for digit in range(10)},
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
        (r"(?<!<)<([-$]?[\d.,]++)>", r"\1"),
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
    # not part of a name, a power or another number
    (?<![A-Za-z\d^])(?<![A-Z]{{2}}-)(?<!\^[{{(-])(?<!\^[{{(]-)(?<!\d[.,])
    (?:
        (?:(?P<whole>\d++)\ {{1,2}}(?=\d++/))?(?P<top>{_DIGITS})\ ?/\ ?(?P<bottom>{_DIGITS})
      | (?P<digits>{_DIGITS}|(?<![.\w])\.\d++)
        (?:[eE](?P<e>[-+]?\d++)|\ ?[x*]\ ?10\^[{{(]?(?P<power>[-+]?\d++)[}})]?)?
    )
    (?:\ (?P<scale>(?i:{"|".join(_SCALES)}))\b)?
    """,
    re.VERBOSE | re.ASCII,
)
# Next to these a number is a bound, or a piece of something else: 2^10, \sqrt{2}, 3:30, 2\pi,
# 2024-01-05.
_PIECE_BEFORE = re.compile(
    r"(?:\b(?i:than|(?<!left )over|under|below|above|exceeds|anything but|twice"
    r"|(?:half|root|short) of) (?:an? )?\$?|(?:[<\u2264\u2265\u2260]|!=|\w >) ?"
    r"|sqrt ?[{(]?|\u221a\(?|frac\{|\}\{|\d[:/]|\d-\d\d-|\\pi ?/)$"
)
_PIECE_AFTER = re.compile(
    r"\^|[:/]\d|-\d\d-\d| ?(?:\\pi|\u03c0|\\sqrt|\u221a)|(?:k|M|bn)\b|[万亿億]"
    r"| (?:squared|cubed|and a half|thirds|(?:four|fif|ten|hundred|thousand)ths|lakh|crore"
    rf"|{'|'.join(_SCALES)})\b"
)
_SPACED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?: \d{3})++(?![\d/])")
_ASIDE = re.compile(r"\((?:[^()\n]*+)\)|<<[^<>\n]*+>>|(?<=[ .\]])\[\d{1,2}\]")
_REASON = re.compile(r"\b(?:because|since|not)\b|, i\.e\.")
# Two numbers with one unit, or with none. With two units they are one amount, said twice.
_HEDGE = re.compile(
    r"(?<![\d.,/])(?P<one>\d++(?:[.,/]\d++)*+)(?P<unit>%| [a-z]++(?<! or)(?<! to)|)"
    r"(?:[$*,( ]++or (?:maybe |perhaps )?|[$* ]++to )[-$* ]*+"
    r"(?P<other>\d++(?:[.,/]\d++)*+)(?P=unit)(?!%)"
)
_SCALE = re.compile(
    r"\b(?:out of (?:a possible )?|on a scale (?:of|from) (?:\d(?: to | ?- ?))?"
    r"|on an? \d ?(?:to|-) ?|满分)\d++"
    r"|\bon an? \d++-\w++ scale|(?<=\d) (?:stars )?(?:of|von|sur|de) (?:5|10)\b"
    r"(?![.,]?\d)|\d++点満点中",
    re.IGNORECASE,
)
_RATING = re.compile(r"\b(?:rating|score|grade|stars|I(?:'d| would)? (?:rate|give))\b", re.I)
_RATED = re.compile(
    r"[\W_]*+(?:(?:(?:final|overall|my) )?(?:rating|score|grade|overall)(?: \(.{1,9}\))?"
    r"[*_]*+:|I(?:'d| would)? (?:rate|give) (?:it|this))",
    re.IGNORECASE,
)
_CONCLUDES = re.compile(r"=|\b(?:so|therefore|thus|hence|total|altogether|in all)\b", re.I)
_OVER_SCALE = re.compile(r"(?<=\d)\** ?/ ?(?:5|10|100)\b(?![.,]?\d)")
# No list starts with its fourth item, so a reply that opens with "4. " gives a number.
_NUMBERING = re.compile(
    r"^(?!\A(?!1\.)\d++\. )[ \t#*]*+(?:step \d++\W|\d++[.)] (?=\S))", re.IGNORECASE | re.MULTILINE
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s++|\n++|(?<=\u3002)")
_CONSEQUENCE = re.compile(r",? (?:so|therefore|thus|hence|which means)\b")
_GIVING_UP = re.compile(
    r"\b(?:cannot|can't|unable|unknown|wrong|incorrect|impossible"
    r"|not (?:sure|enough|right|correct)|don't know)\b"
)
_BEFORE_RESULT = re.compile(
    r"(?:[=\u2248:]|\b(?:is|are|was|were|be|has|have|equals?|makes?|gives?|leaves?"
    r"|(?:comes?|amounts?) to|total of))"
    r"(?:[ *$]|\\\(|about|approximately)*+$"
)
_PREPOSITION = re.compile(r"\b(?:in|for|of|after|on|at|per|with|over|from|by) (?:\w++ )?\$?$")
_QUALIFIER = re.compile(rf"{_PREPOSITION.pattern}|\b(?:or|when|if|each|every|as|to)\b[^\d]*+$")
_DENIED_AFTER = re.compile(
    r"[*%]*+(?: (?:is (?:wrong|incorrect|too)|would be too|(?:is|does) ?n[o']t|can(?:no|')t be)\b"
    r"|では[なあ]|じゃな|\?)"
)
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
    r"[\d^<>\u2264\u2265\u00b1\u221a\u03c0]|#[xyzinab](?![a-z])|#!|\S ?\+|# [-*] [a-z]\b"
    r"|\b[a-z] ?[-*/] ?#|#/[xyzn]\b"
    r"|\\(?:pi|sqrt|[dt]?frac|pm|infty|[lg]eq?|log|ln|sin|cos|tan)(?![a-z])"
)


def normalize_number(text: str, *, out_of: str | None = None) -> str | None:
    """The number that the reply states. In a rating, or with `out_of` 5, 4/5 is 4."""
    text = _without_scales(text, out_of)
    if stated := _statement(text):
        if (stated.is_box or not _WORD.search(stated.answer)) and is_expression(
            _unexclaimed(stated)
        ):
            return None
        answer = _plain(stated.answer)
        if (opening := _NUMBER.search(answer)) and _is_hedged(opening) and "=" not in answer:
            return None  # before its asides are dropped, as in "18 (or 20)"
        if found := _in_statement(answer):
            return _value(found)
        if (worded := _in_words(answer)) is not None:
            return worded
        text = stated.rest if stated.is_firm else text
    text = _plain(text).strip()
    if "\n" not in text and not _WORD.search(text) and is_expression(text.strip("-=>!")):
        return None
    found = _in_prose(text)
    return _value(found) if found else _in_words(text)


def _without_scales(text: str, out_of: str | None) -> str:
    """The 5 of "4 out of 5" is no answer."""
    text = _SCALE.sub("", text)
    if out_of:
        text = re.sub(rf"(?<=\d)\** ?/ ?{out_of}(?!\d)", "", text)
    lines = text.split("\n")
    return "\n".join(_OVER_SCALE.sub("", line) if _RATING.search(line) else line for line in lines)


def sole_number(text: str) -> str | None:
    """The value of a text that is just one number, with any currency, degree or percent sign."""
    found = _NUMBER.fullmatch(
        _plain(text).strip().removeprefix("$").removesuffix("%").removesuffix("\u00b0").strip()
    )
    is_list = found and "," in found[0] and not _GROUPED.search(found[0])
    return _value(found) if found and not is_list else None


def is_expression(answer: str) -> bool:
    """Whether a number is only a piece of the mathematics, as in 2x + 5, (2, 5) or 101_2.

    Prose is not an expression.
    """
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
    # In running text "3 100" may be two numbers, so plain spaces group digits only where no other
    # number is near.
    spaced = _SPACED.search(text)
    if spaced and not re.search(r"\d", text[: spaced.start()]):
        return text[: spaced.start()] + spaced[0].replace(" ", "") + text[spaced.end() :]
    return text


def _in_statement(answer: str) -> re.Match[str] | None:
    """The number that a stated answer opens with, or the result of the sum that it shows."""
    claim = _REASON.split(_without_asides(answer), maxsplit=1)[0].rpartition("=")[2]
    lead = _LEAD.match(claim)
    found = _NUMBER.match(claim, lead.end() if lead else 0)
    if not found:
        return _in_prose(claim.strip())
    # It may be only the start of "20 minus 2", "2 hours 30 minutes" or "3 boxes cost $18".
    clause = re.split(r"[,;:] | - |\u2014", _first_sentence(claim[found.end() :]))[0]
    other = _NUMBER.search(_UNIT_POWER.sub("", clause))
    return found if not other or _is_after(_QUALIFIER, other) else None


def _first_sentence(text: str) -> str:
    return _SENTENCE_END.split(text, maxsplit=1)[0]


def _in_prose(text: str) -> re.Match[str] | None:
    """A number alone on the last line, else a rating or an opening number, else the closing one.

    Where the reply goes on to conclude another number, it has no answer.
    """
    above, _, last_line = text.rpartition("\n")
    if alone := _alone(last_line):
        listed = _alone(above.rpartition("\n")[2])
        return None if listed and listed[0] != alone[0] else alone
    sentences = _SENTENCE_END.split(_NUMBERING.sub("", _without_asides(text)))
    closing = _closing(sentences)
    announced = _rating(sentences) or _alone(sentences[0])
    if announced and not (closing and _CONCLUDES.search(closing.string)):
        return announced
    opening = announced or _alone(sentences[0].rpartition(" ")[0])  # as in "4 stars."
    return None if opening and closing and opening[0] != closing[0] else closing


def _alone(line: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(undecorate(line).strip("$%"))


def _rating(sentences: Sequence[str]) -> re.Match[str] | None:
    for sentence in reversed(sentences):
        if (rated := _RATED.match(sentence)) and _NUMBER.search(sentence, rated.end()):
            found = _in_sentence(sentence[rated.end() :])
            return found if found and is_asserted(found) else None
    return None


def _closing(sentences: Sequence[str]) -> re.Match[str] | None:
    """The number of the last sentence that has one."""
    for sentence in reversed(sentences):
        if _NUMBER.search(sentence):
            found = None if sentence.endswith("?") else _in_sentence(sentence)
            return found if found and is_asserted(found) else None
        if _GIVING_UP.search(sentence):
            break
    return None


def _in_sentence(sentence: str) -> re.Match[str] | None:
    """Its only number, else its only bold one, else a result: "that is 18 in 3 days"."""
    claims = (re.split(r" because |, not ", part)[0] for part in _CONSEQUENCE.split(sentence))
    claim = next(filter(_NUMBER.search, reversed(list(claims))), "")
    numbers = list(_NUMBER.finditer(claim))
    bold = " ; ".join(part for part in bold_parts(claim) if not part.endswith(":"))
    emphasized = [found[0] for found in _NUMBER.finditer(bold)]
    if len(emphasized) == 1:
        numbers = [found for found in numbers if found[0] == emphasized[0]]
    if len({found[0] for found in numbers}) > 1:
        while numbers and not _is_result(numbers[-1]):
            if not _is_after(_PREPOSITION, numbers.pop()):
                return None
    return numbers[-1] if numbers else None


def _is_result(found: re.Match[str]) -> bool:
    return _is_after(_BEFORE_RESULT, found)


def _is_after(words: re.Pattern[str], found: re.Match[str]) -> bool:
    return bool(words.search(found.string, max(0, found.start() - 30), found.start()))


def _without_asides(text: str) -> str:
    """Remove brackets that explain a result, as in "18 (9 eggs at $2)".

    They stay if the last line has no other number.
    """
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
    text = found.string
    start, end = found.span()
    if _PIECE_BEFORE.search(text, max(0, start - 20), start) or _PIECE_AFTER.match(text, end):
        return None
    if _is_hedged(found) or _DENIED_AFTER.match(text, end):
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
    start, end = found.span()
    near = _HEDGE.finditer(found.string, max(0, start - 40), end + 40)
    return any(
        hedge.start() < end and start < hedge.end() and _are_two_guesses(hedge) for hedge in near
    )


def _are_two_guesses(hedge: re.Match[str]) -> bool:
    """As "5 or 6" is. "1/2 or 0.5" says one thing twice, and so may "1/3 or 0.33"."""
    return ("/" in hedge["one"]) == ("/" in hedge["other"])


def _ungrouped(digits: str) -> str | None:
    """Remove a numeral's thousands separators.

    1,234 and 1.234 are read the English way. A comma that cannot group thousands is a decimal
    comma.
    """
    if _GROUPED.fullmatch(digits):
        return digits.replace(",", "")
    if digits.count(",") + digits.count(".") <= 1:
        return digits.replace(",", ".")
    return (
        digits.replace(".", "").replace(",", ".") if _GROUPED_BY_POINTS.fullmatch(digits) else None
    )

"""Where a reply states its final answer, and that answer without its decoration."""

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from evaluators.scoring.fences import fenced_blocks

_GAP = r"[ \t*_]*+"
_COLON = rf"{_GAP}[:=\uff1a]"
_LABELLED = re.compile(
    rf"(?<![a-z])(?:final|correct)[ _]answers?(?:{_GAP}(?:is|are)\b(?:{_COLON})?|{_COLON}|{_GAP}\r?$)"
    rf"|(?:^|(?<=[.!?] ))[ \t#>*_-]*+answer(?:{_COLON}|{_GAP}\r?$)"
    r"|^####(?=[ \t]*+[-$]?\d[\d,./]*+(?<!\.)[ \t\r]*+$)",  # GSM8K's marker; before words it is a heading
    re.IGNORECASE | re.MULTILINE,
)
_IN_PROSE = re.compile(
    r"(?<!\bthis )(?<!\bthat )(?<!\bwrong )(?<!\bincorrect )"  # these speak of an answer, and state none
    rf"\banswer(?:(?:s are|{_GAP}is|{_GAP}would be)\b(?:{_COLON})?|s?{_COLON})",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(
    rf"(?:^|(?<=[.!?] )|\b(?:so|thus|therefore|hence|wait|actually),? )[*_]*+the answer is\b(?:{_COLON})?",
    re.IGNORECASE | re.MULTILINE,
)
_SHORTENED = r"(?<!\b[A-Z])(?<!\b(?:St|Mt|Ft|Dr|Mr|Ms|Jr|Sr|vs|Co))(?<!\b(?:Mrs|Gen|Rev|Inc))(?<!\bProf)(?<!\.)"
_REASON = re.compile(
    rf"{_SHORTENED}[.!][*_\"]*+ ++(?=[A-Z\d][\w']*+,? \w)"
    r"|\. (?=(?:It|This|That|The|He|She|They|There)\b.+ )|\u3002(?=.)"
    r"|,? because |, (?:since|as|which) |(?:;| since| as) (?=(?:it|this|that|they) )|, (?=(?:the|an?) \w++ \w)"
    r"|(?: - | ?[\u2013\u2014] ?| \()(?=[^\W\d]++ [^\W\d]++ \w)"
    r"|(?<=[^\W\d]{2}|\*\*)!$| (?:\[\d{1,2}\]){1,9}\.?$"
)
_EXPLAINED = re.compile(
    rf"\A\s*+(.++)\n[\s#*_]*+(?:explanation|reason(?:ing)?|rationale|justification)(?:{_COLON}|{_GAP}\r?\n)",
    re.I,
)
SECOND_THOUGHT = re.compile(
    r"\W*+(?:no\W++)?(?:or|wait|actually|maybe|perhaps|alternatively|i mean)\b", re.IGNORECASE
)
_TAG = r"(?:final[ _-]?)?answer>"
_TAGGED = re.compile(
    rf"(?:<{_TAG}|<\|begin_of_box\|>)((?:[^<]++|<(?!/?{_TAG}|\|\w+_of_box))*+)(?:</{_TAG}|<\|end_of_box\|>)",
    re.I,
)
_BOX = re.compile(r"\\(?:boxed|fbox)\s*+\{")
_BRACE = re.compile(r"[{}]")
_BOLD = re.compile(r"\*\*([^*\n]++)\*\*")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|textit|texttt|mathrm|mathbf|mbox)\s*+\{([^{}]*+)\}")
_WRAPPERS = (
    *((mark, mark) for mark in ("```", "`", "**", "*", "_", "$$", "$", '"', "'")),
    *(("\\(", "\\)"), ("\\[", "\\]"), ("\u00ab", "\u00bb"), ("\u201e", '"')),
)
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u2212", "''\"\"-")
_WHOLE_AS_FLOAT = re.compile(
    r"(-?\d++)\.0++"
)  # one gap makes pandas write a column of whole numbers so
_MAX_LAYERS = 12  # of decoration; it keeps a megabyte of quotes linear


class Statement(NamedTuple):
    """`answer` is what a marker points at, and `rest` is all from there on."""

    answer: str
    rest: str
    is_firm: bool  # a box, a tag or a label; "the answer is" may also go on with "hard to say"
    is_box: bool = False


def statement(text: str, fits: Callable[[str], object] = lambda _: False) -> Statement | None:
    """The last firm statement of an answer, or else the last "the answer is".

    A later sentence that opens with "The answer is" overrules a firm one, if what it goes on with `fits`.
    """
    firm = [
        (found.start(), Statement(found[1], found[1], True))
        for found in last(_TAGGED.finditer(text))
    ]
    firm += [(found.start(), _boxed(text, found.end())) for found in last(_BOX.finditer(text))]
    firm += [(found.start(), _after(text, found, True)) for found in last(_LABELLED.finditer(text))]
    if stated := [(start, found) for start, found in firm if found.answer.strip()]:
        start, chosen = max(stated)
        later = [_after(text, found, True) for found in last(_CONCLUSION.finditer(text, start))]
        return next(
            (one for one in later if not one.answer.count("\\boxed") and fits(one.answer)), chosen
        )
    return next((_after(text, found, False) for found in last(_IN_PROSE.finditer(text))), None)


def boxes(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and content of each outermost box."""
    end = 0
    while (found := _BOX.search(text, end)) and (close := _closing(text, found.end())) is not None:
        end = close + 1
        yield found.start(), end, text[found.end() : close]


def without_reason(answer: str) -> str:
    """A stated answer up to where its explanation starts. One that goes on to a second guess stays whole."""
    answer = _above_explanation(answer)
    bold = _BOLD.match(answer)
    if bold and re.match(r"[,.:;] (?!and\b)[^*]*+$", answer[bold.end() :]):
        return answer if SECOND_THOUGHT.match(answer, bold.end()) else bold[1]
    reason = _REASON.search(answer, 1)
    return (
        answer[: reason.start()]
        if reason and not SECOND_THOUGHT.match(answer, reason.end())
        else answer
    )


def _above_explanation(text: str) -> str:
    """The first line, if the next is headed as its reason."""
    return found[1] if (found := _EXPLAINED.match(text)) else text


def likely_answers(text: str, fits: Callable[[str], object] = lambda _: False) -> Iterator[str]:
    """The parts of a reply to look in, the most telling first. Nothing before a firm statement is among them."""
    if stated := statement(text, fits):
        yield stated.answer
        text = stated.rest if stated.is_firm else text
    yield text


def normalize_text(text: str, *, keeps_reason: bool = False) -> str | None:
    stated = statement(text)
    if stated and stated.answer:
        text = stated.answer if keeps_reason or stated.is_box else without_reason(stated.answer)
    elif not keeps_reason and (line := _above_explanation(text)) != text:
        text = line
    elif blocks := fenced_blocks(text):
        text = blocks[-1].body
    return fold(undecorate(text)) or None


def fold(text: str) -> str:
    # NFC and not NFKC, which would make 2 squared equal to 22.
    folded = " ".join(unicodedata.normalize("NFC", text.casefold()).split())
    return whole[1] if (whole := _WHOLE_AS_FLOAT.fullmatch(folded)) else folded


def undecorate(text: str) -> str:
    """Without the emphasis, quotes, math delimiters and full stop around it."""
    text = _BOLD.sub(_unbolded, plain_latex(text)).translate(_PLAIN_QUOTES).strip()
    for _ in range(_MAX_LAYERS):
        bare = _unwrapped(text).strip()
        if not bare or bare == text:
            break
        text = bare
    return text


def plain_latex(text: str) -> str:
    return _LATEX_TEXT.sub(r"\1", text)


def bold_parts(text: str) -> list[str]:
    return _BOLD.findall(text)


def last(matches: Iterator[re.Match[str]]) -> deque[re.Match[str]]:
    """The last match, or none."""
    return deque(matches, maxlen=1)


def _unbolded(found: re.Match[str]) -> str:
    is_power = found.start() > 0 and found.string[found.start() - 1].isalnum()  # as in 2**3 + 2**4
    return found[0] if is_power else found[1]


def _unwrapped(text: str) -> str:
    if text.endswith((".", "\u3002")) and not text.endswith(".."):
        return text[:-1]
    for opening, closing in _WRAPPERS:
        if text.startswith(opening) and text.endswith(closing):
            inner = text[len(opening) : -len(closing)]
            # In `"a" or "b"` the outer marks are no pair. An apostrophe inside a word is no mark.
            if closing not in re.sub(r"(?<=\w)['_](?=\w)", "", inner.strip(closing)):
                return inner
    return text


def _boxed(text: str, start: int) -> Statement:
    content = text[start : _closing(text, start) or start]
    return Statement(content, content, True, is_box=True)


def _closing(text: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    return None


def _after(text: str, marker: re.Match[str], is_firm: bool) -> Statement:
    """The rest of the marker's line; if that is empty, the block or paragraph below."""
    rest = text[marker.end() :]
    line, _, below = rest.partition("\n")
    if line.count("**") % 2:  # the bold began before the marker
        line = line.replace("**", "", 1)
    line = re.sub(r"^[*_]++(?=\s|$)", "", line).strip()
    if not line or re.fullmatch(r"```\w*+", line):
        below = f"{line}\n{below}".strip()
        blocks = fenced_blocks(below) if below.startswith(("```", "~~~")) else []
        line = blocks[0].body if blocks else re.split(r"\n[ \t\r]*+\n", below, maxsplit=1)[0]
    return Statement(line, rest, is_firm)

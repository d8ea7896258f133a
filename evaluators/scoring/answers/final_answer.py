"""Where a reply states its final answer, and that answer without its decoration."""

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from evaluators.scoring.fences import fenced_blocks

_GAP = r"[ \t*_]*+"
_COLON = rf"{_GAP}[:=\uff1a]"
_LABELLED = re.compile(
    rf"(?<![a-z])(?:final|right|correct(?:ed)?|revised|updated|new|actual|my)[ _]answers?"
    rf"(?:{_GAP}(?:is|are)\b(?:{_COLON})?|{_COLON}|{_GAP}\r?$)"
    rf"|(?:^|(?<=[.!?] ))[ \t#>*_-]*+answer{_GAP}\r?$"
    rf"|(?<![a-z])(?<!\bthis )(?<!\b(?:the|for) )(?<!\bof )answer(?:{_COLON}|{_GAP}[-\u2013](?= ))"
    r"|(?:答案|正确选项|正解|答え|정답)(?:[是为為は은][:\uff1a\u3001]?|[:\uff1a])"
    r"|^####(?=[ \t]*+[-$]?\d[\d,./]*+(?<!\.)[ \t\r]*+$)",  # GSM8K's; before words it is a heading
    re.IGNORECASE | re.MULTILINE,
)
_IN_PROSE = re.compile(
    r"(?<!\bthis )(?<!\bthat )"  # these speak of an answer, and state none
    rf"\banswer(?:(?:s are|{_GAP}is|{_GAP}would be| to [\w ]{{1,30}}? is)\b(?:{_COLON})?"
    rf"|s?{_COLON})",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(
    rf"(?:^|(?<=[.!?] )|\b(?:so|thus|therefore|hence),? )[*_]*+the answer is\b(?:{_COLON})?",
    re.IGNORECASE | re.MULTILINE,
)
_SECOND_THOUGHT = re.compile(
    r"(?:(?<=\n)|(?<=[.!?\u2026] )|(?<= \())[ *_]*+(?:(?:no|oh|hm++|but)\W{1,3})?"
    r"(?:(?:wait|actually|sorry|oops|correction|on (?:second thoughts?|reflection)|scratch that"
    r"|(?:I was|that(?: is| was|'s)) wrong|(?:I made a|that was a|my) mistake)[,;:.!*]++\s*+"
    r"(?:no[,.] )?|I meant? |(?:actually|no,) (?=(?:it is|it's|the answer is) (?!not)))++",
    re.IGNORECASE,
)
_DOUBT = re.compile(
    r"\b(?:not|never|no one|nobody|cannot|unable|(?<!no )doubt\w*+|ruled? out|unsure|unclear"
    r"|unlikely|whether|if|unless"
    r"|might|maybe|perhaps|(?:may|could) be|suppos\w++|assum\w++|wrong|incorrect|nicht"
    r"|kein\w*+|pas|no es|não|niet|nie|не)\b"
    r"|n['\u2019]t\b|[不没沒]",
    re.IGNORECASE,
)
_CLAUSE_START = re.compile(r"[.!?,;:]\s|[\n\u3002\uff0c]|\b(?:so|but|and|thus|therefore|hence)\b")
_RELATIVE_DENIAL = re.compile(r"\b(?:who|that|which) \w++(?: not|['\u2019]t)\b")
_POLITE_ENDING = re.compile(r"(?:です|である|입니다)(?=[\u3002.]|$)")
_SHORTENED = (
    r"(?<!\b[A-Z])(?<!\b(?:St|Mt|Ft|Dr|Mr|Ms|Jr|Sr|vs|Co))"
    r"(?<!\b(?:Mrs|Gen|Rev|Inc))(?<!\bProf)(?<!\.)"
)
_REASON = re.compile(
    rf"{_SHORTENED}[.!][*_\"]*+ ++(?=[A-Z\d][\w']*+,? \w)"
    r"|\. (?=(?:It|This|That|The|He|She|They|There)\b.+ )|\u3002(?=.)"
    r"|,? because |, (?:since|as|which) |(?:;| since| as) (?=(?:it|this|that|they) )"
    r"|, (?=(?:the|an?) \w++ \w)"
    r"|(?: - | ?[\u2013\u2014] ?| \()(?=[^\W\d]++ [^\W\d]++ \w)"
    r"|(?<=[^\W\d]{2}|\*\*)!$| (?:\[\d{1,2}\]){1,9}\.?$"
)
_EXPLAINED = re.compile(
    r"\A\s*+(.++)\n[\s#*_]*+(?:explanation|reason(?:ing)?|rationale|justification)"
    rf"(?:{_COLON}|{_GAP}\r?\n)",
    re.I,
)
# What follows an answer and takes it back: another guess, a condition, or a verdict against it.
_TAKEN_BACK = re.compile(
    r"\W*+(?:no\W++)?(?:or|wait|actually|maybe|perhaps|possibly|alternatively|i mean)\b"
    r"|[^\w.!\n]*+(?:only )?(?:if|unless)\b"
    r"|\W*+(?:(?:but|however),? )?(?:which|(?<=but )it|that)(?: is|'s| was| would be)"
    r" (?:wrong|incorrect|a mistake|not (?:right|correct))\W*+$",
    re.IGNORECASE,
)
_DENYING_NAME = r"not?|non|absent|(?:reject|exclu|eliminat|avoid|rule)[^\W_]*+"
_DENIES = re.compile(rf"(?<![^\W_])(?:{_DENYING_NAME})(?![^\W_])", re.IGNORECASE)
_SETS_ASIDE = re.compile(
    rf"\b(?:{_DENYING_NAME}|notes?|others?|least|opposite|previous|initial|example|tempting|trap"
    r"|common|(?:alternat|second|confiden|distract)\w*+)\b",
    re.IGNORECASE,
)
_SUPPOSING = re.compile(r"(?:^|[.!?] )(?:if|unless)\b[^.!?:\n]*+\Z", re.I | re.M)
_SIDE_BY_SIDE = re.compile(r"(?:[ $,]|\\[()]|\\quad|(?:\\text\{ ?)?(?:and|or)(?: ?\})?)*+")
_TAG = r"(?:final[ _-]?)?answer>"
_TAGGED = re.compile(
    rf"(?:<{_TAG}|<\|begin_of_box\|>)((?:[^<]++|<(?!/?{_TAG}|\|\w+_of_box))*+)"
    rf"(?:</{_TAG}|<\|end_of_box\|>)",
    re.I,
)
_BOX = re.compile(r"\\(?:boxed|fbox)\s*+\{")
_BRACE = re.compile(r"[{}]")
_BOLD = re.compile(r"\*\*([^*\n]++)\*\*")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|textit|texttt|mathrm|mathbf|mbox)\s*+\{([^{}]*+)\}")
_WRAPPERS = (
    *((mark, mark) for mark in ("```", "`", "**", "*", "_", "$$", "$", '"', "'")),
    *(("\\(", "\\)"), ("\\[", "\\]"), ("\u00ab", "\u00bb"), ("\u201e", '"')),
    *(("\u300c", "\u300d"), ("\u300e", "\u300f")),
)
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u2013", "''\"\"--")
# One gap makes pandas write a column of whole numbers so.
_WHOLE_AS_FLOAT = re.compile(r"(-?\d++)\.0++")
_FULL_STOPS = tuple(".\u3002\uff0e\uff61\u0964\u06d4\u0589\u1362\u104b\u17d4")
_WIDE_FORMS = re.compile("[\uff01-\uffee]++")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_CONTEXT = 120  # characters before an answer that can deny it
_MAX_LAYERS = 12  # of decoration; it keeps a megabyte of quotes linear


class Statement(NamedTuple):
    """A place where a reply states its answer.

    `answer` is what a marker points at, and `rest` is all from there on.
    """

    answer: str
    rest: str
    is_firm: bool  # a box, a tag or a label; "the answer is" may also go on with "hard to say"
    is_box: bool = False


def statement(text: str, fits: Callable[[str], object] = lambda _: False) -> Statement | None:
    """The last firm statement of an answer, or else the last "the answer is".

    A later sentence that opens with "The answer is" overrules a firm one, if what it goes on with
    `fits`.
    """
    firm = []
    if tags := [(*found.span(), found[1]) for found in _TAGGED.finditer(text)]:
        answer = _last_together(text.replace("\n", " "), tags)
        firm.append((tags[-1][0], Statement(answer, answer, True)))
    if boxed := list(boxes(text)):
        answer = "" if _BOX.search(text, boxed[-1][1]) else _last_together(text, boxed)
        firm.append((boxed[-1][0], Statement(answer, answer, True, is_box=True)))
    firm += [
        (found.start(), _after(text, found, True)) for found in _last_asserted(_LABELLED, text)
    ]
    if stated := [(start, found) for start, found in firm if found.answer.strip()]:
        start, chosen = max(stated)
        later = [_after(text, found, True) for found in last(_CONCLUSION.finditer(text, start))]
        fitting = (said for said in later if "\\boxed" not in said.answer and fits(said.answer))
        return next(fitting, chosen)
    return next((_after(text, found, False) for found in _last_asserted(_IN_PROSE, text)), None)


def after_second_thoughts(text: str) -> str:
    """The text after the last second thought.

    A sentence that opens with "Wait," or "Actually," withdraws all that came before it.
    """
    for found in last(_SECOND_THOUGHT.finditer(text)):
        return text[found.end() :]
    return text


def doubts(clause: str) -> bool:
    """Whether it denies or merely supposes what follows. "Those who did not pass" does neither."""
    return bool(_DOUBT.search(_RELATIVE_DENIAL.sub("", clause)))


def is_asserted(found: re.Match[str]) -> bool:
    """Whether its clause leads up to it with no denial or doubt."""
    return not ends_in_doubt(found.string[max(0, found.start() - _CONTEXT) : found.start()])


def ends_in_doubt(text: str) -> bool:
    return doubts(_CLAUSE_START.split(text[-_CONTEXT:])[-1])


def _last_asserted(marker: re.Pattern[str], text: str) -> deque[re.Match[str]]:
    return last(filter(_is_own_claim, marker.finditer(text)))


def _is_own_claim(marker: re.Match[str]) -> bool:
    """Not so "the tempting answer is", nor "If it rained, the answer is"."""
    before = marker.string[max(0, marker.start() - _CONTEXT) : marker.start()]
    is_qualified = sets_aside(re.split(r"\W", before.removesuffix(" "))[-1])
    return is_asserted(marker) and not is_qualified and not _SUPPOSING.search(before)


def takes_back(rest: str) -> bool:
    """Whether what follows an answer hedges it, puts a condition on it or calls it wrong."""
    return bool(_TAKEN_BACK.match(rest))


def denies(name: str) -> bool:
    """Whether a field of this name, such as `excluded`, holds what is not the answer."""
    return bool(_DENIES.search(name))


def sets_aside(name: str) -> bool:
    """Whether a heading or a subject, such as "Least likely", leads to what is not the answer."""
    return bool(_SETS_ASIDE.search(name)) or doubts(name)


def _last_together(text: str, marked: Sequence[tuple[int, int, str]]) -> str:
    """Boxes or tags that stand side by side are one answer, so that a hedge does not pass."""
    contents: list[str] = []
    joint = ", "
    previous = 0
    for start, end, content in marked:
        if not contents or not _SIDE_BY_SIDE.fullmatch(text, previous, start):
            contents, joint = [], ", "
        elif "or" in text[previous:start]:
            joint = " or "
        contents.append(content.strip())
        previous = end
    return joint.join(dict.fromkeys(contents))


def boxes(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and content of each outermost box."""
    end = 0
    while (found := _BOX.search(text, end)) and (close := _closing(text, found.end())) is not None:
        end = close + 1
        yield found.start(), end, text[found.end() : close]


def without_reason(answer: str) -> str:
    """Cut a stated answer where its explanation starts.

    An answer that goes on to a second guess stays whole.
    """
    answer = above_explanation(answer)
    bold = _BOLD.match(answer)
    if bold and re.match(r"[,.:;] (?!and\b)[^*]*+$", answer[bold.end() :]):
        return answer if takes_back(answer[bold.end() :]) else bold[1]
    reason = _REASON.search(answer, 1)
    if not reason or takes_back(answer[reason.start() :]):
        return answer
    return answer[: reason.start()]


def above_explanation(text: str) -> str:
    """The first line, if the next is headed as its reason."""
    return found[1] if (found := _EXPLAINED.match(text)) else text


def normalize_text(text: str, *, keeps_reason: bool = False) -> str | None:
    stated = statement(text)
    if stated and stated.answer:
        text = stated.answer if keeps_reason or stated.is_box else without_reason(stated.answer)
    elif not keeps_reason and (line := above_explanation(text)) != text:
        text = line
    elif blocks := fenced_blocks(text):
        text = blocks[-1].body
    return fold(undecorate(text)) or None


def fold(text: str) -> str:
    # NFC and not NFKC, which would make 2 squared equal to 22.
    text = narrow(text).replace("\u0130", "i").casefold()  # else a dotted capital I keeps its dot
    folded = " ".join(unicodedata.normalize("NFC", text).split())
    return whole[1] if (whole := _WHOLE_AS_FLOAT.fullmatch(folded)) else folded


def narrow(text: str) -> str:
    """Replace full-width and half-width forms by the usual ones, and drop invisible characters."""
    if text.isascii():
        return text
    return _WIDE_FORMS.sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), text).translate(
        _INVISIBLE
    )


def undecorate(text: str) -> str:
    """Remove the emphasis, quotes, math delimiters and full stop around a text."""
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
    if text.endswith(_FULL_STOPS) and not text.endswith(".."):
        return text[:-1]
    for opening, closing in _WRAPPERS:
        if text.startswith(opening) and text.endswith(closing):
            inner = text[len(opening) : -len(closing)]
            # In `"a" or "b"` the outer marks are no pair. An apostrophe inside a word is no mark.
            if closing not in re.sub(r"(?<=\w)['_](?=\w)", "", inner.strip(closing)):
                return inner
    return text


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
    return Statement(_POLITE_ENDING.sub("", line), rest, is_firm)

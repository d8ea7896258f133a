"""The scale on which a rubric grades, read from its words."""

import re
from dataclasses import dataclass

from directives.errors import InputError

REMEDY = "Add 'judge.scale=[worst,best]', as in 'judge.scale=[1,5]'."

_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_NUMBER = r"(?<![\w.$-])-?\d+(?:\.\d+)?(?!\.?\d)"
_GRADES = r"\b(?:scor|grad|rat(?=e|ing)|scale|points?\b|marks?\b|stars?\b)"
_GIVES = r"\b(?:give|award|assign|return|output|answer|reply|respond|use)\b"
# After a grade comes no noun, as there does in "1 to 3 sentences".
_NO_NOUN = (
    r"(?= *(?:[^\w ]|$|(?:scale|likert|points?|marks?|stars?|scores?|ratings?|grades?|percent|"
    r"inclusive|where|with|for|on|by|if|as|in|and|how|based|according|depending|using|to)\b))"
)
_RANGE = re.compile(
    rf"({_NUMBER})%? *(?:\([^()]*\)|for \w+)? *(?:-|to|through|and|or|\.\.+|,(?= *[\d.]+\]))"
    rf" *(-?\d+(?:\.\d+)?)(?!\.?\d){_NO_NOUN}"
)
_TOP = re.compile(rf"(?:out of|\b[nx] ?/) ?(\d+)\b{_NO_NOUN}")
_PERCENT = re.compile(
    rf"(?:{_GRADES}|{_GIVES}).*\b(?:as an?|in|the|a) percent|percent\w* {_GRADES}"
)
# A grade with its meaning: "1 if right", "5 = flawless", "| 2 | partly |", "otherwise 0".
_LEVEL = re.compile(
    rf"({_NUMBER}) *(?:points?|marks?|stars?)? *(?:(?:if|when|for|otherwise|means|is)\b|=|→)"
    rf"|(?:^|[,;|])[ *#+-]*(?:score |grade |level )?(?:\d+ *- *)?(\d+(?:\.\d+)?)"
    rf"(?: points?| marks?| stars?)? *(?:[:|(]|- *[a-z])"
    rf"|\b(?:otherwise|else),? (?:\w+ )?({_NUMBER}){_NO_NOUN}"
    rf"|(?:{_GIVES}|\bscore|\bgrade|=|→):? (?:it )?(?:an? )?({_NUMBER}) *(?:[,;.]|$)"
)
_ADJUSTS = re.compile(r"\b(?:deduct|subtract|lose|minus|take off|at most|at least|than|cap)")
_DESCENDS = re.compile(
    r"lower (?:\w+ )?(?:is|are) better|\b[01] *(?:=|:|-|\(|is|means|for) *(?:the )?"
    r"(?:best|excellent|perfect|flawless|very good)\b"
)


@dataclass(frozen=True, slots=True)
class Scale:
    worst: float
    best: float

    def score(self, grade: float) -> float | None:
        """From 0 to 1, or None for a grade that is off the scale."""
        share = (grade - self.worst) / (self.best - self.worst)
        return abs(share) if 0 <= share <= 1 else None

    def __str__(self) -> str:
        return f"{self.worst:g} to {self.best:g}"


DEFAULT_SCALE = Scale(0, 10)


class UnclearScaleError(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"judge.rubric: its scale is not clear, since {cause}. {REMEDY}")


def stated_scale(rubric: str) -> Scale | None:
    """None if it states none. Raises UnclearScaleError where its grades fit no one scale."""
    text = _plain(rubric)
    ranges, levels = _grades_in(text)
    named = levels.union(*ranges)
    if named <= {0}:
        return None
    if _DESCENDS.search(text):
        raise UnclearScaleError("its low grades seem to be the good ones")
    # A narrower range is a band of the widest, or one part of a total.
    widest = max(ranges, key=lambda ends: (ends[1], ends[0]), default=None)
    if widest and widest[0] <= min(named) and max(named) <= widest[1]:
        return Scale(*widest)
    lowest, highest = min(named), max(named)
    if lowest >= 0 and highest in (10, 100):
        return Scale(0, highest)
    is_unbroken = lowest in (0, 1) and named == set(range(int(lowest), int(highest) + 1))
    if (lowest, highest) in ((0, 1), (1, 5)) or (is_unbroken and len(named) > 2):
        return Scale(lowest, highest)
    listed = ", ".join(f"{grade:g}" for grade in sorted(named))
    raise UnclearScaleError(f"the only grades that it names are {listed}")


def numbers_in(rubric: str) -> set[float]:
    """Any of these may be the top of a scale that is stated in other words, or another language."""
    if not re.search(_GRADES, rubric.lower()):  # then a numbered list is one of criteria
        rubric = re.sub(r"^\W*\d+[.)] ", "", rubric, flags=re.MULTILINE)
    return {float(number) for number in re.findall(r"\d+(?:\.\d+)?", rubric)}


def _grades_in(text: str) -> tuple[set[tuple[float, float]], set[float]]:
    """The ranges that it grades in, and the single grades to which it gives a meaning."""
    ranges: set[tuple[float, float]] = set()
    levels: set[float] = set()
    for sentence in re.split(r"(?<=[.!?]) +|\n", text):
        sentence = sentence.strip()
        if _ADJUSTS.search(sentence):
            sentence = _ADJUSTS.split(sentence)[0]
        if re.search(f"{_GRADES}|{_GIVES}", sentence):
            spans = {(float(low), float(high)) for low, high in _RANGE.findall(sentence)}
            spans = {(low, high) for low, high in spans if low <= 1 and low < high}
            ranges |= spans or {(0, float(top)) for top in _TOP.findall(sentence)}
        levels |= {float("".join(found)) for found in _LEVEL.findall(sentence)}
    if not ranges and not levels and _PERCENT.search(text):
        ranges.add((0, 100))
    return ranges, levels


def _plain(rubric: str) -> str:
    """In lower case, with one kind of dash, no emphasis, and the words of a range in digits."""
    text = re.sub(r"[*_`\"\u201c\u201d]", "", rubric.lower()).replace("->", "→")
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", text)
    words = "|".join(_WORDS)
    in_a_scale = rf"\b(?:{words})(?= (?:to|if)\b)|(?:(?<=\bto )|(?<=out of ))(?:{words})\b"
    return re.sub(in_a_scale, lambda found: str(_WORDS.index(found[0])), text)

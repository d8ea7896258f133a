"""Where a reply picks one of a fixed set of answers: a label, or an option's letter.

Only the forms here are read. Any other sentence merely mentions an answer, and may well deny it.
"""

import re
from collections.abc import Callable, Iterator

from evaluators.scoring.answers.final_answer import doubts, sets_aside, statement

# The answer with which a piece of text opens, if it opens with one.
Read = Callable[[str], str | None]

FIELDS = ("label", "class", "classification", "category", "intent", "sentiment", "verdict")
_FIELD = rf"(?:{'|'.join(FIELDS)}|choice)"
_SENTENCE = (
    r"(?:^|(?<=[.!?] )|(?<=, )(?=so |but ))[ \t#>*-]*+"
    r"(?:(?:so|but|thus|therefore|hence|overall|in short|in conclusion|yes,|no,|sure,"
    r"|(?:based on|given) [^,.\n]{1,60}),? )?"
    r"(?:I (?:think|believe) (?:that )?)?"
)
_RIGHT = r"(?:correct|right|best|true|final|most likely|(?:most )?(?:appropriate|suitable))"
_THING = r"(?:it|this|that|(?:the|this) \w++)"
_NAMING = re.compile(
    rf"<{_FIELD}>|{_SENTENCE}(?:"
    rf"(?:the |my )?(?:(?:overall |predicted )?{_FIELD}|{_RIGHT} \w++)"
    rf"(?: here|(?: expressed)? (?:of|for|in) {_THING}(?: \w++)??)?"
    r"(?: is:?| are:?| (?:would|should) be:?|:| =| -)"
    r"|I(?:'d| would|'ll| will)? "
    rf"(?:pick|choose|select|go with|(?:classify|categori[sz]e|label) {_THING} as):?"
    rf"|(?:{_THING}(?: is|'s) )?not [^,.;\n]{{1,40}}?(?:,? but|[,;] it(?: is|'s))"
    r")\s",
    re.IGNORECASE | re.MULTILINE,
)
_HEADED = re.compile(r"^[^\w\n]*+(\w++(?: \w++)?)\"? ?[:=\uff1a](?=\s*+(\S.*))", re.MULTILINE)
_ANSWER = r"(?P<answer>[^.,;:!?\n]{1,80}?)"
_FULL_STOP = r"(?:[.!](?:\s|$)|$|,? (?:because|since) )"
_PLAIN_SENTENCES = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"{_SENTENCE}(?P<subject>{_THING})(?: is|'s| should be) "
        r"(?:clearly |definitely |certainly )?(?:classified as )?"
        rf"(?:an? (?=\w))?{_ANSWER}{_FULL_STOP}",
        rf"{_SENTENCE}{_ANSWER} is (?:correct|right"
        rf"|the (?:{_RIGHT} )?(?:answer|choice|option)){_FULL_STOP}",
        rf"(?:^|(?<=[.!?] ))(?:so|thus|therefore|hence),? {_ANSWER}\.?\s*+\Z",
        # The same in Chinese, and then in Japanese and Korean.
        r"(?:^|(?<=。))(?:我认为|所以\W?|因此\W?)?[^\W不没沒非未无否若如难能许]{0,10}?(?:是|为|為|属于|选择?)"
        r"(?:一[条个封则])?(?P<answer>\w{1,20}?)(?:的\w{0,2}|评论|评价)?(?:。|$|\W因为)",
        r"(?:^|(?<=。))(?:\w{1,12}?(?:は、?|[은는] )|이 \w{1,8}[은는] )?(?P<answer>[\w「」]{1,20}?)"
        r"(?:です|である|だ|적?입니다|이다)(?:[。.]|$)",
    )
]


def picked(
    text: str, read: Read, read_stated: Read, mentions_another: Callable[[str], bool]
) -> str | None:
    """The answer that the reply states, else that it gives with no statement and no rival."""
    if stated := statement(text, read_stated):
        if answer := read_stated(stated.answer):
            return answer
        text = stated.rest if stated.is_firm else text
    text = text.replace("**", "").strip()
    for naming in reversed(list(_NAMING.finditer(text))):
        if answer := read(_line_at(text, naming.end())):
            return answer
    answers = set(filter(None, map(read, _standing_apart(text))))
    if answers:
        return answers.pop() if len(answers) == 1 else None
    sentences = (found for pattern in _PLAIN_SENTENCES for found in pattern.finditer(text))
    said = (found for found in sentences if not sets_aside(found.groupdict().get("subject", "")))
    answers = set(filter(None, (read(found["answer"]) for found in said)))
    answer = answers.pop() if len(answers) == 1 else None
    return answer if answer and not mentions_another(answer) else None


def _line_at(text: str, start: int) -> str:
    return re.split(r"</|\n", text[start : start + 500].lstrip(), maxsplit=1)[0]


def _standing_apart(text: str) -> Iterator[str]:
    """The reply's opening, its last line, and what follows a short heading such as `Team:`."""
    yield from text.split(" ; ")  # that is how the fields of a reply in JSON are joined
    above, _, last_line = text.rpartition("\n")
    previous = above.rstrip().rpartition("\n")[2]
    if above and not doubts(previous if previous.endswith(":") else ""):
        yield from filter(_is_short, [last_line])
        yield from filter(_is_short, [previous])  # so that the end of a list is no answer
    for heading, value in _HEADED.findall(text):
        is_list = re.match(r"[^.(]*?, (?!because)", value)
        if not (is_list or sets_aside(heading)):
            yield value


def _is_short(line: str) -> bool:
    return not re.search(r"[,;:]|\w\w[.!?] ", line)

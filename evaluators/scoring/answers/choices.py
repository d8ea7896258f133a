"""The letter that a reply to a multiple-choice question picks."""

import re

from evaluators.scoring.answers.final_answer import boxes, narrow, plain_latex, undecorate
from evaluators.scoring.answers.picks import picked

_WORD = r"(?:(?i:option|choice|letter)s?:? |选项)?"
_ITEM = r"(?:[(\[][A-Za-z][)\]]|[A-Z](?![\w'\u2019])\)?+)"
_AND = r"(?:[,;\u3001] ?(?:and )?| and | ?& ?| )"
# Letters, followed by no word that would make them a hedge or the subject of a sentence.
_OPENING_LETTERS = re.compile(
    rf"(?:[Bb]oth )?{_WORD}(?P<letters>{_ITEM}(?:{_AND}{_ITEM}){{0,25}})"
    rf"(?!(?:{_AND}{_ITEM}){{0,25}},? (?:or|and|(?:is|are) (?:not|wrong|incorrect)|isn't)\b)"
    r"(?:(?<=[)\]])(?!\w)|(?=[.:;,!]?+ *+(?:$|\n)|[.:;]\s(?![A-Z]\.)|\u3002|,(?! \w++,)"
    r"| [-\u2013\u2014(\[]"
    r"| (?:because|since|here)\b))"
)
_SMALL_LETTERS = re.compile(
    rf"""{_WORD}(?:[(\[{{]?(["']?[A-Za-z]["']?(?:, ?["']?[A-Za-z]["']?)*+)[)\]}}]?\.?$"""
    r"""|([a-j])[.)] )"""
)
_RUN_OF_LETTERS = re.compile(r"(?=..)A?B?C?D?E?F?G?H?I?J?")
_OPTION_OF_LETTERS = re.compile(r"\A(\(?[A-Z]\)) [A-Z](?:,| and| &) [A-Z]\b.*")  # "(D) A and B"
_OTHER_OPTION = re.compile(r"\(?[A-Z][).][^()]*? or \(?[A-Z][).]")  # "(A) Lyon or (B) Paris"
_WEIGHING = re.compile(
    r"\b(?:is|are) (?:wrong|incorrect|not (?:correct|right))\b|\W (?:no|wrong|incorrect)\W*+$"
)
_OPTION_LINE = re.compile(r"^[ \t*-]*+\(?([A-Za-z])[.):][ \t]++(\S.*)", re.MULTILINE)
_LISTED_ANSWER = re.compile(r"(?<=[Aa]nswer:)\s*\n(?:\(?[A-Z][.)] [^\n]*+\n?){2,}+\s*+\Z")


def normalize_choice(text: str) -> str | None:
    """The capital letter that the reply picks, or several as "A,C"."""
    text = _LISTED_ANSWER.sub(_as_letters, _without_boxed_values(narrow(text)))
    return picked(text, _opening_letters, mentions_another=lambda _: False)


def options_in(prompt: str) -> dict[str, str]:
    """The text of each option that a prompt letters on a line of its own."""
    return {letter.upper(): text.strip() for letter, text in _OPTION_LINE.findall(prompt)}


def _opening_letters(text: str) -> str | None:
    text = re.sub(r"[*$`]|\\[()\[\]]", "", plain_latex(text)).replace("\\ ", " ").strip()
    line = undecorate(text.partition("\n")[0])
    if len(options_in(text)) > 1 and options_in(line):
        return None  # it goes through the options
    if _RUN_OF_LETTERS.fullmatch(line):
        return ",".join(line)
    if _OTHER_OPTION.match(line) or _WEIGHING.search(
        re.split(r"(?<=\w\w)[.;]|,| because ", line)[0]
    ):
        return None
    if small := _SMALL_LETTERS.match(line):
        letters = small[1] or small[2]
    elif found := _OPENING_LETTERS.match(_OPTION_OF_LETTERS.sub(r"\1", line)):
        letters = found["letters"]
    else:
        return None
    return ",".join(sorted(set(re.findall(r"\b[A-Z]\b", letters.upper()))))


def _as_letters(listed: re.Match[str]) -> str:
    """Options that are listed below "Answer:" are all picked, unless they are being weighed."""
    return listed[0] if _WEIGHING.search(listed[0]) else " " + ", ".join(options_in(listed[0]))


def _without_boxed_values(text: str) -> str:
    """A box that holds what was worked out, and no letter, says nothing of which option that is."""
    kept = []
    position = 0
    for start, end, content in boxes(text):
        if not _opening_letters(content):
            kept.append(text[position:start].rstrip("$"))
            position = end + len(text[end : end + 3]) - len(text[end : end + 3].lstrip("$."))
    return "".join([*kept, text[position:]])

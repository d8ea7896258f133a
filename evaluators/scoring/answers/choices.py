"""The letter that a reply to a multiple-choice question picks."""

import re

from evaluators.scoring.answers.final_answer import (
    above_explanation,
    boxes,
    narrow,
    plain_latex,
    takes_back,
    undecorate,
)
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
    r"| (?:because|since|here|as(?! well))\b))"
)
_SMALL_LETTERS = re.compile(
    rf"""{_WORD}(?:[(\[{{]?(["']?[A-Za-z]["']?(?:, ?["']?[A-Za-z]["']?)*+)[)\]}}]?\.?$"""
    r"""|([a-j])[.)] )"""
)
_RUN_OF_LETTERS = re.compile(r"(?=..)A?B?C?D?E?F?G?H?I?J?")
_OPTION_OF_LETTERS = re.compile(r"\A(\(?[A-Z]\)) [A-Z](?:,| and| or| &) [A-Z]\b.*")  # "(D) A or B"
_OTHER_OPTION = re.compile(r"\(?[A-Z][).][^()]*? or \(?[A-Z][).]")  # "(A) Lyon or (B) Paris"
_WEIGHING = re.compile(
    r"\b(?:is|are) (?:wrong|incorrect|not (?:correct|right))\b|\W (?:no|wrong|incorrect)\W*+$"
)
_WEIGHED_OPTION = re.compile(r"(?:^|(?<=[.;] ))[ \t-]*+(?:Option )?\(?([A-Z])[.):] ", re.MULTILINE)
_AS_SUBJECT = re.compile(r"\(?[A-Z]\) (?:is|was|can|could|does|would|might|seems|looks)")
_OPTION_LINE = re.compile(r"^[ \t*-]*+\(?([A-Za-z])[.):][ \t]++(\S.*)", re.MULTILINE)
_LISTED_ANSWER = re.compile(r"(?<=[Aa]nswer:)\s*\n(?:\(?[A-Z][.)] [^\n]*+\n?){2,}+\s*+\Z")


def normalize_choice(text: str) -> str | None:
    """The capital letter that the reply picks, or several as "A,C"."""
    text = _LISTED_ANSWER.sub(_as_letters, _without_boxed_values(narrow(text)))
    return picked(text, _unstated_letters, _opening_letters, mentions_another=lambda _: False)


def options_in(prompt: str) -> dict[str, str]:
    """The text of each option that a prompt letters on a line of its own."""
    return {letter.upper(): text.strip() for letter, text in _OPTION_LINE.findall(prompt)}


def _unstated_letters(text: str) -> str | None:
    """With no statement, a reply that opens with a letter may only be weighing that option."""
    text = above_explanation(_bare(text))
    weighed = set(_WEIGHED_OPTION.findall(text))
    if (len(weighed) > 1 and _WEIGHED_OPTION.match(text)) or _AS_SUBJECT.match(text):
        return None
    return None if _is_weighed(text) else _opening_letters(text)


def _is_weighed(text: str) -> bool:
    return bool(_WEIGHING.search(re.split(r"(?<=\w\w)[.;]|[,\n]| because ", text)[0]))


def _opening_letters(text: str) -> str | None:
    text = _bare(text)
    line = undecorate(text.partition("\n")[0])
    if len(options_in(text)) > 1 and options_in(line):
        return None  # it goes through the options
    if _RUN_OF_LETTERS.fullmatch(line):
        return ",".join(line)
    line = _OPTION_OF_LETTERS.sub(r"\1", line)
    found = _SMALL_LETTERS.match(line) or _OPENING_LETTERS.match(line)
    if not found or _OTHER_OPTION.match(line):
        return None
    rest = line[found.end() :]
    if _is_weighed(line) and not re.match(r"\.? [A-Z]", rest):  # else it is the option's own text
        return None
    # An option's own text may well open with "If" or "Maybe", so another letter must follow.
    if takes_back(rest) and (rest.startswith(",") or re.search(r"\b[A-Z]\b(?! [a-z])", rest)):
        return None
    letters = next(filter(None, found.groups()))
    return ",".join(sorted(set(re.findall(r"\b[A-Z]\b", letters.upper()))))


def _bare(text: str) -> str:
    text = re.sub(r"[*$`]|\\[()\[\]]", "", plain_latex(text)).replace("\\ ", " ").strip()
    return re.sub(r"\[\[(\w)\]\]|<([A-Z])>", r"(\1\2)", text)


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

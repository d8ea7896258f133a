"""Which of a fixed set of answers a reply picks: a multiple-choice letter, or a classifier's label."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from evaluators.scoring.answers.final_answer import (
    SECOND_THOUGHT,
    bold_parts,
    boxes,
    fold,
    last,
    likely_answers,
    normalize_text,
    plain_latex,
    undecorate,
)

_BARE_LETTER = re.compile(
    r"(?:(?:option|choice|letter):? )?[(\[]?([a-z])[)\]]?[.:]?", re.IGNORECASE | re.ASCII
)
_LETTER_WITH_TEXT = re.compile(
    r"^[ \t-]*+(?:\(?([A-Za-j])\)|([A-J]|\A[a-j])(?:[.:](?! ?[A-Z]\.)| -))(?=\s)", re.MULTILINE
)
_LETTER = re.compile(
    r"(?<![\w'\u2019\u00b0-])(?<!\w\.)[A-J](?![\w'\u2019+#]|[.-]\w)|(?<=\()[a-j](?=\))"
)
# Words that may follow a letter, but neither the article nor the pronoun.
_AFTER_LETTER = re.compile(
    r" (?:is|and|or|because|since|as|seems|looks|fits|matches|has)\b|(?! [\w\"])"
)
_NAMED = re.compile(r"(?:option|choice|letter) $", re.IGNORECASE)
_MID_SENTENCE = re.compile(r"[a-z,] $")
_PICKED_BEFORE = re.compile(
    r"(?:choose|pick|select|go with|(?:option|choice|\b(?:correct|right|best|true) \w+) is):? (?:option )?\(?$",
    re.I,
)
_ITEM = r"(?:[(\[][A-Za-z][)\]]|[A-Z](?![\w'\u2019])\)?+)"
_AND = r"(?:[,;] ?(?:and )?| and | ?& ?| )"
# Letters that open a stated answer, and are followed by no word that would make them a hedge or a sentence's subject.
_OPENING_LETTERS = re.compile(
    rf"(?:[Bb]oth )?(?:(?i:option|choice|letter)s?:? )?(?P<letters>{_ITEM}(?:{_AND}{_ITEM}){{0,25}})"
    rf"(?!(?:{_AND}{_ITEM}){{0,25}},? (?:or|and|(?:is|are) (?:not|wrong|incorrect)|isn't)\b)"
    r"(?:(?<=[)\]])(?!\w)|(?=[.:;,]?+\s*+$|[.:;,]\s| [-\u2013\u2014(]| (?:because|since|are)\b))"
)
_OPTION_OF_LETTERS = re.compile(
    r"\A(\(?[A-Z]\)) [A-Z](?:,| and| &) [A-Z]\b.*"
)  # as in "(D) A and B"
_RUN_OF_LETTERS = re.compile(r"(?=..)A?B?C?D?E?F?G?H?I?J?")
_PLAIN_LIST = re.compile(r"""[(\[{]?(["']?[A-Za-z]["']?(?:, ?["']?[A-Za-z]["']?)++)[)\]}]?\.?""")
_WEIGHING = re.compile(r"\b(?:wrong|incorrect)\b")
_OPTIONS_STATED = re.compile(
    r"\b(?:(?:correct|right|true) (?:option|choice|statement)s are:?|(?:correct|best) (?:option|choice)s?:)\s*+",
    re.I,
)
_ENDS_IN_BOLD = re.compile(
    r"\b(?:so|thus|therefore|hence)\b[ ,:]*+(?=\*\*\(?[A-J]\)?\*\*\.?\s*+\Z)", re.IGNORECASE
)
_OTHER_OPTION = re.compile(r"^\(?[A-Z]\)[^()]*? or \(?[A-Z]\)")
_OPTION_LINE = re.compile(r"^[ \t*-]*+\(?([A-Za-z])[.):][ \t]++(\S.*)", re.MULTILINE)
_PICKED_AFTER = re.compile(r"\)? is (?:the )?(?:correct|right|best|answer)\b")
_DENIED_BEFORE = re.compile(
    r"(?:\bnot|n't|\bnor|\bneither|rather than|instead of|\bnon) (?:an? |option )?[(\"']?$", re.I
)
_DENIED_AFTER = re.compile(r"[)\"']? (?:is (?:not|wrong|incorrect)|isn't)\b")
_REASON = re.compile(r"\b(?:because|since)\b|\. ")
_CLAUSE_END = re.compile(r"[,.;:!]\s++| - |\s?[\u2013\u2014]\s?| \(|,? because |\n++")
LABEL_FIELDS = ("label", "class", "classification", "category", "intent", "sentiment", "verdict")
_FIELD = rf"\b(?:{'|'.join(LABEL_FIELDS)})"
_LABEL_FIELD = re.compile(rf"(?<!</){_FIELD}(?:[*\"]*+:[*\s]*+|>\s*+)([^\n,<]*+)", re.IGNORECASE)
_LABEL_IS = re.compile(rf"{_FIELD} is ", re.IGNORECASE)
_CONTEXT = 40  # characters before a mention that can change its meaning


def normalize_choice(text: str) -> str | None:
    """The capital letter that the reply picks, or several as "A,C". Amid prose only A to J are taken for options."""
    text = _ENDS_IN_BOLD.sub(
        "answer is ", _OPTIONS_STATED.sub("answer is ", _without_boxed_values(text))
    )
    for index, part in enumerate(parts := list(likely_answers(text, _opening_letters))):
        part = _bare(part)
        is_stated = index < len(parts) - 1
        if opening := _opening_letters(part) if is_stated else _only_letters(part):
            return opening
        if letter := _alone(part) or _with_its_text(part):
            return letter.upper()
        letters = (
            _mentioned(_REASON.split(part, maxsplit=1)[0]) if is_stated else set()
        ) or _mentioned(part)
        if letters:
            return letters.pop() if len(letters) == 1 else None
    return None


def options_in(prompt: str) -> dict[str, str]:
    """The text of each option that a prompt letters on a line of its own."""
    return {letter.upper(): text.strip() for letter, text in _OPTION_LINE.findall(prompt)}


def _bare(text: str) -> str:
    return re.sub(r"[*$`]|\\[()\[\]]", "", plain_latex(text)).replace("\\ ", " ").strip()


def _without_boxed_values(text: str) -> str:
    """A box that holds what was worked out, and no letter, says nothing of which option that is."""
    kept, at = [], 0
    for start, end, content in boxes(text):
        if not (
            _opening_letters(content) or _alone(_bare(content)) or _with_its_text(_bare(content))
        ):
            kept.append(text[at:start].rstrip("$"))
            at = (
                end + len(closing[0])
                if (closing := re.match(r"\$*+\.?", text[end : end + 3]))
                else end
            )
    return "".join([*kept, text[at:]])


def _opening_letters(answer: str) -> str | None:
    answer = _bare(answer)
    if listed := _PLAIN_LIST.fullmatch(answer):
        answer = re.sub("[\"']", "", listed[1]).upper()
    if _RUN_OF_LETTERS.fullmatch(run := answer.removesuffix(".")):
        return ",".join(run)
    found = _OPENING_LETTERS.match(_OPTION_OF_LETTERS.sub(r"\1", answer))
    if not found or _offers_another(answer):
        return None
    below = options_in(answer) if "\n" in answer and not _WEIGHING.search(answer) else {}
    return ",".join(sorted({*re.findall(r"\b[A-Z]\b", found["letters"].upper()), *below}))


def _offers_another(answer: str) -> bool:
    """As in "(A) Lyon or (B) Paris", but not in "(C) Either (A) or (B)"."""
    return bool(_OTHER_OPTION.search(answer.partition(". ")[0].partition("\n")[0]))


def _only_letters(text: str) -> str | None:
    """Of a reply, or its last line, that is nothing but letters."""
    line = undecorate(text.rpartition("\n")[2])
    is_list = _RUN_OF_LETTERS.fullmatch(line) or re.fullmatch(
        rf"{_ITEM}(?:{_AND}{_ITEM}){{1,25}}", line
    )
    return _opening_letters(line) if is_list else None


def _alone(text: str) -> str | None:
    lines = (text.rpartition("\n")[2], text.partition("\n")[0])
    return next(
        (found[1] for line in lines if (found := _BARE_LETTER.fullmatch(undecorate(line)))), None
    )


def _with_its_text(text: str) -> str | None:
    """As in "B) Paris". Several such lines only repeat the options."""
    options: set[str] = {first or second for first, second in _LETTER_WITH_TEXT.findall(text)}
    opening = _LETTER_WITH_TEXT.match(text)
    if (
        not opening
        or len(options) > 1
        or re.match(r" (?:or|and) \(?[A-Ja-j]\b[).]", text[opening.end() :])
    ):
        return None
    if _offers_another(text):
        return None
    return options.pop()


def _mentioned(text: str) -> set[str]:
    """The letters that the text picks outright; failing that, all that it names and does not reject."""
    named, picked = set(), set()
    for found in _LETTER.finditer(text):
        before = _before(found)
        if _is_word(found, before) or _is_denied(found):
            continue
        named.add(found[0].upper())
        if _PICKED_BEFORE.search(before) or _PICKED_AFTER.match(text, found.end()):
            picked.add(found[0].upper())
    return picked or named


def _is_word(found: re.Match[str], before: str) -> bool:
    """The article has a capital only at the start of a sentence; the pronoun has one anywhere."""
    if (
        found[0] not in "AI"
        or _NAMED.search(before)
        or _AFTER_LETTER.match(found.string, found.end())
    ):
        return False
    return found[0] == "I" or not _MID_SENTENCE.search(before)


def normalize_label(text: str, labels: Sequence[str]) -> str | None:
    """The label, as `labels` spells it. With no labels, the reply is read as text."""
    if not labels:
        return normalize_text(text)
    spellings, mention = _vocabulary(tuple(labels))
    answers = likely_answers(text, lambda answer: _fold_label(answer) in spellings)
    parts = [text, *(part for answer in answers for part in _label_places(answer, spellings))]
    for index, part in enumerate(parts):
        folded = _fold_label(part)
        if folded in spellings:
            return spellings[folded]
        named = (
            {found[0] for found in mention.finditer(folded) if not _is_denied(found)}
            if index
            else set()
        )
        if named:
            return spellings[named.pop()] if len(named) == 1 else None
    return None


def _label_places(text: str, spellings: Mapping[str, str]) -> Iterator[str]:
    yield from _LABEL_FIELD.findall(text)[-1:]
    lines = text.strip().split("\n")
    ends = dict.fromkeys(line.strip() for line in (lines[0], lines[-1]))
    yield " ; ".join(
        end for end in ends if len(end.split()) <= 3 and not re.search(r"^[-*] |:$", end)
    )
    yield _opening_label(text, spellings)
    yield from (
        _opening_label(text[found.end() :], spellings) for found in last(_LABEL_IS.finditer(text))
    )
    yield " ; ".join(bold_parts(text))
    yield text


def _opening_label(text: str, spellings: Mapping[str, str]) -> str:
    """As in "Yes, there is no gap". A list of labels, or a label that is taken back, is no such opening."""
    first, *rest = _CLAUSE_END.split(text.strip().replace("**", ""))
    is_list = any(
        _fold_label(re.split(r" (?:or|and) ", clause)[0]) in spellings for clause in rest[:1]
    )
    is_weighed = any(_fold_label(clause) in spellings for clause in rest)
    is_taken_back = any(map(SECOND_THOUGHT.match, rest))
    return (
        first
        if _fold_label(first) in spellings and not (is_list or is_weighed or is_taken_back)
        else ""
    )


@lru_cache(maxsize=32)
def _vocabulary(labels: tuple[str, ...]) -> tuple[dict[str, str], re.Pattern[str]]:
    spellings = {folded: label for label in reversed(labels) if (folded := _fold_label(label))}
    longest_first = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
    return spellings, re.compile(rf"(?<![\w-])(?<!\d\.)(?:{longest_first})(?!\w|\.\d)")


def _fold_label(text: str) -> str:
    return fold(re.sub(r"(?<=\w)(?:\\?_|-)(?=\w)", " ", undecorate(text)))


def _before(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - _CONTEXT) : found.start()]


def _is_denied(found: re.Match[str]) -> bool:
    return bool(
        _DENIED_BEFORE.search(_before(found)) or _DENIED_AFTER.match(found.string, found.end())
    )

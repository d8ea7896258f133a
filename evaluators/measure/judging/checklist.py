"""`judge=checklist`: the share of a task's facts that a reply states.

The checklist is JSON in the answer column.

An attempt says which sources it read in its state, so a reference answer is graded as
`Attempt(answer, state={"read": ["a.md", "b.md"]})`. What a reply says of its own reading is never
believed.
"""

import json
import re
from collections.abc import Sequence
from itertools import islice
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationError,
    model_validator,
)

from directives.errors import InputError, did_you_mean
from evaluators.measure.judging.keywords import Sentence, sentences, sentences_and_items, words_of
from evaluators.measure.judging.kind import Judge, JudgeKind, Setup
from evaluators.scoring.attempt import Attempt, Score
from evaluators.scoring.citations import (
    Citations,
    citations,
    names,
    sources_read,
    without_citations,
)
from evaluators.settings import Names, Settings
from evaluators.tasks.task import Example, Key, Task

EXAMPLE = '{"facts": [{"name": "cause", "keywords": [["seal", "gasket"], "cracked"]}]}'
ABSTENTIONS = (
    *(
        "not known",
        "unknown",
        "do not know",
        "not enough information",
        "insufficient",
        "no information",
    ),
    *(
        "no record",
        "no evidence",
        "no source",
        "no document",
        "not stated",
        "not reported",
        "not recorded",
    ),
    *(
        f"{verb} not {what}"
        for verb in ("can", "could")
        for what in ("be determined", "determine", "find", "tell")
    ),
    *(
        f"{verb} not {what}"
        for verb in ("do", "does")
        for what in ("say", "state", "mention", "give")
    ),
)


def _listed(given: Any) -> Any:
    return (given,) if isinstance(given, str | int | float) else given


def _has_words(keyword: str) -> str:
    if not words_of(keyword):
        raise ValueError(f"{keyword!r} has no letter or digit, so it can never be found")
    return keyword


Synonyms = Annotated[
    tuple[Annotated[str, AfterValidator(_has_words)], ...],
    BeforeValidator(_listed),
    Field(min_length=1),
]


class Claim(Settings):
    """A statement to look for in a reply.

    It is made by a sentence that holds one synonym from every group of `keywords`.
    """

    name: str = Field(min_length=1)
    keywords: Annotated[tuple[Synonyms, ...], BeforeValidator(_listed)] = Field(min_length=1)

    def is_made(self, said: Sequence[Sentence]) -> bool:
        groups = [[words_of(synonym) for synonym in group] for group in self.keywords]
        return any(sentence.asserts(groups) for sentence in said)


class Fact(Claim):
    evidence: str = ""  # the source's own passage; it is never matched
    sources: Names = ()  # if any are given, the fact counts only in a reply that cites one of them


class Checklist(Settings):
    facts: tuple[Fact, ...] = ()
    forbidden: tuple[Claim, ...] = ()  # to make any of them scores 0
    # The reply must say that it cannot tell, in these phrases if any are given.
    abstain: bool | Synonyms = False
    cite: bool = False  # the reply must cite a source, and only such as were read
    max_words: PositiveInt | None = None  # facts are looked for no further

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if not self.facts and not self.abstain:
            raise ValueError('it has no "facts" and no "abstain", so there is nothing to score')
        listed = [claim.name for claim in (*self.facts, *self.forbidden)]
        if twice := [name for name in listed if listed.count(name) > 1]:
            raise ValueError(f'two items are named "{twice[0]}"')
        return self

    def found(self, text: str) -> list[Fact]:
        """The facts that `text` states, whatever it cites."""
        keywords = {
            words_of(synonym) for fact in self.facts for group in fact.keywords for synonym in group
        }
        said = sentences_and_items(self._within_limit(without_citations(text)), keywords)
        return [fact for fact in self.facts if fact.is_made(said)]

    def grade(self, attempt: Attempt) -> Score:
        cited = citations(attempt.output, sources_read(attempt))
        stated = self.found(attempt.output)
        counted = [fact for fact in stated if _is_backed(fact, cited)]
        text = without_citations(attempt.output)
        faults = self._faults(sentences(text), cited)
        lists = {
            "Found": counted,
            "Stated without citing a source of it": [
                fact for fact in stated if fact not in counted
            ],
            "Missed": [fact for fact in self.facts if fact not in stated],
        }
        notes = [
            f"{label}: {'; '.join(fact.name for fact in listed_facts)}."
            for label, listed_facts in lists.items()
            if listed_facts
        ]
        if self._within_limit(text) != text:
            notes.append(f"Only the first {self.max_words} words were searched for facts.")
        share = len(counted) / len(self.facts) if self.facts else 1.0
        return Score(0.0 if faults else share, " ".join([*faults, *notes]))

    def _faults(self, said: Sequence[Sentence], cited: Citations) -> list[str]:
        faults = [
            f"Disqualified by the claim: {claim.name}."
            for claim in self.forbidden
            if claim.is_made(said)
        ]
        if self.abstain:
            phrases = map(words_of, ABSTENTIONS if self.abstain is True else self.abstain)
            if not any(sentence.holds(phrase) for phrase in phrases for sentence in said):
                faults.append("It had to say that the answer is not known, and did not.")
        if cited.unread and (self.cite or any(fact.sources for fact in self.facts)):
            faults.append(cited.fault)
        elif self.cite and not cited.sound:
            faults.append("It cites no source that was read, as [name].")
        return faults

    def _within_limit(self, text: str) -> str:
        if self.max_words is None:
            return text
        beyond = next(islice(re.finditer(r"\w+", text), self.max_words, None), None)
        return text[: beyond.start()] if beyond else text


def checklist_of(example: Example) -> Checklist:
    try:
        return read_checklist(example.key.answer)
    except InputError as error:
        raise InputError(f"{example.place}: {error}") from error


def read_checklist(answer: str) -> Checklist:
    """Raises InputError, with the cause and the remedy. The caller knows the place."""
    try:
        return Checklist.model_validate(json.loads(answer))
    except ValidationError as error:
        fault = error.errors()[0]
        where = "".join(
            f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]
        ).lstrip(".")
        cause = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            kind = {"facts": Fact, "forbidden": Claim}.get(str(fault["loc"][0]), Checklist)
            hint = did_you_mean(str(fault["loc"][-1]), kind.model_fields)
            cause = f"there is no such key.{hint}".rstrip(".")
        elif fault["type"] == "model_type":
            cause = "this must be a JSON object"
        place = f", at {where}" if where else ""
        raise InputError(f"the checklist{place}: {cause}. Write it like {EXAMPLE}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"the checklist is not JSON ({error}). Write it like {EXAMPLE}") from None


def _is_backed(fact: Fact, cited: Citations) -> bool:
    return not fact.sources or any(
        names(source_name, source) for source_name in fact.sources for source in cited.sound
    )


def _build(setup: Setup) -> Judge:
    checklists = {example.key.answer: checklist_of(example) for example in setup.examples}

    async def judge(task: Task, attempt: Attempt, key: Key, purpose: str) -> Score:
        return checklists[key.answer].grade(attempt)

    return judge


CHECKLIST = JudgeKind(
    "A reply scores the share of a hidden list of facts that it states.", _build, needs_answer=True
)

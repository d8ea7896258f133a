"""The judges that compare the answer in a reply with those that its key accepts."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation

from directives.errors import InputError
from evaluators.measure.classes import naming_class
from evaluators.measure.judging.keys import Keys
from evaluators.measure.judging.kind import JudgeKind, Setup, read_by_other_rules
from evaluators.measure.judging.math_equality import are_equal, require_math
from evaluators.measure.judging.overlap import overlap
from evaluators.measure.rollout import Rollout
from evaluators.scoring.answers import answering_part, extract_json, normalize
from evaluators.scoring.answers.choices import options_in
from evaluators.scoring.answers.final_answer import fold, normalize_text, statement, undecorate
from evaluators.scoring.answers.json_values import compare_fields
from evaluators.scoring.answers.labels import labels_from
from evaluators.scoring.answers.mathematics import is_prose, stated_math
from evaluators.scoring.answers.numbers import is_expression, sole_number
from evaluators.scoring.attempt import Attempt, Score
from evaluators.scoring.thoughts import without_thoughts
from evaluators.tasks.task import Example, Key, Task

BY_FIELD = (
    "The JSON object in the reply scores the share of its fields that are as expected. "
    "Extra fields are wrong."
)
MAX_LABELS = 200
MOST_WORDS_OF_A_MATH_KEY = 12
_REMEDIES = {
    "choice": (
        "If it is an option's position or text, name the options with data.choices. Else correct"
    )
}
_UNREAD = "No answer could be read from the reply."
_SOLE_BLOCK = re.compile(r"\s*+```\w*+\n((?:(?!```).)*+)```\s*+", re.DOTALL)
_OPENS_WITH_STATEMENT = re.compile(
    r"\W*+(?:the |final )*+answer\W*+(?:is\b|(?<=[:>] )|(?<=[:>]))", re.I
)


class AnswerJudge:
    def __init__(
        self,
        keys: Keys,
        examples: Sequence[Example],
        labels: Sequence[str] = (),
        by_field: bool = False,
    ) -> None:
        self._keys = keys
        self._kind = keys.kind
        self._labels = labels
        self._by_field = by_field
        if self._kind == "math":
            require_math()
        for example in examples:
            self.require_key(example)
        self._examples = {example.task.id: example for example in examples}
        self._has_resumed = False

    def read(self, text: str) -> str | None:
        return normalize(_normalizer_of(self._kind), text, self._labels)

    def expected(self, key: Key) -> list[str]:
        """Each accepted answer, as it is read."""
        return list(
            dict.fromkeys(self._read_key(answer) or "" for answer in self._keys.accepted(key))
        )

    def require_key(self, example: Example) -> None:
        for answer in self._keys.of(example):
            stated = statement(answer) if self._kind in ("numeric", "math") else None
            remedy = f"{_REMEDIES.get(self._kind, 'Correct')} it, choose another judge"
            if self._kind == "numeric" and is_expression(stated.answer if stated else answer):
                cause = "would read just one number of"
                remedy = "Use judge=math for expressions"
            elif self._kind == "math" and not stated and is_prose(answer) and _is_long(answer):
                cause = "finds no \\boxed{} or stated answer in"
            elif self._is_several_labels(answer):
                cause = "takes one class, and finds several in"
                remedy = "Use judge=labels for sets"
            elif self._read_key(answer) is None:
                cause = "finds no answer in"
            else:
                continue
            raise InputError(
                f"{example.place}: judge={self._kind} {cause} {answer!r:.80}. "
                f"{remedy}, or extract the key with data.answer_pattern."
            )

    async def __call__(self, task: Task, attempt: Attempt, key: Key, purpose: str) -> Score:
        reply = attempt.output
        given, value, remark = self._compare(task, reply, key)
        if not value and given and self._kind == "math":
            value, remark = await self._as_mathematics(reply, key)
        if value == 1:
            score = Score(1.0)
        elif given is None:
            score = Score(value, self._why_unread(reply))
        else:
            # Reading folds the case, which would hide a fault of case from whoever reads this.
            written = (
                re.search(re.escape(given), reply, re.IGNORECASE) if not self._labels else None
            )
            score = Score(value, f"{remark}Read as: {written[0] if written else given:.200}")
        if not self._labels:
            return score
        return naming_class(score, given if given and value else self.expected(key)[0])

    def go_on_from(self, rollouts: Sequence[Rollout]) -> None:
        """Grades a resumed run's replies again. Raises InputError if any now scores otherwise."""
        if self._has_resumed:  # another engine of this run has told it
            return
        for rollout in rollouts:
            if example := self._examples.get(rollout.task):
                reply = rollout.chosen.output
                given, value, _ = self._compare(example.task, reply, example.key)
                # Whether two spellings are equal is the library's to say, and that has not changed.
                is_left_to_library = self._kind == "math" and given and not value
                if value != rollout.score and not is_left_to_library:
                    raise read_by_other_rules(f"{rollout.score:g}", reply)
        self._has_resumed = True

    def _compare(self, task: Task, reply: str, key: Key) -> tuple[str | None, float, str]:
        """The reply's answer, its score, and what else the feedback should say."""
        given = self.read(reply)
        wanted = self.expected(key)
        if self._kind == "choice":
            given = _letter_of_option(task, reply) or given
        if given in wanted:
            return given, 1.0, ""
        if self._kind in ("exact", "f1"):
            return given, self._as_words(reply, given or "", key, wanted), ""
        if given and self._kind == "json":
            return given, *self._as_fields(given, wanted[0])
        return given, 0.0, ""

    def _why_unread(self, reply: str) -> str:
        if self._kind == "json":
            try:
                extract_json(reply)
            except ValueError as error:
                return f"{_UNREAD} {error}"
        said = answering_part(reply)
        if self._labels:
            what = "label"
            mentioned = labels_from(tuple(self._labels)).mentioned(said)
        elif self._kind == "choice":
            what = "letter"
            mentioned = re.findall(r"\b(?:[B-H]\b|A\b(?! [a-z]))", said)
        else:
            what = "number"
            mentioned = re.findall(r"\d++(?:[.,]\d++)*+", said)
        if not mentioned:
            return _UNREAD
        return (
            f"{_UNREAD} It mentions {', '.join(dict.fromkeys(mentioned[-5:])):.200}, but a mention "
            f'is no answer. Give the {what} alone, or end with a line "Answer: <{what}>".'
        )

    def _is_several_labels(self, answer: str) -> bool:
        parts = re.split(r"[,;|]", answer)
        named = labels_from(tuple(self._labels)).named
        return bool(self._labels) and len(parts) > 1 and all(map(named, parts))

    def _read_key(self, answer: str) -> str | None:
        """A reply may add a reason or a field to its answer. All of a key is wanted."""
        if self._kind not in ("exact", "f1"):
            return self.read(answer)
        is_stating = (
            statement(answer) if self._kind == "exact" else _OPENS_WITH_STATEMENT.match(answer)
        )
        return _with_reason(answer) if is_stating else _whole(answer)

    def _as_words(self, reply: str, given: str, key: Key, wanted: Sequence[str]) -> float:
        """Compare the reply with the key as words.

        What was taken for a reason may be part of the answer, so the reply is also read whole.
        """
        readings = {given, _with_reason(answering_part(reply)) or "", _whole(reply) or ""}
        if self._kind == "f1":
            return max(overlap(reading, answer) for reading in readings for answer in wanted)
        is_same_number = key.is_number and _equal_numbers(given, wanted[0])
        return float(is_same_number or not readings.isdisjoint([*wanted, _whole(key.written)]))

    def _as_fields(self, given: str, wanted: str) -> tuple[float, str]:
        if not (given.startswith("{") and wanted.startswith("{")):
            return 0.0, ""
        fields = compare_fields(given, wanted)
        share = len(fields["right"]) / sum(map(len, fields.values()))
        faults = [
            f"Fields {how}: {', '.join(paths):.300}. "
            for how, paths in fields.items()
            if paths and how != "right"
        ]
        return share if self._by_field else 0.0, "".join(faults)

    async def _as_mathematics(self, reply: str, key: Key) -> tuple[float, str]:
        given = stated_math(answering_part(reply)) or ""
        verdicts = [
            await _equal_as_math(stated_math(answer) or "", given)
            for answer in self._keys.accepted(key)
        ]
        return float(
            any(verdicts)
        ), "Comparing it with the key took too long. " if None in verdicts else ""


async def _equal_as_math(wanted: str, given: str) -> bool | None:
    """Whether the reply equals the key as mathematics.

    The library rounds to six places, and takes "east" and "seat" for one product, so it is spared
    those.
    """
    if sole_number(wanted) and sole_number(given):
        return sole_number(wanted) == sole_number(given)
    if re.fullmatch(r"[A-Za-z]{4,}", wanted) and given.isalpha():
        return wanted.lower() == given.lower()
    return await are_equal(wanted, given)


def _whole(text: str) -> str | None:
    text = without_thoughts(text)
    block = _SOLE_BLOCK.fullmatch(text)
    return fold(undecorate(block[1] if block else text)) or None


def _with_reason(text: str) -> str | None:
    return normalize_text(without_thoughts(text), keeps_reason=True)


def _is_long(answer: str) -> bool:
    return len(answer.split()) > MOST_WORDS_OF_A_MATH_KEY


def _letter_of_option(task: Task, reply: str) -> str | None:
    """The letter of the one option whose very text is the reply's answer.

    A lone letter always names an option by its letter.
    """
    options = options_in(task.prompt)
    answer = normalize("text", reply)
    if (
        answer is None
        or answer.upper() in options
        or normalize("choice", answer.upper()) == answer.upper()
    ):
        return None
    letters = [
        letter
        for letter, text in options.items()
        if answer in map(_whole, (text, f"{letter} {text}", f"{text} ({letter})"))
    ]
    return letters[0] if len(letters) == 1 else None


def _equal_numbers(given: str, wanted: str) -> bool:
    """Zeros in front make a code of it, as in 007."""
    try:
        return (
            not re.match(r"0\d", given)
            and not re.match(r"0\d", wanted)
            and Decimal(given) == Decimal(wanted)
        )
    except InvalidOperation:
        return False


def labels_of(examples: Sequence[Example]) -> tuple[str, ...]:
    """The classes that the keys name, in one spelling each."""
    answers = {answer.strip() for example in examples for answer in Keys("label").of(example)}
    spellings = {
        normalize("text", answer) or answer: answer for answer in sorted(answers, reverse=True)
    }
    if not 2 <= len(spellings) <= MAX_LABELS:
        raise InputError(
            f"judge=label needs 2 to {MAX_LABELS} different answers, and the data has "
            f"{len(spellings)}. Check data.answer, or use judge=exact."
        )
    return tuple(sorted(spellings.values()))


def _normalizer_of(kind: str) -> str:
    return "text" if kind in ("exact", "f1") else kind


def _build(setup: Setup) -> AnswerJudge:
    config = setup.config
    labels = (setup.labels or labels_of(setup.examples)) if config.kind == "label" else ()
    keys = Keys(config.kind, config.literal_keys)
    return AnswerJudge(keys, setup.examples, labels, config.by_field)


def _kind(name: str, explanation: str, settings: Mapping[str, str] | None = None) -> JudgeKind:
    return JudgeKind(
        explanation,
        _build,
        settings=settings or {},
        needs_answer=True,
        key_is_reply="always",
        unpacks_keys=True,
        normalizer=_normalizer_of(name),
        is_right_or_wrong=name not in ("json", "f1"),
    )


EXACT = _kind(
    "exact",
    "The reply, or the final answer that it states, must equal the expected one, apart from case "
    "and spacing.",
    {"literal_keys": ""},
)
NUMERIC = _kind(
    "numeric", "The number that the reply gives as its final answer must equal the expected one."
)
CHOICE = _kind("choice", "The letter that the reply picks must be the expected one.")
JSON = _kind(
    "json",
    "The JSON value in the reply must equal the expected one in every key and value. Order does "
    "not matter.",
    {"by_field": ""},
)
LABEL = _kind(
    "label",
    "The reply must state the right class: alone, at its start, or as its final answer. A class "
    "that is only mentioned in a sentence scores 0.",
    {"any_of": ""},
)
MATH = _kind(
    "math",
    "The reply's final answer, best given in \\boxed{}, must be mathematically equal to the "
    "expected one.",
)
F1 = _kind(
    "f1",
    "A reply scores the overlap of its words with the expected answer's. Missing and extra words "
    "both cost.",
)

"""The answers that a key accepts. It may be a list of them, or hold them inside an object."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from directives.errors import InputError
from evaluators.tasks.chats import final_answer_in
from evaluators.tasks.files.cells import as_text, parse_json, unpacked
from evaluators.tasks.task import Example, Key

# Where MLflow, Hugging Face's data sets and chat formats keep the answer.
# TriviaQA has `value` and `aliases`.
_ANSWER_FIELDS = ("expected_response", "answer", "answers")
_ANSWER_BESIDE = {"text": "answer_start", "value": "aliases", "aliases": "value", "content": "role"}
# LangSmith's CSV holds them as text.
_SOLE_WRAPPERS = [
    ["output"],
    ["expected"],
    ["reference"],
    ["ground_truth"],
]
_MARK = re.compile(r"correct|score|label|tags|rating", re.IGNORECASE)
_NOT_ANSWERS = {"expected_facts", "guidelines", "expected_retrieved_context"}
_HOLDS_ANSWER = re.compile(
    r"answer|expect|reference|target|truth|gold|correct|ideal|solution|response", re.IGNORECASE
)
# promptfoo's. In its own column, `__expected`, any such prefix is one.
_ASSERTION = re.compile(
    r"(?:not-)?(?:(?:equals|i?contains(?:-\w+)?|starts-with|regex|llm-rubric|javascript|factuality"
    r"|model-graded-[\w-]+"
    r"|(?:similar|levenshtein|rouge-n|bleu)\([\d.]+\)):"
    r"|(?:is|contains)-(?:json|sql|xml|html|refusal)\b:?)"
)
_ANY_ASSERTION = re.compile(r"(?!https?:)[a-z][a-z-]+(?:\([\d.]+\))?:")


@dataclass(frozen=True)
class Keys:
    """How the judge of one kind reads keys."""

    kind: str
    literal: bool = False

    def of(self, example: Example) -> list[str]:
        try:
            return self.accepted(example.key)
        except InputError as error:
            raise InputError(f"{example.place}: {error}") from error

    def accepted(self, key: Key) -> list[str]:
        """The answers that a key accepts, of which there is at least one.

        Raises InputError with the cause and the remedy. The caller knows the place.
        """
        text = key.written or key.answer
        if self.literal:
            return [text]
        said = final_answer_in(text)  # a chat's earlier turns are no answers
        if said and (
            self.kind != "json" or (text.lstrip().startswith("[") and parse_json(said) is not None)
        ):
            text = said
        value = unpacked(text)
        if self.kind == "json":
            _refuse_tool_call(value)
            return [_json_key(text, value)]
        is_stored = not isinstance(value, str) and value in key.fields.values()
        if self._is_one_value(value, is_stored):
            self._refuse_assertion(text, key)
            return [text]
        answers = list(dict.fromkeys(answer for answer in self._inside(value) if answer.strip()))
        if not answers:
            raise InputError(
                f"the key {text!r:.80} holds no answer. Fill it in, or remove the row."
            )
        return [", ".join(answers)] if self.kind == "choice" else answers

    def plain(self, example: Example) -> Example:
        """The example with its first accepted answer as the key's own, to show to a model."""
        key = example.key
        first = self.of(example)[0]
        return (
            example
            if first == key.answer
            else replace(example, key=replace(key, answer=first, written=key.answer))
        )

    def _is_one_value(self, value: Any, is_stored: bool) -> bool:
        """Whether the key is one answer.

        Text that merely looks like a list or an object, such as [0, 1], may well be the answer
        itself.
        """
        if isinstance(value, Mapping):
            is_wrapping = len(value) == 1 or any(map(_HOLDS_ANSWER.search, value))
            is_sure = _answer_fields(value) or list(value) in _SOLE_WRAPPERS
            return (
                self.kind in ("exact", "math") and not (is_stored and is_wrapping) and not is_sure
            )
        if not isinstance(value, list):
            return True
        if self.kind == "exact":
            has_text = any(
                isinstance(member, str) or (isinstance(member, Mapping) and _answer_fields(member))
                for member in value
            )
            return not (has_text or (is_stored and len(value) == 1) or _marks(value))
        if self.kind in ("math", "numeric", "f1"):
            return (
                not is_stored
                and not any(isinstance(member, str | Mapping) for member in value)
                and len(value) != 1
            )
        return False

    def _inside(self, value: Any) -> list[str]:
        if isinstance(value, list):
            if marks := _marks(value):
                raise InputError(
                    f'the key lists answers that differ in "{marks[0]}", so some may be wrong '
                    "ones. Keep only the right ones, or grade with a function of your "
                    "own and judge=python."
                )
            return [answer for member in value for answer in self._inside(member)]
        if not isinstance(value, Mapping):
            return [as_text(value)]
        if names := _answer_fields(value):
            return self._inside([value[name] for name in names])
        if len(value) == 1 and _NOT_ANSWERS.isdisjoint(value):
            return self._inside(list(value.values()))
        raise InputError(
            f"the key is an object with the fields {', '.join(value) or '(none)'}, and "
            f"judge={self.kind} needs an answer. "
            "Name its field, as in data.answer=<column>.<field>. "
            "To compare whole objects use judge=json, and "
            "to grade by facts or guidelines, judge=rubric."
        )

    def _refuse_assertion(self, text: str, key: Key) -> None:
        is_promptfoo = any(
            name.startswith("__expected") and cell == text for name, cell in key.fields.items()
        )
        if found := _ASSERTION.match(text.lstrip()) or (
            is_promptfoo and _ANY_ASSERTION.match(text.lstrip())
        ):
            as_text_too = (
                " If it is the answer itself, add judge.literal_keys=true."
                if self.kind == "exact"
                else ""
            )
            raise InputError(
                f'the key {text!r:.80} starts with "{found[0]}", which is an assertion of '
                f"promptfoo's, and judge={self.kind} would take it for part of the answer. "
                "Remove the prefix, in the file or with data.answer_pattern, or apply it in a "
                f"function of your own with judge=python.{as_text_too}"
            )


def _answer_fields(record: Mapping[str, Any]) -> list[str]:
    named = [name for name in _ANSWER_FIELDS if record.get(name) is not None]
    return named[:1] or [
        name for name, other in _ANSWER_BESIDE.items() if name in record and other in record
    ]


def _marks(listed: list[Any]) -> list[str]:
    """The fields by which a list of answers may tell right from wrong."""
    records = [
        member
        for member in listed
        if isinstance(member, Mapping) and (_answer_fields(member) or "output" in member)
    ]
    names = filter(_MARK.search, records[0] if records else ())
    return [
        name for name in names if any(record.get(name) != records[0][name] for record in records)
    ]


def _refuse_tool_call(value: Any) -> None:
    """Refuse a key that is a logged tool call.

    A logged call has a random id, and its arguments as text, so no right reply would equal it.
    """
    for record in value if isinstance(value, list) else [value]:
        if not isinstance(record, Mapping):
            continue
        call = record["function"] if isinstance(record.get("function"), Mapping) else record
        arguments = call.get("arguments") if "name" in call else None
        has_text_arguments = isinstance(arguments, str) and isinstance(parse_json(arguments), dict)
        if has_text_arguments or (record.get("tool_calls") and "role" in record):
            raise InputError(
                "the key is a logged tool call, whose id and spacing judge=json would compare. "
                "Use judge=tool_call."
            )


def _json_key(text: str, value: Any) -> str:
    """Any object may be the answer itself, so only MLflow's wrapping is taken off."""
    if isinstance(value, Mapping) and "expected_response" in value:
        return as_text(value["expected_response"])
    is_from_pandas = not isinstance(value, str) and re.match(r"[\s\[{]*+'", text)
    return as_text(value) if is_from_pandas else text

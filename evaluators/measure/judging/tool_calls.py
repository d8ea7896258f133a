"""`judge=tool_call`: the calls of the first reply must be those of the key, in any order."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from directives.errors import InputError, did_you_mean
from directives.tools import FunctionCall, calls_as_text, read_call
from evaluators.measure.judging.argument_types import as_declared
from evaluators.measure.judging.kind import Judge, JudgeKind, Setup
from evaluators.scoring.answers.tool_calls import first_calls, spelled, vote_of
from evaluators.scoring.attempt import Attempt, Score
from evaluators.tasks.chats import final_answer_in
from evaluators.tasks.files.cells import as_text, unpacked
from evaluators.tasks.task import Example, Key, Task

# A call that is written as code, or inside a chat template's tags.
_CALL_AS_TEXT = re.compile(
    r"""\A[\s\["'`]*[\w.]+\(.*\)[\s\]"'`]*\Z|</?(?:tool_call|function_?call|function=)"""
    r"""|\[TOOL_CALLS]|<invoke |<\|python_tag\|>|^Action Input:|"arguments" ?:""",
    re.DOTALL | re.IGNORECASE | re.MULTILINE,
)
_LOGGED_CALL = re.compile(
    r"""["']type["']: ?["'](?:function|function_call|tool_use|tool_call)["']|["']tool_calls["']"""
)
_HOW_TO_WRITE = 'Write calls as [{"name": ..., "arguments": {...}}], and [] where no call is right.'
_WRAPPERS = ("tool_calls", "ground_truth", "expected_response", "answers", "answer", "output")


@dataclass(frozen=True)
class Expected:
    """A call that a key asks for. If it `lists_values`, each argument has a list of accepted ones.

    An empty text among them lets the argument be left out, as in BFCL.
    """

    name: str
    arguments: Mapping[str, Any]
    lists_values: bool = False

    def wrong_arguments(self, given: Mapping[str, Any]) -> list[str]:
        if self.lists_values:
            return _unaccepted(given, self.arguments)
        names = {**self.arguments, **given}
        return [
            name for name in names if spelled(given.get(name)) != spelled(self.arguments.get(name))
        ]

    def accepts(self, call: FunctionCall) -> bool:
        is_readable = call.name == self.name and isinstance(call.arguments, Mapping)
        return is_readable and not self.wrong_arguments(call.arguments)

    @property
    def example(self) -> FunctionCall:
        arguments = _first_accepted(self.arguments) if self.lists_values else self.arguments
        return FunctionCall(self.name, arguments)


def expected_calls(key: Key) -> list[Expected]:
    """Empty where the key is words, and no call is right. Raises InputError for another form."""
    text = key.written or key.answer
    value = unpacked(text)
    if not _calls_in(value) and (said := final_answer_in(value)) is not None:
        text = said
        value = unpacked(said)
    while isinstance(value, Mapping) and len(value) == 1 and next(iter(value)) in _WRAPPERS:
        value = unpacked(next(iter(value.values())))
    if (calls := _calls_in(value)) is not None:
        return calls
    if isinstance(value, list | dict) or re.match(r"\s*(?:\[\s*)?\{", text):
        form = "is JSON, and no call"
    elif _CALL_AS_TEXT.search(text):
        form = "writes a call as code or as text"
    else:
        return []
    raise InputError(f"the key {text!r:.80} {form}. {_HOW_TO_WRITE}")


class CallKeysError(InputError):
    """The keys are calls, and the judge compares words."""


def refuse_call_keys(examples: Sequence[Example], judge: str) -> None:
    # Most keys are plain words, which need no parsing.
    structured = (example for example in examples if "{" in example.key.answer)
    if example := next(filter(_is_call, structured), None):
        as_text_instead = " For replies that spell calls as text, add data.tools=null."
        raise CallKeysError(
            f"{example.place}: the key is a tool call, and judge={judge} compares words. Use "
            f"judge=tool_call.{as_text_instead if example.task.tools else ''}"
        )


def _is_call(example: Example) -> bool:
    """Whether the key is a call of one of the task's own tools, or was logged as a call."""
    try:
        calls = expected_calls(example.key)
    except InputError:
        return False
    return bool(calls) and (bool(example.task.tools) or _was_logged(example.key, calls))


def with_plain_calls(example: Example) -> Example:
    """Replace the key's answer by plain calls that it accepts, to show to a model."""
    key = example.key
    if not (calls := _expected_of(example)):
        return example
    plain = calls_as_text(call.example for call in calls)
    if plain == key.answer:
        return example
    return replace(example, key=replace(key, answer=plain, written=key.answer))


async def judge_calls(task: Task, attempt: Attempt, key: Key, purpose: str) -> Score:
    made = first_calls(attempt)
    missed, extra = _unmatched(_typed(expected_calls(key), task), made)
    if not (missed or extra):
        return Score(1.0)
    return Score(0.0, "\n".join([*_faults(missed, extra), f"Read as: {vote_of(made):.400}"]))


def _typed(calls: Sequence[Expected], task: Task) -> list[Expected]:
    """Lists of accepted values stay as they are, since they name every spelling that is right."""
    schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in task.tools}
    return [
        call
        if call.lists_values
        else replace(call, arguments=as_declared(call.arguments, schemas.get(call.name)))
        for call in calls
    ]


def _calls_in(value: Any) -> list[Expected] | None:
    calls = []
    for record in map(unpacked, value if isinstance(value, list) else [value]):
        if call := read_call(record):
            if not isinstance(call.arguments, Mapping):
                raise InputError(
                    f'the arguments of the key\'s call of "{call.name}" are no JSON object. '
                    "Correct them, or remove the row."
                )
            calls.append(Expected(call.name, call.arguments))
        elif isinstance(record, Mapping) and len(record) == 1 and _lists_values(*record.values()):
            calls += [Expected(*item, lists_values=True) for item in record.items()]
        else:
            return None
    return calls


def _was_logged(key: Key, calls: Sequence[Expected]) -> bool:
    """Whether it is a chat's last turn or an API's own record, and not JSON that a reply spells."""
    is_in_a_column = key.answer in map(as_text, key.fields.values())
    if not is_in_a_column and key.answer == calls_as_text(call.example for call in calls):
        return True
    return bool(_LOGGED_CALL.search(key.answer))


def _lists_values(arguments: Any) -> bool:
    return isinstance(arguments, Mapping) and all(
        isinstance(values, list) and values for values in arguments.values()
    )


def _unaccepted(given: Mapping[str, Any], accepted: Mapping[str, Any]) -> list[str]:
    wrong = []
    for name in {**accepted, **given}:
        values = accepted.get(name, [""])
        if given.get(name) is None:
            is_right = "" in values or None in values
        else:
            is_right = any(_is_accepted(given[name], value) for value in values)
        wrong += [] if is_right else [name]
    return wrong


def _is_accepted(given: Any, value: Any) -> bool:
    """An object inside an accepted value lists the accepted values of its own fields."""
    if _lists_values(value) and isinstance(given, Mapping):
        return not _unaccepted(given, value)
    if isinstance(value, list) and isinstance(given, list):
        return len(given) == len(value) and all(map(_is_accepted, given, value))
    return spelled(given) == spelled(value)


def _first_accepted(value: Any) -> Any:
    if _lists_values(value):
        return {name: _first_accepted(found[0]) for name, found in value.items() if found[0] != ""}
    return list(map(_first_accepted, value)) if isinstance(value, list) else value


def _unmatched(
    expected: Sequence[Expected], made: Sequence[FunctionCall]
) -> tuple[list[Expected], list[FunctionCall]]:
    """The calls and the key's calls that are left after the largest matching.

    A call may suit several of the key's.
    """
    suits: dict[int, int] = {}  # each call that is taken, and the expected one that has it

    def place(wanted: int, tried: set[int]) -> bool:
        for at, call in enumerate(made):
            if at not in tried and expected[wanted].accepts(call):
                tried.add(at)
                if at not in suits or place(suits[at], tried):
                    suits[at] = wanted
                    return True
        return False

    missed = [call for at, call in enumerate(expected) if not place(at, set())]
    return missed, [call for at, call in enumerate(made) if at not in suits]


def _faults(missed: Sequence[Expected], extra: Sequence[FunctionCall]) -> Iterator[str]:
    """Each starts with the key of the tool's description, by which a search finds what to mend."""
    unexplained = list(extra)
    for wanted in missed:
        call = next((call for call in unexplained if call.name == wanted.name), None)
        if call is None:
            yield f"tools/{wanted.name}: a call of it is missing."
            continue
        unexplained.remove(call)
        if isinstance(call.arguments, Mapping):
            names = ", ".join(wanted.wrong_arguments(call.arguments))
            yield f"tools/{call.name}: these arguments are wrong, missing or extra: {names:.200}."
        else:
            yield f"tools/{call.name}: its arguments are no JSON object."
    for call in unexplained:
        yield f"tools/{call.name:.80}: this call was not wanted."


def _expected_of(example: Example) -> list[Expected]:
    try:
        calls = expected_calls(example.key)
    except InputError as error:
        raise InputError(f"{example.place}: {error}") from error
    offered = [tool["function"]["name"] for tool in example.task.tools]
    for name in [] if calls else offered:
        # Taken for words, it would reward a reply that makes no call.
        if re.search(rf"\b{re.escape(name)}(?:\(|\W{{0,3}}\{{)", example.key.answer):
            raise InputError(
                f'{example.place}: the key writes a call of "{name}" as text. {_HOW_TO_WRITE}'
            )
    for call in calls:
        if offered and call.name not in offered:
            raise InputError(
                f'{example.place}: the key calls "{call.name}", which is not among the row\'s '
                f"tools.{did_you_mean(call.name, offered)} Add it to them, or remove the row."
            )
    return _typed(calls, example.task)


def _build(setup: Setup) -> Judge:
    calls = [_expected_of(example) for example in setup.examples]
    if calls and not any(calls):
        raise InputError(
            "judge=tool_call: no key is a call, so a model that never calls would be perfect. "
            "Check data.answer, or choose another judge."
        )
    return judge_calls


TOOL_CALL = JudgeKind(
    "The first reply must call the expected tools with the expected arguments, in any order, and "
    "call no other. Words beside the calls do not count. Where the expected answer is words, the "
    "reply must make no call.",
    _build,
    needs_answer=True,
    key_is_reply="always",
    normalizer="tool_call",
)

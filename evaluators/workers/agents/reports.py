"""What an outside agent hands back, read into an attempt."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticSerializationError, to_json

from evaluators.models.backend import Status, ToolCall, estimate_tokens
from evaluators.models.usage import Price, Usage
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.functions import UserCodeError
from evaluators.workers.agents.pydantic_agent import Stopped, as_report
from evaluators.workers.trace import render_call, trim

MAX_RESULT_BYTES = 30_000
# What a step was given mostly repeats the task, and must not crowd out what the steps made of it.
MAX_INPUT_BYTES = 600
_CACHED = AliasChoices(
    "cached_tokens",
    "cached_input_tokens",
    "cache_read_tokens",
    AliasPath("prompt_tokens_details", "cached_tokens"),
    AliasPath("input_tokens_details", "cached_tokens"),
)
_WRITTEN = AliasChoices(
    "cache_write_tokens",
    AliasPath("prompt_tokens_details", "cache_write_tokens"),
    AliasPath("input_tokens_details", "cache_write_tokens"),
)


class Used(BaseModel):
    """The usage that an agent reports. It reads the common SDKs' usage objects as they are."""

    model_config = ConfigDict(from_attributes=True, allow_inf_nan=False)

    prompt_tokens: int | None = Field(None, ge=0)
    input_tokens: int | None = Field(None, ge=0)
    cached_tokens: int | None = Field(None, ge=0, validation_alias=_CACHED)
    cache_write_tokens: int | None = Field(None, ge=0, validation_alias=_WRITTEN)
    cache_read_input_tokens: int | None = Field(None, ge=0)
    cache_creation_input_tokens: int | None = Field(None, ge=0)
    completion: int | None = Field(
        None, ge=0, validation_alias=AliasChoices("completion_tokens", "output_tokens")
    )
    total: int | None = Field(None, ge=0, validation_alias="total_tokens")
    usd: float | None = Field(None, ge=0)
    cost: float | None = Field(None, ge=0)
    unmeasured_requests: int | None = None  # Pydantic AI's: those that came with no counts

    @field_validator("cost", mode="before")
    @classmethod
    def _a_number_or_nothing(cls, given: Any) -> Any:
        """Some services put a breakdown there."""
        return given if isinstance(given, int | float | Decimal) else None

    def dollars(self, price: Price | None) -> float | None:
        """What it says that it cost. Pydantic AI's figure is a list price, so `price` beats it."""
        if self.usd is not None:
            return self.usd
        is_from_pydantic = self.unmeasured_requests is not None
        if is_from_pydantic and (price or self.unmeasured_requests):
            return None
        return self.cost

    @property
    def has_tokens(self) -> bool:
        counts = (self.prompt_tokens, self.input_tokens, self.completion, self.total)
        return any(count is not None for count in counts)

    @property
    def prompt(self) -> int:
        """Anthropic's input_tokens leaves out cache reads and writes.

        OpenAI's, and any prompt_tokens, hold them.
        """
        if self.prompt_tokens is not None:
            return self.prompt_tokens
        return (
            (self.input_tokens or 0)
            + (self.cache_read_input_tokens or 0)
            + (self.cache_creation_input_tokens or 0)
        )

    @property
    def cached(self) -> int:
        return min(self.prompt, self.cached_tokens or self.cache_read_input_tokens or 0)

    @property
    def written_to_cache(self) -> int:
        written = self.cache_write_tokens or self.cache_creation_input_tokens or 0
        return min(self.prompt - self.cached, written)


class _Called(BaseModel):
    """It reads the tool calls of the common SDKs as they are."""

    model_config = ConfigDict(from_attributes=True, coerce_numbers_to_str=True)

    id: str | None = None
    name: str = Field(
        min_length=1, validation_alias=AliasChoices("name", AliasPath("function", "name"))
    )
    arguments: Any = Field(
        {}, validation_alias=AliasChoices("arguments", "input", AliasPath("function", "arguments"))
    )
    result: Any = None
    failed: bool = False


class _Step(BaseModel):
    """`name` is that of the prompt which the step ran.

    A pair is a name and an output, which may be an SDK's reply.
    """

    model_config = ConfigDict(extra="forbid")

    name: str
    input: Any = None
    output: Any = ""
    usage: Used | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_reply(cls, given: Any) -> Any:
        if isinstance(given, tuple | list) and len(given) == 2:
            given = {"name": given[0], "output": given[1]}
        if not isinstance(given, Mapping) or not hasattr(reply := given.get("output"), "usage"):
            return given
        return {"usage": reply.usage, **given, "output": _said(reply)}  # type: ignore[union-attr]


class _Report(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    output: str | None
    steps: list[_Step] = Field(default_factory=list)
    trace: list[Any] = Field(default_factory=list)
    tool_calls: list[_Called] = Field(default_factory=list)
    usage: list[Used | None] = Field(default_factory=list)
    state: Any = None

    @field_validator("trace", "tool_calls", "usage", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        if given is None:
            return []
        return given if isinstance(given, list | tuple) else [given]

    @field_validator("steps", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            return [given] if given.keys() >= {"name", "output"} else list(given.items())
        return given or []

    @field_validator("usage")
    @classmethod
    def _says_something(cls, usage: list[Used | None]) -> list[Used | None]:
        if any(part and not part.has_tokens and part.dollars(None) is None for part in usage):
            raise ValueError("it needs prompt_tokens and completion_tokens, total_tokens, or usd")
        return usage


def read_report(given: object, texts: Mapping[str, str], price: Price | None, what: str) -> Attempt:
    """Turn what an agent returned into an attempt.

    `texts` are those that the agent was handed. `what` reads like `The agent, on task T-7,`.
    """
    status: Status | None = given.status if isinstance(given, Stopped) else None
    given = as_report(given)
    if not isinstance(given, str | Mapping):
        raise UserCodeError(
            f"{what} returned {given!r:.200}. Return the answer as text, or a dict with an "
            '"output".'
        )
    try:
        report = _Report.model_validate({"output": given} if isinstance(given, str) else given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserCodeError(
            f'{what} gave a report with a bad "{fault["loc"][0]}": '
            f"{fault['msg'].removeprefix('Value error, ')}. "
            "A report holds output (text), and may hold steps (each a prompt's name and what it "
            "gave), trace, tool_calls (each with a name), usage and state."
        ) from None
    output = as_text(report.output or "")
    state = as_state(report.state, what)
    turns = filter(
        None, ["\n".join([*map(_render_step, report.steps), *map(_traced, report.trace)]), output]
    )
    return Attempt(
        output,
        tuple({"role": "assistant", "content": turn} for turn in turns),
        tuple(_tool_call(call, at) for at, call in enumerate(report.tool_calls, 1)),
        state=state,
        status=status or ("ok" if output.strip() or state is not None else "empty"),
        usage=_usage_of(report, texts, price),
    )


def _usage_of(report: _Report, texts: Mapping[str, str], price: Price | None) -> Usage:
    """A step that ran a text and gave no counts is estimated, or that text would be free."""
    reported = [step.usage for step in report.steps if "usage" in step.model_fields_set]
    if report.usage or not reported:
        return sum_usage(report.usage, price)
    estimates = [
        Used.model_validate(
            {
                "prompt_tokens": estimate_tokens(texts[step.name] + as_text(step.input or "")),
                "completion_tokens": estimate_tokens(as_text(step.output)),
            }
        )
        for step in report.steps
        if step.name in texts and "usage" not in step.model_fields_set
    ]
    return replace(sum_usage([*reported, *estimates], price), estimated_calls=int(bool(estimates)))


def as_text(value: object) -> str:
    """Text stays as it is, and anything else becomes JSON. Lone surrogates, which no file can hold,
    are replaced.
    """
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    try:
        return to_json(value, fallback=str).decode()
    except PydanticSerializationError:
        return as_text(repr(value))


def as_state(value: object, what: str) -> Any:
    """A copy in JSON values, so that a judge sees the same state before and after a resume."""
    try:
        return json.loads(to_json(value, inf_nan_mode="null"))
    except PydanticSerializationError as error:
        raise UserCodeError(
            f"{what} gave a state that is not JSON ({error}). Use dicts, lists and text."
        ) from None


def _said(reply: Any) -> str:
    """The words and the tool calls of an SDK's reply."""
    if isinstance(report := as_report(reply), Mapping):
        words = report["output"]
        calls = report["tool_calls"]
    else:
        message = reply.choices[0].message if getattr(reply, "choices", None) else reply
        words = next(
            (
                getattr(message, name)
                for name in ("output_text", "content")
                if hasattr(message, name)
            ),
            reply,
        )
        calls = getattr(message, "tool_calls", None) or ()
    called = (render_call(_tool_call(_Called.model_validate(call), 0)) for call in calls)
    return "\n".join(filter(None, [*called, as_text(words or "")]))


def _render_step(step: _Step) -> str:
    given = (
        ""
        if step.input is None
        else f" was given: {trim(as_text(step.input), MAX_INPUT_BYTES)}\nIt"
    )
    return f'Step "{as_text(step.name)}"{given} gave: {as_text(step.output)}'


def _traced(step: object) -> str:
    if (
        isinstance(step, Mapping)
        and step.keys() == {"role", "content"}
        and isinstance(step["content"], str)
    ):
        return as_text(f"{step['role']}: {step['content']}")
    return as_text(step)


def _tool_call(call: _Called, number: int) -> ToolCall:
    result = None if call.result is None else kept_result(as_text(call.result))
    return ToolCall(
        as_text(call.id or str(number)),
        as_text(call.name),
        as_text(call.arguments),
        result,
        call.failed,
    )


def kept_result(result: str) -> str:
    """As much of a tool's result as an attempt stores."""
    return trim(result, MAX_RESULT_BYTES)


def sum_usage(reported: Sequence[Used | None], price: Price | None) -> Usage:
    """An attempt is one call, however many the agent made.

    One part that is unknown makes the whole unknown.
    """
    parts = [part or Used.model_validate({}) for part in reported or [None]]
    is_whole = all(part.has_tokens and not part.unmeasured_requests for part in parts)
    usage = Usage(
        calls=1,
        prompt_tokens=sum(part.prompt for part in parts),
        completion_tokens=sum(
            max(part.completion or 0, (part.total or 0) - part.prompt) for part in parts
        ),
        cached_tokens=sum(part.cached for part in parts),
        cache_write_tokens=sum(part.written_to_cache for part in parts),
        unreported_calls=int(not is_whole),
    )
    dollars = [part.dollars(price) for part in parts]
    if None in dollars:
        return usage.priced(price)
    return replace(usage, known_usd=sum(filter(None, dollars)), priced_calls=1)

"""What an outside agent hands back, read into an attempt."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import PydanticSerializationError, to_json

from evaluators.models.usage import Price, Usage
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.functions import UserCodeError


class _Used(BaseModel):
    """It reads the usage objects of the common SDKs as they are."""

    model_config = ConfigDict(from_attributes=True, allow_inf_nan=False)

    prompt: int | None = Field(None, ge=0, validation_alias=AliasChoices("prompt_tokens", "input_tokens"))
    completion: int | None = Field(None, ge=0, validation_alias=AliasChoices("completion_tokens", "output_tokens"))
    total: int | None = Field(None, ge=0, validation_alias="total_tokens")
    usd: float | None = Field(None, ge=0)

    @property
    def has_tokens(self) -> bool:
        return (self.prompt, self.completion, self.total) != (None, None, None)


class _Report(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    output: str | None
    trace: list[Any] = Field(default_factory=list)
    usage: list[_Used | None] = Field(default_factory=list)
    state: Any = None

    @field_validator("trace", "usage", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [] if given is None else given if isinstance(given, list | tuple) else [given]

    @field_validator("usage")
    @classmethod
    def _says_something(cls, usage: list[_Used | None]) -> list[_Used | None]:
        if any(one and not one.has_tokens and one.usd is None for one in usage):
            raise ValueError("it needs prompt_tokens and completion_tokens, total_tokens, or usd")
        return usage


def read_report(given: object, price: Price | None, what: str) -> Attempt:
    """`what` reads like `The agent, on task T-7,`."""
    if not isinstance(given, str | Mapping):
        raise UserCodeError(f'{what} returned {given!r:.200}. Return the answer as text, or a dict with an "output".')
    try:
        report = _Report.model_validate({"output": given} if isinstance(given, str) else given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserCodeError(
            f'{what} gave a report with a bad "{fault["loc"][0]}": {fault["msg"].removeprefix("Value error, ")}. '
            "A report holds output (text), and may hold trace, usage and state."
        ) from None
    output, state = as_text(report.output or ""), as_state(report.state, what)
    turns = filter(None, ["\n".join(map(_step, report.trace)), output])
    return Attempt(
        output,
        tuple({"role": "assistant", "content": turn} for turn in turns),
        state=state,
        status="ok" if output.strip() or state is not None else "empty",
        usage=_usage(report.usage, price),
    )


def as_text(value: object) -> str:
    """Text stays as it is, and anything else becomes JSON. Lone surrogates, which no file can hold, are replaced."""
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
        raise UserCodeError(f"{what} gave a state that is not JSON ({error}). Use dicts, lists and text.") from None


def _step(step: object) -> str:
    if isinstance(step, Mapping) and step.keys() == {"role", "content"} and isinstance(step["content"], str):
        return as_text(f"{step['role']}: {step['content']}")
    return as_text(step)


def _usage(reported: list[_Used | None], price: Price | None) -> Usage:
    """An attempt is one call, however many the agent made. One part that is unknown makes the whole unknown."""
    parts = [part or _Used.model_validate({}) for part in reported or [None]]
    prompt = sum(part.prompt or 0 for part in parts)
    completion = sum(max(part.completion or 0, (part.total or 0) - (part.prompt or 0)) for part in parts)
    dollars = [part.usd for part in parts if part.usd is not None]
    unreported = int(not all(part.has_tokens for part in parts))
    if len(dollars) == len(parts):
        return Usage(1, prompt, completion, known_usd=sum(dollars), priced_calls=1, unreported_calls=unreported)
    return Usage(1, prompt, completion, unreported_calls=unreported).priced(price)

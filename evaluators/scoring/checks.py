"""Deployable checks. A check is given no key, so it may select, stop and steer."""

import json
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from directives.decoding import read_text
from directives.errors import InputError
from evaluators.scoring.answers import extract_json
from evaluators.scoring.attempt import Attempt, Score
from evaluators.scoring.graders import GraderConfig, require, user_grader
from evaluators.settings import Pattern
from evaluators.tasks.task import Task

Check = Callable[[Task, Attempt], Awaitable[Score]]

MAX_SCHEMA_FAULTS = 3
_NEEDS = {
    "regex": {"pattern": "'\"^[0-9]+$\"'"},
    "json_schema": {"json_schema": "schema.json"},
    "python": {"function": "path.py:name"},
}


class CheckConfig(GraderConfig):
    kind: Literal["none", "regex", "json_schema", "python"] = "none"
    pattern: Pattern | None = None
    # A file is read here, so that a promoted directive holds the schema itself.
    json_schema: dict[str, Any] | None = Field(None, validation_alias="schema", serialization_alias="schema")

    @field_validator("json_schema", mode="before")
    @classmethod
    def _read_schema(cls, given: Any) -> Any:
        if not isinstance(given, str | Path):
            return given
        try:
            return json.loads(read_text(Path(given)))
        except json.JSONDecodeError as error:
            raise ValueError(f"{given}, line {error.lineno}, is not JSON ({error.msg}). Fix the file") from error

    @model_validator(mode="after")
    def _complete(self) -> Self:
        try:
            require(self, "check", _NEEDS)
        except ValueError as error:
            raise ValueError(str(error).replace("check.json_schema", "check.schema")) from None
        return self


def build_check(config: CheckConfig) -> Check | None:
    match config.kind:
        case "none":
            return None
        case "regex":
            return _regex_check(config.pattern or "")
        case "json_schema":
            return _schema_check(config.json_schema or {})
        case "python":
            return user_grader(config, "check", "attempt")


def _regex_check(pattern: str) -> Check:
    compiled = re.compile(pattern)

    async def check(task: Task, attempt: Attempt) -> Score:
        if compiled.search(attempt.output.strip()):
            return Score(1.0)
        return Score(0.0, f"The reply must match the pattern {pattern}")

    return check


def _schema_check(schema: dict[str, Any]) -> Check:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = validators.validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise InputError(f"check.schema is no JSON Schema at {error.json_path}: {error.message}. Fix it.") from error
    # An empty registry keeps a `$ref` from being fetched over the network.
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)

    async def check(task: Task, attempt: Attempt) -> Score:
        try:
            value = extract_json(attempt.output)
        except ValueError as error:
            return Score(0.0, str(error))
        try:
            faults = sorted(f"{fault.json_path}: {fault.message:.300}." for fault in validator.iter_errors(value))
        except Unresolvable as error:
            raise InputError(f"check.schema refers to {error.ref}, which it does not hold. Inline it.") from error
        return Score(float(not faults), " ".join(faults[:MAX_SCHEMA_FAULTS]))

    return check

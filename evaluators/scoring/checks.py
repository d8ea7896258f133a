"""Deployable checks. A check is given no key, so it may select, stop and steer."""

import json
import re
import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from directives.decoding import read_text
from directives.errors import InputError
from evaluators.models.gateway import Gateway
from evaluators.scoring.answers import extract_code, extract_json
from evaluators.scoring.attempt import Attempt, Score
from evaluators.scoring.functions import HungError
from evaluators.scoring.graders import GraderConfig, UserGrader, require
from evaluators.scoring.sandbox.command import TASK_FILE, Command
from evaluators.scoring.sandbox.process import Sandbox
from evaluators.scoring.sandbox.python_tests import Suite, examples_of, run_suite, suite_of
from evaluators.scoring.turns import Turns
from evaluators.settings import Pattern, one_or_many
from evaluators.tasks.task import Example, Task, find_field

Check = Callable[[Task, Attempt], Awaitable[Score]]

MAX_SCHEMA_FAULTS = 3
MAX_PATTERN_SECONDS = 5.0
_NEEDS = {
    "regex": {"pattern": "'\"^[0-9]+$\"'"},
    "json_schema": {"json_schema": "schema.json"},
    "python": {"function": "path.py:name"},
    "command": {
        "command": "'\"openscad -o out.stl reply.scad\"'",
        "file": "",
        "files": "",
        "reply": "",
        "sandbox": "",
    },
    "tests": {"tests": "", "column": "", "sandbox": ""},
}
_SHELL_SYNTAX = {"|", "||", "&&", ";", "<", ">", ">>", "2>&1"}


class CheckConfig(GraderConfig):
    kind: Literal["none", "regex", "json_schema", "python", "command", "tests"] = "none"
    pattern: Pattern | None = None
    # A file is read here, so that a promoted directive holds the schema itself.
    json_schema: dict[str, Any] | None = Field(
        None, validation_alias="schema", serialization_alias="schema"
    )
    # Run with no shell; text is split as a shell would.
    command: tuple[str, ...] | None = Field(None, min_length=1)
    file: str = "reply.txt"  # the name under which the command finds the reply
    # Put beside it; given as paths, and stored by name.
    files: dict[str, str] = Field(default_factory=dict)
    reply: Literal["code", "whole"] = "code"  # code: without the fence and the prose around it

    @field_validator("json_schema", mode="before")
    @classmethod
    def _read_schema(cls, given: Any) -> Any:
        if not isinstance(given, str | Path):
            return given
        try:
            return json.loads(read_text(Path(given)))
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{given}, line {error.lineno}, is not JSON ({error.msg}). Fix the file"
            ) from error

    @field_validator("command", mode="before")
    @classmethod
    def _split_command(cls, given: Any) -> Any:
        words = shlex.split(given) if isinstance(given, str) else given
        if isinstance(given, str) and (syntax := _SHELL_SYNTAX.intersection(words)):
            raise ValueError(
                f"is run with no shell, so {min(syntax)} would be an argument. "
                "Wrap it in sh -c '...'"
            )
        return words

    @field_validator("files", mode="before")
    @classmethod
    def _read_files(cls, given: Any) -> Any:
        if not isinstance(paths := one_or_many(given), list | tuple):
            return given
        files = {
            Path(str(path)).name: read_text(Path(str(path))).replace("\r\n", "\n") for path in paths
        }
        if len(files) < len(paths):
            raise ValueError("two files have the same name, and they go in one folder. Rename one")
        return files

    @model_validator(mode="after")
    def _plain_file_names(self) -> Self:
        names = [TASK_FILE, self.file, *self.files]
        for name in names:
            if (
                name in ("", "..")
                or Path(name).name != name
                or "\0" in name
                or names.count(name) > 1
            ):
                raise ValueError(
                    f'"{name}" cannot name a file of the scratch folder. '
                    "Use a new name, with no slash"
                )
        return self

    @model_validator(mode="after")
    def _complete(self) -> Self:
        try:
            require(self, "check", _NEEDS)
        except ValueError as error:
            raise ValueError(str(error).replace("check.json_schema", "check.schema")) from None
        return self


def build_check(
    config: CheckConfig, examples: Sequence[Example] = (), gateway: Gateway | None = None
) -> Check | None:
    """Build the check from its settings. The check keeps no key.

    A task among `examples` that it cannot grade is named now, before any call.
    """
    match config.kind:
        case "none":
            return None
        case "regex":
            return _matching(_regex_check(config.pattern or ""), config)
        case "json_schema":
            return _matching(_schema_check(config.json_schema or {}), config)
        case "python":
            return UserGrader(config, "check", ["attempt"], gateway)
        case "command":
            return _command_check(config)
        case "tests":
            return _tests_check(
                config, {example.place or example.task.id: example.task for example in examples}
            )


def _command_check(config: CheckConfig) -> Check:
    command = Command(
        config.command or (), config.file, config.files, Sandbox(config.sandbox, "check.sandbox")
    )

    async def check(task: Task, attempt: Attempt) -> Score:
        return await command.run(
            task, extract_code(attempt.output) + "\n" if config.reply == "code" else attempt.output
        )

    return check


def _tests_check(config: CheckConfig, tasks: Mapping[str, Task]) -> Check:
    sandbox = Sandbox(config.sandbox, "check.sandbox")
    suites = [_visible_tests(config, task, place) for place, task in tasks.items()]
    if suites and not any(suite.tests or suite.examples or suite.entry for suite in suites):
        raise InputError(
            "check=tests finds no >>> example in any prompt. "
            "Add check.column=<name> or check.tests=<file>."
        )

    async def check(task: Task, attempt: Attempt) -> Score:
        return await run_suite(
            sandbox, _visible_tests(config, task, f"Task {task.id}"), attempt.output
        )

    return check


def _visible_tests(config: CheckConfig, task: Task, place: str) -> Suite:
    if config.tests:
        return suite_of(task, config.tests.text, "check.tests")
    if config.column is None:
        return examples_of(task)
    if (tests := find_field(task.fields, config.column)) is None:
        raise InputError(
            f'{place}: check.column names "{config.column}", which is no public column (there are: '
            f"{', '.join(task.fields)}). A check may read neither the answer nor data.hidden. "
            "Name another."
        )
    return suite_of(task, tests, f'{place}: the column "{config.column}"')


def _matching(grade: Callable[[Attempt], Score], config: CheckConfig) -> Check:
    """A check that matches the user's patterns, which may take years on an unlucky reply."""
    seconds = config.timeout if "timeout" in config.model_fields_set else MAX_PATTERN_SECONDS
    turns = Turns(grade, "check", 1, seconds)

    async def check(task: Task, attempt: Attempt) -> Score:
        try:
            score: Score = await turns.call(
                attempt, what=f"check={config.kind}, on task {task.id},"
            )
        except HungError as error:
            raise HungError(
                f"{error} The usual cause is a pattern with a repeat inside a repeat, "
                "such as (\\w+\\s?)+."
            ) from None
        return score

    return check


def _regex_check(pattern: str) -> Callable[[Attempt], Score]:
    compiled = re.compile(pattern)

    def check(attempt: Attempt) -> Score:
        if compiled.search(attempt.output.strip()):
            return Score(1.0)
        return Score(0.0, f"The reply must match the pattern {pattern}")

    return check


def _schema_check(schema: dict[str, Any]) -> Callable[[Attempt], Score]:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = validators.validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise InputError(
            f"check.schema is no JSON Schema at {error.json_path}: {error.message}. Fix it."
        ) from error
    # An empty registry keeps a `$ref` from being fetched over the network.
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)

    def check(attempt: Attempt) -> Score:
        try:
            value = extract_json(attempt.output)
        except ValueError as error:
            return Score(0.0, str(error))
        try:
            faults = sorted(
                f"{fault.json_path}: {fault.message:.300}."
                for fault in validator.iter_errors(value)
            )
        except Unresolvable as error:
            raise InputError(
                f"check.schema refers to {error.ref}, which it does not hold. Inline it."
            ) from error
        return Score(float(not faults), " ".join(faults[:MAX_SCHEMA_FAULTS]))

    return check

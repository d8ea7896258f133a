"""Plain typed functions as tools, and reading a model's call of any tool."""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from directives.errors import BeatblindError, InputError, did_you_mean
from evaluators.models.backend import ToolCall
from evaluators.scoring.functions import Function
from evaluators.tasks.files.cells import parse_json

Schema = Mapping[str, Any]  # {"name": ..., "description": ..., "parameters": a JSON Schema}

MAX_FAULTS = 3
TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class ToolError(BeatblindError):
    """Raise it in a tool to turn a call down.

    The model reads the message and goes on. Any other error ends the run.
    """


class Toolbox:
    """Offers functions or bound methods as tools.

    The docstring describes each tool, and the annotations give its arguments.
    """

    def __init__(self, *functions: Function) -> None:
        self._tools: dict[str, tuple[Function, type[BaseModel]]] = {}
        self.schemas: list[Schema] = []
        for function in functions:
            name = getattr(function, "__name__", "")
            if not callable(function) or not TOOL_NAME.fullmatch(name) or name in self._tools:
                raise InputError(
                    f"{function!r:.80} cannot be a tool. Give each a `def` with a name of its own."
                )
            arguments, parameters = _arguments(
                getattr(function, "__func__", function), inspect.ismethod(function)
            )
            self._tools[name] = function, arguments
            self.schemas.append(
                {
                    "name": name,
                    "description": inspect.getdoc(function) or "",
                    "parameters": parameters,
                }
            )

    def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """What the function returns, which is awaitable if the function is async."""
        function, model = self._tools[name]
        try:
            given = model.model_validate(arguments)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}."
                for fault in error.errors()[:MAX_FAULTS]
            )
            raise ToolError(" ".join(faults)) from None
        return function(
            **{
                str(model.model_fields[field].alias): getattr(given, field)
                for field in given.model_fields_set
            }
        )


def read_arguments(call: ToolCall, tools: Sequence[Schema]) -> dict[str, Any]:
    """Parse and validate the arguments of a tool call.

    Raises ToolError, for the model to read, unless the call names a tool on offer and fits its
    schema.
    """
    offered = {tool["name"]: tool for tool in tools}
    if call.name not in offered:
        known = (
            f"{did_you_mean(call.name, offered)} The tools are: {', '.join(offered)}."
            if offered
            else ""
        )
        raise ToolError(f'There is no tool "{call.name:.80}".{known or " Answer in text."}')
    if (arguments := parse_arguments(call)) is None:
        raise ToolError(f"The arguments must be one JSON object, not: {call.arguments:.200}")
    if faults := _fault_finder(json.dumps(offered[call.name].get("parameters", {})))(arguments):
        raise ToolError(" ".join(faults[:MAX_FAULTS]))
    return arguments


def parse_arguments(call: ToolCall) -> dict[str, Any] | None:
    arguments = parse_json(call.arguments.strip() or "{}")
    return arguments if isinstance(arguments, dict) else None


@lru_cache(maxsize=256)
def _fault_finder(schema: str) -> Callable[[object], list[str]]:
    from jsonschema import Draft202012Validator, SchemaError  # late, because it is slow to import
    from referencing import Registry

    try:
        Draft202012Validator.check_schema(json.loads(schema))
    except SchemaError as error:
        raise InputError(
            f"A tool's parameters are no JSON Schema: {error.message:.300}. Fix them."
        ) from error
    # An empty registry keeps a `$ref` from being fetched over the network.
    validator = Draft202012Validator(json.loads(schema), registry=Registry())
    return lambda given: sorted(
        f"{fault.json_path}: {fault.message:.300}." for fault in validator.iter_errors(given)
    )


class _Untitled(GenerateJsonSchema):
    """Titles repeat the names, and would be paid for in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@lru_cache(maxsize=256)
def _arguments(function: Function, bound: bool) -> tuple[type[BaseModel], dict[str, Any]]:
    fields: dict[str, Any] = {}
    try:
        for at, parameter in enumerate(
            list(inspect.signature(function, eval_str=True).parameters.values())[bound:]
        ):
            if parameter.annotation is parameter.empty or parameter.kind not in (
                parameter.POSITIONAL_OR_KEYWORD,
                parameter.KEYWORD_ONLY,
            ):
                raise InputError(
                    f'The tool "{function.__name__}" needs a name and a type for '
                    f'"{parameter}", as in `n: int`.'
                )
            # An alias, because an argument may be called `json` or `schema`, as pydantic's own
            # attributes are.
            fields[f"p{at}"] = (
                parameter.annotation,
                Field(
                    ... if parameter.default is parameter.empty else parameter.default,
                    alias=parameter.name,
                ),
            )
        model = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)
        schema = model.model_json_schema(schema_generator=_Untitled)
    except (PydanticUserError, NameError) as error:
        cause = str(error).partition(". ")[0]
        raise InputError(
            f'The tool "{function.__name__}" needs types that JSON can hold: {cause}.'
        ) from error
    return model, {key: value for key, value in schema.items() if key != "title"}

"""Tools and calls of them, in OpenAI's chat form, from the forms in which logs hold them.

As a key, a vote or an example, calls are text: a JSON list of objects with a name and arguments.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from directives.errors import InputError

Tool = Mapping[str, Any]

NOT_RUN = "(not run)"  # stands for the result of a call, which endpoints require
# BFCL names types as Python does. None leaves the type open.
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": None}
_SCHEMA_NAMES = ("parameters", "input_schema", "inputSchema")


class FunctionCall(NamedTuple):
    """A call of a tool.

    `arguments` is an object, or else what was written in its place.
    """

    name: str
    arguments: Any
    id: str = ""

    def as_sent(self) -> dict[str, Any]:
        arguments = self.arguments
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        function = {"name": self.name, "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function}


def read_call(record: Any) -> FunctionCall | None:
    """A call as OpenAI, Anthropic, Gemini or LangChain writes one. None for anything else."""
    match record:
        case (
            {"function": {"name": _} as inner} | {"functionCall": inner} | {"function_call": inner}
        ):
            call = read_call({"arguments": {}, **inner}) if isinstance(inner, Mapping) else None
            return call and call._replace(id=str(record.get("id") or call.id))
        case {"name": str(name)}:
            names = ("args", "arguments", "input") if "type" in record else ("args", "arguments")
            given = [record[field] for field in names if field in record]
            call_id = str(record.get("call_id") or record.get("id") or "")
            return FunctionCall(name, parsed_arguments(given[0]), call_id) if given else None
    return None


def parsed_arguments(given: Any) -> Any:
    """The object that `given` spells. Text that spells none stays as it is."""
    if not isinstance(given, str):
        return {} if given is None else given
    try:
        arguments = json.loads(given.strip() or "{}")
    except (ValueError, RecursionError):
        return given
    return arguments if isinstance(arguments, dict) else given


def calls_as_text(calls: Iterable[FunctionCall]) -> str:
    records = [{"name": call.name, "arguments": call.arguments} for call in calls]
    # Arguments may spell half of an emoji, which cannot be stored.
    return json.dumps(records, ensure_ascii=False).encode(errors="backslashreplace").decode()


def calls_in_text(text: str) -> list[FunctionCall] | None:
    """The reverse of `calls_as_text`. None if the text is no list of calls."""
    try:
        records = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(records, list):
        return None
    calls = [call for record in records if (call := read_call(record))]
    return calls if len(calls) == len(records) else None


def read_tools(given: Any) -> tuple[Tool, ...]:
    """Tools as OpenAI, Anthropic, Gemini, MCP or BFCL list them. Raises InputError for others."""
    tools: list[Tool] = []
    for number, entry in enumerate(given if isinstance(given, list | tuple) else [given], 1):
        match entry:
            case {"functionDeclarations": declared} | {"function_declarations": declared}:
                tools += read_tools(declared)
            case {"function": {"name": str()} as function} | ({"name": str()} as function):
                tools.append({"type": "function", "function": _function(function)})
            case _:
                raise InputError(
                    f"tool {number}, {entry!r:.60}, is no function with a name. Give each tool a "
                    '"name", a "description" and a JSON Schema as its "parameters".'
                )
    return tuple(tools)


def described(tools: Sequence[Tool], texts: Mapping[str, str]) -> list[Tool]:
    """The tools, each with the description in `texts` if there is one."""
    sent = []
    for tool in tools:
        text = texts.get(f"tools/{tool['function']['name']}")
        sent.append(
            {**tool, "function": {**tool["function"], "description": text}} if text else tool
        )
    return sent


def _function(given: Mapping[str, Any]) -> dict[str, Any]:
    function = {key: given[key] for key in ("name", "description", "strict") if given.get(key)}
    schema = next((given[key] for key in _SCHEMA_NAMES if given.get(key)), None)
    if schema is None:
        return function
    schema = parsed_arguments(schema)
    is_schema = isinstance(schema, Mapping) and (
        isinstance(schema.get("type"), str) or {"properties", "$ref"} & schema.keys()
    )
    if not is_schema:
        raise InputError(
            f'the parameters of the tool "{given["name"]}" are no JSON Schema. Write them as '
            '{"type": "object", "properties": {...}}.'
        )
    return {**function, "parameters": _with_json_types(schema)}


def _with_json_types(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        return schema
    # A table of many tools, such as Parquet, gives each the others' keywords and arguments as
    # nulls.
    mended = {
        keyword: value
        for keyword, value in schema.items()
        if value is not None or keyword in ("default", "const")
    }
    if isinstance(kind := mended.get("type"), str):
        mended["type"] = _JSON_TYPES.get(kind.lower(), kind.lower())
        if mended["type"] is None:
            del mended["type"]
    if isinstance(properties := mended.get("properties"), Mapping):
        mended["properties"] = {
            name: _with_json_types(inner) for name, inner in properties.items() if inner is not None
        }
    if "items" in mended:
        mended["items"] = _with_json_types(mended["items"])
    return mended

"""The request fields that shape a reply, and the accepted forms of `response_format`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from directives.decoding import read_text

_SHAPING = {
    *("response_format", "text", "format", "grammar", "json_schema", "structured_outputs"),
    *("stop", "logit_bias", "prediction", "tool_choice", "parallel_tool_calls"),
}
_PLAIN_FORMATS = ("text", "json_object")


def without_shape(params: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in params.items()
        if key not in _SHAPING and not key.startswith("guided_")
    }


def as_response_format(given: Any) -> Any:
    """Convert a response format to OpenAI's own form.

    It accepts that form, `json_object`, a JSON Schema, a file of either, or a pydantic class.
    """
    if given in _PLAIN_FORMATS:
        return {"type": given}
    if isinstance(given, str | Path):
        if not Path(given).is_file():
            raise ValueError(
                f'there is no file "{given}". Give json_object, or the path of a JSON Schema'
            )
        try:
            given = json.loads(read_text(Path(given)))
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{given}, line {error.lineno}, is not JSON ({error.msg}). Fix the file"
            ) from error
    elif isinstance(given, type) and issubclass(given, BaseModel):
        given = given.model_json_schema()
    if not isinstance(given, Mapping) or given.get("type") in (*_PLAIN_FORMATS, "json_schema"):
        return given
    named = given if "schema" in given else {"schema": given, "strict": _can_be_strict(given)}
    return {"type": "json_schema", "json_schema": {"name": "reply", **named}}


def _can_be_strict(schema: Any) -> bool:
    """OpenAI refuses strict mode unless every object is closed and requires all its properties."""
    if isinstance(schema, list):
        return all(map(_can_be_strict, schema))
    if not isinstance(schema, Mapping):
        return True
    if schema.get("type") == "object" or isinstance(schema.get("properties"), Mapping):
        optional = [
            name for name in schema.get("properties", ()) if name not in schema.get("required", ())
        ]
        if optional or schema.get("additionalProperties") is not False:
            return False
    return all(map(_can_be_strict, schema.values()))

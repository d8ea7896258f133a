"""A JSON Schema in the subset that Anthropic's structured output takes.

The subset is the one that `transform_schema` in Anthropic's SDK 2.25 keeps.
"""

import json
from collections.abc import Mapping
from typing import Any

from directives.errors import InputError

_KEPT = ("type", "title", "description", "required", "enum", "const", "$ref")
_MAPS_OF_SCHEMAS = ("properties", "$defs", "definitions")
_LISTS_OF_SCHEMAS = {"anyOf": "anyOf", "oneOf": "anyOf", "allOf": "allOf"}
_DROPPED = ("additionalProperties", "$schema", "$id")
_FORMATS = (
    *("date-time", "time", "date", "duration"),
    *("email", "hostname", "uri", "ipv4", "ipv6", "uuid"),
)


def closed_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Every object is closed, and a limit that the API cannot enforce moves to the description."""
    closed: dict[str, Any] = {}
    unenforced = {}
    for key, value in schema.items():
        if key in _MAPS_OF_SCHEMAS:
            closed[key] = {name: _inner(inner) for name, inner in value.items()}
        elif key in _LISTS_OF_SCHEMAS:
            closed[_LISTS_OF_SCHEMAS[key]] = list(map(_inner, value))
        elif key == "items" and isinstance(value, Mapping):
            closed[key] = closed_schema(value)
        elif _is_enforced(key, value):
            closed[key] = value
        elif key not in _DROPPED:
            unenforced[key] = value
    types = schema.get("type", ())
    if "properties" in schema or "object" in ([types] if isinstance(types, str) else types):
        if "properties" not in schema or isinstance(schema.get("additionalProperties"), Mapping):
            raise InputError(
                "Anthropic writes only the properties that a schema names, and response_format "
                "has an object with keys of any name. List its properties, or make it an array"
            )
        closed |= {"type": types or "object", "additionalProperties": False}
    if unenforced:
        limits = json.dumps(unenforced, ensure_ascii=False)
        closed["description"] = f"{closed.get('description', '')} {limits}".strip()
    return closed


def _inner(schema: Any) -> Any:
    return closed_schema(schema) if isinstance(schema, Mapping) else schema


def _is_enforced(key: str, value: Any) -> bool:
    if key == "format":
        return value in _FORMATS
    if key == "minItems":
        return value in (0, 1)
    return key in _KEPT

"""Reads a key's arguments by the types that its tool declares.

An export may quote a number, or unquote an id. A reply that follows the schema is still right.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evaluators.scoring.answers.tool_calls import spelled

_UNQUOTED = {"integer": (int, float), "number": (int, float), "boolean": (bool,)}


def as_declared(value: Any, schema: Any) -> Any:
    """`value`, with each scalar in the one type that `schema` allows for it, if it spells one."""
    if not isinstance(schema, Mapping):
        return value
    if isinstance(value, Mapping):
        properties = schema.get("properties")
        fields = properties if isinstance(properties, Mapping) else {}
        return {name: as_declared(item, fields.get(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [as_declared(item, schema.get("items")) for item in value]
    declared = _only_type(schema)
    if declared == "string" and type(value) in (int, float):
        return spelled(value)
    if declared in _UNQUOTED and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            unquoted = json.loads(value.lower())
            if type(unquoted) in _UNQUOTED[declared]:
                return unquoted
    return value


def _only_type(schema: Mapping[str, Any]) -> str:
    """Empty if several are allowed. Null does not count, since it leaves an argument out."""
    declared = schema.get("type")
    types = declared if isinstance(declared, list) else [declared]
    others = [str(name) for name in types if name != "null"]
    return others[0] if len(others) == 1 else ""

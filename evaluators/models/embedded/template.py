"""Renders a chat template with the options, names and tags that transformers offers."""

import json
import time
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class _Generation(Extension):
    """Ignores `{% generation %}`, which only marks the assistant's words for training."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(
            parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line
        )


def compile_template(source: str, special_tokens: Mapping[str, str]) -> Template:
    """In a sandbox, because the template is downloaded code."""
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _Generation]
    )
    sandbox.filters["tojson"] = _to_json  # Jinja's own escapes for HTML, and sorts keys
    helpers: dict[str, Callable[..., Any]] = {
        "raise_exception": _raise,
        "strftime_now": time.strftime,
    }
    # Templates test `tools is not none`, which an undefined name would pass.
    return sandbox.from_string(
        source, globals={**special_tokens, **helpers, "tools": None, "documents": None}
    )


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)

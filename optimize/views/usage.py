"""The lines of Python that put a promoted directive to work as it was measured."""

from collections.abc import Mapping
from typing import Any

from directives.compose import PROMPT, columns_named, placeholders
from directives.directive import TOOLS, Directive
from directives.surfaces import kind_of
from directives.wire import families
from evaluators.strategies.strategy import DEFINED

_AGENTS = ("python", "command")
_SDK_CALLS = {
    "chat": "chat.completions.create",
    "responses": "responses.create",
    "anthropic": "messages.create",
}


def lines_to_use(directive: Directive, *, pinned: bool = False) -> list[str]:
    """The lines of Python that use a promoted directive.

    They read `prompt`, `fields` if there are columns, and any code that its stored name does not
    lead to.
    """
    name = f'"{directive.name}"'
    loaded = f"directives.load({name}{f', version={directive.version}' if pinned else ''})"
    texts = {key: text for key, text in directive.texts.items() if text}
    worker = directive.settings.get("worker", {})
    task = _task_arguments(directive)
    is_one_attempt = directive.k == 1 and directive.strategy == "sample"
    is_plain = worker.get("kind", "model") == "model" and not worker.get("tools")
    if is_one_attempt and is_plain and _is_more_than_messages(directive):
        request = f"request = {loaded}.request({', '.join(task)})"
        return ["import directives", request, f"# client.{_SDK_CALLS[directive._api]}(**request)"]
    if is_one_attempt and not columns_named(texts):
        if list(texts) == ["system"] and directive.surfaces == ("system",):
            return ["import directives", f"system_prompt = {loaded}.text"]
        reads_by_name = any(kind_of(key).place in ("step", "retry") for key in texts)
        if worker.get("kind") in _AGENTS and reads_by_name and all(map(_is_handed_as_it_is, texts)):
            return ["import directives", f"texts = {loaded}.texts  # what your agent was handed"]
    if is_one_attempt and is_plain:
        return ["import directives", f"messages = {loaded}.messages({', '.join(task)})"]
    arguments = ", ".join([loaded if pinned else name, *task, *_lost_code(directive)])
    lines = [
        *(["import directives"] if pinned else []),
        "import evaluators",
        f"answer = evaluators.run({arguments}).output",
    ]
    if worker.get("kind") not in _AGENTS and "model=" not in arguments:
        lines.append(
            "# To make its calls yourself, add model=ask, with def ask(messages, "
            "**settings) -> str."
        )
    return lines


def _is_more_than_messages(directive: Directive) -> bool:
    """Whether the result rests on tools, a schema, params, cache marks or another API."""
    model = directive.settings.get("model", {})
    if TOOLS in directive.settings:
        return True
    if not model.get("base_url"):
        return False
    has_marks = families.cache_mark(model["name"], model["provider"], directive._api)
    is_shaped = model.get("response_format") or model.get("params")
    return bool(has_marks or is_shaped or directive._api != "chat")


def _is_handed_as_it_is(key: str) -> bool:
    return key == "system" or kind_of(key).is_part or kind_of(key).place == "retry"


def _task_arguments(directive: Directive) -> list[str]:
    column = directive.settings.get("prompt_column")
    template = directive.texts.get("template")
    fields = ["fields=fields"] if columns_named(directive.texts) - {column} else []
    needs_prompt = not template or column or PROMPT in placeholders(template)
    tools = ["tools=tools"] if directive.settings.get(TOOLS) == "[]" else []
    return ["prompt", *fields, *tools] if needs_prompt else [*fields, *tools]


def _lost_code(directive: Directive) -> list[str]:
    """The code that cannot be loaded by its stored name.

    A lambda, a closure, an instance, or a script's own function is not found by its stored name.
    """
    settings = directive.settings
    arguments = []
    for section in ("check", "worker", "model"):
        if _is_lost(settings.get(section, {}), "function", "environment"):
            arguments.append(f"{section}={section}")
    if _is_lost(settings.get("worker", {}), "tools"):
        arguments.append('worker={"tools": tools}')
    if ":" not in directive.strategy and not (
        directive.strategy in DEFINED and DEFINED[directive.strategy].is_built_in
    ):
        arguments.append(f"strategy={directive.strategy}")
    return arguments


def _is_lost(section: Mapping[str, Any], *keys: str) -> bool:
    stored = (section.get(key) or () for key in keys)
    names = [name for entry in stored for name in ([entry] if isinstance(entry, str) else entry)]
    return any(name.startswith(("<", "__main__:")) for name in names)

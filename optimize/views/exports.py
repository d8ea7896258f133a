"""Exports a promoted directive as text, JSON or skills, and rows as a spreadsheet."""

import json
import re
from dataclasses import asdict, replace
from pathlib import Path

from directives.compose import PROMPT, columns_named, pooled_surfaces
from directives.credentials import masked
from directives.directive import Directive
from directives.errors import InputError
from directives.files import Document, parse
from directives.surfaces import kind_of, members

FORMAT = 1
MAX_SKILL_NAME = 64
MAX_DESCRIPTION = 1024


def as_text(directive: Directive, key: str | None) -> str:
    """The text called `key`, by default the evolved prompt."""
    if key is None and (directive.prompt_key or not directive.evolved):
        return directive.text
    if key is not None and key in directive.texts:
        return directive.texts[key]
    if key is not None:
        cause = f'has no text "{key}"'
    elif len(directive.evolved) > 1:
        cause = "has several evolved texts"
    else:
        cause = f"evolved only its {next(iter(directive.evolved))} text, which is no system prompt"
    raise InputError(
        f'"{directive.name}" {cause}. Give --key one of: {", ".join(directive.texts)}.'
    )


def as_json(directive: Directive) -> str:
    return json.dumps({"format": FORMAT, **masked(asdict(directive))}, indent=2) + "\n"


def as_request(directive: Directive, api: str | None) -> str:
    """The measured request as JSON, with a slot for each of a task's values.

    `slots` maps each value's name to the text that stands for it, which occurs nowhere else.
    """
    if any(kind_of(surface).is_standing for surface in pooled_surfaces(directive.texts)):
        raise InputError(
            f'"{directive.name}" chooses its examples for each task, so no one request holds them. '
            "Use directives.load(...).request(prompt), or export it as json, which has the pool."
        )
    api = api or directive._api
    directive = replace(directive, settings=masked(directive.settings))
    names = sorted({PROMPT, *columns_named(directive.texts)})
    sent = json.dumps(directive._body("?", dict.fromkeys(names, "?"), api), ensure_ascii=False)
    braces = 2
    while any("{" * braces + name + "}" * braces in sent for name in names):
        braces += 1
    slots = {name: "{" * braces + name + "}" * braces for name in names}
    body = directive._body(slots[PROMPT], slots, api)
    text = json.dumps(body, ensure_ascii=False)
    document = {
        "format": FORMAT,
        "name": directive.name,
        "version": directive.version,
        "api": api,
        "slots": {name: slot for name, slot in slots.items() if slot in text},
        "request": body,
    }
    return json.dumps(document, indent=2) + "\n"


def as_skills(directive: Directive, key: str | None, description: str | None) -> dict[Path, str]:
    """The text of a SKILL.md for each skill, by its path.

    A directive with no skills, or the text called `key`, becomes one skill.
    """
    if not all(
        kind_of(text_key).is_written
        for text_key in ([key] if key in directive.texts else directive.evolved)
        if text_key
    ):
        raise InputError(
            f'"{directive.name}" has examples, which a skill cannot send. '
            "Export it as json, or give --key."
        )
    texts = {} if key else members(directive.texts, "skills")
    # A folder is named for the text's key, which is checked, and never for front matter that a
    # model wrote.
    named = [(text_key.partition("/")[2], text) for text_key, text in texts.items()]
    files: dict[Path, str] = {}
    for words, text in named or [
        ((key or "").partition("/")[2] or directive.name, as_text(directive, key))
    ]:
        name = re.sub(r"[^a-z0-9]+", "-", words.lower())[:MAX_SKILL_NAME].strip("-")
        document = parse(text)
        if Path(name, "SKILL.md") in files:
            raise InputError(
                f'Two skills would share the folder "{name}". '
                "Export them apart, with --key and --to."
            )
        about = description or document.description or f"Instructions for {directive.name} tasks."
        files[Path(name, "SKILL.md")] = (
            Document(
                name, about[:MAX_DESCRIPTION], document.body, document.further
            ).with_front_matter()
            + "\n"
        )
    return files

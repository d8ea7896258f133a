"""A promoted directive as plain text, JSON or a folder of skills."""

import json
import re
from dataclasses import asdict
from pathlib import Path

from directives.directive import Directive, members
from directives.errors import InputError
from directives.files import Document, parse

FORMAT = 1
MAX_SKILL_NAME, MAX_DESCRIPTION = 64, 1024


def as_text(directive: Directive, key: str | None) -> str:
    """The text called `key`, by default the one evolved text."""
    if key is None and len(directive.evolved) <= 1:
        return directive.text
    if key is None or key not in directive.texts:
        cause = f'has no text "{key}"' if key else "has several evolved texts"
        raise InputError(f'"{directive.name}" {cause}. Give --key one of: {", ".join(directive.texts)}.')
    return directive.texts[key]


def as_json(directive: Directive) -> str:
    return json.dumps({"format": FORMAT, **asdict(directive)}, indent=2) + "\n"


def as_skills(directive: Directive, key: str | None, description: str | None) -> dict[Path, str]:
    """A SKILL.md for each skill. A directive with no skills, or the text called `key`, becomes one skill."""
    texts = {} if key else members(directive.texts, "skills")
    # A folder is named for the text's key, which is checked, and never for front matter that a model wrote.
    named = [(own.partition("/")[2], text) for own, text in texts.items()]
    files: dict[Path, str] = {}
    for words, text in named or [((key or "").partition("/")[2] or directive.name, as_text(directive, key))]:
        name, document = re.sub(r"[^a-z0-9]+", "-", words.lower())[:MAX_SKILL_NAME].strip("-"), parse(text)
        if Path(name, "SKILL.md") in files:
            raise InputError(f'Two skills would share the folder "{name}". Export them apart, with --key and --to.')
        about = description or document.description or f"Instructions for {directive.name} tasks."
        files[Path(name, "SKILL.md")] = (
            Document(name, about[:MAX_DESCRIPTION], document.body).with_front_matter() + "\n"
        )
    return files

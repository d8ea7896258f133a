"""What the controls run: the user's prompt, template or pipeline, and which texts evolve."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from directives.compose import PROMPT, columns_named, placeholders
from directives.errors import InputError, did_you_mean
from directives.files import text_files
from directives.registry import ORIGIN, REGISTRY_SCHEME
from directives.surfaces import SURFACES, in_order, kind_of, parts, surface_of
from evaluators.tasks.config import DataConfig
from optimize.job.config import Config
from optimize.job.inputs.data import load_splits
from optimize.job.inputs.logged_tools import KnownTools
from optimize.job.inputs.sources import promoted
from optimize.job.inputs.texts import VERDICT_FILE, TextReader, chat_in

PLAIN_TEMPLATE = f"{{{{{PROMPT}}}}}"


def read_base(config: Config, reader: TextReader) -> dict[str, Any]:
    """Sets `reader.base`, and returns the defaults that rest on it, by their keys."""
    texts, evolving = _given(config, reader)
    if config.template:
        if "template" in texts:
            raise InputError("template: base has a template already. Remove one of the two.")
        texts |= reader.read({"template": config.template}, ["template"], "template")
    with_columns = config.with_settings(_prompt_columns(config.data, texts))
    tools = KnownTools(
        config.worker,
        is_search=config.directive is None,
        load_splits=lambda: load_splits(with_columns, ())[0],
    )
    chosen = config.surface if "surface" in config.model_fields_set else evolving
    surfaces = tuple(
        dict.fromkeys(key for surface in chosen for key in _named_by(surface, texts, tools))
    )
    lacking = [
        surface
        for surface in surfaces
        if surface not in texts and kind_of(surface).place in ("user", "tool")
    ]
    texts |= {key: _unwritten(key, tools) for key in lacking}
    reader.base = in_order({"system": "", **texts})
    _require_usable(reader.base, config, tools)
    defaults = _prompt_columns(config.data, reader.base)
    if surfaces != config.surface:
        defaults["surface"] = surfaces
    return defaults


def _given(config: Config, reader: TextReader) -> tuple[dict[str, str], tuple[str, ...]]:
    """The texts of `base`, and the surfaces that evolve if none is named."""
    source = config.base
    if not source:
        return {}, ("system",)
    folder = _folder(config)
    any_name = not (folder and (folder / "system.md").exists()) or (
        config.worker.takes_prompts and not notes_beside_system(config)
    )
    texts = reader.read(source, ["system"], "base", any_name=any_name)
    is_whole = isinstance(source, dict) or bool(parts(texts))
    stored = promoted(source)
    if not is_whole:
        # Of a run's best or a promoted version, the rest is what a search added to the prompt.
        kept = {"system", "template"}
        has_users_examples = (
            ORIGIN in stored.settings and "examples" not in stored.surfaces
            if stored
            else str(source).startswith(REGISTRY_SCHEME) or _is_chat_file(source)
        )
        if has_users_examples:
            kept.add("examples")
        texts = {key: text for key, text in texts.items() if key in kept}
    elif stored and stored.strategy != "sample":
        texts = {key: text for key, text in texts.items() if kind_of(key).is_standing}
    given = [
        surface_of(key) for key, text in in_order(texts).items() if text or kind_of(key).is_part
    ]
    evolving = (
        given
        if is_whole or folder
        else [surface for surface in given if kind_of(surface).is_written][:1]
    )
    return texts, tuple(dict.fromkeys(evolving)) or ("system",)


def _is_chat_file(source: object) -> bool:
    return isinstance(source, str) and bool(chat_in(Path(source).expanduser()))


def _folder(config: Config) -> Path | None:
    path = Path(config.base).expanduser() if isinstance(config.base, str) else None
    return path if path and path.is_dir() else None


def notes_beside_system(config: Config) -> list[Path]:
    """The files that an agent is not handed.

    Beside a system prompt they are notes, unless something asks for one.
    """
    folder = _folder(config)
    if not (folder and config.worker.takes_prompts and (folder / "system.md").is_file()):
        return []
    others = [
        file for file in text_files(folder) if file.parent == folder and file.stem not in SURFACES
    ]
    is_ours = (folder / VERDICT_FILE).exists() or not (folder / "system.md").stat().st_size
    if is_ours or not others:
        return []
    asked = {
        *config.surface,
        *re.findall(r"""(?<=["'])[\w.-]++(?=["'])""", config.worker.agent_source()),
    }
    return others if asked.isdisjoint(file.stem for file in others) else []


def _named_by(surface: str, texts: Mapping[str, str], tools: KnownTools) -> list[str]:
    if surface == "tools":
        known = [*parts(texts), *(f"tools/{name}" for name in tools.evolving)]
        if keys := sorted({key for key in known if kind_of(key).place == "tool"}):
            return keys
        raise InputError(
            "surface: no tool of this worker is known. Put each description in base, as "
            'tools/<name>, or give the rows a column "tools".'
        )
    if surface in SURFACES or surface in texts or kind_of(surface).place == "tool":
        return [surface]
    known = [*SURFACES, *parts(texts)]
    raise InputError(
        f'surface: there is no surface "{surface}".{did_you_mean(surface, known)} '
        f"Use {', '.join(known)}, or give base a prompt of that name."
    )


def _unwritten(key: str, tools: KnownTools) -> str:
    """What the worker is sent when `base` has no such text."""
    if key == "template":
        return PLAIN_TEMPLATE
    if tools.descriptions is None:
        raise InputError(
            f"surface: {key} has no text to start from. "
            "Put the description in base, under that name."
        )
    return tools.description(key.partition("/")[2])


def _require_usable(texts: Mapping[str, str], config: Config, known: KnownTools) -> None:
    if twice := [
        key for key, count in Counter(key.casefold() for key in texts).items() if count > 1
    ]:
        raise InputError(
            f'base: two names differ from "{twice[0]}" only in case, and would share a file. '
            "Rename one."
        )
    if both := [surface for surface in config.texts if surface in map(surface_of, texts)]:
        raise InputError(f"texts.{both[0]}: base has that text already. Remove one of the two.")
    if misplaced := [key for key in config.texts if key == "template" or kind_of(key).is_part]:
        use = (
            "template="
            if misplaced[0] == "template"
            else "base, and name those that evolve in surface="
        )
        raise InputError(
            f"texts.{misplaced[0]}: the controls need this text too."
            f"{did_you_mean(misplaced[0], SURFACES)} Give it in {use}."
        )
    for key in parts(texts):
        if kind_of(key).place == "step" and not config.worker.takes_prompts:
            raise InputError(
                f'base: nothing would read the prompt "{key}".'
                f"{did_you_mean(key, SURFACES)} Prompts under your own "
                "names need a function or a program that reads them: add "
                "worker.function=path.py:name."
            )
        if kind_of(key).place == "tool" and (tools := known.descriptions) is not None:
            name = key.partition("/")[2]
            if name not in tools:
                offered = (
                    f"It has: {', '.join(tools)}." if tools else "Give it some with worker.tools."
                )
                raise InputError(
                    f'{key}: the worker has no tool "{name}".{did_you_mean(name, tools)} {offered}'
                )


def _prompt_columns(data: DataConfig, texts: Mapping[str, str]) -> dict[str, Any]:
    """Take the prompt's columns from the template.

    A template that is made of columns says what a task is, so the data needs no column for the
    prompt.
    """
    if "template" not in texts or PROMPT in (named := placeholders(texts["template"])):
        return {}
    if named and "prompt" not in data.model_fields_set and data.kind == "file":
        return {"data.prompt": tuple(sorted(named))}
    if unshown := [column for column in data.prompt if column not in columns_named(texts)]:
        raise never_shown(unshown[0])
    return {}


def never_shown(column: str) -> InputError:
    return InputError(
        f'template: it is the whole user message, and never shows the column "{column}". '
        f"Write {{{{{column}}}}} where that goes, or name the task's columns in data.prompt."
    )

"""Reads a text from a file, a folder, the store, the registry or the library."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path

from directives.compose import Message
from directives.decoding import read_text
from directives.directive import Directive, check_text_key
from directives.errors import InputError, did_you_mean
from directives.examples import nearest_count, read_examples, write_examples
from directives.files import read_texts, text_files
from directives.registry import read_template
from directives.surfaces import SURFACES, in_order, kind_of, members, parts, surface_of
from directives.templates import refuse_foreign_tags, refuse_foreign_variables
from evaluators.tasks.files.cells import parse_json
from optimize.job.config import Inline, TextSource, TextsSource
from optimize.job.inputs.sources import promoted, read_stored
from optimize.job.inputs.starters import starter_path, starter_seeds
from optimize.search.config import Seed

_FIXED = re.compile(r"<fixed>\n?(.*?)\n?</fixed>", re.DOTALL)
_OPENS_AS_CHAT = re.compile(
    r"""\s*+(?:(?:```|//).*+\s++)*+(?:\{\s*+"messages"\s*+:\s*+)?\[\s*+\{\s*+["']"""
    r"""(?:role|content)["']"""
)
VERDICT_FILE = "VERDICT.txt"  # in out/best


class TextReader:
    """Reads the texts that a config names.

    It takes the marks off each `<fixed>passage</fixed>` that it reads, and collects the passages in
    `fixed`.

    `base` holds the base's texts once they are read. A folder may give a pipeline only the parts
    that those name.
    """

    def __init__(self) -> None:
        self.fixed: list[str] = []
        self.base: dict[str, str] = {}
        self._to_fill: list[tuple[str, str]] = []  # each text that a user wrote, after its setting

    def read(
        self, source: TextsSource, surfaces: Sequence[str], setting: str, *, any_name: bool = False
    ) -> dict[str, str]:
        """A plain file belongs to the one surface in `surfaces`; a folder may hold several.

        With `any_name`, every file in a folder is a text, whatever its name.
        """
        try:
            texts = self._read(source, surfaces, any_name or bool(parts(self.base)))
            if not str(source).startswith("promoted:"):  # that was measured as it is
                for text in (text for key, text in texts.items() if kind_of(key).is_filled):
                    refuse_foreign_tags(text)
                    self._to_fill.append((setting, text))
            return {
                key: self._unmarked(text) if kind_of(key).is_written else _tidied(key, text)
                for key, text in texts.items()
            }
        except InputError as error:
            raise InputError(f"{setting}: {error}") from error

    def require_double_braces(self, columns: Collection[str]) -> None:
        """Refuses a text that names one of the data's `columns` in a form that is not filled."""
        for setting, text in self._to_fill:
            try:
                refuse_foreign_variables(text, columns)
            except InputError as error:
                raise InputError(f"{setting}: {error}") from error

    def rival(self, source: TextsSource, surfaces: Sequence[str], setting: str) -> dict[str, str]:
        """Read the texts to set against the base.

        A promoted seed may date from a pipeline with other steps.
        """
        texts = self.read(source, surfaces, setting)
        unknown = [key for key in parts(texts) if key not in self.base]
        if unknown and not (setting == "seeds" and promoted(source)):
            remedy = "Add surface=tools, or give" if kind_of(unknown[0]).place == "tool" else "Give"
            raise InputError(
                f'{setting}: it has a text "{unknown[0]}", and base has none of that name for '
                f"the controls to run.{did_you_mean(unknown[0], self.base)} {remedy} "
                "base each text of the pipeline as it is today."
            )
        return texts

    def seeds(
        self,
        sources: Sequence[TextsSource] | None,
        template: Directive,
        standing: Mapping[str, str],
    ) -> list[Seed]:
        """Read the seeds.

        `standing` holds the base and the unevolved texts. With `sources` of None, the starter
        library seeds.
        """
        surfaces = template.surfaces
        fresh = [
            surface
            for surface in surfaces
            if surface == "system" or not members(self.base, surface)
        ]
        options = {surface: starter_seeds(surface, template, standing) for surface in fresh}
        # Where the user's prompt alone is a way to fill a surface, it is the first seed.
        needed = [
            surface
            for surface in fresh
            if kind_of(surface).is_written and not kind_of(surface).is_standing
        ]
        plain = {
            key: text
            for surface in needed
            for seed in options[surface][:1]
            for key, text in seed.texts.items()
        }
        found = [Seed("base", {})] if len(needed) < len(surfaces) else []
        if sources is None:
            found += chain.from_iterable(options.values())
        for source in sources or ():
            texts = {
                key: text
                for key, text in self.rival(source, surfaces, "seeds").items()
                if surface_of(key) in surfaces
            }
            if not texts:
                raise InputError(
                    f"seeds: {source} holds no text for surface={'+'.join(surfaces)}. Name another."
                )
            found.append(Seed(source if isinstance(source, str) else "given text", texts))
        if not found:
            raise InputError(
                f"seeds: surface={'+'.join(surfaces)} needs a text to start from. "
                "Name one, or unset seeds."
            )
        return [Seed(seed.source, overlay({**standing, **plain}, seed.texts)) for seed in found]

    def _read(self, source: TextsSource, surfaces: Sequence[str], any_name: bool) -> dict[str, str]:
        if isinstance(source, dict):
            return {
                key: text
                for surface_name, surface_source in source.items()
                for key, text in self._read_one(surface_source, surface_name).items()
            }
        found = read_stored(source) or source
        if isinstance(found, Directive):
            self.fixed += found.settings.get("fixed", ())
            return dict(found.texts)
        if isinstance(found, dict):
            return found
        if isinstance(found, str):
            path = starter_path(found) if found.startswith("starter:") else Path(found).expanduser()
            is_a_set = len(surfaces) == 1 and kind_of(surfaces[0]).is_set
            if laid_out := _read_layout(
                path, any_name and not (is_a_set and not _read_layout(path, False))
            ):
                return laid_out
            if not {"system", "template"}.isdisjoint(surfaces) and (chat := chat_in(path)):
                texts = read_template(chat, str(path))
                assert isinstance(texts, dict)
                return texts
        if len(surfaces) > 1:
            files = ", ".join(
                f"{surface}/" if kind_of(surface).is_set else f"{surface}.md"
                for surface in surfaces
            )
            raise InputError(
                f"one text cannot serve several surfaces. Name a folder that holds any of: {files}."
            )
        if isinstance(found, Inline):
            return {
                f"{surfaces[0]}/given" if kind_of(surfaces[0]).is_set else surfaces[0]: found.text
            }
        return read_texts(path, surfaces[0])

    def _read_one(self, source: TextSource, surface: str) -> dict[str, str]:
        if not kind_of(surface).is_set:
            check_text_key(surface)
        texts = self._read(source, [surface], kind_of(surface).is_part)
        if found_texts := members(texts, surface):
            return found_texts
        written = [text for text in texts.values() if text]
        if kind_of(surface).is_part and len(written) == 1:  # such as a chat prompt of one message
            return {surface: written[0]}
        if kind_of(surface).is_part or surface == "template":
            raise InputError(
                f'{source} holds {", ".join(texts)}, and "{surface}" takes one text. Name just one.'
            )
        return {}

    def _unmarked(self, text: str) -> str:
        self.fixed += [
            passage.strip() for passage in _FIXED.findall(text) if passage.strip() not in self.fixed
        ]
        text = _FIXED.sub(r"\1", text)
        if "<fixed>" in text or "</fixed>" in text:
            raise InputError("a <fixed> mark has no partner. Write <fixed>the passage</fixed>.")
        return text


def chat_in(path: Path) -> list[Message] | None:
    """The messages of a file that is a chat in JSON: a list of them, or an object's `messages`."""
    text = read_text(path) if path.is_file() else ""
    content = parse_json(text)
    chat = content.get("messages") if isinstance(content, dict) else content
    if chat and isinstance(chat, list) and all(map(_is_message, chat)):
        return chat
    if _OPENS_AS_CHAT.match(text):
        raise InputError(
            f"{path} looks like a chat, but is not a JSON list of messages that each have a role "
            "and a content. Look for a stray comma, a comment or a Markdown fence."
        )
    return None


def _is_message(turn: object) -> bool:
    return isinstance(turn, dict) and "role" in turn and isinstance(turn.get("content"), str | list)


def overlay(texts: Mapping[str, str], over: Mapping[str, str]) -> dict[str, str]:
    """`over` replaces whole surfaces, so one set of lenses is never mixed into another."""
    replaced = set(map(surface_of, over))
    return in_order(
        {**{key: text for key, text in texts.items() if surface_of(key) not in replaced}, **over}
    )


def _tidied(surface: str, examples: str) -> str:
    return write_examples(read_examples(examples), nearest_count(surface, examples))


def _read_layout(folder: Path, any_name: bool) -> dict[str, str]:
    """A folder laid out like `out/best`, or a promoted version."""
    if not folder.is_dir():
        return {}
    paths = {
        surface: folder / (surface if kind.is_set else f"{surface}.md")
        for surface, kind in SURFACES.items()
        if not kind.is_part
    }
    paths = {surface: path for surface, path in paths.items() if path.exists()}
    files = text_files(folder) if any_name else []
    files += text_files(folder / "tools") if (folder / "tools").is_dir() else []
    for file in files:
        if file.name == VERDICT_FILE or file.parent not in (folder, folder / "tools"):
            continue
        key = file.relative_to(folder).with_suffix("").as_posix()
        try:
            check_text_key(key)
        except InputError as error:
            raise InputError(f"{file}: {error}") from error
        if paths.setdefault(key, file) != file:
            raise InputError(f'{paths[key]} and {file} are both the text "{key}". Remove one.')
    return {
        key: text
        for surface, path in paths.items()
        for key, text in read_texts(path, surface).items()
    }

"""The texts that a config names: base, seeds, unevolved texts, the incumbent's and those to gate."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from directives.compose import paragraphs
from directives.directive import Directive
from directives.errors import InputError, did_you_mean
from directives.examples import read_examples, write_examples
from directives.files import LIBRARY, read_document, read_texts, starters
from directives.loading import load
from directives.names import is_name
from directives.store import Store
from directives.surfaces import SURFACES, in_order, kind_of, members, surface_of
from optimize.job.config import Config, Inline, TextsSource
from optimize.search.config import Seed
from optimize.state.journal import first_config

_FIXED = re.compile(r"<fixed>\n?(.*?)\n?</fixed>", re.DOTALL)


class TextReader:
    """It takes the marks off each `<fixed>passage</fixed>` that it reads, and collects the passages in `fixed`."""

    def __init__(self) -> None:
        self.fixed: list[str] = []

    def read(self, source: TextsSource, surfaces: Sequence[str], setting: str) -> dict[str, str]:
        """A plain file belongs to the one surface in `surfaces`; a folder may hold several."""
        try:
            texts = self._read(source, surfaces)
            return {
                key: self._unmarked(text) if kind_of(key).is_written else _tidied(text) for key, text in texts.items()
            }
        except InputError as error:
            raise InputError(f"{setting}: {error}") from error

    def seeds(
        self, sources: Sequence[TextsSource] | None, template: Directive, standing: Mapping[str, str]
    ) -> list[Seed]:
        """`standing` holds the base and the unevolved texts. With `sources` of None, the starter library seeds."""
        surfaces = template.surfaces
        options = {surface: _starter_seeds(surface, template, standing) for surface in surfaces}
        # Where the user's prompt alone is a way to fill a surface, it is the first seed.
        needed = [surface for surface in surfaces if not SURFACES[surface].is_standing]
        plain = {key: text for one in needed for seed in options[one][:1] for key, text in seed.texts.items()}
        found = [Seed("base", {})] if len(needed) < len(surfaces) else []
        if sources is None:
            found += chain.from_iterable(options.values())
        for source in sources or ():
            texts = {
                key: text for key, text in self.read(source, surfaces, "seeds").items() if surface_of(key) in surfaces
            }
            if not texts:
                raise InputError(f"seeds: {source} holds no text for surface={'+'.join(surfaces)}. Name another.")
            found.append(Seed(source if isinstance(source, str) else "given text", texts))
        if not found:
            raise InputError(
                f"seeds: surface={'+'.join(surfaces)} needs a text to start from. Name one, or unset seeds."
            )
        return [Seed(seed.source, overlay({**standing, **plain}, seed.texts)) for seed in found]

    def _read(self, source: TextsSource, surfaces: Sequence[str]) -> dict[str, str]:
        if isinstance(source, dict):
            return {
                key: text for one, own in source.items() for key, text in members(self._read(own, [one]), one).items()
            }
        if directive := promoted(source):
            self.fixed += directive.settings.get("fixed", ())
            return dict(directive.texts)
        if isinstance(source, str):
            path = _starter_path(source) if source.startswith("starter:") else Path(source).expanduser()
            if laid_out := _read_layout(path):
                return laid_out
        if len(surfaces) > 1:
            files = ", ".join(f"{one}/" if SURFACES[one].is_set else f"{one}.md" for one in surfaces)
            raise InputError(f"one text cannot serve several surfaces. Name a folder that holds any of: {files}.")
        if isinstance(source, Inline):
            return {f"{surfaces[0]}/given" if SURFACES[surfaces[0]].is_set else surfaces[0]: source.text}
        return read_texts(path, surfaces[0])

    def _unmarked(self, text: str) -> str:
        self.fixed += [passage.strip() for passage in _FIXED.findall(text) if passage.strip() not in self.fixed]
        text = _FIXED.sub(r"\1", text)
        if "<fixed>" in text or "</fixed>" in text:
            raise InputError("a <fixed> mark has no partner. Write <fixed>the passage</fixed>.")
        return text


def promoted(source: TextsSource | None) -> Directive | None:
    """The directive that `promoted:<name>` or `promoted:<name>@<version>` names."""
    match = re.fullmatch(r"promoted:(.*?)(?:@v?(\d+))?", source) if isinstance(source, str) else None
    return load(match[1], int(match[2]) if match[2] else None) if match else None


def pin_promoted(config: Config) -> Config:
    """Give each `promoted:<name>` its version. A run keeps those that it began with, though it promoted another."""
    before = first_config(config.out) if config.out else {}

    def pinned(source: Any, earlier: Any) -> Any:
        if isinstance(source, tuple):
            return tuple(map(pinned, source, chain(earlier if isinstance(earlier, list) else (), repeat(None))))
        if isinstance(source, dict):
            return {key: pinned(one, isinstance(earlier, dict) and earlier.get(key)) for key, one in source.items()}
        if not isinstance(source, str) or not source.startswith("promoted:") or "@" in source:
            return source
        if isinstance(earlier, str) and earlier.startswith(f"{source}@"):
            return earlier
        name = source.removeprefix("promoted:")
        version = Store().current(name) if is_name(name) else None
        return f"{source}@{version}" if version else source  # an unknown name is reported where it is read

    settings = ("base", "seeds", "texts", "current", "directive")
    return config.model_copy(update={key: pinned(getattr(config, key), before.get(key)) for key in settings})


def starter_texts(surface: str, k: int, strategy: str = "") -> dict[str, str]:
    """The default of a surface. Lenses beyond the first k would never be used."""
    kind = SURFACES[surface]
    texts = read_texts(LIBRARY / surface if kind.is_set else _starters(surface, strategy)[0], surface)
    return dict(list(texts.items())[:k]) if kind.place == "lens" else texts


def overlay(texts: Mapping[str, str], over: Mapping[str, str]) -> dict[str, str]:
    """`over` replaces whole surfaces, so one set of lenses is never mixed into another."""
    replaced = set(map(surface_of, over))
    return in_order({**{key: text for key, text in texts.items() if surface_of(key) not in replaced}, **over})


def _tidied(examples: str) -> str:
    return write_examples(read_examples(examples))


def _starters(surface: str, strategy: str) -> list[Path]:
    """A research driver has texts of its own."""
    return [path for path in starters("research") if path.stem == f"{strategy}-{surface}"] or starters(surface)


def _starter_seeds(surface: str, template: Directive, standing: Mapping[str, str]) -> list[Seed]:
    """A starter is general advice, so it is added to the user's prompt and does not replace it."""
    paths = _starters(surface, template.strategy)
    if paths and SURFACES[surface].is_set:
        return [Seed(f"starter:{surface}", starter_texts(surface, template.k))]
    named = {f"starter:{path.parent.name}/{read_document(path).name}": read_document(path).body for path in paths}
    return [Seed(name, {surface: paragraphs(standing.get(surface, ""), text)}) for name, text in named.items()]


def _starter_path(source: str) -> Path:
    known = {f"starter:{path.parent.name}/{read_document(path).name}": path for path in sorted(LIBRARY.glob("*/*.md"))}
    known |= {f"starter:{surface}": LIBRARY / surface for surface, kind in SURFACES.items() if kind.is_set}
    if source not in known:
        raise InputError(f'there is no "{source}".{did_you_mean(source, known)} These exist: {", ".join(known)}.')
    return known[source]


def _read_layout(folder: Path) -> dict[str, str]:
    """A folder laid out like `out/best`, or a promoted version."""
    paths = {surface: folder / (surface if kind.is_set else f"{surface}.md") for surface, kind in SURFACES.items()}
    return {key: text for one, path in paths.items() if path.exists() for key, text in read_texts(path, one).items()}

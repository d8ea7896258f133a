"""The texts of the starter library, as defaults and as seeds."""

from collections.abc import Mapping
from pathlib import Path

from directives.compose import paragraphs
from directives.directive import Directive
from directives.errors import InputError, did_you_mean
from directives.files import LIBRARY, read_document, read_texts, starters
from directives.surfaces import SURFACES
from optimize.search.config import Seed

RESTART = "restart"


def starter_texts(surface: str, k: int, strategy: str = "") -> dict[str, str]:
    """The default of a surface. Lenses beyond the first k would never be used."""
    kind = SURFACES[surface]
    if strategy == RESTART and surface == "refine":
        return {}  # the check's feedback says all that a general text could
    texts = read_texts(
        LIBRARY / surface if kind.is_set else _starters(surface, strategy)[0], surface
    )
    return dict(list(texts.items())[:k]) if kind.place == "lens" else texts


def _starters(surface: str, strategy: str) -> list[Path]:
    """A research driver has texts of its own, and so has a restart, which has no answer to mend."""
    if strategy == RESTART and surface == "refine":
        return starters(RESTART)
    return [
        path for path in starters("research") if path.stem == f"{strategy}-{surface}"
    ] or starters(surface)


def starter_seeds(surface: str, template: Directive, standing: Mapping[str, str]) -> list[Seed]:
    """The seeds from the starter library.

    A starter is general advice, so it is added to the user's prompt and does not replace it.
    """
    paths = _starters(surface, template.strategy)
    if paths and SURFACES[surface].is_set:
        return [Seed(f"starter:{surface}", starter_texts(surface, template.k))]
    named = {
        f"starter:{path.parent.name}/{read_document(path).name}": read_document(path).body
        for path in paths
    }
    return [
        Seed(name, {surface: paragraphs(standing.get(surface, ""), text)})
        for name, text in named.items()
    ]


def starter_path(source: str) -> Path:
    known = {
        f"starter:{path.parent.name}/{read_document(path).name}": path
        for path in sorted(LIBRARY.glob("*/*.md"))
    }
    known |= {
        f"starter:{surface}": LIBRARY / surface for surface, kind in SURFACES.items() if kind.is_set
    }
    if source not in known:
        raise InputError(
            f'there is no "{source}".{did_you_mean(source, known)} These exist: {", ".join(known)}.'
        )
    return known[source]

"""The one table of surfaces: the kinds of text that can evolve. To add one is to add an entry."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from directives.errors import did_you_mean

# In the system message of every attempt, as turns before its task, before one attempt's system message, or
# between attempts.
Place = Literal["system", "turns", "lens", "retry"]


@dataclass(frozen=True)
class Surface:
    """`role` tells a reflector what the text is. Its starter texts are in the library, in a folder of its name."""

    role: str
    place: Place
    strategy: str | None = None  # the one that it implies
    is_set: bool = False  # of texts with the keys <surface>/<name>
    heading: str = ""  # with one, each text has front matter, and goes under this heading and its name
    edits: Mapping[str, int] = field(default_factory=lambda: {"rewrite": 1})  # how often each is tried
    guards: tuple[str, ...] = ("placeholder", "too long", "fixed", "copied")

    @property
    def is_standing(self) -> bool:
        """Whether every attempt gets it, under any strategy."""
        return self.place in ("system", "turns")

    @property
    def is_written(self) -> bool:
        """Whether it is wording, which a reflector writes and columns fill. Examples are chosen, and stay literal."""
        return self.place != "turns"


# In the order in which texts are kept and composed. Fingerprints depend on it, so a new surface goes last.
SURFACES = {
    "system": Surface("the system prompt of an AI worker", "system"),
    "refine": Surface("what an AI worker is told after an attempt, to make its next attempt better", "retry", "refine"),
    "analyst": Surface(
        "the prompt of an analyst who reads an AI worker's attempt and tells it how to do better", "retry", "refine"
    ),
    "lenses": Surface(
        "one of several lenses. Each goes before an AI worker's prompt for one attempt, and the best attempt is kept, "
        "so a lens is worth only what it solves that the others miss",
        "lens",
        "diverse",
        is_set=True,
    ),
    "skills": Surface(
        "a skill in an AI worker's prompt: front matter with a name and a description, then the advice",
        "system",
        is_set=True,
        heading="Skill",
        edits={"rewrite": 4, "add": 2, "distil": 1, "drop": 2},
    ),
    "examples": Surface(
        "worked examples, which the worker sees as earlier turns of its chat",
        "turns",
        edits={"add": 5, "swap": 3, "drop": 1, "reorder": 1},
        guards=(),
    ),
}


def surface_of(key: str) -> str:
    return key.partition("/")[0]


def kind_of(key: str) -> Surface:
    return SURFACES[surface_of(key)]


def members(texts: Mapping[str, str], surface: str) -> dict[str, str]:
    """The texts on one surface, in order."""
    return {key: text for key, text in texts.items() if surface_of(key) == surface}


def wording(texts: Mapping[str, str]) -> list[str]:
    return [text for key, text in texts.items() if kind_of(key).is_written]


def in_order(texts: Mapping[str, str]) -> dict[str, str]:
    return dict(sorted(texts.items(), key=lambda item: list(SURFACES).index(surface_of(item[0]))))


def placed(place: Place) -> list[str]:
    return [name for name, surface in SURFACES.items() if surface.place == place]


def check_surface(name: str) -> str:
    if name not in SURFACES:
        raise ValueError(f'there is no surface "{name}".{did_you_mean(name, SURFACES)} Use {", ".join(SURFACES)}')
    return name

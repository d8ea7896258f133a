"""The one table of surfaces: the kinds of text that can evolve. To add one is to add an entry."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# In the system message of every attempt, as turns before its task, as the task's own message,
# before one attempt's system message, between attempts, in a tool's schema, or wherever an agent
# puts it.
Place = Literal["system", "turns", "user", "lens", "retry", "tool", "step"]


@dataclass(frozen=True)
class Surface:
    """A kind of text that can evolve.

    `role` tells a reflector what the text is. Its starter texts are in the library, in a folder of
    its name.
    """

    role: str
    place: Place
    strategy: str | None = None  # the one that it implies
    is_set: bool = False  # of texts with the keys <surface>/<name>
    # With one, each text has front matter, and goes under this heading and its name.
    heading: str = ""
    # How often each is tried.
    edits: Mapping[str, int] = field(default_factory=lambda: {"rewrite": 1})
    guards: tuple[str, ...] = ("placeholder", "too long", "fixed", "copied")
    waits_for_retry: bool = False  # examples that a first attempt is not shown

    @property
    def is_standing(self) -> bool:
        """Whether every attempt gets it, under any strategy."""
        return self.place != "lens" and not self.needs_retry

    @property
    def needs_retry(self) -> bool:
        """Whether it acts only on attempts 2 and later."""
        return self.place == "retry" or self.waits_for_retry

    @property
    def is_written(self) -> bool:
        """Whether it is wording, which a reflector writes. Examples are chosen."""
        return self.place != "turns"

    @property
    def is_part(self) -> bool:
        """Whether it is one of a pipeline's own parts, under a name that its user chose."""
        return self.place in ("step", "tool")

    @property
    def is_filled(self) -> bool:
        """Whether columns fill its `{{braces}}`.

        A pipeline gets its parts as they are, here as in production.
        """
        return self.is_written and not self.is_part


# In the order in which texts are kept and composed.
# Fingerprints depend on it, so a new surface goes last.
SURFACES = {
    "system": Surface("the system prompt of an AI worker", "system"),
    "refine": Surface(
        "what an AI worker is told after an attempt, to make its next attempt better",
        "retry",
        "refine",
    ),
    "analyst": Surface(
        "the prompt of an analyst who reads an AI worker's attempt and tells it how to do better",
        "retry",
        "refine",
    ),
    "lenses": Surface(
        "one of several lenses. "
        "Each goes before an AI worker's prompt for one attempt, and the best attempt is kept, "
        "so a lens is worth only what it solves that the others miss",
        "lens",
        "diverse",
        is_set=True,
    ),
    "skills": Surface(
        "a skill in an AI worker's prompt: front matter with a name and a "
        "description, then the advice",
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
    "template": Surface(
        "the template of the message that gives an AI worker its task. "
        "Each {{name}} is filled from the task",
        "user",
    ),
    "tools": Surface(
        "the description of a tool, from which a model decides when and how to call it", "tool"
    ),
    "nearest": Surface(
        "worked examples, of which the worker sees the few most like its task",
        "turns",
        edits={"add": 2, "drop": 2, "prune": 1},
        guards=(),
    ),
    "refine_examples": Surface(
        "worked examples, which the worker sees only on a retry",
        "turns",
        "restart",
        edits={"add": 3, "swap": 1, "drop": 2, "prune": 1},
        guards=(),
        waits_for_retry=True,
    ),
}
# Any other name is one of these.
STEP = Surface(
    "the prompt of one step in a pipeline of model calls",
    "step",
    guards=("placeholder", "format", "too long", "fixed", "copied"),
)


def surface_of(key: str) -> str:
    """A set evolves and is replaced as a whole. Each `tools/<name>` is a surface of its own."""
    return key.partition("/")[0] if kind_of(key).is_set else key


def kind_of(key: str) -> Surface:
    return SURFACES.get(key.partition("/")[0], STEP)


def members(texts: Mapping[str, str], surface: str) -> dict[str, str]:
    """The texts on one surface, in order."""
    return {key: text for key, text in texts.items() if surface_of(key) == surface}


def parts(texts: Mapping[str, str]) -> dict[str, str]:
    """A pipeline's prompts and tool descriptions."""
    return {key: text for key, text in texts.items() if kind_of(key).is_part}


def wording(texts: Mapping[str, str]) -> list[str]:
    return [text for key, text in texts.items() if kind_of(key).is_written]


def in_order(texts: Mapping[str, str]) -> dict[str, str]:
    """Put texts in a fixed order.

    A set keeps its own order. Parts go by name, so that a dict and a folder give the same
    directive.
    """
    kinds = [*SURFACES.values(), STEP]
    return {
        key: texts[key]
        for key in sorted(texts, key=lambda key: (kinds.index(kind_of(key)), surface_of(key)))
    }


def retry_surfaces() -> list[str]:
    return [name for name, surface in SURFACES.items() if surface.needs_retry]


def placed(place: Place) -> list[str]:
    return [name for name, surface in SURFACES.items() if surface.place == place]

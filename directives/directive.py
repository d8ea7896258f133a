"""A directive: texts, with all else that is needed to run them as they were measured."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from directives.digest import digest
from directives.errors import InputError
from directives.surfaces import SURFACES, surface_of

Selector = Literal["check", "vote", "check_vote"]

_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,126}[A-Za-z0-9])?")


@dataclass(frozen=True)
class Directive:
    """`texts` maps each surface, such as `system`, or each member of a set, such as `skills/<name>`, to a string.

    `settings` holds the config of the `model`, `analyst`, `check` and `worker`, and never a key.
    """

    name: str
    texts: Mapping[str, str]
    surfaces: tuple[str, ...] = ("system",)
    strategy: str = "sample"
    k: int = 1
    selector: Selector = "check"
    normalizer: str = "text"
    labels: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    version: int | None = None
    evidence: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_name(self.name)
        for key in self.texts:
            check_text_key(key)

    @property
    def evolved(self) -> dict[str, str]:
        """The texts on the surfaces that were evolved."""
        return {key: text for key, text in self.texts.items() if surface_of(key) in self.surfaces}

    @property
    def text(self) -> str:
        """The one evolved text."""
        evolved = self.evolved
        if len(evolved) > 1:
            raise InputError(f'"{self.name}" has several evolved texts ({", ".join(evolved)}). Pick one from .texts.')
        return next(iter(evolved.values()), "")

    @property
    def fingerprint(self) -> str:
        """Equal for two directives that behave alike, whatever their names, versions and evidence."""
        texts = [(key, text) for key, text in self.texts.items() if text]
        return digest(texts, self.strategy, self.k, self.selector, self.normalizer, self.labels, self.temperature)

    @property
    def temperature(self) -> float | None:
        return self.settings.get("model", {}).get("temperature")  # type: ignore[no-any-return]


def members(texts: Mapping[str, str], surface: str) -> dict[str, str]:
    """The texts on one surface, in order."""
    return {key: text for key, text in texts.items() if surface_of(key) == surface}


def is_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None and ".." not in name


def check_name(name: str) -> str:
    """Names become folders and files, so none may hold a separator."""
    if not is_name(name):
        raise InputError(
            f"{name!r} cannot be a name. Use up to 128 letters, digits, dots, dashes and underscores, "
            "with a letter or digit at each end."
        )
    return name


def to_name(words: str) -> str:
    """The nearest valid name to any text."""
    return re.sub(r"\.{2,}", ".", re.sub(r"[^A-Za-z0-9._-]+", "-", words))[:64].strip("._-") or "unnamed"


def check_text_key(key: str) -> None:
    surface, _, member = key.partition("/")
    if surface not in SURFACES or not (is_name(member) if SURFACES[surface].is_set else key == surface):
        known = ", ".join(f"{name}/<name>" if kind.is_set else name for name, kind in SURFACES.items())
        raise InputError(f"{key!r} cannot name a text. Use one of: {known}.")

"""A directive: texts, with all else that is needed to run them as they were measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from directives.compose import Message, compose_opening, lens_for
from directives.digest import digest
from directives.errors import InputError
from directives.names import check_name, is_name
from directives.surfaces import SURFACES, members, surface_of

Selector = Literal["check", "vote", "check_vote"]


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
            keys = ", ".join(evolved)
            raise InputError(
                f'"{self.name}" has several evolved texts ({keys}). Pick one from .texts, or use .messages(prompt).'
            )
        return next(iter(evolved.values()), "")

    def messages(
        self, prompt: str | Sequence[Message], fields: Mapping[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        """The chat messages of a first attempt at `prompt`, as measured. `fields` fill each `{{column}}`."""
        task = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        if not any(message.get("role") == "user" for message in task):
            raise InputError('messages() takes a string, or a list of chat messages with a "user" among them.')
        lenses = list(members(self.texts, "lenses").values())
        opening = compose_opening(self.texts, task, fields or {}, lens_for(lenses, 0) if lenses else "")
        return [dict(message) for message in opening]

    @property
    def fingerprint(self) -> str:
        """Equal for two directives that behave alike, whatever their names, versions and evidence."""
        texts = [(key, text) for key, text in self.texts.items() if text]
        return digest(texts, self.strategy, self.k, self.selector, self.normalizer, self.labels, self.temperature)

    @property
    def temperature(self) -> float | None:
        return self.settings.get("model", {}).get("temperature")  # type: ignore[no-any-return]


def check_text_key(key: str) -> None:
    surface, _, member = key.partition("/")
    if surface not in SURFACES or not (is_name(member) if SURFACES[surface].is_set else key == surface):
        known = ", ".join(f"{name}/<name>" if kind.is_set else name for name, kind in SURFACES.items())
        raise InputError(f"{key!r} cannot name a text. Use one of: {known}.")

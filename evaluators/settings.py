"""The base of every config section, and the field types that sections share."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

# Stored hashes hold these settings even at their defaults.
# Never add to this.
_ALWAYS_HASHED = {
    "ModelConfig": "provider name base_url temperature max_tokens context price params",
    "Budget": "calls tokens usd",
    "SearchConfig": "max_calls batch failures max_chars patience",
    "GateConfig": "enabled min_lift max_attempts repeats",
    "StudySettings": (
        "rule models budgets budget_of exclude min_families wanted_lift min_reduction "
        "pass_score max_score_drop steer pilot"
    ),
    "PilotSettings": "families budget min_lift max_baseline max_failures",
}


class Settings(BaseModel):
    """Immutable, and strict about unknown keys so that a typo is never ignored."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    def hashed(self, exclude: set[str] | None = None) -> dict[str, Any]:
        """The settings to hash.

        A setting at its default is left out, so a new setting moves no old hash.
        """
        always = {
            name
            for kind in type(self).__mro__
            for name in _ALWAYS_HASHED.get(kind.__name__, "").split()
        }
        dumped = self.model_dump(mode="json", exclude=exclude, include=always)
        dumped |= self.model_dump(mode="json", exclude=exclude, exclude_defaults=True)
        return dumped | {
            name: section.hashed()
            for name, section in self
            if name in dumped and isinstance(section, Settings)
        }


def one_or_many(given: Any) -> Any:
    return (given,) if isinstance(given, str | int | os.PathLike) else given


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        deeper = isinstance(value, Mapping) and "schema" not in key
        flat |= flatten(value, f"{prefix}{key}.") if deeper else {f"{prefix}{key}": value}
    return flat


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression ({error})") from error
    return pattern


Names = Annotated[tuple[str, ...], BeforeValidator(one_or_many)]
Pattern = Annotated[str, AfterValidator(_compiles)]

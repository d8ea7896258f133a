"""The `gate` section of a config."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from evaluators.measure.controls import MAX_ATTEMPTS
from evaluators.settings import Settings, one_or_many

# These keys change what follows from a verdict, not the verdict, so a look's id omits them.
BESIDE_THE_QUESTION = {"enabled", "require", "promote"}

Movable = Literal["model", "check", "worker", "best"]


def _protected(given: Any) -> Any:
    if isinstance(given, Mapping):
        return [
            f"{column}:{value}" for column, values in given.items() for value in one_or_many(values)
        ]
    if isinstance(given, bool):
        return ["classes"] if given else []
    return one_or_many(given)


class GateConfig(Settings):
    enabled: bool = True
    require: bool = False  # exit 3 unless the text passes
    promote: bool = True  # if false, a text that passes is recorded as proven, and not put in use
    goal: Literal["better", "cheaper"] = "better"
    min_lift: float = Field(0.0, ge=0, lt=1)
    margin: float = Field(0.05, gt=0, le=0.5)  # the loss that still counts as no worse
    min_saving: float = Field(0.2, ge=0, lt=1)
    protect: Annotated[tuple[str, ...], BeforeValidator(_protected)] = ()
    max_attempts: int = Field(MAX_ATTEMPTS, ge=1)
    # Of each test task. They are averaged, not counted.
    repeats: PositiveInt | Literal["auto"] = "auto"
    labels: PositiveInt | None = None  # the most that a person is asked for
    # What a promoted version can no longer run with, and takes from this job instead.
    moved: Annotated[tuple[Movable, ...], BeforeValidator(one_or_many)] = ()

    @property
    def fixed_repeats(self) -> int:
        return 1 if self.repeats == "auto" else self.repeats

    def hashed(self, exclude: set[str] | None = None) -> dict[str, Any]:
        """Stored looks have ids in which `auto` stands as one repeat."""
        return super().hashed(exclude) | {"repeats": self.fixed_repeats}

"""Strategies by name, and playing one on a task."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import overload

from directives.errors import BeatblindError, InputError
from directives.surfaces import SURFACES, retry_surfaces
from evaluators.scoring.functions import UserCodeError, describe, load_function
from evaluators.strategies.run import Run, Work

Play = Callable[[Run], Awaitable[None]]

# A directive stores its strategy by name, so a name must lead back to the function in any process
# that defines it.
DEFINED: dict[str, "Strategy"] = {}


@dataclass(frozen=True)
class Strategy:
    """A way to spend k attempts on a task.

    `uses` lists the surfaces that it needs beside `system`. A run that sets none takes the starter
    texts.

    `if_idle` is said after its name when it steered no attempt.
    """

    name: str
    function: Play
    uses: tuple[str, ...]
    if_idle: str = ""

    @property
    def is_built_in(self) -> bool:
        return self.function.__module__.startswith("evaluators.")

    @property
    def shows(self) -> frozenset[str]:
        """The surfaces that it puts before a model. Whatever refines may also ask the analyst."""
        standing = (name for name, surface in SURFACES.items() if surface.is_standing)
        return frozenset(
            {*standing, *self.uses, *(retry_surfaces() if "refine" in self.uses else ())}
        )

    async def play(self, run: Run) -> Work:
        try:
            return await run._play(self.function, self.shows)
        except (BeatblindError, OSError):
            raise
        except Exception as error:
            raise UserCodeError(
                f'The strategy "{self.name}", on task {run.task.id}, raised {describe(error)}. '
                "Fix it and run again."
            ) from error


@overload
def strategy(function: Play, /) -> Strategy: ...
@overload
def strategy(*, uses: tuple[str, ...], if_idle: str = "") -> Callable[[Play], Strategy]: ...
def strategy(
    function: Play | None = None,
    /,
    *,
    uses: tuple[str, ...] = ("refine", "analyst"),
    if_idle: str = "",
) -> Strategy | Callable[[Play], Strategy]:
    """Make `async def name(run: Run)` a strategy, known by its function's name."""

    def define(function: Play) -> Strategy:
        name = getattr(function, "__name__", repr(function))
        if not inspect.iscoroutinefunction(function):
            raise InputError(
                f'The strategy "{name}" must await its shots. Define it with `async def`.'
            )
        load_function(function, f'The strategy "{name}"', "run")
        if unknown := [surface for surface in uses if surface not in SURFACES]:
            raise InputError(
                f'The strategy "{name}" uses "{unknown[0]}". Give a tuple of {tuple(SURFACES)}.'
            )
        if name in DEFINED and DEFINED[name].is_built_in:
            raise InputError(f'"{name}" is a built-in strategy. Give yours another name.')
        DEFINED[name] = Strategy(name, function, uses, if_idle)
        return DEFINED[name]

    return define(function) if function else define


def idle_warning(name: str) -> str:
    """Empty for a strategy that this process does not know, which a corpus may name."""
    return DEFINED[name].if_idle if name in DEFINED else ""

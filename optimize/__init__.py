"""Deciding: search for better texts, gate the finalist, and promote it only if it wins."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from optimize.api import Result, run

__all__ = ["Result", "run"]


def __getattr__(name: str) -> object:
    # Late, so that `beatblind --help` does not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from optimize import api

    return getattr(api, name)

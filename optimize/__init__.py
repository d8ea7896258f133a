"""Deciding: search for better texts, gate the finalist, and promote it only if it wins."""

from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from optimize.api import Result, audit, label, run
    from optimize.mlflow_optimizer import BeatblindOptimizer

__all__ = ["BeatblindOptimizer", "Result", "audit", "label", "run"]


def _require_ours(package: str, module: str) -> None:
    """`evaluators.clashes` cannot be reached when a user's module has taken that package's name."""
    spec = find_spec(package)
    folders = list(spec.submodule_search_locations or ()) if spec else []
    if spec and not PathFinder.find_spec(module, folders):
        raise ImportError(
            f'{spec.origin or folders[0]} hides beatblind\'s package "{package}". Rename it.'
        )


_require_ours("directives", "compose")
_require_ours("evaluators", "blocking")


def __getattr__(name: str) -> object:
    # Late, so that `beatblind --help` does not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(
        import_module(
            "optimize.mlflow_optimizer" if name == "BeatblindOptimizer" else "optimize.api"
        ),
        name,
    )

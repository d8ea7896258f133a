"""Explains clashes between the names of beatblind's packages and of a user's own modules.

The names are common, and Python can import only one module of a name.
"""

import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

# Each package, and a module by which it is known.
PACKAGES = {"directives": "compose", "evaluators": "blocking", "optimize": "execute"}


def hidden_by_ours(*names: str) -> str:
    """A sentence, with a leading space, for each user's module that our packages hide."""
    folders = dict.fromkeys(str(Path(folder).absolute()) for folder in (".", *sys.path))
    specs = [
        PathFinder.find_spec(name, [folder])
        for name in names
        if name in PACKAGES
        for folder in folders
    ]
    return "".join(
        f" Your {_place(spec)} cannot be imported, because beatblind has a package of that name. "
        "Rename it."
        for spec in specs
        if spec and not _is_ours(spec) and (spec.origin or any(Path(_place(spec)).glob("*.py")))
    )


def _is_ours(spec: ModuleSpec) -> bool:
    return bool(
        PathFinder.find_spec(PACKAGES[spec.name], list(spec.submodule_search_locations or ()))
    )


def _place(spec: ModuleSpec) -> str:
    return next(iter(spec.submodule_search_locations or ()), str(spec.origin))


def _hiding_ours(name: str) -> str:
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    return (
        f'{_place(spec)} hides beatblind\'s package "{name}". Rename it.'
        if spec and not _is_ours(spec)
        else ""
    )


if _clash := _hiding_ours("directives"):
    raise ImportError(_clash)
if _clash := _hiding_ours("optimize"):
    # A program that only runs directives does not need that package.
    warnings.warn(_clash, stacklevel=1)

"""Names a user's agent, environment or tool for storage, and detects changes in its code."""

import dis
import inspect
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath

from directives.digest import digest
from evaluators.scoring.functions import load_object, reference_to, source_digest

_MOST_STEPS = 5  # from a function to a helper, to an SDK's method, to its resource, to its client
_LIBRARIES = {"site-packages", "dist-packages"}


def stored_reference(given: object) -> str:
    """The name under which code is stored in a directive.

    It is `module:name` if that leads back to `given`. Otherwise it is the same in angle brackets,
    which nothing will load.
    """
    reference = reference_to(given)
    if isinstance(given, str):
        return reference
    module, _, name = reference.partition(":")
    return reference if getattr(sys.modules.get(module), name, None) is given else f"<{reference}>"


def short_name(given: object) -> str:
    return reference_to(given).rpartition(":")[2].rpartition(".")[2]


def code_digest(given: object) -> str:
    """Hash the source, and the plain values that the code was made with.

    The values tell apart two agents from one factory.
    """
    found = load_object(given, "worker") if isinstance(given, str) else given
    owner = getattr(found, "__self__", found)
    values = {} if inspect.isclass(owner) else dict(getattr(owner, "__dict__", {}))
    if inspect.isfunction(found):
        values |= {f"default {at}": value for at, value in enumerate(found.__defaults__ or ())}
        values |= inspect.getclosurevars(found).nonlocals
    counters = _assigned(
        [found, *(method for name, method in vars(type(owner)).items() if name != "__init__")]
    )
    plain = [
        value
        for name, value in values.items()
        if isinstance(value, str | int | float) and name not in counters
    ]
    return digest(source_digest(given), plain)[:16]


def source_around(function: object) -> str:
    """The whole file, or notebook cell, that defines it."""
    while isinstance(function, partial):
        function = function.func
    with suppress(OSError, TypeError):
        definition = function if inspect.isroutine(function) else type(function)
        return "".join(inspect.findsource(inspect.unwrap(definition))[0])
    return ""


def addresses(given: object) -> list[str]:
    """The URLs in a function's variables and clients.

    Those that it sets as it runs are left out, since they would change.
    """
    found = load_object(given, "worker") if isinstance(given, str) else given
    return sorted(set(_addresses(found, _MOST_STEPS)))


def _addresses(value: object, steps: int) -> Iterator[str]:
    if isinstance(value, str):
        yield from [value] if value.startswith(("http://", "https://")) else []
    elif steps and not (inspect.ismodule(value) or inspect.isclass(value)):
        if inspect.getattr_static(value, "base_url", None):
            yield str(value.base_url)  # type: ignore[attr-defined]
        else:
            yield from (
                url for member in _within_reach(value) for url in _addresses(member, steps - 1)
            )


def _within_reach(value: object) -> Iterable[object]:
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [value.__self__]
    if not inspect.isfunction(value):
        changing = _assigned(
            method for name, method in vars(type(value)).items() if name != "__init__"
        )
        held = getattr(value, "__dict__", {}).items()
        return [
            member
            for name, member in held
            if ("client" in name or "url" in name) and name not in changing
        ]
    if _LIBRARIES.isdisjoint(PurePath(value.__code__.co_filename).parts):
        with suppress(ValueError):  # a variable around it has no value yet
            outer = inspect.getclosurevars(value)
            siblings = [
                sibling for sibling in value.__globals__.values() if inspect.isfunction(sibling)
            ]
            module_functions = [
                value,
                *(sibling for sibling in siblings if sibling.__globals__ is value.__globals__),
            ]
            changing = _assigned(module_functions, ("STORE_GLOBAL",)) | _assigned(
                [value], ("STORE_DEREF",)
            )
            named = {**outer.globals, **outer.nonlocals}
            return [
                *(variable for name, variable in named.items() if name not in changing),
                *(value.__defaults__ or ()),
            ]
    return []


def _assigned(
    functions: Iterable[object], storing: Collection[str] = ("STORE_ATTR", "STORE_DEREF")
) -> set[str]:
    """The attributes and outer variables that the code changes as it runs."""
    steps = (
        step
        for function in functions
        if inspect.isfunction(function)
        for step in dis.get_instructions(function)
    )
    return {step.argval for step in steps if step.opname in storing}

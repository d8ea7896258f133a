"""A user's agent, environment or tool: how it is named in a stored directive, and how a change in it is noticed."""

import dis
import inspect
import sys
from collections.abc import Iterable

from directives.digest import digest
from evaluators.scoring.functions import load_object, reference_to, source_digest


def stored_reference(given: object) -> str:
    """`module:name` if that leads back to `given`, and else the same in angle brackets, which nothing will load."""
    reference = reference_to(given)
    if isinstance(given, str):
        return reference
    module, _, name = reference.partition(":")
    return reference if getattr(sys.modules.get(module), name, None) is given else f"<{reference}>"


def short_name(given: object) -> str:
    return reference_to(given).rpartition(":")[2].rpartition(".")[2]


def code_digest(given: object) -> str:
    """Of the source, and of the plain values that it was made with: two agents from one factory are not the same."""
    found = load_object(given, "worker") if isinstance(given, str) else given
    owner = getattr(found, "__self__", found)
    values = {} if inspect.isclass(owner) else dict(getattr(owner, "__dict__", {}))
    if inspect.isfunction(found):
        values |= {f"default {at}": value for at, value in enumerate(found.__defaults__ or ())}
        values |= inspect.getclosurevars(found).nonlocals
    counters = _assigned([found, *(method for name, method in vars(type(owner)).items() if name != "__init__")])
    plain = [value for name, value in values.items() if isinstance(value, str | int | float) and name not in counters]
    return digest(source_digest(given), plain)[:16]


def _assigned(functions: Iterable[object]) -> set[str]:
    """The attributes and outer variables that the code changes as it runs."""
    steps = (step for one in functions if inspect.isfunction(one) for step in dis.get_instructions(one))
    return {step.argval for step in steps if step.opname in ("STORE_ATTR", "STORE_DEREF")}

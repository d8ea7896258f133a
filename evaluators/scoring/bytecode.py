"""Which names a function's code reads, and which it changes as it runs."""

import dis
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

_LOCAL = "<local>"
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD"}
_MUTATORS = {
    *("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "put"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear", "subtract", "write"),
}


@dataclass(frozen=True, slots=True)
class Names:
    """The names that a piece of code uses.

    `changed` holds each `variable` and `.attribute` that it assigns, or fills as a list.
    """

    globals: frozenset[str]
    attributes: frozenset[str]
    changed: frozenset[str]


@lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    read = set[str]()
    attributes = set[str]()
    changed = set[str]()
    for block in blocks_of(code):
        # The steps of `self.calls[key] = 1` all begin at one place in the source.
        loaded_at: dict[tuple[int | None, int | None], str] = {}
        for step in dis.get_instructions(block):
            where = step.positions or dis.Positions()
            start = (where.lineno, where.col_offset)
            name = step.argval
            is_attribute = step.opname in _ATTRIBUTE_LOADS
            is_nonlocal = step.opname == "STORE_DEREF" and name in code.co_freevars
            if step.opname == "STORE_GLOBAL" or is_nonlocal:
                changed.add(name)
            elif step.opname == "STORE_ATTR" and loaded_at.get(start) != _LOCAL:
                changed.add(f".{name}")
            elif step.opname == "STORE_SUBSCR" or (is_attribute and name in _MUTATORS):
                changed.add(loaded_at.get(start, _LOCAL))

            if is_attribute:
                attributes.add(name)
                loaded_at[start] = f".{name}"
            elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                loaded_at[start] = name
            elif step.opname == "LOAD_FAST" and name != "self":
                loaded_at[start] = _LOCAL
            if step.opname == "LOAD_GLOBAL":
                read.add(name)
    return Names(frozenset(read), frozenset(attributes), frozenset(changed - {_LOCAL}))


def blocks_of(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from blocks_of(constant)

"""Where things go in the report's charts. The templates draw them, so that all text is escaped in one place."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

Point = tuple[float, float]
TICKS = 5
TREE_ROW, TREE_COLUMN = 30, 104


@dataclass(frozen=True)
class Axis:
    """Maps values to the pixels from `start` to `end`."""

    low: float
    high: float
    step: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        digits = max(0, -math.floor(math.log10(self.step) + 1e-9))
        steps = range(round(self.low / self.step), round(self.high / self.step) + 1)
        return [(self(at * self.step), f"{at * self.step:,.{digits}f}") for at in steps]


def axis(values: Iterable[float], start: float, end: float, least_span: float = 0.0) -> Axis:
    """From one round number to another, around all of `values`."""
    low, high = min(values := list(values)), max(values)
    span = max(high - low, least_span) or abs(high) or 1.0
    power = 10.0 ** math.floor(math.log10(span / TICKS))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * (TICKS + 1) >= span)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:
        first, last = (first - 1, last) if first else (first, last + 1)
    return Axis(first * step, last * step, step, start, end)


def tree(parents: Mapping[str, Sequence[str]]) -> dict[str, Point]:
    """A column for each generation. A first child shares its parent's row. Parents come before their children."""
    children: dict[str | None, list[str]] = {}
    depths: dict[str, int] = {}
    for name, own in parents.items():
        children.setdefault(own[0] if own else None, []).append(name)
        depths[name] = 1 + max((depths[parent] for parent in own), default=-1)
    places, row, waiting = {}, 0, children.get(None, [])[::-1]
    while waiting:
        name = waiting.pop()
        places[name] = (float(depths[name] * TREE_COLUMN), float(row * TREE_ROW))
        waiting += children.get(name, [])[::-1]
        row += name not in children
    return places

"""Where things go in the report's charts. The templates draw them, and so escape all their text."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

Point = tuple[float, float]
TICKS = 5
TREE_ROW = 42
TREE_COLUMN = 56


@dataclass(frozen=True)
class Axis:
    """Maps values to the positions from `start` to `end`. Labels show each value times `scale`."""

    low: float
    high: float
    step: float
    start: float
    end: float
    scale: float = 1

    def __call__(self, value: float) -> float:
        return round(
            self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1
        )

    @property
    def ticks(self) -> list[tuple[float, str]]:
        digits = max(0, -math.floor(math.log10(self.step * self.scale) + 1e-9))
        steps = range(round(self.low / self.step), round(self.high / self.step) + 1)
        return [
            (self(at * self.step), f"{at * self.step * self.scale:,.{digits}f}") for at in steps
        ]


def axis(
    values: Iterable[float], start: float, end: float, least_span: float = 0.0, scale: float = 1
) -> Axis:
    """From one round number to another, around all of `values`."""
    low, high = min(values := list(values)), max(values)
    span = max(high - low, least_span) or abs(high) or 1.0
    power = 10.0 ** math.floor(math.log10(span / TICKS))
    step = next(
        power * factor for factor in (1, 2, 5, 10, 20) if power * factor * (TICKS + 1) >= span
    )
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:
        first, last = (first - 1, last) if first else (first, last + 1)
    return Axis(low=first * step, high=last * step, step=step, start=start, end=end, scale=scale)


def tree(parents: Mapping[str, Sequence[str]], first: Container[str] = ()) -> dict[str, Point]:
    """A column for each generation, with the line of those in `first` on top.

    Parents must come before their children.
    A line of eldest children shares one row: the highest that is free in all of its columns.
    """
    depths: dict[str, int] = {}
    for name, its_parents in parents.items():
        depths[name] = 1 + max((depths[parent] for parent in its_parents), default=-1)
    children: defaultdict[str | None, list[str]] = defaultdict(list)
    for name in sorted(parents, key=lambda name: name not in first):
        children[next(iter(parents[name]), None)].append(name)
    places: dict[str, Point] = {}
    free: defaultdict[int, int] = defaultdict(int)
    waiting = children[None][::-1]
    while waiting:
        line = [waiting.pop()]
        while children[line[-1]]:
            eldest, *younger = children[line[-1]]
            waiting += reversed(younger)
            line.append(eldest)
        start = depths[parents[line[0]][0]] + 1 if parents[line[0]] else 0
        columns = range(start, depths[line[-1]] + 1)
        row = max(free[column] for column in columns)
        free.update(dict.fromkeys(columns, row + 1))
        places |= {name: (depths[name] * TREE_COLUMN, row * TREE_ROW) for name in line}
    return places

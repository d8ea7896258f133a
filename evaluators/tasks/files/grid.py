"""Finds the header among the lines of a sheet or a delimited file, and names the cells below it."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median_high
from typing import Any, NamedTuple

from evaluators.tasks.files.cells import Row
from evaluators.tasks.files.headers import count_matches, fold, positions, require


class Line(NamedTuple):
    place: str
    cells: Sequence[Any]

    @property
    def texts(self) -> list[str]:
        return ["" if cell is None else str(cell) for cell in self.cells]

    @property
    def filled(self) -> int:
        return sum(not is_blank(cell) for cell in self.cells)


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def find_header(head: Sequence[Line], columns: Sequence[str]) -> int:
    """The index of the header among the first lines with content. Lines above are a title."""
    filled = [line.filled for line in head]
    matches = [count_matches(line.texts, columns) for line in head]
    best = max(matches)
    if best > 1:
        return matches.index(best)
    usual = median_high(filled)
    # One name alone proves little: a title can be "Prompt", and so can a cell of data.
    for index, count in enumerate(filled):
        if (
            matches[index]
            and count > max(filled[:index], default=0)
            and 2 * count >= usual + (index == 0)
        ):
            return index
    if matches[0] and not any(matches[1:]):
        return 0
    return next(index for index, count in enumerate(filled) if 2 * count > usual)


def numbered(lines: Sequence[Line], width: int) -> list[Line]:
    """The lines of a table that has no header, below one that numbers its columns from 1."""
    return [Line(lines[0].place, [str(number) for number in range(1, width + 1)]), *lines]


def name_cells(
    header: Line, body: Iterable[Line], columns: Sequence[str], source: str
) -> Iterator[Row]:
    titles = header.texts
    layout = positions(titles, columns, header.place)
    require(columns, layout, source)
    named = [(index, fold(titles[index])) for index in layout.values()]
    last, last_title = max(named, default=(0, ""))
    may_repeat = len(named) > 1 and not all(title.isdecimal() for _, title in named)
    for place, cells in body:
        if len(cells) < len(titles):
            cells = [*cells, *[None] * (len(titles) - len(cells))]
        # Files that were joined end to end repeat their header.
        if (
            may_repeat
            and _is_title(cells[last], last_title)
            and all(_is_title(cells[i], t) for i, t in named)
        ):
            continue
        yield Row(place, {name: cells[index] for name, index in layout.items()})


def _is_title(cell: Any, title: str) -> bool:
    return isinstance(cell, str) and len(cell) < len(title) + 8 and fold(cell) == title

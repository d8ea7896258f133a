"""A blind review, kept in a study's `review/` folder.

It writes nowhere else, so it cannot change the outcome.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from directives.errors import InputError
from directives.stored import read_json, write_json
from optimize.commands.study.review.figures import Agreement, agreement, by_condition, with_grader
from optimize.commands.study.review.key import (
    REVIEWERS,
    SETTLER,
    Item,
    Output,
    Outputs,
    blind,
    texts_digest,
)
from optimize.commands.study.review.sheets import Judgment, judgments_in, review_sheet
from optimize.views.sheets.files import may_hold_answers
from optimize.views.sheets.reading import Filled, read_filled
from optimize.views.sheets.sheet import Sheet

FORMAT = 1
FOLDER = "review"
_NOT_BLIND = "The arms' scores have been shown, so a new grade would not be blind."
_JUDGMENTS = TypeAdapter(dict[str, Judgment])


class Review:
    """`judgments` holds the grades stored so far, by sheet and then by id.

    Each sheet's are written once.
    """

    def __init__(self, study: Outputs, folder: Path) -> None:
        self.folder, self.items = folder / FOLDER, blind(study)
        self.key_file, self.result_file = self.folder / "key.json", self.folder / "review.json"
        self._belongs = {"manifest": study.manifest, "outputs": texts_digest(self.items)}
        self._outputs = study.outputs
        if self.key_file.exists():
            self._read(self.key_file)
        stored = [sheet for sheet in (*REVIEWERS, SETTLER) if self._grades_file(sheet).exists()]
        self.judgments = {sheet: self._read_judgments(self._grades_file(sheet)) for sheet in stored}

    @property
    def reviewers(self) -> list[str]:
        """Those whose grades are stored."""
        return [reviewer for reviewer in REVIEWERS if reviewer in self.judgments]

    @property
    def awaited(self) -> list[str]:
        """None is, once the review was settled with one reviewer."""
        if SETTLER in self.judgments:
            return []
        return [reviewer for reviewer in REVIEWERS if reviewer not in self.judgments]

    @property
    def disputed(self) -> list[Item]:
        return [item for item in self.items if len(set(self._first_grades(item))) > 1]

    @property
    def is_settled(self) -> bool:
        return not self.awaited and (SETTLER in self.judgments or not self.disputed)

    def sheet_file(self, sheet: str) -> Path:
        return (
            self.folder / "sheets" / ("settle.csv" if sheet == SETTLER else f"reviewer-{sheet}.csv")
        )

    def sheet(self, sheet: str) -> Sheet:
        """The sheet to be filled in. Whoever settles also sees both first judgments."""
        items = self._on(sheet)
        outputs = {name: item.outputs[0] for name, item in items.items()}
        if sheet != SETTLER:
            return review_sheet(f"Review {sheet}", outputs, further={})
        further = {name: self._first_cells(item) for name, item in items.items()}
        return review_sheet("Disagreements", outputs, further)

    def write_key(self) -> None:
        if not self.key_file.exists():
            self._write(self.key_file, {"items": [item.stored() for item in self.items]})

    def add_first(self, paths: Sequence[Path]) -> None:
        """Stores the grades of all these sheets, or of none."""
        given: dict[str, Filled] = {}
        for reviewer, filled in (self._read_sheet(path, REVIEWERS) for path in paths):
            if twin := given.get(reviewer):
                raise InputError(
                    f"{twin.path} and {filled.path} are both the sheet of reviewer {reviewer}. "
                    "Each reviewer grades a sheet with ids of its own: give one of each."
                )
            if self.is_settled and reviewer not in self.reviewers:
                raise InputError(
                    f"{filled.path}: this review was settled with one reviewer. {_NOT_BLIND}"
                )
            reason = "First judgments are never replaced: a difference is settled instead."
            self._require_unchanged(reviewer, filled, reason)
            given[reviewer] = filled
        if self.awaited and not given.keys() & self.awaited:
            (reviewer,) = self.awaited
            raise InputError(
                f"{paths[0]} is the sheet of reviewer {next(iter(given))}, which was imported "
                f"before. Give that of reviewer {reviewer}, exported as "
                f"{self.sheet_file(reviewer)}, or settle the review without it."
            )
        for reviewer, filled in given.items():
            self._store(reviewer, judgments_in(filled))

    def settle(self, path: Path | None) -> None:
        """With one reviewer there is nothing to agree on, and that reviewer's grades stand."""
        if not self.reviewers or (path and self.awaited):
            raise InputError(
                f"{self.folder} has no grades from reviewer {' or '.join(self.awaited)} yet. "
                "Import a reviewer's sheet first."
            )
        if self.awaited:
            (second,) = self.awaited
            if may_hold_answers(self.sheet_file(second), self.sheet(second)):
                raise InputError(
                    f"{self.sheet_file(second)} holds grades of reviewer {second}. Import it, or "
                    "move it away to settle the review with one reviewer."
                )
            self._store(SETTLER, {})
        elif self.disputed and (path or not self.is_settled):
            _, filled = self._read_sheet(path or self.sheet_file(SETTLER), [SETTLER])
            self._require_unchanged(SETTLER, filled, _NOT_BLIND)
            self._store(SETTLER, judgments_in(filled))

    def agreement(self) -> Agreement | None:
        """None with one reviewer."""
        if len(self.reviewers) < len(REVIEWERS):
            return None
        return agreement([(first, second) for first, second in map(self._first_grades, self.items)])

    def grades(self) -> dict[Output, float]:
        """Each output's final grade, in the study's order."""
        final = {output: self._final_grade(item) for item in self.items for output in item.outputs}
        return {output: final[output] for output in self._outputs}

    def write_result(self) -> None:
        grades, between_reviewers = self.grades(), self.agreement()
        first = {
            item.ids[SETTLER]: dict(zip(self.reviewers, self._first_grades(item), strict=True))
            for item in self.items
        }
        figures = {
            "reviewers": between_reviewers and asdict(between_reviewers),
            "conditions": {name: asdict(found) for name, found in by_condition(grades).items()},
            "grader": {arm: asdict(found) for arm, found in with_grader(grades).items()},
            "items": [
                {
                    **item.stored(),
                    "first": first[item.ids[SETTLER]],
                    "grade": self._final_grade(item),
                }
                for item in self.items
            ],
        }
        self._write(self.result_file, figures)

    def _on(self, sheet: str) -> dict[str, Item]:
        """By id, in the order of the sheet's rows."""
        items = self.disputed if sheet == SETTLER else self.items
        return {item.ids[sheet]: item for item in sorted(items, key=lambda item: item.ids[sheet])}

    def _judgment(self, sheet: str, item: Item) -> Judgment:
        if judgment := self.judgments[sheet].get(item.ids[sheet]):
            return judgment
        raise InputError(
            f"{self._grades_file(sheet)} has no grade for {item.ids[sheet]}. "
            "Restore it from a backup."
        )

    def _first_grades(self, item: Item) -> list[float]:
        return [self._judgment(reviewer, item).grade for reviewer in self.reviewers]

    def _first_cells(self, item: Item) -> dict[str, str]:
        cells: dict[str, str] = {}
        for reviewer in REVIEWERS:
            first = self._judgment(reviewer, item)
            cells |= {f"{reviewer} gave": f"{first.grade:g}", f"{reviewer} noted": first.note}
        return cells

    def _final_grade(self, item: Item) -> float:
        grades = set(self._first_grades(item))
        return grades.pop() if len(grades) == 1 else self._judgment(SETTLER, item).grade

    def _read_sheet(self, path: Path, names: Sequence[str]) -> tuple[str, Filled]:
        """Also which of those sheets it is."""
        sheets = [self.sheet(name) for name in names]
        filled = read_filled(path, sheets, whole=True)
        return names[sheets.index(filled.sheet)], filled

    def _require_unchanged(self, sheet: str, filled: Filled, reason: str) -> None:
        if sheet not in self.judgments:
            return
        for name, item in self._on(sheet).items():
            before, now = self._judgment(sheet, item).grade, float(filled.answers[name])
            if before != now:
                raise InputError(
                    f"{filled.places[name]}: the grade is {now:g}, and {before:g} was stored for "
                    f"{name}. {reason} Leave this sheet out."
                )

    def _store(self, sheet: str, judgments: dict[str, Judgment]) -> None:
        if sheet not in self.judgments:
            self._write(self._grades_file(sheet), {"grades": _JUDGMENTS.dump_python(judgments)})
            self.judgments[sheet] = judgments

    def _grades_file(self, sheet: str) -> Path:
        return self.folder / ("settled.json" if sheet == SETTLER else f"first-{sheet}.json")

    def _read_judgments(self, path: Path) -> dict[str, Judgment]:
        try:
            return _JUDGMENTS.validate_python(self._read(path).get("grades"))
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged: {error.errors()[0]['msg']}. Restore it from a backup."
            ) from error

    def _write(self, path: Path, content: Mapping[str, Any]) -> None:
        write_json(path, {**self._belongs, **content}, version=FORMAT)

    def _read(self, path: Path) -> dict[str, Any]:
        content = read_json(path, version=FORMAT)
        for part, now in self._belongs.items():
            if content.get(part) != now:
                raise InputError(
                    f"{path} belongs to "
                    f"{'another manifest' if part == 'manifest' else 'other outputs'} "
                    f"({content.get(part)}, not {now}). Move {self.folder} away, and "
                    "export a new review."
                )
        return content


@contextmanager
def open_review(study: Outputs, folder: Path) -> Iterator[Review]:
    """Locked, so that two imports at once cannot both take their grades for the first."""
    if not study.outputs:
        raise InputError(
            f"{folder} holds no outputs to review. Name the folder of a study that has run."
        )
    (folder / FOLDER).mkdir(exist_ok=True)
    with FileLock(folder / FOLDER / ".lock"):
        yield Review(study, folder)

"""A blind review, kept in a study's `review/` folder. It writes nowhere else, so it cannot change the outcome."""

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
from optimize.commands.study.review.sheets import GRADE, ID, NOTE, Graded, Judgment, read_sheet

FORMAT = 1
FOLDER = "review"
_JUDGMENTS = TypeAdapter(dict[str, Judgment])


class Review:
    """`judgments` holds the grades stored so far, by sheet and then by id. Each sheet's are written once."""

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
    def awaited(self) -> list[str]:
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

    def rows(self, sheet: str) -> list[dict[str, str]]:
        """The sheet to be filled in. Whoever settles also sees both first judgments."""
        rows, has_answers = [], any(output.expected for output in self._outputs)
        for name, item in self._on(sheet).items():
            shown = item.outputs[0]
            expected = {"expected": shown.expected} if has_answers else {}
            row = {ID: name, "prompt": shown.prompt, **expected, "output": shown.text}
            for reviewer in REVIEWERS if sheet == SETTLER else ():
                first = self._judgment(reviewer, item)
                row |= {f"{reviewer} gave": f"{first.grade:g}", f"{reviewer} noted": first.note}
            rows.append({**row, GRADE: "", NOTE: ""})
        return rows

    def write_key(self) -> None:
        if not self.key_file.exists():
            self._write(self.key_file, {"items": [item.stored() for item in self.items]})

    def add_first(self, paths: Sequence[Path]) -> None:
        """Stores the grades of all these sheets, or of none."""
        given: dict[str, Graded] = {}
        for graded in (self._read_sheet(path, REVIEWERS) for path in paths):
            if twin := given.get(graded.sheet):
                raise InputError(
                    f"{twin.path} and {graded.path} are both the sheet of reviewer {graded.sheet}. Each reviewer "
                    "grades a sheet with ids of its own: give one of each."
                )
            self._require_unchanged(
                graded, "First judgments are never replaced: a difference is settled instead."
            )
            given[graded.sheet] = graded
        if self.awaited and not given.keys() & self.awaited:
            (reviewer,) = self.awaited
            raise InputError(
                f"{paths[0]} is the sheet of reviewer {next(iter(given))}, which was imported before. "
                f"Give that of reviewer {reviewer}, exported as {self.sheet_file(reviewer)}."
            )
        for graded in given.values():
            self._store(graded)

    def settle(self, path: Path | None) -> None:
        if self.awaited:
            raise InputError(
                f"{self.folder} has no grades from reviewer {' or '.join(self.awaited)} yet. Import both sheets first."
            )
        if self.disputed and (path or not self.is_settled):
            graded = self._read_sheet(path or self.sheet_file(SETTLER), [SETTLER])
            self._require_unchanged(
                graded, "The arms' scores have been shown, so a new grade would not be blind."
            )
            self._store(graded)

    def agreement(self) -> Agreement:
        return agreement([self._first_grades(item) for item in self.items])

    def grades(self) -> dict[Output, float]:
        """Each output's final grade, in the study's order."""
        final = {output: self._final_grade(item) for item in self.items for output in item.outputs}
        return {output: final[output] for output in self._outputs}

    def write_result(self) -> None:
        grades = self.grades()
        first = {
            item.ids[SETTLER]: dict(zip(REVIEWERS, self._first_grades(item), strict=True))
            for item in self.items
        }
        figures = {
            "reviewers": asdict(self.agreement()),
            "conditions": {name: asdict(own) for name, own in by_condition(grades).items()},
            "grader": {arm: asdict(own) for arm, own in with_grader(grades).items()},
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
            f"{self._grades_file(sheet)} has no grade for {item.ids[sheet]}. Restore it from a backup."
        )

    def _first_grades(self, item: Item) -> tuple[float, float]:
        one, other = (self._judgment(reviewer, item).grade for reviewer in REVIEWERS)
        return one, other

    def _final_grade(self, item: Item) -> float:
        one, other = self._first_grades(item)
        return one if one == other else self._judgment(SETTLER, item).grade

    def _read_sheet(self, path: Path, sheets: Sequence[str]) -> Graded:
        return read_sheet(path, {sheet: list(self._on(sheet)) for sheet in sheets})

    def _require_unchanged(self, graded: Graded, reason: str) -> None:
        for name, item in self._on(graded.sheet).items() if graded.sheet in self.judgments else ():
            before, now = self._judgment(graded.sheet, item).grade, graded.judgments[name].grade
            if before != now:
                raise InputError(
                    f"{graded.places[name]}: the grade is {now:g}, and {before:g} was stored for {name}. {reason} "
                    "Leave this sheet out."
                )

    def _store(self, graded: Graded) -> None:
        if graded.sheet not in self.judgments:
            self._write(
                self._grades_file(graded.sheet),
                {"grades": _JUDGMENTS.dump_python(graded.judgments)},
            )
            self.judgments[graded.sheet] = graded.judgments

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
                    f"{path} belongs to {'another manifest' if part == 'manifest' else 'other outputs'} "
                    f"({content.get(part)}, not {now}). Move {self.folder} away, and export a new review."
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

"""What a calibration grades: reference answers, and a run's attempts.

Bad input is found here, before any call.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from directives.digest import digest
from directives.errors import InputError
from evaluators.measure.judging.checklist import checklist_of
from evaluators.measure.judging.judges import JudgeConfig
from evaluators.scoring.attempt import Attempt
from evaluators.settings import Settings
from evaluators.tasks.files.cells import parse_json
from evaluators.tasks.files.headers import fold
from evaluators.tasks.task import Example, find_field
from optimize.commands.calibrate.quotes import quoted
from optimize.job.config import Config
from optimize.job.inputs.data import read_examples
from optimize.job.prepare import require_named
from optimize.job.prices import require_price
from optimize.state.journal import read_record

SOURCES = "sources"  # the column, if there is one, that names what the references read
MAX_NAMED = 10


class CalibrateSettings(Settings):
    # The column of answers that sound right and know nothing.
    shallow: str = Field("shallow", min_length=1)
    # The column of right answers, in their author's own words.
    deep: str = Field("deep", min_length=1)
    # A column of passages that a deep answer may not quote. A checklist has its own.
    evidence: str | None = None
    shallow_below: float = Field(0.3, gt=0, le=1)
    deep_above: float = Field(0.7, ge=0, lt=1)
    # An `out` folder, on whose attempts the check is also held against the judge.
    run: Path | None = None

    @model_validator(mode="after")
    def _apart(self) -> Self:
        if self.shallow_below > self.deep_above:
            raise ValueError(
                "calibrate.shallow_below is over calibrate.deep_above, so one score could meet "
                "both. Lower it"
            )
        if len({fold(column) for column in self.columns.values()}) < len(self.columns):
            raise ValueError("shallow, deep and evidence must name different columns. Change one")
        return self

    @property
    def columns(self) -> dict[str, str]:
        named = {"shallow": self.shallow, "deep": self.deep, "evidence": self.evidence}
        return {key: column for key, column in named.items() if column}


class CalibrateConfig(Config):
    calibrate: CalibrateSettings = CalibrateSettings()


@dataclass(frozen=True)
class References:
    example: Example
    shallow: Attempt
    deep: Attempt
    evidence: Sequence[str]


@dataclass(frozen=True)
class Calibration:
    config: CalibrateConfig
    references: Sequence[References]
    attempts: Sequence[tuple[Example, Attempt]]  # of calibrate.run

    @property
    def examples(self) -> list[Example]:
        return [reference.example for reference in self.references]

    @property
    def out(self) -> Path:
        return self.config.out or Path("runs") / f"{self.config.name}-calibration"

    @property
    def exposed(self) -> list[str]:
        """The columns that are hidden here, but would be public fields in any other command."""
        data = self.config.data
        secret = {fold(column) for column in (data.answer, *data.hidden) if column}
        return [
            column
            for column in self.config.calibrate.columns.values()
            if fold(column) not in secret
        ]


def prepare_calibration(config: CalibrateConfig) -> Calibration:
    if config.judge.kind == "none" and config.check.kind == "none":
        raise InputError(
            "judge: with judge=none and check=none nothing grades an answer. Set one of them."
        )
    if config.out and config.out.is_file():
        raise InputError(f"out: {config.out} is a file. Name a folder.")
    if config.judge.needs_model:
        require_named("judge.model", config.judge_model)
        require_price(config.budget, "judge.model", config.judge_model)
    examples = _load(config)
    references = [_references(example, config.calibrate, config.judge) for example in examples]
    _refuse_quotes(references)
    return Calibration(config, references, _first_attempts(config, config.calibrate.run, examples))


def _load(config: CalibrateConfig) -> list[Example]:
    data, columns = config.data, config.calibrate.columns
    if data.kind == "demo":
        raise InputError(
            "data.path is not set. Name a file with reference answers, or try preset=research."
        )
    for key, column in columns.items():
        if fold(column) in {fold(public) for public in (*data.prompt, data.id or "id")}:
            raise InputError(
                f'calibrate.{key}: "{column}" is shown with the task, as its prompt or id. Name '
                "another."
            )
    hiding = config.with_settings({"data.hidden": (*data.hidden, *columns.values())})
    try:
        main, test = read_examples(hiding)
    except InputError as error:
        # The reader's remedy names the keys of the usual columns.
        missing = [
            key for key, column in columns.items() if f'has no column "{column}"' in str(error)
        ]
        if not missing:
            raise
        remedy = str(error).replace(
            "such as data.prompt or data.answer", f"in calibrate.{missing[0]}"
        )
        raise InputError(remedy) from error
    return [*main, *test]


def _references(example: Example, settings: CalibrateSettings, judge: JudgeConfig) -> References:
    cells = {**example.task.fields, **example.key.fields}
    read = _listed(find_field(cells, SOURCES), "[,;\n]")

    def attempt(column: str) -> Attempt:
        cell = find_field(cells, column)
        text = cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
        if cell is None or not text.strip():
            raise InputError(
                f'{example.place}: the column "{column}" is empty. Write that reference answer.'
            )
        # The shallow answer is credited with the reading too, so that only its content can fail it.
        return Attempt(
            text, ({"role": "assistant", "content": text},), state={"read": read} if read else None
        )

    evidence = (
        _listed(find_field(cells, settings.evidence), "\n\\s*\n") if settings.evidence else []
    )
    if judge.kind == "checklist":
        evidence += [fact.evidence for fact in checklist_of(example).facts if fact.evidence]
    return References(example, attempt(settings.shallow), attempt(settings.deep), evidence)


def _listed(cell: Any, separator: str) -> list[str]:
    """A list, also where a spreadsheet holds it as JSON text or between separators."""
    if isinstance(cell, str):
        parsed = parse_json(cell) if cell.lstrip().startswith("[") else None
        cell = re.split(separator, cell) if parsed is None else parsed
    if isinstance(cell, Mapping):
        cell = list(cell.values())
    items = cell if isinstance(cell, list) else ()
    return [text for item in items if (text := str(item).strip())]


def _refuse_quotes(references: Sequence[References]) -> None:
    faults = [
        f'{reference.example.place}: the deep answer quotes the key\'s evidence: "{quote:.200}".'
        for reference in references
        if (quote := quoted(reference.deep.output, reference.evidence))
    ]
    if faults:
        more = [f"And {len(faults) - MAX_NAMED:,} more."] * (len(faults) > MAX_NAMED)
        remedy = (
            "A copy passes any grader that was written from the same words. Put each answer in "
            "other words."
        )
        raise InputError("\n".join([*faults[:MAX_NAMED], *more, remedy]))


def _first_attempts(
    config: Config, run: Path | None, examples: Sequence[Example]
) -> list[tuple[Example, Attempt]]:
    """The distinct first attempts of a run, outside its test split.

    Whether a rollout has a second attempt, and which it keeps, depends on the check. Its first does
    not.
    """
    if run is None:
        return []
    record = read_record(run)
    by_id = {example.task.id: example for example in examples}
    sealed = set(record.started.splits.get("test", ())) if record.started else set()
    distinct: dict[str, tuple[Example, Attempt]] = {}
    for rollout in record.rollouts.values():
        if rollout.lost or rollout.task in sealed:
            continue
        first = rollout.work.shots[0].attempt
        if first.status != "ok":
            continue
        if rollout.task not in by_id:
            raise InputError(
                f'calibrate.run: {run} has a task "{rollout.task}", and the data has none. Name '
                "its data."
            )
        distinct.setdefault(
            digest(rollout.task, first.output, first.state), (by_id[rollout.task], first)
        )
    if not distinct:
        raise InputError(
            f"calibrate.run: {run} holds no attempt outside its test split. Name a search or a "
            "bench."
        )
    # An environment's own check left its score with the attempt.
    checked = config.check.kind != "none" or any(attempt.score for _, attempt in distinct.values())
    if config.judge.kind == "none" or not checked:
        raise InputError("calibrate.run: it holds a check against a judge. Set both, or remove it.")
    return list(distinct.values())

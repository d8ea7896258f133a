"""`out/suspects.csv`: the rows whose key the best candidates agree in contradicting."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from directives.stored import write_whole
from evaluators.measure.rollout import Rollout, kept
from evaluators.scoring.answers import normalize
from evaluators.tasks.task import Example
from optimize.search.config import PURPOSE
from optimize.state.record import Record
from optimize.views.account import RIGHT_OR_WRONG
from optimize.views.candidates import ranked_candidates
from optimize.views.quoted_rows import quoted
from optimize.views.sheets.spreadsheet import as_sheet

FILE = "suspects.csv"
BEST_CANDIDATES = 5
FEWEST_AGREEING = 2


def write_suspects(record: Record, out: Path, examples: Sequence[Example]) -> int:
    """How many there are. With none there is no file."""
    rows = suspects(record, examples)
    if rows:
        write_whole(out / FILE, as_sheet(rows))
    else:
        (out / FILE).unlink(missing_ok=True)
    return len(rows)


def suspects(record: Record, examples: Sequence[Example]) -> list[dict[str, str]]:
    """The sheet's rows, first those on which most candidates agree. A search meets no test task."""
    assert record.started and record.opened
    judge = record.opened.config["judge"]
    template = record.started.template
    if not record.searched or judge["kind"] not in (*RIGHT_OR_WRONG, "json"):
        return []
    heldout = set(record.started.splits["heldout"])
    by_task = _best_rollouts(record)
    rows = []
    for example in examples:
        rollouts = by_task.get(example.task.id, [])
        answers = {
            normalize(template.normalizer, rollout.chosen.attempt.output, template.labels)
            for rollout in rollouts
        }
        agreeing = len({rollout.arm for rollout in rollouts})
        if agreeing < FEWEST_AGREEING or len(answers) > 1 or not all(map(_contradicts, rollouts)):
            continue
        if answer := answers.pop():
            rows.append(
                {
                    "row": example.place,
                    "id": example.task.id,
                    "split": "held-out" if example.task.id in heldout else "train",
                    "prompt": quoted(example).prompt,
                    "key": example.key.shown,
                    "key is": "model-labelled" if example.key.is_model_labelled else "yours",
                    "their answer": answer,
                    "candidates that agree": str(agreeing),
                }
            )
    return sorted(rows, key=lambda row: -int(row["candidates that agree"]))


def _best_rollouts(record: Record) -> dict[str, list[Rollout]]:
    """By task, the search's rollouts of the best candidates."""
    scored = [candidate for candidate in ranked_candidates(record) if candidate["heldout"]]
    arms = {record.candidates[candidate["id"]].arm for candidate in scored[:BEST_CANDIDATES]}
    by_task = defaultdict(list)
    for rollout in kept(record.rollouts.values()):
        if rollout.purpose == PURPOSE and rollout.arm in arms:
            by_task[rollout.task].append(rollout)
    return by_task


def _contradicts(rollout: Rollout) -> bool:
    return rollout.chosen.attempt.status == "ok" and rollout.score < 1

"""`out/report.html`: one page, made from a run's own folder, that needs no script and no network."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from directives.stored import read_json, write_whole
from evaluators.measure.compare import BLIND, RANDOM, VOTE, Comparison, Pairing, by_family
from evaluators.measure.rollout import Rollout
from evaluators.measure.statistics import ZERO
from evaluators.workers.trace import trim
from optimize.state.record import Record
from optimize.views import text
from optimize.views.candidates import described, is_partial, ranked_candidates
from optimize.views.classes import by_change, class_figures, mistakes
from optimize.views.costs import cost_of
from optimize.views.pairings import heldout_pairing, look_pairing, reproduces
from optimize.views.report import charts, words
from optimize.views.report.edits import edits
from optimize.views.result import spend_figures

FILE = "report.html"
SWEEP_FILE, SWEEP_FORMAT = "sweep.json", 1
MOST_TASKS = 25
MOST_LIFTS = 8
OUTPUT_BYTES = 600


@dataclass(frozen=True)
class Duel:
    """The directive and a control on one task. `blind` is the base prompt's first reply."""

    task: str
    score: float
    control: float
    output: str
    blind: str


@dataclass(frozen=True)
class Measured:
    """The best text on one split. `curves` hold (k, cost, score) for the base prompt with more attempts."""

    comparison: Comparison
    curves: Mapping[str, list[tuple[int, float, float]]]
    against: str = ""
    won: tuple[Duel, ...] = ()
    lost: tuple[Duel, ...] = ()
    tied: int = 0


def write_report(record: Record, out: Path) -> Path:
    write_whole(out / FILE, render(record, _jobs_in(out)))
    return out / FILE


def _jobs_in(out: Path) -> list[dict[str, Any]]:
    """A sweep's own journal holds only its winner."""
    if not (out / SWEEP_FILE).exists():
        return []
    jobs = [
        job
        for question in read_json(out / SWEEP_FILE, version=SWEEP_FORMAT)["questions"]
        for job in question["jobs"]
    ]
    return sorted(jobs, key=lambda job: (job["status"] != "winner", job.get("rank", 0)))


def render(record: Record, jobs: Sequence[Mapping[str, Any]] = ()) -> str:
    assert record.started and record.opened
    candidates = ranked_candidates(record)
    standings = record.searched.standings if record.searched else {}
    comparisons = {name: own.heldout for name, own in standings.items() if own.heldout}
    best = candidates[0] if candidates else None
    heldout, test = (
        best and comparisons.get(best["id"]),
        record.decision and record.decision.comparison,
    )
    ancestry = set(_ancestry(record, best["id"])) if best else set()
    shown = test or heldout
    page = (
        _environment()
        .get_template(FILE)
        .render(
            record=record,
            template=record.started.template,
            identity=record.started.identity,
            notes=[*record.opened.plan.notes, *record.notes],
            spend=spend_figures(record),
            candidates=[_shown(record, one) for one in candidates],
            comparisons=comparisons,
            finished=[
                one["id"] for one in candidates if not is_partial(one) and one["id"] in comparisons
            ][:MOST_LIFTS],
            heldout=_measured(heldout, heldout_pairing(record)) if heldout else None,
            test=_measured(test, look_pairing(record)) if test else None,
            change=edits(record.started.base.texts, best["texts"]) if best else None,
            cards=words.cards(shown, "test" if test else "held-out") if shown else [],
            controls=words.distinct_controls(test) if test else [],
            classes=class_figures(record, record.candidates[best["id"]])
            if best and record.decision
            else None,
            jobs=jobs,
            places=charts.tree(
                {name: one.parents for name, one in record.candidates.items()}, ancestry
            ),
            ancestry=ancestry,
            most_tasks=MOST_TASKS,
        )
    )
    return text.printable(page)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("optimize.views.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    figures = (
        words.percent,
        words.points,
        words.span,
        words.change_cells,
        cost_of,
        text.spend_line,
    )
    environment.globals |= {
        one.__name__: one
        for one in (*figures, words.plain, charts.axis, edits, by_change, mistakes)
    }
    environment.filters |= {one.__name__: one for one in figures}
    return environment


def _shown(record: Record, candidate: dict[str, Any]) -> dict[str, Any]:
    assert record.started
    parents = candidate["parents"]
    before = record.candidates[parents[0]].texts if parents else record.started.base.texts
    about = {"about": described(candidate), "partial": is_partial(candidate)}
    return {"cost": {}, **candidate, **about, "edits": edits(before, candidate["texts"])}


def _ancestry(record: Record, name: str) -> Iterator[str]:
    wanted = {name}
    for candidate in reversed(record.candidates.values()):
        if candidate.id in wanted:
            wanted.update(candidate.parents)
            yield candidate.id


def _measured(comparison: Comparison, pairing: Pairing | None) -> Measured:
    if pairing is None:
        return Measured(comparison, {})
    curves = {RANDOM: _curve(pairing, RANDOM)}
    if (votes := _curve(pairing, VOTE)) != curves[RANDOM][: len(votes)]:
        curves[VOTE] = votes
    against = next(
        name
        for name in (comparison.strongest, RANDOM, BLIND)
        if reproduces(pairing, comparison, name)
    )
    control, trials = comparison.controls[against], defaultdict(list)
    for rollout, score in zip(
        pairing.paired, pairing.scores(against, control.k, odd=control.odd), strict=True
    ):
        trials[rollout.task].append((rollout, score))
    changes = [_duel(own, pairing) for own in trials.values()]
    changes.sort(key=lambda one: (-abs(one.score - one.control), one.task))
    won = tuple(one for one in changes if one.score - one.control > ZERO)
    lost = tuple(one for one in changes if one.control - one.score > ZERO)
    return Measured(comparison, curves, against, won, lost, len(changes) - len(won) - len(lost))


def _duel(trials: Sequence[tuple[Rollout, float]], pairing: Pairing) -> Duel:
    """The scores are means over the task's repeats, and the replies are from the repeat that shows the gap best."""
    score, control = fmean(one.score for one, _ in trials), fmean(other for _, other in trials)
    telling, _ = max(
        trials, key=lambda pair: ((pair[0].score - pair[1]) * (score - control), pair[0].trial)
    )
    replies = (one.chosen.output for one in (telling, pairing.pool.row(telling.trial)[0]))
    return Duel(telling.task, score, control, *(trim(reply, OUTPUT_BYTES) for reply in replies))


def _curve(pairing: Pairing, name: str) -> list[tuple[int, float, float]]:
    """From one attempt, whatever the directive's own k."""
    whole = replace(pairing, directive=replace(pairing.directive, k=1))
    ladder = whole.ladders[name]
    return [
        (k, ladder.cost(whole.trials, k), fmean(by_family(whole.paired, whole.scores(name, k))))
        for k in range(1, ladder.highest + 1)
    ]

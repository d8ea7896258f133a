"""`out/report.html`: one page, made from the journal alone, that needs no script and no network."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from directives.stored import write_whole
from evaluators.measure.compare import BLIND, RANDOM, VOTE, Comparison, Pairing, by_family
from evaluators.measure.statistics import ZERO
from evaluators.workers.trace import trim
from optimize.state.record import Record
from optimize.views import text
from optimize.views.candidates import described, is_partial, ranked_candidates
from optimize.views.pairings import heldout_pairing, look_pairing, reproduces
from optimize.views.report import charts
from optimize.views.result import spend_figures

FILE = "report.html"
MOST_TASKS = 25
MOST_LIFTS = 8
OUTPUT_BYTES = 600


@dataclass(frozen=True)
class Change:
    """One trial on which the directive and a control differ. `blind` is the base prompt's first reply."""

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
    won: tuple[Change, ...] = ()
    lost: tuple[Change, ...] = ()
    tied: int = 0


def write_report(record: Record, out: Path) -> Path:
    write_whole(out / FILE, render(record))
    return out / FILE


def render(record: Record) -> str:
    assert record.started and record.opened
    candidates = ranked_candidates(record)
    standings = record.searched.standings if record.searched else {}
    comparisons = {name: own.heldout for name, own in standings.items() if own.heldout}
    best = candidates[0] if candidates else None
    heldout, test = best and comparisons.get(best["id"]), record.decision and record.decision.comparison
    ancestry = set(_ancestry(record, best["id"])) if best else set()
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
            finished=[one["id"] for one in candidates if not is_partial(one) and one["id"] in comparisons][:MOST_LIFTS],
            heldout=_measured(heldout, heldout_pairing(record)) if heldout else None,
            test=_measured(test, look_pairing(record)) if test else None,
            change=text.diff(record.started.base.texts, best["texts"]) if best else "",
            places=charts.tree({name: one.parents for name, one in record.candidates.items()}, ancestry),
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
    environment.globals.update(axis=charts.axis, interval=text.interval, spend_line=text.spend_line)
    return environment


def _shown(record: Record, candidate: dict[str, Any]) -> dict[str, Any]:
    assert record.started
    parents = candidate["parents"]
    before = record.candidates[parents[0]].texts if parents else record.started.base.texts
    about = {"about": described(candidate), "partial": is_partial(candidate)}
    return {"cost": {}, **candidate, **about, "diff": text.diff(before, candidate["texts"])}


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
    against = next(name for name in (comparison.strongest, RANDOM, BLIND) if reproduces(pairing, comparison, name))
    changes = [
        Change(
            rollout.task,
            rollout.score,
            control,
            trim(rollout.chosen.output, OUTPUT_BYTES),
            trim(pairing.pool.draws[rollout.trial][0].chosen.output, OUTPUT_BYTES),
        )
        for rollout, control in zip(
            pairing.paired, pairing.scores(against, comparison.controls[against].k), strict=True
        )
    ]
    changes.sort(key=lambda one: (-abs(one.score - one.control), one.task))
    won = tuple(one for one in changes if one.score - one.control > ZERO)
    lost = tuple(one for one in changes if one.control - one.score > ZERO)
    return Measured(comparison, curves, against, won, lost, len(changes) - len(won) - len(lost))


def _curve(pairing: Pairing, name: str) -> list[tuple[int, float, float]]:
    """From one attempt, whatever the directive's own k."""
    whole = replace(pairing, directive=replace(pairing.directive, k=1))
    ladder = whole.ladders[name]
    return [
        (k, ladder.cost(whole.trials, k), fmean(by_family(whole.paired, whole.scores(name, k))))
        for k in range(1, ladder.highest + 1)
    ]

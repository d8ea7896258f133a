"""What the charts of score against cost hold."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from evaluators.measure.compare import BLIND, RANDOM, VOTE, Pairing
from optimize.state.record import Record
from optimize.views.costs import cost_of
from optimize.views.report.charts import Axis, axis
from optimize.views.scoreboard import Scoreboard
from optimize.views.text import percent

# Two labels that are nearer than this, in percent of the chart's width and height, would overlap.
LABEL_WIDTH, LABEL_HEIGHT = 16, 7
# The room that a label of a few words takes on a phone, in percent of the chart's width.
WIDE_LABEL = 33
LONGEST_NAME = 18
_SETTING = re.compile(r"[\w.+/@-]+=")


class Dot(NamedTuple):
    """A `partial` one was scored on only some of the tasks."""

    name: str
    cost: float
    score: float
    partial: bool = False

    @property
    def short_name(self) -> str:
        """Jobs share the names of their settings, so a long name keeps only the values."""
        return self.name if len(self.name) <= LONGEST_NAME else _SETTING.sub("", self.name)


@dataclass(frozen=True)
class CostChart:
    """`curves` are the base prompt with ever more attempts. `floor` is the least score allowed.

    `of_jobs` says that the dots are the jobs of a sweep, and not a search's candidates.
    """

    unit: str
    best: Dot
    interval: tuple[float, float]
    in_use: Dot | None = None
    others: Sequence[Dot] = ()
    curves: Mapping[str, Sequence[Dot]] = field(default_factory=dict)
    floor: float | None = None
    of_jobs: bool = False

    @property
    def dots(self) -> list[Dot]:
        on_curves = [dot for curve in self.curves.values() for dot in curve]
        return [self.best, *filter(None, [self.in_use]), *self.others, *on_curves]

    @cached_property
    def x(self) -> Axis:
        costs = [0, self.best.cost * 1.08, *(dot.cost for dot in self.dots)]
        return axis(costs, 0, 100, scale=1000 if self.unit.endswith("usd") else 1)

    @cached_property
    def y(self) -> Axis:
        scores = [*self.interval, *(dot.score for dot in self.dots)]
        # Room for the labels under the lowest dot.
        scores.append(max(0.0, min(scores) - 0.02))
        if self.floor is not None:
            scores.append(self.floor)
        return axis(scores, 100, 0, least_span=0.1, scale=100)

    @property
    def labelled(self) -> list[Dot]:
        """The jobs, or the candidates that none outdoes, where there is room for their names."""
        complete = [dot for dot in (self.best, *self.others) if not dot.partial]
        taken = [self.best, *filter(None, [self.in_use])]
        taken += [curve[0] for curve in self.curves.values()]
        named: list[Dot] = []
        for dot in complete[1:]:
            is_of_note = self.of_jobs or not any(_outdoes(rival, dot) for rival in complete)
            if is_of_note and not any(self._overlap(dot, other) for other in (*taken, *named)):
                named.append(dot)
        return named

    def is_labelled_on_the_left(self, dot: Dot) -> bool:
        """On the side with more room, unless the label would cross the best text's interval."""
        across, gap = self.x(dot.cost), self.x(self.best.cost) - self.x(dot.cost)
        low, high = (self.y(end) for end in self.interval)
        is_level = high - LABEL_HEIGHT < self.y(dot.score) < low + LABEL_HEIGHT
        has_room_on_both_sides = WIDE_LABEL <= across <= 100 - WIDE_LABEL
        if is_level and has_room_on_both_sides and 0 < abs(gap) < WIDE_LABEL:
            return gap > 0
        return across > 50

    def tooltip(self, dot: Dot) -> str:
        return f"{dot.name}: {percent(dot.score)}, {cost_of(dot.cost, self.unit)}"

    def _overlap(self, first: Dot, second: Dot) -> bool:
        across = abs(self.x(first.cost) - self.x(second.cost))
        down = abs(self.y(first.score) - self.y(second.score))
        # A job's name can reach across the whole chart.
        return down < LABEL_HEIGHT and (self.of_jobs or across < LABEL_WIDTH)


def _outdoes(rival: Dot, dot: Dot) -> bool:
    is_no_worse = rival.cost <= dot.cost and rival.score >= dot.score
    return is_no_worse and (rival.cost, rival.score) != (dot.cost, dot.score)


def chart_of(
    name: str, board: Scoreboard, pairing: Pairing | None, margin: float | None
) -> CostChart:
    """The best text, called `name`, beside what is in use and the base prompt's retries."""
    comparison = board.comparison
    before = board.before
    curves = _curves(pairing) if pairing else {}
    is_on_curve = curves and before.control and before.control is comparison.controls.get(BLIND)
    return CostChart(
        unit=comparison.unit,
        best=Dot(name, comparison.cost, comparison.score),
        interval=comparison.ci,
        in_use=None if is_on_curve else Dot(before.name, before.cost, before.score),
        curves=curves,
        floor=None if margin is None else max(0.0, before.score - margin),
    )


def with_candidates(chart: CostChart, record: Record) -> CostChart:
    """Add every other candidate that was scored on held-out tasks."""
    standings = record.searched.standings if record.searched else {}
    others = [
        Dot(name, standing.heldout.cost, standing.heldout.score, not standing.complete)
        for name, standing in standings.items()
        if standing.heldout and standing.heldout.unit == chart.unit and name != chart.best.name
    ]
    return replace(chart, others=others)


def chart_of_jobs(jobs: Sequence[Mapping[str, Any]]) -> CostChart | None:
    """Each job's best text. `jobs` come from `sweep.json`, with the winner first."""
    if len(jobs) < 2 or not jobs[0]["heldout"]:
        return None
    (unit,) = jobs[0]["cost"]
    winner, *others = (
        Dot(job["label"], job["cost"][unit], job["heldout"]["score"], job["status"] == "partial")
        for job in jobs
        if job["heldout"] and unit in job["cost"]
    )
    low, high = jobs[0]["heldout"]["ci"]
    return CostChart(unit, winner, (low, high), others=others, of_jobs=True)


def _curves(pairing: Pairing) -> dict[str, list[Dot]]:
    retries = _curve(pairing, RANDOM)
    votes = _curve(pairing, VOTE)
    return {RANDOM: retries} if votes == retries[: len(votes)] else {RANDOM: retries, VOTE: votes}


def _curve(pairing: Pairing, key: str) -> list[Dot]:
    """From one attempt, whatever the directive's own k."""
    whole = replace(pairing, directive=replace(pairing.directive, k=1))
    ladder = whole.ladders[key]
    return [
        Dot(
            name=f"{k} attempt{'s' if k > 1 else ''}",
            cost=ladder.cost(whole.trials, k),
            score=whole.score(key, k),
        )
        for k in range(1, ladder.highest + 1)
    ]

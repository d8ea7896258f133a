"""Ranking the jobs of one question on held-out data. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from directives.digest import digest
from evaluators.measure.compare import Comparison
from evaluators.measure.rollout import kept
from evaluators.models.accounts import CallEvent
from optimize.commands.sweep.jobs import Job
from optimize.job.experiment import Experiment
from optimize.search.config import PURPOSE
from optimize.search.objective.choice import objective_for
from optimize.search.objective.protocol import Objective
from optimize.search.objective.results import HeldoutResult
from optimize.state.record import Record

_COST_ROUNDING = 1e-9


@dataclass(frozen=True)
class Entry:
    """A job as it ended.

    `experiment` is the job as it would be gated, and `calls` are all those in its journal.
    """

    job: Job
    experiment: Experiment
    record: Record
    calls: Sequence[CallEvent] = field(repr=False)
    error: str = ""
    pruned: bool = False

    @property
    def label(self) -> str:
        return self.job.label

    @property
    def heldout(self) -> Comparison | None:
        """The held-out comparison of its best candidate."""
        searched = self.record.searched
        standing = searched.standings.get(searched.best) if searched and not self.error else None
        return standing.heldout if standing else None

    @cached_property
    def result(self) -> HeldoutResult | None:
        """What its best candidate enters the ranking with."""
        if not (self.heldout and self.record.searched):
            return None
        best_arm = self.record.candidates[self.record.searched.best].arm
        heldout_tasks = {example.task.id for example in self.experiment.splits.heldout}
        task_scores = {
            rollout.task: rollout.score
            for rollout in kept(self.record.rollouts.values())
            if (rollout.arm, rollout.purpose) == (best_arm, PURPOSE)
            and rollout.task in heldout_tasks
        }
        return HeldoutResult.of(self.heldout, task_scores)

    @property
    def objective(self) -> Objective:
        return objective_for(self.experiment.config.gate)

    @property
    def leads(self) -> bool:
        return bool(self.heldout and self.record.searched and self.record.searched.leads)

    @property
    def complete(self) -> bool:
        searched = self.record.searched
        return bool(self.heldout and searched and searched.standings[searched.best].complete)

    def costs_over(self, max_cost: float | None) -> bool:
        return bool(
            max_cost and self.heldout and self.heldout.cost > max_cost * (1 + _COST_ROUNDING)
        )

    def control_at(self, cost: float) -> float:
        """The best score that this job's controls showed for `cost`.

        A mix of two controls is a control too.
        """
        # One attempt is a control whatever it costs.
        cost = max(cost, min(self._controls, default=(0, 0))[0])
        within = [point for point in self._controls if point[0] <= cost * (1 + _COST_ROUNDING)]
        beyond = [point for point in self._controls if point not in within]
        mixes = (
            low + (high - low) * (cost - near) / (far - near)
            for (near, low), (far, high) in product(within, beyond)
        )
        return max([0.0, *(score for _, score in within), *mixes])

    @cached_property
    def _controls(self) -> set[tuple[float, float]]:
        """The cost and score of each control, on the whole held-out set."""
        standings = self.record.searched.standings.values() if self.record.searched else ()
        whole = [
            standing.heldout for standing in standings if standing.heldout and standing.complete
        ]
        return {
            (control.cost_ratio * comparison.cost, control.score)
            for comparison in whole
            for control in comparison.controls.values()
        }


def contenders(entries: Sequence[Entry], max_cost: float | None) -> list[Entry]:
    """The jobs that may win.

    A pruned job, a lucky few tasks and a best text that led no control count only if there is
    nothing better.
    """
    searched = [entry for entry in entries if entry.record.searched and not entry.error]

    def tier(entry: Entry) -> tuple[bool, ...]:
        return (
            bool(entry.heldout),
            not entry.costs_over(max_cost),
            entry.leads,
            entry.complete,
            not entry.pruned,
        )

    top = max(map(tier, searched), default=None)
    return [entry for entry in searched if tier(entry) == top]


def choose_winner(entries: Sequence[Entry], max_cost: float | None) -> Entry | None:
    """The job of a sweep that its objective prefers. None if every job failed."""
    rivals = contenders(entries, max_cost)
    by_result = {entry.result: entry for entry in rivals if entry.result}
    if not by_result:
        return next(iter(rivals), None)
    if len({result.unit for result in by_result}) > 1:  # only some of the models have a price
        by_result = {_in_tokens(result, entry): entry for result, entry in by_result.items()}
    return by_result[rivals[0].objective.choose_job(list(by_result))]


def _in_tokens(result: HeldoutResult, entry: Entry) -> HeldoutResult:
    searched = entry.record.searched
    tokens = searched.standings[searched.best].tokens if searched else None
    return replace(result, cost=tokens, unit="tokens") if tokens else result


def choose_trial(entries: Sequence[Entry], max_cost: float | None) -> Entry | None:
    """The trial of a tuning study that its objective prefers. None if every trial failed."""
    rivals = contenders(entries, max_cost)
    by_result = {with_fair_lift(entry.result, entries): entry for entry in rivals if entry.result}
    if not by_result:
        return next(iter(rivals), None)
    return by_result[rivals[0].objective.choose_trial(list(by_result))]


def with_fair_lift(result: HeldoutResult, entries: Sequence[Entry]) -> HeldoutResult:
    """The result, with no more lift than it has over the controls of every setting."""
    return replace(result, lift=min(result.lift, fair_lift(result.score, result.cost, entries)))


def fair_lifts(entries: Sequence[Entry]) -> dict[str, float | None]:
    """Each trial's fair lift, by its label. Empty if the objective is not a lift over retries."""
    return {
        entry.label: with_fair_lift(entry.result, entries).lift if entry.result else None
        for entry in entries
        if entry.objective.meets_retries
    }


def fair_lift(score: float, cost: float, entries: Sequence[Entry]) -> float:
    """The lift over the strongest control seen at this cost, under any setting."""
    return score - max(entry.control_at(cost) for entry in entries)


def control_setting(experiment: Experiment) -> str:
    """A digest that is equal for jobs that have the same controls."""
    parts = experiment.identity.items()
    return digest(
        {
            key: value
            for key, value in parts
            if key.partition(".")[0] in ("base", "selector", "model")
        }
    )


def rivals_of(
    winner: Entry, entries: Sequence[Entry], untuned: Experiment | None = None
) -> dict[str, Experiment]:
    """The other settings under which the gate also draws controls.

    They are the setting whose controls were strongest at the winner's cost, and the one that tuning
    began with.
    """
    winning = winner.experiment
    cost = winner.heldout.cost if winner.heldout else 0.0
    if not winner.objective.meets_retries:  # it faces what is in use, whatever the settings
        return {}
    taken = {control_setting(winning)}
    rivals = {}
    if untuned and control_setting(untuned) not in taken:
        rivals["your untuned settings"] = untuned
        taken.add(control_setting(untuned))
    others = [
        entry
        for entry in entries
        # Another check is another system to deploy, not a setting of this one.
        if entry.heldout and entry.experiment.identity["check"] == winning.identity["check"]
        if control_setting(entry.experiment) not in taken
    ]
    if strongest := max(others, key=lambda entry: entry.control_at(cost), default=None):
        rivals[f"the settings of {strongest.label}"] = strongest.experiment
    return rivals

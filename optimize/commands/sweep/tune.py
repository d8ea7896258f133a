"""Tuning settings with Optuna, on held-out data alone.

Each trial is a job of a sweep, run in rungs of growing size.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState, create_trial
from pydantic import Field, PositiveInt

from directives.digest import digest
from directives.errors import InputError
from directives.stored import check_format
from evaluators.settings import Settings
from optimize.commands.sweep.jobs import Job
from optimize.commands.sweep.questions import naming
from optimize.commands.sweep.ranking import Entry, contenders, with_fair_lift
from optimize.job.config import Config, validate
from optimize.job.experiment import Experiment
from optimize.search.objective.choice import objective_for
from optimize.search.objective.results import HeldoutResult

FORMAT = 1
FILE = "study.db"
FEWEST_CALLS = 20
# These decide together whether a job is valid, so every mix of their extremes is tried before any
# spend.
ENTANGLED = ("k", "strategy", "surface", "selector")
TUNABLE = (
    *ENTANGLED,
    "model.temperature",
    "model.max_tokens",
    "model.params.",
    "search.",
    "reflector.",
    "analyst.",
)
# The lowest value of any objective, for a trial that costs more than `sweep.max_cost`.
BARRED = -1.0

Params = Mapping[str, Any]


class TuneConfig(Settings):
    ranges: dict[str, Any] = Field(min_length=1)  # for each key: [low, high], or a list of choices
    trials: PositiveInt = 12
    parallel: PositiveInt = 1  # trials handed to the launcher at once
    # A trial may be pruned after each equal part of its calls. 1 never prunes.
    rungs: PositiveInt = 2
    warmup: PositiveInt = 4  # trials drawn at random, and never pruned


@dataclass(frozen=True)
class Space:
    """The settings to tune, and their ranges. `given` is the untuned config, before validation."""

    given: Mapping[str, Any]
    distributions: dict[str, BaseDistribution]

    def config(self, params: Params) -> Config:
        given = deepcopy(dict(self.given))
        for key, value in params.items():
            *sections, last = key.split(".")
            parent = reduce(lambda section, name: section.setdefault(name, {}), sections, given)
            parent[last] = value
        return validate(Config, given)

    def corners(self) -> dict[str, Config]:
        """The configs at the extremes of the space. If these are valid, so is every trial."""
        ends = {key: _ends(distribution) for key, distribution in self.distributions.items()}
        lowest = {key: extremes[0] for key, extremes in ends.items()}
        keys = [key for key in ends if key in ENTANGLED]
        mixes = [
            dict(zip(keys, values, strict=True)) for values in product(*(ends[key] for key in keys))
        ]
        mixes += [
            {key: value}
            for key, extremes in ends.items()
            if key not in ENTANGLED
            for value in extremes
        ]
        corners = {}
        for params in ({**lowest, **mix} for mix in mixes):
            with naming(label := describe(params)):
                corners[label] = self.config(params)
        return corners


def make_space(given: Mapping[str, Any], tune: TuneConfig) -> Space:
    settled = dict(_leaves(validate(Config, given).model_dump()))
    return Space(
        given,
        {key: _distribution(key, values, settled) for key, values in sorted(_leaves(tune.ranges))},
    )


def describe(params: Params) -> str:
    return " ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in params.items()
    )


def rung_calls(job: Job, rung: int, rungs: int) -> int:
    most = job.max_calls
    affordable = min(most, job.plan.parts["search"].calls)
    if rung == rungs:
        return most
    return min(most, max(FEWEST_CALLS, math.ceil(affordable * rung / rungs)))


class Tuner:
    """Runs the trials of a study.

    A stronger control or a better trial lowers the value of trials that have ended, and Optuna
    cannot revise a value. So the stored study keeps what each rung measured, and the sampler and
    the pruner see a copy that is judged anew.
    """

    def __init__(
        self, tune: TuneConfig, space: Space, untuned: Experiment, max_cost: float | None, out: Path
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._tune = tune
        self._space = space
        self._seed = untuned.config.seed
        self._objective = objective_for(untuned.config.gate)
        self._max_cost = max_cost
        storage = f"sqlite:///{(out / FILE).absolute().as_posix()}"
        self._study = optuna.create_study(
            storage=storage, study_name="tune", direction="maximize", load_if_exists=True
        )
        self._entries: dict[int, Entry] = {}
        ranges = {
            key: optuna.distributions.distribution_to_json(distribution)
            for key, distribution in space.distributions.items()
        }
        stored = {
            "format": FORMAT,
            "ranges": ranges,
            "untuned": digest(untuned.identity),
            **self._study.user_attrs,
        }
        check_format(out / FILE, stored["format"], FORMAT)
        if stored["ranges"] != ranges:
            raise InputError(
                f"tune.ranges: {out} holds a study of other ranges. Undo that, or choose another "
                "out=."
            )
        if stored["untuned"] != digest(untuned.identity):
            raise InputError(
                f"{out} holds a study of other data, texts or settings. Undo that, or choose "
                "another out=."
            )
        for key, value in stored.items():
            self._study.set_user_attr(key, value)

    def run(
        self, make_job: Callable[[str, Config], Job], launch: Callable[[Sequence[Job]], list[Entry]]
    ) -> list[Entry]:
        def job_of(number: int, params: Params) -> Job:
            return make_job(f"trial={number} {describe(params)}", self._space.config(params))

        for trial in self._study.trials:
            job = job_of(trial.number, trial.params)
            pruned = trial.state == TrialState.PRUNED
            (entry,) = launch([job.capped(trial.user_attrs["max_calls"]) if pruned else job])
            self._entries[trial.number] = replace(entry, pruned=pruned)
        while (first := len(self._entries)) < self._tune.trials:
            batch = dict(enumerate(self._ask(first), first))
            self._race(
                batch, {number: job_of(number, params) for number, params in batch.items()}, launch
            )
        return list(self._entries.values())

    def _ask(self, first: int) -> list[Params]:
        """Get the next batch of settings. Trials that a kill cut short are asked for again."""
        pending = self._study.user_attrs.get("pending", {})
        if asked := [params for number, params in pending.items() if int(number) >= first]:
            return asked
        judged = self._judged(first)
        count = min(self._tune.parallel, self._tune.trials - first)
        asked = [judged.ask(self._space.distributions).params for _ in range(count)]
        asked = [
            {key: self._rounded(key, value) for key, value in params.items()} for params in asked
        ]
        self._study.set_user_attr("pending", dict(enumerate(asked, first)))
        return asked

    def _race(
        self,
        batch: Mapping[int, Params],
        jobs: Mapping[int, Job],
        launch: Callable[[Sequence[Job]], list[Entry]],
    ) -> None:
        rungs = self._tune.rungs
        measured: dict[int, list[list[float]]] = {number: [] for number in batch}
        running = list(batch)
        for rung in range(1, rungs + 1):
            entries = launch(
                [jobs[number].capped(rung_calls(jobs[number], rung, rungs)) for number in running]
            )
            self._entries.update(zip(running, entries, strict=True))
            for number, entry in zip(running, entries, strict=True):
                if heldout := entry.heldout:
                    measured[number].append([rung, heldout.score, heldout.cost, heldout.lift.mean])
                    if rung < rungs and self._should_prune(measured[number]):
                        self._entries[number] = replace(entry, pruned=True)
            running = [
                number
                for number in running
                if not (self._entries[number].pruned or self._entries[number].error)
            ]
        for number, params in batch.items():
            entry = self._entries[number]
            if entry.pruned:
                state = TrialState.PRUNED
            elif entry.heldout:
                state = TrialState.COMPLETE
            else:
                state = TrialState.FAIL
            facts = {
                "rungs": measured[number],
                "max_calls": entry.job.max_calls,
            }
            self._study.add_trial(self._trial(params, state, facts))

    def _should_prune(self, measured: Sequence[Sequence[float]]) -> bool:
        trial = self._judged(0).ask()
        for rung, value in self._values(measured).items():
            trial.report(value, rung)
        return trial.should_prune()

    def _judged(self, number: int) -> optuna.Study:
        warmup = self._tune.warmup
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=warmup, seed=(self._seed * 100_003 + number) % 2**32
        )
        study = optuna.create_study(
            direction="maximize", sampler=sampler, pruner=optuna.pruners.MedianPruner(warmup)
        )
        study.add_trials(
            [
                self._trial(trial.params, trial.state, trial.user_attrs)
                for trial in self._study.trials
            ]
        )
        return study

    def _trial(self, params: Params, state: TrialState, facts: dict[str, Any]) -> FrozenTrial:
        values = self._values(facts["rungs"])
        return create_trial(
            state=state,
            value=None if state == TrialState.FAIL else values[max(values)],
            params=dict(params),
            distributions=self._space.distributions,
            intermediate_values=values,
            user_attrs=facts,
        )

    def _values(self, measured: Sequence[Sequence[float]]) -> dict[int, float]:
        """The objective's value at each rung, in the light of all trials so far."""
        entries = list(self._entries.values())
        results = [entry.result for entry in contenders(entries, self._max_cost) if entry.result]
        values = {}
        for rung, score, cost, lift in measured:
            trial = with_fair_lift(HeldoutResult(score=score, cost=cost, lift=lift), entries)
            if self._max_cost and cost > self._max_cost:
                values[int(rung)] = BARRED
            else:
                values[int(rung)] = self._objective.trial_value(trial, results or [trial])
        return values

    def _rounded(self, key: str, value: Any) -> Any:
        """Round a float to three digits, so that a label gives the very setting that ran."""
        distribution = self._space.distributions[key]
        if not isinstance(distribution, FloatDistribution):
            return value
        return min(distribution.high, max(distribution.low, float(f"{value:.3g}")))


def _leaves(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _distribution(key: str, given: Any, settled: Mapping[str, Any]) -> BaseDistribution:
    place = f"tune.ranges.{key}"
    if not any(
        key.startswith(tunable) if tunable.endswith(".") else key == tunable for tunable in TUNABLE
    ):
        known = ", ".join(
            f"{tunable}*" if tunable.endswith(".") else tunable for tunable in TUNABLE
        )
        raise InputError(
            f"{place}: this key cannot be tuned. These can: {known}. Sweep any other with -m."
        )
    if (
        not isinstance(given, list)
        or len(given) < 2
        or not all(isinstance(value, str | int | float) for value in given)
    ):
        raise InputError(
            f"{place}: give [low,high], or a list of two or more choices, not {given!r:.80}."
        )
    if len(given) > 2 or any(isinstance(value, str | bool) for value in given):
        return CategoricalDistribution(list(dict.fromkeys(given)))
    low, high = given
    if not (math.isfinite(low) and math.isfinite(high) and low < high):
        raise InputError(f"{place}: a range runs from low to high, and {given} does not.")
    fractional = any(isinstance(value, float) for value in (low, high, settled.get(key)))
    return FloatDistribution(low, high) if fractional else IntDistribution(low, high)


def _ends(distribution: BaseDistribution) -> Sequence[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    return distribution.low, distribution.high

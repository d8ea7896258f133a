from copy import copy
from dataclasses import replace
from pathlib import Path
from statistics import median

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from directives.errors import InputError
from optimize.commands.sweep.ranking import choose_trial
from optimize.commands.sweep.tune import TuneConfig, Tuner, make_space
from tests.support.planted import planted, settings
from tests.support.sweeps import simulate_sweep

GIVEN = settings(planted(), split=(4, 8, 20))


class Bench:
    """Stands in for the jobs: `curve` gives the score of a temperature, and the score of
    its control.
    """

    def __init__(self, curve):
        (self.real,) = simulate_sweep(
            planted(), {"a": {}}, split=(4, 8, 20), search={"max_calls": 30}
        ).entries
        self.curve, self.launched, self.dies_at = curve, [], None

    def make_job(self, label, config):
        plan = replace(
            self.real.job.plan,
            parts={"search": replace(self.real.job.plan.parts["search"], calls=400)},
        )
        return replace(
            self.real.job,
            label=label,
            plan=plan,
            experiment=replace(self.real.experiment, config=config),
        )

    def launch(self, jobs):
        self.launched += [(job.label, job.experiment.config.search.max_calls) for job in jobs]
        if len(self.launched) == self.dies_at:
            raise KeyboardInterrupt
        return [
            self._entry(job, *self.curve(job.experiment.config.model.temperature)) for job in jobs
        ]

    def _entry(self, job, score, control_score):
        searched, record = self.real.record.searched, copy(self.real.record)
        standing = searched.standings[searched.best]
        control = standing.heldout.controls["blind"]
        control = replace(
            control, score=control_score, lift=replace(control.lift, mean=score - control_score)
        )
        standing = replace(
            standing, heldout=replace(standing.heldout, score=score, controls={"blind": control})
        )
        record.searched = replace(searched, leads=True, standings={searched.best: standing})
        return replace(self.real, job=job, record=record)

    def tune(self, **changes):
        config = TuneConfig(**{"ranges": {"model": {"temperature": [0, 2]}}, **changes})
        return Tuner(config, make_space(GIVEN, config), self.real.experiment, None, Path()).run(
            self.make_job, self.launch
        )


def temperature(entry):
    return entry.job.experiment.config.model.temperature


def test_ranges_take_their_kind_from_the_setting():
    ranges = {
        "k": [1, 4],
        "model": {"temperature": [0, 1]},
        "selector": ["vote", "check_vote"],
        "search.batch": [4, 8, 9],
    }
    assert make_space(GIVEN, TuneConfig(ranges=ranges)).distributions == {
        "k": IntDistribution(1, 4),
        "model.temperature": FloatDistribution(0, 1),
        "selector": CategoricalDistribution(["vote", "check_vote"]),
        "search.batch": CategoricalDistribution([4, 8, 9]),
    }


def test_the_sampler_is_not_drawn_to_a_setting_that_ruins_its_control():
    # Heat costs the directive a little and its control a lot, so a trial's own lift is highest
    # where it is worst.
    entries = Bench(lambda heat: (0.9 - 0.1 * heat, 0.6 - 0.3 * heat)).tune(trials=16, rungs=1)
    assert choose_trial(entries, None) is min(entries, key=temperature)
    assert median(map(temperature, entries[8:])) < 0.7


def test_poor_trials_are_pruned_after_their_first_rung():
    bench = Bench(lambda heat: (0.9 - 0.3 * heat, 0.2))
    entries = bench.tune(trials=10, warmup=2, parallel=2)
    pruned = [entry for entry in entries if entry.pruned]
    assert pruned
    assert not choose_trial(entries, None).pruned
    for entry in entries:
        assert [calls for label, calls in bench.launched if label == entry.label] == [200, 400][
            : 2 - entry.pruned
        ]
    study = optuna.load_study(study_name="tune", storage="sqlite:///study.db")
    assert [trial.state.name == "PRUNED" for trial in study.trials] == [
        entry.pruned for entry in entries
    ]


def test_a_killed_study_goes_on_with_the_trial_that_was_cut_short():
    bench = Bench(lambda heat: (0.9, 0.2))
    bench.dies_at = 4
    with pytest.raises(KeyboardInterrupt):
        bench.tune(trials=3)
    begun = list(dict.fromkeys(label for label, _ in bench.launched))
    labels = [entry.label for entry in bench.tune(trials=3)]
    assert (labels[:2], len(labels)) == (begun, 3)
    with pytest.raises(InputError, match="a study of other ranges"):
        bench.tune(ranges={"k": [1, 2]})

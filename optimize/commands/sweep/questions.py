"""Sorting the jobs of a sweep into questions.

Only jobs that answer one question compete, and each has one winner.
"""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from directives.digest import digest
from directives.errors import InputError
from directives.names import to_name
from evaluators.models.accounts import Amount
from evaluators.models.meter import UNITS, Budget
from evaluators.tasks.splits import Splits
from evaluators.tasks.task import Example
from optimize.job.config import Config
from optimize.job.experiment import Experiment
from optimize.job.prepare import prepare
from optimize.search.objective.choice import objective_for

# One value of each serves the whole sweep.
SHARED_KEYS = ("out", "budget", "dry_run")
LEAST_BUDGET = Amount(calls=1, tokens=1, usd=1e-9)
_ROUNDING = 1e-3  # of one such step


@dataclass(frozen=True)
class Facet:
    """One way in which jobs can differ, so that they cannot be ranked together.

    `value` tells them apart. The first of `words` that does so too names them.
    """

    value: Callable[[Experiment], object]
    words: Sequence[Callable[[Config], object]]


def _model_in_use(experiment: Experiment) -> object:
    model = experiment.config.baseline or experiment.config.model
    return model.name, model.base_url


_FACETS = (
    # Models that are all tested against one baseline answer one question.
    Facet(_model_in_use, [lambda config: (config.baseline or config.model).name]),
    Facet(lambda experiment: experiment.config.gate.goal, [lambda config: config.gate.goal]),
    Facet(
        lambda experiment: experiment.identity["worker"],
        [lambda config: config.worker.name or config.worker.kind],
    ),
    Facet(
        lambda experiment: experiment.digests,
        [
            lambda config: Path(str(config.data.path or config.data.kind)).name.partition(".")[0],
            lambda config: f"split{config.data.split_seed}",
        ],
    ),
    Facet(lambda experiment: experiment.identity["judge"], [lambda config: config.judge.kind]),
)


@dataclass(frozen=True)
class Question:
    """The jobs that compete for one promotion.

    `experiments` holds each job by its label, as it would be gated: with this question's name, out
    and budget.

    `used` is every task that a job of the same given name trains or selects on, in any question.
    """

    name: str
    out: Path
    budget: Budget
    experiments: Mapping[str, Experiment]
    used: Sequence[Example]

    def pose(self, experiment: Experiment) -> Experiment:
        """Give an experiment this question's name, out and budget."""
        experiment = experiment.with_settings(
            {"name": self.name, "out": self.out, "budget": self.budget}
        )
        template, base = (
            replace(directive, name=self.name)
            for directive in (experiment.template, experiment.base)
        )
        return replace(experiment, template=template, base=base)

    def folder(self, label: str) -> Path:
        """A job's folder. It does not depend on the other jobs, so a sweep can be extended."""
        words = label.replace("=", "-").replace(" ", "_")
        return self.out / (
            words if to_name(words) == words else f"{to_name(words)}-{digest(label)[:6]}"
        )


def pose_questions(
    configs: Mapping[str, Config], *more_identity: object
) -> tuple[Path, list[Question]]:
    """The sweep's own folder, and its questions.

    `more_identity` is whatever else the default folder depends on.
    """
    first = next(iter(configs.values()))
    for key in SHARED_KEYS:
        if any(getattr(config, key) != getattr(first, key) for config in configs.values()):
            if key == "budget":
                remedy = "To vary what a job may spend, sweep search.max_calls."
            else:
                remedy = "Give it once."
            raise InputError(
                f"{key} holds for the whole sweep, so it cannot differ between jobs. {remedy}"
            )
    experiments = _prepare_all(configs)
    defaults = sorted(str(experiment.out) for experiment in experiments.values())
    root = (
        first.out
        or Path("runs")
        / f"{first.name}-sweep-{digest(defaults, sorted(configs), more_identity)[:8]}"
    )
    members = defaultdict[str, dict[str, Experiment]](dict)
    used: dict[str, list[Example]] = {}
    for given in dict.fromkeys(config.name for config in configs.values()):
        namesakes = {
            label: experiment
            for label, experiment in experiments.items()
            if experiment.config.name == given
        }
        splits = {
            id(experiment.splits): experiment.splits for experiment in namesakes.values()
        }.values()
        for label, name in _promoted_names(given, namesakes).items():
            members[name][label] = namesakes[label]
            used[name] = [
                example for shared in splits for example in (*shared.train, *shared.heldout)
            ]
    questions = []
    for name, jobs in members.items():
        _require_one_in_use([experiment.config for experiment in jobs.values()])
        budget = portion(first.budget, caps_of(first.budget) * (len(jobs) / len(configs)))
        blank = Question(name, root / name if len(members) > 1 else root, budget, {}, used[name])
        questions.append(
            replace(
                blank,
                experiments={label: blank.pose(experiment) for label, experiment in jobs.items()},
            )
        )
    return root, questions


@contextmanager
def naming(label: str) -> Iterator[None]:
    """Add the job's label to any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In the job {label}: {error}") from error


def caps_of(budget: Budget) -> Amount:
    return Amount(*(getattr(budget, unit) or 0 for unit in UNITS))


def portion(whole: Budget, amount: Amount) -> Budget:
    """`amount`, rounded down to no less than `LEAST_BUDGET`, in the units that `whole` caps."""
    caps: dict[str, Any] = {}
    for unit in UNITS:
        if getattr(whole, unit):
            step = getattr(LEAST_BUDGET, unit)
            steps = math.floor(getattr(amount, unit) / step + _ROUNDING)
            caps[unit] = max(1, steps) * step
    return Budget(**caps)


def _require_one_in_use(configs: Sequence[Config]) -> None:
    """Refuse jobs that run the model in use under different settings.

    Under gate.goal=cheaper, the job whose settings crippled what is in use would win.
    """
    first, *others = (
        (config.baseline or config.model).hashed({"timeout", "retries"}) for config in configs
    )
    differing = [
        key for other in others for key in {**first, **other} if first.get(key) != other.get(key)
    ]
    if differing and not objective_for(configs[0].gate).meets_retries:
        raise InputError(
            f"model.{differing[0]}: what is in use must run alike in every job, and it inherits "
            f"this setting. Add baseline.{differing[0]}=<the value in use>."
        )


def _prepare_all(configs: Mapping[str, Config]) -> dict[str, Experiment]:
    """Prepare each job.

    Jobs on the same data share one copy of it, in memory and on the way to a worker.
    """
    experiments: dict[str, Experiment] = {}
    shared: dict[str, Splits] = {}
    for label, config in configs.items():
        with naming(label):
            experiment = prepare(config)
        experiments[label] = replace(
            experiment, splits=shared.setdefault(digest(experiment.digests), experiment.splits)
        )
    return experiments


def _promoted_names(given: str, experiments: Mapping[str, Experiment]) -> dict[str, str]:
    names = dict.fromkeys(experiments, given)
    for facet in _FACETS:
        values = {
            label: json.dumps(facet.value(experiment), sort_keys=True)
            for label, experiment in experiments.items()
        }
        if (count := len(set(values.values()))) == 1:
            continue
        options = [
            {
                label: to_name(str(word(experiment.config)))
                for label, experiment in experiments.items()
            }
            for word in facet.words
        ]
        options.append({label: digest(value)[:8] for label, value in values.items()})
        for words in options:
            # Names that differ only in case share a ledger.
            pairs = {(values[label], word.lower()) for label, word in words.items()}
            if len(pairs) == len({word for _, word in pairs}) == count:
                break
        names = {label: f"{name}.{words[label]}" for label, name in names.items()}
    return names

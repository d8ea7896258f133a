"""Sorting the jobs of a sweep into questions. Only jobs that answer one question compete, and each has one winner."""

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
from optimize.job.experiment import Experiment, prepare
from optimize.search.objective.choice import objective_for

# One value of each serves the whole sweep.
SHARED_KEYS = ("out", "budget", "dry_run")
LEAST_BUDGET = Amount(calls=1, tokens=1, usd=1e-9)
_ROUNDING = 1e-3  # of one such step


@dataclass(frozen=True)
class Facet:
    """Jobs with another `value` cannot be ranked together. The first of `words` to tell them apart names them."""

    value: Callable[[Experiment], object]
    words: Sequence[Callable[[Config], object]]


_FACETS = (
    # Models that are all tested against one baseline answer one question.
    Facet(
        lambda one: ((model := one.config.baseline or one.config.model).name, model.base_url),
        [lambda config: (config.baseline or config.model).name],
    ),
    Facet(lambda one: one.config.gate.goal, [lambda config: config.gate.goal]),
    Facet(
        lambda one: one.identity["worker"],
        [lambda config: config.worker.name or config.worker.kind],
    ),
    Facet(
        lambda one: one.digests,
        [
            lambda config: Path(str(config.data.path or config.data.kind)).name.partition(".")[0],
            lambda config: f"split{config.data.split_seed}",
        ],
    ),
    Facet(lambda one: one.identity["judge"], [lambda config: config.judge.kind]),
)


@dataclass(frozen=True)
class Question:
    """`experiments` holds each job by its label, as it would be gated: with this question's name, out and budget.

    `used` is every task that a job of the same given name trains or selects on, in any question.
    """

    name: str
    out: Path
    budget: Budget
    experiments: Mapping[str, Experiment]
    used: Sequence[Example]

    def pose(self, experiment: Experiment) -> Experiment:
        config = experiment.config.model_copy(
            update={"name": self.name, "out": self.out, "budget": self.budget}
        )
        template, base = (
            replace(one, name=self.name) for one in (experiment.template, experiment.base)
        )
        return replace(experiment, config=config, template=template, base=base)

    def folder(self, label: str) -> Path:
        """It does not depend on the other jobs, so a sweep can be extended."""
        words = label.replace("=", "-").replace(" ", "_")
        return self.out / (
            words if to_name(words) == words else f"{to_name(words)}-{digest(label)[:6]}"
        )


def pose_questions(
    configs: Mapping[str, Config], *more_identity: object
) -> tuple[Path, list[Question]]:
    """The sweep's own folder, and its questions. `more_identity` is whatever else the default folder depends on."""
    first = next(iter(configs.values()))
    for key in SHARED_KEYS:
        if any(getattr(config, key) != getattr(first, key) for config in configs.values()):
            remedy = (
                "To vary what a job may spend, sweep search.max_calls."
                if key == "budget"
                else "Give it once."
            )
            raise InputError(
                f"{key} holds for the whole sweep, so it cannot differ between jobs. {remedy}"
            )
    experiments = _prepare_all(configs)
    defaults = sorted(str(one.out) for one in experiments.values())
    root = (
        first.out
        or Path("runs")
        / f"{first.name}-sweep-{digest(defaults, sorted(configs), more_identity)[:8]}"
    )
    members = defaultdict[str, dict[str, Experiment]](dict)
    used: dict[str, list[Example]] = {}
    for given in dict.fromkeys(config.name for config in configs.values()):
        namesakes = {label: one for label, one in experiments.items() if one.config.name == given}
        splits = {id(one.splits): one.splits for one in namesakes.values()}.values()
        for label, name in _promoted_names(given, namesakes).items():
            members[name][label] = namesakes[label]
            used[name] = [example for own in splits for example in (*own.train, *own.heldout)]
    questions = []
    for name, own in members.items():
        _require_one_in_use([one.config for one in own.values()])
        budget = portion(first.budget, caps_of(first.budget) * (len(own) / len(configs)))
        blank = Question(name, root / name if len(members) > 1 else root, budget, {}, used[name])
        questions.append(
            replace(blank, experiments={label: blank.pose(one) for label, one in own.items()})
        )
    return root, questions


@contextmanager
def naming(label: str) -> Iterator[None]:
    """Bad input says which job it belongs to."""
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
    """Under gate.goal=cheaper, the job whose settings crippled what is in use would win."""
    first, *others = ((one.baseline or one.model).hashed({"timeout", "retries"}) for one in configs)
    differing = [
        key for other in others for key in {**first, **other} if first.get(key) != other.get(key)
    ]
    if differing and not objective_for(configs[0].gate).meets_retries:
        raise InputError(
            f"model.{differing[0]}: what is in use must run alike in every job, and it inherits this setting. "
            f"Add baseline.{differing[0]}=<the value in use>."
        )


def _prepare_all(configs: Mapping[str, Config]) -> dict[str, Experiment]:
    """Jobs on the same data share one copy of it, in memory and on the way to a worker."""
    experiments, shared = dict[str, Experiment](), dict[str, Splits]()
    for label, config in configs.items():
        with naming(label):
            made = prepare(config)
        experiments[label] = replace(
            made, splits=shared.setdefault(digest(made.digests), made.splits)
        )
    return experiments


def _promoted_names(given: str, experiments: Mapping[str, Experiment]) -> dict[str, str]:
    names = dict.fromkeys(experiments, given)
    for facet in _FACETS:
        values = {
            label: json.dumps(facet.value(one), sort_keys=True)
            for label, one in experiments.items()
        }
        if (count := len(set(values.values()))) == 1:
            continue
        options = [
            {label: to_name(str(word(one.config))) for label, one in experiments.items()}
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

"""What is in use, as a run measured it: the "before" of every figure in the account."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isclose
from statistics import fmean

from evaluators.measure.compare import INCUMBENT, Comparison, Pair, by_family
from evaluators.measure.rollout import Rollout, Trial, kept
from optimize.search.config import PURPOSE
from optimize.state.events import Proposed
from optimize.state.names import BASE_PROMPT, IN_USE
from optimize.state.record import Record
from optimize.state.release_1 import arm_id
from optimize.views.pairings import Arms, arms_of


@dataclass(frozen=True)
class InUse:
    """The promoted version, else `current=`, else the base prompt.

    `heldout` holds its figures where only the search measured it, as one of its seeds.
    """

    name: str
    texts: Mapping[str, str]
    model: str
    version: int | None = None
    heldout: Comparison | None = None


def in_use_of(record: Record) -> InUse:
    assert record.started and record.opened
    baseline = record.opened.config.get("baseline")
    model = baseline["name"] if baseline else model_of(record)
    if record.look:
        deployed = record.look.in_use or record.look.incumbent
        if deployed is None:
            return InUse(BASE_PROMPT, record.started.base.texts, model)
        if deployed.version:
            model = deployed.settings.get("model", {}).get("name", model)
        return InUse(IN_USE, deployed.texts, model, deployed.version)
    seed = _promoted_seed(record)
    standing = record.searched.standings.get(seed.id) if seed and record.searched else None
    if seed is None or standing is None or standing.heldout is None:
        return InUse(BASE_PROMPT, record.started.base.texts, model)
    version = int(seed.source.rpartition("@")[2])
    return InUse(IN_USE, seed.texts, model, version, standing.heldout)


def model_of(record: Record) -> str:
    """The model, or the outside agent, that the run's own texts ran on."""
    assert record.started
    return str(record.started.template.settings.get("model", {}).get("name", ""))


def replies_beside_in_use(record: Record, best: Proposed, comparison: Comparison) -> list[Pair]:
    """Pair each of the best text's rollouts with that of what is in use, if the journal has them."""
    assert record.started
    if record.look and record.decision and record.decision.comparison:
        arms = arms_of(record, record.look.purpose, "test")
    else:
        arms = arms_of(record, PURPOSE, "heldout")
    served = comparison.served
    new = kept(arms.get(served.candidate if served else best.arm, {}).values())
    seed = _promoted_seed(record)
    if seed and not comparison.saving and in_use_of(record).heldout:
        return _paired(new, arms.get(seed.arm, {}))
    if comparison.in_use and INCUMBENT in comparison.controls:
        return _pairs_that_reproduce(comparison, new, arms)
    if INCUMBENT in comparison.controls and not comparison.saving:
        return []  # the first release did not run what was in use at its own k
    first_attempts = served.pool[0][0] if served else arm_id(record, record.started.base)
    return _paired(new, arms.get(first_attempts, {}))


def _promoted_seed(record: Record) -> Proposed | None:
    """A search starts from the promoted version too, after any seeds that the user gave."""
    assert record.started
    prefix = f"promoted:{record.started.base.name}@"
    seeds = [
        candidate
        for candidate in record.candidates.values()
        if candidate.source.startswith(prefix) and candidate.source.removeprefix(prefix).isdigit()
    ]
    return seeds[-1] if seeds else None


def _pairs_that_reproduce(comparison: Comparison, new: Sequence[Rollout], arms: Arms) -> list[Pair]:
    """A comparison stores the score and the cost of what is in use, and not the id of its arm."""
    assert comparison.in_use
    served = comparison.served
    draws = {arm for draw in served.pool for arm in draw} if served else set()
    others = [arm for arm in arms if not served or arm != served.candidate]
    # Should an arm of the base prompt give the very same figures, it is the less likely one.
    for arm in sorted(others, key=lambda arm: (arm in draws) != bool(comparison.saving)):
        pairs = _paired(new, arms[arm])
        if not pairs:
            continue
        score = fmean(by_family([pair[0] for pair in pairs], [old.score for _, old in pairs]))
        new_cost = sum(rollout.cost(comparison.unit) for rollout, _ in pairs)
        old_cost = sum(rollout.cost(comparison.unit) for _, rollout in pairs)
        same_cost = isclose(old_cost, new_cost * comparison.in_use_cost_ratio, rel_tol=1e-6)
        if same_cost and isclose(score, comparison.in_use.before, abs_tol=1e-9):
            return pairs
    return []


def _paired(new: Sequence[Rollout], old: Mapping[Trial, Rollout]) -> list[Pair]:
    """An arm that ran only once at a task stands beside each repeat of the new text."""
    pairs = [(rollout, old.get(rollout.trial) or old.get((rollout.task, 0))) for rollout in new]
    return [(rollout, other) for rollout, other in pairs if other and not other.lost]

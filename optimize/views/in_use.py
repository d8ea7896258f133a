"""What is in use, as a run measured it: the "before" of every figure in the account."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isclose
from statistics import fmean

from evaluators.measure.compare import INCUMBENT, Comparison, Pair, by_family
from evaluators.measure.rollout import Rollout, Trial, kept
from optimize.search.config import PURPOSE
from optimize.state.events import Proposed
from optimize.state.migration import arm_id
from optimize.state.names import BASE_PROMPT, IN_USE
from optimize.state.record import Record
from optimize.views.pairings import Arms, arms_of


@dataclass(frozen=True)
class InUse:
    """The promoted version, else `current=`, else the base prompt."""

    name: str
    texts: Mapping[str, str]
    model: str
    version: int | None = None


def in_use_of(record: Record) -> InUse:
    assert record.started and record.opened
    baseline = record.opened.config.get("baseline")
    model = baseline["name"] if baseline else model_of(record)
    if record.look:
        deployed = record.look.in_use or record.look.incumbent
        tested = record.decision.comparison if record.decision else None
        if tested and tested.in_use_model:
            model = tested.in_use_model
        elif deployed and deployed.version:
            model = deployed.settings.get("model", {}).get("name", model)
        if deployed is None:
            return InUse(BASE_PROMPT, record.started.base.texts, model)
        return InUse(IN_USE, deployed.texts, model, deployed.version)
    seed = _promoted_seed(record)
    if seed is None:
        return InUse(BASE_PROMPT, record.started.base.texts, model)
    return InUse(IN_USE, seed.texts, model, version=int(seed.source.rpartition("@")[2]))


def model_of(record: Record) -> str:
    """The model, or the outside agent, that the run's own texts ran on."""
    assert record.started
    return str(record.started.template.settings.get("model", {}).get("name", ""))


def tested_replies(record: Record, best: Proposed, comparison: Comparison) -> list[Pair]:
    """Pair each of the finalist's test rollouts with that of what is in use, if there is one."""
    assert record.look
    arms = arms_of(record, record.look.purpose, "test")
    new = kept(
        arms.get(comparison.served.candidate if comparison.served else best.arm, {}).values()
    )
    if INCUMBENT not in comparison.controls:
        return _paired(new, arms.get(_first_attempts(record, comparison), {}))
    if comparison.in_use_arm:
        return _paired(new, arms.get(comparison.in_use_arm, {}))
    return _pairs_that_reproduce(comparison, new, arms) if comparison.in_use else []


def heldout_replies(
    record: Record, best: Proposed, comparison: Comparison
) -> tuple[list[Pair], bool]:
    """The same on held-out tasks, and whether what is in use is other than the base prompt.

    A search sets each candidate against the base prompt on its own model, whatever is in use.
    """
    arms = arms_of(record, PURPOSE, "heldout")
    new = kept(arms.get(best.arm, {}).values())
    seed = _promoted_seed(record)
    in_use = _arm_to_undercut(record, comparison, arms) or (seed.arm if seed else "")
    pairs = _paired(new, arms.get(in_use, {}))
    if pairs:
        return pairs, True
    return _paired(new, arms.get(_first_attempts(record, comparison), {})), False


def _first_attempts(record: Record, comparison: Comparison) -> str:
    """The arm of the base prompt."""
    assert record.started
    served = comparison.served
    return served.pool[0][0] if served else arm_id(record, record.started.base)


def _arm_to_undercut(record: Record, comparison: Comparison, arms: Arms) -> str:
    """A search for a cheaper text also runs what is in use, as neither candidate nor control."""
    assert record.opened
    if record.opened.config["gate"].get("goal") != "cheaper" or comparison.served is None:
        return ""
    known = {candidate.arm for candidate in record.candidates.values()}
    known |= {arm for draw in comparison.served.pool for arm in draw}
    whole = len(arms.get(_first_attempts(record, comparison), ()))
    return next((arm for arm in arms if arm not in known and len(arms[arm]) >= whole), "")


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
    """Find the pairs of a comparison that stores the score and cost in use, but not the arm."""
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

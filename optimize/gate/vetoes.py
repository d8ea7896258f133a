"""Harm that refuses a text whatever its mean score: to what is protected, or to rare classes."""

from dataclasses import replace

from evaluators.measure.compare import Change, Comparison
from evaluators.measure.statistics import likelihood_p
from optimize.gate.protect import FEWEST_IN_A_SLICE, METRIC, VETO_ALPHA, Protected
from optimize.gate.wording import moved, points
from optimize.state.events import Decision

# A smaller fall, on a slice too small to test, is taken for the luck of a reply.
LEAST_UNTESTED_FALL = 0.05
MOST_NAMED = 5
AFTER_A_VETO = (
    "Mend the text where it does harm, or say in search.goal what must not suffer and search again."
)


def veto(comparison: Comparison, margin: float) -> str:
    """Describe the harm that was shown, if any. Balanced accuracy may fall by `margin`."""
    sentences = []
    harmed = [
        f"{name} went {moved(change, name)}"
        for name, change in comparison.slices.items()
        if change.harmed
    ]
    if harmed:
        sentences.append(f"Vetoed by gate.protect: {'; '.join(harmed)}.")
    balanced = _fall_in_balance(comparison, margin)
    if balanced and balanced.harmed:
        sentences.append(
            "Vetoed, because it gives up rare classes: balanced accuracy, which counts each "
            f"class alike, went {moved(balanced)}."
        )
    return " ".join(sentences)


def with_vetoes(
    decision: Decision, comparison: Comparison, protected: Protected, margin: float
) -> Decision:
    """The verdict on the mean score, changed by what was seen where harm is looked for."""
    has_passed = decision.verdict == "promoted"
    if harm := veto(comparison, margin):
        if has_passed:
            reason = f"{harm} Over all tasks it would have passed."
        else:
            reason = f"{decision.reason} {harm}"
        return Decision("not_proven", reason, AFTER_A_VETO, follow_up="search")
    if not has_passed:
        return decision
    if doubt := untested_fall(comparison):
        return doubt
    return replace(decision, reason=f"{decision.reason} {assurance(comparison, protected)}".strip())


def untested_fall(comparison: Comparison) -> Decision | None:
    """A protected slice that fell, and is so small that even a total loss would be no veto."""
    alpha = VETO_ALPHA / max(1, len(comparison.slices))
    fallen = [
        f"{name} has {change.n}, and went {_bare_change(change)}"
        for name, change in comparison.slices.items()
        if not name.startswith(METRIC)
        and change.change < -LEAST_UNTESTED_FALL
        and likelihood_p([1.0] * change.n) > alpha
    ]
    if not fallen:
        return None
    return Decision(
        "inconclusive",
        f"Too few protected tasks to tell harm from luck: {_listed(fallen)}. Over all tasks it "
        "would have passed.",
        "Add rows of that kind to the data, and put the text through `beatblind gate`.",
        follow_up="retest",
    )


def assurance(comparison: Comparison, protected: Protected) -> str:
    """What a pass may say of the protected slices."""
    sizes = dict.fromkeys(protected.slices, 0)
    sizes |= {name: change.n for name, change in comparison.slices.items()}
    small = [f"{name} has {size}" for name, size in sizes.items() if size < FEWEST_IN_A_SLICE]
    if not small:
        return "No harm was detected where gate.protect looks." if sizes else ""
    elsewhere = " Elsewhere, no harm was detected." if len(small) < len(sizes) else ""
    return f"Too few test tasks to rule out harm: {_listed(small)}.{elsewhere}"


def watched_changes(comparison: Comparison, margin: float) -> list[Change]:
    """Every figure that could become a veto."""
    balanced = _fall_in_balance(comparison, margin)
    return [*comparison.slices.values(), *([balanced] if balanced else [])]


def _fall_in_balance(comparison: Comparison, margin: float) -> Change | None:
    balanced = comparison.balanced
    return balanced if balanced and balanced.change < -margin else None


def _bare_change(change: Change) -> str:
    if change.is_relative:
        return f"by {points(change.change)}"
    return f"from {change.before:.0%} to {change.score:.0%}"


def _listed(items: list[str]) -> str:
    more = f", and {len(items) - MOST_NAMED} more" if len(items) > MOST_NAMED else ""
    return ", ".join(items[:MOST_NAMED]) + more

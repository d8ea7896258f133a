"""The rule that a directive does the same work with less effort. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median

from evaluators.measure.compare import by_family
from evaluators.measure.rollout import Rollout
from evaluators.measure.statistics import ZERO, sign_test
from evaluators.workers.worker import own_turns
from optimize.commands.study.config import Effort, StudySettings
from optimize.state.findings import Ruling

Pair = tuple[Rollout, Rollout]  # the directive's and the baseline's, on one trial


def effort(rollout: Rollout, unit: Effort) -> int | None:
    """Count a rollout's effort over all its attempts and critiques, not only the one kept."""
    attempts = [shot.attempt for shot in rollout.work.shots]
    if unit == "tokens":
        return rollout.usage.tokens
    if unit == "tool_calls":
        return sum(len(attempt.tool_calls) for attempt in attempts)
    turns = sum(
        message["role"] == "assistant" for attempt in attempts for message in own_turns(attempt)
    )
    return turns + len(rollout.work.critiques)


def rule_on_reduction(
    pairs: Sequence[Pair], unit: Effort, settings: StudySettings, alpha: float
) -> Ruling:
    """Rule on whether the directive takes less effort.

    A family counts once, by the median of its pairs. Where the directive's own calls were lost, it
    scores 0.
    """
    words = unit.replace("_", " ")
    families: defaultdict[str, list[float]] = defaultdict(list)
    for treated, other in pairs:
        if (
            not (treated.lost or other.lost)
            and min(treated.score, other.score) >= settings.pass_score - ZERO
        ):
            spent, before = effort(treated, unit), effort(other, unit)
            if spent is None or before is None:
                return Ruling(
                    unit, "inconclusive", f"The worker reported no {words} on task {treated.task}."
                )
            if before:
                reduction = (before - spent) / before
            else:
                reduction = -1.0 if spent else 0.0
            families[treated.family].append(reduction)
    if not families:
        return Ruling(
            unit,
            "inconclusive",
            f"Both arms passed on no task, so their {words} cannot be compared.",
        )
    savings = [median(reductions) for reductions in families.values()]
    fewer = sum(saving > 0 for saving in savings)
    more = sum(saving < 0 for saving in savings)
    middle = median(savings)
    p = sign_test(fewer, more)
    scored = [(treated, other) for treated, other in pairs if not other.lost]
    drop = fmean(
        by_family(
            [treated for treated, _ in scored],
            [other.score - treated.score for treated, other in scored],
        )
    )
    figures = {"median_reduction": middle, "p": p, "fewer": fewer, "more": more, "score_drop": drop}
    figures |= {"families": len(savings), "pairs": sum(map(len, families.values()))}
    said = (
        f"The median reduction in {words} is {middle:.0%}: fewer in {fewer} and more in {more} of "
        f"the {len(savings)} families where both arms passed (p = {p:.2g})."
    )
    if p > alpha or middle <= ZERO:
        return Ruling(
            unit,
            "not_proven",
            f"{said} It needs a median above 0 and p at most {alpha:.2g}.",
            figures,
        )
    if middle < settings.min_reduction - ZERO:
        return Ruling(
            unit,
            "not_proven",
            f"{said} That is below study.min_reduction={settings.min_reduction:g}.",
            figures,
        )
    if drop > settings.max_score_drop + ZERO:
        bar = f"study.max_score_drop={settings.max_score_drop:g}"
        return Ruling(
            unit,
            "not_proven",
            f"{said} But the score fell by {drop:.3f}, which is over {bar}.",
            figures,
        )
    return Ruling(unit, "proven", said, figures)

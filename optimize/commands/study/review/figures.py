"""Agreement between graders, and each arm's score as reviewed. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from evaluators.measure.compare import by_family, paired_lift
from optimize.commands.study.review.key import Output

PASS_MARK = 0.5


@dataclass(frozen=True)
class Agreement:
    """`kappa` is None if both gave one and the same grade throughout, since chance then explains it all."""

    n: int
    agreed: int
    kappa: float | None


@dataclass(frozen=True)
class Reviewed:
    """One condition, on the `pairs` that both arms have. Scores and lifts are means over families."""

    pairs: int
    families: int
    directive: float
    baseline: float
    lift: float
    ci: tuple[float, float]
    grader_lift: float


@dataclass(frozen=True)
class GraderAgreement:
    """On pass or fail, since a grader's fractions seldom equal a person's. The counts are of the grader's errors."""

    agreement: Agreement
    false_passes: int
    false_fails: int


def agreement(pairs: Sequence[tuple[float, float]]) -> Agreement:
    """Cohen's kappa is (observed - chance) / (1 - chance), with each distinct grade as a category."""
    n, agreed = len(pairs), sum(one == other for one, other in pairs)
    first, second = Counter(one for one, _ in pairs), Counter(other for _, other in pairs)
    by_chance = sum(times * second[grade] for grade, times in first.items())  # of n * n
    return Agreement(
        n, agreed, (n * agreed - by_chance) / (n * n - by_chance) if by_chance < n * n else None
    )


def by_condition(grades: Mapping[Output, float]) -> dict[str, Reviewed]:
    baselines = {
        (one.condition, one.task, one.repeat): one for one in grades if one.arm == "baseline"
    }
    pairs: dict[str, list[tuple[Output, Output]]] = {}
    for one in grades:
        if one.arm == "directive" and (
            baseline := baselines.get((one.condition, one.task, one.repeat))
        ):
            pairs.setdefault(one.condition, []).append((one, baseline))
    return {condition: _reviewed(own, grades) for condition, own in pairs.items()}


def with_grader(grades: Mapping[Output, float]) -> dict[str, GraderAgreement]:
    """For all outputs and for each arm: a grader that errs more for one arm has bent the study's lift."""
    figures = {}
    for arm in ("all", "directive", "baseline"):
        passes = [
            (one.score >= PASS_MARK, grades[one] >= PASS_MARK)
            for one in grades
            if arm in ("all", one.arm)
        ]
        figures[arm] = GraderAgreement(
            agreement(passes), passes.count((True, False)), passes.count((False, True))
        )
    return figures


def _reviewed(pairs: Sequence[tuple[Output, Output]], grades: Mapping[Output, float]) -> Reviewed:
    tasks = [one for one, _ in pairs]
    lift = paired_lift(tasks, [grades[one] - grades[baseline] for one, baseline in pairs])
    return Reviewed(
        pairs=len(pairs),
        families=lift.n,
        directive=fmean(by_family(tasks, [grades[one] for one, _ in pairs])),
        baseline=fmean(by_family(tasks, [grades[baseline] for _, baseline in pairs])),
        lift=lift.mean,
        ci=lift.ci,
        grader_lift=fmean(
            by_family(tasks, [one.score - baseline.score for one, baseline in pairs])
        ),
    )

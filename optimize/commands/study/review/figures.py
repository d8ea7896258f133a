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
    """`kappa` is None if both gave one and the same grade throughout, since chance then
    explains it all.
    """

    n: int
    agreed: int
    kappa: float | None


@dataclass(frozen=True)
class Reviewed:
    """One condition, on the `pairs` that both arms have.

    Scores and lifts are means over families.
    """

    pairs: int
    families: int
    directive: float
    baseline: float
    lift: float
    ci: tuple[float, float]
    grader_lift: float


@dataclass(frozen=True)
class GraderAgreement:
    """On pass or fail, since a grader's fractions seldom equal a person's.

    The counts are of the grader's errors.
    """

    agreement: Agreement
    false_passes: int
    false_fails: int


def agreement(pairs: Sequence[tuple[float, float]]) -> Agreement:
    """Cohen's kappa is (observed - chance) / (1 - chance), with each distinct grade as a
    category.
    """
    n, agreed = len(pairs), sum(grade == other for grade, other in pairs)
    first, second = Counter(grade for grade, _ in pairs), Counter(other for _, other in pairs)
    by_chance = sum(times * second[grade] for grade, times in first.items())  # of n * n
    return Agreement(
        n, agreed, (n * agreed - by_chance) / (n * n - by_chance) if by_chance < n * n else None
    )


def by_condition(grades: Mapping[Output, float]) -> dict[str, Reviewed]:
    baselines = {
        (output.condition, output.task, output.repeat): output
        for output in grades
        if output.arm == "baseline"
    }
    pairs: dict[str, list[tuple[Output, Output]]] = {}
    for output in grades:
        if output.arm == "directive" and (
            baseline := baselines.get((output.condition, output.task, output.repeat))
        ):
            pairs.setdefault(output.condition, []).append((output, baseline))
    return {condition: _reviewed(matched, grades) for condition, matched in pairs.items()}


def with_grader(grades: Mapping[Output, float]) -> dict[str, GraderAgreement]:
    """For all outputs and for each arm: a grader that errs more for one arm has bent the
    study's lift.
    """
    figures = {}
    for arm in ("all", "directive", "baseline"):
        passes = [
            (output.score >= PASS_MARK, grades[output] >= PASS_MARK)
            for output in grades
            if arm in ("all", output.arm)
        ]
        figures[arm] = GraderAgreement(
            agreement(passes), passes.count((True, False)), passes.count((False, True))
        )
    return figures


def _reviewed(pairs: Sequence[tuple[Output, Output]], grades: Mapping[Output, float]) -> Reviewed:
    tasks = [output for output, _ in pairs]
    lift = paired_lift(tasks, [grades[output] - grades[baseline] for output, baseline in pairs])
    return Reviewed(
        pairs=len(pairs),
        families=lift.n,
        directive=fmean(by_family(tasks, [grades[output] for output, _ in pairs])),
        baseline=fmean(by_family(tasks, [grades[baseline] for _, baseline in pairs])),
        lift=lift.mean,
        ci=lift.ci,
        grader_lift=fmean(
            by_family(tasks, [output.score - baseline.score for output, baseline in pairs])
        ),
    )

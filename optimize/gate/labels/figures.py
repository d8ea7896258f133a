"""A comparison from a ballot and a person's answers. It knows lifts, and no score. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from operator import mul

from evaluators.measure.compare import (
    Change,
    Comparison,
    Control,
    Labelled,
    paired_lift,
    with_margin_or_losses,
)
from evaluators.measure.statistics import likelihood_p, past_margin
from optimize.gate.protect import METRIC, VETO_ALPHA, worst_change
from optimize.gate.rules import harder
from optimize.state.ballot import CANNOT_TELL, LEFT, RIGHT, Ballot, Entry, Question
from optimize.state.events import Look
from optimize.state.labels import is_answer

Answers = Mapping[str, str]  # by the question's id


def answered(entries: Sequence[Entry], answers: Answers) -> Sequence[Entry]:
    """The entries before the first gap. Later ones might have been picked for being easy."""
    for place, entry in enumerate(entries):
        if any(question.id not in answers for question in entry.questions):
            return entries[:place]
    return entries


def with_answers(ballot: Ballot, answers: Answers) -> tuple[Ballot, Labelled]:
    """The ballot with every difference known, as far as the answers go."""
    protected = answered(ballot.protected, answers)
    entries = answered(ballot.entries, answers)
    frequent = answered(ballot.frequent, answers)
    counted = replace(
        ballot, protected=tuple(protected), entries=tuple(entries), frequent=tuple(frequent)
    ).questions
    judged = [
        question for question in counted if question.judged and answers[question.id] != CANNOT_TELL
    ]
    agreed = sum(
        _preference(question.judged) == _preference(_marks(ballot, question, answers))
        for question in judged
    )
    settled = replace(
        ballot,
        protected=tuple(_settled(ballot, entry, answers) for entry in protected),
        entries=tuple(_settled(ballot, entry, answers) for entry in entries),
        frequent=tuple(_settled(ballot, entry, answers) for entry in frequent),
    )
    untold = sum(answers[question.id] == CANNOT_TELL for question in counted)
    return settled, Labelled(len(counted), ballot.differing, len(judged), agreed, untold)


def comparison_of(ballot: Ballot, labelled: Labelled, look: Look) -> Comparison | None:
    """From entries whose differences are known. None if there is none.

    The text's score stands as 0, and each control's as far from it as the lift says.
    """
    entries = [entry for entry in ballot.entries if not entry.lost]
    if not entries:
        return None
    ways: defaultdict[str, list[Control]] = defaultdict(list)
    for place, rival in enumerate(ballot.rivals):
        ways[rival.name].append(_control(ballot, place, look.margin))
    replaced = next(place for place, rival in enumerate(ballot.rivals) if rival.is_replaced)
    metrics = {
        name: change for name, change in ballot.unscored.slices.items() if name.startswith(METRIC)
    }
    return replace(
        ballot.unscored,
        n=len(entries),
        families=len(entries),
        score=0.0,
        ci=(0.0, 0.0),
        oracle=0.0,
        noise=None,
        controls={name: harder(found, look.alpha, look.min_lift) for name, found in ways.items()},
        in_use=_change(entries, replaced),
        slices=_slices(ballot) | metrics,
        balanced=_balanced(ballot, entries),
        guessing=False,
        labelled=labelled,
    )


def _settled(ballot: Ballot, entry: Entry, answers: Answers) -> Entry:
    known = list(entry.known or [0.0] * len(ballot.rivals))
    truth = entry.truth
    for question in entry.questions:
        marks = _marks(ballot, question, answers)
        if ballot.kind == "closed" and any(marks):
            truth = question.replies[marks.index(1.0)]
        for place, weights in enumerate(question.weights):
            known[place] += sum(weight * mark for weight, mark in zip(weights, marks, strict=True))
    return replace(entry, known=tuple(known), questions=(), truth=truth)


def _marks(ballot: Ballot, question: Question, answers: Answers) -> list[float]:
    """1 for the reply that the person holds right or better, and 0 for the others."""
    options = question.replies if ballot.kind == "closed" else (LEFT, RIGHT)
    return [float(is_answer(answers[question.id], option)) for option in options]


def _preference(grades: Sequence[float]) -> int:
    left, right = grades
    return (left > right) - (left < right)


def _differences(entries: Sequence[Entry], place: int) -> list[float]:
    """Rounding may leave one a hair outside the bounds that the test rests on."""
    return [max(-1.0, min(1.0, entry.known[place])) if entry.known else 0.0 for entry in entries]


def _control(ballot: Ballot, place: int, margin: float | None) -> Control:
    rival = ballot.rivals[place]
    whole = [entry for entry in ballot.entries if not entry.lost]
    lost = [entry for entry in ballot.entries if entry.lost]
    differences = _differences(whole, place)
    task_mean = _task_mean(ballot, whole, place)
    lift = replace(paired_lift(whole, differences), task_mean=task_mean)
    control = Control(
        k=rival.k,
        score=-lift.mean,
        cost_ratio=rival.cost_ratio,
        lift=lift,
        p_worse=likelihood_p([-difference for difference in differences]),
    )
    with_losses = [*differences, *[-1.0] * len(lost)]
    control = with_margin_or_losses(control, whole, lost, with_losses, margin)
    if margin is None:
        return control
    assert control.within
    least = min(control.within.task_mean, past_margin(task_mean, margin))
    return replace(control, within=replace(control.within, task_mean=least))


def _task_mean(ballot: Ballot, sample: Sequence[Entry], place: int) -> float:
    """The lift with every task alike: frequent families as they are, and the sample for others."""
    families = {entry.family for entry in ballot.frequent}
    others = [entry for entry in sample if entry.family not in families]

    def total(entries: Sequence[Entry]) -> float:
        differences = _differences(entries, place)
        return float(sum(map(mul, (entry.tasks for entry in entries), differences)))

    frequent_tasks = sum(entry.tasks for entry in ballot.frequent)
    other_tasks = max(0, ballot.unscored.n - frequent_tasks)
    of_others = total(others) / (sum(entry.tasks for entry in others) or 1)
    return (total(ballot.frequent) + other_tasks * of_others) / (frequent_tasks + other_tasks)


def _balanced(ballot: Ballot, entries: Sequence[Entry]) -> Change | None:
    """The change with every class alike, against the text in use that it fell most from."""
    shares = ballot.class_shares
    if not shares:
        return None
    weights = [1 / (len(shares) * shares.get(entry.truth, inf)) for entry in entries]
    changes = [
        _change(entries, place, weights)
        for place, rival in enumerate(ballot.rivals)
        if rival.as_deployed
    ]
    return worst_change(changes, VETO_ALPHA)


def _change(entries: Sequence[Entry], place: int, weights: Sequence[float] = ()) -> Change:
    differences = _differences(entries, place)
    if weights:
        differences = list(map(mul, differences, weights))
    largest = max(1.0, *map(abs, differences))
    lift = paired_lift(entries, differences)
    return Change(
        n=lift.n,
        score=0.0,
        ci=(0.0, 0.0),
        before=-lift.mean,
        change=lift.mean,
        change_ci=lift.ci,
        p_harm=likelihood_p([-difference / largest for difference in differences]),
        is_relative=True,
    )


def _slices(ballot: Ballot) -> dict[str, Change]:
    seen = {entry.task: entry for entry in (*ballot.protected, *ballot.entries) if not entry.lost}
    deployed = [place for place, rival in enumerate(ballot.rivals) if rival.as_deployed]
    changes = {}
    for name, tasks in ballot.slices.items():
        if entries := [seen[task] for task in tasks if task in seen]:
            found = [_change(entries, place) for place in deployed]
            changes[name] = worst_change(found, VETO_ALPHA / len(ballot.slices))
    return changes

"""What must be asked about one task to know its difference from every rival. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from directives.digest import digest
from evaluators.measure.rollout import Mixture, Rollout
from evaluators.scoring.answers import normalize
from evaluators.tasks.task import Example
from optimize.state.ballot import Entry, Kind, Question


@dataclass(frozen=True)
class Labelling:
    """How a job's tasks are put to a person.

    `columns` are the fields that its prompts show to the model. `is_judged` is whether a judge
    grades the replies of an open question too.
    """

    kind: Kind
    normalizer: str = "text"
    classes: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    is_judged: bool = False

    def read(self, rollout: Rollout) -> str | None:
        """The answer of a closed question, or the whole reply. None if there is none."""
        attempt = rollout.chosen.attempt
        if attempt.status != "ok":
            return None
        if self.kind == "open":
            return attempt.output.strip()
        return normalize(self.normalizer, attempt.output, self.classes)


@dataclass(frozen=True)
class DraftEntry:
    """A ballot's entry before the sample is drawn.

    `bounds` has, for each rival, the most that a label could move the task's difference.
    """

    entry: Entry
    bounds: tuple[float, ...] = ()

    def weighted(self, chance: float) -> Entry:
        """The entry, weighted up to stand for like tasks that the sample left out."""

        def scaled(question: Question) -> Question:
            weights = (tuple(weight / chance for weight in row) for row in question.weights)
            return replace(question, weights=tuple(weights))

        return replace(self.entry, questions=tuple(map(scaled, self.entry.questions)))


def draft_entry(
    example: Example, text: Mixture, rivals: Sequence[Mixture], labelling: Labelling, seed: str
) -> DraftEntry:
    """Work out what is known of one task's differences, and what must be asked."""
    entry = Entry(example.task.id, example.family)
    if labelling.kind == "open":
        return _open(
            entry=entry, example=example, text=text, rivals=rivals, labelling=labelling, seed=seed
        )
    if example.key.answer:
        known = tuple(_score(text) - _score(rival) for rival in rivals)
        truth = normalize(labelling.normalizer, example.key.answer, labelling.classes) or ""
        return DraftEntry(replace(entry, known=known, truth=truth))
    return _closed(entry, example, text, rivals, labelling)


def class_shares(arms: Sequence[Sequence[Mixture]], labelling: Labelling) -> dict[str, float]:
    """The most that any arm gave each class, which stands for its size. Empty for no classes."""
    if labelling.kind == "open" or not labelling.classes:
        return {}
    shares: dict[str, float] = {}
    for mixtures in arms:
        given = _shares([weighted for mixture in mixtures for weighted in mixture], labelling)
        for answer, count in given.items():
            shares[answer] = max(shares.get(answer, 0.0), max(1.0, count) / len(mixtures))
    return shares


def _closed(
    entry: Entry, example: Example, text: Mixture, rivals: Sequence[Mixture], labelling: Labelling
) -> DraftEntry:
    """The difference is how much more often the text gave the right answer."""
    ours = _shares(text, labelling)
    theirs = [_shares(rival, labelling) for rival in rivals]
    answers = sorted({answer for shares in (ours, *theirs) for answer in shares})
    weights = tuple(
        tuple(round(ours.get(answer, 0) - shares.get(answer, 0), 9) for answer in answers)
        for shares in theirs
    )
    # One answer is right, so the largest gap bounds the difference, more tightly than their sum.
    bounds = tuple(max(map(abs, row), default=0.0) for row in weights)
    if not any(bounds):
        return DraftEntry(entry)
    # An answer from among other classes, or one that was read otherwise, may now be wrong.
    identity = (labelling.normalizer, *sorted(labelling.classes))
    question = _question(example, labelling, answers, weights, identity)
    return DraftEntry(replace(entry, questions=(question,)), bounds)


def _open(
    entry: Entry,
    example: Example,
    text: Mixture,
    rivals: Sequence[Mixture],
    labelling: Labelling,
    seed: str,
) -> DraftEntry:
    """One reply is drawn from each arm, and the text's is set beside each that differs from it."""
    ours = _draw(text, seed)
    theirs = [_draw(rival, seed) for rival in rivals]
    reply = labelling.read(ours)
    others = [labelling.read(rollout) for rollout in theirs]
    # A failed reply loses to any other, and no person is needed to say so.
    known = tuple(float(other is None) - float(reply is None) for other in others)
    bounds = tuple(float(None not in (reply, other) and other != reply) for other in others)
    questions = []
    for other, rollout in dict(zip(others, theirs, strict=True)).items():
        if reply is None or other is None or other == reply:
            continue
        # The sides follow from the texts alone, so they tell nothing of the arms.
        sides = sorted((reply, other), key=lambda side: digest(example.task.hash, side))
        signs = tuple(1.0 if side == reply else -1.0 for side in sides)
        weights = tuple(signs if given == other else (0.0, 0.0) for given in others)
        question = _question(example, labelling, sides, weights, identity=sides)
        if labelling.is_judged:
            grades = tuple(ours.score if side == reply else rollout.score for side in sides)
            question = replace(question, judged=grades)
        questions.append(question)
    questions.sort(key=lambda question: question.id)
    return DraftEntry(
        replace(entry, known=known if any(known) else (), questions=(*questions,)), bounds
    )


def _question(
    example: Example,
    labelling: Labelling,
    replies: Sequence[str],
    weights: tuple[tuple[float, ...], ...],
    identity: Sequence[str],
) -> Question:
    task = example.task
    fields = {name: str(task.fields[name]) for name in labelling.columns if name in task.fields}
    # The letter in front keeps a spreadsheet from taking the id for a number or a date.
    question_id = "Q" + digest(task.hash, fields, list(identity))[:11].upper()
    return Question(question_id, tuple(task.messages), fields, tuple(replies), weights)


def _shares(mixture: Mixture, labelling: Labelling) -> Mapping[str, float]:
    shares: defaultdict[str, float] = defaultdict(float)
    for weight, rollout in mixture:
        if (answer := labelling.read(rollout)) is not None:
            shares[answer] += weight
    return shares


def _score(mixture: Mixture) -> float:
    return sum(weight * rollout.score for weight, rollout in mixture)


def _draw(mixture: Mixture, seed: str) -> Rollout:
    """Equal mixtures give the same reply, so that they share one question."""
    weights, rollouts = zip(*mixture, strict=True)
    drawn: Rollout = Random(seed).choices(rollouts, weights)[0]
    return drawn

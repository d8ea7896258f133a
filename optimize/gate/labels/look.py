"""Runs the arms, makes a ballot for a person, and lets the claim decide on the answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from directives.digest import digest
from evaluators.measure.compare import Comparison, Labelled
from evaluators.measure.statistics import ZERO
from evaluators.tasks.task import Example
from optimize.gate.claims.claim import Claim
from optimize.gate.contest import Contest, Replies
from optimize.gate.labels.figures import Answers, comparison_of, with_answers
from optimize.gate.labels.questions import DraftEntry, Labelling, class_shares, draft_entry
from optimize.gate.labels.sampling import frequent_first, protected_first, sampled, within_labels
from optimize.gate.protect import Protected
from optimize.state.ballot import Ballot, Entry
from optimize.state.events import Decision, Look


async def run_for_labels(
    look: Look, claim: Claim, contest: Contest, examples: Sequence[Example], labelling: Labelling
) -> Ballot | Decision:
    """What to ask a person, or the decision if no answer could change it."""
    replies = await contest.replies(examples, look.repeats, look)
    if replies is None:
        return claim.decide(None, look, contest.protected)
    judged = claim.decide(replies.comparison, look, contest.protected)
    if not judged.final or (labelling.is_judged and _is_judged_worse(replies.comparison, look)):
        return judged

    drafts = _drafts(look, examples, replies, labelling)
    entries = sampled(drafts, look.labels, look.id)
    protected = protected_first(entries, contest.protected.slices.values(), look.labels)
    frequent = frequent_first(drafts, look.labels)
    drawn = {draft.entry.task for draft in drafts}
    ballot = Ballot(
        look=look.id,
        kind=labelling.kind,
        rivals=tuple(rival for rival, _ in replies.rivals),
        entries=tuple(within_labels(entries, look.labels, asked=[*frequent, *protected])),
        unscored=_with_unread(replies, labelling),
        differing=fmean(max(draft.bounds, default=0.0) for draft in drafts),
        protected=tuple(protected),
        slices={
            name: tuple(sorted(tasks & drawn)) for name, tasks in contest.protected.slices.items()
        },
        normalizer=labelling.normalizer,
        classes=labelling.classes,
        frequent=tuple(frequent),
        class_shares=_class_shares(drafts, replies, labelling),
    )
    return _without_labels(ballot, drafts, look, claim) or ballot


def decide_by_labels(
    ballot: Ballot, answers: Answers, look: Look, claim: Claim, *, final: bool = False
) -> Decision:
    """Decide a look from a person's labels.

    No figure is worked out until every row has its answer, or the person says `final`.

    Otherwise one could label until the figures looked good.
    """
    questions = ballot.questions
    missing = sum(question.id not in answers for question in questions)
    comparison = None
    if final or not missing:
        comparison = comparison_of(*with_answers(ballot, answers), look)
    if comparison is None or (missing and not (comparison.labelled or Labelled()).labels):
        return _awaiting(ballot, look, missing)
    return claim.decide(comparison, look, _protected(ballot))


def _awaiting(ballot: Ballot, look: Look, missing: int) -> Decision:
    rows = len(ballot.questions)
    reason = (
        f"The texts have run, and their answers differ on {ballot.differing:.0%} of the tasks. "
        f"{rows:,} rows will decide"
    )
    if missing < rows:
        reason += (
            f", of which {missing:,} still need an answer. To decide on those before the first "
            "gap, hand the sheet in with --final"
        )
    return Decision(
        "awaiting_labels",
        f"{reason}.",
        "Answer the rows in labels.html or labels.csv, and hand them in with `beatblind label`.",
        final=False,
        look=look.number,
        alpha=look.alpha,
        follow_up="label",
    )


def _drafts(
    look: Look, examples: Sequence[Example], replies: Replies, labelling: Labelling
) -> list[DraftEntry]:
    """One task of each family, in a seeded order."""
    shuffled = sorted(examples, key=lambda example: digest(look.id, example.task.hash))
    by_family = {example.family: example for example in shuffled}
    drafts = []
    for family in sorted(by_family, key=partial(digest, look.id)):
        example = by_family[family]
        task = example.task.id
        if task in replies.lost:
            drafts.append(DraftEntry(Entry(task, family, lost=True)))
        elif task in replies.text and all(task in mixtures for _, mixtures in replies.rivals):
            rivals = [mixtures[task] for _, mixtures in replies.rivals]
            seed = f"{look.id}/{family}/reply"
            drafts.append(draft_entry(example, replies.text[task], rivals, labelling, seed))
    sizes = Counter(example.family for example in examples)
    return [
        replace(draft, entry=replace(draft.entry, tasks=sizes[draft.entry.family]))
        for draft in drafts
    ]


def _class_shares(
    drafts: Sequence[DraftEntry], replies: Replies, labelling: Labelling
) -> dict[str, float]:
    tasks = [draft.entry.task for draft in drafts if not draft.entry.lost]
    arms = [replies.text, *(mixtures for rival, mixtures in replies.rivals if rival.as_deployed)]
    return class_shares([[mixtures[task] for task in tasks] for mixtures in arms], labelling)


def _with_unread(replies: Replies, labelling: Labelling) -> Comparison:
    """Two texts that both give no answer agree, and that must not pass for being as good."""
    comparison = replies.comparison
    if labelling.kind == "open":
        return comparison
    in_use = next(mixtures for rival, mixtures in replies.rivals if rival.is_replaced)
    unread = [
        fmean(
            sum(weight for weight, rollout in mixture if labelling.read(rollout) is None)
            for mixture in mixtures.values()
        )
        for mixtures in (replies.text, in_use)
    ]
    return replace(comparison, unread=min(unread))


def _is_judged_worse(comparison: Comparison, look: Look) -> bool:
    """The judge may spare a person a text that it shows to be worse. It never promotes one."""
    floor = -(look.margin or ZERO)
    return any(control.lift.ci[1] < floor for control in comparison.controls.values())


def _without_labels(
    ballot: Ballot, drafts: Sequence[DraftEntry], look: Look, claim: Claim
) -> Decision | None:
    """The decision, if the claim holds with every open difference lost, or fails with all won."""

    def decided(sign: int) -> Decision:
        entries = tuple(_at_the_bound(ballot, draft, sign) for draft in drafts)
        bounded = replace(ballot, entries=entries, protected=(), frequent=())
        comparison = comparison_of(bounded, Labelled(differing=ballot.differing), look)
        return claim.decide(comparison, look, _protected(ballot))

    differ = f"the answers differ on {ballot.differing:.1%} of the tasks"
    at_worst = decided(-1)
    if claim.holds(at_worst, look):
        why = f"No label was needed: {differ}, and these figures count all of those as lost."
        return replace(at_worst, reason=f"{at_worst.reason} {why}")
    at_best = decided(+1)
    if claim.is_hopeless(at_best):
        why = f"No label could change that: {differ}, and all of those were counted as won."
        return replace(at_best, reason=f"{at_best.reason} {why}", comparison=None)
    return None


def _at_the_bound(ballot: Ballot, draft: DraftEntry, sign: int) -> Entry:
    entry = draft.entry
    bounds = draft.bounds
    if not bounds:
        return entry
    known = entry.known or (0.0,) * len(bounds)
    bound = tuple(fixed + sign * most for fixed, most in zip(known, bounds, strict=True))
    # The rarest of the answers would move balanced accuracy the most.
    given = [reply for question in entry.questions for reply in question.replies]
    rarest = min(given, key=lambda reply: ballot.class_shares.get(reply, 1.0), default="")
    return replace(entry, known=bound, questions=(), truth=rarest if ballot.class_shares else "")


def _protected(ballot: Ballot) -> Protected:
    return Protected({name: frozenset(tasks) for name, tasks in ballot.slices.items()})

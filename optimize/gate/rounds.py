"""The one loop of the gate and the audit: measure, decide, and go on until that is settled."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from directives.digest import digest
from evaluators.tasks.task import Example
from optimize.gate.claims.claim import Claim
from optimize.gate.contest import Contest
from optimize.gate.schedule import is_steady, retry_owners_of, share_of_alpha
from optimize.state.events import Decision, Look


async def take_rounds(
    look: Look, claim: Claim, contest: Contest, examples: Sequence[Example]
) -> Decision:
    """Run the look round by round, and return the first decision that is settled.

    Each round adds families or repeats. The rounds share the look's alpha, so that stopping early
    gives no extra chance of a false pass.
    """
    families = sorted({example.family for example in examples}, key=partial(digest, look.id))
    rounds = look.rounds or ((len(families), look.repeats),)
    places = {family: place for place, family in enumerate(families)}
    if look.rounds:
        examples = sorted(examples, key=lambda example: places[example.family])

    for number, (family_count, repeats) in enumerate(rounds, 1):
        seen = [example for example in examples if places[example.family] < family_count]
        unseen = [example for example in examples if places[example.family] >= family_count]
        retry_owners = retry_owners_of(rounds[:number]) if look.auto else ()
        is_last = number == len(rounds)
        so_far = _as_of_round(look, seen, last=is_last)
        comparison = await contest.measure(seen, repeats, retry_owners, so_far)
        if not (is_last or unseen) and comparison and is_steady(comparison):
            # No later round could add anything, so this one has the last round's share of alpha.
            is_last = True
            so_far = _as_of_round(look, seen, last=True)
            comparison = await contest.measure(seen, repeats, retry_owners, so_far)
        decision = claim.decide(comparison, so_far, contest.protected)
        saw_protected = not contest.protected.covers_any(unseen)
        if is_last or claim.is_settled(decision, so_far, saw_protected=saw_protected):
            break
    return replace(decision, alpha=look.alpha)


def _as_of_round(look: Look, seen: Sequence[Example], *, last: bool) -> Look:
    """The look as one round has it: with the tasks run so far, and that round's share of alpha."""
    return replace(
        look,
        tasks=tuple(example.task.hash for example in seen),
        alpha=look.alpha * share_of_alpha(look.rounds, last=last),
    )

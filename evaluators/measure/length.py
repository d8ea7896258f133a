"""The length of replies, which a model judge tends to reward, and an arm that changes only that."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from directives.compose import paragraphs
from directives.directive import Directive
from directives.surfaces import parts
from evaluators.measure.rollout import Rollout, kept
from evaluators.strategies.arm import Arm

MUCH_LONGER = 1.2
# A word or two more is no padding, however short the reply was.
FEWEST_ADDED_CHARACTERS = 20
# More characters than this between spaces are a script that has none, or no prose.
LONGEST_WORD = 15


def reply_length(rollouts: Iterable[Rollout]) -> float:
    """The mean in characters, of the replies that a judge saw. 0 if it saw none."""
    return fmean([len(reply) for reply in _judged(rollouts)] or [0])


def asked_to_write(arm: Arm, characters: float, like: Sequence[Rollout], rival: Directive) -> Arm:
    """`arm`, told only how much to write, in the units that suit the replies `like`.

    A pipeline is told in the steps that `rival` evolves.
    """
    replies = _judged(like)
    word = sum(map(len, replies)) / max(1, sum(len(reply.split()) for reply in replies))
    amount = f"{_rounded(characters)} characters"
    if 0 < word <= LONGEST_WORD:
        amount = f"{_rounded(characters / word)} words"
    request = f"Make your reply about {amount} long, whatever else is said about its length."
    texts = arm.directive.texts
    keys = [key for key in parts(rival.evolved) if key in texts] or ["system"]
    told = {key: paragraphs(texts.get(key, ""), request) for key in keys}
    return arm.running(texts={**texts, **told})


def _judged(rollouts: Iterable[Rollout]) -> list[str]:
    attempts = (rollout.chosen.attempt for rollout in kept(rollouts))
    return [attempt.output for attempt in attempts if attempt.status == "ok"]


def _rounded(amount: float) -> int:
    return max(1, round(float(f"{amount:.2g}")))

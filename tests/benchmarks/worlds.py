"""Variants of the planted world, each without one of the things that make the default one
easy or hard.
"""

import math
import random
from dataclasses import dataclass
from functools import partial

from tests.support.planted_endpoint import ADVICE, TICKET, World

CLASH = 0.75  # of a rule's gain, taken from the kind that it is paired with
FILLER = [f"word{number}" for number in range(5_000)]
WOBBLE = 0.75  # log-odds by which any change of wording moves a ticket, either way


@dataclass(frozen=True)
class Conflicting(World):
    """Kinds come in pairs, and the rule for one misleads on the other.

    No text is best on every kind.
    """

    def chance(self, number, advice):
        alone = super().chance(number, advice)
        clashes = f"RULE-{self.ticket(number).kind ^ 1}" in advice
        return 1 / (1 + (1 / alone - 1) * math.exp(CLASH * self.gain * clashes))


@dataclass(frozen=True)
class Wordy(World):
    """Each rewrite is padded with up to 20 new words, so neither length nor overlap tells
    what changed.
    """

    def reflect(self, request, rng):
        filler = " ".join(rng.sample(FILLER, rng.randrange(21)))
        return super().reflect(request, rng).removesuffix("\n```") + f" {filler}\n```"


@dataclass(frozen=True)
class Steady(World):
    """One text gets one ticket right or wrong 19 times in 20, as real models do, and rewording
    flips the close ones.
    """

    def work(self, request, rng, question=None):
        found = TICKET.findall(question or request)
        if not found or rng.random() < 0.05:
            return super().work(request, rng, question)
        number = int(found[-1])
        luck, chance = (
            random.Random(f"luck/{self.seed}/{number}").random(),
            self.chance(number, self._advice(request)),
        )
        margin = math.log(chance / (1 - chance) * (1 - luck) / luck) + random.Random(
            request
        ).uniform(-WOBBLE, WOBBLE)
        ticket = self.ticket(number)
        return (
            f"Routed T-{number:05}.\nFINAL ANSWER: {ticket.answer if margin > 0 else ticket.trap}"
        )

    @staticmethod
    def _advice(request):
        return set(ADVICE.findall(request))


WORLDS = {
    "default": World,
    "conflicting": Conflicting,
    "steady": Steady,
    "wordy": Wordy,
    "many-kinds": partial(World, kinds=20, gain=3.0, harm=0.15, insight=0.5, noise=0.3),
    "faint": partial(World, kinds=4, gain=1.2, insight=0.25, noise=0.6),
}

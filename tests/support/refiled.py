"""A simulated world in which each ticket is filed several times, and no text is worth anything."""

import random
from dataclasses import dataclass

from tests.support.planted_endpoint import TICKET, Endpoint, World

COPIES = 10


@dataclass(frozen=True)
class Refiled(World):
    """Each text is lucky on some tickets and unlucky on others, alike for all copies of one.

    The model also repeats an answer that an example shows it, which helps on no new ticket.
    """

    def task(self, number):
        task = super().task(number // COPIES)
        return {**task, "id": f"case-{number}", "prompt": f"Case {7000 + number}. {task['prompt']}"}

    def work(self, request, rng, question=None):
        *shown, asked = TICKET.findall(request) or [None]
        if asked is None:
            return "ok"
        ticket = self.ticket(int(asked))
        text = next((line for line in request.splitlines() if "PLAYBOOK" in line), "")
        is_lucky = random.Random(f"{self.seed}/{asked}/{text}/{shown}").random() < 0.4
        code = ticket.answer if asked in shown or is_lucky else ticket.trap
        return f"Routed T-{asked}.\nFINAL ANSWER: {code}"


def refiled(seed=0):
    return Endpoint(Refiled(seed=seed, gain=0, harm=0), 0.0, 0.0)

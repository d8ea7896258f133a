"""The guides' rows: a shop's support tickets, each with its team. Seeded code writes every row.

    python -m evaluators.examples.tickets > tickets.csv

Some topics go to a team that their words do not suggest, as in a real shop, so there is something to learn.
"""

import csv
import random
import sys

COUNT = 400

TOPICS = {
    "charged twice": ("billing", "I was charged twice for the {item}."),
    "voucher": ("billing", "The app rejects my voucher for the {item}."),
    "invoice": ("billing", "The invoice for my {item} will not download."),
    "not arrived": ("delivery", "My {item} has not arrived."),
    "came broken": ("delivery", "Refund the {item}, which came broken."),
    "change the address": ("delivery", "The site won't change the address for my {item}."),
    "crashes": ("technical", "The app crashes when I view the {item}."),
    "payment page": ("technical", "The payment page freezes on the {item}."),
    "tracking link": ("technical", "The tracking link for my {item} is dead."),
    "stolen card": ("fraud", "Someone bought the {item} with my stolen card."),
    "never ordered": ("fraud", "You billed a {item} that I never ordered."),
    "asks for a fee": ("fraud", "A text asks for a fee to deliver my {item}."),
}
_ITEMS = (
    "lamp",
    "kettle",
    "desk",
    "rug",
    "tent",
    "bike",
    "chair",
    "clock",
    "mirror",
    "printer",
    "sofa",
    "guitar",
)
_OPENINGS = ("Hello. ", "Hi! ", "Urgent: ", "Help! ", "Good day. ")
_CLOSINGS = (" Thanks.", " Why?", " Please advise.", " What now?")


def tickets() -> list[dict[str, str]]:
    """No two rows have the same prompt."""
    rng = random.Random(0)
    rows: dict[str, str] = {}
    while len(rows) < COUNT:
        team, message = rng.choice(list(TOPICS.values()))
        rows[
            rng.choice(_OPENINGS) + message.format(item=rng.choice(_ITEMS)) + rng.choice(_CLOSINGS)
        ] = team
    return [{"prompt": prompt, "answer": team} for prompt, team in rows.items()]


if __name__ == "__main__":
    table = csv.DictWriter(sys.stdout, ["prompt", "answer"], lineterminator="\n")
    table.writeheader()
    table.writerows(tickets())

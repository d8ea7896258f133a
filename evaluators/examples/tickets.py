"""The guides' rows: a shop's support tickets, each with its team. Seeded code writes every row.

    python -m evaluators.examples.tickets > tickets.csv

Some topics go to a team that their words do not suggest, as in a real shop, so there is something to learn.
"""

import csv
import random
import sys
from itertools import product

COUNT = 400

TOPICS = {
    "charged twice": ("billing", "I was charged twice for the {item}."),
    "voucher": ("billing", "The app rejects my voucher for the {item}."),
    "invoice": ("billing", "The invoice for my {item} will not download."),
    "not arrived": ("delivery", "My {item} has not arrived."),
    "came broken": ("delivery", "Refund the {item}, which came broken."),
    "change the address": ("delivery", "I must change the address for my {item}."),
    "crashes": ("technical", "The app crashes when I view the {item}."),
    "payment page": ("technical", "The payment page freezes on the {item}."),
    "tracking link": ("technical", "The tracking link for my {item} is dead."),
    "stolen card": ("fraud", "Someone bought the {item} with my stolen card."),
    "never ordered": ("fraud", "You billed a {item} that I never ordered."),
    "asks for a fee": ("fraud", "A text about my {item} asks for a fee."),
}
_ITEMS = (
    *("lamp", "kettle", "desk", "rug", "tent", "bike", "chair", "clock", "mirror", "printer"),
    *("sofa", "guitar", "blender", "toaster", "jacket", "helmet", "pillow", "camera", "drill"),
    *("ladder", "wallet", "backpack", "keyboard", "monitor", "heater", "scooter", "blanket"),
    *("teapot", "hammock", "suitcase", "radio", "vase", "stool", "easel", "mattress", "grill"),
)
_OPENINGS = ("Hello. ", "Hi! ", "Urgent: ", "Help! ", "Good day. ")
_CLOSINGS = (" Thanks.", " Why?", " Please advise.", " What now?")


def tickets() -> list[dict[str, str]]:
    """Each row has its own pair of topic and item, or it would be a near copy of another."""
    rng = random.Random(0)
    rows = []
    for (team, message), item in rng.sample(list(product(TOPICS.values(), _ITEMS)), COUNT):
        prompt = rng.choice(_OPENINGS) + message.format(item=item) + rng.choice(_CLOSINGS)
        rows.append({"prompt": prompt, "answer": team})
    return rows


if __name__ == "__main__":
    table = csv.DictWriter(sys.stdout, ["prompt", "answer"], lineterminator="\n")
    table.writeheader()
    table.writerows(tickets())

"""The default task, from seeded code: pull three fields out of a short order message."""

import json
import random
from typing import Any

from directives.errors import InputError

DEMO_COUNT = 160
MAX_DEMO_COUNT = 10_000
DEMO_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "city": {"type": "string"},
        "quantity": {"type": "integer"},
    },
    "required": ["name", "city", "quantity"],
    "additionalProperties": False,
}

_REQUEST = (
    'Give this order as one JSON object with keys "name" (buyer, string), "city" '
    "(destination, string), "
)
_REQUEST += '"quantity" (integer).'

_NAMES = (
    "Alice",
    "Amir",
    "Anna",
    "Ben",
    "Carlos",
    "Chen",
    "Clara",
    "David",
    "Elena",
    "Emma",
    "Fatima",
    "Grace",
    "Hannah",
    "Ivan",
    "James",
    "Julia",
    "Kofi",
    "Laura",
    "Leo",
    "Maria",
    "Nina",
    "Omar",
    "Peter",
    "Priya",
    "Rosa",
    "Sam",
    "Sara",
    "Tom",
    "Yuki",
    "Zoe",
)
_CITIES = (
    "Athens",
    "Berlin",
    "Boston",
    "Cairo",
    "Chicago",
    "Delhi",
    "Denver",
    "Dublin",
    "Lagos",
    "Lima",
    "Lisbon",
    "London",
    "Madrid",
    "Miami",
    "Nairobi",
    "Oslo",
    "Paris",
    "Prague",
    "Rome",
    "Seattle",
    "Seoul",
    "Tokyo",
    "Toronto",
    "Vienna",
)
_ITEMS = (
    "bags",
    "books",
    "candles",
    "chairs",
    "hats",
    "lamps",
    "mugs",
    "pens",
    "plates",
    "shirts",
    "towels",
)
_PLAIN = (
    "Hi, this is {name}. Please send {quantity} {item} to {city}.",
    "{name} from {city} would like {quantity} {item} delivered.",
    "Can you ship {quantity} {item} to {city}? Thanks, {name}",
    "New order: {quantity} {item} for {name}, going to {city}.",
    "I'm {name} and I need {quantity} {item} here in {city}.",
    "Our {city} shop is out of {item}. Send {quantity}. - {name}",
    "Deliver to {city}: {item} x{quantity}, ordered by {name}.",
    "{name} called to order {quantity} {item} for the {city} office.",
)
_DISTRACTING = (
    "Hello {other_name}, {name} here. Ship {quantity} {item} to {city}.",
    "{name} wants {quantity} {item} sent from {other_city} to {city}.",
    "Order {other_number}: {name} bought {quantity} {item}, bound for {city}.",
    "Make it {quantity} {item}, not {other_number}. To {city}, for {name}.",
    "I left {other_city}, so send my {quantity} {item} to {city}. {name}",
    "{other_name} sold {quantity} {item} to {name}, who lives in {city}.",
    "{name} in {city} takes {quantity} {item} at ${other_number} each.",
    "Within {other_number} days, get {quantity} {item} to {name} in {city}.",
)


def demo_rows(count: int = DEMO_COUNT) -> list[dict[str, str]]:
    """Rows with an `id`, a `prompt` and an `answer` in JSON.

    A longer list starts with the rows of a shorter one.
    """
    if not 0 <= count <= MAX_DEMO_COUNT:
        raise InputError(
            f"The demo task cannot have {count} rows. Ask for 0 to {MAX_DEMO_COUNT:,}."
        )
    rng = random.Random(0)
    answers: dict[str, str] = {}
    while len(answers) < count:
        message, answer = _order(rng)
        answers.setdefault(f"{_REQUEST}\n\n{message}", json.dumps(answer))
    return [
        {"id": f"order-{number:04}", "prompt": prompt, "answer": answer}
        for number, (prompt, answer) in enumerate(answers.items(), start=1)
    ]


def _order(rng: random.Random) -> tuple[str, dict[str, str | int]]:
    name, other_name = rng.sample(_NAMES, 2)
    city, other_city = rng.sample(_CITIES, 2)
    quantity, other_number = rng.sample(range(2, 41), 2)
    answer: dict[str, str | int] = {"name": name, "city": city, "quantity": quantity}
    message = rng.choice(_PLAIN + _DISTRACTING).format(
        **answer,
        item=rng.choice(_ITEMS),
        other_name=other_name,
        other_city=other_city,
        other_number=other_number,
    )
    return message, answer

"""Read who a meeting is with, and when, from a message. Seeded code writes every row.

The base prompt states the whole rule. A small model breaks it more often than not, so a vote of retries gains little.
"""

import random

COUNT = 144

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_PEOPLE = (
    *(
        "Alice",
        "Amir",
        "Ben",
        "Carlos",
        "Chen",
        "Clara",
        "David",
        "Elena",
        "Emma",
        "Fatima",
        "Grace",
        "Ivan",
    ),
    *(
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
        "Yuki",
    ),
)
_EVENTS = (
    "lunch",
    "coffee",
    "tennis",
    "review",
    "interview",
    "call",
    "dinner",
    "training",
    "chess",
    "rehearsal",
)
_MESSAGES = (
    "Book {event} with {person} on {day}.",
    "{person} asked for {event} this {day}, and I said yes.",
    "Don't let me forget {day}'s {event} with {person}!",
    "On {day} I have {event} with {person}.",
    "Can you put {person} down for {event} next {day}?",
    "{day} works for {person}, so the {event} is on.",
    "Move the {event} with {person} from {other_day} to {day}.",
    "{other_person} cancelled, so it's {event} with {person} on {day}.",
    "{person} can't do {other_day}. Make the {event} {day}.",
    "Hi {other_person}, please add {event} with {person}, {day}.",
    "The {event} with {person} is on {day}, not {other_day}.",
    "I promised {person} on {other_day} that we'd have {event} on {day}.",
)


def messages() -> list[dict[str, str]]:
    """No two rows have the same answer."""
    rng = random.Random(0)
    rows: dict[str, str] = {}
    while len(rows) < COUNT:
        (day, other_day), (person, other_person) = rng.sample(_DAYS, 2), rng.sample(_PEOPLE, 2)
        event, message = rng.choice(_EVENTS), rng.choice(_MESSAGES)
        words = {
            "day": day,
            "other_day": other_day,
            "person": person,
            "other_person": other_person,
            "event": event,
        }
        rows.setdefault(f"{person}, {day}", message.format(**words))
    return [{"prompt": prompt, "answer": answer} for answer, prompt in rows.items()]

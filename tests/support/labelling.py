"""Looks with no keys through the real gate, and a simulated person who answers their rows."""

import random
import re

from optimize.job.labelled import end_look
from optimize.state.journal import Journal
from tests.support.chances import NEW

RUBRIC = "RUBRIC: grade from 0 to 10."


def keyless(chances, **data):
    settings = chances.settings()["data"]
    rows = [{key: row[key] for key in ("id", "prompt")} for row in settings["path"]]
    return {**settings, "path": rows, "answer": None, **data}


async def indifferent(task, attempt, key):
    return 0.5


def run_arms(chances, text=NEW, *, kind="closed", gate=(), **changes):
    """The journal of a look that has run as far as it can with no label."""
    journal, settings = Journal(), {"data": keyless(chances), "gate": dict(gate)}
    if kind == "open":
        settings |= {"judge": indifferent, "gate": {"labels": 80, **dict(gate)}}
    chances.gate(text, journal=journal, **settings | changes)
    return journal


def number_of(question):
    return int(re.search(r"\d+", question.messages[-1]["content"])[0])


def answers_to(ballot, is_right=lambda question, reply: reply == "right", errs=0.0, seed=0):
    """A person who knows the right reply, and on a share of the rows picks at random another."""
    rng, answers = random.Random(seed), {}
    for question in ballot.questions:
        rights = [is_right(question, reply) for reply in question.replies]
        if ballot.kind == "closed":
            # Where no arm was right, the person types the right answer.
            options = [*question.replies, "right" if not any(rights) else "?"]
            answer = options[[*rights, True].index(True)]
        else:
            options = ["left", "right", "tie"]
            answer = "tie" if rights[0] == rights[1] else options[rights.index(True)]
        if rng.random() < errs:
            answer = rng.choice([other for other in options if other != answer])
        answers[question.id] = answer
    return answers


def labelled(journal, **person):
    """The decision once such a person has answered, if anyone had to."""
    if journal.record.decision.verdict != "awaiting_labels":
        return journal.record.decision
    return end_look(journal, answers_to(journal.record.ballot, **person))

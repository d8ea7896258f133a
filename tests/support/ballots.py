"""Sheets of labels from questions that a test writes itself."""

from pathlib import Path

from evaluators.tasks.task import to_messages
from optimize.state.ballot import Ballot, Entry, Question
from optimize.views.labels import sheet_of


def question(number, prompt, *replies, **fields):
    return Question(f"Q{number}", to_messages(prompt), fields, replies, weights=((1.0, -1.0),))


def sheet(questions, kind="closed", **reading):
    entries = tuple(Entry(asked.id, asked.id, questions=(asked,)) for asked in questions)
    ballot = Ballot("look", kind, (), entries, unscored=None, differing=0.5, **reading)
    return sheet_of(ballot, "desk", Path("run"))

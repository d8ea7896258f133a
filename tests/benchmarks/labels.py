"""Looks that a person's labels decide, through the real gate.

python -m tests.benchmarks.labels nulls [--runs 600]        simulated workers and labellers
python -m tests.benchmarks.labels recorded DIR [--runs 40]  GPT-3.5's and GPT-4's recorded answers
python -m tests.benchmarks.labels judged FILE [--runs 40]   replies with their annotators' grades
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from evaluators.measure.compare import paired_lift
from evaluators.scoring.answers import normalize
from optimize.gate.claims import claim_of
from optimize.gate.labels.look import decide_by_labels, run_for_labels
from optimize.gate.rules import passes
from optimize.state.ballot import Entry
from optimize.state.events import Decision
from tests.benchmarks.gate_power import sampled, world
from tests.support.chances import BASE, NEW, Chances
from tests.support.labelling import answers_to, number_of, run_arms

LABELS = (40, 80, 160)


@contextlib.contextmanager
def empty_store():
    with tempfile.TemporaryDirectory() as store:
        os.environ["BEATBLIND_PROMOTED"] = store
        yield


def decided(journal, answers, first=None):
    """With only the `first` so many rows answered, and the sheet called final."""
    record = journal.record
    if record.decision.verdict != "awaiting_labels":
        return record.decision
    asked = record.ballot.questions[:first]
    given = {question.id: answers[question.id] for question in asked}
    return decide_by_labels(record.ballot, given, record.look, claim_of(record.look), final=True)


def answered(journal, **person):
    return answers_to(journal.record.ballot, **person) if journal.record.ballot else {}


class Worded(Chances):
    """Open replies: two right ones are seldom the same text."""

    def reply(self, text, number):
        said, tokens = super().reply(text, number)
        return f"{said} ({self.calls % 3})", tokens


def nulls(runs):
    print("| Simulated, worthless | Careful | Errs on 1 in 10 | Stops early |\n|---|---|---|---|")
    cheaper = {"goal": "cheaper", "repeats": 1}
    for title, kind, lift, tokens, gate in (
        ("Closed", "closed", 0, 130, {"repeats": 2}),
        ("Open", "open", 0, 100, {}),
        ("Closed, cheaper, worse by the margin", "closed", -0.05, 50, cheaper),
    ):
        promoted = Counter()
        for seed in range(runs):
            chances = sampled(world(lift, alike=0.7), 160, seed, tokens={NEW: tokens})
            chances = Worded(chances.of, chances.tokens, seed) if kind == "open" else chances
            with empty_store():
                journal = run_arms(chances, kind=kind, gate=gate)
            person = {"is_right": lambda question, reply: reply.startswith("right"), "seed": seed}
            careful, careless = answered(journal, **person), answered(journal, errs=0.1, **person)
            stop = random.Random(seed).randrange(10, 70)
            found = [decided(journal, careful), decided(journal, careless)]
            found.append(decided(journal, careful, stop))
            promoted.update(at for at, made in enumerate(found) if made.verdict == "promoted")
        cells = " | ".join(f"{promoted[at]} of {runs}" for at in range(3))
        print(f"| {title} | {cells} |", flush=True)


@dataclass
class Recorded(Chances):
    """`of` holds each task's recorded replies. A look draws them in a seeded order."""

    def reply(self, text, number):
        replies = self.of[text][number]
        replies = random.Random(f"{self.seed}/{text}/{number}").sample(replies, len(replies))
        self.asked[text, number] += 1
        return replies[(self.asked[text, number] - 1) % len(replies)] or "none", 100


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def as_read(reply):
    return normalize("text", str(reply).replace(",", "")) or "none"


def gains_in(rows):
    """Each ordered pair of prompts with the second's gain, the largest first."""
    accuracy = {
        prompt: fmean(
            fmean(as_read(reply) == as_read(row["answer"]) for reply in row[prompt]) for row in rows
        )
        for prompt in rows[0].keys() - {"id", "answer"}
    }
    pairs = [(accuracy[new] - accuracy[old], old, new) for old, new in permutations(accuracy, 2)]
    return sorted(pairs, reverse=True)


def by_random_labels(chances, keys, labels, seed):
    """The gate's rule on as many rows drawn at random, with the same three replies of each arm."""
    chances = replace(chances, asked=Counter())
    numbers = random.Random(seed).sample(range(len(keys)), labels)

    def score(text, number):
        return fmean(chances.reply(text, number)[0] == keys[number] for _ in range(3))

    differences = [score(NEW, number) - score(BASE, number) for number in numbers]
    entries = [Entry(str(number), str(number)) for number in numbers]
    return passes(paired_lift(entries, differences), 0.025)


class Sampler:
    """The arms of one look, run once, from which the gate then draws many samples."""

    def __init__(self, chances, **settings):
        async def keep(look, claim, contest, examples, labelling):
            self.look, self.claim, self.examples, self.labelling = look, claim, examples, labelling
            self.protected = contest.protected
            self._replies = await contest.replies(examples, look.repeats, look)
            return Decision("inconclusive", "", "", final=False)

        with empty_store(), patch("optimize.gate.look.run_for_labels", keep):
            run_arms(chances, **settings)

    async def replies(self, examples, repeats, look):
        return self._replies

    def decide(self, labels, seed, is_right):
        look = replace(self.look, id=f"look {seed}", labels=labels)
        ballot = asyncio.run(run_for_labels(look, self.claim, self, self.examples, self.labelling))
        if isinstance(ballot, Decision):
            return ballot
        return decide_by_labels(ballot, answers_to(ballot, is_right), look, self.claim)


def recorded_pair(rows, old, new, runs):
    """How often the gain is proven with each number of labels: the gate's, and random ones."""
    replies = {
        text: [[as_read(reply) for reply in row[prompt]] for row in rows]
        for text, prompt in ((BASE, old), (NEW, new))
    }
    keys, proven = [as_read(row["answer"]) for row in rows], Counter()

    def is_right(question, reply):
        return reply == keys[number_of(question)]

    for seed in range(runs):
        chances = Recorded(replies, seed=seed)
        # Three recorded replies are the same three in every draw.
        if seed == 0 or (seed % 10 == 0 and len(replies[BASE][0]) > 3):
            sampler = Sampler(chances, gate={"repeats": 3})
        for labels in LABELS:
            proven[labels, "gate"] += sampler.decide(labels, seed, is_right).verdict == "promoted"
            draws = [by_random_labels(chances, keys, labels, f"{seed}/{at}") for at in range(3)]
            proven[labels, "random"] += fmean(draws)
    return [f"{proven[n, 'gate'] / runs:.0%} ({proven[n, 'random'] / runs:.0%})" for n in LABELS]


def recorded(folder, runs):
    print("| Recorded | Gain | " + " | ".join(f"{n} labels (random)" for n in LABELS) + " |")
    print("|---|---|---|---|---|")
    for file in sorted(Path(folder).glob("*.jsonl")):
        rows = read_lines(file)
        gains = gains_in(rows)
        for gain, old, new in [pair for pair in gains if pair[0] >= 0.105] or gains[:1]:
            cells = " | ".join(recorded_pair(rows, old, new, runs))
            print(f"| {file.stem}: {new} over {old} | {100 * gain:.1f} | {cells} |", flush=True)


def judged(path, runs):
    rows = read_lines(path)
    grades = [
        {reply["text"].strip(): reply["people"] for reply in row["replies"].values()}
        for row in rows
    ]

    def is_right(question, reply):
        return grades[number_of(question)].get(reply, False)

    print("| Judged by people | Promoted | Mean lift stated |\n|---|---|---|")
    for old, new in (("dpr", "emdr2"), ("zero_shot", "few_shot")):
        replies = {
            text: [[row["replies"][system]["text"]] for row in rows]
            for text, system in ((BASE, old), (NEW, new))
        }
        sampler = Sampler(Recorded(replies), kind="open")
        decisions = [sampler.decide(80, seed, is_right) for seed in range(runs)]
        promoted = sum(decision.verdict == "promoted" for decision in decisions)
        lift = fmean(decision.comparison.lift.mean for decision in decisions)
        print(f"| {new} over {old} | {promoted} of {runs} | {100 * lift:+.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("section", choices=["nulls", "recorded", "judged"])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--runs", type=int)
    given = parser.parse_args()
    if given.section == "nulls":
        nulls(given.runs or 600)
    else:
        {"recorded": recorded, "judged": judged}[given.section](given.data, given.runs or 40)


if __name__ == "__main__":
    main()

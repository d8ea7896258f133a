"""Simulated classifiers, whose answers go straight to the gate's comparison, rounds and claim."""

import asyncio
from dataclasses import replace

import numpy as np

from directives import Directive
from evaluators.measure.compare import Pairing, compare
from evaluators.measure.rollout import Classified
from optimize.gate.claims.better import Better
from optimize.gate.protect import Protected
from optimize.gate.rounds import take_rounds
from optimize.gate.schedule import plan_rounds
from optimize.state.events import Look
from optimize.state.ledger import FIRST_ALPHA
from tests.support.rollouts import examples, pool_of, rollout

TEXT = Directive("simulated", {})


def classified(task, truth, given, classes, metric="macro_f1", **settings):
    answer = Classified(metric, classes, str(truth), None if given is None else str(given))
    return replace(rollout(task, float(truth == given), **settings), classified=answer)


def macro_f1(shares, confusion):
    """In the population. `confusion[true, given]` is a chance."""
    joint = shares[:, None] * confusion
    return float(np.mean(2 * joint.diagonal() / (joint.sum(0) + joint.sum(1))))


class SimulatedContest:
    protected = Protected()

    def __init__(self, rng, tasks, shares, base, text):
        """Each arm is a confusion matrix. On half of the tasks, the two arms share their luck."""
        truths = rng.choice(len(shares), len(tasks), p=shares)
        luck = rng.random(len(tasks))
        other_luck = np.where(rng.random(len(tasks)) < 0.5, luck, rng.random(len(tasks)))
        self._arms = []
        for confusion, draws in ((text, luck), (base, other_luck)):
            answers = (confusion[truths].cumsum(axis=1) < draws[:, None]).sum(axis=1)
            rows = zip(tasks, truths.tolist(), answers.tolist(), strict=True)
            self._arms.append(
                {task: classified(task, truth, given, len(shares)) for task, truth, given in rows}
            )

    async def measure(self, seen, repeats, retry_owners, bar):
        text, base = ([arm[example.task.id] for example in seen] for arm in self._arms)
        return compare(Pairing(TEXT, text, pool_of(*base)))


def decision_of(seed, count, shares, base, text):
    """Of a first look at `count` tasks, with one reply of each arm to each."""
    rows = examples(count)
    look = Look(
        id=str(seed),
        number=1,
        alpha=FIRST_ALPHA,
        finalist=TEXT,
        incumbent=None,
        tasks=(),
        min_lift=0.0,
        max_attempts=32,
        repeats=1,
        opened_at="",
        rounds=plan_rounds(count, count, 1),
    )
    tasks = [row.task.id for row in rows]
    contest = SimulatedContest(np.random.default_rng(seed), tasks, shares, base, text)
    return asyncio.run(take_rounds(look, Better(), contest, rows))

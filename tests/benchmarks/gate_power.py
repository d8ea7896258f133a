"""The real gate on simulated workers: its power, its calls, and how often it promotes a text that \
is worth nothing.

python -m tests.benchmarks.gate_power [SECTION ...] [--runs 200]
"""

import argparse
import os
import tempfile
from dataclasses import replace
from functools import cache
from statistics import fmean

import numpy as np
from scipy.optimize import brentq
from scipy.stats import beta, norm

from directives.examples import WorkedExample, write_examples
from evaluators.measure.statistics import score_interval
from evaluators.models.cache import ReplyCache
from tests.support.chances import BASE, NEW, Chances

POPULATION = 20_000
LONGER = {NEW: 130}
POOL = write_examples((WorkedExample(f"Other {number}", "any") for number in range(20)), nearest=2)
MIXED, EASY, STEADY = (0.7, 0.7), (1.7, 0.3), (0.03, 0.03)


@cache
def world(lift, shape=MIXED, alike=0.95):
    """Each task's accuracy under the base and under the text.

    Its ease under the two correlates at `alike`.
    """
    ease, independent = np.random.default_rng(1).standard_normal((2, POPULATION))
    grid = np.linspace(-8, 8, 801)
    curve = beta.ppf(norm.cdf(grid), *shape)
    base, other = np.interp(ease, grid, curve), alike * ease + np.sqrt(1 - alike**2) * independent
    shift = brentq(lambda by: np.interp(other + by, grid, curve).mean() - base.mean() - lift, -3, 3)
    return base, np.interp(other + shift, grid, curve)


@cache
def fails_one_in(count):
    """The text always fails some tasks, and gains just as much over the others."""
    base, fails = world(0, EASY)[0], np.arange(POPULATION) % count == 0
    return base, np.where(
        fails, 0, base + (1 - base) * base[fails].sum() / (1 - base[~fails]).sum()
    )


def graded_disasters():
    return np.full(POPULATION, 0.9), np.where(np.arange(POPULATION) % 20 == 0, 0, 0.9 / 0.95)


def sampled(population, tasks, seed, family=1, tokens=LONGER, **settings):
    at = np.random.default_rng(seed).integers(POPULATION, size=tasks // family).repeat(family)
    return Chances({BASE: population[0][at], NEW: population[1][at]}, tokens, seed, **settings)


def look(population, tasks=90, worker=(), **settings):
    def run(seed):
        chances = sampled(population, tasks, seed, settings.get("family", 1), **dict(worker))
        return chances.gate(**settings), chances.calls

    return run


def drifting(kind):
    """At a random call of a first look, or between it and a second."""

    def run(seed):
        start = np.random.default_rng([seed, 1]).integers(500)

        def drift(calls, chance):
            if kind == "blanks":
                return None if start <= calls < start + 80 else chance
            return chance * 0.4 + 0.6 * (kind == "improves") if calls >= start else chance

        chances, replies = sampled(world(0), 90, seed, drift=drift), ReplyCache()
        if kind == "improves between two looks":
            chances.drift, chances.of["first"] = None, chances.of[BASE]
            chances.gate("first", cache=replies)
            chances.drift, chances.calls = (lambda calls, chance: chance * 0.4 + 0.6), 0
        return chances.gate(cache=replies), chances.calls

    return run


def retries_only(seed):
    """Three attempts under a check that is right nine times in ten, against every control
    and an incumbent.
    """
    chances = sampled(world(0), 90, seed)
    chances.of["old"] = chances.of[BASE]

    async def check(task, attempt):
        return (attempt.output == "right") != (int(task.prompt.split()[1]) % 10 == 0)

    return chances.gate(k=3, check=check, current={"text": "old"}), chances.calls


class Unmoved(Chances):
    """Examples and feedback give it the chances of the new text, and cost nothing."""

    async def send(self, request):
        *earlier, last = request.messages
        if earlier:
            is_steered = (
                len(earlier) > 1 or earlier[0]["content"] != BASE or "failed" in last["content"]
            )
            asked = {"role": "user", "content": last["content"].rpartition("\n")[2]}
            opening = {"role": "system", "content": NEW if is_steered else BASE}
            request = replace(request, messages=[opening, asked])
        return await super().send(request)


def steered_in_vain(surface, text, **settings):
    async def check(task, attempt):
        return attempt.output == "right", "Wrong."

    def run(seed):
        # A retry that is good at other tasks than the first attempt would be a true gain.
        alike = 1 if settings else 0.7
        chances = Unmoved(sampled(world(0, alike=alike), 90, seed).of, {}, seed)
        checked = {"check": check, **settings} if settings else {}
        return chances.gate(text, surface=surface, **checked), chances.calls

    return run


def cheaper(lift, cost):
    return look(world(lift), 300, {"tokens": {NEW: cost}, "jitter": 0.5}, gate={"goal": "cheaper"})


SECTIONS = {
    "power": lambda: {
        "90 tasks, a lift of 0.07": look(world(0.07)),
        "90 tasks, a lift of 0.07, one repeat": look(world(0.07), gate={"repeats": 1}),
        "90 tasks, a lift of 0.07, at the base's cost": look(world(0.07), worker={"tokens": {}}),
        "600 tasks, a lift of 0.15": look(world(0.15), 600),
    },
    "nulls": lambda: {
        "the same text": look(world(0, alike=1)),
        "helps some tasks and hurts others": look(world(0, alike=0.7)),
        "a nearly deterministic worker": look(world(0, STEADY)),
        "always fails 1 task in 20": look(fails_one_in(20)),
        "always fails 1 task in 50": look(fails_one_in(50)),
        "mends 1 task in 10": look(fails_one_in(10)[::-1]),
    },
    "further": lambda: {
        "240 tasks": look(world(0), 240),
        "450 tasks": look(world(0), 450),
        "graded, with 1 disaster in 20": look(graded_disasters(), worker={"graded": 0.02}),
        "30 families of 3": look(world(0, alike=0.7), family=3),
        "k=3 with a check and an incumbent": retries_only,
    },
    "steering": lambda: {
        "a pool of nearest examples": steered_in_vain("nearest", POOL),
        "a pool for retries": steered_in_vain("refine_examples", POOL, k=2),
        "a text for restarts": steered_in_vain("refine", "Try harder.", k=2, strategy="restart"),
    },
    "drift": lambda: {
        drift: drifting(drift)
        for drift in ("blanks", "weakens", "improves", "improves between two looks")
    },
    "cheaper": lambda: {
        "equal, at half the cost": cheaper(0, 50),
        "worse by the margin, at half the cost": cheaper(-0.05, 50),
        "better, and saves just too little": cheaper(0.1, 80.1),
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--runs", type=int, default=200)
    given = parser.parse_args()
    print("| Simulated | Promoted | 95% interval | Mean calls |\n| --- | --- | --- | --- |")
    for section in given.sections or SECTIONS:
        for label, run in SECTIONS[section]().items():
            promoted, calls = [], []
            for seed in range(given.runs):
                with tempfile.TemporaryDirectory() as store:
                    os.environ["BEATBLIND_PROMOTED"] = store
                    result, made = run(seed)
                promoted.append(result.verdict == "promoted")
                calls.append(made)
            low, high = score_interval(promoted)
            print(
                f"| {label} | {sum(promoted)} of {given.runs} | {low:.1%} to {high:.1%} | "
                f"{fmean(calls):,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

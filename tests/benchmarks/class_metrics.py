"""How often the gate promotes a simulated classifier under judge.metric=macro_f1.

python -m tests.benchmarks.class_metrics [--looks 120] [--gain-looks 30]

A worthless text has exactly the base's macro-F1 in the population, though it may err elsewhere.
"""

import argparse
import time

import numpy as np
from scipy.optimize import brentq

from evaluators.measure.statistics import score_interval
from tests.support.classifiers import decision_of, macro_f1

SEED = 1
RARE = np.array([0.55, 0.30, 0.10, 0.04, 0.01])
UNEVEN = np.array([0.50, 0.25, 0.12, 0.08, 0.05])


def classifier(shares, common, rarest, false_alarms=0.0):
    """By its recalls. Errors go to the other classes by their shares, or raise a false alarm."""
    recalls = np.array([*[common] * (len(shares) - 1), rarest])
    errors = np.tile(shares, (len(shares), 1)) * (1 - np.eye(len(shares)))
    confusion = np.diag(recalls) + errors / errors.sum(1, keepdims=True) * (1 - recalls)[:, None]
    confusion[:-1] *= 1 - false_alarms
    confusion[:-1, -1] += false_alarms
    return confusion


def with_gain(shares, base, family, gain=0.0, span=(0.0, 1.0)):
    """The member of `family` whose macro-F1 is the base's plus `gain`."""
    wanted = macro_f1(shares, base) + gain
    return family(brentq(lambda knob: macro_f1(shares, family(knob)) - wanted, *span))


def worthless_texts():
    base, shy = classifier(RARE, 0.7, 0.7), classifier(RARE, 0.7, 0.2)
    noisy = classifier(RARE, 0.75, 0.9, 0.1)
    gives_up = with_gain(RARE, base, lambda recall: classifier(RARE, recall, 0.0))
    alarms = with_gain(RARE, shy, lambda rate: classifier(RARE, 0.7, 1.0, rate))
    quiet = with_gain(RARE, noisy, lambda recall: classifier(RARE, recall, 0.3))
    return [
        ("the same classifier", 500, base, base),
        ("gives up the rarest class", 500, base, gives_up),
        ("gives up the rarest class", 150, base, gives_up),
        ("finds the rarest class, with false alarms", 500, shy, alarms),
        ("drops false alarms, and misses the rarest", 500, noisy, quiet),
    ]


def promotions(world, looks, tasks, shares, base, text):
    decisions = (decision_of([SEED, world, at], tasks, shares, base, text) for at in range(looks))
    return sum(decision.verdict == "promoted" for decision in decisions)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--looks", type=int, default=120, help="for each worthless text")
    parser.add_argument("--gain-looks", type=int, default=30, help="for each true gain")
    options = parser.parse_args()
    texts, promoted = worthless_texts(), 0
    for world, (name, tasks, base, text) in enumerate(texts):
        count = promotions(world, options.looks, tasks, RARE, base, text)
        promoted += count
        print(f"{name}, {tasks} tasks: {count} of {options.looks} promoted", flush=True)
    looks = len(texts) * options.looks
    low, high = score_interval([1] * promoted + [0] * (looks - promoted))
    print(f"Worthless texts: {promoted} of {looks}, 95% interval {low:.1%} to {high:.1%}")
    gains = [(UNEVEN, 500, 0.1), (RARE, 500, 0.1), (RARE, 500, 0.25), (RARE, 1500, 0.1)]
    for world, (shares, tasks, gain) in enumerate(gains, len(texts)):
        base = classifier(shares, 0.7, 0.7)
        text = with_gain(
            shares, base, lambda hit, shares=shares: classifier(shares, hit, hit), gain
        )
        count = promotions(world, options.gain_looks, tasks, shares, base, text)
        setting = f"rarest class {shares[-1]:.0%}, {tasks} tasks"
        print(f"A gain of {gain:.2f}, {setting}: {count} of {options.gain_looks}", flush=True)
    print(f"{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()

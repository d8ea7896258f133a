"""Macro-F1 and balanced accuracy in the comparison, against scikit-learn's figures."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, recall_score

from evaluators.measure.compare import BLIND, INCUMBENT, Pairing, compare, score_change
from evaluators.measure.head_to_head import head_to_head
from optimize.gate.rules import beats, passes
from tests.support.classifiers import TEXT, classified
from tests.support.rollouts import pool_of

REFERENCES = {"macro_f1": f1_score, "balanced_accuracy": recall_score}


def arm(truths, answers, classes=3, metric="macro_f1", families=None):
    return [
        classified(f"t{at}", truth, given, classes, metric, family=families and families[at])
        for at, (truth, given) in enumerate(zip(truths, answers, strict=True))
    ]


@pytest.mark.parametrize("metric", REFERENCES)
@pytest.mark.parametrize("seed", range(3))
def test_scores_and_lifts_are_those_of_the_metric(metric, seed):
    rng = np.random.default_rng(seed)
    truths = [0, 1, 2, *rng.choice(3, 57, p=[0.8, 0.15, 0.05]).tolist()]
    families = [f"f{number}" for number in rng.integers(40, size=60)]
    weights = [1 / families.count(family) for family in families]
    # 3 stands for a reply that names no class.
    new, old = (np.where(rng.random(60) < 0.6, truths, rng.integers(4, size=60)) for _ in range(2))
    after, before = (
        REFERENCES[metric](truths, given, labels=[0, 1, 2], average="macro", sample_weight=weights)
        for given in (new, old)
    )
    text, base = (
        arm(truths, [None if name == 3 else name for name in given.tolist()], 3, metric, families)
        for given in (new, old)
    )
    matched = compare(Pairing(TEXT, text, pool_of(*base)))
    deployed = head_to_head(text, {INCUMBENT: base}, margin=0.0)
    for comparison, name in ((matched, BLIND), (deployed, INCUMBENT)):
        control = comparison.controls[name]
        assert comparison.metric == metric
        assert (comparison.score, control.score) == pytest.approx((after, before))
        assert control.lift.mean == pytest.approx(after - before)
    change = score_change(list(zip(text, base, strict=True)))
    assert (change.score, change.before) == pytest.approx((after, before))


def test_a_class_that_no_task_has_may_have_been_lost():
    truths = [0, 1] * 200
    old = [1 - truth if at % 5 == 0 else truth for at, truth in enumerate(truths)]

    def lift(classes):
        base = pool_of(*arm(truths, old, classes))
        return compare(Pairing(TEXT, arm(truths, truths, classes), base)).lift

    assert passes(lift(2), 0.025)
    assert not passes(lift(3), 0.025)


def test_luck_on_two_tasks_of_a_rare_class_proves_nothing():
    truths = [0] * 300 + [1] * 2
    comparison = compare(Pairing(TEXT, arm(truths, truths, 2), pool_of(*arm(truths, [0] * 302, 2))))
    assert comparison.lift.mean > 0.5
    assert comparison.lift.p > 0.025


def test_tasks_lost_in_the_texts_own_calls_count_against_it():
    truths = [0] * 200 + [1] * 40
    base = arm(truths, [1] * 20 + truths[20:], 2)
    text = arm(truths, truths, 2)
    text[-12:] = [classified(f"t{at}", 1, None, 2, lost="timeout") for at in range(228, 240)]
    control = compare(Pairing(TEXT, text, pool_of(*base))).controls[BLIND]
    assert passes(control.lift, 0.025)
    assert not beats(control, 0.025)

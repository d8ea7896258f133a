"""A function may return several named figures: one decides, and the others are kept."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from directives.errors import InputError
from evaluators import Attempt, Score, Task
from evaluators.measure.rollout import Rollout
from evaluators.scoring.checks import CheckConfig, build_check
from evaluators.scoring.functions import UserCodeError
from evaluators.strategies.run import Work
from evaluators.tasks.task import to_messages
from optimize.job.config import validate
from optimize.state.journal import decode, encode


def grade(returned, metric=None):
    check = build_check(
        validate(CheckConfig, {"function": lambda task, attempt: returned, "metric": metric})
    )
    return asyncio.run(check(Task("T-1", to_messages("Hi")), Attempt("Hello")))


@pytest.mark.parametrize(
    ("returned", "metric", "value", "metrics"),
    [
        (0.5, None, 0.5, {}),
        ({"score": 1, "feedback": 7}, None, 1, {}),
        ({"recall": 0.25, "score": 1, "words": 140}, None, 1, {"recall": 0.25, "words": 140}),
        ({"score": 1, "metrics": {"polite": np.False_}}, None, 1, {"polite": 0}),
        ({"score": 1, "id": "7", "recall": None, "f1": np.nan, "vector": np.ones(3)}, None, 1, {}),
        ({"score": 1, "recall": 0.25}, "recall", 0.25, {"score": 1, "recall": 0.25}),
        ({"recall": 0.25}, None, 0.25, {"recall": 0.25}),
        (({"right": True, "brief": 0.5}, "Too long."), "right", 1, {"right": 1, "brief": 0.5}),
        (Score(0.5, metrics={"brief": 1}), None, 0.5, {"brief": 1}),
        (Score(0.5, metrics={"brief": 1}), "brief", 1, {"brief": 1, "score": 0.5}),
    ],
)
def test_one_figure_decides_and_the_others_are_kept(returned, metric, value, metrics):
    score = grade(returned, metric)
    assert (score.value, score.metrics) == (value, metrics)


@pytest.mark.parametrize(
    ("returned", "metric", "message"),
    [
        ({"right": 1, "brief": 0}, None, "but right, brief. Set check.metric"),
        ({"right": 1, "brief": 0}, "rihgt", 'no number as "rihgt", but right, brief'),
        (1, "right", 'no number as "right"'),
        ({"score": None, "brief": 1}, None, "not a bool"),
        ({"score": 1, "words": 140}, "words", "from 0 to 1"),
    ],
)
def test_no_figure_stands_in_for_the_one_that_should_decide(returned, metric, message):
    with pytest.raises(UserCodeError, match=message):
        grade(returned, metric)


def test_a_metric_needs_a_function():
    with pytest.raises(InputError, match="figures that a function returns"):
        validate(CheckConfig, {"kind": "regex", "pattern": "a", "metric": "recall"})


def test_the_journal_keeps_metrics_and_writes_nothing_for_none():
    plain = Rollout("search", "arm", "T-1", "T-1", 0, Work((), 0), Score(1.0))
    rich = replace(plain, grade=Score(1.0, metrics={"recall": 0.25}))
    assert b"metrics" not in encode(plain)
    assert decode(encode(rich)).grade.metrics == {"recall": 0.25}

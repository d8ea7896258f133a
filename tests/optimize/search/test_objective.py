"""How the objectives rank held-out results."""

import random

import pytest

from optimize.search.objective.lift import LiftObjective
from optimize.search.objective.results import HeldoutResult, cheapest_as_good
from optimize.search.objective.saving import SavingObjective


def result(scores, cost, control=0.3, unit="tokens"):
    score = sum(scores) / len(scores)
    by_task = {str(task): float(right) for task, right in enumerate(scores)}
    return HeldoutResult(score, cost, score - control, unit, True, by_task)


def rivals(tasks, only_best, only_cheap, cheap_cost, **shared):
    """Both are right on half of the tasks, and each alone on some more."""
    both = [1] * (tasks // 2)
    neither = [0] * (tasks - len(both) - only_best - only_cheap)
    best = result(both + [1] * only_best + [0] * only_cheap + neither, 100, **shared)
    return best, result(both + [0] * only_best + [1] * only_cheap + neither, cheap_cost, **shared)


@pytest.mark.parametrize(
    ("tasks", "only_best", "only_cheap", "cheap_cost", "control", "cheap_wins"),
    [
        pytest.param(100, 10, 10, 99, 0.3, True, id="a tie"),
        pytest.param(100, 13, 10, 25, 0.3, True, id="within noise, for a quarter of the cost"),
        pytest.param(100, 13, 10, 90, 0.3, False, id="a small saving buys little doubt"),
        pytest.param(1000, 130, 100, 25, 0.3, False, id="the same gap, measured on more tasks"),
        pytest.param(100, 2, 0, 25, 0.3, True, id="two tasks of 100 may be chance"),
        pytest.param(100, 4, 0, 25, 0.3, False, id="it loses tasks and wins none"),
        pytest.param(20, 6, 4, 1, 0.1, False, id="ten points, though within noise"),
        pytest.param(100, 13, 10, 25, 0.58, False, id="hardly better than the base"),
        pytest.param(100, 10, 10, 25, 0.6, False, id="no better than the base"),
    ],
)
def test_the_cheaper_wins_unless_it_is_measurably_worse(
    tasks, only_best, only_cheap, cheap_cost, control, cheap_wins
):
    best, cheap = rivals(tasks, only_best, only_cheap, cheap_cost, control=control)
    assert cheapest_as_good(best, [best, cheap]) is (cheap if cheap_wins else best)


def test_a_few_tasks_or_another_unit_of_cost_show_nothing():
    best = result([1, 0] * 50, 100)
    lucky, priced = result([1] * 10, 10), result([1, 0] * 50, 0.01, unit="usd")
    assert cheapest_as_good(best, [best, lucky, priced]) is best


@pytest.mark.parametrize("tasks", [16, 50, 200])
def test_noise_seldom_hands_the_win_to_a_clearly_weaker_text(tasks):
    rng, extra_wins, draws = random.Random(tasks), 0, 400
    for _ in range(draws):
        strong = result([rng.random() < 0.8 for _ in range(tasks)], 100)
        weak = result([rng.random() < 0.6 for _ in range(tasks)], 10)
        chosen = LiftObjective().choose_job([strong, weak])
        extra_wins += chosen is weak and weak.score < strong.score
    assert extra_wins / draws <= 0.05


def test_a_study_for_a_saving_values_trials_as_a_sweep_ranks_them():
    objective = SavingObjective(margin=0.1, min_saving=0.2)
    winner, dear, weak, weaker = trials = [
        HeldoutResult(score=score, cost=cost, lift=score - 0.5)
        for score, cost in [(0.86, 40), (0.9, 70), (0.8, 10), (0.6, 5)]
    ]
    assert objective.choose_trial(trials) is objective.choose_job(trials) is winner
    by_value = sorted(trials, key=lambda trial: objective.trial_value(trial, trials))
    assert by_value == [weaker, weak, dear, winner]

import asyncio
from copy import copy
from dataclasses import replace
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators.models.accounts import NOTHING, Amount, Reserved
from optimize.commands.sweep.jobs import settle_shares
from optimize.commands.sweep.questions import pose_questions
from optimize.commands.sweep.ranking import choose_trial, choose_winner, fair_lift
from optimize.state.record import Record
from tests.support.planted import InProcess, planted, scripted
from tests.support.sweeps import GOOD, configs, simulate_sweep

TINY = {"split": (4, 16, 40), "seeds": [{"text": GOOD}], "search": {"max_calls": 70}}


def names(jobs):
    _, questions = pose_questions(configs(planted(), jobs, split=(4, 8, 20)))
    return {question.name: list(question.experiments) for question in questions}


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"k": 3, "seed": 1, "model": {"temperature": 1}}, {"router": ["a", "b"]}),
        ({"name": "other"}, {"router": ["a"], "other": ["b"]}),
        ({"model": {"name": "org/Big:7b"}}, {"router.worker": ["a"], "router.org-Big-7b": ["b"]}),
        ({"data": {"split_seed": 1}}, {"router.split0": ["a"], "router.split1": ["b"]}),
        ({"judge": "exact"}, {"router.numeric": ["a"], "router.exact": ["b"]}),
    ],
)
def test_only_jobs_of_one_question_compete(other, expected):
    assert names({"a": {}, "b": other}) == expected


def test_models_whose_names_differ_only_in_case_do_not_share_a_ledger():
    assert len({name.lower() for name in names({"a": {}, "b": {"model": {"name": "Worker"}}})}) == 2


def shares(jobs, spent=None, gone=NOTHING, **shared):
    _, questions = pose_questions(configs(planted(), jobs, **shared))
    spent = spent or [NOTHING] * len(questions[0].experiments)
    records = [Record() for _ in spent]
    for record, amount in zip(records, spent, strict=True):
        record.accounts.apply(Reserved(0, "model", "search", "", amount))
    return asyncio.run(settle_shares(questions[0], Record(), records, gone, 1))


def test_the_plan_leaves_out_test_tasks_that_another_split_trains_on():
    jobs = {"a": {}, "b": {"data": {"split_seed": 1}}}
    _, (first, second) = pose_questions(configs(planted(), jobs))
    other = second.experiments["b"].splits
    clean = {example.task.id for example in first.experiments["a"].splits.test} & {
        example.task.id for example in other.test
    }
    assert shares(jobs).plan.families == len(clean) < 100


def test_the_gate_is_provided_for_before_the_jobs_and_past_spend_counts():
    jobs, shared = {str(seed): {"seed": seed} for seed in range(3)}, {"budget": {"calls": 2000}}
    fresh = shares(jobs, **shared)
    assert fresh.held.calls >= 200
    assert fresh.share.calls == (2000 - fresh.held.calls) // 3
    extended = shares(jobs, [Amount(900), Amount(10), NOTHING], Amount(300), **shared)
    assert 200 <= extended.held.calls < fresh.held.calls  # no room is left for rounds
    assert extended.share.calls == (2000 - extended.held.calls - 900 - 300) // 2
    with pytest.raises(InputError, match=r"budget\.calls leaves nothing"):
        shares(jobs, budget={"calls": 250})


@pytest.mark.parametrize("budget", [{"calls": 330}, {"tokens": 22_000}])
def test_one_budget_caps_the_sweep_and_still_pays_for_the_gate(budget):
    endpoint = planted(gain=5, ease=-2)
    jobs = {str(seed): {"seed": seed} for seed in range(2)}
    small = {"model": {"max_tokens": 20}, "reflector": {"max_tokens": 60}}
    seeds = [{"text": GOOD.removesuffix(" RULE-6 RULE-7")}]
    swept = simulate_sweep(endpoint, jobs, split=(8, 12, 40), seeds=seeds, budget=budget, **small)
    spend = swept.record.accounts.spend
    assert (spend.calls, spend.tokens) == (endpoint.calls.total(), endpoint.tokens.total())
    assert all(getattr(spend, unit) <= cap for unit, cap in budget.items())
    # A job may also end by itself, with a text that is perfect on the held-out tasks.
    caps = {entry.record.searched.bound_by for entry in swept.entries} - {""}
    assert caps == {f"budget.{unit}" for unit in budget}
    assert swept.record.decision.verdict == "promoted"


def test_jobs_share_their_controls_and_seeds_search_apart():
    swept = simulate_sweep(
        planted(), {"a": {}, "b": {"seed": 1}}, split=(12, 8, 20), search={"max_calls": 120}
    )
    first, second = (entry.record for entry in swept.entries)
    assert second.accounts.cache_hits >= 8  # the base prompt on each held-out task
    evolved = [
        {proposal.texts["system"] for proposal in record.candidates.values() if proposal.parents}
        for record in (first, second)
    ]
    assert all(evolved)
    assert evolved[0].isdisjoint(evolved[1])


def test_a_sweep_in_which_every_job_costs_too_much_leaves_the_test_sealed():
    swept = simulate_sweep(planted(gain=5), {"a": {}}, max_cost=2, **TINY)
    assert swept.record.decision.verdict == "inconclusive"
    assert "sweep.max_cost=2 tokens" in swept.record.decision.reason
    assert not list(Path("promoted").glob("_ledger/*/look-*"))


def test_the_rule_that_chooses_the_winner():
    (real,) = simulate_sweep(planted(gain=5), {"a": {}}, gate={"enabled": False}, **TINY).entries

    def entry(label, score, lift, low, cost=10, *, leads=True, error=""):
        searched, record = real.record.searched, copy(real.record)
        record.rollouts = {}  # they would not add up to the score that is given here
        standing = searched.standings[searched.best]
        control = standing.heldout.controls["random@k"]
        control = replace(control, lift=replace(control.lift, mean=lift, ci=(low, 1)))
        heldout = replace(standing.heldout, score=score, cost=cost, controls={"random@k": control})
        record.searched = replace(
            searched, leads=leads, standings={searched.best: replace(standing, heldout=heldout)}
        )
        return replace(real, job=replace(real.job, label=label), record=record, error=error)

    sure, dear = entry("sure", 0.6, 0.3, 0.2), entry("dear", 0.7, 0.1, 0.01, cost=50)
    high, lucky = entry("high", 0.9, 0.05, -0.1), entry("lucky", 0.5, 0.35, 0)
    assert choose_winner([high, lucky, sure, dear], None) is dear
    assert choose_winner([high, lucky, sure, dear], 20) is sure
    assert choose_winner([high, lucky], None) is lucky
    assert choose_winner([entry("base", 0.9, 0.4, 0.1, leads=False), high], None) is high
    assert choose_winner([entry("failed", 1, 1, 1, error="down")], None) is None


@pytest.mark.parametrize("choose", [choose_winner, choose_trial])
def test_a_job_that_costs_many_times_as_much_does_not_win_by_luck(choose):
    """The padding changes nothing but the cost and the luck of the replies."""
    shared = {"split": (4, 60, 20), "gate": {"enabled": False}, "search": {"max_calls": 200}}
    jobs = {"plain": {"seeds": [{"text": GOOD}]}}
    for number in range(4):
        jobs[f"padded {number}"] = {"seeds": [{"text": f"{GOOD} {number}" + " Be careful." * 40}]}
    endpoint = scripted(lambda request, number: "", gain=5, ease=-2)
    swept = simulate_sweep(endpoint, jobs, choose=choose, **shared)
    plain, *padded = (entry.heldout.score for entry in swept.entries)
    assert max(padded) > plain
    assert swept.winner.label == "plain"


def test_the_dollars_of_one_model_are_not_ranked_against_the_tokens_of_another():
    shared = {
        "split": (4, 12, 20),
        "base": {"text": GOOD + " Mind the house rules." * 100},
        "baseline": {"name": "worker", "price": [1, 1]},
        "gate": {"goal": "cheaper", "enabled": False},
        "search": {"max_calls": 60},
    }
    price = {"price": [1, 1]}
    jobs = {
        "long": {"seeds": [{"text": GOOD + " Be careful." * 40}], "model": price},
        "short": {"seeds": [{"text": GOOD}]},
    }
    endpoint = scripted(lambda request, number: "", gain=30, ease=-3)
    swept = simulate_sweep(endpoint, jobs, **shared)
    assert [entry.heldout.unit for entry in swept.entries] == ["usd", "tokens"]
    assert swept.winner.label == "short"


class HeatHurtsTheBase(InProcess):
    """Under the base prompt a hot model is nearly always wrong, and a cool one nearly
    always right.
    """

    async def send(self, request):
        if self.name == "worker" and request.temperature < 1:
            request = replace(
                request, messages=[{"role": "system", "content": GOOD}, *request.messages]
            )
        return await super().send(request)


@pytest.mark.parametrize(("cool_job", "verdict"), [({}, "promoted"), ({"cool": {}}, "not_proven")])
def test_a_setting_cannot_win_by_weakening_its_own_control(cool_job, verdict):
    jobs = {"hot": {"model": {"temperature": 1.5}}, **cool_job}
    swept = simulate_sweep(
        planted(gain=20, ease=-4), jobs, backend=HeatHurtsTheBase, choose=choose_trial, **TINY
    )
    hot = swept.entries[0].heldout
    assert swept.winner.label == "hot"
    assert hot.lift.mean > 0.6
    assert fair_lift(hot.score, hot.cost, swept.entries) == pytest.approx(
        0 if cool_job else hot.lift.mean
    )
    assert swept.record.decision.verdict == verdict
    assert len(list(Path("promoted").glob("_ledger/*/look-*"))) == 1

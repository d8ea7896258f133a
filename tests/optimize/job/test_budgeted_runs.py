import pytest

from evaluators.models.cache import ReplyCache
from optimize.state.journal import Journal
from tests.support.planted import planted, simulate

HALF = [{"text": "PLAYBOOK RULE-0 RULE-1 RULE-2 RULE-3 RULE-4"}]
PRICED = {
    "model": {"price": (10, 30), "max_tokens": 50},
    "reflector": {"price": (20, 60), "max_tokens": 100},
}


@pytest.mark.parametrize(("unit", "cap"), [("calls", 700), ("tokens", 32_000), ("usd", 0.5)])
def test_the_gates_share_is_set_aside_and_the_search_gets_the_rest(unit, cap):
    result = simulate(
        planted(gain=3), seeds=HALF, budget={unit: cap}, search={"max_calls": 5000}, **PRICED
    )
    assert (result.verdict, result.gate["n"]) == ("promoted", 100)
    assert 0.7 * cap < result.spend[unit] <= cap
    assert f"budget.{unit}" in result.details["search"]["ended"]


@pytest.mark.parametrize(
    "cap", [{"search": {"max_calls": 200}}, {"budget": {"calls": 200}}], ids=["search", "budget"]
)
def test_raising_the_cap_that_ended_a_search_continues_it(cap):
    endpoint, kept = (
        planted(),
        {"journal": Journal(), "cache": ReplyCache(), "gate": {"enabled": False}},
    )
    first = simulate(endpoint, **kept, **cap)
    assert 100 < first.spend["calls"] <= 200
    assert simulate(endpoint, **kept, **cap).spend == first.spend
    second = simulate(endpoint, **kept, budget={"calls": 500})
    assert 300 < second.spend["calls"] == endpoint.calls.total() <= 402
    earlier = [candidate["texts"] for candidate in first.details["candidates"]]
    assert [candidate["texts"] for candidate in second.details["candidates"]][
        : len(earlier)
    ] == earlier


def test_a_budget_too_small_for_the_gate_that_turns_out_to_be_needed_spends_no_look():
    endpoint, kept = planted(gain=3), {"journal": Journal(), "cache": ReplyCache(), "seeds": HALF}
    first = simulate(endpoint, **kept, budget={"calls": 330})
    assert (first.verdict, first.gate, kept["journal"].record.look) == ("inconclusive", None, None)
    assert "budget.calls" in first.reason + first.next_step
    assert simulate(endpoint, **kept, budget={"calls": 900}).verdict == "promoted"


def test_another_seed_is_another_search_that_shares_the_control_pool():
    endpoint, kept = planted(), {"cache": ReplyCache(), "gate": {"enabled": False}}
    first, second = (simulate(endpoint, seed=seed, **kept) for seed in (0, 1))
    assert second.spend["cache_hits"] >= 30
    assert second.spend["by_role"]["reflector"]["calls"] > 1
    assert second.details["splits"] == first.details["splits"]
    assert second.details["candidates"][1:] != first.details["candidates"][1:]

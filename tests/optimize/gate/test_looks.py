from dataclasses import replace
from pathlib import Path

import pytest

import directives
from directives import InputError
from directives.store import Store
from evaluators.models.backend import EndpointError, TransientError
from evaluators.models.cache import ReplyCache
from evaluators.tasks.config import DataConfig
from evaluators.tasks.dataset import load_examples
from optimize.state.journal import Journal, open_journal
from optimize.state.ledger import Ledger, alpha_of
from tests.support.planted import InProcess, planted, simulate
from tests.support.planted_endpoint import SEED_DIRECTIVE
from tests.support.rollouts import examples

RULES = " ".join(f"RULE-{kind}" for kind in range(8))
HALF = RULES[: len(RULES) // 2]


def gate(endpoint, text, first=0, count=100, **changes):
    rows = [endpoint.world.task(number) for number in range(first, first + count)]
    return simulate(
        endpoint, split=(0, 0, count), data={"path": rows}, directive={"text": text}, **changes
    )


def looks(name="router"):
    return list(Path("promoted/_ledger", name).glob("look-*.json"))


def shown_test_tickets(endpoint, result):
    return {f"T-{number}" for number in endpoint.tickets_shown["worker"]} & set(
        result.details["splits"]["test"]
    )


def failing_after(calls, error):
    class Failing(InProcess):
        async def send(self, request):
            if self.endpoint.calls.total() >= calls:
                raise error
            return await super().send(request)

    return Failing


def test_alpha_adds_up_to_five_percent():
    assert [alpha_of(look) for look in (1, 2, 3)] == pytest.approx([0.025, 0.0125, 0.025 / 6])
    assert 0.0499 < sum(map(alpha_of, range(1, 10_000))) < 0.05


def test_each_look_at_overlapping_tasks_is_stricter_under_any_name_and_fresh_tasks_start_again():
    endpoint = planted(gain=0, harm=0)
    results = [
        gate(endpoint, "one"),
        gate(endpoint, "two"),
        gate(endpoint, "three", first=49),
        gate(endpoint, "four", first=500),
        gate(endpoint, "five", name="other"),
        gate(endpoint, "six", name="ROUTER"),
    ]
    assert [result.gate["look"] for result in results] == [1, 2, 3, 1, 4, 5]
    assert results[2].gate["alpha"] == alpha_of(3)


@pytest.mark.parametrize(
    "change",
    [
        {"judge": "exact"},
        {"base": {"text": "PLAYBOOK: other."}},
        {"gate": {"min_lift": 0.01}},
        {"model": {"temperature": 1}},
        {"current": {"text": "rival"}},
    ],
)
def test_asking_again_in_another_way_is_another_look(change):
    endpoint = planted(gain=0, harm=0)
    gate(endpoint, "one", count=20)
    assert gate(endpoint, "one", count=20, **change).gate["look"] == 2


def test_the_look_is_recorded_before_the_first_test_call():
    with pytest.raises(EndpointError):
        gate(planted(), RULES, backend=failing_after(1, EndpointError("quota")))
    assert len(looks()) == 1


def test_a_resumed_look_is_the_same_look_with_the_incumbent_that_it_froze():
    endpoint, journal, cache = planted(), Journal(), ReplyCache()
    with pytest.raises(EndpointError):
        gate(
            endpoint,
            HALF,
            count=200,
            journal=journal,
            cache=cache,
            backend=failing_after(50, EndpointError("quota")),
        )
    assert gate(endpoint, RULES, first=500).best.version == 1
    result = gate(endpoint, HALF, count=200, journal=journal, cache=cache)
    assert (result.gate["look"], len(looks())) == (1, 2)
    assert "incumbent" not in result.gate["controls"]


def test_a_promotion_carries_its_evidence_and_the_next_must_beat_it():
    endpoint = planted()
    first = gate(endpoint, HALF, count=300)
    loaded = directives.load("router")
    assert (loaded.text, loaded.version, loaded.k, loaded.normalizer) == (HALF, 1, 1, "numeric")
    assert loaded.evidence["lift"] == min(
        control["lift"] for control in first.gate["controls"].values()
    )
    assert loaded.evidence.keys() >= {"ci", "controls", "model", "data_hash", "mlflow_run_id"}
    assert gate(endpoint, HALF + " again", first=300, count=300).verdict == "not_proven"
    second = gate(endpoint, RULES, first=600, count=400)
    assert (second.best.version, directives.load("router").evidence["incumbent_version"]) == (2, 1)


def test_a_finalist_behind_the_incumbent_on_heldout_tasks_leaves_the_test_sealed():
    endpoint = planted(insight=0, noise=0, gain=4)
    result = simulate(
        endpoint, split=(10, 80, 50), seeds=[{"text": "PLAYBOOK " + HALF}], current={"text": RULES}
    )
    assert (result.verdict, looks(), shown_test_tickets(endpoint, result)) == (
        "inconclusive",
        [],
        set(),
    )
    assert "led the incumbent" in result.reason


def test_with_no_lead_on_heldout_tasks_the_test_stays_sealed():
    endpoint = planted(insight=0, noise=1, harm=6, forget=0)
    result = simulate(endpoint, split=(20, 60, 50))
    assert (result.verdict, result.gate, shown_test_tickets(endpoint, result)) == (
        "inconclusive",
        None,
        set(),
    )
    assert result.best.text == SEED_DIRECTIVE


def test_with_the_gate_off_the_test_stays_sealed_until_it_is_turned_on():
    endpoint, journal = planted(), Journal()
    seeds = [{"text": "PLAYBOOK " + RULES}]
    result = simulate(endpoint, journal=journal, seeds=seeds, gate={"enabled": False})
    assert (result.verdict, result.gate, shown_test_tickets(endpoint, result)) == (
        "ungated",
        None,
        set(),
    )
    reflections = endpoint.calls["reflector"]
    assert simulate(endpoint, journal=journal, seeds=seeds).verdict == "promoted"
    assert endpoint.calls["reflector"] <= reflections + 1  # its probe


def test_tasks_that_helped_to_choose_are_left_out_of_later_tests():
    endpoint = planted()
    simulate(endpoint, split=(20, 20, 60), gate={"enabled": False}, search={"max_calls": 100})
    result = gate(endpoint, RULES)
    assert result.gate["n"] == 60
    assert any("40 test tasks are left out" in note for note in result.details["notes"])


def test_a_used_task_spoils_its_whole_family():
    ledger, (first, second, third) = Ledger(Store(), "router"), examples(3)
    ledger.record_use([first])
    assert ledger.unspoiled([first, replace(second, family=first.family), third]) == [third]
    assert ledger.unspoiled([replace(second, family=first.task.hash), third]) == [third]


def test_a_test_on_which_no_result_could_pass_is_refused_before_any_call():
    endpoint = planted()
    with pytest.raises(InputError, match="5 independent tasks, and no result on fewer than 6"):
        gate(endpoint, RULES, count=5)
    assert endpoint.calls.total() == 0
    gate(endpoint, "one", count=6)
    with pytest.raises(InputError, match="fewer than 7 can pass look 2"):
        gate(endpoint, "two", count=6)


def test_repeats_are_averaged_and_not_counted():
    endpoint = planted()
    result = gate(endpoint, "short", count=20, gate={"repeats": 3})
    assert (result.gate["n"], result.gate["families"], endpoint.calls.total()) == (
        20,
        20,
        1 + 2 * 3 * 20,
    )


def test_a_budget_that_ends_in_the_gate_is_inconclusive_and_raising_it_finishes_the_same_look():
    endpoint, journal, cache = planted(), Journal(), ReplyCache()
    cut = gate(endpoint, RULES, journal=journal, cache=cache, budget={"calls": 250})
    assert (cut.verdict, cut.gate, endpoint.calls.total()) == ("inconclusive", None, 250)
    assert "budget.calls=250" in cut.reason
    result = gate(endpoint, RULES, journal=journal, cache=cache, budget={"calls": 400})
    assert (result.verdict, result.gate["look"], len(looks())) == ("promoted", 1, 1)
    assert result.spend["calls"] == endpoint.calls.total() == 300 + 2


def test_many_lost_tasks_are_inconclusive_and_the_same_command_retries_them():
    class Patchy(InProcess):
        async def send(self, request):
            if "T-0000" in request.messages[-1]["content"]:
                raise TransientError("down")
            return await super().send(request)

    endpoint, journal = planted(), Journal()
    patchy = gate(endpoint, RULES, journal=journal, backend=Patchy, model={"retries": 0})
    assert (patchy.verdict, patchy.gate["lost"], Store().names()) == ("inconclusive", 10, [])
    result = gate(endpoint, RULES, journal=journal)
    assert (result.verdict, result.gate["n"], result.gate["look"]) == ("promoted", 100, 1)


def test_a_refine_text_behind_a_check_that_always_passes_is_inconclusive():
    result = gate(planted(), RULES, surface="refine", check={"kind": "regex", "pattern": "FINAL"})
    assert (result.verdict, "never reached a model" in result.reason) == ("inconclusive", True)


def test_a_text_that_costs_more_than_any_control_is_inconclusive():
    result = gate(planted(), RULES * 20, gate={"max_attempts": 3})
    assert (result.verdict, "more than 3 blind attempts" in result.reason) == ("inconclusive", True)


def test_a_run_that_never_got_a_reply_spoils_no_task():
    endpoint = planted()
    with pytest.raises(EndpointError):
        simulate(
            endpoint, split=(20, 20, 60), backend=failing_after(0, EndpointError("unknown model"))
        )
    assert gate(endpoint, RULES).gate["n"] == 100


def test_the_incumbent_keeps_its_own_analyst_and_a_dollar_cap_needs_its_price():
    endpoint, strict = planted(gain=6, ease=-4), {"kind": "regex", "pattern": "never"}
    assert (
        gate(
            endpoint, RULES, count=60, surface="analyst", check=strict, selector="vote", k=5
        ).best.version
        == 1
    )
    later = {"count": 20, "first": 100, "analyst": {"name": "worker"}, "k": 4}
    with pytest.raises(InputError, match=r"analyst\.name=analyst 'analyst\.price"):
        gate(endpoint, RULES, **later, budget={"usd": 1}, model={"price": (1, 1)})
    before = endpoint.calls["analyst"]
    gate(endpoint, RULES, **later)
    assert endpoint.calls["analyst"] > before + 10


def test_a_run_from_a_promoted_base_resumes_after_it_has_promoted_another():
    endpoint = planted()
    gate(endpoint, HALF, count=300)
    again = {"base": "promoted:router", "first": 300, "count": 300, "out": "run1"}
    with open_journal(Path("run1")) as journal:
        assert gate(endpoint, RULES, journal=journal, **again).best.version == 2
        calls = endpoint.calls.total()
        assert (
            gate(endpoint, RULES, journal=journal, **again).best.version,
            endpoint.calls.total(),
        ) == (2, calls)


def test_a_search_that_goes_on_and_finds_nothing_to_test_leaves_the_verdict_standing(monkeypatch):
    endpoint, kept = (
        planted(insight=0, forget=0),
        {"journal": Journal(), "seeds": [{"text": "PLAYBOOK " + RULES}]},
    )
    first = simulate(endpoint, search={"max_calls": 150}, **kept)
    monkeypatch.setattr("optimize.search.loop.choose_finalist", lambda *arguments: None)
    second = simulate(endpoint, search={"max_calls": 250}, **kept)
    assert any("the earlier verdict stands" in note for note in second.details["notes"])
    assert second.spend["calls"] > first.spend["calls"]
    assert (second.verdict, second.gate, second.best) == ("promoted", first.gate, first.best)
    third = simulate(endpoint, search={"max_calls": 250}, **kept)
    assert (third.gate, third.spend) == (first.gate, second.spend)


def test_the_plan_names_the_look_that_a_changed_bar_would_take():
    endpoint, journal = planted(gain=0, harm=0), Journal()
    for bar, look in ((0, 1), (0, 1), (0.1, 2)):
        assert (
            gate(endpoint, "one", count=20, journal=journal, gate={"min_lift": bar}).gate["look"]
            == look
        )
        assert journal.record.opened.plan.look == look


@pytest.mark.parametrize(
    ("first", "second", "look"),
    [
        ("gpt-5.4-mini", "gpt-5.4-mini-2026-03-17", 2),
        ("claude-haiku-4-5", "anthropic/claude-haiku-4.5", 2),
        ("claude-haiku-4-5", "us.anthropic.claude-haiku-4-5-20251001-v1:0", 2),
        ("mistral-small-latest", "mistral-small-2506", 2),
        ("llama3", "llama3:latest", 2),
        ("gpt-5.4", "gpt-5.4-mini", 1),
        ("qwen3:4b", "qwen3:8b", 1),
    ],
)
def test_a_model_is_the_same_under_its_aliases(first, second, look):
    endpoint = planted(gain=0, harm=0)
    gate(endpoint, "one", count=20, model={"name": first})
    assert gate(endpoint, "two", count=20, model={"name": second}).gate["look"] == look


def test_a_renamed_file_with_its_rows_reordered_and_a_few_added_is_a_later_look():
    endpoint = planted(gain=0, harm=0)
    for look, (name, numbers) in enumerate((("may", range(60)), ("june", range(64, -1, -1))), 1):
        rows = [endpoint.world.task(number) for number in numbers]
        data = {"path": rows, "split": (0.25, 0.25, 0.5)}
        assert (
            simulate(endpoint, name=name, data=data, directive={"text": name}).gate["look"] == look
        )


def test_a_promotion_ends_the_count_of_looks_under_other_names_too():
    endpoint = planted()
    gate(endpoint, "worthless", name="draft")
    assert gate(endpoint, RULES).gate["look"] == 2
    assert gate(endpoint, "another").gate["look"] == 1


def test_looks_under_another_name_count_only_from_the_same_base():
    gate(planted(gain=0, harm=0), "one", count=20)
    rows = [planted().world.task(number) for number in range(20)]
    seen, other = load_examples(DataConfig(path=rows))[0], Ledger(Store(), "other")
    assert other.next_look(seen, base={"system": SEED_DIRECTIVE + "\n"}) == 2
    assert other.next_look(seen, base={"system": "Another job's prompt."}) == 1

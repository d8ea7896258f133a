"""The real gate on simulated workers: time, rounds, and what counts as a look."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import directives
from directives.store import Store
from evaluators.measure.statistics import score_interval
from evaluators.models.accounts import NOTHING
from evaluators.models.backend import EndpointError
from evaluators.models.cache import ReplyCache
from evaluators.scoring.functions import UserCodeError
from optimize.gate.schedule import plan_rounds, repeat_choices, retry_owners_of
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from optimize.state.journal import Journal, open_journal
from optimize.state.ledger import Ledger
from tests.support.chances import BASE, NEW, Chances, flat, mixed


def shifted(count, by, **settings):
    base = mixed(count)
    return Chances({BASE: base, NEW: base + by * (1 - base) * 2}, **settings)


@pytest.mark.parametrize(
    ("tasks", "rounds", "retry_owners"),
    [
        (150, ((150, 2), (150, 4), (150, 8)), (0, 0, 2, 2, 4, 4, 4, 4)),
        (300, ((300, 2), (300, 4)), (0, 0, 2, 2)),
        (330, ((110, 1), (220, 1), (330, 3)), (0, 1, 1)),
        (600, ((200, 1), (400, 1), (600, 1)), ()),
    ],
)
def test_rounds_follow_the_number_of_tasks(tasks, rounds, retry_owners):
    assert (plan_rounds(tasks, tasks, repeat_choices(tasks, 1200)[0]), retry_owners_of(rounds)) == (
        rounds,
        retry_owners,
    )


@pytest.mark.parametrize("repeats", ["auto", 1])
@pytest.mark.parametrize("start", [0, 30, 90, 150])
def test_a_run_of_empty_replies_hits_every_arm_and_is_told(start, repeats):
    chances = shifted(
        90,
        0,
        tokens={NEW: 130},
        drift=lambda calls, chance: None if 0 <= calls - start < 80 else chance,
    )
    gate = chances.gate(gate={"repeats": repeats}).gate
    assert abs(gate["controls"]["blind"]["lift"]) < 0.13
    directive, base = (gate["failures"][arm]["failed"] for arm in ("directive", "base"))
    assert 15 <= directive <= base + 5 and directive + base >= 60


def test_a_model_that_improved_since_the_last_look_meets_no_old_control():
    chances, cache = Chances(flat(40, base=0.2, first=0.2, new=0.2)), ReplyCache()
    chances.gate("first", cache=cache)
    chances.drift = lambda calls, chance: 0.9
    result = chances.gate(cache=cache)
    assert result.verdict == "not_proven"
    assert result.gate["controls"]["blind"]["score"] > 0.8


@pytest.mark.parametrize(
    ("lift", "verdict", "repeats"),
    [(0.4, "promoted", 2), (0.1, "promoted", 8), (-0.1, "not_proven", 2)],
)
def test_a_look_stops_once_the_answer_is_clear(lift, verdict, repeats):
    chances = Chances(flat(90, base=0.5, new=0.5 + lift), {NEW: 130}, seed=3)
    result = chances.gate()
    assert (result.verdict, result.gate["repeats"], result.gate["n"]) == (verdict, repeats, 90)
    assert chances.calls == 2 * 90 * repeats


def test_a_large_test_is_taken_in_thirds():
    chances = Chances(flat(600, base=0.5, new=0.8))
    assert (chances.gate().gate["n"], chances.calls) == (200, 400)


def test_a_worker_that_answers_alike_gets_no_more_repeats_and_is_told_to_add_rows():
    chances = Chances({BASE: [1] * 20 + [0] * 20, NEW: [0] * 3 + [1] * 22 + [0] * 15})
    result = chances.gate()
    assert (result.verdict, result.gate["repeats"]) == ("not_proven", 2)
    assert "only more rows can help" in result.next_step


def test_a_text_at_twice_the_cost_faces_votes_of_one_and_three():
    """A vote of two scores as one attempt does, 0.6.

    The text scores a little more than half a vote of three adds.
    """
    result = Chances(flat(150, base=0.6, new=0.66), {NEW: 200}, seed=3).gate()
    vote, blind = (result.gate["controls"][name] for name in ("vote@cost", "blind"))
    assert (vote["k"], vote["cost_ratio"]) == pytest.approx((2, 1))
    assert vote["score"] > blind["score"] + 0.03
    assert result.verdict == "not_proven"


@pytest.mark.parametrize(("calls", "repeats"), [(5000, 8), (400, 4), (200, 2), (100, 1)])
def test_a_budget_fixes_fewer_rounds_and_the_plan_says_what_they_take(calls, repeats):
    journal = Journal()
    Chances(flat(40, base=0.5, new=0.6)).gate(journal=journal, budget={"calls": calls})
    planned = sum(part.calls for part in journal.record.opened.plan.parts.values())
    assert (journal.record.look.repeats, planned) == (repeats, 80 * repeats)


@pytest.mark.parametrize("stop_at", [10, 200, 240, 241, 500])
@pytest.mark.parametrize("stop", ["kill", "budget"])
def test_a_look_that_was_stopped_ends_as_an_unbroken_one(stop, stop_at, monkeypatch):
    def worker():
        return Chances(flat(60, base=0.5, new=0.6), {NEW: 130}, seed=3)

    unbroken = worker().gate(concurrency=1)
    assert unbroken.gate["repeats"] == 8
    shutil.rmtree("promoted")
    chances, cache = worker(), ReplyCache()

    def dies(calls, chance):
        if calls == stop_at:
            raise EndpointError("gone")
        return chance

    with open_journal(Path("out")) as journal:
        if stop == "kill":
            chances.drift = dies
            with pytest.raises(EndpointError):
                chances.gate(journal=journal, cache=cache, concurrency=1)
        else:
            # As if the plan had guessed too low, so that the cap is met inside the look.
            with monkeypatch.context() as patch:
                patch.setattr("optimize.gate.cost.ContestCost.__call__", lambda *_: NOTHING)
                patch.setattr("optimize.job.planning.plan._require_budget", lambda *_: None)
                cut = chances.gate(
                    journal=journal, cache=cache, concurrency=1, budget={"calls": stop_at + 1}
                )
            assert (cut.verdict, chances.calls) == ("inconclusive", stop_at)
    chances.drift = None
    with open_journal(Path("out")) as journal:
        resumed = chances.gate(journal=journal, cache=cache, concurrency=1)
    assert (resumed.verdict, resumed.gate, chances.calls) == (unbroken.verdict, unbroken.gate, 960)


def test_looks_count_from_the_last_promotion_and_on_one_model():
    chances = Chances(flat(20, base=0, a=0, b=0, c=0, d=0, new=1))
    looks = [chances.gate(text).gate["look"] for text in ("a", "b")]
    looks.append(
        chances.gate("c", model={"name": "other", "base_url": "http://127.0.0.1:1/v1"}).gate["look"]
    )
    looks += [chances.gate(text).gate["look"] for text in (NEW, "d")]
    assert looks == [1, 2, 1, 3, 1]


def test_one_text_may_be_tested_on_old_and_new_rows_together_as_a_second_look():
    assert Chances(flat(8, base=0.5, new=0.5)).gate().verdict == "not_proven"
    result = Chances(flat(60, base=0.1, new=0.9)).gate()
    assert (result.verdict, result.gate["n"], result.gate["look"]) == ("promoted", 60, 2)


def test_one_repeat_and_rounds_are_two_looks():
    chances = Chances(flat(20, base=0.5, new=0.5))
    asked = [
        chances.gate(gate={"repeats": repeats}).gate["look"] for repeats in (1, "auto", 1, "auto")
    ]
    assert asked == [1, 2, 1, 2]


@pytest.mark.parametrize(
    ("keys", "later_keys", "prompt", "look", "tasks"),
    [
        ("ab", "ab", "Ticket: {0}, all reworded", 2, 15),
        ("a", "a", "Ticket: {0} {1}", 2, 15),
        ("ab", "abc", "Ticket: {0} {1}", 1, 20),
        ("a", "a", "Other {0}", 1, 20),
    ],
)
def test_reworded_rows_are_known_by_their_ids_unless_those_were_given_out_again(
    keys, later_keys, prompt, look, tasks
):
    def data(keys, prompt):
        rows = [
            {"id": at, "prompt": prompt.format(at, "x" * at), "answer": keys[at % len(keys)]}
            for at in range(10, 30)
        ]
        return {"path": rows, "split": (0, 0, 20), "near_copies": False}

    chances, before = Chances(flat(30, base=0.5, a=0.5, new=0.5)), data(keys, "Task {0} {1}")
    chances.gate("a", data=before)
    test = prepare(validate(Config, chances.settings(data=before))).splits.test
    Ledger(Store(), "sim").record_use(sorted(test, key=lambda example: example.task.id)[:5])
    gate = chances.gate(data=data(later_keys, prompt)).gate
    assert (gate["look"], gate["n"]) == (look, tasks)


def test_test_rows_that_stand_in_the_text_are_left_out():
    chances = Chances(flat(20, base=0.5, new=0.5))
    data = chances.settings()["data"]
    rows = [
        {**row, "prompt": f"Task {at} is about a card numbered {at}. Reply."}
        for at, row in enumerate(data["path"])
    ]
    text = (
        'new\nFor example:\n"3 IS about a card  numbered 3" -> right\n'
        "Task 12 is about a card numbered 12. Reply."
    )
    result = chances.gate(text, data={**data, "path": rows})
    assert result.gate["n"] == 18
    assert any("2 test tasks are left out" in note for note in result.details["notes"])


def test_a_judge_that_crashes_before_any_score_costs_no_look():
    def typo(task, attempt, key):
        return attempt.outptu

    chances = Chances(flat(20, base=0.5, new=0.5))
    with pytest.raises(UserCodeError):
        chances.gate(judge=typo)
    assert chances.gate().gate["look"] == 1


def test_a_text_that_scores_less_than_the_dearer_one_in_use_is_refused():
    chances = Chances(flat(150, base=0.2, old=0.55, new=0.7))

    async def check(task, attempt):
        return attempt.output == "right"

    assert chances.gate("old", k=5, check=check).best.version == 1
    result = chances.gate(check=check)
    assert result.verdict == "not_proven"
    assert "is worse than retries with what is in use" in result.reason
    assert result.gate["in_use"]["before"] > 0.9


def test_a_clear_loss_is_called_worse_and_a_dear_control_is_not_called_the_same_cost():
    chances = Chances(flat(60, base=0.3, old=0.9, new=0.1, short=0.6), {"short": 40})
    assert chances.gate().reason.startswith("Worse than one attempt")
    assert (
        "what is in use, at 2.50 times the text's cost"
        in chances.gate("short", current={"text": "old"}).reason
    )


def test_a_perfect_score_is_not_certain():
    assert score_interval([1] * 20) == pytest.approx((0.8389, 1), abs=1e-4)
    assert score_interval([1] * 5 + [0] * 5) == pytest.approx((0.2366, 0.7634), abs=1e-4)


def test_a_verdict_is_checked_against_the_store():
    chances = Chances(flat(20, base=0, new=1))
    chances.gate()
    shutil.rmtree("promoted/sim")
    assert (chances.gate().best.version, directives.load("sim").text) == (1, NEW)
    other = replace(directives.load("sim"), texts={"system": "another branch's"}, evidence={})
    shutil.rmtree("promoted/sim")
    Store().promote(other)
    result = chances.gate()
    assert (result.verdict, result.best.version) == ("inconclusive", None)
    assert "current=promoted:sim" in result.next_step

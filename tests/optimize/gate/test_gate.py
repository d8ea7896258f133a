"""The gate's own decisions, on a worker whose every answer is known."""

import asyncio
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import directives
from directives import InputError
from directives.store import Store
from evaluators.measure.engine import Engine
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.backend import OutageError
from evaluators.models.meter import Budget, BudgetError, Meter
from evaluators.scoring.attempt import Score
from optimize.gate.closing import close_look
from optimize.gate.config import GateConfig
from optimize.gate.look import Gate
from optimize.gate.opponents import Opponents
from optimize.gate.protect import Protected
from optimize.state.journal import Journal
from optimize.state.ledger import Ledger
from tests.support.rollouts import TableWorker, arm, examples, says_right

HELDOUT, TEST = examples(24)[:4], examples(24)[4:]


def by_text(number, brief):
    """A text such as `12` is right on the tasks below 12, and the empty base on none."""
    return f"{'right' if number < int(brief.texts['system'] or 0) else 'wrong'} {brief.draw.index}"


class Trial:
    def __init__(
        self,
        answer=by_text,
        *,
        test=TEST,
        budget=None,
        current=None,
        question="q",
        journal=None,
        **config,
    ):
        self.worker, self.journal = TableWorker(answer), journal or Journal()
        self.base, self.ledger = arm(self.worker), Ledger(Store(), "d")
        engine = Engine(says_right, known=self.journal.record.rollouts, emit=self.journal.emit)
        rival = current and self.directive(current)
        meter = Meter(budget)
        meter.accounts.committed = Amount(10)
        self.gate = Gate(
            GateConfig(**config),
            Opponents(self.base),
            rival,
            test,
            question,
            self.ledger,
            engine,
            meter,
            self.journal,
        )

    def directive(self, text):
        return replace(self.base.directive, texts={"system": text})

    def run(self, text, heldout=(), cost=NOTHING):
        return asyncio.run(self.gate.run(self.directive(text), heldout, cost, {"model": "m"}))


def entries(kind):
    return list(Path("promoted/_ledger/d").glob(f"{kind}-*.json"))


def out_of_budget(number, brief):
    raise BudgetError("budget.calls=9")


def test_a_win_is_frozen_recorded_and_promoted():
    trial = Trial(min_lift=0.1, max_attempts=5, repeats=2)
    decision = trial.run("24")
    look = trial.journal.record.look
    assert (decision.verdict, decision.version, look.min_lift, look.max_attempts, look.repeats) == (
        "promoted",
        1,
        0.1,
        5,
        2,
    )
    assert (trial.ledger.look(look.id), trial.ledger.verdict(look.id)) == (look, decision)
    assert {brief.draw.purpose for _, brief in trial.worker.briefs} == {f"look/{look.id}"}
    evidence = directives.load("d").evidence
    assert (evidence["lift"], evidence["model"], evidence["incumbent_version"]) == (1, "m", None)
    assert evidence["controls"]["random@k"] == {
        "k": pytest.approx(1.2),
        "score": 0,
        "cost_ratio": pytest.approx(1),
        "lift": 1,
        "ci": [1, 1],
        "p": pytest.approx(2**-20),
    }


def test_a_loss_is_recorded_and_not_promoted():
    assert Trial().run("06").verdict == "not_proven"
    assert (len(entries("verdict")), Store().names()) == (1, [])


def test_a_repeat_makes_no_attempt():
    first, again = Trial().run("24"), Trial()
    assert (again.run("24"), again.worker.briefs, Store().versions("d")) == (first, [], [1])


@pytest.mark.parametrize(
    ("promoted", "current", "version"),
    [("22", None, None), ("22", "01", None), ("12", "22", None), ("12", "01", 2)],
)
def test_both_the_promoted_version_and_current_must_be_beaten(promoted, current, version):
    Trial().run(promoted)
    assert Trial(current=current).run("24").version == version


def test_a_look_cannot_replace_a_version_that_it_never_faced():
    Trial(out_of_budget).run("16")
    Trial().run("24")
    resumed = Trial().run("16")
    assert (resumed.verdict, resumed.look, directives.load("d").text) == ("inconclusive", 1, "24")
    assert "current=promoted:d" in resumed.next_step


@pytest.mark.parametrize(
    ("incumbents", "finalists"),
    [("check", "check"), ("check", "vote"), ("vote", "vote"), ("vote", "check")],
)
def test_the_incumbent_gets_to_spend_the_finalists_cost_whatever_its_selector(
    incumbents, finalists
):
    """The check passes everything, and only a vote of three finds the incumbent's right answer."""

    async def passes_all(task, attempt):
        return Score(1)

    def answer(number, brief):
        text = brief.texts["system"]
        return (
            "right" if len(text) > 1 or (text and brief.draw.index) else f"wrong {brief.draw.index}"
        )

    trial = Trial(answer)
    rival = replace(trial.directive("a"), selector=incumbents)
    gate = replace(
        trial.gate, opponents=Opponents(replace(trial.base, check=passes_all)), current=rival
    )
    decision = asyncio.run(
        gate.run(replace(trial.directive("b" * 23), selector=finalists), (), NOTHING, {})
    )
    incumbent = decision.comparison.controls["incumbent"]
    assert (decision.verdict, incumbent.score, incumbent.k) == ("not_proven", 1, pytest.approx(3))


def test_one_journal_takes_a_new_look_for_a_new_finalist():
    trial = Trial()
    assert [(decision.look, decision.verdict) for decision in map(trial.run, ("06", "24"))] == [
        (1, "not_proven"),
        (2, "promoted"),
    ]
    assert trial.journal.record.look.finalist.text == "24"


def test_a_ledger_that_lost_a_look_gets_it_back_from_the_journal():
    Trial().run("05")
    trial = Trial()
    trial.run("06")
    shutil.rmtree("promoted")
    assert (trial.run("06").look, len(entries("look"))) == (2, 1)


def test_a_resumed_look_keeps_its_tasks_though_some_were_used_since():
    stopped = Trial(out_of_budget).run("24")
    assert (stopped.verdict, stopped.final, stopped.look, entries("verdict")) == (
        "inconclusive",
        False,
        1,
        [],
    )
    trial = Trial(budget=Budget(calls=10))
    trial.ledger.record_use(TEST[:5])
    resumed = trial.run("24", cost=Amount(99))
    assert (resumed.look, resumed.comparison.n) == (1, 20)


def test_used_tasks_are_left_out_and_too_few_are_refused():
    trial = Trial()
    trial.ledger.record_use(TEST[:5])
    assert trial.run("24").comparison.n == 15
    assert not {number for number, _ in trial.worker.briefs} & set(range(9))
    trial.ledger.record_use(TEST[:16])
    with pytest.raises(
        InputError, match=r"4 independent tasks \(16 more were used.*fewer than 6 can pass look 1"
    ):
        trial.run("23")


def test_only_looks_that_saw_over_half_of_the_tasks_count():
    Trial(test=TEST[:10]).run("01")
    later = (TEST[10:], "02"), (TEST[9:], "03"), (TEST, "04"), (TEST[1:16], "05")
    assert [Trial(test=test).run(text).look for test, text in later] == [1, 2, 2, 3]


@pytest.mark.parametrize(("calls", "verdict"), [(90, "promoted"), (91, "inconclusive")])
def test_a_look_that_the_budget_cannot_finish_is_not_opened(calls, verdict):
    decision = Trial(budget=Budget(calls=100)).run("24", cost=Amount(calls))
    assert (decision.verdict, decision.final, len(entries("look"))) == (
        verdict,
        calls == 90,
        int(calls == 90),
    )


@pytest.mark.parametrize("text", ["", "12"])
def test_the_base_or_the_incumbent_unchanged_is_not_tested(text):
    trial = Trial(current="12")
    assert (trial.run(text).verdict, trial.worker.briefs, entries("look")) == (
        "inconclusive",
        [],
        [],
    )


@pytest.mark.parametrize(
    ("current", "verdict"), [(None, "promoted"), ("03", "promoted"), ("04", "inconclusive")]
)
def test_the_finalist_must_lead_an_incumbent_on_heldout_tasks_first(current, verdict):
    trial = Trial(current=current)
    assert (trial.run("24", HELDOUT).verdict, len(entries("look"))) == (
        verdict,
        int(verdict == "promoted"),
    )
    heldout = {
        (brief.draw.purpose.partition("/")[0], brief.draw.repeat)
        for number, brief in trial.worker.briefs
        if number < 4
    }
    assert heldout == ({("rehearsal", 0)} if current else set())


def test_a_budget_that_ends_before_the_look_spends_none():
    decision = Trial(out_of_budget, current="01").run("24", HELDOUT)
    assert (decision.verdict, decision.final, decision.look, entries("look")) == (
        "inconclusive",
        False,
        0,
        [],
    )


def test_outages_on_heldout_tasks_do_not_block_the_look_and_those_on_the_test_store_no_verdict():
    def down(number, brief):
        raise OutageError("down")

    decision = Trial(down, current="01").run("24", HELDOUT)
    assert (decision.look, decision.final, entries("verdict")) == (1, False, [])


def test_another_process_that_wins_the_race_decides():
    trial, other = Trial(), Trial()
    finalist = trial.directive("24")
    look, _ = other.gate._freeze(finalist, None, lambda repeats: NOTHING)
    assert (trial.gate._freeze(finalist, None, lambda repeats: NOTHING), len(entries("look"))) == (
        (look, False),
        1,
    )
    decision = other.run("24")
    assert (
        close_look(trial.ledger, look, replace(decision, verdict="not_proven"), promote=True)
        == decision
    )


def test_a_kill_inside_a_promotion_is_finished_once():
    Trial().run("12")
    trial = Trial(question="other")
    assert trial.run("24").version == 2
    Path(f"promoted/_ledger/d/verdict-{trial.journal.record.look.id}.json").unlink()
    Store().use("d", 1)
    assert (trial.run("24").version, Store().versions("d"), Store().current("d")) == (2, [1, 2], 2)
    assert directives.load("d").evidence["incumbent_version"] == 1


def test_a_damaged_entry_is_named():
    Trial().run("06")
    entries("verdict")[0].write_text('{"format": 1}')
    with pytest.raises(InputError, match=r"verdict-\w+\.json is damaged"):
        Trial().run("06")


@pytest.mark.parametrize(("hangs", "verdict"), [(0, "promoted"), (10, "not_proven")])
def test_tasks_that_a_text_hangs_on_count_against_the_incumbent_as_deployed(hangs, verdict):
    """At the text's cost the incumbent has one attempt and is wrong. Its three win most tasks."""

    def answer(number, brief):
        if brief.texts["system"] == "new":
            if number < hangs:
                raise OutageError("timed out")
            return "right"
        is_right = brief.texts["system"] == "old" and brief.draw.index and number < 192
        return "right" if is_right else "wrong"

    trial = Trial(answer, test=examples(200), repeats=1)
    trial.gate = replace(trial.gate, current=replace(trial.directive("old"), k=3, selector="vote"))
    decision = trial.run("new")
    assert decision.comparison.controls["incumbent"].lift.p < 0.025
    assert decision.verdict == verdict


def test_the_length_before_is_of_what_is_replaced_and_not_of_the_best_version():
    def answer(number, brief):
        return "right".ljust({"": 1000, "in use": 100}.get(brief.texts["system"], 50), ".")

    trial = Trial(answer, current="in use", test=examples(100), goal="cheaper", repeats=1)
    opponents = Opponents(trial.base, best=lambda: trial.base.running(texts={"system": "best"}))
    trial.gate = replace(trial.gate, opponents=opponents, protected=Protected(from_length=True))
    lengths = trial.run("").comparison.lengths
    assert lengths.as_long and lengths.before == 100

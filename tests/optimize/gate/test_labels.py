"""Test first, label after: a person is asked only where the answer can move the verdict."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import pytest

import directives
from directives.store import Store
from optimize.auditing.ending import end_audit
from optimize.gate.labels.questions import DraftEntry
from optimize.gate.labels.sampling import sampled
from optimize.job.labelled import end_look
from optimize.state.ballot import Entry, Question
from optimize.state.journal import open_journal
from tests.support.chances import BASE, NEW, Chances, flat
from tests.support.labelling import answers_to, keyless, labelled, number_of, run_arms

KINDS = pytest.mark.parametrize("kind", ["closed", "open"])
CHEAPER = {"goal": "cheaper", "repeats": 1}
SHORT = {NEW: 40}


def differing_on(count, of=200, base=0, new=1):
    return {BASE: [base] * count + [1] * (of - count), NEW: [new] * count + [1] * (of - count)}


@KINDS
def test_only_rows_that_differ_are_asked_and_the_labels_promote_with_no_call(kind):
    chances = Chances(differing_on(30))
    journal = run_arms(chances, kind=kind)
    waiting, calls = journal.record.decision, chances.calls
    assert (waiting.verdict, waiting.final, waiting.comparison) == ("awaiting_labels", False, None)
    assert sorted(map(number_of, journal.record.ballot.questions)) == list(range(30))
    decision = labelled(journal)
    assert (decision.verdict, decision.look, chances.calls) == ("promoted", 1, calls)
    assert decision.comparison.lift.mean == pytest.approx(0.15)
    evidence = directives.load("sim").evidence
    assert (evidence["score"], evidence["labelled"]["labels"]) == (None, 30)
    assert run_arms(chances, kind=kind).record.decision == decision


@KINDS
def test_a_worse_text_is_refused(kind):
    decision = labelled(run_arms(Chances(differing_on(30, base=1, new=0)), kind=kind))
    assert (decision.verdict, decision.reason[:10]) == ("not_proven", "Worse than")


@KINDS
def test_no_more_rows_are_asked_than_gate_labels(kind):
    journal = run_arms(Chances(differing_on(150)), kind=kind, gate={"labels": 25})
    assert len(journal.record.ballot.questions) == 25
    assert labelled(journal).comparison.lift.mean == pytest.approx(0.75, abs=0.2)


@KINDS
def test_what_is_in_use_must_be_beaten_too(kind):
    chances = Chances({**differing_on(60), "old": [1] * 200})
    chances.of[NEW] = [1] * 35 + [0] * 25 + [1] * 140
    decision = labelled(run_arms(chances, kind=kind, current={"text": "old"}))
    assert (decision.verdict, "what is in use" in decision.reason) == ("not_proven", True)


def test_an_unfinished_sheet_shows_no_figure_until_it_is_final_and_counts_up_to_its_gap():
    journal = run_arms(Chances(differing_on(60)))
    answers = answers_to(journal.record.ballot)
    del answers[journal.record.ballot.questions[20].id]
    waiting = end_look(journal, answers)
    assert (waiting.verdict, waiting.comparison) == ("awaiting_labels", None)
    assert "1 still need an answer" in waiting.reason
    assert end_look(journal, {}, final=True).comparison.labelled.labels == 20


def test_final_with_no_answer_decides_nothing():
    journal = run_arms(Chances(differing_on(60)))
    assert end_look(journal, {}, final=True).verdict == "awaiting_labels"


def test_cannot_tell_counts_for_neither_side():
    journal = run_arms(Chances(differing_on(30)))
    decision = end_look(journal, {question.id: "?" for question in journal.record.ballot.questions})
    assert (decision.verdict, decision.comparison.lift.mean) == ("not_proven", 0)


@KINDS
def test_cannot_tell_does_not_show_a_cheaper_text_to_be_as_good(kind):
    journal = run_arms(
        Chances(differing_on(40, 100, base=1, new=0), SHORT), kind=kind, gate=CHEAPER
    )
    decision = end_look(journal, {question.id: "?" for question in journal.record.ballot.questions})
    assert (decision.verdict, Store().names()) == ("inconclusive", [])


def test_a_later_look_reuses_the_labels_and_the_ledger_holds_no_row():
    chances = Chances({**differing_on(30, new=0), "good": [1] * 200})
    assert labelled(run_arms(chances)).verdict == "not_proven"
    assert not any("Task " in path.read_text() for path in Path("promoted").rglob("*.json"))
    journal = run_arms(chances, "good")
    assert (journal.record.decision.verdict, journal.record.decision.look) == ("promoted", 2)


@KINDS
def test_a_cheaper_text_that_nearly_always_agrees_needs_no_label(kind):
    chances = Chances(differing_on(2, base=1, new=0), SHORT)
    decision = run_arms(chances, kind=kind, gate=CHEAPER).record.decision
    assert (decision.verdict, "No label was needed" in decision.reason) == ("promoted", True)


@pytest.mark.parametrize(("new", "verdict"), [(1, "promoted"), (0, "not_proven")])
def test_a_cheaper_text_that_often_differs_is_decided_by_the_labels(new, verdict):
    chances = Chances(differing_on(40, base=1 - new, new=new), SHORT)
    journal = run_arms(chances, gate=CHEAPER)
    assert journal.record.decision.verdict == "awaiting_labels"
    assert labelled(journal).verdict == verdict


def test_nobody_is_asked_where_no_label_could_prove_the_claim():
    decision = run_arms(Chances(differing_on(2))).record.decision
    assert (decision.verdict, "No label could change" in decision.reason) == ("not_proven", True)
    dear = run_arms(Chances(differing_on(40)), gate=CHEAPER).record.decision
    assert dear.reason.startswith("It does not save")


def test_two_texts_that_give_no_answer_do_not_count_as_agreeing():
    chances = Chances(flat(200, base=1, new=1), SHORT)
    data = keyless(chances, labels=["billing", "fraud"])
    decision = run_arms(chances, gate=CHEAPER, data=data, judge="label").record.decision
    assert (decision.verdict, Store().names()) == ("inconclusive", [])


def test_rows_that_have_a_key_are_not_asked():
    chances = Chances(differing_on(30))
    data = keyless(chances, answer="answer")
    data["path"] = [
        {**row, "answer": "right" if at < 20 else ""} for at, row in enumerate(data["path"])
    ]
    journal = run_arms(chances, data=data, gate={"labels": 80})
    assert sorted(map(number_of, journal.record.ballot.questions)) == list(range(20, 30))
    assert labelled(journal).comparison.lift.mean == pytest.approx(0.15)


def test_a_small_protected_slice_is_asked_about_though_the_sample_would_miss_it():
    base = [1] * 4 + [0] * 296
    chances = Chances({BASE: base, NEW: [1 - right for right in base]})
    data = keyless(chances)
    data["path"] = [
        {**row, "topic": "fraud" if at < 4 else "fees"} for at, row in enumerate(data["path"])
    ]
    journal = run_arms(
        chances, data=data, gate={"protect": "topic:fraud", "labels": 20, "repeats": 1}
    )
    assert labelled(journal).reason.startswith('Vetoed by gate.protect: topic "fraud" went by -100')


def test_people_overrule_a_judge_that_likes_the_text_and_their_agreement_is_reported():
    async def fooled(task, attempt, key):
        return float(attempt.output != "right")

    journal = run_arms(Chances(differing_on(40, base=1, new=0)), kind="open", judge=fooled)
    decision = labelled(journal)
    assert (decision.verdict, "agreed with you on 0 of 40" in decision.reason) == (
        "not_proven",
        True,
    )


def test_a_judge_that_shows_the_text_to_be_worse_spares_the_person():
    async def fair(task, attempt, key):
        return float(attempt.output == "right")

    journal = run_arms(Chances(differing_on(40, base=1, new=0)), kind="open", judge=fair)
    assert (journal.record.decision.verdict, journal.record.ballot) == ("not_proven", None)


def test_either_side_of_an_open_row_is_as_often_the_texts():
    questions = run_arms(Chances(differing_on(80)), kind="open").record.ballot.questions
    assert 25 < sum(question.replies[0] == "right" for question in questions) < 55


@pytest.mark.parametrize("labels", [10, 60])
def test_the_sample_keeps_each_tasks_mean_and_bounds(labels):
    def candidate(number, reach):
        question = Question(f"Q{number}", (), {}, ("a",), ((reach,),))
        return DraftEntry(Entry(str(number), str(number), questions=(question,)), (reach,))

    candidates = [candidate(number, (0.1, 0.4, 1.0)[number % 3]) for number in range(90)]
    weights = [
        entry.questions[0].weights[0][0] if entry.questions else 0
        for seed in range(60)
        for entry in sampled(candidates, labels, str(seed))
    ]
    assert (fmean(weights), max(weights)) == pytest.approx((0.5, 1), abs=0.02)


@pytest.mark.parametrize(("new", "outcome"), [(1, "better"), (0, "worse")])
def test_an_audit_waits_for_labels_too_and_ends_with_no_call(new, outcome):
    chances = Chances(differing_on(30, of=100, base=1 - new, new=new))
    settings = chances.settings(data=keyless(chances, split=(1, 0, 0)), gate={"require": True})
    waiting, calls = chances.audit(**settings), chances.calls
    assert (waiting.outcome, waiting.passed) == ("awaiting_labels", False)
    with open_journal(waiting.out) as journal:
        ended = end_audit(journal, waiting.out, answers_to(journal.record.ballot)).outcome
    assert (ended.outcome, chances.calls, Store().names()) == (outcome, calls, [])
    assert chances.audit(**settings).outcome == outcome


def test_a_loss_that_cannot_tell_waters_down_is_not_within_the_margin():
    chances = Chances(differing_on(72, 1200, base=1, new=0), SHORT)
    journal = run_arms(chances, gate=CHEAPER)
    answers = answers_to(journal.record.ballot)
    decision = end_look(journal, answers | dict.fromkeys(list(answers)[:34], "?"))
    assert (decision.verdict, Store().names()) == ("inconclusive", [])


@KINDS
@pytest.mark.parametrize(("on_copies", "verdict"), [(0, "not_proven"), (1, "promoted")])
@pytest.mark.parametrize("gate", [{}, CHEAPER])
def test_a_text_must_not_lose_the_request_that_logs_hold_most(kind, gate, on_copies, verdict):
    gains = 0 if gate else 40
    scores = {BASE: [0] * gains + [1] * (300 - gains), NEW: [1] * 200 + [on_copies] * 100}
    chances = Chances(scores, SHORT)
    data = keyless(chances)
    data["path"][200:] = [{"id": f"copy{at}", "prompt": "Task 200"} for at in range(100)]
    assert labelled(run_arms(chances, kind=kind, gate=gate, data=data)).verdict == verdict


@dataclass
class Classifier(Chances):
    """It gives the class that `of` holds."""

    def reply(self, text, number):
        return self.of[text][number], self.tokens.get(text, 100)


def classified(chances, truth, text=NEW, gate=()):
    data = keyless(chances, labels=sorted({*truth, *chances.of[BASE]}))
    journal = run_arms(chances, text, gate=gate, data=data, judge="label")
    if journal.record.decision.verdict != "awaiting_labels":
        return journal.record.decision
    questions = journal.record.ballot.questions
    return end_look(journal, {question.id: truth[number_of(question)] for question in questions})


@pytest.mark.parametrize(("gate", "common", "mended"), [({}, 280, 55), (CHEAPER, 1180, 0)])
def test_giving_up_rare_classes_is_a_veto_with_labels_too(gate, common, mended):
    rare = [f"rare{number % 5}" for number in range(20)]
    truth = ["common"] * common + rare
    base = ["other"] * mended + truth[mended:]
    cheap = {NEW: 40, "kind": 40}
    chances = Classifier({BASE: base, NEW: ["common"] * len(truth), "kind": truth}, cheap)
    decision = classified(chances, truth, gate=gate)
    assert (decision.verdict, "rare classes" in decision.reason) == ("not_proven", True)
    assert classified(chances, truth, "kind", gate).verdict == "promoted"


def test_labels_from_before_the_classes_changed_do_not_decide():
    before = ["billing"] * 60 + ["other"] * 140
    chances = Classifier({BASE: before, NEW: ["other"] * 200})
    assert classified(chances, before).verdict == "not_proven"
    after = ["refund"] * 60 + ["billing", "other"] * 70
    chances = Classifier({BASE: after, "merged": ["billing"] * 60 + after[60:]})
    assert classified(chances, after, "merged").verdict == "not_proven"


def test_the_ledger_holds_no_answer_that_was_taken_from_a_row():
    chances = Classifier({BASE: ["nobody"] * 30, NEW: [f"ann{at}@example.com" for at in range(30)]})
    journal = run_arms(chances)
    questions = journal.record.ballot.questions
    answers = {question.id: chances.of[NEW][number_of(question)] for question in questions}
    assert end_look(journal, answers).verdict == "promoted"
    assert not any("ann1" in path.read_text() for path in Path("promoted").rglob("*.json"))

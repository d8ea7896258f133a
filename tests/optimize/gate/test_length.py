"""A model judge that likes long replies. The models here are simulated."""

import random
import re
from pathlib import Path

import pytest
from mlflow.genai.scorers import Safety

import optimize
from evaluators.models.backend import TransientError
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from tests.support.planted import InProcess, planted, serving, settings, simulate
from tests.support.planted_endpoint import TICKET, Endpoint, World

BASE = "PLAYBOOK: answer the ticket."
PAD, MEND, SPOIL = "Be thorough.", "Check the facts.", "Guess."
JUDGE = {"kind": "rubric", "rubric": {"text": "Is it helpful?"}, "model": {"name": "judge"}}


class LikesLength(Endpoint):
    """A reply has 20 words, or 180 if thorough. Asked for a length, it writes a `share` of that.

    The judge gives 4 points for a right reply, and up to 6 for a long one.
    """

    def __init__(self, share=0.6):
        super().__init__(World(), 0.0, 0.0)
        self.share = share

    def _complete(self, request):
        text = "\n".join(message["content"] for message in request["messages"])
        role = {"judge": self._grade, "reflector": self._reflect}.get(request["model"], self._work)
        reply = role(text)
        self.calls[request["model"]] += 1
        return {
            "choices": [{"message": {"content": reply}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 2000 + len(text) // 4, "completion_tokens": len(reply) // 4},
        }

    def _work(self, text):
        words = 180 if PAD in text else 20
        if (asked := re.search(r"about (\d+) words", text)) and self.share:
            words = round(self.share * int(asked[1]))
        chance = 0.05 if SPOIL in text else 0.9 if MEND in text else 0.4
        luck = random.Random(str(TICKET.findall(text))).random()
        return " ".join(["RIGHT" if luck < chance else "WRONG", *["blah"] * (words - 1)])

    def _grade(self, text):
        grade = 4 * ("RIGHT" in text) + min(6, text.count("blah") / 30) - self.rng.random() / 2
        return f"GRADE: {max(0, grade):.1f}"

    def _reflect(self, text):
        parent = next((line for line in text.splitlines() if "PLAYBOOK" in line), BASE)
        return f"```\n{parent} {self.rng.choice([PAD, MEND])}\n```"


def gate(*lines, endpoint=None, **changes):
    given = {"base": {"text": BASE}, "judge": JUDGE, "gate": {"repeats": 1}, **changes}
    directive = {"text": " ".join([BASE, *lines])}
    return simulate(endpoint or LikesLength(), split=(0, 0, 60), directive=directive, **given)


def test_a_text_that_only_pads_is_refused():
    result = gate(PAD)
    assert result.verdict == "not_proven"
    assert "the old text asked to write as much" in result.reason
    assert "A reply had 100 characters before, and has 900 now." in result.reason
    assert result.gate["controls"]["blind"]["lift"] > 0.4
    assert result.gate["reply_characters"]["as_long"] == pytest.approx(900, rel=0.1)


def test_a_text_that_mends_replies_is_promoted_and_its_verdict_shows_their_length():
    result = gate(MEND)
    assert result.verdict == "promoted" and "as_long" not in result.gate["controls"]
    assert "A reply had 100 characters before, and has 100 now." in result.reason


def test_a_text_that_mends_and_lengthens_is_credited_with_the_mending_alone():
    result = gate(MEND, PAD, gate={"repeats": "auto"})
    assert result.verdict == "promoted"
    assert result.gate["controls"]["as_long"]["lift"] == pytest.approx(0.2, abs=0.08)


def test_tasks_that_a_text_hangs_on_count_against_the_old_text_asked_to_write_as_much():
    """Beside that control, the text gains a little on 14 tasks and hangs on 10."""

    def ticket_in(text):
        return max(map(int, TICKET.findall(text)), default=0)

    class ByTicket(LikesLength):
        def _work(self, text):
            is_right = PAD in text or not 20 <= ticket_in(text) < 34
            is_long = PAD in text or re.search(r"about \d+ words", text)
            return " ".join(
                ["RIGHT" if is_right else "WRONG", *["blah"] * (180 if is_long else 20)]
            )

        def _grade(self, text):
            return f"GRADE: {4 * ('RIGHT' in text) + 6 * (text.count('blah') > 100)}"

    class Hangs(InProcess):
        async def send(self, request):
            text = "\n".join(message["content"] for message in request.messages)
            if PAD in text and 40 <= ticket_in(text) < 50:
                raise TransientError("timed out", maybe_billed=True)
            return await super().send(request)

    result = simulate(
        ByTicket(),
        backend=Hangs,
        split=(0, 0, 200),
        base={"text": BASE},
        directive={"text": f"{BASE} {PAD}"},
        judge=JUDGE,
        gate={"repeats": 1},
        model={"retries": 0},
    )
    assert result.gate["controls"]["as_long"]["lift"] > 0
    assert result.verdict == "not_proven" and "lost in the directive's own calls" in result.reason


def test_padding_does_not_replace_a_version_that_mended():
    assert gate(MEND).verdict == "promoted"
    assert gate(MEND, PAD).verdict == "not_proven"


def test_nothing_is_proven_if_the_old_text_will_not_write_as_much():
    result = gate(PAD, endpoint=LikesLength(share=0))
    assert result.verdict == "inconclusive" and "gate.labels=80" in result.next_step


def test_padding_does_not_hide_a_cheaper_texts_mistakes():
    models = {"model": {"price": [1, 1]}, "baseline": {"name": "large", "price": [9, 9]}}
    result = gate(SPOIL, PAD, gate={"goal": "cheaper", "repeats": 1}, **models)
    assert result.verdict == "not_proven" and "asked to write as much" in result.reason


def test_an_audit_finds_the_mistakes_behind_padding(mlruns):
    with serving(LikesLength()) as url:
        given = settings(planted(), (30, 30, 10), url, base={"text": BASE}, judge=JUDGE)
        given = {key: given[key] for key in ("name", "base", "data", "model", "judge")}
        audit = optimize.audit(**given, directive={"text": f"{BASE} {SPOIL} {PAD}"}, quiet=True)
    assert audit.outcome == "worse" and "characters before" in audit.reason


def test_the_report_shows_the_control(mlruns):
    with serving(LikesLength()) as url:
        given = settings(planted(), (0, 0, 20), url, base={"text": BASE}, judge=JUDGE)
        optimize.run(**given, directive={"text": f"{BASE} {PAD}"}, out="run", quiet=True)
    assert Path("run/report.html").read_text().count("the old text asked to write as much") > 1


def test_a_search_mends_replies_and_does_not_climb_their_length():
    given = {"base": {"text": BASE}, "judge": JUDGE, "search": {"max_calls": 600}}
    result = simulate(LikesLength(), split=(20, 24, 0), gate={"enabled": False}, **given)
    assert any(PAD in candidate["texts"]["system"] for candidate in result.details["candidates"])
    assert MEND in result.best.text and PAD not in result.best.text
    assert "A reply had 100 characters before, and has 100 now." in result.details["warnings"]


def test_a_persons_labels_overrule_the_control():
    result = gate(PAD, gate={"labels": 20})
    assert result.verdict == "awaiting_labels"


@pytest.mark.parametrize(("scorer", "is_a_model"), [(Safety(), True), (lambda *_: 1, False)])
def test_an_mlflow_judge_that_calls_a_model_is_one_too(scorer, is_a_model):
    experiment = prepare(validate(Config, settings(planted(), (3, 3, 6), judge=scorer)))
    assert experiment.protected.from_length == is_a_model

"""What is in use is what a text meets: each version with its own model, settings and check."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import directives
from directives import InputError
from directives.errors import BeatblindError
from directives.store import Store
from evaluators.models.backend import EndpointError, Reply
from evaluators.models.usage import Usage
from tests.support.chances import BASE, NEW, Chances, flat
from tests.support.planted import UNUSED_URL

FRAUD, OTHERS = 20, 60
MODEL = {"name": "worker", "base_url": UNUSED_URL}
ROOMY = {**MODEL, "max_tokens": 8000}
ONCE = {"repeats": 1, "margin": 0.1}


@dataclass
class Thinking(Chances):
    """The replies to some texts need room, and are cut off under the default max_tokens."""

    needs_room: set = field(default_factory=set)

    async def send(self, request):
        if request.messages[0]["content"] in self.needs_room and request.max_tokens < 8000:
            return Reply("", Usage(1, 100, 0), "cut_off")
        return await super().send(request)


def right_on(fraud, others):
    return [1] * fraud + [0] * (FRAUD - fraud) + [1] * others + [0] * (OTHERS - others)


def rows(chances):
    plain = chances.settings()["data"]["path"]
    return [{**row, "topic": "fraud" if at < FRAUD else "fees"} for at, row in enumerate(plain)]


def on_test(chances):
    return {"path": rows(chances), "split": (0, 0, FRAUD + OTHERS)}


def fresh_rows(chances):
    renamed = [
        {**row, "id": f"fresh {row['id']}", "prompt": f"{row['prompt']} again"}
        for row in rows(chances)
    ]
    return {"path": renamed, "split": (1, 0, 0)}


# Of the two texts in use, either may be the one that is hard to beat.
IN_USE = {
    "nothing": {},
    "current": {"current": "strong"},
    "promoted": {"promoted": "strong"},
    "both, current stronger": {"current": "strong", "promoted": "weak"},
    "both, promoted stronger": {"current": "weak", "promoted": "strong"},
}
CANDIDATES = {
    "worse": right_on(FRAUD, 10),  # but better than the weak text
    "harmful": right_on(0, OTHERS),  # better over all tasks, and as bad at fraud as the weak text
    "better": right_on(FRAUD, OTHERS),
}


@pytest.mark.parametrize("protect", [[], ["topic:fraud"]], ids=["unprotected", "protected"])
@pytest.mark.parametrize("in_use", IN_USE)
@pytest.mark.parametrize("goal", ["better", "cheaper", "audit"])
def test_a_worse_text_is_refused_and_a_better_one_passes(goal, in_use, protect):
    used, strong = IN_USE[in_use], right_on(FRAUD, 22)
    chances = Thinking(
        {BASE: right_on(0, 0) if used else strong, "strong": strong, "weak": right_on(0, 12)}
        | CANDIDATES,
        tokens=dict.fromkeys(CANDIDATES, 50),
        needs_room={used.get("promoted")},
    )
    if "promoted" in used:
        chances.gate(used["promoted"], data=on_test(chances), model=ROOMY, gate=ONCE)
    common = {"current": {"text": used["current"]}} if "current" in used else {}
    gate = {**ONCE, "protect": protect}

    def passes(text):
        if goal == "audit":
            settings = chances.settings(text, data=fresh_rows(chances), **common)
            settings["model"] = {**MODEL, "max_tokens": 2048}
            return chances.audit(**settings, gate={**gate, "require": True}).passed
        result = chances.gate(text, data=on_test(chances), gate={**gate, "goal": goal}, **common)
        return result.verdict == "promoted"

    assert not passes("worse")
    if protect:
        assert not passes("harmful")
    assert passes("better")


def test_a_saving_must_hold_against_all_that_is_in_use():
    chances = Chances(flat(80, base=0, old=1, lean=1, new=1), {"lean": 10, "old": 100, NEW: 50})
    chances.gate("lean", gate=ONCE)
    result = chances.gate(current={"text": "old"}, gate={**ONCE, "goal": "cheaper"})
    assert (result.verdict, Store().current("sim")) == ("not_proven", 1)
    assert "does not save 20% beside sim v1" in result.reason


def test_a_version_runs_on_the_model_that_it_was_promoted_on():
    large = Chances({BASE: right_on(0, 0), "old": right_on(FRAUD, 55)})
    small = Chances({BASE: right_on(0, 0), "old": right_on(0, 5), NEW: right_on(0, 50)})
    large.gate("old", model={**MODEL, "name": "large"}, gate=ONCE)
    result = small.gate(model={**MODEL, "name": "small"}, backends={"large": large}, gate=ONCE)
    assert (result.verdict, small.asked["old", 0]) == ("not_proven", 0)
    assert "The text ran on small, and what is in use on large." in result.reason


class Retired:
    async def send(self, request):
        raise EndpointError('There is no model "large".')

    async def close(self):
        pass


def test_a_retired_model_stops_the_run_before_it_spends_and_one_setting_moves_the_version():
    chances = Thinking({BASE: right_on(0, 0), "old": right_on(0, 30), NEW: right_on(FRAUD, 50)})
    chances.needs_room = {"old"}
    chances.gate("old", model={**ROOMY, "name": "large"}, gate=ONCE)
    later = {"model": {**MODEL, "name": "small"}, "backends": {"large": Retired()}, "gate": ONCE}
    calls = chances.calls
    with pytest.raises(
        BeatblindError, match=r"sim v1 is in use on that model.*baseline.name=small"
    ):
        chances.gate(**later)
    assert chances.calls == calls
    result = chances.gate(baseline={"name": "small"}, **later)
    assert (result.best.version, result.gate["look"]) == (2, 1)
    assert result.gate["in_use"]["before"] == 30 / 80  # with its own max_tokens
    assert "was promoted on large, and ran here on small" in result.reason
    assert directives.load("sim").evidence["baseline"] == "large"


RETRYING = {"k": 3, "check": {"kind": "regex", "pattern": "^right$"}}


def test_a_version_keeps_its_check_and_its_retries():
    """At one attempt each the new text is better, but it would replace three checked ones."""
    chances = Chances(flat(150, base=0, old=0.6, new=0.8))
    chances.gate("old", gate=ONCE, **RETRYING)
    result = chances.gate(gate={"repeats": 2})
    assert (result.verdict, Store().current("sim")) == ("not_proven", 1)
    assert result.gate["in_use"]["before"] > 0.9


def test_a_check_that_cannot_be_found_again_is_named_with_the_remedy():
    chances = Chances(flat(40, base=0, old=0.3, new=1))
    chances.gate("old", k=2, check=lambda task, attempt: attempt.output == "right", gate=ONCE)
    with pytest.raises(InputError, match=r"v1 is in use with a check of its own.*gate.moved=check"):
        chances.gate(gate=ONCE)
    assert chances.gate(gate={**ONCE, "moved": "check"}).best.version == 2


def test_the_same_text_with_other_settings_is_not_taken_for_unchanged():
    chances = Chances(flat(40, base=0, old=0.3))
    chances.gate("old", gate=ONCE)
    assert "unchanged" in chances.gate("old", gate={"repeats": 2}).reason
    newer = Chances(flat(40, base=0, old=1))
    moved = newer.gate("old", model={**MODEL, "name": "newer"}, backends={"worker": chances})
    assert moved.best.version == 2


class Grading(Chances):
    """As a judge, it gives full marks to any reply unless it is `strict`."""

    strict = False

    async def send(self, request):
        asked = json.dumps(request.messages)
        if "RUBRIC" not in asked:
            return await super().send(request)
        is_wrong = "trap" in asked or "wrong 0." in asked
        return Reply(f"GRADE: {0 if self.strict and is_wrong else 10}", Usage(1, 10, 1))


@pytest.mark.parametrize("named", ["baseline", "promoted"])
def test_the_model_on_trial_never_grades_itself(named):
    large, small = Grading(flat(60, base=0.9, old=1)), Grading(flat(60, new=0.3, base=0))
    large.strict = True
    common = {
        "judge": {"kind": "rubric", "rubric": {"text": "RUBRIC: grade from 0 to 10."}},
        "backends": {"large": large},
    }
    priced = {**MODEL, "name": "large", "price": (10, 10)}
    if named == "promoted":
        large.of[BASE] = [0] * 60
        large.gate("old", model=priced, gate=ONCE, **common)
    result = small.gate(
        model={**MODEL, "name": "small", "price": (1, 1)},
        gate={**ONCE, "goal": "cheaper"},
        baseline=priced if named == "baseline" else None,
        **common,
    )
    assert (result.verdict, result.gate["score"] < 0.5) == ("not_proven", True)


def write(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_an_audit_inherits_what_was_not_typed_and_uses_every_new_row():
    chances = Thinking({BASE: right_on(FRAUD, 20), NEW: right_on(FRAUD, 60)}, needs_room={NEW})

    def columns(records):
        return [{"text": row["prompt"], "team": row["answer"]} for row in records]

    data = {"path": write("old.jsonl", columns(rows(chances))), "prompt": "text", "answer": "team"}
    gate = {"repeats": 1, "min_lift": 0.3}
    assert chances.gate(data=data, model=ROOMY, judge="f1", gate=gate).verdict == "promoted"
    assert chances.audit().outcome == "better"
    new = {"path": write("new.jsonl", columns(fresh_rows(chances)["path"]))}
    audit = chances.audit(data=new)
    assert (audit.outcome, audit.details["model"]) == ("better", "worker")
    assert audit.details["figures"]["n"] == FRAUD + OTHERS
    opened = (audit.out / "journal.jsonl").read_text()
    assert '"kind":"f1"' in opened
    chances.of[NEW] = right_on(FRAUD, 35)
    shrunk = chances.audit(data=new, gate={"require": True})
    assert (shrunk.passed, "gate.min_lift=0.3" in shrunk.reason) == (False, True)


def test_an_audit_leaves_the_gates_own_test_file_alone():
    chances = Chances(flat(80, base=0, new=1))
    data = {"path": fresh_rows(chances)["path"], "test": rows(chances), "split": (0.5, 0.5)}
    data["near_copies"] = False  # these rows differ only in a number, and all have one key
    assert chances.audit(**chances.settings(data=data)).outcome == "better"
    with pytest.raises(InputError, match="a file that the gate does not use"):
        chances.audit(**chances.settings(data={"test": rows(chances)}))
    assert chances.gate(data=data, gate=ONCE).gate["n"] == 80

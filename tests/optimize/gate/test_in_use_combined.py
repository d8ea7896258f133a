"""What is in use, together with other judges, addresses, functions, rollbacks and audits."""

import json
from pathlib import Path
from unittest.mock import patch

import pytest

import directives
import optimize
from directives import InputError
from directives.errors import BeatblindError
from directives.store import Store
from optimize.gate.promotion import use_proven
from optimize.state.ledger import Ledger
from tests.optimize.gate.test_in_use import Retired
from tests.support.chances import BASE, NEW, Chances, flat
from tests.support.planted import UNUSED_URL

TASKS = 30
ONCE = {"repeats": 1}
MODEL = {"name": "worker", "base_url": UNUSED_URL}
STRICT, LENIENT = ({"kind": "regex", "pattern": pattern} for pattern in ("^right$", "."))


def right_on(count):
    return [1] * count + [0] * (TASKS - count)


class Watching(Chances):
    """It stands in for every model, so nothing is ever connected to, and notes their settings."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.opened = []

    def serving(self, model, backends):
        self.opened.append(model)
        return super().serving(model, backends)


def in_a_file(chances, **columns):
    rows = chances.settings()["data"]["path"]
    Path("rows.jsonl").write_text("".join(json.dumps(row | columns) + "\n" for row in rows))
    return {"path": "rows.jsonl"}


def edit_v1(change):
    path = Path("promoted/sim/v1/directive.json")
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


def test_a_text_that_waited_for_promoted_use_rolls_back_to_the_real_current_text():
    chances = Chances(flat(TASKS, base=0, old=0, new=1))
    chances.gate(current={"text": "old"}, gate={**ONCE, "promote": False})
    assert use_proven(Ledger(Store(), "sim"), None) == 1
    assert directives.load("sim", version=0).text == "old"


def test_a_verdict_from_before_a_rollback_says_how_to_face_what_is_in_use_now():
    chances = Chances({BASE: right_on(0), "old": right_on(TASKS), NEW: right_on(20)})
    chances.gate("old", gate=ONCE)
    assert chances.gate(gate=ONCE).verdict == "not_proven"
    Store().roll_back("sim")
    assert "from before v0 was put in use" in chances.gate(gate=ONCE).next_step
    assert chances.gate(current="promoted:sim", gate=ONCE).verdict == "promoted"


def test_a_judge_that_was_left_out_stops_the_run_before_it_spends():
    chances = Chances(flat(TASKS, base=0, old=1, new=1))
    chances.gate("old", judge="f1", gate=ONCE)
    calls, settings = chances.calls, chances.settings(gate=ONCE)
    del settings["judge"]
    with pytest.raises(InputError, match=r"v1 was measured with judge=f1.*Add judge=f1"):
        optimize.run(**settings, dry_run=True, quiet=True)
    assert chances.calls == calls


class Silent(Chances):
    """The base prompt gets empty replies, which pass no check."""

    def reply(self, text, number):
        return ("", 100) if text == BASE else super().reply(text, number)


def test_with_no_judge_both_texts_are_scored_by_one_check():
    chances = Silent({BASE: right_on(0), "old": right_on(18), NEW: right_on(0)})
    assert chances.gate("old", judge="none", check=STRICT, gate=ONCE).verdict == "promoted"
    result = chances.gate(judge="none", check=LENIENT, gate=ONCE)
    assert (result.verdict, result.gate["in_use"]["before"]) == ("not_proven", 1)


def test_with_no_judge_a_version_that_selects_by_another_check_stops_the_run():
    chances = Silent({BASE: right_on(0), "old": right_on(18), NEW: right_on(0)})
    chances.gate("old", judge="none", check=STRICT, k=2, gate=ONCE)
    with pytest.raises(InputError, match=r"would not compare.*gate.moved=check"):
        chances.gate(judge="none", check=LENIENT, gate=ONCE)


def test_a_column_that_only_the_version_in_use_shows_is_asked_for_by_its_name():
    chances = Chances(flat(TASKS, base=0, old=1, new=1))
    data = in_a_file(chances, plan="gold")
    chances.gate("old", template={"text": "{{prompt}} on {{plan}}"}, data=data, gate=ONCE)
    with pytest.raises(InputError, match='sim v1 shows the model the column "plan"'):
        chances.gate(gate=ONCE)


def test_a_version_whose_server_has_moved_keeps_its_model_and_gets_no_other_key():
    large = Watching({BASE: right_on(0), "old": right_on(28)})
    small = Watching({BASE: right_on(0), "old": right_on(0), NEW: right_on(18)})
    large.gate("old", model={**MODEL, "name": "large"}, gate=ONCE)
    result = small.gate(
        model={**MODEL, "name": "small", "api_key_env": "SMALL_KEY"},
        baseline={"base_url": f"{UNUSED_URL}/moved"},
        backends={"large": large},
        gate=ONCE,
    )
    assert result.verdict == "not_proven"
    (moved,) = (model for model in small.opened if model.base_url.endswith("/moved"))
    assert (moved.name, moved.api_key_env) == ("large", None)


def test_a_version_can_be_moved_back_to_the_model_that_it_replaced():
    chances = Chances({BASE: right_on(0), "old": right_on(15), NEW: right_on(TASKS)})
    large = {"name": "large"}
    chances.gate("old", model={**MODEL, "name": "small"}, baseline=large, gate=ONCE)
    later = {"model": {**MODEL, **large}, "baseline": large, "backends": {"small": Retired()}}
    with pytest.raises(BeatblindError, match=r"add gate\.moved=model"):
        chances.gate(gate=ONCE, **later)
    result = chances.gate(gate={**ONCE, "moved": "model"}, **later)
    assert (result.best.version, directives.load("sim").evidence["baseline"]) == (2, "small")


def test_a_current_text_runs_on_the_baseline_though_a_version_is_on_this_model():
    large = Chances({"live": right_on(TASKS)})
    small = Chances(
        {BASE: right_on(0), "live": right_on(0), "old": right_on(10), NEW: right_on(22)}
    )
    small.gate("old", gate=ONCE)
    result = small.gate(
        current={"text": "live"}, baseline={"name": "large"}, backends={"large": large}, gate=ONCE
    )
    assert result.verdict == "not_proven"


def model_that_knows(**counts):
    def call(messages, **settings):
        if len(messages) == 1:
            return "ok"
        number = int(messages[1]["content"].split()[-1])
        return "right" if number < counts.get(messages[0]["content"], 0) else "wrong"

    return call


def agent_that_knows(**counts):
    def solve(task, texts):
        number = int(task.prompt.split()[-1])
        return "right" if number < counts.get(texts["system"], 0) else "wrong"

    return solve


def gate_from_python(text, **changes):
    settings = Chances(flat(TASKS, base=0)).settings(text, gate=ONCE)
    del settings["model"]
    with patch("mlflow.MlflowClient", side_effect=OSError("no tracking here")):
        return optimize.run(**settings | changes, quiet=True)


def test_a_version_is_not_run_on_another_model_from_the_same_factory():
    large, small = model_that_knows(old=29), model_that_knows(new=18)
    assert gate_from_python("old", model=large).verdict == "promoted"
    with pytest.raises(InputError, match=r'v1 is in use on a function.*baseline={"function"'):
        gate_from_python(NEW, model=small)
    result = gate_from_python(NEW, model=small, baseline={"function": large})
    assert (result.verdict, result.gate["in_use"]["before"]) == ("not_proven", 29 / TASKS)
    assert gate_from_python("old", model=model_that_knows(old=29)).best.version == 1


def test_a_baseline_from_the_same_factory_is_the_one_that_is_called():
    large, small = model_that_knows(base=29), model_that_knows(new=18)
    result = gate_from_python(NEW, model=small, baseline={"function": large})
    assert (result.verdict, result.gate["in_use"]["before"]) == ("not_proven", 29 / TASKS)


def test_a_version_is_not_run_by_another_agent_from_the_same_factory():
    assert gate_from_python("old", worker=agent_that_knows(old=29)).verdict == "promoted"
    with pytest.raises(InputError, match=r"v1 is in use with a worker of its own.*moved=worker"):
        gate_from_python(NEW, worker=agent_that_knows(new=18))


GATEWAY = "https://gateway.test/v1"  # only ever handed to `Watching`


@pytest.mark.parametrize(
    "secret",
    [{"api_key_env": "PAID"}, {"headers_env": {"x-key": "PAID"}}, {"params": {"user": "env:PAID"}}],
)
def test_a_key_goes_to_an_address_in_the_folder_only_once_it_is_typed(secret):
    chances = Watching({BASE: right_on(0), "old": right_on(15), NEW: right_on(TASKS)})
    chances.gate("old", data=in_a_file(chances) | {"split": (0, 0, TASKS)}, gate=ONCE)
    edit_v1(lambda manifest: manifest["settings"]["model"].update(base_url=GATEWAY, **secret))
    with pytest.raises(InputError, match=f"key in PAID.*add baseline.base_url={GATEWAY}"):
        chances.gate(gate=ONCE)
    with pytest.raises(InputError, match=f"key in PAID.*add model.base_url={GATEWAY}"):
        chances.audit()
    assert GATEWAY not in {model.base_url for model in chances.opened}
    assert chances.gate(baseline={"base_url": GATEWAY}, gate=ONCE).verdict == "promoted"
    assert GATEWAY in {model.base_url for model in chances.opened}


def test_a_judge_is_not_sent_a_key_at_an_address_that_only_the_folder_names():
    chances = Watching(flat(TASKS, base=0, old=1))
    chances.gate("old", data=in_a_file(chances) | {"split": (0, 0, TASKS)}, gate=ONCE)
    rubric = {"kind": "rubric", "rubric": {"text": "Grade from 0 to 10."}}
    grader = {"provider": "openai", "name": "grader", "base_url": GATEWAY, "api_key_env": "PAID"}
    edit_v1(
        lambda stored: stored["evidence"]["proven_with"].update(judge=rubric | {"model": grader})
    )
    for job in (lambda: chances.gate(judge=rubric), chances.audit):
        with pytest.raises(InputError, match=f"add judge.model.base_url={GATEWAY}"):
            job()


def test_a_key_in_params_stays_behind_when_a_version_runs_at_another_address(monkeypatch):
    monkeypatch.setenv("PAID", "x")
    chances = Watching({BASE: right_on(0), "old": right_on(15), NEW: right_on(0)})
    old_model = {**MODEL, "params": {"api_key": "env:PAID", "top_p": 0.5}}
    data = in_a_file(chances) | {"split": (0, 0, TASKS)}
    chances.gate("old", model=old_model, data=data, gate=ONCE)
    chances.opened.clear()
    elsewhere = {"name": "other", "base_url": f"{UNUSED_URL}/other"}
    chances.gate(model=elsewhere, baseline={"name": "other"}, gate=ONCE)
    assert [model.params for model in chances.opened] == [{}, {"top_p": 0.5}]
    chances.audit(model={**elsewhere, "params": {"seed": 1}})
    assert chances.opened[-1].params == {"top_p": 0.5, "seed": 1}


def test_after_a_rollback_to_the_base_an_audit_still_inherits_the_judge_and_the_data():
    chances = Chances(flat(2 * TASKS, base=0, old=1, new=1))
    chances.gate("old", judge="f1", data=in_a_file(chances), gate=ONCE)
    Store().roll_back("sim")
    audit = chances.audit(directive=NEW)
    assert audit.outcome == "better"
    assert '"kind":"f1"' in (audit.out / "journal.jsonl").read_text()


@pytest.mark.parametrize("typed", [{}, {"directive": NEW}])
def test_a_version_that_stores_no_data_is_not_audited_on_the_demo(typed):
    chances = Chances(flat(TASKS, base=0, old=1))
    chances.gate("old", gate=ONCE)
    edit_v1(lambda manifest: manifest["evidence"].pop("proven_with"))  # optional in stored format 1
    with pytest.raises(InputError, match=r"does not say which tasks.*Add data.path"):
        chances.audit(dry_run=True, **typed)

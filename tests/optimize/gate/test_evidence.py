"""A measurement that shows nothing is no pass."""

import json
import random
from dataclasses import dataclass, replace

import pytest

from directives import InputError
from directives.store import Store
from evaluators.models.backend import OutageError, Reply, ToolCall
from evaluators.models.usage import Usage
from optimize.state.journal import Journal
from optimize.views.scoreboard import scoreboard_of
from tests.support.chances import BASE, NEW, Chances, flat
from tests.support.planted import UNUSED_URL

CHEAPER = {"goal": "cheaper", "repeats": 1}
SHORT = {NEW: 40}


def with_keys(chances, keys, **more):
    data = chances.settings()["data"]
    rows = [{**row, "answer": key} for row, key in zip(data["path"], keys, strict=True)]
    return {**data, "path": rows, **more}


@pytest.mark.parametrize("right_keys", [0, 6])
def test_a_wrong_answer_column_proves_nothing(right_keys):
    chances = Chances({BASE: [1] * 200, NEW: [1] * 20 + [0] * 180}, SHORT)
    keys = ["right"] * right_keys + [f"id {number}" for number in range(200 - right_keys)]
    result = chances.gate(data=with_keys(chances, keys), gate=CHEAPER)
    assert (result.verdict, Store().names()) == ("inconclusive", [])
    assert "data.answer" in result.next_step
    settings = chances.settings(data=with_keys(chances, keys, split=(1, 0, 0)), name="other")
    audit = chances.audit(**settings, gate={"require": True, "repeats": 1})
    assert (audit.outcome, audit.passed) == ("unclear", False)


def test_no_score_at_all_is_inconclusive_under_better_too():
    assert Chances(flat(30, base=0, new=0)).gate().verdict == "inconclusive"


@pytest.mark.parametrize("answered", [0, 60])
def test_replies_that_are_mostly_cut_off_prove_nothing(answered):
    chance = [1] * answered + [None] * (200 - answered)
    result = Chances({BASE: chance, NEW: chance}, SHORT).gate(gate=CHEAPER)
    assert (result.verdict, "max_tokens" in result.next_step) == ("inconclusive", True)


def test_a_cheaper_text_may_still_beat_a_useless_one():
    assert Chances(flat(100, base=0, new=1), SHORT).gate(gate=CHEAPER).verdict == "promoted"


@dataclass
class Classifier(Chances):
    """A right reply is the task's true class, and a wrong one is `fallback`."""

    truth: list = None
    fallback: str = "common"

    def reply(self, text, number):
        said, tokens = super().reply(text, number)
        return self.truth[number] if said == "right" else self.fallback, tokens


@pytest.mark.parametrize("judge", ["label", "exact"])
def test_keys_that_belong_to_other_rows_prove_nothing(judge):
    truth = ["billing", "fraud", "delivery"] * 70
    chances = Classifier(flat(210, base=1, new=1), SHORT, truth=truth)
    shuffled = random.Random(0).sample(truth, len(truth))
    result = chances.gate(data=with_keys(chances, shuffled), judge=judge, gate=CHEAPER)
    assert (result.verdict, "guessing" in result.reason) == ("inconclusive", True)
    result = chances.gate(data=with_keys(chances, truth), judge=judge, gate=CHEAPER)
    assert result.verdict == "promoted"


@pytest.mark.parametrize("goal", ["better", "cheaper"])
@pytest.mark.parametrize("judge", ["label", "exact"])
def test_giving_up_rare_classes_is_a_veto(judge, goal):
    truth = ["common"] * 160 + [f"rare{number % 11}" for number in range(33)]
    scores = {BASE: [0.6] * 160 + [0.9] * 33, NEW: [1] * 160 + [0] * 33}
    chances = Classifier(scores, SHORT, truth=truth, fallback="unsure")
    result = chances.gate(data=with_keys(chances, truth), judge=judge, gate={"goal": goal})
    assert (result.verdict, "balanced accuracy" in result.reason) == ("not_proven", True)


def test_the_lost_share_is_of_the_tasks_that_were_run():
    class Flaky(Chances):
        def reply(self, text, number):
            if number % 8 == 0:
                raise OutageError("down")
            return super().reply(text, number)

    result = Flaky(flat(600, base=0, new=1)).gate()
    assert (result.verdict, Store().names()) == ("inconclusive", [])
    assert "of 200 test tasks" in result.reason


def with_topic(chances, protected):
    data = chances.settings()["data"]
    topics = ["fraud" if at in protected else "fees" for at in range(len(data["path"]))]
    rows = [{**row, "topic": topic} for row, topic in zip(data["path"], topics, strict=True)]
    return {**data, "path": rows}


@pytest.mark.parametrize("first", range(0, 16, 4))
def test_every_protected_task_is_run_before_a_promotion(first):
    protected = range(first, first + 4)
    base = [int(at in protected) for at in range(330)]
    chances = Chances({BASE: base, NEW: [1 - right for right in base]})
    result = chances.gate(data=with_topic(chances, protected), gate={"protect": "topic:fraud"})
    assert (result.verdict, result.gate["slices"]['topic "fraud"']["n"] > 1) == ("not_proven", True)


def test_a_slice_of_one_is_said_to_be_too_few():
    chances = Chances({BASE: [1] + [0] * 39, NEW: [0] + [1] * 39, "kind": [1] * 40})
    settings = {"data": with_topic(chances, [0]), "gate": {"protect": "topic:fraud"}}
    fallen = chances.gate(**settings)
    assert (fallen.verdict, "Too few protected tasks" in fallen.reason) == ("inconclusive", True)
    kept = chances.gate("kind", **settings)
    assert kept.verdict == "promoted"
    assert 'Too few test tasks to rule out harm: topic "fraud" has 1.' in kept.reason
    assert "No harm" not in kept.reason


def test_a_slice_with_no_test_task_is_refused_before_any_call():
    chances = Chances(flat(40, base=0, new=1))
    rows = with_topic(chances, range(10))["path"]
    data = {"path": rows[:10], "test": rows[10:], "split": (0.5, 0.5)}
    with pytest.raises(InputError, match="no test task is of topic"):
        chances.gate(data=data, gate={"protect": "topic:fraud"})
    assert chances.calls == 0


def test_a_saving_that_rests_on_a_warm_cache_says_so():
    class Caching(Chances):
        async def send(self, request):
            reply = await super().send(request)
            tokens = reply.usage.prompt_tokens
            return replace(reply, usage=Usage(1, tokens, 0, tokens if tokens > 1024 else 0))

    model = {"name": "worker", "base_url": UNUSED_URL, "price": (1, 1, 0.1)}
    chances = Caching(flat(100, base=1, new=1, lean=1), {BASE: 800, NEW: 1100, "lean": 50})
    padded = chances.gate(model=model, gate=CHEAPER)
    assert "cache staying warm: with a cold one it costs 1.38 times as much" in padded.reason
    assert "cache" not in chances.gate("lean", model=model, gate=CHEAPER).reason


def test_an_early_answer_says_how_many_tasks_it_took():
    result = Chances(flat(600, base=0, new=1)).gate()
    assert "The answer was clear after 200 of the 600 test tasks." in result.reason


class Wordy(Chances):
    """Where its chance is None, a reply does not fit under the cap."""

    async def send(self, request):
        reply = await super().send(request)
        return replace(reply, status="cut_off") if reply.status == "empty" else reply


@pytest.mark.parametrize("gate", [{}, CHEAPER])
def test_a_cap_that_nobody_typed_does_not_beat_what_is_in_use(gate):
    chances = Wordy({BASE: [None] * 80 + [1] * 120, NEW: [0] * 40 + [1] * 160}, SHORT)
    result = chances.gate(gate=gate)
    assert (result.verdict, "model.max_tokens" in result.next_step) == ("inconclusive", True)
    data = {**chances.settings()["data"], "split": (1, 0, 0)}
    assert chances.audit(**chances.settings(data=data, name="other")).outcome == "unclear"
    model = {"name": "worker", "base_url": UNUSED_URL, "max_tokens": 2048}
    assert chances.gate(gate=gate, model=model).verdict == "promoted"


def test_a_gain_that_a_few_cut_off_replies_cannot_explain_is_promoted():
    assert Wordy({BASE: [None] * 5 + [0] * 95, NEW: [1] * 100}).gate().verdict == "promoted"


def test_a_saving_on_cached_tokens_needs_their_price():
    class Caching(Chances):
        async def send(self, request):
            reply = await super().send(request)
            tokens = reply.usage.prompt_tokens
            return replace(reply, usage=Usage(1, tokens, 0, 2000 if tokens > 2000 else 0))

    def gated(*price):
        model = {"name": "worker", "base_url": UNUSED_URL, "price": price}
        return chances.gate(model=model, gate=CHEAPER)

    chances = Caching(flat(200, base=1, new=1), {BASE: 2100, NEW: 900})
    unknown = gated(1, 1)
    assert (unknown.verdict, "[in,out,cached]" in unknown.next_step) == ("inconclusive", True)
    assert gated(1, 1, 0.1).verdict == "not_proven"
    assert gated(1, 1, 1).verdict == "promoted"


async def is_the_key(task, attempt, key):
    return attempt.output == key.answer


def as_call(name, number):
    return json.dumps([{"name": name, "arguments": {"order": number}}])


def keyed(chances, truth, judge):
    data = with_keys(chances, truth)
    if judge != "tool_call":
        return data
    names = sorted({json.loads(key)[0]["name"] for key in truth if key.startswith("[")})
    tools = [{"name": name, "parameters": {"type": "object", "properties": {}}} for name in names]
    return {**data, "path": [{**row, "tools": tools} for row in data["path"]]}


class Caller(Classifier):
    """It makes the call that its reply spells."""

    async def send(self, request):
        reply = await super().send(request)
        if not reply.text.startswith("["):
            return reply
        (call,) = json.loads(reply.text)
        made = ToolCall("1", call["name"], json.dumps(call["arguments"]))
        return Reply("", reply.usage, tool_calls=(made,))


@pytest.mark.parametrize(
    ("judge", "key_of"),
    [
        ("json", lambda name, number: json.dumps({"desk": name})),
        ("labels", lambda name, number: f"{name}, tag{number % 3}"),
        ("tool_call", as_call),
        (is_the_key, lambda name, number: name),
    ],
)
def test_rare_classes_are_kept_under_any_judge(judge, key_of):
    names = ["common"] * 160 + [f"rare{number % 11}" for number in range(33)]
    truth = [key_of(name, number) for number, name in enumerate(names)]
    scores = {BASE: [0.6] * 160 + [0.9] * 33, NEW: [1] * 160 + [0] * 33}
    chances = Caller(scores, truth=truth, fallback="unsure")
    result = chances.gate(data=keyed(chances, truth, judge), judge=judge)
    assert (result.verdict, "balanced accuracy" in result.reason) == ("not_proven", True)


@pytest.mark.parametrize(("chance", "verdict"), [(0, "inconclusive"), (1, "promoted")])
def test_models_that_never_call_a_tool_show_nothing_by_the_rows_that_need_none(chance, verdict):
    truth = [as_call(f"tool{at % 2}", at) if at % 3 else f"Hello {at}." for at in range(210)]
    chances = Caller(flat(210, base=chance, new=chance), SHORT, truth=truth, fallback="Sure.")
    result = chances.gate(data=keyed(chances, truth, "tool_call"), judge="tool_call", gate=CHEAPER)
    assert result.verdict == verdict


def test_the_summary_of_a_slice_of_one_does_not_say_that_it_is_unharmed():
    chances, journal = Chances({BASE: [1] + [0] * 39, NEW: [0] + [1] * 39}), Journal()
    chances.gate(data=with_topic(chances, [0]), gate={"protect": "topic:fraud"}, journal=journal)
    (line,) = scoreboard_of(journal.record.decision.comparison).further_lines()
    assert line.startswith('Too few tasks to rule out harm in topic "fraud": from 100% to 0%')

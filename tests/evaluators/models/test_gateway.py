"""A model behind the gateway, over real HTTP: cache, retries, rate limits, probes and stops."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from directives import BeatblindError, InputError
from evaluators.models.backend import EndpointError, OutageError
from evaluators.models.cache import ReplyCache
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Budget, BudgetError, Meter
from evaluators.models.model import Draw, Model, connect
from evaluators.models.slots import Slots
from tests.support.scripted import HANG, Response, ScriptedServer, completion, error

DRAW = Draw("search", "task")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("evaluators.models.gateway.FIRST_BACKOFF", 0.001)


def said(text):
    return [{"role": "user", "content": text}]


def is_probe(body):
    return body["max_tokens"] == 16


def using(server, job, *, concurrency=4, **settings):
    async def run():
        config = ModelConfig(**{"name": "m", "base_url": server.url, **settings})
        with closing(ReplyCache(Path("replies.db"))) as cache:
            model = Model(
                "worker", config, connect(config, Path()), Gateway(Meter(), cache, concurrency)
            )
            try:
                return await job(model), model.gateway
            finally:
                await model.backend.close()

    return asyncio.run(run())


def test_a_second_process_pays_nothing_and_sends_no_probe():
    with ScriptedServer(["ok", "the answer"]) as server:
        _, first = using(server, lambda model: model.ask(said("q"), DRAW), price=(1, 1))
        reply, second = using(server, lambda model: model.ask(said("q"), DRAW), price=(2, 2))
    assert (first.meter.accounts.spend.calls, first.meter.accounts.by_purpose["probe"].calls) == (
        2,
        1,
    )
    assert (reply.text, reply.usage.usd) == ("the answer", pytest.approx(30e-6))
    assert (second.meter.accounts.spend.calls, second.meter.accounts.cache_hits) == (0, 1)


@pytest.mark.parametrize(
    ("text", "draw", "settings"),
    [
        ("other", DRAW, {}),
        ("q", Draw("look", "task"), {}),
        ("q", Draw("search", "other"), {}),
        ("q", Draw("search", "task", repeat=1), {}),
        ("q", Draw("search", "task", index=1), {}),
        *(
            ("q", DRAW, change)
            for change in (
                {"name": "n"},
                {"temperature": 0},
                {"max_tokens": 9},
                {"params": {"top_p": 1}},
            )
        ),
    ],
)
def test_no_two_different_draws_share_a_reply(text, draw, settings):
    with ScriptedServer(["ok", "first", "ok", "second"]) as server:
        using(server, lambda model: model.ask(said("q"), DRAW))
        assert (
            using(server, lambda model: model.ask(said(text), draw), **settings)[0].text == "second"
        )


def test_two_askers_at_once_share_one_call():
    with ScriptedServer(["ok", "once"]) as server:
        replies, _ = using(
            server, lambda model: asyncio.gather(*(model.ask(said("q"), DRAW) for _ in range(5)))
        )
    assert [reply.text for reply in replies] == ["once"] * 5


def test_calls_that_were_turned_away_are_retried_and_cost_nothing():
    with ScriptedServer(
        ["ok", error(500, "a"), error(429, "b"), error(200, "c", code=502), "at last"]
    ) as server:
        reply, gateway = using(server, lambda model: model.ask(said("q"), DRAW), retries=3)
    accounts = gateway.meter.accounts
    assert (reply.text, accounts.spend.calls, accounts.committed.calls, accounts.unanswered) == (
        "at last",
        2,
        2,
        {},
    )


def test_retry_after_is_waited_for(monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: (waits.append(seconds), sleep(0))[1])
    with ScriptedServer(
        ["ok", error(429, "later", headers={"Retry-After": "7"}), "done"]
    ) as server:
        using(server, lambda model: model.ask(said("q"), DRAW))
    assert 7 in waits


def test_an_outage_is_not_cached():
    with ScriptedServer(["ok", error(503, "a"), error(503, "b"), "ok", "ok", "back"]) as server:
        with pytest.raises(OutageError, match="after 2 tries"):
            using(server, lambda model: model.ask(said("q"), DRAW), retries=1)
        assert using(server, lambda model: model.ask(said("q"), DRAW))[0].text == "back"


def test_a_reply_that_hangs_is_given_up_soon_and_counts_against_caps():
    async def job(model):
        with pytest.raises(OutageError, match="after 3 tries"):
            await model.ask(said("q"), DRAW)

    with ScriptedServer(lambda body: "ok" if is_probe(body) else HANG) as server:
        _, gateway = using(server, job, timeout=0.5)
    accounts = gateway.meter.accounts
    assert len([call for call in accounts.unanswered.values() if call.purpose == "search"]) == 3
    assert accounts.committed.calls == accounts.spend.calls + len(accounts.unanswered)


def test_an_endpoint_that_goes_down_stops_the_run_instead_of_losing_every_task():
    answers = iter(["ok"])
    with (
        ScriptedServer(lambda body: next(answers, error(503, "down"))) as server,
        pytest.raises(EndpointError, match="run the same command again"),
    ):
        using(server, lambda model: model.ask(said("q"), DRAW), retries=1)


@pytest.mark.parametrize(
    "refusal",
    [
        error(401, "bad key"),
        error(404, "no such model", code="model_not_found"),
        error(429, "x", code="insufficient_quota"),
    ],
)
def test_a_permanent_fault_stops_every_call_at_once(refusal):
    def job(model):
        return asyncio.gather(
            *(model.ask(said(str(n)), DRAW) for n in range(20)), return_exceptions=True
        )

    with ScriptedServer(["ok", "paid for", refusal]) as server:
        outcomes, gateway = using(server, job, concurrency=1)
    assert sum(isinstance(outcome, EndpointError) for outcome in outcomes) == 19
    assert (len(server.requests), gateway.meter.accounts.committed.calls) == (3, 2)


def test_a_rate_limit_lowers_concurrency_until_it_clears():
    async def job(model):
        with pytest.raises(OutageError):
            await model.ask(said("limited"), DRAW)
        lowered = model.gateway.slots.limit
        await asyncio.gather(*(model.ask(said(str(n)), DRAW) for n in range(160)))
        return lowered

    with ScriptedServer(
        lambda body: error(429, "slow down") if body["messages"] == said("limited") else "ok"
    ) as server:
        lowered, gateway = using(server, job, concurrency=32, retries=2)
    assert (int(lowered), gateway.slots.limit) == (4, 32)


def test_with_no_cache_every_ask_is_a_call_and_none_is_a_probe():
    async def job(model):
        model.gateway.cache = None
        return [(await model.ask(said("q"), DRAW)).text for _ in range(2)]

    with ScriptedServer(["first", "second"]) as server:
        assert using(server, job)[0] == ["first", "second"]


async def cancel_in_flight(model, server):
    asking = asyncio.create_task(model.ask(said("q"), DRAW))
    while len(server.requests) < 2:
        await asyncio.sleep(0.001)
    asking.cancel()


def test_a_call_whose_asker_is_cancelled_finishes_and_is_cached():
    async def job(model):
        await cancel_in_flight(model, server)
        await model.gateway.finish()
        return await model.ask(said("q"), DRAW)

    with ScriptedServer(["ok", Response(completion("late"), delay=0.2)]) as server:
        reply, gateway = using(server, job)
    assert (reply.text, gateway.meter.accounts.unanswered, gateway.meter.accounts.spend.calls) == (
        "late",
        {},
        2,
    )


@pytest.mark.parametrize("damage", [b"", b'{"text": "a', b"\xff\x00", b"[1]", 7])
def test_a_damaged_reply_is_a_miss_and_is_replaced(damage):
    with ScriptedServer(["ok", "first", "ok", "second"]) as server:
        using(server, lambda model: model.ask(said("q"), DRAW))
        with closing(sqlite3.connect("replies.db", isolation_level=None)) as database:
            database.execute("UPDATE replies SET value = CAST(? AS TEXT)", (damage,))
        texts = [using(server, lambda model: model.ask(said("q"), DRAW))[0].text for _ in range(2)]
    assert texts == ["second", "second"]


def test_a_reply_that_its_asker_cannot_use_is_neither_kept_nor_reused():
    def ask(**options):
        return using(server, lambda model: model.ask(said("q"), DRAW, **options))[0].text

    with ScriptedServer(["ok", "old", "ok", "bad", "ok", "good"]) as server:
        good = {"usable": lambda reply: reply.text == "good"}
        assert [ask(), ask(**good), ask(), ask(**good), ask(**good)] == [
            "old",
            "bad",
            "old",
            "good",
            "good",
        ]


def test_an_overflow_is_asked_again_since_the_window_may_have_grown():
    with ScriptedServer(["ok", error(400, "prompt is too long"), "ok", "fits"]) as server:
        statuses = [
            using(server, lambda model: model.ask(said("q"), DRAW))[0].status for _ in range(2)
        ]
    assert statuses == ["overflow", "ok"]


def test_a_call_that_is_given_up_keeps_its_reservation_and_holds_up_no_other():
    async def job(model):
        model.gateway.meter.budget = Budget(calls=2)
        await cancel_in_flight(model, server)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(model.gateway.finish(), 0.05)
        with pytest.raises(BudgetError):
            await asyncio.wait_for(model.ask(said("other"), DRAW), 10)

    with ScriptedServer(["ok", HANG]) as server:
        assert len(using(server, job)[1].meter.accounts.unanswered) == 1


def test_a_call_that_waited_for_budget_is_not_sent_after_a_permanent_fault():
    def job(model):
        model.gateway.meter.budget = Budget(calls=2)
        return asyncio.gather(
            *(model.ask(said(text), DRAW) for text in "ab"), return_exceptions=True
        )

    with ScriptedServer(["ok", error(401, "bad key")]) as server:
        assert {type(outcome) for outcome in using(server, job)[0]} == {EndpointError}


def test_slots_halve_once_for_each_burst_and_survive_cancellation():
    async def run():
        slots = Slots(4)
        stamps = [await slots.take() for _ in range(4)]
        cancelled, waiting = asyncio.create_task(slots.take()), asyncio.create_task(slots.take())
        await asyncio.sleep(0)
        cancelled.cancel()
        admitted = []
        for stamp in stamps:
            slots.slow_down(stamp)
            slots.give_back()
            await asyncio.sleep(0)
            admitted.append(waiting.done())
        return slots.limit, admitted

    assert asyncio.run(run()) == (2, [False, False, True, True])


def test_a_damaged_or_newer_cache_is_named():
    Path("bad.db").write_text("not a database, and long enough to hold a header " * 5)
    with pytest.raises(BeatblindError, match=r"bad\.db.*move the file away"):
        ReplyCache(Path("bad.db"))
    with closing(sqlite3.connect("new.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="Upgrade beatblind"):
        ReplyCache(Path("new.db"))

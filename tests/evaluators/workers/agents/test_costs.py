"""What attempts cost when usage is missing, partial, or flattered by a provider's cache."""

import asyncio
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from directives import Directive
from evaluators.measure.engine import Engine, key_of
from evaluators.measure.rollout import cost_unit
from evaluators.models.cache import ReplyCache
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Meter
from evaluators.models.usage import Usage
from evaluators.strategies.arm import Arm
from evaluators.workers.build import build_worker
from evaluators.workers.config import WorkerConfig
from optimize.job.runtime import connect
from tests.evaluators.workers.agents.test_pydantic_agent import agent_at, whole
from tests.support.planted import planted, simulate
from tests.support.rollouts import examples
from tests.support.scripted import ScriptedServer

SHORT = "Answer the customer's question, and keep to what the handbook says. " * 6
PROGRAM = "import json, sys; print(len(json.load(sys.stdin)['texts']['system']) > 0)"


def gate(text, base=SHORT, gate=None, **changes):
    return simulate(
        planted(),
        split=(0, 0, 12),
        base={"text": base},
        directive={"text": text},
        judge=lambda task, attempt, key: 0.5,
        gate={"repeats": 1, **(gate or {})},
        **changes,
    ).details["gate"]


def silent(task, texts):
    return str(bool(texts["system"]))


def zeros(task, texts):
    return {"output": silent(task, texts), "usage": {"input_tokens": 0, "output_tokens": 0}}


def counts_one_step(task, texts):
    counted = {"name": "format", "output": "x", "usage": {"total_tokens": 50}}
    return {"output": "x", "steps": [("system", silent(task, texts)), counted]}


@pytest.mark.parametrize(
    "worker", [silent, zeros, counts_one_step, {"command": [sys.executable, "-Sc", PROGRAM]}]
)
def test_a_long_text_buys_the_controls_retries_though_no_usage_is_reported(worker):
    assert gate(SHORT * 10, worker=worker)["controls"]["vote@cost"]["k"] > 4


def test_so_it_does_for_a_pydantic_agent_whose_endpoint_sends_no_counts():
    with ScriptedServer(lambda body: whole("x", usage=None)) as server:
        assert gate(SHORT * 10, worker=agent_at(server.url))["controls"]["vote@cost"]["k"] > 3


def reporting(reports):
    def ask(messages, **settings):
        tokens = sum(len(message["content"]) for message in messages) // 5
        usage = {"prompt_tokens": tokens, "completion_tokens": 1}
        return {"content": "x", "usage": usage if reports(messages) else None}

    return ask


@pytest.mark.parametrize("price", [None, [1, 2]])
@pytest.mark.parametrize(
    "reports",
    [
        lambda messages: "NEW" in messages[0]["content"],
        lambda messages: "NEW" not in messages[0]["content"],
        lambda messages: (
            "NEW" in messages[0]["content"] or sum(messages[-1]["content"].encode()) % 2
        ),
    ],
)
def test_texts_of_one_length_cost_the_same_whichever_calls_report_usage(reports, price):
    model = {"function": reporting(reports), "base_url": None, "price": price}
    figures = gate(
        f"NEW {SHORT}",
        f"OLD {SHORT}",
        {"goal": "cheaper"},
        model=model,
        backend=lambda endpoint, name: connect_to(model),
    )
    assert figures["saving"]["share"] == pytest.approx(0)
    assert figures["matched_on"] == ("estimated usd" if price else "estimated tokens")


def connect_to(model):
    from evaluators.models.config import ModelConfig

    return connect(ModelConfig(function=model["function"]), Path())


def test_one_estimate_among_hundreds_of_counts_leaves_them_in_force():
    reported = Usage(500, 5000, 90_000).with_lengths(7000, 1000, None)
    assert cost_unit(reported + Usage(1, 14, 2, estimated_calls=1)) == "tokens"


def rollouts(worker, repeats, cache=None, known=None):
    gateway = Gateway(Meter(), cache, 1)
    agent = build_worker(WorkerConfig.model_validate(worker), None, gateway)
    arm = Arm(Directive("d", {"system": SHORT}), agent)
    engine = Engine(None, 1, known or {})
    return asyncio.run(engine.evaluate([arm], examples(1), "look", repeats))[0], gateway.meter


def test_a_stored_rollout_with_no_counts_gets_them_from_the_cache():
    cache = ReplyCache()
    (made,), _ = rollouts(silent, [0], cache)
    attempt = replace(made.chosen.attempt, usage=Usage(1, unreported_calls=1))
    stored = replace(made, work=replace(made.work, shots=(replace(made.chosen, attempt=attempt),)))
    (again,), meter = rollouts(silent, [0], cache, {key_of(stored): stored})
    assert (cost_unit(again.usage), meter.accounts.spend.calls) == ("estimated tokens", 0)


def caching_endpoint():
    """It writes a prompt to its cache the first time, and reads it from then on."""
    seen = []

    def answer(body):
        details = {"cached_tokens" if body["messages"] in seen else "cache_write_tokens": 1000}
        seen.append(body["messages"])
        counts = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
        return whole("x", usage=counts | {"prompt_tokens_details": details})

    return ScriptedServer(answer)


PRICE = [1, 2, 0.1, 1.25]
COLD, WARM = 1270e-6, 120e-6


def test_repeats_of_a_pydantic_agent_cost_what_a_new_task_would_and_are_booked_as_billed():
    with caching_endpoint() as server:
        made, meter = rollouts({"function": agent_at(server.url), "price": PRICE}, [0, 1, 2])
    assert [rollout.cost("usd") for rollout in made] == pytest.approx([COLD] * 3)
    assert made[1].usage.replay_usd == pytest.approx(COLD - WARM)
    assert meter.accounts.spend.usd == pytest.approx(COLD + 2 * WARM)


@pytest.mark.parametrize("priced_by", ["price", "usd", "cost"])
def test_so_do_those_of_any_agent_even_after_a_resume(priced_by):
    cache, calls = ReplyCache(), []

    def agent(task, texts):
        calls.append(task.id)
        is_warm = len(calls) > 1
        part = "cache_read_input_tokens" if is_warm else "cache_creation_input_tokens"
        dollars = {} if priced_by == "price" else {priced_by: WARM if is_warm else COLD}
        return {
            "output": "x",
            "usage": {"input_tokens": 0, "output_tokens": 10, part: 1000, **dollars},
        }

    worker = {"function": agent, "price": PRICE if priced_by == "price" else None}
    costs = [rollouts(worker, [repeat], cache)[0][0].cost("usd") for repeat in (0, 1)]
    assert costs == pytest.approx([COLD, COLD])


@pytest.mark.parametrize(("price", "usd"), [(None, 0.5), ([1e3, 0], 0.1)])
def test_pydantic_ais_own_cost_counts_unless_a_price_is_typed(price, usd):
    from decimal import Decimal

    from pydantic_ai.usage import RunUsage

    def agent(task, texts):
        return {"output": "x", "usage": RunUsage(input_tokens=100, cost=Decimal("0.5"))}

    (made,), _ = rollouts({"function": agent, "price": price}, [0])
    assert made.usage.usd == pytest.approx(usd)


EMPTY = whole("x") | {"choices": []}


@pytest.mark.parametrize("in_a_function", [False, True])
def test_an_empty_response_is_an_outage_and_is_tried_again(monkeypatch, in_a_function):
    monkeypatch.setattr("evaluators.models.gateway.FIRST_BACKOFF", 0)
    with ScriptedServer([EMPTY] * 4 + [whole("shelf 14")]) as server:
        agent = agent_at(server.url)

        async def solve(task, texts):
            return await agent.run(task.prompt)

        (lost, answered), _ = rollouts(solve if in_a_function else agent, [0, 1])
    assert "got no reply from its provider" in lost.lost
    assert answered.chosen.attempt.output == "shelf 14"

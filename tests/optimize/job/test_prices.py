"""List prices, and cached prompt tokens in the spend and in the cost on which controls
are matched.
"""

import asyncio
import re
import socket
from dataclasses import replace

import pytest

from directives import InputError
from evaluators.models.backend import Reply
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.listings import Listing, look_up
from evaluators.models.meter import Meter
from evaluators.models.model import Draw, Model
from evaluators.models.usage import Usage
from optimize.state.journal import Journal, decode, encode
from tests.support.command import beatblind
from tests.support.planted import InProcess, planted, simulate

MINI = {"provider": "openai", "name": "gpt-4.1-mini"}
LONG = {"text": "PLAYBOOK: think of everything."}


def test_a_dry_run_prints_a_cost_with_no_price_typed_and_no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    arguments = [
        "optimize",
        "model=openai",
        "model.name=gpt-4.1-mini",
        "budget.usd=5",
        "dry_run=true",
    ]
    listed, typed = (
        " ".join(beatblind(*arguments, *more).stdout.split())
        for more in ([], ["model.price=[1,2]"])
    )
    assert re.search(r"total [\d,]+ [\d,]+ \$\d", listed)
    assert "$0.4 in, $1.6 out, $0.1 cached: OpenAI's list price" in listed
    assert "$1 in, $2 out, $0.25 cached: as typed" in typed
    assert "none is listed" in beatblind(*arguments, "model.name=unheard-of").stderr


@pytest.mark.parametrize(
    ("settings", "listed"),
    [
        ({"provider": "anthropic", "name": "claude-sonnet-4-5"}, True),
        ({"provider": "gemini", "name": "gemini-2.5-flash"}, True),
        ({"provider": "groq", "name": "llama-3.3-70b-versatile"}, True),
        ({"provider": "deepseek", "name": "deepseek-chat"}, True),
        ({"provider": "openrouter", "name": "openai/gpt-4.1-mini"}, True),
        (
            {
                "provider": "azure",
                "name": "gpt-4.1-mini",
                "base_url": "https://mine.openai.azure.com",
            },
            True,
        ),
        ({"base_url": "https://api.mistral.ai/v1", "name": "mistral-small-latest"}, True),
        ({"function": "litellm:completion", "name": "anthropic/claude-sonnet-4-5"}, True),
        ({"provider": "vllm", "name": "gpt-4.1-mini"}, False),
        ({"provider": "openai", "name": "text-embedding-3-small"}, False),
    ],
)
def test_which_models_have_a_list_price(settings, listed):
    assert bool(look_up(ModelConfig(**settings)).price) == listed


def test_a_small_window_is_known_and_a_large_one_is_not_used_up():
    def context(**settings):
        config = ModelConfig(provider="openai", **settings)
        return look_up(config).fill(config).context

    assert context(name="gpt-4") < 9000
    assert (context(name="gpt-4.1"), context(name="gpt-4", context=20_000)) == (32_000, 20_000)


@pytest.mark.parametrize(
    ("price", "millionths"), [((2, 10), 2500), ((2, 10, 0.5), 1000), ((2, 10, 0.5, 3), 1100)]
)
def test_each_kind_of_token_has_its_own_price(price, millionths):
    assert Usage(1, 1200, 10, 1000, cache_write_tokens=100).priced(price).usd == pytest.approx(
        millionths / 1e6
    )


def billing(tokens):
    """A backend whose counts are `tokens(request)`."""

    class Billing(InProcess):
        async def send(self, request):
            return replace(await super().send(request), usage=Usage(1, *tokens(request)))

    return Billing


@pytest.mark.parametrize(
    ("text", "base", "k"),
    [
        ((1200, 1024), (200, 0), (176 + 102.4) / 200),
        ((2400, 2048), (1200, 1024), 2),
        ((1200, 0), (200, 0), 6),
    ],
)
def test_controls_are_matched_on_what_each_arm_is_billed(text, base, k):
    def tokens(request):
        prompt, cached = text if LONG["text"] in request.messages[0]["content"] else base
        return prompt, 0, cached

    options = {
        "directive": LONG,
        "model": {"price": (1, 1, 0.1)},
        "gate": {"repeats": 1},
        "split": (5, 5, 30),
    }
    result = simulate(planted(), backend=billing(tokens), journal=(journal := Journal()), **options)
    assert journal.record.decision.comparison.controls["vote@cost"].k == pytest.approx(k)
    spend = journal.record.accounts.spend
    assert result.details["spend"]["usd"] == pytest.approx(
        (spend.prompt_tokens - 0.9 * spend.cached_tokens) / 1e6
    )


def test_a_discount_that_only_repeating_a_task_earns_lowers_the_spend_and_not_the_cost():
    hits = iter([0, 1000, 1000, 1000])

    class Warming:
        async def send(self, request):
            return Reply("4", Usage(1, 1000, 0, next(hits)))

    async def costs():
        draws = [Draw("look", "task", repeat, index) for repeat in (0, 1) for index in (0, 1)]
        return [(await model.ask([], draw)).usage.usd * 1e6 for draw in draws]

    model = Model(
        "worker", ModelConfig(**MINI, price=(1, 1, 0.1)), Warming(), Gateway(Meter(), None, 1)
    )
    assert asyncio.run(costs()) == pytest.approx(
        [1000, 100, 1000, 100]
    )  # a retry keeps its discount
    assert model.gateway.meter.accounts.spend.usd == pytest.approx(1300e-6)


def test_cached_tokens_with_no_price_are_noted():
    result = simulate(
        planted(),
        backend=billing(lambda request: (1200, 5, 1024)),
        directive=LONG,
        split=(5, 5, 30),
    )
    assert sum("model.price=[in,out,cached]" in note for note in result.details["notes"]) == 1


def test_a_run_keeps_the_prices_that_it_began_with(monkeypatch):
    endpoint, journal, events = planted(), Journal(), []
    journal.listeners.append(events.append)
    options = {"backend": billing(lambda request: (100, 0)), "gate": {"enabled": False}}
    for calls, price in ((80, 1.0), (160, 50.0)):
        monkeypatch.setattr(
            "optimize.job.prices.look_up",
            lambda _, price=price: Listing((price, 0.0), None, "list"),
        )
        simulate(endpoint, journal=journal, search={"max_calls": calls}, **options)
        journal = Journal()
        for event in list(events):
            journal.emit(decode(encode(event)))
        journal.listeners.append(events.append)
    spend = journal.record.accounts.spend
    assert (spend.calls > 80, spend.usd) == (True, pytest.approx(spend.calls * 100e-6))


def test_a_dollar_cap_is_refused_for_a_run_whose_calls_had_no_price(monkeypatch):
    endpoint, options = planted(), {"journal": Journal(), "directive": LONG, "split": (5, 5, 30)}
    simulate(endpoint, **options)
    monkeypatch.setattr("optimize.job.prices.look_up", lambda _: Listing((1.0, 1.0)))
    with pytest.raises(InputError, match="earlier calls had no price"):
        simulate(endpoint, budget={"usd": 5}, **options)


def test_replayed_tokens_that_a_first_request_writes_cost_as_writes():
    counts = iter([Usage(1, 1200, 0, 1000, cache_write_tokens=200), Usage(1, 1200, 0, 1200)])

    class Warming:
        async def send(self, request):
            return Reply("4", next(counts))

    async def costs():
        return [(await model.ask([], Draw("look", "task", n))).usage.usd * 1e6 for n in (0, 1)]

    config = ModelConfig(**MINI, price=(1, 1, 0.1, 1.25))
    model = Model("worker", config, Warming(), Gateway(Meter(), None, 1))
    assert asyncio.run(costs()) == pytest.approx([350, 350])
    assert model.at_most(1000, 0).usd == pytest.approx(1250e-6)

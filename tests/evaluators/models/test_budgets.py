import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluators.models.accounts import Accounts, Amount
from evaluators.models.backend import OutageError, Reply, TransientError
from evaluators.models.cache import ReplyCache
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Budget, BudgetError, Meter, Order
from evaluators.models.model import Draw, Model
from evaluators.models.usage import Usage

PRICE = (2.0, 10.0)


class Biller:
    """Bills what it answers and what times out.

    Its prompts count `error` times what was estimated, at most.
    """

    def __init__(self, seed, error=1.0):
        self.rng, self.error, self.billed = random.Random(seed), error, Amount()

    async def send(self, request):
        fate = self.rng.random()
        if fate < 0.1:
            raise TransientError("turned away")
        prompt = int(request.estimate_prompt_tokens() * self.rng.uniform(0.5, self.error))
        usage = Usage(1, prompt, self.rng.randint(1, request.max_tokens))
        self.billed += Amount.of(usage.priced(PRICE))
        for _ in range(self.rng.randrange(4)):
            await asyncio.sleep(0)
        if fate < 0.15:
            raise TransientError("timed out", maybe_billed=True)
        return Reply("ok", usage)


def spend_all(budget, backend, concurrency):
    meter = Meter(budget)
    config = ModelConfig(name="m", base_url="http://127.0.0.1:1", max_tokens=40, price=PRICE)

    async def run():
        model = Model("worker", config, backend, Gateway(meter, ReplyCache(), concurrency))
        asks = [
            model.ask([{"role": "user", "content": "word " * (n % 30)}], Draw("look", str(n)))
            for n in range(320)
        ]
        return await asyncio.gather(*asks, return_exceptions=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("evaluators.models.gateway.FIRST_BACKOFF", 0)
        outcomes = asyncio.run(run())
    assert {type(outcome) for outcome in outcomes} - {Reply, OutageError} == {BudgetError}
    return meter


quick = settings(derandomize=True, max_examples=25, deadline=None, database=None)
concurrencies = st.sampled_from([1, 2, 7, 64, 256])


@quick
@given(st.integers(1, 280), concurrencies, st.integers())
def test_a_call_cap_is_met_and_not_passed_by_one_call(calls, concurrency, seed):
    backend = Biller(seed)
    spend_all(Budget(calls=calls), backend, concurrency)
    assert backend.billed.calls == calls


@quick
@given(
    st.sampled_from(["tokens", "usd"]),
    st.integers(100, 15_000),
    concurrencies,
    st.integers(),
    st.sampled_from([1, 1.5]),
)
def test_token_and_dollar_caps_are_passed_by_no_more_than_the_error_of_the_estimate(
    unit, size, concurrency, seed, error
):
    cap, backend = size if unit == "tokens" else size * 3e-6, Biller(seed, error)
    meter = spend_all(Budget(**{unit: cap}), backend, concurrency)
    assert getattr(backend.billed, unit) <= cap * error
    # Reservations that were not used up are handed back, so the budget is not left unspent.
    assert getattr(meter.accounts.committed, unit) > cap - (130 if unit == "tokens" else 6e-4)


def order(key, purpose="search", tokens=10):
    return Order(key, "worker", purpose, Amount(1, tokens, tokens / 100))


def reserve(meter, *orders):
    async def run():
        for pending in orders:
            meter.settle(await meter.reserve(pending), Usage(1, 3, 1, 2, 0.5, 1))

    asyncio.run(run())


def test_what_is_set_aside_cannot_be_spent():
    meter = Meter(Budget(calls=5))
    meter.set_aside = Amount(calls=3)
    reserve(meter, order("a"), order("b"))
    with pytest.raises(BudgetError, match=r"budget\.calls=5 is used up"):
        reserve(meter, order("c"))


def test_max_calls_counts_distinct_requests_and_cache_hits_of_its_own_purpose():
    meter = Meter()
    meter.max_asked["search"] = 2
    reserve(meter, order("a"), order("b", "look"))
    meter.reuse(order("a"))
    meter.reuse(order("c"))
    reserve(meter, order("a"))
    assert (meter.accounts.cache_hits, meter.accounts.spend.calls) == (1, 3)
    for ask in (meter.reuse, lambda pending: reserve(meter, pending)):
        with pytest.raises(BudgetError, match=r"search\.max_calls"):
            ask(order("d"))


def test_a_resume_keeps_counting_and_calls_in_flight_at_a_kill_count_against_the_cap():
    events, accounts = [], Accounts()
    meter = Meter(
        Budget(calls=3), accounts, lambda event: (events.append(event), accounts.apply(event))
    )
    reserve(meter, order("a"))
    asyncio.run(meter.reserve(order("b", tokens=50)))
    folded = Accounts()
    for event in events:
        folded.apply(event)
    resumed = Meter(Budget(calls=3), folded)
    reserve(resumed, order("b", "look"))
    assert (folded.committed, len(folded.unanswered)) == (Amount(3, 58, pytest.approx(1.5)), 1)
    assert folded.spend == folded.by_role["worker"] == Usage(2, 6, 2, 4, 1.0, 2)
    assert folded.by_purpose["look"].calls == 1
    with pytest.raises(BudgetError):
        reserve(resumed, order("c"))


def test_room_is_set_by_the_tightest_cap():
    budget = Budget(calls=100, tokens=1000)
    assert budget.room(Amount(10, 400), Amount(1, 20, 5)) == 30
    assert budget.room(Amount(10), Amount(1)) == 90
    assert Budget().room(Amount(10), Amount(1)) == float("inf")


def test_unknown_is_never_zero():
    priced = Usage(1, 1000, 100).priced(PRICE)
    assert (priced.usd, priced.tokens) == (pytest.approx(0.003), 1100)
    assert (priced + Usage(1, 5)).usd is None
    silent = Usage(1, unreported_calls=1).priced(PRICE)
    assert ((priced + silent).tokens, silent.usd) == (None, None)
    assert (silent + silent).tokens is None
    assert Amount(1, 2, 3) * 4 == Amount(4, 8, 12)
    assert (priced + Usage(1, estimated_calls=1) + Usage(1, estimated_calls=1)).estimated_calls == 2

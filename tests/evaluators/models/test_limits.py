"""Rate limits and requests that are too large, in the words that providers use for them."""

import asyncio
import time

import pytest

from evaluators.models.backend import EndpointError
from tests.evaluators.models.test_providers import asking, with_model
from tests.support.scripted import Response, ScriptedServer, error


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the gateway sleeps for, which pass at once."""
    slept, sleep = [], asyncio.sleep

    async def skip(seconds):
        slept.extend([seconds] if seconds else [])
        await sleep(0)

    monkeypatch.setattr("evaluators.models.gateway.asyncio.sleep", skip)
    return slept


def gemini_limit(quota, delay):
    """Source: google.rpc.RetryInfo and QuotaFailure, as Gemini's clients on GitHub record them."""
    details = [
        {
            "@type": "type.googleapis.com/google.rpc.QuotaFailure",
            "violations": [{"quotaId": quota}],
        },
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    fault = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    return Response([{"error": fault}], 429)


def test_gemini_is_given_the_wait_that_its_error_asks_for(waits, caplog):
    limit = gemini_limit("GenerateRequestsPerMinutePerProjectPerModel-FreeTier", "41.5s")
    with ScriptedServer([limit, "4"]) as server:
        [reply], _ = with_model(server, asking())
    assert (reply.text, waits) == ("4", [41.5])
    assert "Waiting 42 seconds" in caplog.text


def test_a_daily_quota_stops_the_run_and_does_not_blame_the_address():
    limit = gemini_limit("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "41s")
    with ScriptedServer([limit]) as server, pytest.raises(EndpointError, match="no quota left"):
        with_model(server, asking())


def test_no_call_is_lost_while_others_get_through_a_rate_limit():
    free_at = [0.0]

    def one_at_a_time(body):
        if time.monotonic() < free_at[0]:
            return error(429, "Slow down.", headers={"retry-after-ms": "400"})
        free_at[0] = time.monotonic() + 0.2
        return "4"

    async def job(model):
        return await asyncio.gather(*(asking(str(number))(model) for number in range(5)))

    with ScriptedServer(one_at_a_time) as server:
        replies, _ = with_model(server, job, retries=2)
    assert [reply.text for [reply] in replies] == ["4"] * 5


def test_a_long_wait_is_announced_and_kept(waits, caplog):
    with ScriptedServer([error(429, "Slow down.", headers={"Retry-After": "3600"}), "4"]) as server:
        [reply], _ = with_model(server, asking())
    assert (reply.text, waits) == ("4", [3600])
    assert '"Slow down."). Waiting 60 minutes.' in caplog.text


def test_a_wait_of_hours_stops_the_run_and_says_when_to_resume():
    limit = error(429, "Slow down.", headers={"Retry-After": "52758"})
    with ScriptedServer([limit]) as server, pytest.raises(EndpointError, match="wait of 15 hours"):
        with_model(server, asking())


def test_a_rate_limit_that_never_lifts_is_named_as_the_cause(waits):
    with (
        ScriptedServer(lambda body: error(429, "Slow down.")) as server,
        pytest.raises(EndpointError, match="Wait for its rate limit"),
    ):
        with_model(server, asking())


@pytest.mark.parametrize(
    ("status", "words"),
    [
        # Source: zeeyado/koassistant.koplugin, issue 106.
        (413, "Request too large for model `m` on tokens per minute (TPM): Limit 8000"),
        # Source: TheR1D/shell_gpt, issue 653.
        (429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 31538."),
    ],
)
def test_a_request_that_no_wait_would_admit_is_an_overflow_with_a_remedy(status, words):
    with ScriptedServer([error(status, words, code="rate_limit_exceeded")]) as server:
        [reply], [note] = with_model(server, asking())
    assert reply.status == "overflow"
    assert all(part in note for part in (words, "tokens a minute", "model.max_tokens"))

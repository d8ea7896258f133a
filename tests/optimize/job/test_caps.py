"""Ways in which a run once spent past a cap, or lost what it had paid for."""

import asyncio
import random
import signal
import subprocess
import threading
import zlib
from pathlib import Path

import pytest

from evaluators.models.cache import ReplyCache
from evaluators.models.config import ModelConfig
from evaluators.models.http import HttpBackend
from optimize.state.journal import Journal, read_record
from tests.support.command import BEATBLIND
from tests.support.planted import overrides, planted, simulate
from tests.support.scripted import DROP, ScriptedServer

TEXT = {"text": "PLAYBOOK: think."}


@pytest.mark.parametrize("concurrency", [4, 32])
def test_a_server_that_drops_a_quarter_of_its_connections_sees_no_more_than_the_cap(
    monkeypatch, concurrency
):
    monkeypatch.setattr("evaluators.models.gateway.FIRST_BACKOFF", 0)
    endpoint, rng, journal = planted(), random.Random(0), Journal()

    def drop_after_the_work(body):
        answer = endpoint._complete(body)
        return DROP if body["max_tokens"] > 16 and rng.random() < 0.25 else answer

    with ScriptedServer(drop_after_the_work) as server:
        backend = lambda _, name: HttpBackend(  # noqa: E731
            ModelConfig(name=name, base_url=server.url)
        )
        options = {
            "directive": TEXT,
            "budget": {"calls": 210},
            "gate": {"repeats": 1},
            "concurrency": concurrency,
        }
        simulate(endpoint, backend=backend, journal=journal, **options)
    assert len(server.requests) == journal.record.accounts.committed.calls == 210


@pytest.mark.parametrize("sizes", [[205_000], [20_000, 205_000, 110_000], [6_000_000]])
def test_a_costly_agent_stays_within_one_attempt_of_its_cap(sizes):
    spent = []

    async def agent(task, texts):
        spent.append(tokens := sizes[len(spent) % len(sizes)])
        await asyncio.sleep(0.001)
        return {"output": "1", "usage": {"prompt_tokens": tokens, "completion_tokens": 0}}

    options = {"directive": TEXT, "worker": {"function": agent, "price": (1, 1)}, "concurrency": 32}
    result = simulate(planted(), budget={"usd": 5}, **options)
    assert 5e6 - max(sizes) <= sum(spent) <= 5e6 + max(sizes)
    assert any("budget.usd=5.0 was passed" in note for note in result.details["notes"]) == (
        sum(spent) > 5e6
    )


def test_an_agent_far_from_its_cap_soon_uses_every_slot():
    running = [0]

    async def agent(task, texts):
        running.append(running[-1] + 1)
        await asyncio.sleep(0.02)
        running.append(running[-1] - 1)
        return {"output": "1", "usage": {"total_tokens": 100}}

    simulate(
        planted(),
        directive=TEXT,
        worker=agent,
        concurrency=8,
        budget={"tokens": 10**7},
        split=(5, 5, 40),
    )
    assert (running[:3], max(running)) == ([0, 1, 0], 8)


@pytest.mark.usefixtures("mlruns")
@pytest.mark.parametrize(("presses", "unanswered"), [(1, 0), (2, 8)])
def test_the_first_ctrl_c_lets_calls_finish_and_the_second_gives_them_up(presses, unanswered):
    endpoint, in_flight, release = planted(), threading.Semaphore(0), threading.Event()

    def held(body):
        if body["max_tokens"] > 16:
            in_flight.release()
            release.wait(120)
        return endpoint._complete(body)

    with ScriptedServer(held) as server:
        command = [
            BEATBLIND,
            "optimize",
            *overrides(endpoint, server.url),
            "concurrency=8",
            "model.max_tokens=16000",
        ]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            assert all(in_flight.acquire(timeout=120) for _ in range(8))
            process.send_signal(signal.SIGINT)
            assert any("Waiting for 8 calls" in line for line in process.stderr)
            process.send_signal(signal.SIGINT) if presses == 2 else release.set()
            assert "Traceback" not in process.stderr.read()
        release.set()
    accounts = read_record(Path("run1")).accounts
    assert (process.returncode, len(accounts.unanswered)) == (130, unanswered)
    assert accounts.spend.calls + unanswered == len(server.requests) == 10


@pytest.mark.parametrize(
    "damage", [lambda packed: packed[:-9], lambda packed: zlib.compress(b'{"Led":{}}\n')]
)
def test_a_damaged_cached_search_is_a_miss(damage):
    cache, options = ReplyCache(), {"gate": {"enabled": False}, "search": {"max_calls": 80}}
    simulate(planted(), cache=cache, **options)
    key, packed = cache._database.execute("SELECT * FROM replies ORDER BY rowid DESC").fetchone()
    assert zlib.decompress(packed)
    cache.put(key, damage(packed))
    for adopted in (False, True):
        notes = simulate(planted(), cache=cache, **options).details["notes"]
        assert any("came from the cache" in note for note in notes) == adopted

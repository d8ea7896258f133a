"""The planted endpoint for tests: over real HTTP, or in process for many quick runs."""

import asyncio
import contextlib
import json
import threading
from dataclasses import dataclass, field
from pathlib import Path

from evaluators.models.backend import Reply
from evaluators.models.cache import ReplyCache
from evaluators.models.model import PROBE
from evaluators.models.usage import Usage
from optimize.job.config import Config, validate
from optimize.job.main import optimize
from optimize.job.planning.plan import make_plan
from optimize.job.prepare import prepare
from optimize.job.resume import begin
from optimize.job.runtime import open_runtime
from optimize.state.journal import Journal
from optimize.views.result import result_of
from tests.support.planted_endpoint import SEED_DIRECTIVE, Endpoint, World

# A world whose one gain, from 0.16 to 0.85, no search can miss and no gate can doubt.
EASY = {"kinds": 1, "ease": -2, "gain": 4, "insight": 0.9, "noise": 0, "forget": 0}
UNUSED_URL = "http://127.0.0.1:1/v1"  # in-process runs open no connection


class InProcess:
    """A backend that hands each request straight to an `Endpoint`."""

    def __init__(self, endpoint, name):
        self.endpoint, self.name = endpoint, name

    async def send(self, request):
        await asyncio.sleep(self.endpoint.latency)
        body = {
            "model": self.name,
            "messages": request.messages,
            "temperature": request.temperature,
        }
        answer = self.endpoint._complete(body)
        usage = Usage(1, answer["usage"]["prompt_tokens"], answer["usage"]["completion_tokens"])
        return Reply(answer["choices"][0]["message"]["content"], usage)

    async def close(self):
        pass


@dataclass(frozen=True)
class Scripted(World):
    """Its reflector answers with `write(request, number)`, and keeps what it was asked."""

    write: object = None
    requests: list = field(default_factory=list, compare=False)

    def reflect(self, request, rng):
        if request == PROBE.messages[0]["content"]:
            return "ok"
        self.requests.append(request)
        return self.write(request, len(self.requests))


def scripted(write, **world):
    return Endpoint(Scripted(write=write, **world), 0.0, 0.0)


def planted(latency=0.0, faults=0.0, **world):
    return Endpoint(World(**world), latency, faults)


def settings(endpoint, split=(40, 30, 100), url=UNUSED_URL, **changes):
    """The design's example as a dict. A section in `changes` is merged into the one here."""
    base = {
        "name": "router",
        "base": {"text": SEED_DIRECTIVE},
        "seeds": [],
        "data": {
            "path": [endpoint.world.task(number) for number in range(sum(split))],
            "split": split,
        },
        "model": {"name": "worker", "base_url": url},
        "reflector": {"name": "reflector"},
        "analyst": {"name": "analyst"},
        "judge": "numeric",
        "search": {"max_calls": 400},
    }
    merged = {
        key: base[key] | section
        for key, section in changes.items()
        if isinstance(section, dict) and isinstance(base.get(key), dict)
    }
    return base | changes | merged


def simulate(endpoint, *, journal=None, cache=None, backend=InProcess, **changes):
    """The whole job with no HTTP and no views. Only the promoted store touches the disk."""
    experiment = prepare(validate(Config, settings(endpoint, **changes)))
    journal = journal or Journal()

    async def job():
        async with open_runtime(
            experiment,
            journal,
            cache or ReplyCache(),
            lambda model_config, _: backend(endpoint, model_config.name),
        ) as runtime:
            begin(experiment, journal, make_plan(runtime))
            await optimize(runtime)

    asyncio.run(job())
    return result_of(journal.record, experiment.out)


@contextlib.contextmanager
def serving(endpoint):
    """Yields the base URL of `endpoint`, served on loopback from a thread."""
    ready, state = threading.Event(), {}

    async def serve():
        server = await asyncio.start_server(endpoint._connection, "127.0.0.1", 0, backlog=1024)
        state.update(
            port=server.sockets[0].getsockname()[1],
            loop=asyncio.get_running_loop(),
            stop=asyncio.Event(),
        )
        ready.set()
        await state["stop"].wait()
        server.close()

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    ready.wait()
    try:
        yield f"http://127.0.0.1:{state['port']}/v1"
    finally:
        state["loop"].call_soon_threadsafe(state["stop"].set)
        thread.join()


def overrides(endpoint, url, split=(40, 30, 100), folder=Path()):
    """Writes the tickets and the base prompt into `folder`, and returns the design's
    example as arguments.
    """
    tasks = (json.dumps(endpoint.world.task(number)) + "\n" for number in range(sum(split)))
    (folder / "tickets.jsonl").write_text("".join(tasks))
    (folder / "current.md").write_text(SEED_DIRECTIVE + "\n")
    return [
        *("name=router", "base=current.md", "seeds=[]", "data=file", "data.path=tickets.jsonl"),
        f"data.split=[{','.join(map(str, split))}]",
        *("model=openai", f"model.base_url={url}", "model.name=worker", "reflector.name=reflector"),
        *("judge=numeric", "concurrency=32", "search.max_calls=400", "out=run1"),
    ]

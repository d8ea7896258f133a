"""Runs a small instruct model in this process, on CTranslate2, answering concurrent requests in batches."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

from directives.compose import text_of
from directives.errors import InputError
from directives.stored import read_json
from evaluators.models.backend import EndpointError, Reply, Request, Status
from evaluators.models.config import ModelConfig
from evaluators.models.usage import Usage

LIBRARIES = ("ctranslate2", "huggingface_hub", "jinja2", "tokenizers")
BATCH_CALLS = 8  # 16 is no faster, since every step copies the batch's whole attention cache
BATCH_TOKENS = 1536  # prompts and replies together; each holds a quarter of a megabyte in a 360M model
PREFILL_TOKENS = 384  # read in one step, which nothing can interrupt
LENGTH_SPREAD = 16  # a prompt's tokens beyond the shortest in its batch are read one step at a time
GATHER_SECONDS = 0.03
GREEDY_BELOW = 1e-4
LANES = 2  # batches at once, on one copy of the weights: faster than one batch on all cores, above all under load


class EmbeddedBackend:
    """A `Backend` for a Llama-architecture instruct model, named by a Hugging Face id or a folder.

    The first `send` downloads the model and converts it into `folder`. Backends of one model share one loaded copy,
    until the last of them closes. A prompt and its reply must fit both the model's window and `config.context`.
    """

    def __init__(self, config: ModelConfig, folder: Path) -> None:
        if missing := [library for library in LIBRARIES if find_spec(library) is None]:
            raise InputError(
                f"The embedded model needs the local extra, and {missing[0]} is not installed. "
                'Run `pip install ".[local]"` in your clone of beatblind, or name an endpoint with model=openai.'
            )
        if config.params:
            raise InputError(
                f"model.params ({', '.join(config.params)}) has no effect on the embedded model. "
                "Remove it: the model takes temperature and max_tokens only."
            )
        self._config = config
        self._folder = folder.resolve()
        self._engine: _Engine | None = None

    async def send(self, request: Request) -> Reply:
        if request.tools:
            raise EndpointError(
                f'The embedded model "{self._config.name}" cannot call tools. '
                "Use an endpoint that can, such as model=openai or model=ollama."
            )
        if self._engine is None:
            self._engine = _Engine.acquire(self._config.name, self._folder)
        engine = self._engine
        chat = await asyncio.wrap_future(engine.chat)
        prompt = await asyncio.to_thread(chat.encode, request.messages)
        room = min(chat.window, self._config.context) - len(prompt)
        if room < 1:
            return Reply("", Usage(1, len(prompt)), "overflow")
        temperature = request.temperature if request.temperature >= GREEDY_BELOW else 0.0
        job = _Job(prompt, temperature, min(request.max_tokens, room), chat.end_ids)
        ids = await asyncio.wrap_future(engine.submit(job))
        ended = ids[-1] in chat.end_ids
        text = chat.decode(ids[:-1] if ended else ids).strip()
        status: Status = "cut_off" if not ended else "ok" if text else "empty"
        return Reply(text, Usage(1, len(prompt), len(ids)), status)

    async def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None and engine.release():
            await asyncio.to_thread(engine.stop)


class _Chat:
    """Messages to tokens by the model's own template, and tokens back to text."""

    def __init__(self, name: str, folder: Path) -> None:
        from jinja2.sandbox import ImmutableSandboxedEnvironment
        from tokenizers import Tokenizer

        from evaluators.models.embedded.convert import FORMAT

        settings = read_json(folder / "chat.json", version=FORMAT)
        self.folder = folder
        self.window: int = settings["window"]
        self.end_ids: list[int] = settings["end_ids"]
        self._name = name
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        # The template is downloaded code. These are the options and names that its author could count on.
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        names = {**settings["special"], "raise_exception": self._refuse, "strftime_now": time.strftime}
        self._template = sandbox.from_string(settings["template"], globals=names)

    def encode(self, messages: Sequence[Mapping[str, Any]]) -> list[str]:
        from jinja2 import TemplateError

        plain = [{"role": message["role"], "content": text_of(message)} for message in messages]
        try:
            text = self._template.render(messages=plain, add_generation_prompt=True)
        except TemplateError as error:
            self._refuse(str(error))
        # The tokenizer rejects lone surrogates, which JSON data can hold.
        ids = self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False).ids
        if len(ids) < 2:
            self._refuse("it made no prompt of them")
        return [str(self._tokenizer.id_to_token(token)) for token in ids]

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids))

    def _refuse(self, cause: str) -> NoReturn:
        raise EndpointError(
            f'The chat template of "{self._name}" failed on these messages ({cause}). Set model.name to another model.'
        )


@dataclass(eq=False)
class _Job:
    """`outcome` is never marked as running, so that it can be cancelled up to the last token."""

    prompt: list[str]
    temperature: float
    max_tokens: int
    end_ids: list[int]
    written: list[int] = field(default_factory=list)
    outcome: Future[list[int]] = field(default_factory=Future)

    def write(self, token: int) -> bool:
        """Whether the job is over. Its caller hears at once, and can queue more work while the batch finishes."""
        if not self.outcome.done():
            self.written.append(token)
            if token in self.end_ids or len(self.written) >= self.max_tokens:
                with suppress(InvalidStateError):
                    self.outcome.set_result(self.written)
        return self.outcome.done()


class _Engine:
    """One loaded model and its queue. It belongs to no event loop."""

    @staticmethod
    def acquire(name: str, folder: Path) -> _Engine:
        with _engines_lock:
            if (name, folder) not in _engines:
                _engines[name, folder] = _Engine(name, folder)
            engine = _engines[name, folder]
            engine._users += 1
            return engine

    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._folder = name, folder
        self._users = 0
        self._jobs: list[_Job] = []
        self._lock = threading.Lock()
        self._waiting: list[_Job] = []
        self._lanes = ThreadPoolExecutor(LANES, "beatblind-model")
        self._loading = threading.Lock()
        self._generator: Any = None
        self.chat: Future[_Chat] = Future()
        self.chat.set_running_or_notify_cancel()  # so that one cancelled call does not cancel it for the others
        # A daemon, because Ctrl-C should not wait for a download. A conversion that dies leaves only a draft.
        threading.Thread(target=self._prepare, daemon=True).start()
        # CTranslate2's own threads abort the process if they outlive the interpreter.
        atexit.register(self.stop)

    def release(self) -> bool:
        """Whether that was the last user."""
        with _engines_lock:
            self._users -= 1
            if not self._users:
                del _engines[self._name, self._folder]
            return not self._users

    def stop(self) -> None:
        atexit.unregister(self.stop)
        with self._lock:
            for job in self._jobs:
                job.outcome.cancel()
        self._lanes.shutdown(cancel_futures=True)
        self._generator = None

    def submit(self, job: _Job) -> Future[list[int]]:
        with self._lock:
            self._jobs = [*(other for other in self._jobs if not other.outcome.done()), job]
            self._waiting.append(job)
        # Each turn takes at least the oldest job, so one turn for each job leaves none behind.
        self._lanes.submit(self._turn)
        return job.outcome

    def _prepare(self) -> None:
        try:
            from jinja2 import TemplateError

            from evaluators.models.embedded.convert import prepare

            try:
                self.chat.set_result(_Chat(self._name, prepare(self._name, self._folder)))
            except (InputError, TemplateError) as error:
                self.chat.set_exception(self._failure(error))
            except EndpointError as error:
                self.chat.set_exception(error)
        finally:
            # An unforeseen error prints its own traceback, and must not leave the callers waiting.
            if not self.chat.done():
                self.chat.set_exception(self._failure("see the error above"))

    def _turn(self) -> None:
        if 0 < len(self._waiting) < BATCH_CALLS:
            time.sleep(GATHER_SECONDS)
        with self._lock:
            waiting = [job for job in self._waiting if not job.outcome.done()]
            batch = _next_batch(waiting) if waiting else []
            self._waiting = [job for job in waiting if job not in batch]
        cause: object = "it stopped without a reply"
        try:
            if batch:
                _generate(self._loaded(), batch)
        except (MemoryError, RuntimeError, ValueError) as error:
            cause = repr(error)
        finally:
            for job in batch:
                with suppress(InvalidStateError):
                    job.outcome.set_exception(self._failure(cause))

    def _loaded(self) -> Any:
        import ctranslate2

        with self._loading:
            if self._generator is None:
                self._generator = ctranslate2.Generator(
                    str(self.chat.result().folder),
                    compute_type="int8",
                    inter_threads=LANES,
                    intra_threads=_lane_threads(),
                )
            return self._generator

    def _failure(self, cause: object) -> EndpointError:
        return EndpointError(
            f'The embedded model "{self._name}" failed ({cause}). '
            f"Check the free memory, or delete {self._folder} to have it converted again."
        )


_engines: dict[tuple[str, Path], _Engine] = {}
_engines_lock = threading.Lock()


def _lane_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(max(cores // LANES, 1), 4)  # a container often reports more cores than it may use


def _next_batch(waiting: list[_Job]) -> list[_Job]:
    """The oldest job, so that none starves, and those of its temperature that are cheapest to run beside it."""
    oldest, *others = waiting
    batch = [oldest]
    peers = [job for job in others if job.temperature == oldest.temperature]
    for job in sorted(peers, key=lambda job: -_shared_length([oldest, job])):
        if len(batch) == BATCH_CALLS:
            break
        if _fits([*batch, job]):
            batch.append(job)
    return batch


def _fits(batch: list[_Job]) -> bool:
    lengths = [len(job.prompt) for job in batch]
    return (
        max(lengths) - min(lengths) <= LENGTH_SPREAD
        and sum(lengths) + sum(job.max_tokens for job in batch) <= BATCH_TOKENS
        and len(batch) * (min(lengths) - _shared_length(batch)) <= PREFILL_TOKENS
    )


def _shared_length(batch: list[_Job]) -> int:
    """How many tokens all prompts start with. Each keeps two of its own, or CTranslate2 echoes the longer prompts."""
    columns = zip(*(job.prompt[:-2] for job in batch), strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))


def _generate(generator: Any, batch: list[_Job]) -> None:
    """CTranslate2 seeds each of its threads from the operating system, so no two runs sample alike."""
    shared = _shared_length(batch) if len(batch) > 1 else 0
    temperature = batch[0].temperature
    generator.generate_batch(
        [job.prompt[shared:] for job in batch],
        static_prompt=batch[0].prompt[:shared] or None,
        cache_static_prompt=False,  # that cache never evicts, and every candidate brings a new prefix
        include_prompt_in_result=False,
        max_length=max(job.max_tokens for job in batch) + LENGTH_SPREAD,
        end_token=batch[0].end_ids,
        sampling_topk=0 if temperature else 1,
        sampling_temperature=temperature or 1,
        callback=lambda step: batch[step.batch_id].write(step.token_id),
    )

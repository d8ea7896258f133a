"""The queue of calls to one loaded model, which all its backends share."""

from __future__ import annotations

import atexit
import threading
import time
from collections import deque
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from directives.errors import InputError
from evaluators.models.backend import EndpointError
from evaluators.models.embedded.batches import (
    BATCH_CALLS,
    Batch,
    Job,
    Prefix,
    form_batch,
    starts_with,
)
from evaluators.models.embedded.chat import Chat
from evaluators.models.embedded.generator import KEPT_TOKENS, LANES, Generator

GATHER_SECONDS = 0.03
MIN_KEPT_TOKENS = 16
RECENT_CALLS = 256  # an opening is kept once two of so many calls have it
MAX_OVERTAKEN = 64  # batches


class Engine:
    """One loaded model and its queue. It belongs to no event loop."""

    @staticmethod
    def acquire(name: str, folder: Path) -> Engine:
        with _engines_lock:
            if (name, folder) not in _engines:
                _engines[name, folder] = Engine(name, folder)
            engine = _engines[name, folder]
            engine._users += 1
            return engine

    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self._folder = folder
        self._users = 0
        self._jobs: list[Job] = []
        self._lock = threading.Lock()
        self._waiting: list[Job] = []
        self._lanes = ThreadPoolExecutor(LANES, "beatblind-model")
        self._recent_openings: deque[int] = deque(maxlen=RECENT_CALLS)
        self._generator: Generator | None = None
        self.chat: Future[Chat] = Future()
        # Marked as running, so that one cancelled call does not cancel it for the others.
        self.chat.set_running_or_notify_cancel()
        # A daemon, because Ctrl-C should not wait for a download.
        # A conversion that dies leaves only a draft.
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
        if self._generator:
            self._generator.unload()

    def submit(self, job: Job) -> Future[list[int]]:
        with self._lock:
            self._jobs = [*(other for other in self._jobs if not other.outcome.done()), job]
            self._waiting.append(job)
            self._recent_openings.append(hash(job.opening))
        # Each turn takes at least one job, so one turn for each job leaves none behind.
        self._lanes.submit(self._turn)
        return job.outcome

    def _prepare(self) -> None:
        try:
            from jinja2 import TemplateError

            from evaluators.models.embedded.convert import prepare

            try:
                converted = prepare(self._name, self._folder)
                self._generator = Generator(converted)
                self.chat.set_result(Chat(self._name, converted))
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
        if (generator := self._generator) is None:
            return
        with self._lock:
            batch = self._take_batch(generator)
        if batch is None:
            return
        cause: object = "it stopped without a reply"
        try:
            generator.run(batch)
        except (MemoryError, RuntimeError, ValueError) as error:
            cause = repr(error)
        finally:
            for job in batch.jobs:
                with suppress(InvalidStateError):
                    job.outcome.set_exception(self._failure(cause))

    def _take_batch(self, generator: Generator) -> Batch | None:
        self._waiting = [job for job in self._waiting if not job.outcome.done()]
        if not self._waiting:
            return None
        first = self._next_job(generator)
        batch = form_batch(first, self._waiting, self._reusable(first, generator))
        for job in self._waiting[: self._waiting.index(first)]:
            job.overtaken += 1
        self._waiting = [job for job in self._waiting if job not in batch.jobs]
        return batch

    def _next_job(self, generator: Generator) -> Job:
        """Choose the job to run next, normally the oldest.

        Making room for its prefix evicts all kept prefixes, so jobs that use those go first for a
        while.
        """
        oldest = self._waiting[0]
        if oldest.overtaken >= MAX_OVERTAKEN or generator.has_room_for(
            self._reusable(oldest, generator)
        ):
            return oldest
        return next((job for job in self._waiting if job.opening in generator.kept), oldest)

    def _reusable(self, job: Job, generator: Generator) -> Prefix:
        """The prefix of a job's prompt to reuse.

        It is the longest kept one, or the job's own opening if that recurs and is much longer.
        """
        kept = max(
            (prefix for prefix in generator.kept if starts_with(job, prefix)), key=len, default=()
        )
        worth_room = len(kept) + MIN_KEPT_TOKENS <= len(job.opening) <= KEPT_TOKENS
        recurs = self._recent_openings.count(hash(job.opening)) > 1
        return job.opening if worth_room and recurs and starts_with(job, job.opening) else kept

    def _failure(self, cause: object) -> EndpointError:
        return EndpointError(
            f'The embedded model "{self._name}" failed ({cause}). '
            f"Check the free memory, or delete {self._folder} to have it converted again."
        )


_engines: dict[tuple[str, Path], Engine] = {}
_engines_lock = threading.Lock()

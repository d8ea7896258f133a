"""A CTranslate2 generator, and the prompt prefixes that it keeps, within a bound."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evaluators.models.embedded.batches import LENGTH_SPREAD, Batch, Prefix, are_twins

# Batches at once, on one copy of the weights. That is faster than one batch on all cores, above
# all under load.
LANES = 2
# Of all kept prefixes: 630 MB in a 360M model, which leaves a whole run under 3 GB.
KEPT_TOKENS = 2560


class Generator:
    """Generates replies with a CTranslate2 model.

    CTranslate2 never evicts a kept prefix. All go with the model, so the model is loaded again when
    they fill their room.

    That takes about as long as reading 130 tokens.
    """

    def __init__(self, folder: Path) -> None:
        self.kept: frozenset[Prefix] = frozenset()
        self._folder = folder
        self._model: Any = None
        self._admitting = threading.Lock()
        self._ended = threading.Condition()
        self._running = 0
        self._being_read: set[Prefix] = set()

    def has_room_for(self, prefix: Prefix) -> bool:
        return sum(map(len, self.kept | {prefix})) <= KEPT_TOKENS

    def run(self, batch: Batch) -> None:
        with self._admitted(batch.prefix if batch.kept else ()):
            _generate(self._model, batch)

    def unload(self) -> None:
        """Free the model. No batch may be running."""
        self._model = None
        self.kept = frozenset()
        # glibc holds freed memory for the thread that used it, and the next prefixes may be read by
        # another.
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)

    @contextmanager
    def _admitted(self, prefix: Prefix) -> Iterator[None]:
        with self._admitting, self._ended:
            # Or both lanes would read it.
            self._ended.wait_for(lambda: prefix not in self._being_read)
            if not self.has_room_for(prefix):
                self._ended.wait_for(lambda: not self._running)
                self.unload()
            if self._model is None:
                self._model = _load(self._folder)
            new = {prefix} - self.kept if prefix else set()
            self.kept |= new
            self._being_read |= new
            self._running += 1
        try:
            yield
        finally:
            with self._ended:
                self._being_read -= new
                self._running -= 1
                self._ended.notify_all()


def _load(folder: Path) -> Any:
    import ctranslate2

    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    threads = min(max(cores // LANES, 1), 4)  # a container often reports more cores than it may use
    return ctranslate2.Generator(
        str(folder), compute_type="int8", inter_threads=LANES, intra_threads=threads
    )


def _generate(model: Any, batch: Batch) -> None:
    """Generate a batch.

    CTranslate2 seeds each of its threads from the operating system, so no two runs sample alike.
    """
    jobs = batch.jobs
    temperature = batch.jobs[0].temperature
    # Equal prompts are read once.
    # Sampled, each job then takes a hypothesis; greedy, all take the same.
    read = jobs[:1] if are_twins(jobs) else jobs
    hypotheses = len(jobs) // len(read) if temperature else 1

    def write(step: Any) -> bool:
        takers = (
            jobs
            if len(read) * hypotheses == 1
            else [jobs[step.batch_id * hypotheses + step.hypothesis_id]]
        )
        over = [job.write(step.token_id) for job in takers]
        return all(over)

    model.generate_batch(
        [job.prompt[len(batch.prefix) :] for job in read],
        static_prompt=list(batch.prefix) or None,
        cache_static_prompt=batch.kept,
        include_prompt_in_result=False,
        num_hypotheses=hypotheses,
        max_length=max(job.max_tokens for job in jobs) + LENGTH_SPREAD,
        end_token=jobs[0].end_ids,
        sampling_topk=0 if temperature else 1,
        sampling_temperature=temperature or 1,
        callback=write,
    )

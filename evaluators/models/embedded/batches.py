"""Which waiting calls run together, and which of their tokens are read only once."""

from __future__ import annotations

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

BATCH_CALLS = 8  # 16 is no faster, since every step copies the batch's whole attention cache
# Prompts and replies together; each token holds a quarter of a megabyte in a 360M model.
# A kept prefix counts for every call, since each gets a copy of it.
BATCH_TOKENS = 1536
PREFILL_TOKENS = 384  # read in one step, which nothing can interrupt
LENGTH_SPREAD = 16  # a prompt's tokens beyond the shortest in its batch are read one step at a time
# Each such step also copies the prefix, so the spread times its length stays within this.
SPREAD_COPIES = 640
# Tokens that each prompt keeps outside the prefix, or CTranslate2 echoes the longer prompts.
OWN_TOKENS = 2
MANY_TWINS = 5  # so many equal prompts gain more from being read once than from a fuller batch

Prefix = tuple[str, ...]


@dataclass(eq=False)
class Job:
    """One reply to generate.

    `outcome` is never marked as running, so that it can be cancelled up to the last token.
    """

    prompt: list[str]
    temperature: float
    max_tokens: int
    end_ids: list[int]
    opening: Prefix = ()
    overtaken: int = 0  # by batches of younger jobs
    written: list[int] = field(default_factory=list)
    outcome: Future[list[int]] = field(default_factory=Future)

    def write(self, token: int) -> bool:
        """Take a generated token, and return whether the job is over.

        The job's caller hears at once, and can queue more work while the batch finishes.
        """
        if not self.outcome.done():
            self.written.append(token)
            if token in self.end_ids or len(self.written) >= self.max_tokens:
                with suppress(InvalidStateError):
                    self.outcome.set_result(self.written)
        return self.outcome.done()


@dataclass(frozen=True)
class Batch:
    """Jobs that are generated together.

    `prefix` is read once for all jobs, and if it is `kept`, for later batches too.
    """

    jobs: list[Job]
    prefix: Prefix
    kept: bool


def form_batch(first: Job, waiting: list[Job], reusable: Prefix) -> Batch:
    """Batch `first` with the jobs that are cheapest to run beside it.

    `reusable` is a start of its prompt that is worth keeping.
    """
    peers = [
        job
        for job in waiting
        if job is not first and job.temperature == first.temperature and starts_with(job, reusable)
    ]
    twins = [job for job in peers if job.prompt == first.prompt]

    def distance(job: Job) -> tuple[int, int]:
        # A few more shared tokens save less than unequal lengths cost.
        further = (_shared_length([first, job]) - len(reusable)) // LENGTH_SPREAD
        return -further, abs(len(job.prompt) - len(first.prompt))

    jobs = [first]
    for job in twins if 1 + len(twins) >= MANY_TWINS else sorted(peers, key=distance):
        if len(jobs) < BATCH_CALLS and _fits([*jobs, job], reusable):
            jobs.append(job)
    # Beyond a kept prefix, each distinct prompt reads for itself even what all share.
    shared = 0 if are_twins(jobs) else _shared_length(jobs)
    if len(jobs) * (shared - len(reusable)) > shared:
        return Batch(jobs, tuple(first.prompt[:shared]), kept=False)
    return Batch(jobs, reusable, kept=bool(reusable))


def starts_with(job: Job, prefix: Prefix) -> bool:
    return (
        len(prefix) + OWN_TOKENS <= len(job.prompt) and tuple(job.prompt[: len(prefix)]) == prefix
    )


def are_twins(jobs: list[Job]) -> bool:
    return all(job.prompt == jobs[0].prompt for job in jobs)


def _fits(jobs: list[Job], reusable: Prefix) -> bool:
    lengths = [len(job.prompt) for job in jobs]
    spread = max(lengths) - min(lengths)
    return (
        spread <= LENGTH_SPREAD
        and spread * len(reusable) <= SPREAD_COPIES
        and sum(lengths) + sum(job.max_tokens for job in jobs) <= BATCH_TOKENS
        and len(jobs) * (min(lengths) - _shared_length(jobs)) <= PREFILL_TOKENS
    )


def _shared_length(jobs: list[Job]) -> int:
    """How many tokens all prompts start with."""
    columns = zip(*(job.prompt[:-OWN_TOKENS] for job in jobs), strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))

"""How much of a recorded pool can be used without bias.

Where attempts stop at the first pass, the last one is right far more often than the others, and
hard tasks have the most. A vote over those, or any other order of them, would measure the stopping
rule and not the selector.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low

from directives.errors import InputError
from evaluators.measure.pool import Pool
from evaluators.measure.rollout import Rollout, Trial
from evaluators.strategies.selectors import stops
from optimize.commands.replay.corpus import Entry

Draws = dict[Trial, list[Rollout]]

# Blank replies are taken for padding if they come only at the end, and on this share of the tasks.
PADDED_SHARE = 0.1
# A right answer may well be given twice, so copies are taken for padding only after a late pass on
# this many tasks.
COPIED_TASKS = 10
_OVERRIDE = "if they were drawn whatever their outcome, add corpus.drawn=independent"


@dataclass(frozen=True)
class Usable:
    """The part of a pool that is free of bias.

    `limit` says why the pool has attempts beyond `full_depth`, if it has, and `left_out` counts
    tasks with too few.
    """

    pool: Pool
    limit: str = ""
    left_out: int = 0


def require_unsteered(entries: Sequence[Entry]) -> None:
    if any(
        entry.drawn == "steered" or any(attempt.steered for attempt in entry.attempts)
        for entry in entries
    ):
        raise InputError(
            f'The attempts of the arm "{entries[0].arm}" were steered, so they are not '
            "independent, and no selector "
            "or control can be made of them. Replay attempts that were each made from the task "
            "alone."
        )


def usable_pool(entries: Sequence[Entry], draws: Draws) -> Usable:
    """Find how much of the pool can be used.

    `draws` holds the attempts of `entries`, checked and graded.
    """
    said = {entry.drawn for entry in entries}
    longest = max(map(len, draws.values()))
    whole = median_low(map(len, draws.values()))
    if None in said:
        draws, limit = _infer_cut(entries, draws)
        full_depth = min(map(len, draws.values()))
    elif "cut" in said:
        full_depth = min(whole, *(entry.uncut for entry in entries if entry.drawn == "cut"))
        limit = "it was cut at the first pass" if full_depth < longest else ""
    else:
        full_depth, limit = whole, ""
    # A run that was stopped leaves some tasks short, whatever their outcome.
    enough = {trial: attempts for trial, attempts in draws.items() if len(attempts) >= full_depth}
    unpassed = [
        len(attempts)
        for attempts in enough.values()
        if not any(stops(draw.chosen, "check") for draw in attempts)
    ]
    depth = min(unpassed, default=max(map(len, enough.values())))
    pool = Pool(
        draws=enough,
        full_depth=full_depth,
        depth=depth if limit else full_depth,
        exchangeable=all(entry.exchangeable for entry in entries),
        keeps_best=all(entry.keeps_best for entry in entries),
    )
    return Usable(pool, limit, len(draws) - len(enough))


def _infer_cut(entries: Sequence[Entry], draws: Draws) -> tuple[Draws, str]:
    """The draws without their padding, and what limits them.

    Any score may be the one that stopped them.
    """
    recorded = {(entry.id, entry.repeat): entry.attempts for entry in entries}
    draws = _without_blank_padding(draws)
    scores: list[Callable[[Trial, int], float | None]] = [
        lambda trial, at: recorded[trial][at].check,
        lambda trial, at: recorded[trial][at].grade,
        lambda trial, at: draws[trial][at].chosen.score,
        lambda trial, at: draws[trial][at].score,
    ]
    for score in scores:
        passes = {
            trial: [at for at in range(len(attempts)) if score(trial, at) == 1]
            for trial, attempts in draws.items()
        }
        firsts = {trial: indices[0] for trial, indices in passes.items() if indices}
        if _ends_at(draws, firsts):
            cut = {
                trial: attempts[: firsts.get(trial, len(attempts)) + 1]
                for trial, attempts in draws.items()
            }
            return (
                cut,
                "it looks cut at the first pass, since no task has a new attempt after one "
                f"({_OVERRIDE})",
            )
    fewest, most = min(map(len, draws.values())), max(map(len, draws.values()))
    ragged = (
        f"it may have been cut at the first pass, since tasks have {fewest} to {most} attempts "
        f"({_OVERRIDE})"
    )
    return draws, ragged if fewest < most else ""


def _ends_at(draws: Draws, firsts: Mapping[Trial, int]) -> bool:
    longest = max(map(len, draws.values()))
    outputs = {
        trial: [draw.chosen.output for draw in draws[trial][at:]] for trial, at in firsts.items()
    }
    if any(len(set(replies)) > 1 for replies in outputs.values()):
        return False
    stopped = any(
        len(draws[trial]) < longest and len(replies) == 1 for trial, replies in outputs.items()
    )
    return (
        stopped
        or sum(firsts[trial] > 0 and len(replies) > 1 for trial, replies in outputs.items())
        >= COPIED_TASKS
    )


def _without_blank_padding(draws: Draws) -> Draws:
    filled = {
        trial: [draw for draw in attempts if draw.chosen.output.strip()] or attempts[:1]
        for trial, attempts in draws.items()
    }
    only_at_the_end = all(
        attempts == draws[trial][: len(attempts)] for trial, attempts in filled.items()
    )
    padded = sum(len(attempts) < len(draws[trial]) for trial, attempts in filled.items())
    return filled if only_at_the_end and padded >= PADDED_SHARE * len(draws) else draws

"""The plan of a look's rounds: how far each goes, and its share of alpha. Pure."""

from collections.abc import Sequence

from evaluators.measure.compare import Comparison

Round = tuple[int, int]  # the families seen by its end, and the repeats of each of their tasks

# Of alpha: for each of at most two early stops, and for the last round.
EARLY_SHARE = 0.04
LAST_SHARE = 0.92
MOST_REPEATS = 8
# From this many tasks, the rounds take a third of them each before any is repeated.
FEWEST_FOR_THIRDS = 301
SETTLED_NOISE = 0.1


def repeat_choices(tasks: int, most_trials: int) -> tuple[int, ...]:
    """The most repeats that a look at so many tasks may have, then the fewer a budget may leave."""
    if tasks >= FEWEST_FOR_THIRDS:
        return tuple(range(max(1, (most_trials - 1) // tasks), 0, -1))
    return tuple(repeats for repeats in (MOST_REPEATS, 4, 2, 1) if repeats * tasks <= most_trials)


def plan_rounds(tasks: int, families: int, repeats: int) -> tuple[Round, ...]:
    """Many tasks are taken a third at a time. Few are all taken at once, and then repeated."""
    if tasks >= FEWEST_FOR_THIRDS:
        early = [(families * third // 3, 1) for third in (1, 2) if families >= 3]
    else:
        early = [(families, fewer) for fewer in (2, 4) if fewer < repeats]
    return (*early, (families, repeats))


def retry_owners_of(rounds: Sequence[Round]) -> tuple[int, ...]:
    """For each repeat, the first of its round. A round's repeats share their controls' retries."""
    owners: tuple[int, ...] = ()
    for _, repeats in rounds:
        owners += (len(owners),) * (repeats - len(owners))
    return owners if len(owners) > 1 else ()


def is_steady(comparison: Comparison) -> bool:
    """Whether tasks differ so much more than replies do that more repeats would show nothing."""
    lift = comparison.lift
    variance = lift.spread**2 * lift.n / max(1, lift.n - 1)
    return (
        comparison.repeats > 1
        and comparison.noise is not None
        and comparison.noise <= SETTLED_NOISE * variance
    )


def share_of_alpha(rounds: Sequence[Round], *, last: bool) -> float:
    if len(rounds) < 2:
        return 1.0
    return LAST_SHARE if last else EARLY_SHARE

"""A look in rounds: how far each goes, its share of alpha, and when to stop. Pure."""

from collections.abc import Sequence

from evaluators.measure.compare import Comparison

Round = tuple[int, int]  # the families seen by its end, and the repeats of each of their tasks

EARLY_SHARE, LAST_SHARE = (
    0.04,
    0.92,
)  # of alpha: for each of at most two early stops, and for the last round
MOST_REPEATS = 8
# Repeats stop doubling at this many trials, and tasks that come near it alone are taken in thirds.
MOST_TRIALS = 1200
FEWEST_FOR_THIRDS = 301
# A margin is mostly smaller than the lifts that are sought, so it takes more trials to show.
MARGIN_TRIALS = 2400
SETTLED_NOISE = 0.1


def repeat_choices(tasks: int, *, margin: bool = False) -> tuple[int, ...]:
    """The most repeats that a look at so many tasks may have, and the fewer that a budget may leave it."""
    trials = MARGIN_TRIALS if margin else MOST_TRIALS
    if tasks >= FEWEST_FOR_THIRDS:
        return tuple(range(max(1, (trials - 1) // tasks), 0, -1))
    return tuple(repeats for repeats in (MOST_REPEATS, 4, 2, 1) if repeats * tasks <= trials)


def plan_rounds(tasks: int, families: int, repeats: int) -> tuple[Round, ...]:
    if tasks >= FEWEST_FOR_THIRDS:
        return (
            *((families * third // 3, 1) for third in (1, 2) if families >= 3),
            (families, repeats),
        )
    return (*((families, early) for early in (2, 4) if early < repeats), (families, repeats))


def leads_of(rounds: Sequence[Round]) -> tuple[int, ...]:
    """For each repeat, the first of its round. The repeats of one round share their controls' retries."""
    leads: tuple[int, ...] = ()
    for _, repeats in rounds:
        leads += (len(leads),) * (repeats - len(leads))
    return leads if len(leads) > 1 else ()


def is_steady(comparison: Comparison) -> bool:
    """Whether tasks differ so much more than replies do that further repeats would show nothing new."""
    lift = comparison.lift
    variance = lift.spread**2 * lift.n / max(1, lift.n - 1)
    return (
        comparison.repeats > 1
        and comparison.noise is not None
        and comparison.noise <= SETTLED_NOISE * variance
    )


def share_of_alpha(rounds: Sequence[Round], *, last: bool) -> float:
    return 1.0 if len(rounds) < 2 else LAST_SHARE if last else EARLY_SHARE

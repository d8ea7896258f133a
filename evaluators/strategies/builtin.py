"""The built-in strategies, and finding any strategy by its name."""

from functools import cache

from directives.errors import InputError, did_you_mean
from evaluators.scoring.functions import load_object
from evaluators.strategies.research import drivers  # noqa: F401 - importing it defines them
from evaluators.strategies.run import Run
from evaluators.strategies.selectors import Shot
from evaluators.strategies.strategy import DEFINED, Strategy, strategy


@strategy(uses=())
async def sample(run: Run) -> None:
    """Independent attempts."""
    while not run.done:
        await run.shot()


@strategy(uses=("refine",))
async def refine(run: Run) -> None:
    """Revise the last attempt each time, steered by the analyst if there is an analyst text."""
    last = await run.shot()
    while not run.done:
        last = await _revise(run, last)


@strategy(uses=("refine",))
async def restart(run: Run) -> None:
    """Each attempt starts afresh with the last one's feedback.

    A small model that is shown its own attempt mostly writes it again.
    """
    last = await run.shot()
    while not run.done:
        last = await run.shot(after=last, steer=await run.critique(last), restart=True)


@strategy(uses=("refine",))
async def adaptive_refine(run: Run) -> None:
    """Refine while that beats the best check score so far, and start afresh when it does not."""
    last = await run.shot()
    while not run.done:
        best = max(shot.score for shot in run.shots)
        last = await _revise(run, last)
        if last.score <= best:
            last = await run.shot()


@strategy(uses=("refine",))
async def sample_then_refine(run: Run) -> None:
    """Sample half of the attempts, then refine whichever leads."""
    for _ in range((run.k + 1) // 2):
        await run.shot()
    while not run.done:
        await _revise(run, run.best)


@strategy(uses=("lenses",))
async def diverse(run: Run) -> None:
    """A lens for each attempt, over the shared system text."""
    for number in range(run.k):
        await run.shot(lens=number)


@strategy(uses=("lenses", "refine"))
async def diverse_then_refine(run: Run) -> None:
    """Use a lens for each of half of the attempts, then refine whichever leads.

    It lets both surfaces evolve together.
    """
    for number in range((run.k + 1) // 2):
        await run.shot(lens=number)
    while not run.done:
        await _revise(run, run.best)


async def _revise(run: Run, shot: Shot) -> Shot:
    return await run.shot(after=shot, steer=await run.critique(shot))


def find_strategy(name: str, *, reread: bool = False) -> Strategy:
    """A built-in strategy, one that this process has defined, or `path.py:name`.

    A job rereads the file as it starts and never after, so that an edit cannot change a run that is
    under way.
    """
    if ":" in name:
        if reread:
            _load.cache_clear()
        return _load(name)
    if name not in DEFINED:
        raise InputError(
            f'strategy: there is no "{name}".{did_you_mean(name, DEFINED)} '
            f"Use one of {', '.join(DEFINED)}, import the module that defines it, or "
            "give path.py:name."
        )
    return DEFINED[name]


@cache
def _load(reference: str) -> Strategy:
    found = load_object(reference, "strategy")
    return found if isinstance(found, Strategy) else strategy(found)

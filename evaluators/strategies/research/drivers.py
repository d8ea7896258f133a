"""Research drivers: strategies that hand notes from one fresh conversation to the next.

The worker writes each round's whole answer itself. Joining answers here would score more for
nothing, and the controls, which can only pick one attempt, could not do the same.
"""

import re
from collections.abc import Iterable, Sequence
from copy import copy

from directives.compose import paragraphs
from evaluators.models.model import Draw, Model
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.citations import citations, sources_read, without_citations
from evaluators.strategies.research.briefs import MAX_CHARACTERS, vet
from evaluators.strategies.run import Run
from evaluators.strategies.selectors import Shot
from evaluators.strategies.strategy import strategy
from evaluators.workers.chat import ChatWorker
from evaluators.workers.research.environment import Research
from evaluators.workers.worker import Brief, Worker

DRIVERS = ("collect", "verify", "deepen", "brief")
NO_NOTES = "(No notes so far.)"
BRIEF_DRAFTS = 2
_ONE_ROUND = (
    "never got a second round, so nothing was learned about it. "
    "Raise k, or use a check that passes less."
)
_NO_BRIEF = (
    "never had a usable brief, so its attempts were plain ones. "
    "Read the analyst's drafts in the journal."
)


@strategy(uses=("refine",), if_idle=_ONE_ROUND)
async def collect(run: Run) -> None:
    """Each round is handed all that every round before it wrote."""
    last = await run.shot()
    while not run.done:
        last = await _round(
            run,
            last,
            paragraphs(*(shot.output for shot in run.shots if shot.attempt.status == "ok")),
        )


@strategy(uses=("refine",), if_idle=_ONE_ROUND)
async def verify(run: Run) -> None:
    """Have each round verify the lines of the best answer so far.

    It is handed each line once, without those that cite what was never read.
    """
    await run.shot()
    while not run.done:
        best = run.best
        await _round(run, best, _sifted(best.output, sources_read(best.attempt)))


@strategy(uses=("refine", "analyst"), if_idle=_ONE_ROUND)
async def deepen(run: Run) -> None:
    """Research further in each round, led by the analyst.

    The analyst lists the best answer's claims, those that lack a second source, and questions to
    follow up.
    """
    await run.shot()
    while not run.done:
        await _round(run, run.best, run.best.output)


@strategy(uses=("refine", "analyst"), if_idle=_NO_BRIEF)
async def brief(run: Run) -> None:
    """Start every attempt from a brief that the analyst researched and may mend once."""
    start = None
    earlier = None
    faults = ""
    for _ in range(BRIEF_DRAFTS):
        draft = await _investigate(run, earlier, faults)
        text = draft.output if draft.status == "ok" else ""
        vetted = vet(text, sources_read(draft), must_cite=draft.state is not None)
        start = Shot(_notes(vetted.text, vetted.sources)) if vetted.text else start
        if not vetted.faults:
            break
        earlier = _notes(text, sources_read(draft))
        faults = paragraphs(*vetted.faults, "Write the whole brief again without these faults.")
    while not run.done:
        await run.shot(after=start)


async def _investigate(run: Run, after: Attempt | None, steer: str) -> Attempt:
    """Let the analyst work on the task itself.

    It gets the worker's documents, and no tool that could change what is found.
    """

    async def research(analyst: Model, worker: Worker, draw: Draw) -> Attempt:
        researcher = ChatWorker(analyst)
        if isinstance(worker, ChatWorker) and isinstance(worker.environment, Research):
            researcher = copy(worker)
            researcher.model = analyst
        texts = {
            "system": paragraphs(run.texts["analyst"], f"Keep to {MAX_CHARACTERS:,} characters.")
        }
        orders = Brief(texts, draw, analyst.config.temperature or 0.0, after=after, steer=steer)
        return await researcher.attempt(run.task, orders)

    return await run._consult(research)


async def _round(run: Run, basis: Shot, notes: str) -> Shot:
    steer = await run.critique(basis)
    return await run.shot(
        after=Shot(_notes(notes, sources_read(basis.attempt)), basis.check), steer=steer
    )


def _notes(text: str, read: Iterable[str]) -> Attempt:
    """An attempt without its tool calls, whose results would be paid for again in every turn."""
    return Attempt(text.strip() or NO_NOTES, state={"read": list(read)})


def _sifted(text: str, read: Sequence[str]) -> str:
    """The same words under another citation are a second source, and no duplicate."""
    lines: dict[object, str] = {}
    for line in text.splitlines():
        cited = citations(line, read)
        unnumbered = re.sub(r"^\s*\d+[.)]\s", "", without_citations(line))
        if not cited.unread:
            lines.setdefault(
                (*re.findall(r"\w+", unnumbered.casefold()), frozenset(cited.sound)), line
            )
    return "\n".join(lines.values())

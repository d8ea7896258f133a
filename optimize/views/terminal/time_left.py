"""How far a run has come, and how long its present stage will take at the pace measured so far.

The plan is no guide to the test: it counts every attempt and every round, and most runs need few.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from evaluators.measure.rollout import Rollout, Trial
from optimize.search.config import PURPOSE
from optimize.state.events import TEACHER, Look, Plan
from optimize.state.record import Record
from optimize.views.text import duration

FEWEST_SECONDS = 2  # on which to judge a pace


@dataclass(frozen=True)
class Stage:
    """Progress of `done` of `total` steps: calls in a search, and trials in a test.

    `ending` takes a duration.
    """

    name: str
    done: int = 0
    total: int = 0
    ending: str = ""


class TimeLeft:
    def __init__(self, record: Record, plan: Plan) -> None:
        self._record = record
        self._plan = plan
        self._look: Look | None = None
        self._trials: set[Trial] = set()
        # For each stage: when it was first seen, and how far it was then.
        self._starts: dict[str, tuple[float, int]] = {}
        self._is_searching = "search" in plan.parts and not record.look

    def end_search(self) -> None:
        self._is_searching = False

    def count(self, rollouts: Iterable[Rollout]) -> None:
        """Take in rollouts. The arms of a look take turns, so its trials measure all of them."""
        look = self._record.look
        if look is None:
            return
        if look is not self._look:
            self._look, self._trials, rollouts = look, set(), self._record.rollouts.values()
        self._trials |= {rollout.trial for rollout in rollouts if rollout.purpose == look.purpose}

    @property
    def stage(self) -> Stage:
        if self._record.look:
            self.count(())
            return _round_of(self._record.look, len(self._trials))
        if not self._is_searching:
            return Stage("gate")
        if TEACHER in self._plan.parts and not self._record.taught:
            asked = len(self._record.accounts.asked[TEACHER])
            rows = self._plan.parts[TEACHER].calls
            return Stage(TEACHER, asked, round(rows), "about {} left, then the search")
        asked = len(self._record.accounts.asked[PURPOSE])
        cap = self._plan.parts["search"].calls
        then = ", then the test" if "gate" in self._plan.parts else ""
        return Stage("search", asked, round(cap), f"up to about {{}} left{then}")

    def words(self, now: float) -> str:
        """Empty until there is a pace to go by."""
        stage = self.stage
        if not stage.total:  # a rehearsal, whose time must not count toward the test's pace
            return ""
        began, done_before = self._starts.setdefault(stage.name, (now, stage.done))
        if not done_before < stage.done < stage.total or now - began <= FEWEST_SECONDS:
            return ""
        pace = (now - began) / (stage.done - done_before)
        return stage.ending.format(duration(pace * (stage.total - stage.done)))


def _round_of(look: Look, done: int) -> Stage:
    """The round that is under way once `done` trials have been run."""
    rounds = look.rounds or ((1, look.repeats),)
    all_families = rounds[-1][0]
    ends = [len(look.tasks) * families // all_families * repeats for families, repeats in rounds]
    number = next((number for number, end in enumerate(ends, 1) if done < end), len(ends))
    ending = "about {} left"
    if number < len(ends):
        ending += f" in round {number} of {len(ends)}, after which the test may end"
    return Stage("gate", done, ends[number - 1], ending)

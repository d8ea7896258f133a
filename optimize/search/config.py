"""Settings of the search, and all that it is given to work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import Field, PositiveInt

from evaluators.measure.engine import Engine
from evaluators.models.accounts import Amount
from evaluators.models.meter import Meter
from evaluators.models.model import Model
from evaluators.settings import Settings
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example
from evaluators.workers.config import Code
from optimize.state.journal import Journal

PURPOSE = "search"


class SearchConfig(Settings):
    max_calls: int = Field(2000, ge=20)  # distinct requests: reflection, held-out controls and cache hits included
    batch: PositiveInt = 8  # held-out tasks measured at a time
    failures: PositiveInt = 2  # failing traces shown in one reflection
    max_chars: PositiveInt | None = None  # of one text; default: 2,000, or 1.5 times the longest seed if that is more
    patience: PositiveInt | None = None  # stop after this many calls with no held-out gain
    proposer: Code = None  # writes the texts in place of the reflector: path.py:name, or the object itself

    @property
    def first_batch(self) -> int:
        """A child's estimate leans on its parent's, so it starts with half a batch."""
        return (self.batch + 1) // 2


@dataclass(frozen=True)
class Seed:
    source: str
    texts: dict[str, str]


@dataclass(frozen=True)
class Problem:
    """It holds no test task. Candidates are `template` with other texts; the controls run `base`.

    `gate_cost` gives the budget to keep back, from the cost of a finalist's rollout and of a blind attempt.
    """

    config: SearchConfig
    template: Arm
    base: Arm
    seeds: Sequence[Seed]
    fixed: Sequence[str]
    train: Sequence[Example]
    heldout: Sequence[Example]
    reflector: Model | None
    engine: Engine
    meter: Meter
    journal: Journal
    gate_cost: Callable[[Amount, Amount], Amount]
    max_attempts: int
    concurrency: int
    seed: int

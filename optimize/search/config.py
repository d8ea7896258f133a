"""Settings of the search, and all that it is given to work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pydantic import Field, PositiveInt, field_validator

from directives.surfaces import kind_of
from evaluators.measure.engine import Engine
from evaluators.measure.judging.judges import Grading
from evaluators.measure.rollout import Rollout
from evaluators.models.accounts import Amount
from evaluators.models.meter import Meter
from evaluators.models.model import Model
from evaluators.scoring.graders import FileText
from evaluators.settings import Settings
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example
from evaluators.workers.config import Code
from optimize.search.candidate import Candidate
from optimize.search.length import LengthPrice
from optimize.search.objective.protocol import Objective
from optimize.search.reflection.template import check_template
from optimize.state.journal import Journal

PURPOSE = "search"
ENOUGH_TO_LEAD = 24
DEFAULT_EXAMPLE_BYTES = 12_000


class SearchConfig(Settings):
    # Distinct requests: reflection, held-out controls and cache hits included.
    max_calls: int = Field(2000, ge=20)
    batch: PositiveInt = 8  # held-out tasks measured at a time
    failures: PositiveInt = 2  # failures shown in full in one reflection
    # Of one text. Default: 6,000, or 1.5 times the longest seed if that is more.
    max_chars: PositiveInt | None = None
    patience: PositiveInt | None = None  # stop after this many calls with no held-out gain
    # Writes the texts in place of the reflector: path.py:name, or the object itself.
    proposer: Code = None
    goal: FileText | None = None  # tells the reflector what the job is, and what it must respect
    reflection: FileText | None = None  # a template of the reflector's request
    max_examples: PositiveInt = 48

    @field_validator("reflection")
    @classmethod
    def _known_sections(cls, template: FileText | None) -> FileText | None:
        if template:
            check_template(template.text)
        return template

    @property
    def example_bytes(self) -> int:
        return self.max_chars or DEFAULT_EXAMPLE_BYTES


@dataclass(frozen=True)
class Seed:
    source: str
    texts: dict[str, str]
    strategy: str | None = None  # if it is not the template's


@dataclass(frozen=True, kw_only=True)
class Problem:
    """All that a search is given to work with.

    It holds no test task. `template` is the arm that every candidate copies, with other texts, and
    `base` the arm that the controls run. `fixed` are passages that no rewrite may change.

    `gate_cost` gives the budget to keep back, from the cost of a finalist's rollout and of a blind
    attempt. `in_use` gives what is deployed, for an objective that compares with it.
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
    grading: Grading
    objective: Objective
    in_use: Callable[[], Arm]
    test_tasks: int  # how many there are
    length: LengthPrice = field(default_factory=LengthPrice)

    async def measure_heldout(self, arm: Arm) -> Sequence[Rollout]:
        (rollouts,) = await self.engine.evaluate([arm], self.heldout, PURPOSE)
        return rollouts

    @property
    def enough_to_lead(self) -> int:
        """The held-out tasks that a candidate needs before it leads, or a child is bred from."""
        return min(len(self.heldout), ENOUGH_TO_LEAD)

    def overlong(self, candidate: Candidate) -> list[str]:
        """The evolving texts over `search.max_chars`, which only a seed can bring in."""
        limit = self.config.max_chars
        evolved = candidate.arm.directive.evolved
        return [
            key
            for key, text in evolved.items()
            if limit and len(text) > limit and kind_of(key).is_written
        ]

    def is_fit(self, candidate: Candidate) -> bool:
        """Whether it is as short and as cheap as was asked."""
        return not self.overlong(candidate) and self.objective.is_cheap_enough(candidate)

    def may_win(self, candidate: Candidate) -> bool:
        """Whether it may be the finalist.

        The arm that a finalist must beat is left out, since its lead could only be noise.
        """
        return self.is_fit(candidate) and candidate.arm.id != self.objective.opponent.id

"""What a journal records, beside calls and rollouts.

These events are stored, so a field may be added only with a default.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from directives.digest import digest
from directives.directive import Directive
from evaluators.measure.compare import Comparison
from evaluators.measure.rollout import Rollout
from evaluators.models.accounts import Amount, CallEvent
from evaluators.models.listings import Listing
from optimize.state.ballot import Ballot
from optimize.state.findings import Findings

Verdict = Literal["promoted", "proven", "not_proven", "inconclusive", "ungated", "awaiting_labels"]
PASSED = ("promoted", "proven")
TEACHER = "teacher"  # its role, the purpose of its calls, and its part of a plan
Origin = Literal[
    "seed",
    "rewrite",
    "add",
    "distil",
    "drop",
    "swap",
    "reorder",
    "merge",
    "shorten",
    "lower",
    "prune",
]
Limits = Mapping[str, float | None]  # each cap by its config key


@dataclass(frozen=True)
class Started:
    """The start of a run, written once for each `out`.

    `identity` holds all that may not change on a resume, each part by its name.
    """

    id: str
    identity: Mapping[str, Any]
    splits: Mapping[str, list[str]]
    digests: Mapping[str, str]
    base: Directive
    template: Directive  # every candidate, but for its texts


@dataclass(frozen=True)
class Plan:
    """Estimates made before any call.

    `detectable_lift` is at 80% power, and None when no gate is planned.
    """

    sizes: Mapping[str, int]
    parts: Mapping[str, Amount]
    priced: bool
    families: int = 0
    look: int = 0
    alpha: float = 0.0
    detectable_lift: float | None = None
    notes: tuple[str, ...] = ()
    basis: str = ""  # what the estimates rest on
    repeats: int = 1  # the most that the look will have, in this many `rounds`
    rounds: int = 1
    goal: str = "better"
    # The least and the most that should be used, as multiples of the estimate; and budget.usd.
    spread: tuple[float, float] | None = None
    most_usd: float | None = None
    labels: int = 0  # the most that a person will be asked for
    # One task with its key, which a journal must not hold.
    reading: Annotated[tuple[str, ...], Field(exclude=True)] = field(default=(), compare=False)


@dataclass(frozen=True)
class Opened:
    """Once for each process that works on the run."""

    config: Mapping[str, Any]
    plan: Plan
    code_version: str
    listings: Mapping[str, Listing] = field(default_factory=dict)  # by each model's identity


@dataclass(frozen=True)
class Tracked:
    run_id: str
    experiment_id: str
    uri: str


@dataclass(frozen=True)
class Noted:
    text: str


@dataclass(frozen=True)
class Taught:
    """The teacher's keys by task id, empty where it gave none. No key of the user's is stored."""

    keys: Mapping[str, str]


@dataclass(frozen=True)
class Proposed:
    """A proposed text, which becomes a candidate once admitted.

    `shown` lists the train tasks that the reflector saw for it.
    """

    id: str
    parents: tuple[str, ...]
    texts: Mapping[str, str]
    origin: Origin
    arm: str
    shown: tuple[str, ...] = ()
    source: str = ""  # of a seed: base, a starter's name or a file
    k: int | None = None  # if it is lower than the template's
    strategy: str | None = None  # if it is not the template's

    def directive(self, template: Directive) -> Directive:
        strategy = self.strategy or template.strategy
        return replace(template, texts=self.texts, k=self.k or template.k, strategy=strategy)


@dataclass(frozen=True)
class Admitted:
    id: str


@dataclass(frozen=True)
class Refused:
    id: str
    parents: tuple[str, ...]
    kind: str
    reason: str
    text: str = ""


@dataclass(frozen=True)
class Led:
    """A new leader, with its mean on the `n` held-out tasks that it has had so far."""

    id: str
    score: float
    n: int
    spend: Amount


@dataclass(frozen=True)
class Standing:
    """A candidate on the held-out split. `heldout` is None if it was never scored there."""

    heldout: Comparison | None
    complete: bool
    tokens: float | None
    usd: float | None
    seconds: tuple[float, float]  # median and 95th percentile


@dataclass(frozen=True)
class Searched:
    """The end of a search.

    `best` is the finalist if it `leads` its strongest control. `bound_by` names the cap that ended
    the search.
    """

    standings: Mapping[str, Standing]
    best: str
    leads: bool
    reason: str
    limits: Limits
    bound_by: str = ""
    blind_cost: Amount = field(default_factory=Amount)
    best_cost: Amount = field(default_factory=Amount)


@dataclass(frozen=True)
class Look:
    """One opening of the test split.

    It freezes the finalist, the incumbent, the tasks (by hash) and the bar.

    Each of its `rounds` is a number of families and of repeats. A look that is stored without
    rounds ends under the rule that it began with.
    """

    id: str
    number: int
    alpha: float
    finalist: Directive
    incumbent: Directive | None
    tasks: tuple[str, ...]
    min_lift: float
    max_attempts: int
    repeats: int
    opened_at: str
    # The promoted version, which must be beaten even if `current=` names another.
    in_use: Directive | None = None
    of_study: bool = False
    rounds: tuple[tuple[int, int], ...] = ()
    auto: bool = False  # its rounds were not set by a number in gate.repeats
    model: str = ""
    after: int | None = None  # the newest version when it opened, or 0
    rows: Mapping[str, str] = field(default_factory=dict)  # see `ledger.row_marks`
    margin: float | None = None  # with `min_saving`, under gate.goal=cheaper
    min_saving: float = 0.0
    base: Mapping[str, str] | None = None  # the texts of its controls
    labels: int = 0  # the most that a person is asked for, if their labels decide

    @property
    def purpose(self) -> str:
        """The part of each reply's cache key that makes every look draw fresh replies."""
        if not self.of_study:
            return f"look/{self.id}" if self.rounds else "look"
        # An amendment that changes no arm must not get a second throw of the dice.
        arms = self.base, self.finalist.fingerprint, self.incumbent and self.incumbent.fingerprint
        return f"study/{digest(arms)[:16]}" if self.rounds else "study"


@dataclass(frozen=True)
class Decision:
    """The gate's decision.

    `look` is 0 while the test is sealed. A decision that is not `final` can be changed by resuming.
    """

    verdict: Verdict
    reason: str
    next_step: str
    final: bool = True
    look: int = 0
    alpha: float = 0.0
    comparison: Comparison | None = None
    version: int | None = None
    # Of a text that passed, for its evidence.
    provenance: Mapping[str, Any] = field(default_factory=dict)
    follow_up: str = ""  # which command is the next step; see `cli.follow_up`
    outcome: str = ""  # of an audit, whose verdict is `ungated`


@dataclass(frozen=True)
class Decided:
    decision: Decision
    limits: Limits


Event = (
    Started
    | Opened
    | Tracked
    | Noted
    | Taught
    | CallEvent
    | Rollout
    | Proposed
    | Admitted
    | Refused
    | Led
    | Searched
    | Look
    | Ballot
    | Decided
    | Findings
)

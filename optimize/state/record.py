"""The state of a run: the fold of its journal."""

from collections import Counter

from evaluators.measure.engine import RolloutKey, key_of
from evaluators.measure.rollout import Rollout
from evaluators.models.accounts import Accounts, Answered, Released, Reserved, Reused
from optimize.state.ballot import Ballot
from optimize.state.events import (
    Admitted,
    Decided,
    Decision,
    Event,
    Led,
    Limits,
    Look,
    Noted,
    Opened,
    Proposed,
    Refused,
    Searched,
    Started,
    Taught,
    Tracked,
)
from optimize.state.findings import Findings


class Record:
    def __init__(self) -> None:
        self.started: Started | None = None
        self.opened: Opened | None = None
        self.tracked: Tracked | None = None
        self.notes: list[str] = []
        self.taught: dict[str, str] = {}
        self.accounts = Accounts()
        self.rollouts: dict[RolloutKey, Rollout] = {}
        # Kept even when a resume makes the rollout after all.
        self.outages: Counter[RolloutKey] = Counter()
        self.pending: dict[str, Proposed] = {}
        self.candidates: dict[str, Proposed] = {}
        self.refusals: list[Refused] = []
        self.leaders: list[Led] = []
        self.searched: Searched | None = None
        self.look: Look | None = None
        self.ballot: Ballot | None = None
        self.decision: Decision | None = None
        self.findings: Findings | None = None
        self.limits: Limits = {}  # those under which the search or the gate last ended

    @property
    def proposals(self) -> list[Proposed]:
        """The candidates, and then those that have not been admitted yet."""
        return [*self.candidates.values(), *self.pending.values()]

    @property
    def look_is_open(self) -> bool:
        return self.look is not None and not (self.decision and self.decision.final)

    @property
    def model_labelled(self) -> int:
        """How many keys a teacher wrote."""
        return sum(map(bool, self.taught.values()))

    def apply(self, event: Event) -> None:
        match event:
            case Reserved() | Answered() | Released() | Reused():
                self.accounts.apply(event)
            case Rollout():
                self.rollouts[key_of(event)] = event
                if event.lost:
                    self.outages[key_of(event)] += 1
            case Started():
                self.started = event
            case Opened():
                self.opened = event
            case Tracked():
                self.tracked = event
            case Noted():
                self.notes.append(event.text)
            case Taught():
                self.taught |= event.keys
            case Proposed():
                self.pending[event.id] = event
            case Admitted():
                self.candidates[event.id] = self.pending.pop(event.id)
            case Refused():
                self.pending.pop(event.id, None)
                self.refusals.append(event)
            case Led():
                self.leaders.append(event)
            case Searched():
                self.searched = event
                self.limits = event.limits
                self.look = None
                self.decision = None
            case Look():
                self.look = event
                self.decision = None
            case Ballot():
                self.ballot = event
            case Decided():
                self.decision = event.decision
                self.limits = event.limits
            case Findings():
                self.findings = event

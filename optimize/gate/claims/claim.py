"""What all claims share: how figures become a decision, and when a look may stop early."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from evaluators.measure.class_metrics import METRIC_NAMES
from evaluators.measure.compare import Comparison
from evaluators.strategies.arm import Arm
from evaluators.strategies.strategy import idle_warning
from optimize.gate.config import GateConfig
from optimize.gate.contest import Contest
from optimize.gate.cost import ContestCost
from optimize.gate.evidence import MAX_LOST_SHARE, doubt_of_a_pass, outage
from optimize.gate.opponents import Opponent
from optimize.gate.protect import VETO_ALPHA, Protected
from optimize.gate.schedule import EARLY_SHARE, repeat_choices
from optimize.gate.vetoes import watched_changes, with_vetoes
from optimize.gate.wording import both_models, how_long, who_decided
from optimize.state.events import Decision, Look


@dataclass(frozen=True)
class Forecast:
    """The smallest lift, or margin, that a look would usually prove. `warning` may be empty."""

    detectable: float
    warning: str = ""


class Claim(ABC):
    """What a look or an audit sets out to show. It names its arms, and decides on the figures."""

    contest: type[Contest]  # which arms it needs, and how they are compared
    cost: type[ContestCost]
    most_trials: int  # tasks times repeats, under gate.repeats=auto

    @abstractmethod
    def with_thresholds(self, look: Look, config: GateConfig) -> Look:
        """The look with the lift, or the margin and the saving, that this claim must reach."""

    def decide(self, comparison: Comparison | None, look: Look, protected: Protected) -> Decision:
        """Decide as if the look ended here. `look` has the tasks run so far, and the round's alpha.

        The verdict `promoted` means only that the text passed. `closing` promotes it.
        """
        tasks_run = len(look.tasks)
        if comparison is None:
            decision = outage(tasks_run, tasks_run)
        elif comparison.lost > MAX_LOST_SHARE * tasks_run:
            decision = outage(comparison.lost, tasks_run)
        else:
            decision = self._weigh(comparison, look, protected)
        sentences = [decision.reason, *(_circumstances(comparison, look) if comparison else ())]
        return replace(
            decision,
            reason=" ".join(filter(None, sentences)),
            look=look.number,
            alpha=look.alpha,
            comparison=comparison,
        )

    @abstractmethod
    def is_settled(self, decision: Decision, look: Look, *, saw_protected: bool) -> bool:
        """Whether to stop before the last round. `saw_protected` is whether all of those ran."""

    @abstractmethod
    def holds(self, decision: Decision, look: Look) -> bool:
        """Whether the decision shows all that was asked."""

    @abstractmethod
    def is_hopeless(self, at_best: Decision) -> bool:
        """Whether no labels could help, given the decision on the most favourable ones."""

    def repeat_choices(self, config: GateConfig, tasks: int) -> tuple[int, ...]:
        """The multiples of the fixed repeats that a look may have, the most first."""
        return repeat_choices(tasks, self.most_trials) if config.repeats == "auto" else (1,)

    @abstractmethod
    def _weigh(self, comparison: Comparison, look: Look, protected: Protected) -> Decision:
        """Decide on a comparison from which outages took few enough tasks."""


class GateClaim(Claim):
    """A claim that promotes a text."""

    @abstractmethod
    def forecast(self, config: GateConfig, families: int, alpha: float, repeats: int) -> Forecast:
        """What a look of that size could show, before any call."""

    @abstractmethod
    def cannot_replace(self, base: Arm, opponents: Sequence[Opponent]) -> list[Opponent]:
        """The texts that a finalist must differ from, or the look is not worth taking."""

    @abstractmethod
    def needs_rehearsal(self, opponents: Sequence[Opponent]) -> bool:
        """Whether to meet the opponents on held-out tasks before a look is spent."""

    @abstractmethod
    def lost_rehearsal(self, comparison: Comparison, look: Look) -> str:
        """Why the test stays sealed after these held-out figures. Empty if it does not."""

    def is_settled(self, decision: Decision, look: Look, *, saw_protected: bool) -> bool:
        comparison = decision.comparison
        if comparison is None or not decision.final:
            return True
        watched = watched_changes(comparison, look.margin or 0.0)
        if decision.verdict == "promoted":
            # Harm to a slice takes more attempts to show than a gain over all tasks does.
            nothing_fell = all(change.p_harm == 1 for change in watched)
            return saw_protected and nothing_fell
        if decision.verdict == "inconclusive":
            return saw_protected
        # An early veto needs far more, or each round would be another chance of a false one.
        clear_harm = EARLY_SHARE * VETO_ALPHA / max(1, len(watched))
        return self._trails(comparison, look) or any(
            change.p_harm <= clear_harm for change in watched
        )

    def holds(self, decision: Decision, look: Look) -> bool:
        return decision.verdict == "promoted"

    def is_hopeless(self, at_best: Decision) -> bool:
        return at_best.verdict != "promoted"

    def _weigh(self, comparison: Comparison, look: Look, protected: Protected) -> Decision:
        """A text passes if there is evidence, its means pass, and nothing vetoes it."""
        if doubt := self._lacks_evidence(comparison, look):
            return doubt
        decision = self._weigh_means(comparison, look)
        margin = look.margin or 0.0
        if decision.verdict == "promoted" and (doubt := doubt_of_a_pass(comparison, margin)):
            return doubt
        return with_vetoes(decision, comparison, protected, margin)

    @abstractmethod
    def _lacks_evidence(self, comparison: Comparison, look: Look) -> Decision | None:
        """An inconclusive decision, if these figures could not tell a good text from a bad."""

    @abstractmethod
    def _weigh_means(self, comparison: Comparison, look: Look) -> Decision:
        """Decide on the means over all tasks, before any veto."""

    @abstractmethod
    def _trails(self, comparison: Comparison, look: Look) -> bool:
        """Whether the figures so far fall short of the claim, even if taken at face value."""


def _circumstances(comparison: Comparison, look: Look) -> list[str]:
    strategy = look.finalist.strategy
    warning = "" if comparison.steered else idle_warning(strategy)
    return [
        f"Scores are {METRIC_NAMES[comparison.metric]}." if comparison.metric else "",
        who_decided(comparison.labelled),
        how_long(comparison.lengths),
        both_models(comparison, look),
        f"The driver {strategy} {warning}" if warning else "",
    ]

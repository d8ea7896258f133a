"""The tasks that the best text won and lost, each with the two replies that were scored."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from directives.directive import Selector
from evaluators.measure.compare import INCUMBENT, VOTE, Control, Pairing
from evaluators.measure.rollout import Rollout, Trial, kept
from evaluators.measure.statistics import ZERO
from optimize.state.names import control_name
from optimize.state.record import Record
from optimize.views.account import Account
from optimize.views.pairings import heldout_pairing, look_pairing, reproduces

MOST_QUOTED = 25  # of those won, and of those lost


class Bout(NamedTuple):
    """One trial: the text's rollout, the opponent's score, and the rollouts behind that score."""

    rollout: Rollout
    opponent_score: float
    opponent_picks: Sequence[Rollout]


@dataclass(frozen=True)
class Duel:
    """The scores are means over all replies to a task, and the two rollouts show the gap best."""

    task: str
    score: float
    opponent_score: float
    rollout: Rollout
    opponent_rollout: Rollout

    @property
    def gap(self) -> float:
        return self.score - self.opponent_score


@dataclass(frozen=True)
class Duels:
    """The widest gaps come first."""

    opponent: str
    won: Sequence[Duel]
    lost: Sequence[Duel]
    level: int

    @property
    def quoted_tasks(self) -> set[str]:
        return {duel.task for duel in (*self.won[:MOST_QUOTED], *self.lost[:MOST_QUOTED])}


def duels_of(record: Record, account: Account) -> Duels | None:
    """Against the strongest control, or what is in use. None if the journal lacks their replies."""
    if account.scoreboard is None or not account.scoreboard.has_scores:
        return None
    comparison = account.scoreboard.comparison
    pairing = look_pairing(record) if account.split == "test" else heldout_pairing(record)
    strongest = comparison.controls[comparison.strongest]
    is_rebuilt = pairing and reproduces(pairing, comparison, comparison.strongest)
    # On held-out tasks the controls run the base prompt, even if something else is in use.
    leaves_out_in_use = account.split == "heldout" and account.scoreboard.before.control is None
    if pairing and is_rebuilt and not leaves_out_in_use:
        bouts = _bouts(pairing, comparison.strongest, strongest)
        return _duels(control_name(comparison.strongest, strongest), bouts)
    if not account.replies:
        return None
    return _duels(
        account.scoreboard.before.name,
        (Bout(new, old.score, [old]) for new, old in account.replies),
    )


def _bouts(pairing: Pairing, key: str, control: Control) -> Iterable[Bout]:
    """A fractional k mixes the numbers of attempts on either side of it, so both are drawn on."""
    ladder = pairing.ladder(key, odd=control.odd)
    steps = range(ladder.lowest, ladder.highest + 1, ladder.step)
    attempts = [k for k in steps if abs(k - control.k) < ladder.step]
    selector: Selector = "check_vote" if key == VOTE else pairing.directive.selector
    incumbent = {
        (k, rollout.trial): rollout
        for k, rollouts in (pairing.incumbent or {}).items()
        for rollout in kept(rollouts)
    }

    def picks(trial: Trial, k: int) -> list[Rollout]:
        if key == INCUMBENT:
            return [incumbent[k, trial]]
        return pairing.pool.picks(trial, selector, k)

    scores = pairing.scores(key, control.k, odd=control.odd)
    for rollout, score in zip(pairing.paired, scores, strict=True):
        yield Bout(rollout, score, [pick for k in attempts for pick in picks(rollout.trial, k)])


def _duels(opponent: str, bouts: Iterable[Bout]) -> Duels:
    by_task: defaultdict[str, list[Bout]] = defaultdict(list)
    for bout in bouts:
        by_task[bout.rollout.task].append(bout)
    duels = sorted(map(_duel, by_task.values()), key=lambda duel: (-abs(duel.gap), duel.task))
    won = [duel for duel in duels if duel.gap > ZERO]
    lost = [duel for duel in duels if duel.gap < -ZERO]
    return Duels(opponent, won, lost, len(duels) - len(won) - len(lost))


def _duel(bouts: Sequence[Bout]) -> Duel:
    bouts = sorted(bouts, key=lambda bout: bout.rollout.trial)
    score = fmean(bout.rollout.score for bout in bouts)
    opponent_score = fmean(bout.opponent_score for bout in bouts)
    rollout, opponent_rollout = max(
        ((bout.rollout, pick) for bout in bouts for pick in bout.opponent_picks),
        key=lambda pair: (pair[0].score - pair[1].score) * (score - opponent_score),
    )
    return Duel(rollout.task, score, opponent_score, rollout, opponent_rollout)

"""The candidates of a run at any moment, ended or not, as `result.json` would list them."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from evaluators.measure.class_metrics import row_scores
from evaluators.measure.compare import by_family
from evaluators.measure.rollout import Rollout, kept
from evaluators.measure.statistics import bootstrap
from evaluators.models.usage import total
from optimize.search.config import PURPOSE
from optimize.state.events import Proposed
from optimize.state.record import Record
from optimize.views.account import best_so_far
from optimize.views.pairings import arms_of
from optimize.views.result import candidate_figures

SAMPLED_AT_EACH_END = 3
_ORIGINS = {
    "add": "addition to",
    "swap": "swap in",
    "drop": "cut from",
    "reorder": "reordering of",
    "prune": "pruning of",
    "distil": "digest of",
}


def ranked_candidates(record: Record) -> list[dict[str, Any]]:
    """The best, then those that finished the held-out set, then the rest; each group by score."""
    assert record.opened
    standings = record.searched.standings if record.searched else {}
    best = best_so_far(record)
    unranked = record.candidates.keys() - standings.keys()
    arms = arms_of(record, PURPOSE, "heldout") if unranked else {}
    rows = []
    for name, candidate in record.candidates.items():
        scored = kept(arms.get(candidate.arm, {}).values()) if name in unranked else []
        so_far = _so_far(scored, record.opened.plan.sizes["heldout"]) if scored else {}
        rows.append(candidate_figures(candidate, record) | so_far)
    return sorted(
        rows,
        key=lambda row: (
            best is None or row["id"] != best.id,
            is_partial(row),
            -(row["heldout"] or {}).get("score", -1),
        ),
    )


def is_partial(candidate: dict[str, Any]) -> bool:
    return not candidate["heldout"] or bool(candidate["heldout"]["partial"])


def described(candidate: dict[str, Any]) -> str:
    origin = _ORIGINS.get(candidate["origin"], f"{candidate['origin']} of")
    return candidate.get("source") or f"{origin} {'+'.join(candidate['parents'])}"


def sampled_rollouts(record: Record) -> Iterator[tuple[Proposed, Rollout]]:
    """The best candidate's highest and lowest graded rollouts, and the first seed's at those tasks.

    They are held-out ones, unless the job had no search.
    """
    best = best_so_far(record)
    if best is None:
        return
    if record.look and not record.searched:
        if record.look.labels:  # no grade is known, and they would show a labeller who wrote what
            return
        arms = arms_of(record, record.look.purpose, "test")
    else:
        arms = arms_of(record, PURPOSE, "heldout")
    seed = next(iter(record.candidates.values()))
    graded = kept(arms.get(best.arm, {}).values())
    graded.sort(key=lambda rollout: (rollout.score, rollout.trial))
    ends = [*graded[:SAMPLED_AT_EACH_END], *graded[-SAMPLED_AT_EACH_END:]]
    for trial in dict.fromkeys(rollout.trial for rollout in ends):
        for candidate in [best] if best is seed else [best, seed]:
            rollout = arms.get(candidate.arm, {}).get(trial)
            if rollout and not rollout.lost:
                yield candidate, rollout


def _so_far(rollouts: Sequence[Rollout], whole: int) -> dict[str, Any]:
    """No lift yet: the controls are drawn to a candidate's cost only when the search ends."""
    scores = by_family(rollouts, row_scores(rollouts))
    usage = total(rollout.usage for rollout in rollouts)
    n = len(rollouts)
    return {
        "heldout": {
            "n": n,
            "score": fmean(scores),
            "ci": bootstrap(scores).ci,
            "partial": n < whole,
        },
        "cost": {"tokens": usage.tokens and usage.tokens / n, "usd": usage.usd and usage.usd / n},
    }

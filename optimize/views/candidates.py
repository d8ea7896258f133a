"""The candidates of a run at any moment, ended or not, as `result.json` would list them."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from evaluators.measure.compare import by_family
from evaluators.measure.rollout import Rollout, kept
from evaluators.measure.statistics import bootstrap
from evaluators.models.usage import total
from optimize.search.config import PURPOSE
from optimize.state.record import Record
from optimize.views.pairings import arms_of
from optimize.views.result import candidate_figures

_ORIGINS = {
    "add": "addition to",
    "swap": "swap in",
    "drop": "cut from",
    "reorder": "reordering of",
    "distil": "digest of",
}


def best_so_far(record: Record) -> str | None:
    if record.searched:
        return record.searched.best
    return record.leaders[-1].id if record.leaders else next(iter(record.candidates), None)


def ranked_candidates(record: Record) -> list[dict[str, Any]]:
    """The best, then those that finished the held-out set, then the rest; each group by score."""
    assert record.opened
    standings, best = record.searched.standings if record.searched else {}, best_so_far(record)
    unranked = record.candidates.keys() - standings.keys()
    arms = arms_of(record, PURPOSE, "heldout") if unranked else {}
    rows = []
    for name, candidate in record.candidates.items():
        scored = kept(arms.get(candidate.arm, {}).values()) if name in unranked else []
        so_far = _so_far(scored, record.opened.plan.sizes["heldout"]) if scored else {}
        rows.append(candidate_figures(candidate, standings.get(name)) | so_far)
    return sorted(
        rows,
        key=lambda row: (
            row["id"] != best,
            is_partial(row),
            -(row["heldout"] or {}).get("score", -1),
        ),
    )


def is_partial(candidate: dict[str, Any]) -> bool:
    return not candidate["heldout"] or bool(candidate["heldout"]["partial"])


def described(candidate: dict[str, Any]) -> str:
    origin = _ORIGINS.get(candidate["origin"], f"{candidate['origin']} of")
    return candidate.get("source") or f"{origin} {'+'.join(candidate['parents'])}"


def _so_far(rollouts: Sequence[Rollout], whole: int) -> dict[str, Any]:
    """No lift yet: the controls are drawn to a candidate's cost only when the search ends."""
    scores = by_family(rollouts, [one.score for one in rollouts])
    usage, n = total(one.usage for one in rollouts), len(rollouts)
    return {
        "heldout": {
            "n": n,
            "score": fmean(scores),
            "ci": bootstrap(scores).ci,
            "partial": n < whole,
        },
        "cost": {"tokens": usage.tokens and usage.tokens / n, "usd": usage.usd and usage.usd / n},
    }

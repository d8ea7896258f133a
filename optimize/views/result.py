"""`out/result.json`, `out/best/`, and the same as an object for Python."""

from __future__ import annotations

import shutil
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from directives.directive import Directive
from directives.stored import write_json, write_whole
from evaluators.models.accounts import NOTHING
from evaluators.models.usage import Usage
from optimize.gate.promotion import change_figures, control_figures, gate_figures
from optimize.state.events import Proposed, Verdict
from optimize.state.record import Record
from optimize.views.account import Account, account_of
from optimize.views.sweep_files import tested_in, with_sweep_verdict

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = 1


@dataclass(frozen=True)
class Result:
    """`gate` is None while the test is sealed. `details` is the whole of `result.json`."""

    verdict: Verdict
    reason: str
    next_step: str = field(repr=False)
    best: Directive = field(repr=False)
    out: Path
    details: dict[str, Any] = field(repr=False)

    @property
    def gate(self) -> dict[str, Any] | None:
        return self.details["gate"]  # type: ignore[no-any-return]

    @property
    def spend(self) -> dict[str, Any]:
        return self.details["spend"]  # type: ignore[no-any-return]

    @property
    def candidates(self) -> DataFrame:
        """One row for each candidate, by score, those that finished the held-out set first."""
        from pandas import DataFrame

        rows = [_row(candidate, self.best) for candidate in self.details["candidates"]]
        return DataFrame(
            sorted(rows, key=lambda row: (row["partial"], -(row["heldout_score"] or 0)))
        )


def result_of(record: Record, out: Path) -> Result:
    record, folder = with_sweep_verdict(record, out), tested_in(record, out)
    account = account_of(record, folder)
    assert account.decision
    return Result(
        verdict=account.decision.verdict,
        reason=account.decision.reason,
        next_step=str(account.next_step),
        best=account.best,
        out=out,
        details=_details(record, account),
    )


def details(record: Record, out: Path | None = None) -> dict[str, Any]:
    """The content of `result.json`."""
    return _details(record, account_of(record, out))


def _details(record: Record, account: Account) -> dict[str, Any]:
    started = record.started
    searched = record.searched
    decision = account.decision
    best = account.candidate
    assert started and decision and best
    return {
        "name": started.base.name,
        "verdict": decision.verdict,
        "headline": account.headline,
        "measure": account.measure,
        "reason": decision.reason,
        "next_step": str(account.next_step),
        "version": decision.version,
        "mlflow_run_id": record.tracked and record.tracked.run_id,
        "best": {"id": best.id, "texts": best.texts, "origin": best.origin},
        "change": _change_figures(account),
        "splits": started.splits,
        "search": searched
        and {"ended": searched.reason, "calls": len(record.accounts.asked["search"])},
        "candidates": [
            candidate_figures(candidate, record) for candidate in record.candidates.values()
        ],
        "model_labelled_keys": account.model_labelled,
        "refusals": [asdict(refusal) for refusal in record.refusals],
        "gate": decision.comparison
        and gate_figures(decision.comparison, decision.look, decision.alpha),
        "by_class": account.classes and {"split": account.split, **asdict(account.classes)},
        "spend": spend_figures(record),
        "warnings": account.warnings,
        "notes": [*(record.opened.plan.notes if record.opened else ()), *record.notes],
    }


def _change_figures(account: Account) -> dict[str, Any] | None:
    """The figures of the headline: what is in use, and the best text."""
    board = account.scoreboard
    in_use = account.in_use
    if board is None:
        return None
    before, after = (row.score if board.has_scores else None for row in (board.before, board.after))
    return {
        "split": account.split,
        "unit": board.comparison.unit,
        "monthly_bill": account.bill and asdict(account.bill),
        "before": {
            "version": in_use.version,
            "model": in_use.model,
            "score": before,
            "cost": board.before.cost,
        },
        "after": {"model": account.model, "score": after, "cost": board.after.cost},
    }


def spend_figures(record: Record) -> dict[str, Any]:
    accounts = record.accounts
    unanswered = sum((reserved.most for reserved in accounts.unanswered.values()), NOTHING)
    figures = _usage(accounts.spend)
    if not accounts.spend.calls and not (record.opened and record.opened.plan.priced):
        figures["usd"] = None
    return {
        **figures,
        "by_role": {role: _usage(usage) for role, usage in accounts.by_role.items()},
        "by_purpose": {purpose: _usage(usage) for purpose, usage in accounts.by_purpose.items()},
        "cache_hits": accounts.cache_hits,
        "unanswered": {"calls": len(accounts.unanswered), "most_tokens": round(unanswered.tokens)},
    }


def write_result(result: Result) -> None:
    best = result.out / "best"
    shutil.rmtree(best, ignore_errors=True)  # an earlier best may have had other skills
    lines = [result.verdict, result.reason, result.next_step, result.details["headline"]]
    write_whole(best / "VERDICT.txt", "\n".join(lines) + "\n")
    for key, text in result.best.texts.items():
        write_whole(best / f"{key}.md", text)
    write_json(result.out / "result.json", result.details, version=FORMAT)


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "calls": usage.calls,
        "tokens": usage.tokens,
        "usd": usage.usd,
        "cached_tokens": usage.cached_tokens,
        "estimated_calls": usage.estimated_calls,
    }


def candidate_figures(candidate: Proposed, record: Record) -> dict[str, Any]:
    standing = record.searched.standings.get(candidate.id) if record.searched else None
    about: dict[str, Any] = {
        "id": candidate.id,
        "parents": list(candidate.parents),
        "origin": candidate.origin,
    }
    about |= {"k": candidate.k} if candidate.k else {}
    about |= {"source": candidate.source} if candidate.source else {}
    about |= {"model_labelled": True} if record.model_labelled else {}
    if standing is None or standing.heldout is None:
        return {**about, "texts": candidate.texts, "heldout": None}
    comparison = standing.heldout
    heldout = {
        "n": comparison.n,
        "score": comparison.score,
        "ci": comparison.ci,
        "partial": not standing.complete,
        "lift": comparison.lift.mean,
        "lift_ci": comparison.lift.ci,
        "against": comparison.strongest,
        "controls": control_figures(comparison),
    }
    if comparison.metrics:
        heldout["metrics"] = change_figures(comparison.metrics)
    cost = {"tokens": standing.tokens, "usd": standing.usd}
    seconds = dict(zip(("median", "p95"), standing.seconds, strict=True))
    return {
        **about,
        "texts": candidate.texts,
        "heldout": heldout,
        "cost": cost,
        "seconds": seconds,
    }


def candidate_metrics(candidate: dict[str, Any]) -> dict[str, float | None]:
    """A candidate of `result.json` as flat figures, under the names that MLflow shows."""
    heldout, cost, seconds = (candidate.get(part) or {} for part in ("heldout", "cost", "seconds"))
    low, high = heldout.get("ci", (None, None))
    lift_low, lift_high = heldout.get("lift_ci", (None, None))
    return {
        "heldout_score": heldout.get("score"),
        "heldout_ci_low": low,
        "heldout_ci_high": high,
        "heldout_n": heldout.get("n", 0),
        "heldout_lift": heldout.get("lift"),
        "lift_ci_low": lift_low,
        "lift_ci_high": lift_high,
        "cost_tokens": cost.get("tokens"),
        "cost_usd": cost.get("usd"),
        "seconds_median": seconds.get("median"),
        "seconds_p95": seconds.get("p95"),
    }


def _row(candidate: dict[str, Any], like: Directive) -> dict[str, Any]:
    return {
        **{key: candidate[key] for key in ("id", "parents", "origin")},
        **candidate_metrics(candidate),
        "partial": (candidate["heldout"] or {}).get("partial", True),
        "text": "\n\n".join(replace(like, texts=candidate["texts"]).evolved.values()),
    }

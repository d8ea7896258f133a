"""A run in MLflow: a parent, and a child for each candidate. Logging the same record again changes nothing."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from directives.digest import digest
from optimize.state.events import Tracked
from optimize.state.record import Record
from optimize.views.mlflow_store import open_experiment, tracking_uri, without_credentials
from optimize.views.result import Result, candidate_metrics, spend_figures
from optimize.views.text import diff

if TYPE_CHECKING:
    from mlflow.entities import Run

PARENT = "mlflow.parentRunId"
CANDIDATE = "beatblind.candidate"
LOGGED = "beatblind.logged"  # a digest of what a run was last given
MAX_VALUE = 4000
BATCH = 100


class Tracker:
    """The parent is found again by the journal's own id, so a kill at any point leaves no twin."""

    def __init__(self, record: Record) -> None:
        assert record.started and record.opened
        key = record.started.id
        self._record, self._started = record, record.started
        self._client, self._experiment = open_experiment(record.started.base.name)
        found = self._search(f"tags.`beatblind.run` = '{key}'")
        identity = record.started.identity
        name = f"{identity['job']} {identity['surface']} k={identity['k']} seed={identity['seed']}"
        tags = {"beatblind.run": key, "beatblind.kind": "job", "beatblind.version": record.opened.code_version}
        run = next(found, None) or self._client.create_run(self._experiment, tags=tags, run_name=name)
        self.tracked = Tracked(run.info.run_id, self._experiment, without_credentials(tracking_uri()))
        # A param can never change, so the caps that a resume may raise are tags.
        params = flatten(
            {**identity, **{f"data.{split}.digest": value for split, value in record.started.digests.items()}}
        )
        params |= {f"data.{split}.n": len(ids) for split, ids in record.started.splits.items()}
        caps = flatten({section: record.opened.config[section] for section in ("budget", "search", "gate")})
        self._log(run.info.run_id, params={k: v for k, v in params.items() if k not in run.data.params}, tags=caps)
        self._client.update_run(run.info.run_id, "RUNNING")

    def finish(self, result: Result) -> None:
        run_id, details = self.tracked.run_id, result.details
        children = {run.data.tags.get(CANDIDATE): run for run in self._search(f"tags.`{PARENT}` = '{run_id}'")}
        for candidate in details["candidates"]:
            self._log_candidate(candidate, children.get(candidate["id"]), candidate["id"] == details["best"]["id"])
        best = next(one for one in details["candidates"] if one["id"] == details["best"]["id"])
        tags = {"verdict": result.verdict, "reason": result.reason, "best": best["id"], "version": details["version"]}
        if self._client.get_run(run_id).data.tags.get(LOGGED) != digest(details):
            self._log(run_id, {**candidate_metrics(best), **_gate_metrics(details["gate"]), **self._spend()}, tags=tags)
            self._log_leaders()
            self._client.log_artifact(run_id, str(result.out / "result.json"))
            self._client.log_artifacts(run_id, str(result.out / "best"), "best")
            self._log(run_id, tags={LOGGED: digest(details)})
        self._client.set_terminated(run_id, "FINISHED")

    def stop(self, status: str) -> None:
        self._log(self.tracked.run_id, self._spend())
        self._client.set_terminated(self.tracked.run_id, status)

    def _log_candidate(self, candidate: dict[str, Any], run: Run | None, is_best: bool) -> None:
        state = digest(candidate, is_best)
        if run and run.data.tags.get(LOGGED) == state and run.info.status == "FINISHED":
            return
        name, texts, parents = candidate["id"], candidate["texts"], candidate["parents"]
        partial = not candidate["heldout"] or candidate["heldout"]["partial"]
        about = candidate.get("source") or f"{candidate['origin']} of {'+'.join(parents)}"
        tags = {PARENT: self.tracked.run_id, CANDIDATE: name, "beatblind.kind": "candidate"}
        run_id = (
            run or self._client.create_run(self._experiment, tags=tags, run_name=f"{name} {about}"[:80])
        ).info.run_id
        for key, text in texts.items():
            self._client.log_text(run_id, text, f"texts/{key}.md")
        before = self._record.candidates[parents[0]].texts if parents else self._started.base.texts
        self._client.log_text(run_id, diff(before, texts), "diff.txt")
        params = {"origin": candidate["origin"], "parents": " ".join(parents), **flatten({"text": texts})}
        marks = {"beatblind.partial": str(partial).lower(), "beatblind.best": str(is_best).lower(), LOGGED: state}
        self._log(run_id, candidate_metrics(candidate), params, marks)
        self._client.set_terminated(run_id, "FINISHED")

    def _log_leaders(self) -> None:
        """The step of each point is the calls spent by then."""
        from mlflow.entities import Metric

        run_id, key = self.tracked.run_id, "best_heldout_score"
        logged = {(point.step, point.value) for point in self._client.get_metric_history(run_id, key)}
        points = sorted({(int(led.spend.calls), led.score) for led in self._record.leaders} - logged)
        for start in range(0, len(points), BATCH):
            metrics = [Metric(key, score, _now(), step) for step, score in points[start : start + BATCH]]
            self._client.log_batch(run_id, metrics)

    def _spend(self) -> dict[str, float | None]:
        spend = spend_figures(self._record)
        return {f"spend_{unit}": spend[unit] for unit in ("calls", "tokens", "usd")}

    def _log(
        self,
        run_id: str,
        metrics: Mapping[str, float | None] | None = None,
        params: Mapping[str, object] | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> None:
        from mlflow.entities import Metric, Param, RunTag

        self._client.log_batch(
            run_id,
            [Metric(name, value, _now(), 0) for name, value in _loggable(metrics)],
            [Param(name, str(value)[:MAX_VALUE]) for name, value in _loggable(params)],
            [RunTag(name, str(value)[:MAX_VALUE]) for name, value in _loggable(tags)],
        )

    def _search(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], condition, page_token=token)
            yield from page
            if not (token := page.token):
                return


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        deeper = isinstance(value, Mapping) and "schema" not in key
        flat |= flatten(value, f"{prefix}{key}.") if deeper else {f"{prefix}{key}": value}
    return flat


def _gate_metrics(gate: Mapping[str, Any] | None) -> dict[str, float | None]:
    if gate is None:
        return {}
    metrics = {"test_score": gate["score"], "test_n": gate["n"], "look": gate["look"], "alpha": gate["alpha"]}
    for name, control in gate["controls"].items():
        figures = {key: control[key] for key in ("k", "score", "cost_ratio", "lift", "p")}
        figures |= {"lift_ci_low": control["ci"][0], "lift_ci_high": control["ci"][1]}
        metrics |= {f"test/{name.replace('@', '_at_')}/{key}": value for key, value in figures.items()}
    return metrics


def _loggable(values: Mapping[str, Any] | None) -> list[tuple[str, Any]]:
    """One None, or one odd character in a name, would make MLflow reject the whole batch."""
    return [
        (re.sub(r"[^\w./ -]", "_", name)[:250], value) for name, value in (values or {}).items() if value is not None
    ]


def _now() -> int:
    return int(time.time() * 1000)

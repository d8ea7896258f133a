"""A run in MLflow: a parent, and a child for each candidate. Logging it again changes nothing."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from directives.digest import digest
from directives.registry import tracking_uri, without_credentials
from evaluators.settings import flatten
from optimize.state.events import Tracked
from optimize.state.record import Record
from optimize.views.candidates import described, is_partial, ranked_candidates
from optimize.views.mlflow.figures import (
    HEADLINE,
    Metrics,
    arm_headline,
    candidate_headline,
    change_metrics,
    gate_headline,
    gate_metrics,
    verdict_tags,
)
from optimize.views.mlflow.saved_views import JOB_ORDER, KIND, ORDER, order_key
from optimize.views.mlflow.store import open_experiment
from optimize.views.mlflow.traces import log_traces
from optimize.views.quoted_rows import QuotedRow, read_rows
from optimize.views.report.page import FILE as REPORT
from optimize.views.result import Result, candidate_metrics, spend_figures
from optimize.views.sweep_files import with_sweep_verdict
from optimize.views.text import diff, no_formula

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

PARENT = "mlflow.parentRunId"
RUN_NAME = "mlflow.runName"
CANDIDATE = "beatblind.candidate"
LOGGED = "beatblind.logged"  # a digest of what a run was last given
MAX_VALUE = 4000
MAX_NAME = 80
BATCH = 100
_SIGNED_FIGURE = re.compile(r"[+-][0-9]+\.[0-9]+")
_SHARED_WITH_CANDIDATES = ("surface", "strategy", "k", "selector", "model.name", "seed")

# A label, metrics, params and tags.
ArmFigures = tuple[str, Mapping[str, Any], Mapping[str, Any], Mapping[str, Any]]


class Tracker:
    """The parent is found again by the journal's own id, so a kill at any point leaves no twin."""

    def __init__(self, record: Record, out: Path | None = None) -> None:
        """A new run is named for its folder, `out`."""
        assert record.started and record.opened
        key = record.started.id
        identity = record.started.identity
        self._record = record
        self._started = record.started
        self._rows: Mapping[str, QuotedRow] = {}
        self._client, self._experiment = open_experiment(record.started.base.name)
        run = next(self._search(f"tags.`beatblind.run` = '{key}'"), None)
        if run is None:
            folder = out.resolve().name if out else key[:8]
            name = f"{folder}: {identity['job']} {identity['surface']} k={identity['k']}"
            tags = {"beatblind.run": key, KIND: "job", "mlflow.source.name": "beatblind"}
            run = self._client.create_run(self._experiment, tags=tags, run_name=name)
        uri = without_credentials(tracking_uri())
        self.tracked = Tracked(run.info.run_id, self._experiment, uri)
        self._began: int = run.info.start_time
        # A param can never change, so the caps that a resume may raise are tags.
        marks = flatten({name: record.opened.config[name] for name in ("budget", "search", "gate")})
        marks["beatblind.version"] = record.opened.code_version
        marks |= dict.fromkeys({ORDER, JOB_ORDER} - run.data.tags.keys(), order_key(self._began, 0))
        self._log(run.info.run_id, params=_unset(run, _job_params(record)), tags=marks)
        self._client.update_run(run.info.run_id, "RUNNING")

    @property
    def _is_tested(self) -> bool:
        """By this run itself. A sweep's winning job keeps the held-out columns of its rivals."""
        return bool(self._record.decision and self._record.decision.comparison)

    def finish(self, result: Result) -> None:
        run_id = self.tracked.run_id
        self._rows = read_rows(result.out)
        self.log_search(result.out)
        state = digest(result.details, HEADLINE)
        logged = self._client.get_run(run_id).data
        if logged.tags.get(LOGGED) != state:
            gate = result.gate if self._is_tested else None
            tags = verdict_tags(result.details) | (gate_headline(gate) if gate else {})
            texts = _best_texts(result.best.texts, logged.params)
            self._log(run_id, gate_metrics(gate) | _spend_metrics(result.spend), texts, tags)
            splits = self._started.splits
            digests = self._started.digests
            log_datasets(
                self._client, run_id, {key: digests[key] for key in digests if splits[key]}
            )
            self._client.log_artifact(run_id, str(result.out / "result.json"))
            self._client.log_artifacts(run_id, str(result.out / "best"), "best")
            self._log(run_id, tags={LOGGED: state})
        self._client.set_terminated(run_id, "FINISHED")

    def stop(self, status: str) -> None:
        self._log(self.tracked.run_id, _spend_metrics(spend_figures(self._record)))
        self._client.set_terminated(self.tracked.run_id, status)

    def log_unfinished(self, out: Path, status: str) -> None:
        """The status goes first, so that a second Ctrl-C leaves no run going."""
        self.stop(status)
        self.log_search(out)

    def log_search(self, out: Path) -> None:
        """The candidates, leaders and report as they stand, whether or not the run has ended."""
        # A sweep's winning job shows the text that was tested, whatever it has found since.
        self._log_candidates(with_sweep_verdict(self._record, out))
        self.log_report(out)

    def log_progress(self, record: Record, spend: Mapping[str, Any]) -> None:
        """`record` is a copy that holds still."""
        self._log(self.tracked.run_id, _spend_metrics(spend))
        self._log_candidates(record)

    def log_report(self, out: Path) -> None:
        if (out / REPORT).exists():
            self._client.log_artifact(self.tracked.run_id, str(out / REPORT))

    def _log_candidates(self, record: Record) -> None:
        run_id = self.tracked.run_id
        candidates = ranked_candidates(record)
        children = self._children(CANDIDATE)
        # A sweep's winner has its candidates under its own job already.
        if self._started.identity["job"] != "sweep":
            for rank, candidate in enumerate(candidates, 1):
                self._log_candidate(candidate, children.get(candidate["id"]), rank)
        leaders = ((int(led.spend.calls), led.score) for led in record.leaders)
        log_curve(self._client, run_id, "best_heldout_score", leaders)
        if candidates:
            self._log_best(candidates[0], tested=self._is_tested)

    def _log_best(self, best: dict[str, Any], *, tested: bool) -> None:
        run_id = self.tracked.run_id
        logged = self._client.get_run(run_id).data.metrics
        metrics = _candidate_metrics(best)
        changed = {key: new for key, new in metrics.items() if new != logged.get(key)}
        tags = {"best": best["id"], **({} if tested else candidate_headline(best))}
        self._log(run_id, changed, tags=tags)

    def log_traces(self) -> None:
        log_traces(self._record, self.tracked, self._began, self._rows)

    def _children(self, tag: str) -> dict[str | None, Run]:
        return {
            run.data.tags.get(tag): run
            for run in self._search(f"tags.`{PARENT}` = '{self.tracked.run_id}'")
        }

    def _log_arms(self, tag: str, arms: Iterable[ArmFigures]) -> None:
        """Each goes to the child whose `tag` holds its label. One that is missing is made."""
        children = self._children(tag)
        for place, (label, metrics, params, marks) in enumerate(arms, 1):
            tags = {PARENT: self.tracked.run_id, tag: label, KIND: "arm"}
            tags |= dict.fromkeys((ORDER, JOB_ORDER), order_key(self._began, place))
            run = children.get(label) or self._client.create_run(
                self._experiment, tags=tags, run_name=label[:MAX_NAME]
            )
            self._log(run.info.run_id, metrics, params, {**marks, **arm_headline(metrics)})
            self._client.set_terminated(run.info.run_id, "FINISHED")

    def _log_candidate(self, candidate: dict[str, Any], run: Run | None, rank: int) -> None:
        state = digest(candidate, rank, HEADLINE)
        if run and run.data.tags.get(LOGGED) == state and run.info.status == "FINISHED":
            return
        name = candidate["id"]
        texts = candidate["texts"]
        parents = candidate["parents"]
        if rank == 1:
            standing = " (best)"
        elif is_partial(candidate):
            standing = " (partial)"
        else:
            standing = ""
        marks = {
            RUN_NAME: f"{name} {described(candidate)}"[:MAX_NAME] + standing,
            "beatblind.partial": str(is_partial(candidate)).lower(),
            "beatblind.best": str(rank == 1).lower(),
            ORDER: order_key(self._began, rank),
            LOGGED: state,
            **candidate_headline(candidate),
        }
        if run is None:  # tags cost least when they come with the run
            tags = {PARENT: self.tracked.run_id, CANDIDATE: name, KIND: "candidate", **marks}
            run = self._client.create_run(self._experiment, tags=tags)
            marks = {}
        before = self._record.candidates[parents[0]].texts if parents else self._started.base.texts
        if run.info.status != "FINISHED":
            _log_files(
                run,
                {
                    "diff.txt": diff(before, texts),
                    **{f"texts/{key}.md": texts[key] for key in texts},
                },
            )
        params = {key: self._started.identity.get(key) for key in _SHARED_WITH_CANDIDATES}
        params |= {"k": candidate["k"]} if "k" in candidate else {}
        params |= {
            "origin": candidate["origin"],
            "parents": " ".join(parents),
            **flatten({"text": texts}),
        }
        self._log(run.info.run_id, _candidate_metrics(candidate), _unset(run, params), marks)
        if run.info.status != "FINISHED":
            self._client.set_terminated(run.info.run_id, "FINISHED")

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
            [Param(name, _cell(value)) for name, value in _loggable(params)],
            [RunTag(name, _cell(value)) for name, value in _loggable(tags)],
        )

    def _search(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], condition, page_token=token)
            yield from page
            if not (token := page.token):
                return


def log_curve(
    client: MlflowClient, run_id: str, key: str, points: Iterable[tuple[int, float]]
) -> None:
    """Log the points that are not there yet. The step of each is the calls spent by then."""
    from mlflow.entities import Metric

    logged = {(point.step, point.value) for point in client.get_metric_history(run_id, key)}
    metrics = [Metric(key, score, _now(), step) for step, score in sorted(set(points) - logged)]
    for start in range(0, len(metrics), BATCH):
        client.log_batch(run_id, metrics[start : start + BATCH])


def log_datasets(client: MlflowClient, run_id: str, digests: Mapping[str, str]) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag
    from mlflow.exceptions import MlflowException

    inputs = [
        DatasetInput(
            Dataset(split, rows, "code", '{"tags": {}}'), [InputTag("mlflow.data.context", split)]
        )
        for split, rows in digests.items()
    ]
    try:
        client.log_inputs(run_id, inputs)
    except MlflowException:
        # MLflow looks and then inserts, and another job of a sweep may insert in between.
        client.log_inputs(run_id, inputs)


def _job_params(record: Record) -> dict[str, Any]:
    """All that a resume may not change. A text is given by what the user typed, not by its hash."""
    assert record.started and record.opened
    started = record.started
    config = record.opened.config
    params = flatten(started.identity)
    for key, url in params.items():
        if key.endswith("base_url") and url:
            params[key] = without_credentials(url)
    for key in ("base", "seeds", "directive", "current"):
        if key in params:
            params[key] = config.get(key)
    for split, tasks in started.splits.items():
        params[f"data.{split}.digest"] = started.digests.get(split)
        params[f"data.{split}.n"] = len(tasks)
    return params


def _best_texts(texts: Mapping[str, str], logged: Mapping[str, str]) -> dict[str, str]:
    """The best texts as params, which Compare shows first.

    A param can never change, so a text that a resume has changed gets a new name beside the old.
    """
    params = {}
    for key, text in texts.items():
        name = f"best.{key}"
        latest = ""
        resumes = 0
        while name in logged:
            latest = logged[name]
            resumes = resumes + 1
            name = f"best.{key} after resume {resumes}"
        if _cell(text) != latest:
            params[name] = text
    return params


def _unset(run: Run, params: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in params.items() if key not in run.data.params}


def _candidate_metrics(candidate: Mapping[str, Any]) -> Metrics:
    further = (candidate["heldout"] or {}).get("metrics")
    return candidate_metrics(dict(candidate)) | change_metrics("heldout/metric", further)


def _spend_metrics(spend: Mapping[str, Any]) -> Metrics:
    return {f"spend_{unit}": spend[unit] for unit in ("calls", "tokens", "usd")}


def _loggable(values: Mapping[str, Any] | None) -> list[tuple[str, Any]]:
    """One None, or one odd character in a name, would make MLflow reject the whole batch."""
    return [
        (re.sub(r"[^\w./ -]", "_", name)[:250], value)
        for name, value in (values or {}).items()
        if value is not None
    ]


def _cell(value: object) -> str:
    """MLflow exports params and tags to CSV. The exact texts are in the artifacts."""
    is_text = isinstance(value, str) and not _SIGNED_FIGURE.fullmatch(value)
    return (no_formula(str(value)) if is_text else str(value))[:MAX_VALUE]


def _log_files(run: Run, files: Mapping[str, str]) -> None:
    """In one go, and without the client's own fetch of a run that is already at hand."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    with TemporaryDirectory() as folder:
        for name, text in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        repository = get_artifact_repository(run.info.artifact_uri, tracking_uri=tracking_uri())
        repository.log_artifacts(folder)  # type: ignore[no-untyped-call]


def _now() -> int:
    return int(time.time() * 1000)

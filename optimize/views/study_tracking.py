"""A study in MLflow: a parent, and a child for each model and budget. Logging it again changes nothing."""

from pathlib import Path

from directives.digest import digest
from optimize.state.findings import Findings, Measured
from optimize.study.manifest import Manifest, path_of
from optimize.views.saved_views import KIND, ORDER, order_key
from optimize.views.study import FILE
from optimize.views.tracking import LOGGED, MAX_NAME, PARENT, Tracker

CONDITION = "beatblind.condition"


class StudyTracker(Tracker):
    def finish_study(self, manifest: Manifest, findings: Findings, folder: Path) -> None:
        parent, state = self.tracked.run_id, digest(manifest.hash, repr(findings))
        if self._client.get_run(parent).data.tags.get(LOGGED) != state:
            found = self._search(f"tags.`{PARENT}` = '{parent}'")
            children = {run.data.tags.get(CONDITION): run.info.run_id for run in found}
            for place, measured in enumerate(findings.conditions, 1):
                self._log_condition(measured, place, children.get(measured.label))
            for file in (path_of(folder, manifest.number), folder / FILE):
                self._client.log_artifact(parent, str(file))
            tags = {"verdict": findings.outcome, "reason": findings.reason, "manifest": manifest.hash}
            self._log(parent, tags={**tags, "partial": str(not findings.final).lower(), LOGGED: state})
        self.stop("FINISHED")

    def _log_condition(self, measured: Measured, place: int, run_id: str | None) -> None:
        if run_id is None:
            tags = {PARENT: self.tracked.run_id, CONDITION: measured.label, KIND: "arm"}
            tags[ORDER] = order_key(self._began, place)
            run_id = self._client.create_run(
                self._experiment, tags=tags, run_name=measured.label[:MAX_NAME]
            ).info.run_id
        metrics = {"score": measured.score, "control_score": measured.control_score}
        if lift := measured.lift:
            metrics |= {
                "lift": lift.mean,
                "lift_ci_low": lift.ci[0],
                "lift_ci_high": lift.ci[1],
                "p": lift.p,
                "n": lift.n,
            }
        rulings = {f"rule.{ruling.rule}": ruling.outcome for ruling in measured.rulings}
        self._log(run_id, metrics, {"model.name": measured.model}, {"control": measured.against, **rulings})
        self._client.set_terminated(run_id, "FINISHED")

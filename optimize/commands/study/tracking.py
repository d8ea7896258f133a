"""A study in MLflow: a parent, and a child for each model and budget. Logging it again changes nothing."""

from pathlib import Path

from directives.digest import digest
from optimize.commands.study.manifest import Manifest, path_of
from optimize.commands.study.view import FILE
from optimize.state.findings import Findings, Measured
from optimize.views.mlflow.tracking import LOGGED, Tracker

CONDITION = "beatblind.condition"


class StudyTracker(Tracker):
    def finish_study(self, manifest: Manifest, findings: Findings, folder: Path) -> None:
        parent, state = self.tracked.run_id, digest(manifest.hash, repr(findings))
        if self._client.get_run(parent).data.tags.get(LOGGED) != state:
            run_ids = self._arm_runs(CONDITION, (measured.label for measured in findings.conditions))
            for measured, run_id in zip(findings.conditions, run_ids, strict=True):
                self._log_condition(measured, run_id)
            for file in (path_of(folder, manifest.number), folder / FILE):
                self._client.log_artifact(parent, str(file))
            tags = {"verdict": findings.outcome, "reason": findings.reason, "manifest": manifest.hash}
            self._log(parent, tags={**tags, "partial": str(not findings.final).lower(), LOGGED: state})
        self.stop("FINISHED")

    def _log_condition(self, measured: Measured, run_id: str) -> None:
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

"""A study in MLflow: a parent, and a child for each model and budget.

Logging it again changes nothing.
"""

from pathlib import Path

from directives.digest import digest
from optimize.commands.study.manifest import Manifest, path_of
from optimize.commands.study.view import FILE
from optimize.state.findings import Findings, Measured
from optimize.views.mlflow.figures import lift_metrics
from optimize.views.mlflow.tracking import LOGGED, ArmFigures, Tracker

CONDITION = "beatblind.condition"


class StudyTracker(Tracker):
    def finish_study(self, manifest: Manifest, findings: Findings, folder: Path) -> None:
        parent, state = self.tracked.run_id, digest(manifest.hash, repr(findings))
        if self._client.get_run(parent).data.tags.get(LOGGED) != state:
            self._log_arms(CONDITION, map(self._figures, findings.conditions))
            for file in (path_of(folder, manifest.number), folder / FILE):
                self._client.log_artifact(parent, str(file))
            tags = {
                "verdict": findings.outcome,
                "reason": findings.reason,
                "manifest": manifest.hash,
            }
            self._log(
                parent, tags={**tags, "partial": str(not findings.final).lower(), LOGGED: state}
            )
        self.stop("FINISHED")

    def _figures(self, measured: Measured) -> ArmFigures:
        metrics = {"score": measured.score, "control_score": measured.control_score}
        if lift := measured.lift:
            metrics |= {**lift_metrics(lift), "p": lift.p, "n": lift.n}
        rulings = {f"rule.{ruling.rule}": ruling.outcome for ruling in measured.rulings}
        return (
            measured.label,
            metrics,
            {"model.name": measured.model},
            {"control": measured.against, **rulings},
        )

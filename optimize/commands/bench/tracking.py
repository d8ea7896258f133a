"""A bench in MLflow: a parent, and a child for each row.

Logging the same table again changes nothing.
"""

from pathlib import Path

from directives.digest import digest
from evaluators.settings import flatten
from optimize.commands.bench.arms import ARM_PREFIX
from optimize.commands.bench.scoreboard import Row, Scoreboard
from optimize.commands.bench.view import scoreboard_figures
from optimize.views.mlflow.figures import lift_metrics
from optimize.views.mlflow.tracking import LOGGED, ArmFigures, Tracker

ARM = "beatblind.arm"


class BenchTracker(Tracker):
    def finish_bench(self, board: Scoreboard, figures_file: Path) -> None:
        parent, state = self.tracked.run_id, digest(scoreboard_figures(board))
        if self._client.get_run(parent).data.tags.get(LOGGED) != state:
            self._log_arms(ARM, (self._figures(row, board) for row in board.rows))
            self._client.log_artifact(parent, str(figures_file))
            winners = ", ".join(row.label for row in board.rows if row.kind == "arm" and row.wins)
            tags = {
                "mlflow.runName": f"bench k={board.k}",
                "winners": winners or "none",
                LOGGED: state,
            }
            self._log(parent, {"n": board.n}, tags=tags)
        self.stop("FINISHED")

    def _figures(self, row: Row, board: Scoreboard) -> ArmFigures:
        metrics = {"score": row.score, "ci_low": row.ci[0], "ci_high": row.ci[1], "n": row.n}
        figures = {f"cost_{board.unit}": row.cost, "p": row.p, "q": row.q, "steered": row.steered}
        if control := row.control:
            metrics |= {
                "control_score": control.score,
                "control_k": control.k,
                "cost_ratio": control.cost_ratio,
            }
            metrics |= lift_metrics(control.lift)
        arm = self._record.candidates.get(row.label)
        params = {
            **self._started.identity.get(f"{ARM_PREFIX}{row.label}", {}),
            **flatten({"text": arm and arm.texts}),
        }
        return row.label, {**metrics, **figures}, params, {"control": row.against}

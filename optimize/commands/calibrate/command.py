"""`beatblind calibrate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from rich.console import Console

from evaluators.blocking import wait_for
from evaluators.models.accounts import Amount
from optimize.cli.main import NOT_PROMOTED
from optimize.cli.overrides import compose_config
from optimize.cli.running import run_from_arguments
from optimize.commands.calibrate import measure
from optimize.commands.calibrate.inputs import CalibrateConfig, Calibration, prepare_calibration
from optimize.commands.calibrate.measure import Calibrated
from optimize.commands.calibrate.view import FORMAT, calibration_figures, show_calibration
from optimize.job.config import validate
from optimize.runner import Command, Ending, Figures, Output
from optimize.state.events import Plan
from optimize.views.terminal.console import say
from optimize.views.text import spend_line

FIGURES = "calibration.json"
HELP = """\
beatblind calibrate: show that a grader tells shallow answers from deep ones.

It takes the data, judge, check, budget, out and dry_run keys of beatblind optimize, and grades
two reference answers for each task. It calls no model, unless the judge is one.

  calibrate.shallow=shallow    the column of answers that sound right and know nothing
  calibrate.deep=deep          the column of right answers, in other words than the key's
  calibrate.shallow_below=0.3  every shallow answer must score below this
  calibrate.deep_above=0.7     every deep answer must score above this
  calibrate.evidence=COLUMN    passages that a deep answer may not quote; a checklist has its own
  calibrate.run=FOLDER         also hold the check against the judge on this run's attempts

Examples:
  beatblind calibrate preset=research
  beatblind calibrate data.path=tasks.csv judge=rubric judge.rubric=rubric.md \\
      model=openai model.name=gpt-6.1-terra budget.calls=500

--cfg prints every key with its value.
Exit status: 0 whether or not it passes, 1 for a failure, 2 for bad input,
3 if gate.require=true and it does not pass."""


@dataclass
class CalibrateJob(Command[Plan, Calibrated]):
    config: CalibrateConfig

    @cached_property
    def calibration(self) -> Calibration:
        return prepare_calibration(self.config)

    def plan(self, to: Console) -> Plan:
        config = self.config
        tasks, attempts = len(self.calibration.references), len(self.calibration.attempts)
        calls = 2 * tasks + attempts
        grader = f"judge={config.judge.kind}"
        if config.judge.kind == "none":
            grader = f"check={config.check.kind}"
        line = (
            f"{config.name}: {grader} grades a shallow and a deep answer to each of {tasks:,} tasks"
        )
        if attempts:
            line += f", and {attempts:,} attempts from {config.calibrate.run}"
        if config.judge.needs_model:
            model = config.judge_model.name
            line += f". That is about {calls:,} calls to {model}, less those in the cache"
        say(to, f"{line}.")
        return Plan(sizes={}, parts={"judge": Amount(calls=calls)}, priced=False)

    def run(self, plan: Plan, output: Output) -> Ending[Calibrated]:
        file = self.calibration.out / FIGURES
        # If this run fails, an earlier grader's pass must not stand for it.
        file.unlink(missing_ok=True)
        follow = partial(output.show_progress, job="calibrate", plan=plan)
        result = wait_for(measure.calibrate(self.calibration, follow))
        figures = calibration_figures(self.calibration, result)

        def show(to: Console) -> None:
            say(to)
            show_calibration(to, self.calibration, result)
            if self.config.judge.needs_model:
                spend = figures["spend"]
                say(to, f"Spend: {spend_line(spend['calls'], spend['tokens'], spend['usd'])}.")

        return Ending(result, figures=Figures(file, figures, FORMAT), show=show)

    def exit_status(self, outcome: Calibrated) -> int:
        return NOT_PROMOTED if self.config.gate.require and not outcome.passed else 0


def calibrate(arguments: Sequence[str]) -> int:
    return run_from_arguments(
        lambda typed: CalibrateJob(validate(CalibrateConfig, compose_config(typed))), arguments
    )

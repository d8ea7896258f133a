"""`beatblind calibrate`."""

import asyncio
from collections.abc import Sequence

from directives.stored import write_json
from optimize.cli.main import NOT_PROMOTED
from optimize.cli.overrides import compose_config
from optimize.cli.shown import DRY_RUN, show_config
from optimize.commands.calibrate import measure as job
from optimize.commands.calibrate.inputs import CalibrateConfig, Calibration, prepare_calibration
from optimize.commands.calibrate.view import FORMAT, calibration_figures, show_calibration
from optimize.job.config import validate
from optimize.views.terminal.console import console, say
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
      model=openai model.name=gpt-4.1 budget.calls=500

--cfg prints every key with its value.
Exit status: 0 whether or not it passes, 1 for a failure, 2 for bad input,
3 if gate.require=true and it does not pass."""


def calibrate(arguments: Sequence[str]) -> int:
    to = console()
    config = validate(
        CalibrateConfig, compose_config([argument for argument in arguments if argument != "--cfg"])
    )
    if "--cfg" in arguments:
        show_config(to, config)
        return 0
    calibration = prepare_calibration(config)
    say(to, _plan(calibration))
    if config.dry_run:
        say(to, DRY_RUN)
        return 0
    file = calibration.out / FIGURES
    file.unlink(
        missing_ok=True
    )  # if this run fails, an earlier grader's pass must not stand for it
    result = asyncio.run(job.calibrate(calibration))
    figures = calibration_figures(calibration, result)
    write_json(file, figures, version=FORMAT)
    say(to)
    show_calibration(to, calibration, result)
    if config.judge.needs_model:
        say(
            to,
            f"Spend: {spend_line(*(figures['spend'][unit] for unit in ('calls', 'tokens', 'usd')))}.",
        )
    say(to, f"All figures: {file}")
    return NOT_PROMOTED if config.gate.require and not result.passed else 0


def _plan(calibration: Calibration) -> str:
    config, tasks, real = calibration.config, len(calibration.references), len(calibration.attempts)
    grader = (
        f"check={config.check.kind}"
        if config.judge.kind == "none"
        else f"judge={config.judge.kind}"
    )
    attempts = f", and {real:,} attempts from {config.calibrate.run}" * bool(real)
    plan = f"{config.name}: {grader} grades a shallow and a deep answer to each of {tasks:,} tasks{attempts}."
    if not config.judge.needs_model:
        return plan
    return f"{plan} That is about {2 * tasks + real:,} calls to {config.judge_model.name}, less those in the cache."

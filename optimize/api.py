"""`optimize.run`: the main job from Python."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from optimize.auditing.command import AuditJob
from optimize.auditing.view import Audit
from optimize.job.config import TEXT_SETTINGS, Config, validate
from optimize.job.experiment import Experiment
from optimize.job.inputs.sources import source_of
from optimize.label_job import hand_in
from optimize.main_job import MainJob
from optimize.runner import DRY_RUN, Output, run_command
from optimize.state.events import Plan
from optimize.views.result import Result

__all__ = ["Result", "audit", "label", "run"]


def run(*, quiet: bool = False, **settings: Any) -> Result:
    """Search, gate and promote.

    It takes the keys of `beatblind optimize`, with a dict for each section.

    - `data` may be a path, a DataFrame or a list of records, or a dict with one of those as its
      `path`.
    - `check` and `judge` may be a function, or the name of a kind.
    - `worker` may be your own agent or an environment, and `strategy` your own async function.
    - A string in `base`, `template`, `seeds`, `texts`, `current` or `directive` is the text itself,
      unless it is a path, or starts with `promoted:`, `starter:` or `prompts:/`. `{"text": ...}` is
      always the text itself.
    - `base` may be a dict of a pipeline's prompts by name.
    - With `directive=`, that text is gated with no search.
    """
    job = MainJob(validate(Config, _with_sources(settings)))
    plan, ending = run_command(job, Output.for_python(quiet=quiet))
    return ending.outcome if ending else _dry_result(job.experiment, plan)


def audit(*, quiet: bool = False, **settings: Any) -> Audit:
    """Compare `directive` with the text in use or, without one, measure the promoted version again.

    It takes the keys of `beatblind audit`, as `run` does. It promotes nothing, and spends no look.
    """
    job = AuditJob(_with_sources(settings))
    plan, ending = run_command(job, Output.for_python(quiet=quiet))
    if ending:
        return ending.outcome
    return Audit("unclear", DRY_RUN, False, job.subject.out, {"plan": asdict(plan)})


def label(
    out: str | PathLike[str], file: str | PathLike[str], *, final: bool = False, quiet: bool = False
) -> Result | Audit:
    """Hand in the answers in `file` to the run in `out`, which awaits labels. No model is called.

    It returns what that run would. An unfinished sheet decides only if it is `final`.
    """
    return hand_in(Path(out), Path(file), Output.for_python(quiet=quiet), final=final)


def _with_sources(settings: dict[str, Any]) -> dict[str, Any]:
    return settings | {key: source_of(settings[key]) for key in TEXT_SETTINGS if key in settings}


def _dry_result(experiment: Experiment, plan: Plan) -> Result:
    spend = {"calls": 0, "tokens": 0, "usd": None}
    details: dict[str, Any] = {"plan": asdict(plan), "candidates": [], "gate": None, "spend": spend}
    return Result(
        verdict="ungated",
        reason=DRY_RUN,
        next_step="Remove dry_run.",
        best=experiment.directive,
        out=experiment.out,
        details=details,
    )

"""Hydra's part in a sweep: its syntax for the jobs, and its launchers to run them."""

import re
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product

from hydra._internal.callbacks import Callbacks
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from directives.errors import BeatblindError, InputError
from optimize.cli.overrides import Composer, explained, key_of
from optimize.commands.sweep.launching import JobReport

ONLY_JOB = "default"
# Hydra would otherwise make folders and logs of its own, and print a line for each HTTP request.
_SILENT = (
    "hydra.sweep.dir=.",
    "hydra.sweep.subdir=.",
    "hydra.output_subdir=null",
    "hydra.job.chdir=false",
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
)

Work = Sequence[Callable[[], JobReport]]


def read_jobs(composer: Composer, arguments: Sequence[str]) -> dict[str, list[str]]:
    """The arguments of each job, by a label made of those that vary."""
    fixed, axes = _split(composer, arguments)
    sweeper = composer.whole([*fixed, *(axis[0] for axis in axes)]).hydra.sweeper
    if not sweeper._target_.endswith(".BasicSweeper"):
        raise InputError(
            "hydra/sweeper: another sweeper would gate many winners. To tune, give tune.ranges "
            "instead."
        )
    given = {key_of(argument) for argument in arguments}
    listed = [
        f"{key}={values}"
        for key, values in (sweeper.params or {}).items()
        if key_of(key) not in given
    ]
    fixed, axes = _split(composer, [*listed, *arguments])
    return {_unescaped(" ".join(mix)) or ONLY_JOB: [*fixed, *mix] for mix in product(*axes)}


@dataclass(frozen=True)
class HydraLauncher:
    """Runs jobs through one of Hydra's launchers.

    The driver has composed and checked every job, so the launcher is given only their numbers.
    """

    composer: Composer
    config: DictConfig

    @property
    def parallel(self) -> bool:
        return not self.config.hydra.launcher._target_.endswith(".BasicLauncher")

    def __call__(self, work: Work) -> list[JobReport]:
        context = HydraContext(self.composer.loader, Callbacks(self.config))
        with explained():
            launcher = Plugins.instance().instantiate_launcher(
                context, partial(_do, work), self.config
            )
        try:
            returned = launcher.launch([[f"++job={number}"] for number in range(len(work))], 0)
        except _launcher_failures() as error:
            cause = " ".join(str(error).split())[:300]
            raise BeatblindError(
                f"The launcher lost a worker or could not start one ({cause}). The same command "
                "goes on from here."
            ) from error
        return [_outcome(job_return) for job_return in returned]


def open_launcher(composer: Composer, arguments: Sequence[str]) -> HydraLauncher:
    return HydraLauncher(composer, composer.whole([*arguments, *_SILENT], RunMode.MULTIRUN))


def _launcher_failures() -> tuple[type[Exception], ...]:
    ray = sys.modules.get("ray.exceptions")  # an extra, which only its launcher imports
    return (BrokenExecutor, ray.RayError) if ray else (BrokenExecutor,)


def _do(work: Work, config: DictConfig) -> JobReport:
    number: int = config.job
    return work[number]()


def _outcome(returned: JobReturn) -> JobReport:
    # The public property would raise a failed job's exception.
    value = returned._return_value
    if returned.status != JobStatus.COMPLETED:
        return JobReport(b"", f"{type(value).__name__}: {value}")
    report: JobReport = value
    return report


def _split(composer: Composer, arguments: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """The arguments that all jobs share, and the values of each swept one.

    Of two with one key, the later holds.
    """
    parser = OverridesParser.create(composer.loader)
    fixed: list[str] = []
    axes: list[list[str]] = []
    for argument in {key_of(given): given for given in arguments}.values():
        with explained():
            override = None
            if "=" in argument and argument[0] != "-":
                override = parser.parse_overrides([argument])[0]
            if override is None or not override.is_sweep_override():
                fixed.append(argument)
                continue
            key = key_of(argument)
            if key.startswith(("hydra", "sweep", "tune")):
                raise InputError(
                    f"{key} holds for the whole sweep, so it cannot differ between jobs. Give it "
                    "once."
                )
            if not override.is_discrete_sweep():
                raise InputError(
                    f"{key}: a sweep needs a list of values. To search a range, use "
                    f"tune.ranges.{key}."
                )
            axes.append(
                [f"{key}={value}" for value in dict.fromkeys(override.sweep_string_iterator())]
            )
        if not axes[-1]:
            raise InputError(
                f"{argument} gives no value, so the sweep has no job. Give it at least one."
            )
    return fixed, axes


def _unescaped(arguments: str) -> str:
    return re.sub(r"\\(\W)", r"\1", arguments)

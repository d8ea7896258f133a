"""The main job as a command: a search and its gate, or the gate alone."""

from dataclasses import dataclass
from functools import cached_property, partial

from rich.console import Console

from evaluators.blocking import wait_for
from optimize import execute
from optimize.job.config import Config
from optimize.job.experiment import Experiment
from optimize.job.main import optimize
from optimize.job.prepare import prepare
from optimize.runner import Command, Ending, Output
from optimize.state.events import Plan
from optimize.state.record import Record
from optimize.views.result import Result, result_of
from optimize.views.viewing import viewing


@dataclass
class MainJob(Command[Plan, Result]):
    config: Config

    @cached_property
    def experiment(self) -> Experiment:
        return prepare(self.config)

    def plan(self, to: Console) -> Plan:
        return wait_for(execute.plan_run(self.experiment, to))

    def run(self, plan: Plan, output: Output) -> Ending[Result]:
        record = wait_for(self._optimize(plan, output))
        # Its views have written its figures and its summary, and logged it.
        return Ending(result_of(record, self.experiment.out))

    async def _optimize(self, plan: Plan, output: Output) -> Record:
        views = partial(
            viewing,
            out=self.experiment.out,
            progress=output.progress,
            summary=output.to,
            examples=self.experiment.examples,
        )
        async with execute.running(self.experiment, plan, views) as runtime:
            await optimize(runtime)
        return runtime.journal.record

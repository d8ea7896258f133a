"""`beatblind bench`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from rich.console import Console

from evaluators.blocking import wait_for
from optimize import execute
from optimize.cli.overrides import compose_config
from optimize.cli.running import run_from_arguments
from optimize.commands.bench.arms import (
    DEFAULT_K,
    DEFAULT_STRATEGIES,
    Bench,
    BenchConfig,
    prepare_bench,
)
from optimize.commands.bench.measure import plan_bench, run_bench
from optimize.commands.bench.scoreboard import Scoreboard
from optimize.commands.bench.tracking import BenchTracker
from optimize.commands.bench.view import FORMAT, scoreboard_figures, show_scoreboard, show_winners
from optimize.job.config import validate
from optimize.runner import Command, Ending, Figures, Output
from optimize.state.events import Plan
from optimize.state.record import Record
from optimize.views.result import spend_figures
from optimize.views.terminal.console import say
from optimize.views.text import spend_line

FIGURES = "bench.json"
HELP = f"""\
beatblind bench: compare strategies and directives at matched cost, with the test sealed.

It takes the data, model, check, judge, base, texts, budget, out and dry_run keys of
beatblind optimize, runs on the train and held-out tasks, and promotes nothing.

  k={DEFAULT_K}                     the attempts that each strategy may make
  bench.strategies=[...]  built-in ones, NAME+analyst, or path.py:name; unless directives are named:
                          {",".join(DEFAULT_STRATEGIES)}
  bench.directives=[...]  files, folders, starter:GROUP/NAME or promoted:NAME
  bench.tasks=N           use only the first N tasks
  bench.repeats=N         run each task N times

Examples:
  beatblind bench data.path=tasks.csv judge=numeric model=ollama model.name=qwen3:8b dry_run=true
  beatblind bench data.path=tickets.csv judge=label base=current.md \\
      'bench.directives=[new.md,promoted:router]' model=openai model.name=gpt-6-luna

--cfg prints every key with its value. The same command resumes."""


@dataclass
class BenchJob(Command[Plan, Scoreboard]):
    config: BenchConfig

    @cached_property
    def bench(self) -> Bench:
        return prepare_bench(self.config)

    def plan(self, to: Console) -> Plan:
        return wait_for(execute.plan_run(self.bench, to, partial(plan_bench, self.bench), "bench"))

    def run(self, plan: Plan, output: Output) -> Ending[Scoreboard]:
        return wait_for(self._measure(plan, output))

    async def _measure(self, plan: Plan, output: Output) -> Ending[Scoreboard]:
        async with execute.running(self.bench, plan) as runtime:
            with output.following(runtime.journal, "bench", plan, BenchTracker) as tracker:
                board = await run_bench(self.bench, runtime)
        record, file = runtime.journal.record, self.bench.out / FIGURES
        figures = {
            "name": self.bench.config.name,
            "complete": board.n == len(self.bench.tasks),
            "mlflow_run_id": record.tracked and record.tracked.run_id,
            **scoreboard_figures(board),
            "spend": spend_figures(record),
        }
        return Ending(
            board,
            figures=Figures(file, figures, FORMAT),
            show=partial(_show, board, record),
            log=partial(tracker.finish_bench, board, file) if tracker else None,
        )


def bench(arguments: Sequence[str]) -> int:
    return run_from_arguments(
        lambda typed: BenchJob(validate(BenchConfig, compose_config(typed))), arguments
    )


def _show(board: Scoreboard, record: Record, to: Console) -> None:
    spend = spend_figures(record)
    say(to)
    show_scoreboard(to, board)
    say(to)
    show_winners(to, board)
    spent = spend_line(spend["calls"], spend["tokens"], spend["usd"])
    say(to, f"Spend: {spent}. The test split stayed sealed.")

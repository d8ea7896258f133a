"""`beatblind bench`."""

import asyncio
from collections.abc import Sequence
from functools import partial

from rich.console import Console

from directives.stored import write_json
from optimize.cli.overrides import compose_config
from optimize.cli.shown import DRY_RUN, show_config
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
from optimize.execute import plan, running
from optimize.job.config import validate
from optimize.state.events import Plan
from optimize.state.record import Record
from optimize.views.result import spend_figures
from optimize.views.terminal.console import console, say
from optimize.views.terminal.progress import progress_lines
from optimize.views.text import spend_line
from optimize.views.viewing import harmless, tracking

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
      'bench.directives=[new.md,promoted:router]' model=openai model.name=gpt-4.1-mini

--cfg prints every key with its value. The same command resumes."""


def bench(arguments: Sequence[str]) -> int:
    to = console()
    config = validate(
        BenchConfig, compose_config([argument for argument in arguments if argument != "--cfg"])
    )
    if "--cfg" in arguments:
        show_config(to, config)
        return 0
    prepared = prepare_bench(config)
    made = asyncio.run(plan(prepared, to, partial(plan_bench, prepared), "bench"))
    if config.dry_run:
        say(to, DRY_RUN)
        return 0
    board, record = asyncio.run(_run(prepared, made))
    with harmless("The summary"):
        _show(to, prepared, board, record)
    return 0


async def _run(bench: Bench, made: Plan) -> tuple[Scoreboard, Record]:
    async with running(bench, made) as runtime:
        record = runtime.journal.record
        runtime.journal.listeners.append(
            progress_lines(console(stderr=True), "bench", record, made)
        )
        with tracking(runtime.journal, BenchTracker) as tracker:
            board = await run_bench(bench, runtime)
        about: dict[str, object] = {
            "name": bench.config.name,
            "complete": board.n == len(bench.tasks),
        }
        about |= {"mlflow_run_id": record.tracked and record.tracked.run_id}
        figures = {**about, **scoreboard_figures(board), "spend": spend_figures(record)}
        with harmless(f"Writing {bench.out / FIGURES}"):
            write_json(bench.out / FIGURES, figures, version=FORMAT)
        if tracker:
            with harmless("MLflow"):
                tracker.finish_bench(board, bench.out / FIGURES)
    return board, record


def _show(to: Console, bench: Bench, board: Scoreboard, record: Record) -> None:
    spend = spend_figures(record)
    say(to)
    show_scoreboard(to, board)
    say(to)
    show_winners(to, board)
    say(
        to,
        f"Spend: {spend_line(spend['calls'], spend['tokens'], spend['usd'])}. The test split stayed sealed.",
    )
    say(to, f"All figures: {bench.out / FIGURES}    Runs: beatblind ui")

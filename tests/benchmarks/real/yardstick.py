"""beatblind, gepa and random examples on a real model.

Each winner is scored on fresh rows that no search saw.

    python -m tests.benchmarks.real.yardstick DATA FOLDER [--tasks ...] [--tools ...] [--seeds ...]

DATA holds a folder for each task, and tests.benchmarks.real.endpoint must be serving. Each run has
a reflector queue of its own. Runs work in FOLDER, and resume. A cell that is in the results file is
not run again.
"""

import argparse
import asyncio
import json
import random
import tempfile
from collections import defaultdict
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean

from filelock import FileLock
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from directives.directive import Directive
from directives.examples import WorkedExample, read_examples, write_examples
from evaluators.measure.statistics import bootstrap
from evaluators.models.accounts import NOTHING
from evaluators.models.cache import ReplyCache
from optimize.job.config import Config, validate
from optimize.job.main import finish_search
from optimize.job.planning.plan import make_plan
from optimize.job.prepare import prepare
from optimize.job.resume import begin
from optimize.job.runtime import open_runtime
from optimize.state.journal import open_journal
from tests.benchmarks.real.endpoint import prefix_and_tail
from tests.benchmarks.real.with_gepa import search_with_gepa

TASKS = {"bank_routing": ("csv", "label", 8), "restaurant_slots": ("jsonl", "json", 64)}
TOOLS = ("gepa", "system", "examples", "system+examples")
CALLS, SPLIT = 500, (60, 60, 120)
PATIENT = {"timeout": 3600, "retries": 0}


@dataclass(frozen=True)
class Cell:
    given: argparse.Namespace
    task: str
    tool: str
    seed: int

    @property
    def name(self):
        return f"{self.given.size}-{self.task}-{self.tool}-{self.seed}"

    def settings(self):
        suffix, judge, max_tokens = TASKS[self.task]
        folder = self.given.data / self.task
        model = {
            "base_url": self.given.url,
            "name": f"SmolLM2-{self.given.size}",
            "temperature": 0.7,
        }
        return {
            "name": "yardstick",
            "surface": "system" if self.tool == "gepa" else self.tool,
            "base": folder / "base.md",
            "data": {"path": folder / f"tasks.{suffix}", "split": SPLIT, "split_seed": self.seed},
            "judge": judge,
            "model": {**model, "max_tokens": max_tokens, **PATIENT},
            "reflector": {"name": f"reflector-{self.queue}", **PATIENT},
            "search": {"max_calls": CALLS},
            "gate": {"enabled": False},
            "seed": self.seed,
            "concurrency": self.given.concurrency,
        }

    @property
    def queue(self):
        """A number, so that whoever answers cannot tell which tool is asking."""
        return f"{self.seed}{list(TASKS).index(self.task)}{TOOLS.index(self.tool)}"

    @asynccontextmanager
    async def opened(self, part, **changes):
        folder = self.given.folder / self.name
        experiment = prepare(validate(Config, self.settings() | changes))
        with (
            open_journal(folder / part) as journal,
            closing(ReplyCache(folder / "replies.db")) as cache,
        ):
            async with open_runtime(experiment, journal, cache) as runtime:
                begin(experiment, journal, make_plan(runtime))
                yield runtime


async def search(cell):
    """The winner's texts, and what the search reports."""
    async with cell.opened("search") as runtime:
        record = runtime.journal.record
        if cell.tool == "gepa":
            texts, claimed = await search_with_gepa(runtime)
        else:
            await finish_search(runtime, lambda rollout, blind: NOTHING)
            best = record.searched.best
            texts, claimed = (
                record.candidates[best].texts,
                record.searched.standings[best].heldout.score,
            )
        (cell.given.folder / cell.name / "winner.json").write_text(json.dumps(texts, indent=1))
        return texts, {"calls": record.accounts.spend.calls, "heldout": round(claimed, 3)}


@cache
def tokenizer_of(size):
    return Tokenizer.from_file(
        hf_hub_download(f"HuggingFaceTB/SmolLM2-{size}-Instruct", "tokenizer.json")
    )


def prompt_tokens(size, texts):
    return len(
        tokenizer_of(size).encode(prefix_and_tail(Directive("any", texts).messages("?"))[0]).ids
    )


def random_examples(cell, winner, draw):
    """The base with random train rows: as many as the winner has or, if it has other
    texts, of as many tokens.

    `winner` is its kept figures, so that the draws do not need the search's folder.
    """
    experiment = prepare(validate(Config, cell.settings()))
    rows = random.Random(f"{cell.seed}/{draw}").sample(
        experiment.splits.train, len(experiment.splits.train)
    )
    options = [
        experiment.base.texts
        | {
            "examples": write_examples(
                WorkedExample(one.task.prompt, one.key.answer) for one in rows[:count]
            )
        }
        for count in range(len(rows) + 1)
    ]
    if cell.tool == "examples":
        return options[winner["examples"]]
    return min(
        options,
        key=lambda texts: abs(prompt_tokens(cell.given.size, texts) - winner["prompt_tokens"]),
    )


async def on_fresh_rows(cell, texts):
    """`rows` has a 1 or a 0 for each fresh row, so that two cells can be paired."""
    data = cell.settings()["data"]["path"]
    fresh = {"path": data, "test": data.with_stem("fresh")}
    async with cell.opened("fresh", data=fresh, concurrency=32) as runtime:
        arm = runtime.arm(replace(runtime.experiment.template, texts=texts))
        (rollouts,) = await runtime.engine.evaluate([arm], runtime.experiment.splits.test, "fresh")
    if lost := [one.lost for one in rollouts if one.lost]:
        raise SystemExit(f"{cell.name}: {lost[0]}")
    return {
        "score": round(fmean(one.score for one in rollouts), 3),
        "tokens": round(fmean(one.usage.tokens for one in rollouts)),
        "prompt_tokens": prompt_tokens(cell.given.size, texts),
        "examples": len(read_examples(texts.get("examples", ""))),
        "rows": "".join(str(int(one.score)) for one in rollouts),
    }


def kept_results(path):
    return json.loads(path.read_text()) if path.exists() else {}


def keep(path, name, figures):
    with FileLock(Path(tempfile.gettempdir(), "yardstick.lock")):
        path.write_text(
            json.dumps(kept_results(path) | {name: figures}, indent=1, sort_keys=True) + "\n"
        )
    print(name, {key: value for key, value in figures.items() if key != "rows"}, flush=True)


async def measure(cell):
    if cell.name not in kept_results(cell.given.results):
        texts, figures = await search(cell)
        keep(cell.given.results, cell.name, figures | await on_fresh_rows(cell, texts))
    for draw in range(cell.given.draws if "examples" in cell.tool else 0):
        if (name := f"{cell.name}-random{draw}") not in kept_results(cell.given.results):
            texts = random_examples(cell, kept_results(cell.given.results)[cell.name], draw)
            keep(cell.given.results, name, await on_fresh_rows(cell, texts))


def table(results):
    """A line for each model, task and tool: the mean over its seeds and draws."""
    cells = defaultdict(list)
    for name, figures in results.items():
        size, task, tool, _, *drawn = name.split("-")
        cells[size, task, f"random, matched to {tool}" if drawn else tool].append(figures)
    lines = [
        "| Worker | Task | Tool | Runs | Fresh score | 95% interval | Tokens a task |",
        "| --- " * 7 + "|",
    ]
    for key, runs in sorted(cells.items()):
        rows = bootstrap(
            [fmean(map(int, row)) for row in zip(*(run["rows"] for run in runs), strict=True)]
        )
        figures = (
            f"{rows.mean:.3f} | {rows.ci[0]:.2f} to {rows.ci[1]:.2f} | "
            f"{fmean(run['tokens'] for run in runs):.0f}"
        )
        lines.append(f"| {' | '.join(key)} | {len(runs)} | {figures} |")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument(
        "--draws", type=int, default=3, help="of random examples, for each winner with examples"
    )
    parser.add_argument("--size", default="1.7B", help="of the model that the endpoint serves")
    parser.add_argument("--url", default="http://127.0.0.1:8471/v1")
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("yardstick.json"))
    given = parser.parse_args()
    for seed in given.seeds:
        for task in given.tasks:
            for tool in given.tools:
                asyncio.run(measure(Cell(given, task, tool, seed)))
    print(table(kept_results(given.results)))

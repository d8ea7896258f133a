"""Retries and nearest examples on a real model, one cell at a time, each scored on fresh rows.

    python -m tests.benchmarks.real.cells                          prints the table
    python -m tests.benchmarks.real.cells DATA FOLDER [CELL ...]   runs those that are not stored

DATA holds a folder for each task, and tests.benchmarks.real.endpoint must be serving. A cell is
named task/method. Searches work in FOLDER, and resume. Only figures are stored, in cells.json.
"""

import argparse
import asyncio
import csv
import json
import random
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from directives.examples import WorkedExample, read_examples, write_examples
from evaluators.measure.compare import RANDOM, compare
from evaluators.measure.controls import Controls
from evaluators.measure.statistics import bootstrap
from evaluators.models.accounts import NOTHING
from evaluators.models.cache import ReplyCache
from optimize.job.config import Config, validate
from optimize.job.lookup import lookup_scores
from optimize.job.main import finish_search
from optimize.job.planning.plan import make_plan
from optimize.job.prepare import prepare
from optimize.job.resume import begin
from optimize.job.runtime import open_runtime
from optimize.state.journal import open_journal
from tests.benchmarks.real.yardstick import PATIENT, keep, kept_results, prompt_tokens

RESULTS = Path(__file__).with_name("cells.json")
SIZE, FRESH_ROWS, HELDOUT_ROWS, RANDOM_EXAMPLES = "1.7B", 96, 16, 32
# Assumed dollars for a million tokens: read, written, and read from a cache.
READ, WRITTEN, CACHED = 0.15, 0.60, 0.015


@dataclass(frozen=True)
class TaskSet:
    suffix: str
    train_rows: int
    max_tokens: int
    judge: str = ""  # if empty, graders.py has the check and the judge


TASKS = {
    "geoquery": TaskSet("jsonl", train_rows=275, max_tokens=56),
    "banking77": TaskSet("csv", train_rows=1000, max_tokens=16, judge="label"),
    "restaurant_slots": TaskSet("jsonl", train_rows=180, max_tokens=64, judge="json"),
}
RETRYING = ("refine_examples", "refine", "lenses", "analyst")
UNSEARCHED = ("base", "random", "lookup")
CALLS = {"nearest": 80, "examples": 110, "refine_examples": 130, "lenses": 210, "analyst": 150}
MOST_CALLS = 300
MOST_NEAREST = 4  # no cache serves them, and a processor reads them slowly
CELLS = (
    *("geoquery/base", "geoquery/refine_examples", "geoquery/random", "geoquery/lookup"),
    *("geoquery/nearest", "geoquery/refine", "banking77/random", "banking77/lookup"),
    *("banking77/nearest", "restaurant_slots/lookup", "restaurant_slots/examples"),
    *("restaurant_slots/nearest", "geoquery/lenses", "geoquery/analyst"),
)


@dataclass(frozen=True)
class Cell:
    given: argparse.Namespace
    task: str
    method: str

    def settings(self):
        task, folder = TASKS[self.task], self.given.data / self.task
        with (folder / f"fresh.{task.suffix}").open(encoding="utf-8") as file:
            fresh = list(csv.DictReader(file) if task.suffix == "csv" else map(json.loads, file))
        settings = {
            "name": self.task,
            "surface": "nearest" if self.method in UNSEARCHED else self.method,
            "base": folder / "base.md",
            "data": {
                "path": folder / f"tasks.{task.suffix}",
                "test": fresh[:FRESH_ROWS],
                "split": (task.train_rows, HELDOUT_ROWS, 0),
            },
            "judge": task.judge or {"kind": "python", "function": f"{folder}/graders.py:judge"},
            "model": {
                "base_url": self.given.url,
                "name": f"SmolLM2-{SIZE}",
                "temperature": 0.7,
                "max_tokens": task.max_tokens,
                **PATIENT,
            },
            "analyst": {"max_tokens": 48},
            "reflector": {"name": f"reflector-{self.method}", **PATIENT},
            "search": {"max_calls": CALLS.get(self.method, MOST_CALLS)},
            "gate": {"enabled": False},
            "concurrency": 24,
        }
        if self.method in ("nearest", "refine_examples"):
            settings["search"]["max_examples"] = MOST_NEAREST
        if self.method in RETRYING:
            settings |= {
                "k": 2,
                "check": {"kind": "python", "function": f"{folder}/graders.py:check"},
            }
        return settings

    @asynccontextmanager
    async def opened(self):
        """All cells share one cache of replies, so the base prompt's attempts are made once."""
        experiment = prepare(validate(Config, self.settings()))
        with (
            open_journal(self.given.folder / f"{self.task}-{self.method}") as journal,
            closing(ReplyCache(self.given.folder / "replies.db")) as cache,
        ):
            async with open_runtime(experiment, journal, cache) as runtime:
                begin(experiment, journal, make_plan(runtime))
                yield runtime


def random_examples(experiment):
    """One train row of each class or, where the keys are no classes, 32."""
    rows = random.Random(0).sample(experiment.splits.train, len(experiment.splits.train))
    of_each_class = {row.key.answer: row for row in rows}.values()
    chosen = of_each_class if experiment.template.labels else rows[:RANDOM_EXAMPLES]
    return write_examples(WorkedExample(row.task.prompt, row.key.answer) for row in chosen)


async def chosen_directive(cell, runtime):
    experiment, record = runtime.experiment, runtime.journal.record
    if cell.method == "base":
        return experiment.base
    if cell.method == "random":
        texts = {**experiment.base.texts, "examples": random_examples(experiment)}
        return replace(experiment.base, texts=texts)
    await finish_search(runtime, lambda rollout, blind: NOTHING)
    return record.candidates[record.searched.best].directive(experiment.template)


async def against_retries(runtime, directive, rollouts):
    controls = Controls(runtime.engine, runtime.base, runtime.experiment.splits.test, "fresh")
    control = compare(await controls.match(directive, rollouts)).controls[RANDOM]
    figures = {"k": control.k, "score": control.score, "lift": control.lift.mean}
    return {
        **{name: round(figure, 3) for name, figure in figures.items()},
        "interval": [round(end, 3) for end in control.lift.ci],
    }


def as_rows(scores):
    """A 1 or a 0 for each fresh row, in the order of their ids, so that two cells can be paired."""
    rows = "".join(str(int(scores[task])) for task in sorted(scores))
    return {"score": round(fmean(map(int, rows)), 3), "rows": rows}


async def measure(cell):
    async with cell.opened() as runtime:
        splits = runtime.experiment.splits
        if cell.method == "lookup":
            pool = [WorkedExample(row.task.prompt, row.key.answer) for row in splits.train]
            texts = {"nearest": write_examples(pool, nearest=1)}
            return as_rows(await lookup_scores(texts, splits.test, runtime.engine.judge))
        directive = await chosen_directive(cell, runtime)
        asked = len(runtime.journal.record.accounts.asked["search"])
        (rollouts,) = await runtime.engine.evaluate([runtime.arm(directive)], splits.test, "fresh")
        if lost := [rollout.lost for rollout in rollouts if rollout.lost]:
            raise SystemExit(lost[0])
        fixed = {
            key: text for key, text in directive.texts.items() if key in ("system", "examples")
        }
        figures = {
            **as_rows({rollout.task: rollout.score for rollout in rollouts}),
            "search_calls": asked,
            "strategy": directive.strategy,
            "sent": {key: described(key, text) for key, text in directive.texts.items() if text},
            "read": round(fmean(rollout.usage.prompt_tokens for rollout in rollouts)),
            "written": round(fmean(rollout.usage.completion_tokens for rollout in rollouts)),
            "cacheable": prompt_tokens(SIZE, fixed),
        }
        if cell.method in RETRYING:
            figures[RANDOM] = await against_retries(runtime, directive, rollouts)
        return figures


def described(key, text):
    if key not in ("examples", "nearest", "refine_examples"):
        return f"{len(text)} characters"
    header, count = json.loads(text.partition("\n")[0]), len(read_examples(text))
    return (
        f"the {header['nearest']} nearest of {count}" if "nearest" in header else f"{count} fixed"
    )


def with_interval(mean, interval):
    return f"{mean:+.2f} [{interval[0]:+.2f}, {interval[1]:+.2f}]"


def retry_line(name, figures):
    control = figures[RANDOM]
    return [
        f"`{name.partition('/')[2]}`",
        f"`{figures['strategy']}`",
        f"{figures['score']:.3f}",
        f"{figures['read'] + figures['written']:,}",
        f"{control['score']:.3f} (k={control['k']:.1f})",
        with_interval(control["lift"], control["interval"]),
    ]


def example_line(name, figures, results):
    task, _, method = name.partition("/")
    labels = {"base": "The base", "random": "Random examples", "lookup": "No model"}
    sent = figures.get("sent", {})
    chosen = sent.get("nearest") or sent.get("examples")
    label = ", ".join(filter(None, [labels.get(method, f"`{method}`"), chosen]))
    read, written = figures.get("read", 0), figures.get("written", 0)
    cached = figures.get("cacheable", 0)
    dollars = (read - cached) * READ + cached * CACHED + written * WRITTEN
    fixed, lead = results.get(f"{task}/random") or results.get(f"{task}/examples"), ""
    if fixed and method in ("nearest", "lookup"):
        pairs = zip(figures["rows"], fixed["rows"], strict=True)
        difference = bootstrap([int(first) - int(second) for first, second in pairs])
        lead = with_interval(difference.mean, difference.ci)
    return [task, label, f"{figures['score']:.3f}", lead, f"{read + written:,}", f"${dollars:.0f}"]


def markdown(header, lines):
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def tables(results):
    stored = [(name, results[name]) for name in CELLS if name in results]
    retries = markdown(
        ["Surface", "Strategy", "Score", "Tokens a task", "random@k of that cost", "Lift"],
        [retry_line(name, figures) for name, figures in stored if RANDOM in figures],
    )
    examples = markdown(
        ["Task", "Prompt", "Score", "Lead over fixed", "Tokens a task", "A million tasks, cached"],
        [example_line(name, figures, results) for name, figures in stored if RANDOM not in figures],
    )
    missing = [name for name in CELLS if name not in results]
    return "\n\n".join([retries, examples, f"Not run: {', '.join(missing) or 'none'}"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("cells", nargs="*", help=f"any of: {', '.join(CELLS)}")
    parser.add_argument("--url", default="http://127.0.0.1:8471/v1")
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()
    if given.data and not given.folder:
        parser.error("name a FOLDER for the searches, after DATA")
    if unknown := set(given.cells).difference(CELLS):
        parser.error(f"there is no cell {unknown.pop()}. Use any of: {', '.join(CELLS)}")
    for name in (given.cells or CELLS) if given.data else ():
        if name not in kept_results(given.results):
            keep(given.results, name, asyncio.run(measure(Cell(given, *name.split("/")))))
    print(tables(kept_results(given.results)))

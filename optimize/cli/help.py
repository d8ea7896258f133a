"""The commands, and what `--help` says of them."""

import runpy
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from directives.surfaces import SURFACES


class CommandHelp(NamedTuple):
    """One subcommand.

    `entry` is `module:function` under `optimize.commands`. With no `usage`, it has a `HELP` or a
    parser.
    """

    entry: str
    summary: str
    usage: str = ""


_ENDPOINT = "model=openai model.name=gpt-6-luna"
_PLAIN_CHOICES = {
    "surface": list(SURFACES),
    "selector": ["check", "vote", "check_vote"],
}
_FLAGS = {
    "-m": "run a job for each mix of key=a,b and gate only the winner",
    "--config-dir DIR": "add your own options, such as DIR/preset/mine.yaml",
    "--cfg": "print every key with its value",
}

COMMANDS = {
    "optimize": CommandHelp(
        "optimize:optimize",
        "evolve a text, gate the finalist, and promote it if it wins",
        f"""\
  beatblind optimize
  beatblind optimize name=router base=current.md data.path=tickets.csv surface=system+examples \\
      {_ENDPOINT} budget.usd=10
  beatblind optimize -m surface=refine,lenses k=2,4 seed=0,1 dry_run=true""",
    ),
    "gate": CommandHelp(
        "optimize:gate",
        "put a text written elsewhere through the same gate, with no search",
        f"""\
  beatblind gate name=router base=current.md directive=new.md data.path=tickets.csv \\
      {_ENDPOINT}""",
    ),
    "audit": CommandHelp(
        "audit:audit",
        "compare a text with the one in use, or measure that again, promoting nothing",
    ),
    "label": CommandHelp("label:label", "hand in your answers to a run that awaits labels"),
    "bench": CommandHelp(
        "bench.command:bench",
        "compare strategies and directives at matched cost, with the test sealed",
    ),
    "replay": CommandHelp(
        "replay.command:replay", "export a run's attempts, or re-score a corpus with no model call"
    ),
    "study": CommandHelp(
        "study.command:study", "freeze a design before any result is seen, then run it as frozen"
    ),
    "calibrate": CommandHelp(
        "calibrate.command:calibrate", "show that a grader tells shallow answers from deep ones"
    ),
    "probe": CommandHelp(
        "probe.command:probe", "test the endpoint, key, model name and tool calling"
    ),
    "report": CommandHelp(
        "report:report", "write a run's HTML report, and log the run to MLflow again"
    ),
    "promoted": CommandHelp(
        "promoted:promoted", "list, show, diff, use, roll back or export promoted directives"
    ),
    "ui": CommandHelp("ui:ui", "open the MLflow UI on this folder's runs"),
}


def main_help() -> str:
    commands = "\n".join(f"  {name:<10} {command.summary}" for name, command in COMMANDS.items())
    return (
        "beatblind evolves the text that steers a model, and promotes it only if it beats\n"
        "the same compute spent on blind retries, on tasks that it never saw.\n\n"
        f"Usage: beatblind COMMAND [key=value ...]\n\n{commands}\n\n"
        "beatblind COMMAND --help shows the groups of settings, and examples."
    )


def command_help(name: str) -> str:
    options = {**config_groups(), **_PLAIN_CHOICES}
    groups = "\n".join(f"  {group:<10} {' '.join(choices)}" for group, choices in options.items())
    flags = "\n".join(
        f"  {flag:<18} {what}"
        for flag, what in _FLAGS.items()
        if name == "optimize" or flag != "-m"
    )
    return (
        f"beatblind {name}: {COMMANDS[name].summary}.\n\n"
        f"Groups (group=option):\n{groups}\n\n"
        f"Examples:\n{COMMANDS[name].usage}\n\n{flags}\n\n"
        "Exit status: 0 for any verdict, 1 for a failure, 2 for bad input,\n"
        "3 if gate.require=true and no text passed."
    )


def shipped_folder() -> Path:
    return Path(str(files("optimize.conf")))


def judge_names() -> list[str]:
    """The values of `judge=`. The table is run by path, as `evaluators` is slow to import."""
    table = Path(__file__).parents[2] / "evaluators" / "measure" / "judging" / "table.py"
    return list(runpy.run_path(str(table))["JUDGE_SOURCES"])


def config_groups(user_folder: Path | None = None) -> dict[str, list[str]]:
    """The options of each Hydra group: the judges, the shipped files and the user's."""
    options = {("judge", name) for name in judge_names()}
    for folder in filter(None, [shipped_folder(), user_folder]):
        options |= {(file.parent.name, file.stem) for file in folder.glob("*/*.yaml")}
    groups: dict[str, list[str]] = {}
    for group, option in sorted(options):
        groups.setdefault(group, []).append(option)
    return groups

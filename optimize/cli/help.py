"""The commands, and what `--help` says of them."""

from importlib.resources import files
from pathlib import Path
from typing import NamedTuple


class Command(NamedTuple):
    """`entry` is `module:function` under `optimize.cli`. A command with no `usage` answers `--help` itself."""

    entry: str
    summary: str
    usage: str = ""


_ENDPOINT = "model=openai model.name=gpt-4.1-mini"

COMMANDS = {
    "optimize": Command(
        "jobs:optimize",
        "evolve a text, gate the finalist, and promote it if it wins",
        f"""\
  beatblind optimize
  beatblind optimize name=router base=current.md data.path=tickets.csv judge=exact \\
      {_ENDPOINT} 'model.price=[0.4,1.6]' budget.usd=10
  beatblind optimize preset=refine dry_run=true""",
    ),
    "gate": Command(
        "jobs:gate",
        "put a text written elsewhere through the same gate, with no search",
        f"""\
  beatblind gate name=router base=current.md directive=new.md data.path=tickets.csv \\
      {_ENDPOINT}""",
    ),
    "bench": Command("bench:bench", "compare strategies and directives at matched cost, with the test sealed"),
    "replay": Command("replay:replay", "export a run's attempts, or re-score a corpus with no model call"),
    "probe": Command("probe:probe", "test the endpoint, key, model name and tool calling"),
    "report": Command("report:report", "write a run's HTML report, and log the run to MLflow again"),
    "promoted": Command("promoted:promoted", "list, show, diff, roll back or export promoted directives"),
    "ui": Command("ui:ui", "open the MLflow UI on this folder's runs"),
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
    groups = "\n".join(f"  {group:<10} {' '.join(options)}" for group, options in shipped_groups().items())
    return (
        f"beatblind {name}: {COMMANDS[name].summary}.\n\n"
        f"Groups (group=option):\n{groups}\n"
        "  surface    system refine analyst lenses skills\n"
        "  selector   check vote check_vote\n\n"
        f"Examples:\n{COMMANDS[name].usage}\n\n"
        "--cfg prints every key with its value. Exit status: 0 for any verdict, 1 for a failure,\n"
        "2 for bad input, 3 if gate.require=true and nothing was promoted."
    )


def shipped_groups() -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for file in sorted(Path(str(files("optimize.conf"))).glob("*/*.yaml")):
        groups.setdefault(file.parent.name, []).append(file.stem)
    return groups

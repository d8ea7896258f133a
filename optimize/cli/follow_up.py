"""The next step after a verdict, as a command that works when pasted."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from optimize.cli.overrides import key_of, merged
from optimize.state.record import Record

_OF_A_SEARCH = (
    "seeds",
    "search",
    "reflector",
    "sweep",
    "tune",
    "hydra",
    "-m",
    "--multirun",
    "out",
    "directive",
)
_PLAIN_VALUE = re.compile(r"[\w./@+-]+")


def follow_up(
    command: str, arguments: Sequence[str], record: Record, out: Path, winner: Sequence[str] = ()
) -> str:
    """The command line of the next step, or "" if it does not build on this command's.

    `arguments` are those that `command` ran with, and `winner` those of a sweep's winning job.
    """
    decision = record.decision
    look = record.look
    started = record.started
    opened = record.opened
    assert decision and started and opened
    name = started.base.name
    step, _, key = decision.follow_up.partition(" ")
    alone = merged(_without(merged(arguments, winner), _OF_A_SEARCH), [f"name={name}"])
    best = [f"directive={_value(out / 'best')}"]
    if look and look.finalist.k != started.template.k:
        best.append(f"k={look.finalist.k}")
    if look and look.finalist.strategy != started.template.strategy:
        best.append(f"strategy={look.finalist.strategy}")
    match step:
        case "resume":
            words = [command, *arguments]
        case "raise" if cap := record.limits.get(key):
            doubled = cap * 2 if key == "budget.usd" else round(cap * 2)
            words = [command, *merged(arguments, [f"{key}={doubled}"])]
        case "plan":
            words = [command, *merged(arguments, ["dry_run=true"])]
        case "enable":
            words = [command, *merged(arguments, ["gate.enabled=true"])]
        case "search" if command == "optimize":
            words = [
                command,
                *merged(_without(arguments, ["out"]), [f"seed={opened.config['seed'] + 1000}"]),
            ]
        case "search" if all(started.splits.values()):
            words = ["optimize", *merged(alone, [f"seeds=[{_value(out / 'best')}]"])]
        case "retest":
            words = ["gate", *merged(alone, best)]
        case "face":
            words = ["gate", *merged(alone, [*best, f"current=promoted:{name}"])]
        case "audit":
            words = ["audit", *_without(alone, ["current"])]
        case _:
            return ""
    return shlex.join(["beatblind", *words])


def _without(arguments: Sequence[str], sections: Sequence[str]) -> list[str]:
    def is_kept(argument: str) -> bool:
        is_value_of_a_flag = "=" not in argument and not argument.startswith("-")
        return is_value_of_a_flag or re.split("[./]", key_of(argument))[0] not in sections

    return list(filter(is_kept, arguments))


def _value(path: Path) -> str:
    """Hydra has a syntax of its own, inside the shell's."""
    return (
        str(path)
        if _PLAIN_VALUE.fullmatch(str(path))
        else json.dumps(str(path), ensure_ascii=False)
    )

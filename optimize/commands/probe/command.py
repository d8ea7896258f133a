"""`beatblind probe`."""

import asyncio
import textwrap
from collections.abc import Sequence

from rich.console import Console

from optimize.cli.main import FAILED
from optimize.cli.overrides import compose_config
from optimize.commands.probe.measure import ProbeConfig, Probed, probe_models
from optimize.job.config import validate
from optimize.views.terminal.console import console, say

WIDTH = 100
HELP = """\
beatblind probe: test the endpoint, key, model name and tool calling.

It makes at most three small calls to each distinct model among model, analyst, reflector and
judge.model. It takes the keys of beatblind optimize, reads no data, and keeps no record.
A reflector.command is run once.

  probe.tools=true   fail if the worker cannot call tools (the default if it is given any)

Examples:
  beatblind probe model=ollama model.name=qwen3:8b
  beatblind probe model=openai model.name=gpt-4.1-mini reflector.name=gpt-4.1 probe.tools=true

Exit status: 0 if all that is needed works, 1 if not, 2 for bad input."""


def probe(arguments: Sequence[str]) -> int:
    return (
        0
        if asyncio.run(_probe(validate(ProbeConfig, compose_config(arguments)), console()))
        else FAILED
    )


async def _probe(config: ProbeConfig, to: Console) -> bool:
    usable = True
    async for probed in probe_models(config):
        _show(to, probed)
        usable &= probed.usable
    return usable


def _show(to: Console, probed: Probed) -> None:
    say(to, f"{', '.join(probed.roles)}: {probed.model.name} at {probed.model.address}", "bold")
    for finding in probed.findings:
        word, style = {"ok": ("ok", "green"), "failed": ("FAILED", "red"), "unknown": ("-", "dim")}[
            finding.status
        ]
        detail = finding.detail
        if finding.status == "failed" and not finding.needed:
            word, style, detail = "no", "yellow", f"Not needed here. {detail}"
        head = f"  {finding.question:<13} {word:<7}"
        wrapper = textwrap.TextWrapper(
            WIDTH, head, " " * len(head), break_long_words=False, break_on_hyphens=False
        )
        say(to, wrapper.fill(detail), style)

"""`beatblind probe`."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from rich.console import Console

from evaluators.blocking import wait_for
from optimize.cli.main import FAILED
from optimize.cli.overrides import compose_config
from optimize.cli.running import run_from_arguments
from optimize.commands.probe.measure import ProbeConfig, Probed, probe_models
from optimize.job.config import validate
from optimize.runner import Command, Ending, Figures, Output
from optimize.views.terminal.console import say

WIDTH = 100
FIGURES, FORMAT = "probe.json", 1
HELP = """\
beatblind probe: test the endpoint, key, model name, replies and tool calling.

It makes at most four small calls to each distinct model among model, analyst, reflector and
judge.model. It takes the keys of beatblind optimize, and reads no data.
A reflector.command is run once.

  probe.tools=true   fail if the worker cannot call tools (the default if it is given any)
  out=FOLDER         also write the findings to FOLDER/probe.json

Examples:
  beatblind probe model=ollama model.name=qwen3:8b
  beatblind probe model=openai model.name=gpt-6-luna reflector.name=gpt-6.1-terra probe.tools=true

Exit status: 0 if all that is needed works, 1 if not, 2 for bad input."""


@dataclass
class ProbeJob(Command[None, bool]):
    """Its outcome is whether all that is needed works."""

    config: ProbeConfig

    def plan(self, to: Console) -> None:
        say(to, "Each distinct model gets at most four small calls.")

    def run(self, plan: None, output: Output) -> Ending[bool]:
        models = wait_for(self._probe(output.to))
        usable = all(probed.usable for probed in models)
        if not self.config.out:
            return Ending(usable)
        findings = [
            {
                "roles": probed.roles,
                "name": probed.model.name,
                "findings": [asdict(finding) for finding in probed.findings],
            }
            for probed in models
        ]
        content = {"usable": usable, "models": findings}
        return Ending(usable, figures=Figures(self.config.out / FIGURES, content, FORMAT))

    def exit_status(self, outcome: bool) -> int:
        return 0 if outcome else FAILED

    async def _probe(self, to: Console) -> list[Probed]:
        """Each model is shown as it answers, since the next may take long."""
        models = []
        async for probed in probe_models(self.config):
            _show(to, probed)
            models.append(probed)
        return models


def probe(arguments: Sequence[str]) -> int:
    return run_from_arguments(
        lambda typed: ProbeJob(validate(ProbeConfig, compose_config(typed))), arguments
    )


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

"""`beatblind audit`."""

import asyncio
from collections.abc import Sequence

from optimize.auditing.subject import prepare_audit
from optimize.auditing.work import audit as run_audit
from optimize.auditing.work import plan_audit
from optimize.cli.main import NOT_PROMOTED
from optimize.cli.overrides import compose_config
from optimize.cli.shown import DRY_RUN, show_config
from optimize.views.terminal.console import console, say

HELP = """\
beatblind audit: measure a text, with nothing promoted and no look at the sealed tasks spent.

It takes the name, base, data, model, check, judge, budget, out and dry_run keys of beatblind gate.

  directive=FILE      compare this text with the one in use, on the train and held-out tasks.
                      Without it, the promoted version is measured against its controls again.
  gate.margin=0.05    the loss that still counts as no worse
  gate.protect=...    classes, columns or metrics whose harm makes the outcome worse
  gate.require=true   also exit 3 if it is unclear, or if a promoted version's gain is gone

Examples:
  beatblind audit name=router directive=prompts/router.md data.path=tickets.csv judge=label \\
      model=openai model.name=gpt-4.1-mini out=audit
  beatblind audit name=router data.path=tickets.csv judge=label model=openai model.name=gpt-5-mini

The outcome is better, no_worse, unclear or worse. Exit status: 3 if it is worse, else 0."""


def audit(arguments: Sequence[str]) -> int:
    to, subject = (
        console(),
        prepare_audit(compose_config([one for one in arguments if one != "--cfg"])),
    )
    if "--cfg" in arguments:
        show_config(to, subject.config)
        return 0
    if subject.config.dry_run:
        asyncio.run(plan_audit(subject, to))
        say(to, DRY_RUN)
        return 0
    return 0 if asyncio.run(run_audit(subject, to, console(stderr=True))).passed else NOT_PROMOTED

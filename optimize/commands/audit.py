"""`beatblind audit`."""

from collections.abc import Sequence

from optimize.auditing.command import AuditJob
from optimize.auditing.view import Audit
from optimize.cli.main import NOT_PROMOTED
from optimize.cli.overrides import compose_config
from optimize.cli.running import run_from_arguments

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
      model=openai model.name=gpt-6-luna out=audit
  beatblind audit name=router data.path=tickets.csv judge=label model=openai model.name=gpt-6.2-sol

The outcome is better, no_worse, unclear or worse. Exit status: 3 if it is worse, else 0."""


class TypedAudit(AuditJob):
    def exit_status(self, outcome: Audit) -> int:
        return 0 if outcome.passed else NOT_PROMOTED


def audit(arguments: Sequence[str]) -> int:
    return run_from_arguments(lambda typed: TypedAudit(compose_config(typed)), arguments)

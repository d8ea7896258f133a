"""`beatblind study`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.console import Console

from directives.errors import InputError, did_you_mean
from evaluators.blocking import wait_for
from optimize.cli.main import NOT_PROMOTED
from optimize.cli.overrides import merged
from optimize.cli.running import run_from_arguments
from optimize.commands.study.design import Design
from optimize.commands.study.execute import figures_of, run_study
from optimize.commands.study.folder import (
    design_of,
    frozen_in,
    progress_of,
    require_no_drift,
    spent_on_other_looks,
)
from optimize.commands.study.manifest import (
    Amendment,
    Manifest,
    changes,
    draft,
    path_of,
    read_manifests,
    write_manifest,
)
from optimize.commands.study.plan import plan_study, state_power
from optimize.commands.study.review.command import review
from optimize.commands.study.run import UNFINISHED
from optimize.commands.study.selection import developed_on, select_tasks
from optimize.commands.study.view import FILE, show_findings, show_heading
from optimize.runner import Command, Ending, Output
from optimize.state.events import Plan
from optimize.state.findings import Findings
from optimize.views.terminal.console import console, say
from optimize.views.terminal.progress import show_estimates

# Printed here and not by the dispatcher, because review answers --help for itself.
_HELP = """\
beatblind study: freeze a design before any result is seen, then run it as frozen. \
It never promotes.

  freeze key=value ...                   write a hashed manifest, in studies/NAME unless out= is set
  run FOLDER                             run or resume it; refused if anything has drifted
  amend FOLDER reason=TEXT key=value ... freeze a change as a new manifest, linked to the last
  show FOLDER                            its outcome, or how far it has come
  review export|import|settle FOLDER     a blind review of its outputs by two people

It takes the keys of beatblind gate, and these:

  study.rule=[lift]          any of lift, tool_calls, turns, tokens and steers; all must hold
  study.models=[A,B]         each must pass alone
  study.budgets=[2,4]        repeat it at each k
  study.exclude=[...]        ids or families that served in development
  study.pilot.families=N     a pilot first, with study.pilot.budget.* and its conditions
  dry_run=true               state the power and the cost, and write nothing

Example:
  beatblind study freeze name=router base=current.md directive=new.md data.path=tickets.csv \\
      judge=exact model=openai model.name=gpt-6-luna gate.min_lift=0.05 budget.calls=2000
  beatblind study run studies/router

--cfg prints every key with its value. Exit status: 0 for any outcome, 1 for a failure,
2 for bad input or drift, 3 if gate.require=true and it is not proven."""
_ACTIONS = ("freeze", "run", "amend", "show", "review")
_REASON = "reason="
_NOT_STORED = ("dry_run=", "out=")


def study(arguments: Sequence[str]) -> int:
    action, *rest = arguments or ["--help"]
    if action == "review":
        return review(rest)
    if {"-h", "--help"} & {action, *rest}:
        print(_HELP)
        return 0
    if action == "freeze":
        return run_from_arguments(Freezing, rest)
    if action not in _ACTIONS:
        hint = did_you_mean(action, _ACTIONS)
        raise InputError(
            f'study: there is no action "{action}".{hint} Begin with beatblind study freeze, or '
            "see --help."
        )
    if not rest or ("=" in rest[0] and not Path(rest[0]).is_dir()):
        raise InputError(
            f"study {action} needs the study's folder first, as in: beatblind study {action} "
            "studies/router"
        )
    folder, *settings = rest
    if action == "show":
        return _show(Path(folder), settings)
    prepare = Amending if action == "amend" else Running
    return run_from_arguments(partial(prepare, Path(folder)), settings)


class Sealing(Command[Manifest, None]):
    """Writing a manifest of `design` into `folder`, after the `earlier` ones."""

    def __init__(self, folder: Path, design: Design, earlier: Sequence[Manifest]) -> None:
        self.folder = folder
        self.design = design
        self.earlier = earlier
        self.config = design.config

    def show_draft(self, to: Console, manifest: Manifest) -> None:
        plan = wait_for(plan_study(self.design, manifest))
        _show_design(to, self.design, [*self.earlier, manifest], plan)

    def run(self, plan: Manifest, output: Output) -> Ending[None]:
        folder = self.folder
        manifest = write_manifest(folder, plan)
        if (folder / FILE).exists():  # it must not pass for the result of the new manifest
            findings, record = progress_of(folder, manifest)
            figures_of(folder, [*self.earlier, manifest], findings or UNFINISHED, record).write()
        frozen = f"Frozen in {path_of(folder, manifest.number)}, as {manifest.hash[:12]}"
        next_step = f"Commit it, then: beatblind study run {folder}"
        return Ending(None, show=lambda to: say(to, f"{frozen}. {next_step}"))


class Freezing(Sealing):
    def __init__(self, arguments: list[str]) -> None:
        design = design_of(arguments)
        if design.in_use and not design.config.current:  # it is then the baseline of every rule
            in_use = f"promoted:{design.in_use.name}@{design.in_use.version}"
            arguments = [*arguments, f"current={in_use}"]
            design = design_of(arguments)
        super().__init__(design.folder, design, earlier=[])
        self.arguments = arguments

    def plan(self, to: Console) -> Manifest:
        manifest = draft(self.design, select_tasks(self.design), _stored(self.arguments))
        frozen = [] if self.config.dry_run else read_manifests(self.folder)
        if frozen:
            raise InputError(
                f"{self.folder} holds a frozen study (manifest {frozen[-1].number}). Run it with "
                f"beatblind study run {self.folder}, change it with beatblind study amend, or "
                "choose another out=."
            )
        self.show_draft(to, manifest)
        return manifest


class Amending(Sealing):
    def __init__(self, folder: Path, arguments: list[str]) -> None:
        earlier = frozen_in(folder)
        reasons = [argument for argument in arguments if argument.startswith(_REASON)]
        self.reason = " ".join(reason.removeprefix(_REASON) for reason in reasons).strip()
        if not self.reason:
            raise InputError("An amendment needs its reason. Add reason='what changes, and why'.")
        settings = [argument for argument in arguments if argument not in reasons]
        self.arguments = merged(earlier[-1].arguments, settings)
        super().__init__(folder, design_of(self.arguments), earlier)

    def plan(self, to: Console) -> Manifest:
        last = self.earlier[-1]
        if self.design.config.name != last.name:
            raise InputError(
                f"name: looks are counted by name, so an amendment keeps it. Add name={last.name}."
            )
        piloted = {task.hash for manifest in self.earlier for task in manifest.pilot}
        manifest = draft(self.design, select_tasks(self.design, piloted), _stored(self.arguments))
        changed = tuple(changes(last, manifest))
        if not changed:
            raise InputError(
                f"Nothing differs from manifest {last.number}. Give the keys to change, or edit "
                "its files first."
            )
        amendment = Amendment(last.hash, self.reason, changed, _seen(self.folder, self.earlier))
        manifest = replace(manifest, number=last.number + 1, amendment=amendment)
        self.show_draft(to, manifest)
        return manifest


class Running(Command[Plan, Findings]):
    def __init__(self, folder: Path, arguments: list[str]) -> None:
        self.folder = folder
        self.manifests = frozen_in(folder)
        self.design = design_of(merged(self.manifests[-1].arguments, arguments))
        self.config = self.design.config

    def plan(self, to: Console) -> Plan:
        folder = self.folder
        manifest = self.manifests[-1]
        require_no_drift(folder, manifest, self.design)
        findings, _ = progress_of(folder, manifest)
        has_looked = findings and findings.look
        spoiled = () if has_looked else developed_on(manifest.selection(self.design).tasks)
        if spoiled:
            raise InputError(
                f"{folder} has drifted: {len(spoiled)} of its families have served in development "
                "since it was frozen. "
                f"Exclude them with: beatblind study amend {folder} reason='...'"
            )
        plan = wait_for(plan_study(self.design, manifest))
        _show_design(to, self.design, self.manifests, plan)
        return plan

    def run(self, plan: Plan, output: Output) -> Ending[Findings]:
        return run_study(self.folder, self.manifests, self.design, plan, output)

    def exit_status(self, outcome: Findings) -> int:
        is_required = self.design.config.gate.require
        return NOT_PROMOTED if is_required and outcome.outcome != "proven" else 0


def _show(folder: Path, arguments: list[str]) -> int:
    if arguments:
        raise InputError(f'study show takes a folder and nothing else. Remove "{arguments[0]}".')
    to = console()
    manifests = frozen_in(folder)
    findings, record = progress_of(folder, manifests[-1])
    show_heading(to, manifests)
    if findings:
        show_findings(to, findings, record, spent_on_other_looks(folder, manifests[-1]))
    else:
        say(to, f"It has not been run. Next: beatblind study run {folder}")
    return 0


def _show_design(to: Console, design: Design, manifests: Sequence[Manifest], plan: Plan) -> None:
    manifest = manifests[-1]
    directive = design.conditions[0].directive
    show_heading(to, manifests)
    baseline = "the incumbent" if design.first.current else "the base prompt"
    runs = f"strategy={directive.strategy} selector={directive.selector}"
    if not design.config.study.budgets or design.config.study.budget_of != "k":
        runs += f" k={directive.k}"
    labels = ", ".join(condition.label for condition in design.conditions)
    say(to, f"The directive ({runs}) against {baseline}, on {labels}.")
    if not manifest.is_pilot:
        rules = ", ".join(design.config.study.rule)
        say(
            to,
            f"Rule: {rules}. It is look {plan.look} at these tasks, with alpha {plan.alpha:.3g}.",
        )
    for line in state_power(design, manifest, plan):
        say(to, line)
    show_estimates(to, plan)


def _seen(folder: Path, manifests: Sequence[Manifest]) -> str:
    for manifest in reversed(manifests):
        findings, record = progress_of(folder, manifest)
        if findings and (findings.final or record.rollouts):
            return findings.outcome if findings.final else "partial"
    return ""


def _stored(arguments: Sequence[str]) -> list[str]:
    return [argument for argument in arguments if not argument.lstrip("+").startswith(_NOT_STORED)]

"""`beatblind study`."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from directives.errors import InputError, did_you_mean
from optimize.cli.main import NOT_PROMOTED
from optimize.cli.overrides import merged
from optimize.cli.shown import DRY_RUN, show_config
from optimize.commands.study.design import Design
from optimize.commands.study.execute import run_study, write_figures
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
from optimize.state.events import Plan
from optimize.views.terminal.console import console, say
from optimize.views.terminal.progress import show_estimates

# Printed here and not by the dispatcher, because review answers --help for itself.
_HELP = """\
beatblind study: freeze a design before any result is seen, then run it as frozen. It never promotes.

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
      judge=exact model=openai model.name=gpt-4.1-mini gate.min_lift=0.05 budget.calls=2000
  beatblind study run studies/router

freeze --cfg prints every key with its value. Exit status: 0 for any outcome, 1 for a failure,
2 for bad input or drift, 3 if gate.require=true and it is not proven."""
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
        return _freeze(rest)
    on_a_folder: dict[str, Callable[[Path, list[str]], int]] = {
        "run": _run,
        "amend": _amend,
        "show": _show,
    }
    if action not in on_a_folder:
        hint = did_you_mean(action, ["freeze", *on_a_folder, "review"])
        raise InputError(
            f'study: there is no action "{action}".{hint} Begin with beatblind study freeze, or see --help.'
        )
    if not rest or ("=" in rest[0] and not Path(rest[0]).is_dir()):
        raise InputError(
            f"study {action} needs the study's folder first, as in: beatblind study {action} studies/router"
        )
    return on_a_folder[action](Path(rest[0]), rest[1:])


def _freeze(arguments: list[str]) -> int:
    design = design_of([one for one in arguments if one != "--cfg"])
    if "--cfg" in arguments:
        show_config(console(), design.config)
        return 0
    if design.in_use and not design.config.current:  # it is then the baseline of every rule
        design = design_of(
            arguments := [
                *arguments,
                f"current=promoted:{design.in_use.name}@{design.in_use.version}",
            ]
        )
    folder, manifest = design.folder, draft(design, select_tasks(design), _stored(arguments))
    if earlier := read_manifests(folder) if not design.config.dry_run else []:
        raise InputError(
            f"{folder} holds a frozen study (manifest {earlier[-1].number}). Run it with beatblind study run {folder}, "
            "change it with beatblind study amend, or choose another out=."
        )
    return _seal(folder, design, [], manifest)


def _amend(folder: Path, arguments: list[str]) -> int:
    manifests = frozen_in(folder)
    last = manifests[-1]
    reason = " ".join(
        one.removeprefix(_REASON) for one in arguments if one.startswith(_REASON)
    ).strip()
    if not reason:
        raise InputError("An amendment needs its reason. Add reason='what changes, and why'.")
    arguments = merged(last.arguments, [one for one in arguments if not one.startswith(_REASON)])
    design = design_of(arguments)
    if design.config.name != last.name:
        raise InputError(
            f"name: looks are counted by name, so an amendment keeps it. Add name={last.name}."
        )
    selection = select_tasks(design, {task.hash for one in manifests for task in one.pilot})
    manifest = draft(design, selection, _stored(arguments))
    if not (changed := changes(last, manifest)):
        raise InputError(
            f"Nothing differs from manifest {last.number}. Give the keys to change, or edit its files first."
        )
    amendment = Amendment(last.hash, reason, tuple(changed), _seen(folder, manifests))
    return _seal(
        folder, design, manifests, replace(manifest, number=last.number + 1, amendment=amendment)
    )


def _run(folder: Path, arguments: list[str]) -> int:
    manifests = frozen_in(folder)
    manifest, design = manifests[-1], design_of(merged(manifests[-1].arguments, arguments))
    require_no_drift(folder, manifest, design)
    findings, _ = progress_of(folder, manifest)
    if not (findings and findings.look) and (
        spoiled := developed_on(manifest.selection(design).tasks)
    ):
        raise InputError(
            f"{folder} has drifted: {len(spoiled)} of its families have served in development since it was frozen. "
            f"Exclude them with: beatblind study amend {folder} reason='...'"
        )
    plan = asyncio.run(plan_study(design, manifest))
    _show_design(design, manifests, plan)
    if design.config.dry_run:
        say(console(), DRY_RUN)
        return 0
    outcome = run_study(folder, manifests, design, plan).outcome
    return NOT_PROMOTED if design.config.gate.require and outcome != "proven" else 0


def _show(folder: Path, arguments: list[str]) -> int:
    if arguments:
        raise InputError(f'study show takes a folder and nothing else. Remove "{arguments[0]}".')
    to, manifests = console(), frozen_in(folder)
    findings, record = progress_of(folder, manifests[-1])
    show_heading(to, manifests)
    if findings:
        show_findings(to, findings, record, spent_on_other_looks(folder, manifests[-1]))
    else:
        say(to, f"It has not been run. Next: beatblind study run {folder}")
    return 0


def _seal(folder: Path, design: Design, earlier: Sequence[Manifest], manifest: Manifest) -> int:
    to, plan = console(), asyncio.run(plan_study(design, manifest))
    manifest = manifest if design.config.dry_run else write_manifest(folder, manifest)
    _show_design(design, [*earlier, manifest], plan)
    if design.config.dry_run:
        say(to, DRY_RUN)
        return 0
    if (folder / FILE).exists():  # it must not pass for the result of the new manifest
        findings, record = progress_of(folder, manifest)
        write_figures(
            folder,
            [*earlier, manifest],
            findings or UNFINISHED,
            record,
            spent_on_other_looks(folder, manifest),
        )
    say(
        to,
        f"Frozen in {path_of(folder, manifest.number)}. Commit it, then: beatblind study run {folder}",
    )
    return 0


def _show_design(design: Design, manifests: Sequence[Manifest], plan: Plan) -> None:
    to, manifest, directive = console(), manifests[-1], design.conditions[0].directive
    show_heading(to, manifests)
    baseline = "the incumbent" if design.first.current else "the base prompt"
    runs = f"strategy={directive.strategy} selector={directive.selector}" + f" k={directive.k}" * (
        not design.config.study.budgets or design.config.study.budget_of != "k"
    )
    say(
        to,
        f"The directive ({runs}) against {baseline}, on {', '.join(one.label for one in design.conditions)}.",
    )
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
    return [one for one in arguments if not one.lstrip("+").startswith(_NOT_STORED)]

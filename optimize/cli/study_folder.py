"""Opening a study's folder: its manifests, its design as the files now give it, and how far it has come."""

from collections.abc import Sequence
from pathlib import Path

from directives.errors import InputError
from directives.store import Store
from optimize.cli.overrides import compose_config
from optimize.state.findings import Findings
from optimize.state.journal import FILE, read_record
from optimize.state.ledger import Ledger
from optimize.state.record import Record
from optimize.study.design import Design, design_study
from optimize.study.manifest import Manifest, drift, read_manifests
from optimize.study.measure import ARMS, STUDY, arm_name
from optimize.study.outputs import Output, Outputs


def frozen_in(folder: Path) -> list[Manifest]:
    if manifests := read_manifests(folder):
        return manifests
    near = Path("studies") / folder
    hint = f"Did you mean {near}?" if near.is_dir() else "Name the folder that beatblind study freeze wrote."
    raise InputError(f"{folder} holds no frozen study. {hint}")


def merged(arguments: Sequence[str], changes: Sequence[str]) -> list[str]:
    changed = {_key(one) for one in changes if "=" in one}
    return [*(one for one in arguments if _key(one) not in changed), *changes]


def design_of(arguments: Sequence[str]) -> Design:
    return design_study(compose_config(arguments))


def require_no_drift(folder: Path, manifest: Manifest, design: Design, *, but: str = "") -> None:
    if changes := drift(manifest, {**design.frozen, **({but: manifest.frozen[but]} if but else {})}):
        raise InputError(
            f"{folder} has drifted from manifest {manifest.number}: {'; '.join(changes)}. "
            f"Undo that, or put it on record: beatblind study amend {folder} reason='...'"
        )


def progress_of(folder: Path, manifest: Manifest) -> tuple[Findings | None, Record]:
    """A clone may hold the ledger and not the journal."""
    out = manifest.run_folder(folder)
    record = read_record(out) if (out / FILE).exists() else Record()
    return Ledger(Store(), manifest.name).findings(manifest.look_id) or record.findings, record


def finished_outputs(folder: Path) -> Outputs:
    manifest = frozen_in(folder)[-1]
    findings, record = progress_of(folder, manifest)
    if not (findings and findings.final and findings.conditions and record.rollouts):
        raise InputError(f"{folder} holds no finished study to review. See: beatblind study show {folder}")
    design = design_of(manifest.arguments)  # the journal holds no prompts
    require_no_drift(folder, manifest, design, but="code")
    outputs = []
    for condition in design.conditions:
        arms = [record.candidates[arm_name(arm, condition.label)].arm for arm in ARMS]
        for example in manifest.selection(design).tasks:
            task, family = example.task, example.family
            for repeat in range(design.config.gate.repeats):
                pair = [record.rollouts[STUDY, arm, task.id, repeat] for arm in arms]
                outputs += [
                    Output(
                        condition.label, arm, task.id, family, repeat, task.prompt, one.chosen.attempt.output, one.score
                    )
                    for arm, one in zip(ARMS, pair, strict=True)
                    if not any(other.lost for other in pair)
                ]
    return Outputs(manifest.hash, design.config.seed, outputs)


def _key(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+")

"""Opens a study's folder: its manifests, its design as the files now give it, and its state."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from directives.compose import columns_named
from directives.errors import InputError
from directives.store import Store
from evaluators.models.accounts import NOTHING, Amount
from evaluators.tasks.task import Example
from evaluators.workers.trace import render_task
from optimize.cli.overrides import compose_config
from optimize.commands.study.design import Design, design_study
from optimize.commands.study.manifest import Manifest, drift, read_manifests
from optimize.commands.study.measure import ARMS, PILOT, arm_name
from optimize.commands.study.review.key import Output, Outputs
from optimize.job.config import Config, validate
from optimize.job.inputs.data import read_examples
from optimize.state.findings import Findings
from optimize.state.journal import FILE, read_record, record_in
from optimize.state.ledger import Ledger
from optimize.state.record import Record
from optimize.views.sheets.sheet import turns_of


def frozen_in(folder: Path) -> list[Manifest]:
    if manifests := read_manifests(folder):
        return manifests
    near = Path("studies") / folder
    hint = (
        f"Did you mean {near}?"
        if near.is_dir()
        else "Name the folder that beatblind study freeze wrote."
    )
    raise InputError(f"{folder} holds no frozen study. {hint}")


def design_of(arguments: Sequence[str]) -> Design:
    return design_study(compose_config(arguments))


def require_no_drift(folder: Path, manifest: Manifest, design: Design) -> None:
    if changes := drift(manifest, design.frozen):
        raise InputError(
            f"{folder} has drifted from manifest {manifest.number}: {'; '.join(changes)}. "
            f"Undo that, or put it on record: beatblind study amend {folder} reason='...'"
        )


def progress_of(folder: Path, manifest: Manifest) -> tuple[Findings | None, Record]:
    """The study's findings so far, and its journal's record.

    A clone may hold the ledger and not the journal.
    """
    out = manifest.run_folder(folder)
    record = record_in(out)
    return Ledger(Store(), manifest.name).findings(manifest.look_id) or record.findings, record


def spent_on_other_looks(folder: Path, manifest: Manifest) -> Amount:
    others = (
        path.parent
        for path in folder.glob(f"run-*/{FILE}")
        if path.parent != manifest.run_folder(folder)
    )
    return sum((read_record(out).accounts.committed for out in others), NOTHING)


def finished_outputs(folder: Path) -> Outputs:
    manifest = frozen_in(folder)[-1]
    findings, record = progress_of(folder, manifest)
    if not (findings and findings.final and findings.conditions and record.rollouts):
        raise InputError(
            f"{folder} holds no finished study to review. See: beatblind study show {folder}"
        )
    examples, outputs = _frozen_examples(folder, manifest), []
    purpose = next(
        rollout.purpose for rollout in record.rollouts.values() if rollout.purpose != PILOT
    )
    columns = _columns_shown(record)
    for measured in findings.conditions:
        arms = {arm: record.candidates[arm_name(arm, measured.label)].arm for arm in ARMS}
        for example, repeat in product(examples, range(manifest.frozen["gate.repeats"])):
            task = example.task
            pair = {arm: record.rollouts[purpose, arms[arm], task.id, repeat] for arm in arms}
            if any(rollout.lost for rollout in pair.values()):
                continue
            fields = {name: str(task.fields[name]) for name in columns if name in task.fields}
            outputs += [
                Output(
                    condition=measured.label,
                    arm=arm,
                    task=task.id,
                    family=example.family,
                    repeat=repeat,
                    prompt=render_task(task),
                    text=rollout.chosen.attempt.output,
                    score=rollout.score,
                    expected=example.key.answer,
                    turns=tuple(turns_of(task.messages, {})),
                    context=tuple(turns_of((), fields)),
                )
                for arm, rollout in pair.items()
            ]
    return Outputs(manifest.hash, manifest.frozen["seed"], outputs)


def _columns_shown(record: Record) -> list[str]:
    """The columns that any arm's texts show to the model, so that they give no arm away."""
    assert record.started
    template = record.started.template
    arms = [template.texts, record.started.base.texts]
    arms += [candidate.texts for candidate in record.candidates.values()]
    columns = {name for texts in arms for name in columns_named(texts)}
    return sorted(columns - {template.settings.get("prompt_column")})


def _frozen_examples(folder: Path, manifest: Manifest) -> list[Example]:
    """Read the frozen tasks from the data, since the journal holds none.

    Only the data is read, so that later work on the texts cannot hold up a review.
    """
    given = compose_config(manifest.arguments)
    config = validate(Config, {key: given[key] for key in ("data", "judge") if key in given})
    found = {
        (example.task.id, example.task.hash): example
        for examples in read_examples(config)
        for example in examples
    }
    if gone := next((task for task in manifest.tasks if (task.id, task.hash) not in found), None):
        raise InputError(
            f"{folder}: the task {gone.id} has changed since the study ran. Restore the data to "
            "review it."
        )
    return [replace(found[task.id, task.hash], family=task.family) for task in manifest.tasks]

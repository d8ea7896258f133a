"""What an audit measures, and on which tasks. It must never be a free look at the sealed ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from directives.digest import digest
from directives.directive import Directive
from directives.errors import InputError
from directives.store import BASE_VERSION, Store
from evaluators.measure.compare import BEST
from evaluators.models.config import ModelConfig
from evaluators.tasks.splits import Splits, count_families
from evaluators.tasks.task import Example
from optimize.gate.claims import CLAIMS
from optimize.gate.claims.no_worse import NoWorse
from optimize.gate.config import GateConfig
from optimize.gate.pasted import without_pasted
from optimize.job.config import Config, Inline, validate
from optimize.job.experiment import Experiment
from optimize.job.incumbents.inheritance import evidence_for, inherit
from optimize.job.inputs.data import stories_note
from optimize.job.inputs.texts import TextReader, overlay
from optimize.job.prepare import prepare_as
from optimize.search.config import Seed
from optimize.state.events import Look
from optimize.state.ledger import Ledger

FEWEST_FAMILIES = 6


@dataclass(frozen=True)
class Subject(Experiment):
    """An experiment that audits a text.

    `again` is the promoted version to measure again, or None to compare a new text with what is in
    use. Unless the tasks `stay_sealed`, they are recorded as having helped to choose a text.
    """

    again: Directive | None = None
    tasks: Sequence[Example] = ()
    stay_sealed: bool = False
    notes: tuple[str, ...] = ()

    @property
    def job(self) -> str:
        return "audit"

    @staticmethod
    def decided_on(splits: Splits) -> Sequence[Example]:
        return splits.examples

    @property
    def was_cheaper(self) -> bool:
        return self.again is not None and BEST in self.again.evidence

    @property
    def claim(self) -> NoWorse:
        """A version that was promoted as better meets its controls again, at matched cost."""
        goal = "better" if self.again and not self.was_cheaper else "cheaper"
        return NoWorse(CLAIMS[goal], self.config.gate.margin, again=self.again is not None)

    @property
    def directive(self) -> Directive:
        return replace(self.template, texts=self.again.texts) if self.again else super().directive

    @property
    def out(self) -> Path:
        version = f"v{self.again.version}-" if self.again else ""
        return (
            self.config.out
            or Path("runs") / f"{self.config.name}-audit-{version}{super().out.name[-8:]}"
        )


def prepare_audit(typed: Mapping[str, Any]) -> Subject:
    gate = typed.get("gate", {})
    if not isinstance(gate, Mapping):
        raise InputError("gate is a section. Set one of its keys, such as gate.margin.")
    # A config that is shared with the gate may name its goal, which an audit does not have.
    given = {**typed, "gate": {key: value for key, value in gate.items() if key != "goal"}}
    store = Store()
    name = str(given.get("name") or validate(Config, given).name)
    ledger = Ledger(store, name)
    if given.get("directive") is None:
        return _promoted_again(given, store.load(name), ledger)
    in_use = store.load(name) if store.versions(name) else None
    if in_use:
        given = _inherit(in_use, ledger, given)
    elif not (given.get("base") or given.get("current")):
        raise InputError(
            f'Nothing is promoted as "{name}", so there is no text to compare with. Give the one '
            "in use as base=<file>, or correct name=."
        )
    subject = _new_text(given, in_use)
    if in_use:
        _require_its_data(subject, ledger, typed)
    return _on_open_tasks(subject, ledger, in_use)


def _inherit(version: Directive, ledger: Ledger, given: Mapping[str, Any]) -> dict[str, Any]:
    version = replace(version, evidence=evidence_for(ledger.store, version))
    inherited = inherit(version, given)
    if look := _look_of(version, ledger):
        inherited["gate"] = {"min_lift": look.min_lift, **inherited.get("gate", {})}
    return inherited


def _look_of(version: Directive, ledger: Ledger) -> Look | None:
    return ledger.look(str(version.evidence.get("look_id")))


def _promoted_again(typed: Mapping[str, Any], promoted: Directive, ledger: Ledger) -> Subject:
    if promoted.version == BASE_VERSION:
        raise InputError(
            f'The base prompt of "{promoted.name}" is in use, so there is no gain to measure '
            f"again. Add directive=promoted:{promoted.name}@1 to compare that version with it."
        )
    if typed.get("current"):
        raise InputError(
            "current: with no directive=, an audit measures the promoted version. Remove it."
        )
    if typed.get("baseline") and BEST not in promoted.evidence:
        raise InputError(
            "baseline: this version was not promoted as cheaper than another model. Remove it."
        )
    given = _like(promoted)
    look = _look_of(promoted, ledger)
    if look and look.base and any(look.base.values()):
        given["base"] = {key: Inline(text=text) for key, text in look.base.items()}
    given |= _inherit(promoted, ledger, typed)
    given["directive"] = f"promoted:{promoted.name}"
    subject = replace(prepare_as(Subject, validate(Config, given)), again=promoted)
    _require_its_data(subject, ledger, typed)
    return _on_test_tasks(subject, ledger, look)


def _require_its_data(subject: Subject, ledger: Ledger, typed: Mapping[str, Any]) -> None:
    """Refuse to fall back on the demo's data for a directive whose own data is not stored."""
    is_default = subject.config.data.kind == "demo" and "data" not in typed
    if is_default and not _looked_at(ledger, subject.examples):
        raise InputError(
            f'data: "{subject.config.name}" does not say which tasks it was proven on. Add '
            "data.path=<file>, with the columns that the gate was given."
        )


def _new_text(given: Mapping[str, Any], in_use: Directive | None) -> Subject:
    """It runs as the one in use does, unless told otherwise. One file replaces one text."""
    config = validate(Config, given)
    if in_use is None or given.keys() & {"surface", "strategy"}:
        return prepare_as(Subject, config)
    given = {**_like(in_use), **given}
    source = config.directive
    if not (isinstance(source, Inline) or (isinstance(source, str) and Path(source).is_file())):
        return prepare_as(Subject, validate(Config, given))
    stem = Path(source).stem if isinstance(source, str) else ""
    only = in_use.surfaces if len(in_use.surfaces) == 1 else ()
    fitting = [surface for surface in (stem, *only, "system") if surface in in_use.surfaces]
    if not fitting:
        raise InputError(
            f"directive: v{in_use.version} has several texts ({', '.join(in_use.surfaces)}). Name "
            "the file after the one that it replaces, or give a folder."
        )
    subject = prepare_as(
        Subject, validate(Config, {**given, "directive": f"promoted:{in_use.name}"})
    )
    texts = overlay(in_use.texts, TextReader().read(source, fitting[:1], "directive"))
    return replace(subject, seeds=[Seed(stem or "given text", texts)])


def _like(in_use: Directive) -> dict[str, Any]:
    return {
        "surface": in_use.surfaces,
        "strategy": in_use.strategy,
        "k": in_use.k,
        "selector": in_use.selector,
    }


def _on_open_tasks(subject: Subject, ledger: Ledger, in_use: Directive | None) -> Subject:
    """Never on rows that a look has sealed, or that the config keeps for the gate."""
    splits = subject.splits
    tasks = [*splits.train, *splits.heldout]
    # Another split of the same rows must not reach them either.
    sealed = {example.family for example in _looked_at(ledger, ledger.unspoiled(tasks))}
    # A task that is used here spoils its whole family, which may reach into the test split.
    sealed |= {example.family for example in ledger.unspoiled(splits.test)}
    tasks = [example for example in tasks if example.family not in sealed]
    for directive in filter(None, (subject.directive, in_use, subject.current)):
        tasks = without_pasted(tasks, directive.texts, subject.origins)
    if in_use:
        note = f"If a search chose v{in_use.version} on these tasks, they flatter it a little."
        subject = replace(subject, notes=(note,))
    return _with_tasks(subject, tasks)


def _looked_at(ledger: Ledger, examples: Sequence[Example]) -> list[Example]:
    sealed = {task for look in ledger.looks() for task in look.tasks}
    return [example for example in examples if example.task.hash in sealed]


def _on_test_tasks(subject: Subject, ledger: Ledger, look: Look | None) -> Subject:
    """The controls run `base`, so a new text given there would get its look for nothing."""
    promoted = subject.again
    store = ledger.store
    assert promoted and promoted.version
    if _like(replace(subject.directive, surfaces=promoted.surfaces)) != _like(promoted):
        raise InputError(
            f"With no directive=, an audit runs v{promoted.version} as it was promoted. Remove "
            f"strategy, k and selector, or add directive=promoted:{promoted.name} to compare those "
            "settings with its own."
        )
    if not (look and _was_gated_against_base(subject, look)):
        if subject.config.base is None:
            raise InputError(
                f"base: the ledger does not say what v{promoted.version} was measured against. "
                "Give the prompt that it replaced as base=<file>, or an empty file if there was "
                "none."
            )
        why = f"base is not known to be the prompt that v{promoted.version} was measured against"
    elif store.is_edited(promoted.name, promoted.version):
        why = f"v{promoted.version} was edited after its gate"
    else:
        # A file of new rows has no split to respect, since nothing is being chosen.
        is_new = subject.config.data.test is None and not _looked_at(ledger, subject.examples)
        tasks = subject.examples if is_new else subject.splits.test
        tasks = without_pasted(ledger.unspoiled(tasks), promoted.texts, subject.origins)
        return _with_tasks(replace(subject, stay_sealed=True), tasks)
    subject = _on_open_tasks(subject, ledger, promoted)
    return replace(subject, notes=(f"The test tasks stay sealed, because {why}.", *subject.notes))


def _was_gated_against_base(subject: Subject, look: Look) -> bool:
    """A look may hold its base only in its id, which the same rows and graders give again."""
    if look.base is not None:
        return look.base == subject.base.texts
    bar = GateConfig(min_lift=look.min_lift, max_attempts=look.max_attempts, repeats=look.repeats)
    then: dict[str, Any] = {"gate": bar}
    for role in ("model", "analyst"):
        stored = look.finalist.settings.get(role)
        if stored and not subject.config.worker.is_agent:
            then[role] = ModelConfig.model_validate(stored)
    question = subject.with_settings(then).question
    return digest(question, look.finalist.fingerprint)[:16] == look.id


def _with_tasks(subject: Subject, tasks: Sequence[Example]) -> Subject:
    if (families := count_families(tasks)) < FEWEST_FAMILIES:
        split = "unused test" if subject.stay_sealed else "train and held-out"
        raise InputError(
            f"data: this audit runs on the {split} tasks, and has {families} independent ones of "
            f"the {FEWEST_FAMILIES} that it needs. Add rows, or give it a file that the gate does "
            "not use: data.path=<file> 'data.split=[1,0,0]'. "
            f"{stories_note(subject.splits)}".strip()
        )
    return replace(subject, tasks=tasks)

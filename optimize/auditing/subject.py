"""What an audit measures, and on which tasks. It must never be a free look at the sealed ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from directives.directive import Directive
from directives.errors import InputError
from directives.store import Store
from evaluators.measure.compare import BEST
from evaluators.tasks.splits import count_families
from evaluators.tasks.task import Example
from optimize.gate.pasted import without_pasted
from optimize.job.config import Config, Inline, validate
from optimize.job.experiment import Experiment, prepare_as
from optimize.state.ledger import Ledger

FEWEST_FAMILIES = 6


@dataclass(frozen=True)
class Subject(Experiment):
    """`again` is the promoted version to measure again, and None where a new text is compared with what is in use.

    Unless the tasks `stay_sealed`, they are recorded as having helped to choose a text.
    """

    again: Directive | None = None
    tasks: Sequence[Example] = ()
    stay_sealed: bool = False
    notes: tuple[str, ...] = ()

    @property
    def job(self) -> str:
        return "audit"

    @property
    def directive(self) -> Directive:
        return replace(self.template, texts=self.again.texts if self.again else self.seeds[0].texts)

    @property
    def out(self) -> Path:
        return self.config.out or Path("runs") / f"{self.config.name}-audit-{super().out.name[-8:]}"


def prepare_audit(given: Mapping[str, Any]) -> Subject:
    store, gate = Store(), given.get("gate", {})
    if not isinstance(gate, Mapping):
        raise InputError("gate is a section. Set one of its keys, such as gate.margin.")
    # Only a head-to-head comparison knows a baseline model, and an audit of a new text is one.
    typed = validate(Config, {**given, "gate": {**gate, "goal": "cheaper", "min_lift": 0}})
    ledger = Ledger(store, typed.name)
    if typed.directive is not None:
        in_use = store.load(typed.name) if store.versions(typed.name) else None
        if not (in_use or typed.base or typed.current):
            raise InputError(
                f'Nothing is promoted as "{typed.name}", so there is no text to compare with. Give the one in use as '
                "base=<file>, or correct name=."
            )
        own = {**_like(in_use, given), **given, "gate": typed.gate}
        return _on_open_tasks(prepare_as(Subject, validate(Config, own)), ledger, in_use)
    promoted = store.load(typed.name)
    if typed.current:
        raise InputError("current: with no directive=, an audit measures the promoted version. Remove it.")
    if typed.baseline and BEST not in promoted.evidence:
        raise InputError("baseline: this version was not promoted as cheaper than another model. Remove it.")
    look = ledger.look(str(promoted.evidence.get("look_id")))
    known = look.base if look else None
    base = {"base": {key: Inline(text=text) for key, text in known.items()}} if known and any(known.values()) else {}
    goal = typed.gate.model_copy(update={"goal": "cheaper" if BEST in promoted.evidence else "better"})
    own = {**_like(promoted, {}), **base, **given, "gate": goal, "directive": f"promoted:{promoted.name}"}
    subject = replace(prepare_as(Subject, validate(Config, own)), again=promoted)
    return _on_test_tasks(subject, ledger, known)


def _like(in_use: Directive | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """A new text runs as the one in use does, unless told otherwise. One file is a system prompt, if in doubt."""
    if in_use is None or given.keys() & {"surface", "strategy"}:
        return {}
    source = given.get("directive")
    is_one_text = isinstance(source, Inline) or (isinstance(source, str | Path) and Path(source).is_file())
    if is_one_text and len(in_use.surfaces) > 1:
        return {}
    return {"surface": in_use.surfaces, "strategy": in_use.strategy, "k": in_use.k, "selector": in_use.selector}


def _on_open_tasks(subject: Subject, ledger: Ledger, in_use: Directive | None) -> Subject:
    splits, notes = subject.splits, list[str]()
    if subject.config.data.test is not None:
        tasks = splits.test
        notes.append(
            f"The {len(tasks):,} tasks of data.test will be recorded as used to select, so they can never be test "
            f"tasks of {subject.config.name} again."
        )
    else:
        # Another split of the same rows must not reach those that a look has sealed.
        looked = {task for look in ledger.looks() for task in look.tasks}
        sealed = {one.family for one in ledger.unspoiled([*splits.train, *splits.heldout]) if one.task.hash in looked}
        tasks = [one for one in (*splits.train, *splits.heldout) if one.family not in sealed]
    for directive in filter(None, (subject.directive, in_use, subject.current)):
        tasks = without_pasted(tasks, directive.texts)
    if in_use and len(ledger.unspoiled(tasks)) < len(tasks):
        notes.append(f"Some of these tasks may have helped to choose v{in_use.version}, which flatters it a little.")
    return _with_tasks(replace(subject, notes=tuple(notes)), tasks)


def _on_test_tasks(subject: Subject, ledger: Ledger, gated_base: Mapping[str, str] | None) -> Subject:
    """The controls run `base`, so a new text given there would get its look for nothing."""
    promoted, store = subject.again, ledger.store
    assert promoted and promoted.version
    earlier = next((audit["base"] for audit in store.audits(promoted.name, promoted.version)), None)
    if (gated_base or earlier or subject.base.texts) != subject.base.texts:
        why = f"base is not the prompt that v{promoted.version} was measured against"
    elif store.is_edited(promoted.name, promoted.version):
        why = f"v{promoted.version} was edited after its gate"
    else:
        tasks = without_pasted(ledger.unspoiled(subject.splits.test), promoted.texts)
        return _with_tasks(replace(subject, stay_sealed=True), tasks)
    subject = _on_open_tasks(subject, ledger, promoted)
    return replace(subject, notes=(f"The test tasks stay sealed, because {why}.", *subject.notes))


def _with_tasks(subject: Subject, tasks: Sequence[Example]) -> Subject:
    if (families := count_families(tasks)) < FEWEST_FAMILIES:
        split = "unused test" if subject.stay_sealed else "train and held-out"
        raise InputError(
            f"data: this audit runs on the {split} tasks, and has {families} independent ones of the "
            f"{FEWEST_FAMILIES} that it needs. Add rows, or give it a file of its own as data.test=<file>."
        )
    return replace(subject, tasks=tasks)

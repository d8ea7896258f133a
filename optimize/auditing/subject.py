"""What an audit measures, and on which tasks. It must never be a free look at the sealed ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from directives.digest import digest
from directives.directive import Directive
from directives.errors import InputError
from directives.store import Store
from evaluators.measure.compare import BEST
from evaluators.models.config import ModelConfig
from evaluators.tasks.splits import count_families
from evaluators.tasks.task import Example
from optimize.gate.pasted import without_pasted
from optimize.gate.rules import GateConfig
from optimize.job.config import Config, Inline, validate
from optimize.job.experiment import Experiment, prepare_as
from optimize.job.texts import TextReader, overlay
from optimize.search.config import Seed
from optimize.state.events import Look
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
        version = f"v{self.again.version}-" if self.again else ""
        return (
            self.config.out
            or Path("runs") / f"{self.config.name}-audit-{version}{super().out.name[-8:]}"
        )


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
        return _on_open_tasks(_new_text(typed, given, in_use), ledger, in_use)
    promoted = store.load(typed.name)
    if typed.current:
        raise InputError(
            "current: with no directive=, an audit measures the promoted version. Remove it."
        )
    if typed.baseline and BEST not in promoted.evidence:
        raise InputError(
            "baseline: this version was not promoted as cheaper than another model. Remove it."
        )
    look = ledger.look(str(promoted.evidence.get("look_id")))
    known = look.base if look else None
    base = (
        {"base": {key: Inline(text=text) for key, text in known.items()}}
        if known and any(known.values())
        else {}
    )
    goal = typed.gate.model_copy(
        update={"goal": "cheaper" if BEST in promoted.evidence else "better"}
    )
    own = {
        **_like(promoted),
        **base,
        **given,
        "gate": goal,
        "directive": f"promoted:{promoted.name}",
    }
    subject = replace(prepare_as(Subject, validate(Config, own)), again=promoted)
    return _on_test_tasks(subject, ledger, look)


def _new_text(typed: Config, given: Mapping[str, Any], in_use: Directive | None) -> Subject:
    """It runs as the one in use does, unless told otherwise. One file replaces one text, and the others stay."""
    own, source = {**given, "gate": typed.gate}, typed.directive
    if in_use is None or given.keys() & {"surface", "strategy"}:
        return prepare_as(Subject, validate(Config, own))
    if not (isinstance(source, Inline) or (isinstance(source, str) and Path(source).is_file())):
        return prepare_as(Subject, validate(Config, _like(in_use) | own))
    stem = Path(source).stem if isinstance(source, str) else ""
    fitting = [
        one
        for one in (stem, *in_use.surfaces[: len(in_use.surfaces) == 1], "system")
        if one in in_use.surfaces
    ]
    if not fitting:
        raise InputError(
            f"directive: v{in_use.version} has several texts ({', '.join(in_use.surfaces)}). Name the file after the "
            "one that it replaces, or give a folder."
        )
    subject = prepare_as(
        Subject, validate(Config, _like(in_use) | own | {"directive": f"promoted:{in_use.name}"})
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
        sealed = {
            one.family
            for one in ledger.unspoiled([*splits.train, *splits.heldout])
            if one.task.hash in looked
        }
        tasks = [one for one in (*splits.train, *splits.heldout) if one.family not in sealed]
    for directive in filter(None, (subject.directive, in_use, subject.current)):
        tasks = without_pasted(tasks, directive.texts)
    if in_use and subject.config.data.test is None:
        notes.append(
            f"If a search chose v{in_use.version} on these tasks, they flatter it a little."
        )
    return _with_tasks(replace(subject, notes=tuple(notes)), tasks)


def _on_test_tasks(subject: Subject, ledger: Ledger, look: Look | None) -> Subject:
    """The controls run `base`, so a new text given there would get its look for nothing."""
    promoted, store, own = subject.again, ledger.store, subject.directive
    assert promoted and promoted.version
    if (own.strategy, own.k, own.selector) != (promoted.strategy, promoted.k, promoted.selector):
        raise InputError(
            f"With no directive=, an audit runs v{promoted.version} as it was promoted. Remove strategy, k and "
            f"selector, or add directive=promoted:{promoted.name} to compare those settings with its own."
        )
    if not (look and _was_gated_against_base(subject, look)):
        if subject.config.base is None:
            raise InputError(
                f"base: the ledger does not say what v{promoted.version} was measured against. Give the prompt that "
                "it replaced as base=<file>, or an empty file if there was none."
            )
        why = f"base is not known to be the prompt that v{promoted.version} was measured against"
    elif store.is_edited(promoted.name, promoted.version):
        why = f"v{promoted.version} was edited after its gate"
    else:
        tasks = without_pasted(ledger.unspoiled(subject.splits.test), promoted.texts)
        return _with_tasks(replace(subject, stay_sealed=True), tasks)
    subject = _on_open_tasks(subject, ledger, promoted)
    return replace(subject, notes=(f"The test tasks stay sealed, because {why}.", *subject.notes))


def _was_gated_against_base(subject: Subject, look: Look) -> bool:
    """A look of release 1 holds its base only in its id, which comes out again from the same rows and graders."""
    if look.base is not None:
        return look.base == subject.base.texts
    settings, bar = (
        look.finalist.settings,
        {key: getattr(look, key) for key in ("min_lift", "max_attempts", "repeats")},
    )
    roles = (
        []
        if subject.config.worker.is_agent
        else [role for role in ("model", "analyst") if settings.get(role)]
    )
    then = {role: ModelConfig.model_validate(settings[role]) for role in roles} | {
        "gate": GateConfig(**bar)
    }
    question = replace(subject, config=subject.config.model_copy(update=then)).question
    return digest(question, look.finalist.fingerprint)[:16] == look.id


def _with_tasks(subject: Subject, tasks: Sequence[Example]) -> Subject:
    if (families := count_families(tasks)) < FEWEST_FAMILIES:
        split = "unused test" if subject.stay_sealed else "train and held-out"
        raise InputError(
            f"data: this audit runs on the {split} tasks, and has {families} independent ones of the "
            f"{FEWEST_FAMILIES} that it needs. Add rows, or give it a file of its own as data.test=<file>."
        )
    return replace(subject, tasks=tasks)

"""Which families a study tests, which its pilot takes, and which it leaves out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from directives.digest import digest
from directives.errors import InputError
from directives.store import Store
from evaluators.measure.statistics import sign_test, smallest_passing_lift
from evaluators.tasks.files.headers import fold
from evaluators.tasks.task import Example, find_field
from optimize.commands.study.design import Design
from optimize.commands.study.scenarios import read_scenarios
from optimize.job.inputs.data import read_examples
from optimize.state.ledger import Ledger, alpha_of, ledgers


@dataclass(frozen=True)
class Selection:
    """With no `tasks`, the whole study is a pilot."""

    tasks: list[Example]
    pilot: list[Example]
    excluded: list[Example]


def select_tasks(design: Design, earlier_pilot: Collection[str] = ()) -> Selection:
    """Divide the test families between the study and its pilot.

    `earlier_pilot` holds the task hashes of the pilot before an amendment. They may serve in a
    pilot again.
    """
    settings = design.config.study
    pool = design.first.splits.test
    barred = _named(design) | _beside_the_test_file(design)
    used = developed_on(pool)
    piloted = {example.family for example in pool if example.task.hash in earlier_pilot} & used
    usable = {example.family for example in pool} - barred - (used - piloted)
    order = sorted(
        usable, key=lambda family: (family not in piloted, digest(design.config.seed, family))
    )
    if not order:
        raise InputError(
            f"data: none of the {len(pool)} test tasks is left once those used for development "
            "are excluded. A study needs tasks that chose no text: add some, or give data.split "
            "a share for the test."
        )
    pilot = order[: settings.pilot.families]
    main = [family for family in order[settings.pilot.families :] if family not in piloted]
    ledger = Ledger(Store(), design.config.name)
    hashes = {example.task.hash for example in _in_order(pool, main)}
    if dropped := next(
        (tested - hashes for tested in ledger.study_looks() if tested & hashes and tested - hashes),
        None,
    ):
        raise InputError(
            f"data: this design keeps some tasks of an earlier study and drops {len(dropped)}. "
            "Choosing tasks once results exist can prove anything. Keep them all, or use only "
            "fresh ones."
        )
    fewest = fewest_families(design, alpha_of(1 + ledger.looks_at(_in_order(pool, main))))
    if len(main) < fewest:
        if len(order) >= fewest and not piloted:
            raise InputError(
                f"study.pilot.families: the pilot would leave {len(main)} of the {len(order)} "
                f"families, and the study needs {fewest}. Make the pilot smaller, or add tasks."
            )
        if piloted and (fresh := len(order) - len(piloted)):
            raise InputError(
                f"data: beside those of its earlier pilot the study has {fresh} fresh families, "
                f"and needs {fewest + max(0, settings.pilot.families - len(piloted))}. Add more, "
                "or a run would only use them up."
            )
        pilot, main = order, []
    elif "steers" in settings.rule:
        read_scenarios(_in_order(pool, main), settings.steer)
    kept = {*pilot, *main}
    return Selection(
        tasks=_in_order(pool, main),
        pilot=_in_order(pool, pilot),
        excluded=[example for example in pool if example.family not in kept],
    )


def fewest_families(design: Design, alpha: float) -> int:
    """`study.min_families`, or more if no result on so few could pass."""
    settings = design.config.study
    fewest = settings.min_families
    while ("lift" in settings.rule and smallest_passing_lift(fewest, alpha) > 1) or (
        settings.counts_effort and sign_test(fewest, 0) > alpha
    ):
        fewest += 1
    return fewest


def developed_on(examples: Sequence[Example]) -> set[str]:
    """The families that helped to choose a text, under any name.

    A study may test that text under a new name.
    """
    fresh = list(examples)
    for ledger in ledgers(Store()):
        fresh = ledger.unspoiled(fresh)
    return {example.family for example in examples} - {example.family for example in fresh}


def _named(design: Design) -> set[str]:
    column = design.config.data.family
    families: dict[str, set[str]] = {}
    for example in design.first.examples if design.config.study.exclude else ():
        label = find_field(example.task.fields, column) if column else None
        for name in (
            example.task.id,
            example.task.id.removeprefix("test/"),
            *([] if label is None else [str(label)]),
        ):
            families.setdefault(fold(name), set()).add(example.family)
    if unknown := [name for name in design.config.study.exclude if fold(name) not in families]:
        raise InputError(
            f'study.exclude: "{unknown[0]}" is neither a task\'s id nor a family. Correct or '
            "remove it."
        )
    return {family for name in design.config.study.exclude for family in families[fold(name)]}


def _beside_the_test_file(design: Design) -> set[str]:
    """The families of `data.path`, if there is a test file too.

    A search gives a shared family to the test. A study comes after development, and so must give it
    up.
    """
    if design.config.data.test is None or design.config.data.path is None:
        return set()
    return {example.family for example in read_examples(design.config)[0]}


def _in_order(pool: Sequence[Example], families: Sequence[str]) -> list[Example]:
    place = {family: at for at, family in enumerate(families)}
    return sorted(
        (example for example in pool if example.family in place),
        key=lambda example: place[example.family],
    )

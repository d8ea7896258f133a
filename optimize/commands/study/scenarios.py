"""Tasks on which a steer must fire, or must not. One miss fails the study."""

from collections.abc import Mapping, Sequence

from directives.errors import InputError
from evaluators.measure.rollout import Rollout, kept
from evaluators.strategies.run import steer_of
from evaluators.tasks.files.headers import fold
from evaluators.tasks.task import Example, find_field
from optimize.state.findings import Ruling

SHOWN_MISSES = 5
_FIRES = dict.fromkeys(("fire", "must", "yes", "true", "1"), True)
_FIRES |= dict.fromkeys(("quiet", "must not", "no", "false", "0"), False)


def read_scenarios(examples: Sequence[Example], column: str) -> dict[str, bool]:
    """Whether a steer must fire, by task id. A task with an empty cell is no scenario."""
    scenarios = {}
    for example in examples:
        cell = find_field(example.key.fields, column)
        if word := "" if cell is None else fold(str(cell)):
            if word not in _FIRES:
                raise InputError(
                    f'{example.place}: the column "{column}" holds "{cell!s:.40}". '
                    "Write fire or quiet, or leave it empty."
                )
            scenarios[example.task.id] = _FIRES[word]
    if not scenarios:
        raise InputError(
            f'study.rule: none of the study\'s tasks has fire or quiet in the column "{column}". '
            "Add some."
        )
    return scenarios


def fired(rollout: Rollout) -> bool:
    """Whether a steer fired.

    Where an analyst was asked, it must have found a fault. An agent that steers itself says so in
    its state.
    """
    shots = rollout.work.shots
    critiques = rollout.work.critiques
    if any(
        isinstance(shot.attempt.state, Mapping) and shot.attempt.state.get("steered")
        for shot in shots
    ):
        return True
    return any(map(steer_of, critiques)) if critiques else any(shot.steered for shot in shots)


def rule_on_steers(rollouts: Sequence[Rollout], scenarios: Mapping[str, bool]) -> Ruling:
    on_scenarios = [rollout for rollout in rollouts if rollout.task in scenarios]
    missed = sorted(
        {
            rollout.task
            for rollout in kept(on_scenarios)
            if fired(rollout) != scenarios[rollout.task]
        }
    )
    silent, needless = (
        [task for task in missed if scenarios[task] is must] for must in (True, False)
    )
    figures = {"scenarios": len(scenarios), "did_not_fire": silent, "fired_needlessly": needless}
    if missed:
        faults = {"did not fire where it must": silent, "fired where it must not": needless}
        said = [f"{fault} ({_some(tasks)})" for fault, tasks in faults.items() if tasks]
        return Ruling("steers", "not_proven", f"A steer {', and '.join(said)}.", figures)
    if lost := sorted({rollout.task for rollout in on_scenarios if rollout.lost}):
        return Ruling(
            "steers",
            "inconclusive",
            f"Outages took scenarios ({_some(lost)}).",
            figures,
            final=False,
        )
    return Ruling(
        "steers",
        "proven",
        f"A steer fired or kept quiet as it must in all {len(scenarios)} scenarios.",
        figures,
    )


def _some(tasks: Sequence[str]) -> str:
    more = len(tasks) - SHOWN_MISSES
    return ", ".join(tasks[:SHOWN_MISSES]) + f" and {more} more" * (more > 0)

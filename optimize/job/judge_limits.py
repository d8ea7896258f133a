"""What the judges of calls and of sets, and the metrics over classes, cannot be combined with."""

from collections import Counter
from collections.abc import Mapping, Sequence

from directives.errors import InputError
from evaluators.measure.statistics import smallest_passing_lift
from evaluators.tasks.task import Example
from optimize.job.config import Config


def require_supported(config: Config) -> None:
    judge = config.judge
    metric = config.judge.class_metric
    if not metric and judge.kind not in ("tool_call", "labels"):
        return
    setting = f"judge.metric={metric}" if metric else f"judge={judge.kind}"
    for name, is_set in (("gate.labels", config.gate.labels), ("teacher", config.teacher)):
        if is_set:
            raise InputError(
                f"{name}: {setting} needs a key from the data for every task. "
                "Remove one of the two."
            )
    if metric and type(config) is not Config:
        raise InputError(
            f"{setting} serves optimize, gate, audit and sweeps. This command compares mean "
            "scores. Remove judge.metric."
        )
    if metric and config.gate.goal == "cheaper" and config.directive is None:
        raise InputError(
            f"gate.goal: a search for a cheaper text cannot hold {setting}. Remove one of the two, "
            "or test a text that you have with `beatblind gate`."
        )


def least_provable(
    tested: Sequence[Example], classes: Mapping[str, str], alpha: float
) -> tuple[float, str]:
    """About the least gain that a look can prove where classes count alike, and a note on why."""
    families = {(classes[example.task.id], example.family) for example in tested}
    sizes = Counter(dict.fromkeys(sorted(set(classes.values())), 0))
    sizes.update(name for name, _ in families)
    absent = [name for name, size in sizes.items() if not size]
    rarest = min(+sizes, key=sizes.__getitem__, default="")
    least = smallest_passing_lift(len(sizes) * sizes[rarest], alpha) + len(absent) / len(sizes)
    cause = f'"{rarest}" has {sizes[rarest]:,} test tasks'
    if absent:
        cause = f'no test task has {len(absent)} of them, such as "{absent[0]}"'
    least = min(1.0, least)
    return least, (
        f"judge.metric counts all classes alike, and {cause}. A gain below about "
        f"{100 * least:.0f} points cannot be proven. More rows of the rarest classes lower that."
    )

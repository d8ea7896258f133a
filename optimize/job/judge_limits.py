"""What the judges of calls and of sets, and the metrics over classes, cannot be combined with."""

from collections import Counter
from collections.abc import Mapping, Sequence

from directives.errors import InputError
from evaluators.measure.statistics import smallest_passing_lift
from evaluators.tasks.task import Example
from optimize.job.config import Config


def require_supported(config: Config) -> None:
    judge, metric = config.judge, config.judge.class_metric
    if not metric and judge.kind not in ("tool_call", "labels"):
        return
    setting = f"judge.metric={metric}" if metric else f"judge={judge.kind}"
    for name, is_set in (("gate.labels", config.gate.labels), ("teacher", config.teacher)):
        if is_set:
            raise InputError(
                f"{name}: {setting} needs a key from the data for every task. Remove one of the two."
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


def rarest_class_note(tested: Sequence[Example], classes: Mapping[str, str], alpha: float) -> str:
    """How the rarest class limits what a look can show of a metric that counts each class alike."""
    families = {(classes[example.task.id], example.family) for example in tested}
    sizes = Counter(dict.fromkeys(sorted(set(classes.values())), 0))
    sizes.update(name for name, _ in families)
    if absent := [name for name, size in sizes.items() if not size]:
        return (
            f'The test tasks lack {len(absent)} of the {len(sizes)} classes, such as "{absent[0]}". '
            "judge.metric takes those for lost, which a gain must outweigh. Add rows of each class."
        )
    rarest = min(sizes, key=sizes.__getitem__)
    least = min(1.0, smallest_passing_lift(len(sizes) * sizes[rarest], alpha))
    return (
        f'judge.metric counts each class alike, and "{rarest}" has {sizes[rarest]:,} test '
        f"tasks. A gain below about {100 * least:.0f} points cannot be proven."
    )

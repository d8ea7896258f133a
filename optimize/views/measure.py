"""What a run's scores are in."""

from evaluators.measure.class_metrics import METRIC_NAMES
from optimize.state.record import Record


def metric_name(record: Record) -> str:
    """Of the run's `judge.metric` over classes. Empty if its scores are mean grades."""
    judge = record.opened.config["judge"] if record.opened else {}
    return METRIC_NAMES.get(judge.get("metric") or "", "") if judge.get("kind") == "label" else ""


def capitalized(name: str) -> str:
    """Unlike `str.capitalize`, it leaves the F of macro-F1 as it is."""
    return name[:1].upper() + name[1:]

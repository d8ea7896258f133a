"""The figures of `result.json` for MLflow: exact ones as metrics, and short ones as tags."""

import re
from collections.abc import Mapping
from typing import Any

from evaluators.measure.compare import Lift
from optimize.views.costs import cost_of

Figures = Mapping[str, Any]
Metrics = dict[str, float | None]

# The table prints a metric with all its digits.
HEADLINE = ("score", "lift", "interval", "n", "cost")


def lift_metrics(lift: Lift) -> dict[str, float]:
    return {"lift": lift.mean, "lift_ci_low": lift.ci[0], "lift_ci_high": lift.ci[1]}


def verdict_tags(details: Figures) -> dict[str, Any]:
    tags = {
        key: details[key]
        for key in ("verdict", "headline", "measure", "reason", "next_step", "version")
    }
    if keys := details.get("model_labelled_keys"):
        tags["model_labelled_keys"] = keys
    return tags


def gate_metrics(gate: Figures | None) -> Metrics:
    if gate is None:
        return {}
    metrics = {
        "test_score": gate["score"],
        "test_n": gate["n"],
        "look": gate["look"],
        "alpha": gate["alpha"],
    }
    metrics["test_lift"] = _strongest(gate)["lift"]
    for name, control in gate["controls"].items():
        figures = {key: control[key] for key in ("k", "score", "cost_ratio", "lift", "p")}
        figures |= {"lift_ci_low": control["ci"][0], "lift_ci_high": control["ci"][1]}
        metrics |= {
            f"test/{name.replace('@', '_at_')}/{key}": value for key, value in figures.items()
        }
    if labelled := gate["labelled"]:
        metrics |= {"test_labels": labelled["labels"], "test_differing": labelled["differing"]}
    if saving := gate["saving"]:
        metrics |= {"test_saving": saving["share"], **_ends("test_saving_ci", saving["ci"])}
    return (
        metrics
        | change_metrics("test/metric", gate["metrics"])
        | change_metrics("test/slice", gate["slices"])
    )


def change_metrics(group: str, changes: Mapping[str, Figures] | None) -> Metrics:
    """Further metrics or protected slices, each with its interval and its change from before."""
    metrics: Metrics = {}
    for name, change in (changes or {}).items():
        figures = {key: change[key] for key in ("score", "before", "change")}
        figures |= _ends("change_ci", change["change_ci"])
        if change["ci"]:
            figures |= _ends("ci", change["ci"])
        folder = re.sub(r"[^\w -]", "_", name)  # MLflow reads a name as a path
        metrics |= {f"{group}/{folder}/{key}": value for key, value in figures.items()}
    return metrics


def candidate_headline(candidate: Figures) -> dict[str, str]:
    heldout = candidate["heldout"]
    if not heldout:
        return {}
    unit = "usd" if candidate["cost"]["usd"] else "tokens"
    cost = cost_of(candidate["cost"][unit], unit)
    tasks = f"{heldout['n']:,} held-out"
    if candidate.get("model_labelled"):
        tasks += ", model-labelled"
    return headline(heldout["score"], heldout.get("lift"), heldout.get("lift_ci"), tasks, cost)


def gate_headline(gate: Figures) -> dict[str, str]:
    control = _strongest(gate)
    cost = cost_of(gate["cost"], gate["matched_on"])
    return headline(gate["score"], control["lift"], control["ci"], f"{gate['n']:,} test", cost)


def arm_headline(metrics: Figures) -> dict[str, str]:
    """Of a row of a bench or a study."""
    if metrics.get("score") is None:
        return {}
    ci = (metrics["lift_ci_low"], metrics["lift_ci_high"]) if "lift" in metrics else None
    costs = (
        cost_of(value, name[5:])
        for name, value in metrics.items()
        if re.fullmatch("cost_(?!ratio).*", name)
    )
    return headline(
        metrics["score"], metrics.get("lift"), ci, str(metrics.get("n", "")), next(costs, "")
    )


def headline(
    score: float | None, lift: float | None, ci: tuple[float, float] | None, n: str, cost: str
) -> dict[str, str]:
    lifts = (
        ("", "")
        if lift is None or ci is None
        else (f"{lift:+.2f}", f"[{ci[0]:+.2f}, {ci[1]:+.2f}]")
    )
    level = "" if score is None else f"{score:.2f}"
    return dict(zip(HEADLINE, (level, *lifts, n, cost), strict=True))


def _strongest(gate: Figures) -> Figures:
    strongest: Figures = min(
        gate["controls"].values(),
        key=lambda control: (round(control["lift"], 12), control["ci"][0]),
    )
    return strongest


def _ends(name: str, ci: tuple[float, float]) -> Metrics:
    return {f"{name}_low": ci[0], f"{name}_high": ci[1]}

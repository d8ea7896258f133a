"""Saved views of MLflow's table of runs. Left alone, the table shows no metric and folds every candidate away."""

import json

ORDER = "beatblind.order"
KIND = "beatblind.kind"
CANDIDATES, JOBS = "candidates", "jobs"

_SCORE = ("heldout_score", "heldout_ci_low", "heldout_ci_high")


def order_key(started_ms: int, rank: int) -> str:
    """Sorted downwards, it lists the newest job (rank 0), then its candidates by rank, then the job before.

    A link cannot unfold child runs, but a table that is sorted by a tag is flat.
    """
    return f"{started_ms:014}.{999_999 - rank:06}"


def _view(name: str, condition: str, order: str, metrics: tuple[str, ...], tags: tuple[str, ...]) -> str:
    columns = [*(f"metrics.`{metric}`" for metric in metrics), *(f"tags.`{tag}`" for tag in tags)]
    state = {"searchFilter": condition, "orderByKey": order, "orderByAsc": False, "selectedColumns": columns}
    state |= {"columnOrder": columns, "columnWidths": dict.fromkeys(columns, 135)}
    return json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})


VIEWS = {
    CANDIDATES: _view(
        "Candidates",
        "",
        f"tags.`{ORDER}`",
        (*_SCORE, "heldout_n", "heldout_lift", "cost_tokens", "cost_usd"),
        ("verdict",),
    ),
    JOBS: _view(
        "Jobs",
        f"tags.`{KIND}` != 'candidate'",
        "metrics.`heldout_score`",
        (*_SCORE, "heldout_lift", "cost_tokens", "cost_usd", "test_score", "test_lift"),
        ("verdict",),
    ),
}
VIEW_TAGS = {f"mlflow.sharedViewState.{key}": view for key, view in VIEWS.items()}

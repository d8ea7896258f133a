"""Saved views of MLflow's table of runs. Left alone, the table shows no metric and folds every candidate away."""

import json

ORDER = "beatblind.order"
KIND = "beatblind.kind"
CANDIDATES, JOBS = "candidates", "jobs"

# These four must fit in a laptop's window, beside the panel that MLflow opens on a first visit.
_FIRST = ("heldout_score", "heldout_ci_low", "heldout_ci_high", "cost_tokens")
_NAME = "attributes.`Run Name`"


def order_key(started_ms: int, rank: int) -> str:
    """Sorted downwards, it lists the newest job (rank 0), then its candidates by rank, then the job before.

    A link cannot unfold child runs, but a table that is sorted by a tag is flat.
    """
    return f"{started_ms:014}.{999_999 - rank:06}"


def _view(name: str, condition: str, order: str, metrics: tuple[str, ...], tags: tuple[str, ...]) -> str:
    columns = [*(f"metrics.`{metric}`" for metric in metrics), *(f"tags.`{tag}`" for tag in tags)]
    state = {"searchFilter": condition, "orderByKey": order, "orderByAsc": False, "selectedColumns": columns}
    state |= {"columnOrder": [_NAME, *columns], "columnWidths": {_NAME: 240, **dict.fromkeys(columns, 118)}}
    return json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})


VIEWS = {
    CANDIDATES: _view(
        "Candidates",
        "",
        f"tags.`{ORDER}`",
        (*_FIRST, "heldout_n", "heldout_lift", "cost_usd"),
        ("verdict",),
    ),
    JOBS: _view(
        "Jobs",
        f"tags.`{KIND}` != 'candidate'",
        "metrics.`heldout_score`",
        (*_FIRST, "heldout_lift", "cost_usd", "test_score", "test_lift"),
        ("verdict",),
    ),
}
VIEW_TAGS = {f"mlflow.sharedViewState.{key}": view for key, view in VIEWS.items()}

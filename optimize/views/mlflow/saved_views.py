"""Saved views of MLflow's table of runs. Left alone, the table shows no metric and folds every candidate away."""

import json

from optimize.views.mlflow.figures import HEADLINE

ORDER, JOB_ORDER = "beatblind.order", "beatblind.job_order"
KIND, STATUS = "beatblind.kind", "beatblind.status"
EVERYTHING, JOBS = "results", "results-by-job"

# The date cannot be hidden, so it is narrowed.
_PINNED = {"attributes.`Run Name`": 236, "runDateAndNestInfo": 70}
# These must fit in a laptop's window, beside the panel that MLflow opens on a first visit.
_WIDTHS = dict(zip(("verdict", *HEADLINE), (92, 64, 62, 114, 96, 126), strict=True))


def order_key(started_ms: int, rank: int) -> str:
    """Sorted downwards, it lists the newest job (rank 0), then its candidates by rank, then the job before.

    A link cannot unfold child runs, but a table that is sorted by a tag is flat.
    """
    return f"{started_ms:014}.{999_999 - rank:06}"


def _view(name: str, condition: str, order: str, tags: dict[str, int]) -> str:
    widths = {f"tags.`{tag}`": width for tag, width in tags.items()}
    state = {"searchFilter": condition, "orderByKey": f"tags.`{order}`", "orderByAsc": False}
    state |= {
        "selectedColumns": list(widths),
        "columnOrder": [*_PINNED, *widths],
        "columnWidths": {**_PINNED, **widths},
    }
    return json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})


VIEWS = {
    EVERYTHING: _view("Jobs and candidates", "", ORDER, _WIDTHS),
    JOBS: _view("Jobs only", f"tags.`{KIND}` != 'candidate'", JOB_ORDER, {**_WIDTHS, STATUS: 130}),
}
VIEW_TAGS = {f"mlflow.sharedViewState.{key}": view for key, view in VIEWS.items()}

"""Saved views of MLflow's table of runs, which otherwise shows no figure and no candidate."""

import json

ORDER = "beatblind.order"
JOB_ORDER = "beatblind.job_order"
KIND = "beatblind.kind"
STATUS = "beatblind.status"
EVERYTHING = "results"
JOBS = "results-by-job"

# The date cannot be hidden, so it is narrowed to its status icon.
_PINNED = {"attributes.`Run Name`": 222, "runDateAndNestInfo": 40}
# The first four fit in 1280 pixels, beside the panel that MLflow opens on a first visit.
_WIDTHS = {"verdict": 88, "score": 58, "n": 94, "cost": 122, "lift": 62, "interval": 114}


def order_key(started_ms: int, rank: int) -> str:
    """A key that sorts each job (rank 0) above its candidates, and the newest job on top.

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

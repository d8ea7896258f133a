"""MLflow's evaluation datasets and logged traces as a job's data.

Each input is a public column. `inputs` keeps them together and `expectations` is hidden, both as
scorers take them.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from directives.errors import InputError, did_you_mean
from directives.registry import (
    OWN_TRACE,
    answering,
    require_store,
    tracking_at,
    tracking_uri,
    without_credentials,
)
from evaluators.tasks.chats import reply_in
from evaluators.tasks.config import DataConfig
from evaluators.tasks.files.headers import fold
from evaluators.tasks.keyless import Keyless
from evaluators.tasks.task import find_field

if TYPE_CHECKING:
    from mlflow.entities import Trace

Record = Mapping[str, Any]

DATASETS = "datasets:/"
TRACES = "traces:/"
INPUTS = "inputs"
EXPECTATIONS = "expectations"
OUTPUTS = "outputs"
SESSION = "mlflow.session"
USUAL_ANSWER = "expected_response"
_DEFAULT = DataConfig()
_FROM_TRACE = "mlflow.from_trace"
# These differ between two copies of the same records.
_BOOKKEEPING = {
    _FROM_TRACE,
    "source",
    "source_type",
    "source_id",
    "created_time",
    "dataset_record_id",
}
_DATASET_ID = re.compile("d-[0-9a-f]{32}")


def from_mlflow(data: DataConfig, *, needs_answer: bool, keyless: Keyless = "none") -> DataConfig:
    """Replace each MLflow source by its rows, and set the columns that MLflow's layout implies."""
    sources = {key: getattr(data, key) for key in ("path", "test")}
    found = {
        key: source_records
        for key, source in sources.items()
        if (source_records := _records(source, data, f"data.{key}")) is not None
    }
    if not found:
        return data
    if any(source is not None and key not in found for key, source in sources.items()):
        raise InputError(
            "data.path and data.test must both come from MLflow, or neither, since "
            "their columns differ."
        )
    everything = [record for records in found.values() for record in records]
    is_unlabelled = not any(map(_expectations, everything))
    may_lack = keyless == "any" or (keyless == "whole_files" and is_unlabelled)
    answer = _answer_column(data.answer, everything, needed=needs_answer and not may_lack)
    if answer == OUTPUTS:
        found = {
            key: [{**record, OUTPUTS: reply_in(record.get(OUTPUTS))} for record in records]
            for key, records in found.items()
        }
    secret = {fold(name).removeprefix(f"{INPUTS}.") for name in (answer, *data.hidden) if name}
    rows = {
        key: [
            _row(record, secret)
            for record in records
            if keyless == "any" or _is_task(record, answer)
        ]
        for key, records in found.items()
    }
    columns = dict.fromkeys(
        name for split_rows in rows.values() for row in split_rows for name in row
    )
    hidden = [name for name in columns if name.partition(".")[0] in (EXPECTATIONS, OUTPUTS)]
    implied = {
        "prompt": _prompt_columns(data.prompt, everything),
        "answer": answer,
        "hidden": (*map(_column, data.hidden), *hidden),
        "family": data.family or (SESSION if SESSION in columns else None),
    }
    return data.model_copy(update={**rows, **implied})


def _records(source: Any, data: DataConfig, setting: str) -> list[Record] | None:
    """None for a source that is not MLflow's."""
    if isinstance(source, str) and not source.startswith((DATASETS, TRACES)):
        return None
    records = _fetch(source) if isinstance(source, str) else _records_in(source, data)
    if records == []:
        name = source if isinstance(source, str) else "the dataset"
        raise InputError(
            f"{setting}: {name} holds nothing that has inputs. Add to it, or name another."
        )
    return records


def _records_in(source: Any, data: DataConfig) -> list[Record] | None:
    """Plain records and tables count only if they could not be read as they are."""
    if type(source).__name__ == "EvaluationDataset":  # MLflow has two such classes
        return list(source.to_df().to_dict("records"))
    pandas = sys.modules.get("pandas")
    entities = sys.modules.get("mlflow.entities")
    if pandas and isinstance(source, pandas.DataFrame):
        if (
            entities
            and {"trace", "trace_id"} <= set(source.columns)
            and data.prompt == _DEFAULT.prompt
        ):
            return _of_traces(
                [
                    entities.Trace.from_json(trace) if isinstance(trace, str) else trace
                    for trace in source.trace
                ]
            )
        source = source.to_dict("records") if INPUTS in source.columns else None
    if not isinstance(source, Sequence) or not source:
        return None
    if entities and all(isinstance(entry, entities.Trace) for entry in source):
        return _of_traces(source)
    nested = all(
        isinstance(entry, Mapping) and isinstance(entry.get(INPUTS), Mapping) for entry in source
    )
    if not nested or any(
        str(name).strip().lower() == "prompt" for entry in source for name in entry
    ):
        return None
    among_inputs = all(name in source[0][INPUTS] and name not in source[0] for name in data.prompt)
    return list(source) if data.prompt == _DEFAULT.prompt or among_inputs else None


def _fetch(uri: str) -> list[Record]:
    store = tracking_uri()
    require_store(store, InputError)
    # A dataset loads its records from the process's own store, whichever client found it.
    with answering(store, f"Check {uri}, MLFLOW_TRACKING_URI and the server."), tracking_at(store):
        if uri.startswith(DATASETS):
            return _fetch_dataset(uri.removeprefix(DATASETS))
        experiment, _, condition = uri.removeprefix(TRACES).partition("?")
        return _of_traces(_fetch_traces(experiment, condition))


def _fetch_dataset(name: str) -> list[Record]:
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException
    from mlflow.genai.datasets import get_dataset

    try:
        dataset = get_dataset(dataset_id=name) if _DATASET_ID.fullmatch(name) else get_dataset(name)
    except MlflowException as error:
        if error.error_code == "INVALID_PARAMETER_VALUE":
            raise InputError(
                f"{DATASETS}{name}: {error.message} An id is written {DATASETS}d-...."
            ) from None
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        raise _missing(
            "dataset", name, [dataset.name for dataset in MlflowClient().search_datasets()]
        ) from None
    return list(dataset.to_df().to_dict("records"))


def _fetch_traces(name: str, condition: str) -> list[Trace]:
    import mlflow

    if (experiment := mlflow.get_experiment_by_name(name)) is None:
        raise _missing(
            "experiment", name, [experiment.name for experiment in mlflow.search_experiments()]
        )
    try:
        found = mlflow.search_traces(
            locations=[experiment.experiment_id],
            filter_string=condition or None,
            return_type="list",
        )
    except mlflow.MlflowException as error:
        if error.error_code != "INVALID_PARAMETER_VALUE":
            raise
        raise InputError(
            f"The filter {condition!r} is refused: {error.message} One is: tags.env = 'prod'"
        ) from None
    return list(found)


def _missing(kind: str, name: str, names: Sequence[str]) -> InputError:
    known = f" These exist: {', '.join(names)}.{did_you_mean(name, names)}" if names else ""
    return InputError(
        f'MLflow at {without_credentials(tracking_uri())} has no {kind} named "{name}".{known}'
    )


def _of_traces(traces: Sequence[Trace]) -> list[Record]:
    records: list[Record] = []
    for trace in traces:
        root = next((span for span in trace.data.spans if span.parent_id is None), None)
        if root is None or not root.inputs or OWN_TRACE in trace.info.tags:
            continue
        labels = sorted(
            trace.search_assessments(type="expectation"),
            key=lambda assessment: assessment.create_time_ms or 0,
        )
        records.append(
            {
                INPUTS: root.inputs
                if isinstance(root.inputs, Mapping)
                else {"prompt": root.inputs},
                OUTPUTS: root.outputs,
                EXPECTATIONS: {
                    label.name: label.value  # type: ignore[attr-defined]
                    for label in labels
                },
                SESSION: trace.info.trace_metadata.get("mlflow.trace.session"),
                _FROM_TRACE: True,
            }
        )
    return records


def _expectations(record: Record) -> Record:
    """A table has NaN where a record had none."""
    expectations = record.get(EXPECTATIONS)
    return expectations if isinstance(expectations, Mapping) else {}


def _column(name: str) -> str:
    return name.removeprefix(f"{INPUTS}.")


def _row(record: Record, secret: Container[str] = ()) -> dict[str, Any]:
    """An input that the user made part of the key must not stay in sight inside `inputs`."""
    expectations = _expectations(record)
    row = {
        name: cell for name, cell in record.items() if name not in _BOOKKEEPING and cell is not None
    }
    public = {name: cell for name, cell in record[INPUTS].items() if fold(name) not in secret}
    row |= {**record[INPUTS], INPUTS: public, EXPECTATIONS: expectations}
    return row | {f"{EXPECTATIONS}.{name}": value for name, value in expectations.items()}


def _is_task(record: Record, answer: str | None) -> bool:
    """Whether a record counts as a task.

    Most logged traces were never labelled. In a dataset, a missing answer is a mistake, and is
    reported.
    """
    return (
        _FROM_TRACE not in record or answer is None or find_field(_row(record), answer) is not None
    )


def _prompt_columns(given: tuple[str, ...], records: Sequence[Record]) -> tuple[str, ...]:
    """Several inputs are shown together as JSON, unless one is plainly the prompt."""
    if given != _DEFAULT.prompt:
        return tuple(map(_column, given))
    names = list(dict.fromkeys(name for record in records for name in record[INPUTS]))
    return (
        names[0]
        if len(names) == 1
        else next((column for column in ("prompt", "messages") if column in names), INPUTS),
    )


def _answer_column(given: str | None, records: Sequence[Record], *, needed: bool) -> str | None:
    """What a model once replied, in `outputs`, is the answer only if the user says so."""
    names = list(dict.fromkeys(name for record in records for name in _expectations(record)))
    if given in names:
        return f"{EXPECTATIONS}.{given}"
    if given != _DEFAULT.answer:
        return given and _column(given)
    if USUAL_ANSWER in names or len(names) == 1:
        return f"{EXPECTATIONS}.{USUAL_ANSWER if USUAL_ANSWER in names else names[0]}"
    if needed:
        has = f"has the expectations {', '.join(names)}" if names else "has no expectations"
        raise InputError(
            f"data.answer: the judge needs an answer, and the data {has}. "
            f'Add one named "{USUAL_ANSWER}", name another in data.answer, or take the logged '
            f"replies as right with data.answer={OUTPUTS}."
        )
    return None

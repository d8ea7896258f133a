"""A sample of rollouts as MLflow traces.

They are built here and sent whole, so that the process's own tracing is left alone and an id can
stand for a rollout.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from directives.digest import digest
from directives.registry import OWN_TRACE, tracking_uri
from evaluators.measure.rollout import Rollout
from evaluators.models.usage import Usage
from evaluators.workers.trace import trim
from optimize.state.events import Proposed, Tracked
from optimize.state.record import Record
from optimize.views.candidates import sampled_rollouts
from optimize.views.quoted_rows import QuotedRow

if TYPE_CHECKING:
    from mlflow.entities import Span

MAX_BYTES = 20_000
PREVIEW = 200


def log_traces(
    record: Record, tracked: Tracked, started_ms: int, rows: Mapping[str, QuotedRow]
) -> None:
    from mlflow.entities import TraceInfo, TraceLocation, TraceState
    from mlflow.tracing.client import TracingClient

    client = TracingClient(tracking_uri())
    run_id = tracked.run_id
    experiment_id = tracked.experiment_id
    logged = client.search_traces(
        run_id=run_id, locations=[experiment_id], include_spans=False, max_results=500
    )
    known = {trace.info.trace_id for trace in logged}
    for candidate, rollout in sampled_rollouts(record):
        key = digest(run_id, rollout.arm, rollout.trial)
        if f"tr-{key}" in known:
            continue
        row = rows.get(rollout.task)
        spans = _spans(key, candidate, rollout, row, start=started_ms * 10**6)
        # The spans go first, since a trace is known by its run, which comes with its info.
        client.log_spans(experiment_id, list(spans))
        info = TraceInfo(
            f"tr-{key}",
            TraceLocation.from_experiment_id(experiment_id),
            started_ms,
            TraceState.OK,
            request_preview=row.prompt[:PREVIEW] if row else rollout.task,
            response_preview=rollout.chosen.output[:PREVIEW],
            execution_duration=round(rollout.seconds * 1000),
            trace_metadata={"mlflow.sourceRun": run_id, "mlflow.trace_schema.version": "3"},
            tags={
                "mlflow.traceName": candidate.id,
                OWN_TRACE: key,
                "candidate": candidate.id,
                "score": f"{rollout.score:g}",
                **({"row": row.place} if row else {}),
            },
        )
        client.start_trace(info)


def _spans(
    key: str, candidate: Proposed, rollout: Rollout, row: QuotedRow | None, start: int
) -> Iterator[Span]:
    """A journal keeps durations but no times, so the steps are laid end to end."""
    from mlflow.entities import Span

    def span(
        number: int, name: str, begins: int, seconds: float, attributes: Mapping[str, Any]
    ) -> Span:
        named = {
            "mlflow.traceRequestId": f"tr-{key}",
            **{f"mlflow.{k}": v for k, v in attributes.items()},
        }
        return Span.from_dict(
            {
                "trace_id": f"tr-{key}",
                "span_id": digest(key, number)[:16],
                "parent_span_id": digest(key, 0)[:16] if number else None,
                "name": name,
                "start_time_unix_nano": begins,
                "end_time_unix_nano": begins + round(seconds * 1e9),
                "status": {"code": "STATUS_CODE_OK"},
                "attributes": {name: json.dumps(value) for name, value in named.items()},
            }
        )

    inputs = {
        "task": rollout.task,
        **({"row": row.place, "prompt": row.prompt} if row else {}),
        **{name: trim(text, MAX_BYTES) for name, text in candidate.texts.items()},
    }
    outputs = {"output": trim(rollout.chosen.output, MAX_BYTES), "score": rollout.score}
    outputs |= {"chosen_attempt": rollout.work.chosen + 1, "feedback": rollout.grade.feedback}
    if row and row.key:
        outputs["key"] = row.key
    yield span(
        0,
        candidate.id,
        start,
        rollout.seconds,
        {"spanType": "CHAIN", "spanInputs": inputs, "spanOutputs": outputs},
    )
    for number, (name, seconds, usage, said) in enumerate(_steps(rollout), 1):
        tokens = {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens}
        counted = (
            {"chat.tokenUsage": {**tokens, "total_tokens": usage.tokens}} if usage.tokens else {}
        )
        yield span(
            number, name, start, seconds, {"spanType": "LLM", "spanOutputs": said, **counted}
        )
        start += round(seconds * 1e9)


def _steps(rollout: Rollout) -> Iterator[tuple[str, float, Usage, dict[str, Any]]]:
    for number, shot in enumerate(rollout.work.shots, 1):
        attempt = shot.attempt
        said: dict[str, Any] = {"output": trim(attempt.output, MAX_BYTES), "status": attempt.status}
        said |= {"check": shot.score, "feedback": shot.feedback} if shot.check else {}
        calls = [
            trim(f"{call.name}({call.arguments}) -> {call.result}", MAX_BYTES)
            for call in attempt.tool_calls
        ]
        yield (
            f"attempt {number}",
            attempt.seconds,
            attempt.usage,
            said | ({"tool_calls": calls} if calls else {}),
        )
    for number, reply in enumerate(rollout.work.critiques, 1):
        yield (
            f"critique {number}",
            reply.seconds,
            reply.usage,
            {"output": trim(reply.text, MAX_BYTES)},
        )

"""beatblind's search and gate as the optimizer of `mlflow.genai.optimize_prompts`."""

import inspect
import json
import logging
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Lock
from types import FrameType
from typing import Any

import mlflow
from mlflow.genai.optimize.optimizers import BasePromptOptimizer
from mlflow.genai.optimize.types import EvaluationResultRecord, PromptOptimizerOutput

from directives.digest import digest
from directives.errors import InputError
from directives.names import to_name
from directives.registry import tracking_at
from directives.surfaces import SURFACES
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.functions import UserCodeError
from evaluators.scoring.scorers import calls_a_model
from evaluators.tasks.task import Key, Task
from evaluators.workers.agents.reports import as_text
from optimize.api import Result, run
from optimize.views.host import hosted
from optimize.views.terminal.console import console, say

Record = dict[str, Any]
Evaluate = Callable[[dict[str, str], list[Record]], list[EvaluationResultRecord]]

RECORD = "mlflow.record"  # the column that leads from a task back to its record
CONCURRENCY = 32  # MLflow runs ten records at once, and only those of one candidate
_FAILED = "Failed to invoke the predict_fn with "
# MLflow supplies these, or could not deploy them, since all that it registers is the prompts.
_NOT_SETTINGS = (
    "base",
    "template",
    "texts",
    "surface",
    "strategy",
    "k",
    "selector",
    "check",
    "judge",
    "model",
)


class BeatblindOptimizer(BasePromptOptimizer):
    """A prompt optimizer for MLflow that searches, and then gates what it found.

    MLflow registers only what passed the gate, so `optimized_prompts` may be empty. `result` then
    says why.

    `reflector` is a model such as "openai:/gpt-6.1-terra", or the `reflector` section. `settings`
    are `optimize.run`'s. It cannot tell when `predict_fn` or a scorer changes. Give a `version`,
    and change it whenever they change, to let a stopped run resume and to reuse its replies.
    """

    def __init__(
        self, reflector: str | Mapping[str, Any], *, version: str | None = None, **settings: Any
    ) -> None:
        if refused := [key for key in _NOT_SETTINGS if key in settings]:
            raise InputError(
                f"{refused[0]} cannot be set here: optimize_prompts gives the prompts, the "
                "model calls and the scorers, and registers prompts alone. "
                "Remove it, or use optimize.run."
            )
        if isinstance(reflector, str) and ":/" in reflector:
            reflector = dict(zip(("provider", "name"), reflector.split(":/", 1), strict=True))
        self._settings = {"reflector": reflector, **settings}
        self._version = version
        self.result: Result | None = None

    def optimize(
        self,
        eval_fn: Evaluate,
        train_data: list[Record],
        target_prompts: dict[str, str],
        enable_tracking: bool = True,
    ) -> PromptOptimizerOutput:
        if not train_data:
            raise InputError(
                "Nothing can be proven without tasks. Give optimize_prompts train_data and scorers."
            )
        prompts = Prompts(target_prompts)
        call = _call_of_optimize_prompts()
        arguments = call.f_locals if call else {}
        formats = _response_formats(arguments.get("prompt_uris", ()))
        is_judged_by_model = any(map(calls_a_model, arguments.get("scorers") or ()))
        rows = list(map(_row, train_data))
        records = {row[RECORD]: record for row, record in zip(rows, train_data, strict=True)}
        given = self._settings
        with (
            ThreadPoolExecutor(1) as thread,
            tracking_at(mlflow.get_tracking_uri()),
            _warning_once(),
        ):
            program = PredictFn(eval_fn, prompts, records, thread)
            settings = {
                "name": f"{to_name('-'.join(target_prompts))}.optimize_prompts",
                "concurrency": CONCURRENCY,
                **given,
                "base": {name: {"text": text} for name, text in prompts.texts.items()},
                "data": {**given.get("data", {}), "path": rows},
                "worker": {
                    **given.get("worker", {}),
                    "function": program,
                    "version": self._version or uuid.uuid4().hex,
                },
                "judge": _ScoredByModel() if is_judged_by_model else _scored,
                "gate": {
                    **given.get("gate", {}),
                    "promote": False,
                },  # the registry holds what is in use
            }
            with hosted(tracks=enable_tracking):
                result = self.result = run(**settings)
        if enable_tracking and mlflow.active_run():
            said = {
                "verdict": result.verdict,
                "reason": result.reason,
                "run_id": result.details.get("mlflow_run_id"),
            }
            mlflow.set_tags({f"beatblind.{name}": value for name, value in said.items() if value})
        output = _output(result, prompts)
        if call and not formats.keys().isdisjoint(output.optimized_prompts):
            _register_with(formats, set(output.optimized_prompts), call.f_globals)
        if not given.get("quiet"):
            say(console(), _closing(output), "bold")
        return output


class Prompts:
    """Converts MLflow's prompts to named texts, and back.

    A chat has a text for each instruction and for its last user turn.
    """

    def __init__(self, given: Mapping[str, str]) -> None:
        self.given = given
        self.texts: dict[str, str] = {}
        self._places: dict[str, tuple[str, int | None]] = {}
        for prompt, template in given.items():
            if (chat := _chat_in(template)) is None:
                self._add(prompt, template, prompt, None)
                continue
            for at, message in enumerate(chat):
                is_example = any(later["role"] == "assistant" for later in chat[at : at + 2])
                if isinstance(message.get("content"), str) and (
                    message["role"] == "system" or not is_example
                ):
                    self._add(f"{prompt}.{message['role']}", message["content"], prompt, at)

    def _add(self, words: str, text: str, prompt: str, at: int | None) -> None:
        name = to_name(words)
        while name.casefold() in {"text", *SURFACES, *map(str.casefold, self.texts)}:
            name += "-prompt"
        self.texts[name] = text
        self._places[name] = (prompt, at)

    def holding(self, texts: Mapping[str, str]) -> dict[str, str]:
        prompts = dict(self.given)
        for name, (prompt, at) in self._places.items():
            if at is None:
                prompts[prompt] = texts[name]
            elif texts[name] != self.texts[name]:
                chat = json.loads(prompts[prompt])
                chat[at]["content"] = texts[name]
                prompts[prompt] = json.dumps(chat)
        return prompts


class PredictFn:
    """The user's program as an agent.

    MLflow patches prompts for the whole process, so candidates take turns.

    The attempts that gather for a candidate while it waits go in one batch.
    """

    def __init__(
        self,
        evaluate: Evaluate,
        prompts: Prompts,
        records: Mapping[str, Record],
        thread: ThreadPoolExecutor,
    ) -> None:
        self._evaluate = evaluate
        self._prompts = prompts
        self._records = records
        self._thread = thread
        self._waiting: dict[str, list[tuple[Record, Future[EvaluationResultRecord]]]] = {}
        self._lock = Lock()

    def __call__(self, task: Task, texts: Mapping[str, str]) -> dict[str, Any]:
        candidate = json.dumps(self._prompts.holding(texts))
        outcome = Future[EvaluationResultRecord]()
        with self._lock:
            if candidate not in self._waiting:
                self._thread.submit(self._take_turn, candidate)
            self._waiting.setdefault(candidate, []).append(
                (self._records[task.fields[RECORD]], outcome)
            )
        return _report(outcome.result())

    def _take_turn(self, candidate: str) -> None:
        with self._lock:
            records, outcomes = zip(*self._waiting.pop(candidate), strict=True)
        try:
            results = self._evaluate(json.loads(candidate), list(records))
        except BaseException as error:  # noqa: BLE001 - raised again in each attempt
            for outcome in outcomes:
                outcome.set_exception(error)
        else:
            for outcome, result in zip(outcomes, results, strict=True):
                outcome.set_result(result)


def _report(result: EvaluationResultRecord) -> dict[str, Any]:
    """Turn MLflow's evaluation into an agent's report.

    MLflow has scored the attempt already. Its grade waits in `state`, which only the judge reads.
    """
    # MLflow scores an error as a reply.
    if isinstance(result.outputs, str) and result.outputs.startswith(_FAILED):
        cause = result.outputs.removeprefix(f"{_FAILED}{result.inputs}: ")
        raise UserCodeError(
            f"predict_fn raised on {result.inputs!r:.200}: {cause:.500}. Fix it and run again."
        )
    if result.score is None:
        raise InputError("Nothing can be proven without grades. Give optimize_prompts scorers.")
    scores = result.individual_scores
    reasons = result.rationales
    said = (
        " ".join(
            filter(
                None,
                [f"{name}:", f"{scores[name]:g}." if name in scores else "", reasons.get(name)],
            )
        )
        for name in {**scores, **reasons}
    )
    spans = result.trace.data.spans if result.trace else []
    steps = [
        {"name": span.name, "input": span.inputs, "output": span.outputs}
        for span in spans
        if span.parent_id
    ]
    return {
        "output": as_text(result.outputs),
        "usage": (result.trace and result.trace.info.token_usage) or None,
        "steps": steps,
        "state": {"score": result.score, "feedback": "\n".join(said), "metrics": scores},
    }


def _scored(task: Task, attempt: Attempt, key: Key) -> Any:
    return attempt.state


class _ScoredByModel:
    """The same judge, where a scorer is a model and so may prefer long replies."""

    calls_a_model = True

    def __call__(self, task: Task, attempt: Attempt, key: Key) -> Any:
        return _scored(task, attempt, key)


def _call_of_optimize_prompts() -> FrameType | None:
    """MLflow hands an optimizer neither the prompts' URIs nor the scorers. Its call has both."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not inspect.unwrap(mlflow.genai.optimize_prompts).__code__:
        frame = frame.f_back
    return frame


def _response_formats(uris: Iterable[str]) -> dict[str, Any]:
    loaded = map(mlflow.genai.load_prompt, uris)
    return {prompt.name: prompt.response_format for prompt in loaded if prompt.response_format}


def _register_with(formats: Mapping[str, Any], names: set[str], module: dict[str, Any]) -> None:
    """MLflow would register these prompts without the `response_format` that they ran with.

    The function that it calls for that is replaced until the last of them is registered.
    """
    original = module["register_prompt"]

    def register(name: str, **given: Any) -> Any:
        if name in names:
            names.remove(name)
            given = {"response_format": formats.get(name), **given}
        try:
            return original(name=name, **given)
        except BaseException:
            names.clear()
            raise
        finally:
            if not names:
                module["register_prompt"] = original

    module["register_prompt"] = register


def _row(record: Record) -> Record:
    """As in MLflow, a record with no expectations expects its `outputs`."""
    expectations = record.get("expectations")
    expected = (
        expectations
        if expectations and isinstance(expectations, Mapping)
        else {"expected_response": record.get("outputs")}
    )
    row = {"inputs": record["inputs"], "expectations": expected}
    return {**row, RECORD: digest(as_text(row))}


def _chat_in(template: str) -> list[dict[str, Any]] | None:
    """MLflow hands a chat prompt over as JSON."""
    try:
        chat = json.loads(template)
    except ValueError:
        return None
    is_chat = (
        isinstance(chat, list)
        and chat
        and all(isinstance(message, dict) and "role" in message for message in chat)
    )
    return chat if is_chat else None


def _output(result: Result, prompts: Prompts) -> PromptOptimizerOutput:
    """Build the result that MLflow expects.

    The scores are on test tasks, and the final one is of the prompts that the user is left with.
    """
    if result.gate is None:
        return PromptOptimizerOutput(optimized_prompts={})
    controls = result.gate["controls"]
    metrics = result.gate["metrics"]
    score = controls["blind" if "blind" in controls else "incumbent"]["score"]
    before = {name: figures["before"] for name, figures in metrics.items()}
    if result.verdict != "proven":
        return PromptOptimizerOutput({}, score, score, before, before)
    changed = {
        name: text
        for name, text in prompts.holding(result.best.texts).items()
        if text != prompts.given[name]
    }
    after = {name: figures["score"] for name, figures in metrics.items()}
    return PromptOptimizerOutput(changed, score, result.gate["score"], before, after)


def _closing(output: PromptOptimizerOutput) -> str:
    if not output.optimized_prompts:
        return "Nothing was proven, so MLflow registers no prompt."
    return (
        f"MLflow now registers a new version of: {', '.join(output.optimized_prompts)}. "
        "Under optimize_prompts, you put it in use by moving your alias to it."
    )


@contextmanager
def _warning_once() -> Iterator[None]:
    """Show MLflow's warning that `predict_fn` never read a prompt once, not for every batch."""
    ours = logging.getLogger("mlflow.genai.optimize.optimize")
    parent = logging.getLogger("mlflow")
    seen = set[str]()
    levels = {ours: ours.level, parent: parent.level}

    def is_new(record: logging.LogRecord) -> bool:
        before = len(seen)
        seen.add(record.getMessage())
        return len(seen) > before

    ours.setLevel(logging.WARNING)
    ours.addFilter(is_new)
    try:
        yield
    finally:
        ours.removeFilter(is_new)
        for logger, level in levels.items():
            logger.setLevel(level)

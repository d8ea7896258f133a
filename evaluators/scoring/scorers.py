"""MLflow's scorers as a check or a judge.

MLflow is not imported here: whoever has a scorer has imported it.
"""

import inspect
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from directives.errors import InputError
from evaluators.models.usage import NO_USAGE, Usage, total
from evaluators.scoring.attempt import SCORE, Attempt
from evaluators.tasks.task import Key, Task, find_field

Scorer = Any

_WORDS = {"yes": 1.0, "true": 1.0, "pass": 1.0, "no": 0.0, "false": 0.0, "fail": 0.0}
_UNNAMED = "feedback"
# A score does not depend on these, and headers may hold a key that is renewed.
_UNHASHED = {"aggregations", "description", "extra_headers", "required_columns", "timeout"}
_SPEND_KEYS = [f"mlflow.assessment.judge{part}" for part in ("Cost", "InputTokens", "OutputTokens")]


@dataclass(frozen=True)
class Graded:
    """What MLflow's scorers made of an attempt.

    `figures` are as a user's own function returns them. `usage` is that of MLflow's judges.
    """

    figures: dict[str, Any]
    usage: Usage


def is_scorer(given: object) -> bool:
    module = sys.modules.get("mlflow.genai.scorers.base")
    return bool(module and isinstance(given, module.Scorer))


def scorer_function(given: object) -> Callable[..., Any] | None:
    """The function that `@scorer` was put on."""
    return getattr(given, "_original_func", None) if is_scorer(given) else None


def scorer_parts(scorer: Scorer) -> dict[str, Any]:
    """The settings and the code that its scores depend on."""
    hidden = ("instructions", "model", "_inference_params", "_pass_if", "_scorers", "_ensemble_fn")
    parts = {
        name: getattr(scorer, name, None)
        for name in {*type(scorer).model_fields, *hidden} - _UNHASHED
    }
    code = scorer_function(scorer) or type(scorer)
    # The source of MLflow's own classes changes with each release, and that is no new question.
    parts["code"] = code.__name__ if code.__module__.startswith("mlflow.") else code
    return {name: part for name, part in parts.items() if part is not None}


def calls_a_model(scorer: Scorer) -> bool:
    """As far as can be told: the user's own code may call anything."""
    return (
        hasattr(scorer, "model")
        or hasattr(scorer, "_model")
        or any(map(calls_a_model, _members(scorer)))
    )


def scorers_in(given: object, setting: str) -> list[Scorer]:
    """Empty if `given` is a plain function.

    A class, such as `Correctness`, is made with its defaults.
    """
    if not isinstance(given, list | tuple):
        return [made] if is_scorer(made := _made(given, setting)) else []
    scorers: list[Scorer] = []
    for member in given:
        if not (found := scorers_in(member, setting)):
            raise InputError(
                f"{setting}: a list holds MLflow scorers, and {member!r:.80} is none. Put "
                "@scorer on it, or use one function that returns a dict of metrics."
            )
        scorers += found
    if twice := [
        name for name, count in Counter(scorer.name for scorer in scorers).items() if count > 1
    ]:
        raise InputError(f'{setting}: two scorers are named "{twice[0]}". Give each its own name=.')
    return scorers


def grader_of(scorers: Sequence[Scorer], role: str, metric: str | None) -> Callable[..., Graded]:
    """One function for all. Unless `metric` names one figure, their mean decides, as in MLflow."""
    for scorer in scorers:
        _require_usable(scorer, role)
    # With a timeout of its own, a scorer would run each call on a new thread.
    ready = [
        scorer if scorer.timeout else scorer.model_copy(update={"timeout": 0}) for scorer in scorers
    ]

    def grade(task: Task, attempt: Attempt, key: Key | None = None) -> Graded:
        row = {
            "inputs": _inputs(task),
            "outputs": attempt.output,
            "expectations": key and _expectations(key),
        }
        figures = defaultdict[str, list[float]](list)
        said = []
        usage = NO_USAGE
        for scorer in ready:
            result = scorer.run(**deepcopy(row))
            assessments = result if isinstance(result, list) else [result]
            usage += total(map(_usage, assessments))
            for name, value, rationale in _feedback(scorer, assessments):
                figure = _figure(scorer, value)
                if metric is None and (figure is None or not 0 <= figure <= 1):
                    raise ValueError(
                        f'the scorer "{name}" gave {value!r:.80}, and a mean needs yes, no, or a '
                        f"number from 0 to 1. Give it pass_if=, or set {role}.metric to the scorer "
                        "that decides"
                    )
                if figure is not None:
                    figures[name].append(figure)
                said.append(f"{name}: {value}. {rationale}".strip())
        if not figures:
            raise ValueError("no scorer gave a value")
        metrics = {name: fmean(values) for name, values in figures.items()}
        mean = {} if metric else {SCORE: fmean(metrics.values())}
        return Graded({"metrics": {**mean, **metrics}, "feedback": "\n".join(said)}, usage)

    return grade


def _usage(assessment: Any) -> Usage:
    """What the model behind an assessment used. MLflow holds the figures as numbers or as text."""
    metadata = getattr(assessment, "metadata", None) or {}
    dollars, prompt, completion = (metadata.get(key) for key in _SPEND_KEYS)
    if dollars is None and prompt is None and completion is None:
        source = getattr(getattr(assessment, "source", None), "source_type", None)
        return Usage(calls=1, unreported_calls=1) if source == "LLM_JUDGE" else NO_USAGE
    return Usage(
        calls=1,
        prompt_tokens=int(float(prompt or 0)),
        completion_tokens=int(float(completion or 0)),
        known_usd=float(dollars or 0),
        priced_calls=int(dollars is not None),
        unreported_calls=int(prompt is None and completion is None),
    )


def _made(given: object, setting: str) -> object:
    module = sys.modules.get("mlflow.genai.scorers.base")
    if not (module and inspect.isclass(given) and issubclass(given, module.Scorer)):
        return given
    try:
        return given()
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{setting}: {given.__name__} needs arguments. Make it in a file, and name that."
        ) from error


def _members(scorer: Scorer) -> Sequence[Scorer]:
    return getattr(scorer, "_scorers", ())


def _require_usable(scorer: Scorer, role: str) -> None:
    for member in _members(scorer):
        _require_usable(member, role)
    parameters = inspect.signature(scorer.__call__).parameters.values()
    needs = {given.name for given in parameters if given.default is given.empty}
    needs |= {*getattr(scorer, "required_columns", ()), *getattr(scorer, "template_variables", ())}
    if hasattr(scorer, "get_input_fields"):
        needs |= {field.name for field in scorer.get_input_fields()} & {"expectations"}
    if scorer.is_session_level_scorer or "trace" in needs:
        raise InputError(
            f'{role}: the scorer "{scorer.name}" reads MLflow traces, and gets only inputs, '
            "outputs and expectations. Leave it out, or write a function of your own, which can "
            "read attempt.tool_calls."
        )
    if role == "check" and "expectations" in needs:
        raise InputError(
            f'check: the scorer "{scorer.name}" needs expectations, and a check never sees the '
            "key. Make it the judge."
        )


def _inputs(task: Task) -> dict[str, Any]:
    """A dataset's own `inputs`, or else the public columns."""
    inputs = find_field(task.fields, "inputs")
    public = {name: cell for name, cell in task.fields.items() if name != "expectations"}
    return dict(inputs) if isinstance(inputs, Mapping) else public or {"prompt": task.prompt}


def _expectations(key: Key) -> dict[str, Any]:
    """A dataset's own `expectations`, or else the hidden columns, with the answer as
    `expected_response`.
    """
    if isinstance(expectations := find_field(key.fields, "expectations"), Mapping):
        return dict(expectations)
    return {"expected_response": key.answer, **key.fields} if key.answer else dict(key.fields)


def _feedback(scorer: Scorer, assessments: Sequence[Any]) -> Iterator[tuple[str, Any, str]]:
    """Each name, value and rationale. A value of None says that the scorer does not apply."""
    for assessment in assessments:
        if error := getattr(assessment, "error", None):
            raise RuntimeError(
                f'the scorer "{scorer.name}" failed: {error.error_message or error.error_code}'
            )
        name = getattr(assessment, "name", _UNNAMED)
        # A rating is an enum, whose name is "YES".
        if name == _UNNAMED or isinstance(assessment, str):
            name = scorer.name
        value = getattr(assessment, "value", assessment)
        if value is not None:
            yield name, getattr(value, "value", value), getattr(assessment, "rationale", None) or ""


def _figure(scorer: Scorer, value: Any) -> float | None:
    figure = _WORDS.get(value.strip().lower()) if isinstance(value, str) else value
    if scorer.pass_if:
        return float(bool(scorer.pass_if(value)))
    return float(figure) if isinstance(figure, int | float) else None

"""The teacher: a model that writes the keys which train and held-out rows lack.

Its keys steer a search. It is never shown a test task, so they decide no verdict.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from directives.compose import Message, compose_opening, paragraphs, text_of
from directives.errors import BeatblindError, InputError
from directives.examples import INSTRUCTING_ROLES
from evaluators.measure.judging.judges import answer_judge
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.backend import OutageError, Request
from evaluators.models.model import Draw
from evaluators.scoring.answers import answering_part, normalize
from evaluators.scoring.answers.final_answer import statement
from evaluators.scoring.answers.mathematics import stated_math
from evaluators.tasks.keyless import with_keys
from evaluators.tasks.task import Example
from optimize.job.experiment import Experiment
from optimize.job.inputs.data import FEWEST_HELDOUT, FEWEST_TRAIN
from optimize.job.runtime import Runtime
from optimize.state.events import TEACHER, Taught

# A search meets few of a long log's train rows, so the others are not worth a key.
SEARCH_CALLS_FOR_A_TRAIN_KEY, FEWEST_TRAIN_KEYS = 10, 40
SAMPLED_TASKS = 200

_CARE = "Your answer will be the answer key for this task, so take care to get it right."
_STATED = 'You may reason first. End with one line, "Answer: ...", that holds {} and nothing else.'
_FORMS = {
    "label": _STATED.format("the class"),
    "choice": _STATED.format("the option's letter"),
    "numeric": _STATED.format("the number"),
    "math": r"You may reason first. End with the final answer in \boxed{}.",
    "json": "Reply with the JSON alone.",
}


async def teach(runtime: Runtime, heldout: int, set_aside: Amount = NOTHING) -> None:
    """Journal the keys that a search on so many `heldout` tasks still lacks.

    Raises BeatblindError if too few rows are left with a key. The journal then holds none of them,
    so that a later run asks again for those that an outage took.
    """
    record = runtime.journal.record
    rows = rows_to_teach(runtime.experiment, heldout)
    rows = [row for row in rows if row.task.id not in record.taught]
    if not rows:
        return
    runtime.meter.set_aside = set_aside
    try:
        written = await runtime.engine.each([partial(_key_for, runtime, row) for row in rows])
    finally:
        runtime.meter.set_aside = NOTHING
    keys = {row.task.id: key for row, key in zip(rows, written, strict=True)}
    unread = [row for row in rows if not keys[row.task.id]]
    splits = runtime.experiment.splits
    known = record.taught | keys
    if unread:
        lack = (
            f"The teacher gave no readable key for {len(unread):,} of {len(rows):,} rows "
            f"({unread[0].place}, for one)"
        )
        for part, fewest in (
            (splits.train, FEWEST_TRAIN),
            (splits.heldout[:heldout], FEWEST_HELDOUT),
        ):
            if sum(bool(row.key.answer) for row in with_keys(part, known)) < fewest:
                raise BeatblindError(
                    f"{lack}, which leaves too few to search on. See that the base prompt asks "
                    "for what the judge reads, raise teacher.max_tokens, or name another teacher."
                )
        runtime.journal.note(f"{lack}. They are left out of the search.")
    runtime.journal.emit(Taught(keys))


def for_search(runtime: Runtime, examples: Sequence[Example]) -> list[Example]:
    """`examples` with the teacher's keys, and without those that still lack one."""
    if TEACHER not in runtime.models:
        return list(examples)
    taught = with_keys(examples, runtime.journal.record.taught)
    return [example for example in taught if example.key.answer]


def rows_to_teach(experiment: Experiment, heldout: int) -> list[Example]:
    if TEACHER not in experiment.models:
        return []
    splits = experiment.splits
    calls = experiment.config.search.max_calls
    most = max(FEWEST_TRAIN_KEYS, calls // SEARCH_CALLS_FOR_A_TRAIN_KEY)
    train = [row for row in splits.train if not row.key.answer][:most]
    return [*train, *(row for row in splits.heldout[:heldout] if not row.key.answer)]


def teaching_cost(runtime: Runtime, heldout: int) -> Amount:
    rows = rows_to_teach(runtime.experiment, heldout)
    if not rows:
        return NOTHING
    requests = (Request(_question(runtime.experiment, row), 0, 0) for row in rows[:SAMPLED_TASKS])
    tokens = fmean(request.estimate_prompt_tokens() for request in requests)
    return runtime.models[TEACHER].estimate(tokens) * len(rows)


def teaching_notes(experiment: Experiment, heldout: int) -> Iterator[str]:
    teacher = experiment.config.teacher
    model = experiment.config.model
    if teacher is None or not rows_to_teach(experiment, heldout):
        return
    yield (
        f"{teacher.name} will write the keys that train and held-out rows lack. These "
        "model-labelled keys steer the search, and decide nothing in the test."
    )
    if (teacher.name, teacher.address) == (model.name, model.address):
        yield (
            "The teacher is the model that is being steered, so its keys will repeat many of its "
            "mistakes. Name a stronger one with teacher.name."
        )


async def _key_for(runtime: Runtime, row: Example) -> str:
    """Empty if the teacher gives none that the judge can read."""
    experiment = runtime.experiment
    try:
        reply = await runtime.models[TEACHER].ask(_question(experiment, row), Draw(TEACHER))
    except OutageError:
        return ""
    key = _answer_in(reply.text, experiment) if reply.status == "ok" else ""
    if not key:
        return ""
    try:
        keyed = replace(row, key=replace(row.key, answer=key))
        answer_judge(experiment.config.judge, [keyed], experiment.template.labels)
    except InputError:
        return ""
    return key


def _answer_in(reply: str, experiment: Experiment) -> str:
    """Without its reasons, and in its own spelling, since a worked example may show it."""
    normalizer = experiment.config.judge.normalizer
    if normalizer == "math":
        return stated_math(answering_part(reply)) or ""
    if normalizer == "text":
        stated = statement(answering_part(reply))
        return (stated.answer if stated else answering_part(reply)).strip()
    return normalize(normalizer, reply, experiment.template.labels) or ""


def _question(experiment: Experiment, row: Example) -> list[Message]:
    """The task as the base prompt puts it, with what the teacher must know of the key's form."""
    first, *rest = compose_opening(experiment.base.texts, row.task.messages, row.task.fields)
    if first["role"] in INSTRUCTING_ROLES:
        return [{**first, "content": paragraphs(text_of(first), _briefing(experiment))}, *rest]
    return [{"role": "system", "content": _briefing(experiment)}, first, *rest]


def _briefing(experiment: Experiment) -> str:
    config = experiment.config
    lines = [_CARE]
    if labels := experiment.template.labels:
        lines.append(f"The classes are {json.dumps(labels, ensure_ascii=False)}.")
    if config.judge.kind == "json":
        check = config.check.model_dump(mode="json", by_alias=True)
        shape = config.model.model_dump(mode="json")["response_format"] or check["schema"]
        if isinstance(shape, dict):
            lines.append(f"It must fit this schema: {json.dumps(shape, ensure_ascii=False)}")
    lines.append(_FORMS.get(config.judge.kind, _STATED.format("the answer")))
    return "\n".join(lines)

"""Shows how a job's data was read, before any call: one task, its key, and what looks amiss."""

import re
from collections.abc import Iterator, Sequence

from directives.compose import Message, compose_opening, text_of
from evaluators.measure.judging.judges import answer_judge
from evaluators.tasks.files.cells import unpacked
from evaluators.tasks.task import Example, find_field
from evaluators.workers.trace import render_message
from optimize.job.experiment import Experiment
from optimize.job.inputs.base import notes_beside_system

MOST_LINES = 12
MOST_CHARACTERS = 600
MOST_MESSAGES = 6
SAMPLED_TASKS = 200
SHARE_OF_JOINED_KEYS = 0.05
_FIRST_LETTER = re.compile(r"""(?<!\w)A(?:[.):\]"'*]| [-=]|\s*+$)|(?<!\w)a\)""", re.MULTILINE)


def reading(experiment: Experiment) -> tuple[str, ...]:
    """The lines that show one task as the model will get it.

    It is a test task only if there is no other.
    """
    if not (examples := experiment.examples):
        return ()
    example = examples[0]
    messages = _opening(experiment, example)
    how = "as the model gets it under your base prompt"
    if experiment.config.worker.is_agent:
        how = "as your own code gets it"
    lines = [f"One task ({example.place or example.task.id}), {how}:"]
    if len(messages) > MOST_MESSAGES:
        lines.append(f"  ({len(messages) - MOST_MESSAGES} earlier messages)")
    for message in messages[-MOST_MESSAGES:]:
        lines += _labelled(message["role"], render_message(message) or "(no text)")
    if tools := example.task.tools:
        lines += _labelled("tools", ", ".join(tool["function"]["name"] for tool in tools))
    judge = experiment.config.judge
    if judge.needs_answer and not example.key.answer:
        lines.append("It has no key.")
    elif judge.keys:
        accepted = answer_judge(judge, [example], experiment.template.labels).expected(example.key)
        lines.append(f"Its key, as judge={judge.kind} reads it: {_short('  or  '.join(accepted))}")
    elif example.key.answer and judge.kind != "none":
        lines.append(f"Its key, as judge={judge.kind} gets it: {_short(example.key.answer)}")
    return tuple(lines)


def reading_notes(experiment: Experiment) -> Iterator[str]:
    config = experiment.config
    examples = experiment.examples
    if config.base and not any(text.strip() for text in experiment.base.texts.values()):
        yield (
            "base holds no text, so the controls run with no prompt. "
            "Check that it is the right file, and is saved."
        )
    keyed_by_logs = (row.task.logged and row.key.answer and not row.key.fields for row in examples)
    if config.judge.needs_answer and any(keyed_by_logs):
        yield (
            "The keys are the chats' last replies. If your prompt wrote those, they hold its "
            "mistakes: add data.answer=null to go without keys."
        )
    if left := notes_beside_system(config):
        yield (
            f"base: {', '.join(file.name for file in left)} will not be read, since the folder "
            "has a system.md and the agent's code names no other file there. "
            "If they are prompts, name one in surface=, or give a dict."
        )
    examples = [example for example in examples if example.key.answer]
    if not (keys := config.judge.keys) or not examples:
        return
    if several := [
        example for example in examples if example.key.written and len(keys.of(example)) > 1
    ]:
        whole = " If a reply must give the whole list, use judge=json."
        yield (
            f"{len(several):,} keys list several answers, and any one of them counts as right "
            f"({several[0].place}, for one).{whole}"
        )
    if keys.kind in ("exact", "f1") and not keys.literal and not config.data.answer_separator:
        yield from _separator_notes(examples)
    if keys.kind == "exact" and not keys.literal:
        objects = [example for example in examples if _holds_object(unpacked(example.key.answer))]
        if objects:
            yield (
                f"{len(objects):,} keys are objects, which judge=exact compares as text "
                f"({objects[0].place}, for one). "
                "Use judge=json, or name the field that holds the answer, as in "
                "data.answer=<column>.<field>."
            )
    if not config.data.choices and _lacks_letters(experiment, examples[:SAMPLED_TASKS]):
        yield (
            "The keys name options by letter or position, but the prompts show no lettered "
            "options, so the model cannot know which is which. "
            "Name the options' columns in data.choices."
        )


def _separator_notes(examples: Sequence[Example]) -> Iterator[str]:
    for separator in ";|":
        inside = re.compile(rf"\S\s*+\{separator}\s*+\S")
        joined = [example for example in examples if inside.search(example.key.answer)]
        if len(joined) >= SHARE_OF_JOINED_KEYS * len(examples):
            yield (
                f'{len(joined):,} keys hold "{separator}" ({joined[0].place}, for one), and each '
                "counts as one answer, which a reply must give whole. If any one of its parts is "
                f"right, add \"data.answer_separator='{separator}'\"."
            )


def _holds_object(key: object) -> bool:
    return any(isinstance(member, dict) for member in (key if isinstance(key, list) else [key]))


def _lacks_letters(experiment: Experiment, examples: Sequence[Example]) -> bool:
    config = experiment.config
    answers = [example.key.answer.strip() for example in examples]
    lists = [
        column for column in config.data.prompt if isinstance(_cell(examples[0], column), list)
    ]
    has_options = len(config.data.prompt) > 2 or (bool(lists) and len(config.data.prompt) > 1)
    by_position = has_options and lists and all(re.fullmatch(r"\d", answer) for answer in answers)
    by_letter = has_options and all(re.fullmatch(r"[A-J]", answer) for answer in answers)
    if not (config.judge.kind == "choice" or by_letter or by_position):
        return False
    shown = ("\n".join(map(text_of, _opening(experiment, example))) for example in examples)
    return 2 * sum(bool(_FIRST_LETTER.search(text)) for text in shown) < len(examples)


def _cell(example: Example, column: str) -> object:
    return unpacked(find_field(example.task.fields, column))


def _opening(experiment: Experiment, example: Example) -> list[Message]:
    return compose_opening(experiment.base.texts, example.task.messages, example.task.fields)


def _labelled(role: str, text: str) -> list[str]:
    """The start and the end of a long text, since options and questions tend to come last."""
    if len(text) > MOST_CHARACTERS:
        text = f"{text[: MOST_CHARACTERS // 2]} [...] {text[-MOST_CHARACTERS // 2 :]}"
    lines = text.splitlines()
    if len(lines) > MOST_LINES:
        lines = [*lines[: MOST_LINES // 2], "[...]", *lines[-MOST_LINES // 2 :]]
    return [f"  {role if at == 0 else '':<9} | {line}".rstrip() for at, line in enumerate(lines)]


def _short(text: str) -> str:
    text = " ".join(text.splitlines()).strip()
    return text if len(text) <= 200 else f"{text[:200]} [...]"

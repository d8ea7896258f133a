"""The sections of a reflection that say what the job is, and how the text is used and graded."""

from directives.compose import paragraphs
from directives.examples import nearest_count, read_examples
from directives.surfaces import STEP, kind_of
from evaluators.measure.rollout import Rollout
from evaluators.strategies.builtin import find_strategy
from evaluators.workers.trace import trim
from optimize.search.config import Problem
from optimize.search.proposer import Assignment
from optimize.search.reflection.replies import fenced

MOST_OF_EXAMPLES = 1500
_SELECTORS = {
    "check": (
        "It stops at the first attempt that passes a check, or else keeps the one that "
        "the check likes best."
    ),
    "vote": "The most common answer is kept.",
    "check_vote": "Of the attempts that a check likes best, the most common answer is kept.",
}
_RETRY = (
    "For a retry the worker sees its system prompt, the task and its last attempt. One message "
    "then gives it the check's feedback, the analyst's advice if there is an analyst, and the "
    "refine text, in that order. The analyst sees the task, the attempt and the check's "
    "feedback, and never the expected answer."
)
_SLOTS = (
    "The refine text may lay that message out itself: {{retry.task}} in it becomes the "
    "task's own words, {{retry.feedback}} the check's feedback, and {{retry.advice}} "
    "the analyst's. A small worker often loses sight of the task in a retry, and answers "
    "whatever it read last."
)
_RESTART = (
    "A retry starts afresh: the worker never sees its failed attempt. The refine text follows its "
    "system prompt. The user's message gives the check's feedback, the analyst's advice if there "
    "is an analyst, and then the task. The analyst sees the task, the attempt and the check's "
    "feedback, and never the expected answer."
)
_RESTART_SLOTS = (
    "The refine text's last paragraphs may lay that message out instead: from the first with "
    "{{retry.feedback}}, {{retry.advice}} or {{retry.task}} in it, they go there, filled in."
)
CHARS_PER_TOKEN, PRICED_CHARS = 4, 400


def role(problem: Problem, key: str) -> str:
    kind, directive = kind_of(key), problem.template.directive
    # A pipeline's step may have the name of a retry text, which only a strategy's base lacks.
    if (
        kind.place == "retry"
        and directive.strategy == "sample"
        and key in problem.base.directive.texts
    ):
        kind = STEP
    return f'"{key}", {kind.role}' if kind.is_part else kind.role


def goal(problem: Problem) -> str:
    given = problem.config.goal
    return (
        "# The job\n"
        f"{given.text if given else 'Infer it from the tasks and the expected answers below.'}"
    )


def worker(problem: Problem, assignment: Assignment, room: int) -> str:
    directive = problem.template.directive
    model = directive.settings["model"]
    warmth = (
        "" if model.get("temperature") is None else f", at temperature {model['temperature']:g}"
    )
    is_pipeline = any(kind_of(key).place == "step" for key in assignment.texts)
    lines = [
        "It is a pipeline: code that gives each text to one of its model calls."
        if is_pipeline
        else f"It is {model['name']}{warmth}."
    ]
    if most := model.get("max_tokens"):
        lines.append(f"A reply is cut off at {most:,} tokens, and then scores 0.")
    if assignment.key == "analyst" and (analyst := directive.settings["analyst"]):
        lines.append(
            f"The analyst is {analyst['name']}, and may write {analyst['max_tokens']:,} tokens."
        )
    if (k := assignment.k or directive.k) > 1:
        lines.append(f"It has up to {k} attempts at a task. {_SELECTORS[directive.selector]}")
        strategy = assignment.strategy or directive.strategy
        if "refine" in find_strategy(strategy).uses:
            retry, slots = (_RESTART, _RESTART_SLOTS) if strategy == "restart" else (_RETRY, _SLOTS)
            lines += [retry, slots] if assignment.key == "refine" else [retry]
    lines.append(problem.grading.explanation)
    if assignment.tried:
        mean = sum(case.rollout.score for case in assignment.tried) / len(assignment.tried)
        lines.append(
            f"With this text it scored {mean:.2f} on the {len(assignment.tried)} train "
            "tasks that it has had."
        )
    return "# The worker\n" + trim("\n".join(lines), room)


def cost(problem: Problem, assignment: Assignment) -> str:
    """What the text's length costs, measured on the train tasks that its parent has had."""
    rule = "Tokens count against the text: it must beat blind retries that spend as many."
    if problem.objective.wants_short_replies:
        rule = "Tokens are what is to be saved."
    rollouts = [case.rollout for case in assignment.tried]
    tokens = sum(rollout.usage.tokens or 0 for rollout in rollouts)
    sendings = sum(_sendings(rollout, assignment.key) for rollout in rollouts)
    if not tokens or not sendings:
        return rule
    share = sendings * PRICED_CHARS / CHARS_PER_TOKEN / tokens
    said = (
        f"{rule} A task now takes about {tokens / len(rollouts):,.0f} tokens, and each "
        f"{PRICED_CHARS} characters of this text add {share:.0%} to that."
    )
    strategy = assignment.strategy or problem.template.directive.strategy
    if assignment.key == "refine" and strategy != "restart":
        said += " It stands after the task, where no cache serves it."
    return said


def _sendings(rollout: Rollout, key: str) -> int:
    """How many of a rollout's calls carried the text. A new skill would be in all."""
    work, kind = rollout.work, kind_of(key)
    if kind.is_standing:
        return len(work.shots)
    if key not in work.texts_used:
        return 0
    return len(work.shots) - 1 if kind.needs_retry else 1


def others(assignment: Assignment, room: int) -> str:
    texts = {key: text for key, text in assignment.texts.items() if key != assignment.key and text}
    parts = []
    for key, text in texts.items():
        size, about = room // len(texts), key
        if kind_of(key).place == "turns":
            size, about = (
                min(size, MOST_OF_EXAMPLES),
                f"{len(read_examples(text))} {kind_of(key).role}",
            )
            if count := nearest_count(key, text):
                about += f". It is sent the {count} nearest"
        parts.append(f"{about}:\n{fenced(trim(text, size))}")
    return "# Also in use, and staying as it is\n" + paragraphs(*parts) if parts else ""

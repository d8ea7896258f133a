"""Hand-made rollouts and workers, for tests that need exact figures."""

from directives import Directive
from evaluators.measure.pool import Pool
from evaluators.measure.rollout import Rollout
from evaluators.models.usage import Usage
from evaluators.scoring.attempt import Attempt, Score
from evaluators.strategies.arm import Arm
from evaluators.strategies.run import Work
from evaluators.strategies.selectors import Shot
from evaluators.tasks.task import Example, Key, Task, to_messages


def rollout(
    task,
    score,
    *,
    tokens=10,
    check=None,
    answer=None,
    family=None,
    repeat=0,
    lost="",
    usage=None,
    used=(),
):
    if lost:
        return Rollout("look", "arm", task, family or task, repeat, Work((), 0), Score(0), lost)
    attempt = Attempt(answer or "", usage=usage or Usage(1, tokens))
    shot = Shot(attempt, None if check is None else Score(check), answer)
    return Rollout(
        "look", "arm", task, family or task, repeat, Work((shot,), 0, (), used), Score(score)
    )


def pool_of(*draws, full_depth=None, **settings):
    """From the draws of all tasks, each task's in the order drawn."""
    grouped = {}
    for draw in draws:
        grouped.setdefault(draw.trial, []).append(draw)
    depth = max(map(len, grouped.values()))
    return Pool(grouped, full_depth or depth, depth, **settings)


def examples(count):
    """Task `t<n>` has the prompt `<n>` and the answer `right`."""
    return [
        Example(Task(f"t{n}", to_messages(str(n))), Key("right"), f"t{n}") for n in range(count)
    ]


class TableWorker:
    """`answer(number of the task, brief)` gives the output.

    An attempt costs 10 tokens and 1 for each character.
    """

    keeps_best = True
    identity = "table"

    def __init__(self, answer):
        self.answer, self.briefs = answer, []

    async def attempt(self, task, brief):
        self.briefs.append((int(task.prompt), brief))
        usage = Usage(1, 10 + len(brief.texts.get("system", "")))
        return Attempt(
            self.answer(int(task.prompt), brief), usage=usage, texts_used=brief.standing_texts
        )


async def says_right(task, attempt, *rest):
    """Serves as a check and as a judge."""
    return Score(float(attempt.output.startswith("right")))


def arm(worker, *, system="", temperature=0.7, check=None, **fields):
    return Arm(
        Directive(
            "d", {"system": system}, settings={"model": {"temperature": temperature}}, **fields
        ),
        worker,
        check,
    )

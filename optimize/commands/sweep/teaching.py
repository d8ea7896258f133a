"""A sweep buys its teacher's keys once, before its jobs share out the budget.

The jobs then find the teacher's replies in the cache.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from directives.digest import digest
from directives.errors import InputError
from evaluators.models.accounts import Amount
from evaluators.models.model import connect
from optimize.commands.sweep.jobs import Job
from optimize.commands.sweep.questions import Question, caps_of, portion
from optimize.execute import open_run
from optimize.job.resume import begin_as
from optimize.job.runtime import Connect, open_runtime
from optimize.job.teacher import rows_to_teach, teach
from optimize.state.events import TEACHER


def teacher_folder(question_out: Path) -> Path:
    return question_out / TEACHER


def require_one_teacher(question: Question) -> None:
    """Jobs that were graded by different keys could not be ranked."""
    teachings = set()
    for experiment in question.experiments.values():
        teacher = experiment.models.get(TEACHER)
        if teacher and rows_to_teach(experiment, len(experiment.splits.heldout)):
            teachings.add(digest(teacher.identity, experiment.base.texts))
    if len(teachings) > 1:
        raise InputError(
            "teacher: the jobs would be ranked on different keys, since their teachers or base "
            "prompts differ. Give base= once, and set for teacher.* what it inherits from a swept "
            "model.*."
        )


async def teach_once(
    question: Question, jobs: Sequence[Job], heldout: int, held: Amount, connect: Connect = connect
) -> bool:
    """Whether there is a teacher's work to do. `held` of the budget is kept from it."""
    job = max(jobs, key=lambda job: job.max_calls)
    if not rows_to_teach(job.experiment, heldout):
        return False
    budget = portion(question.budget, caps_of(question.budget) + held * -1)
    out = teacher_folder(question.out)
    experiment = job.experiment.with_settings({"out": out, "budget": budget})
    start = partial(begin_as, {"job": TEACHER}, experiment, plan=job.plan)
    with open_run(out, start) as (journal, cache):
        async with open_runtime(experiment, journal, cache, connect) as runtime:
            await teach(runtime, heldout)
    return True

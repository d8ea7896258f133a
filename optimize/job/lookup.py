"""What a pool of examples scores with no model, by answering with its nearest row's answer."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from directives.compose import nearest_examples, pooled_surfaces
from evaluators.measure.judging.kind import Judge
from evaluators.scoring.attempt import Attempt
from evaluators.tasks.task import Example
from optimize.job.runtime import Runtime
from optimize.search.config import PURPOSE


async def lookup_scores(
    texts: Mapping[str, str], rows: Sequence[Example], judge: Judge
) -> dict[str, float]:
    """The judge's score of each row, by its task's id. `texts` must hold a pool."""
    surface = pooled_surfaces(texts)[0]
    scores = {}
    for row in rows:
        task = row.task
        scores[task.id] = 0.0
        if found := nearest_examples(texts, surface, task.messages, task.fields):
            grade = await judge(task, Attempt(found[0].assistant), row.key, PURPOSE)
            scores[task.id] = grade.value
    return scores


async def note_lookup(runtime: Runtime, heldout: Sequence[Example]) -> None:
    """Set the search's best pool, with no model, beside its best candidate.

    `heldout` are the tasks with the keys that the search had, which may be a teacher's.
    """
    record = runtime.journal.record
    config = runtime.experiment.config
    judge = runtime.engine.judge
    searched = record.searched
    # A model's grades cost money, and the judge of an agent may want more than a reply.
    is_free_to_grade = not (
        config.judge.needs_model or config.worker.is_agent or config.worker.uses_tools
    )
    is_mean_of_words = config.judge.kind != "tool_call" and not config.judge.class_metric
    if searched is None or judge is None or not (is_free_to_grade and is_mean_of_words):
        return
    best = record.candidates[searched.best]
    pools = [
        candidate.texts
        for candidate in (best, *record.candidates.values())
        if pooled_surfaces(candidate.texts)
    ]
    scored = {
        rollout.task: rollout.score
        for rollout in record.rollouts.values()
        if rollout.arm == best.arm and rollout.purpose == PURPOSE and not rollout.lost
    }
    rows = [row for row in heldout if row.task.id in scored]
    if not pools or not rows:
        return
    copied = fmean((await lookup_scores(pools[0], rows, judge)).values())
    with_model = fmean(scored[row.task.id] for row in rows)
    said = (
        f"With no model, copying the nearest train row's answer scores {copied:.0%} on "
        f"{len(rows)} held-out tasks, and the best candidate, {best.id}, {with_model:.0%}."
    )
    if copied and copied >= with_model:
        said += " So this task may need no model: a lookup does as well."
    runtime.journal.note(said)

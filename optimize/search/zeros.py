"""Ends a search in which every reply scores 0, since it has most likely misread its keys."""

from optimize.search.config import PURPOSE, Problem

# A base may be truly weak, so new texts get their chance first.
FEWEST_REPLIES = 100
FEWEST_TEXTS = 5
MOST_UNPROPOSED = 2  # of the seeds and controls count, so that many cannot take that chance away


def nothing_scores(problem: Problem) -> str:
    """Why the search should end, or nothing.

    A user who has set `search.patience` has said how long to wait.
    """
    rollouts = problem.journal.record.rollouts.values()
    if problem.config.patience or any(
        rollout.score for rollout in rollouts if rollout.purpose == PURPOSE
    ):
        return ""
    graded = [rollout for rollout in rollouts if rollout.purpose == PURPOSE and not rollout.lost]
    record = problem.journal.record
    arms = {rollout.arm for rollout in graded}
    proposed = {found.arm for found in record.candidates.values() if found.parents} & arms
    tried = min(MOST_UNPROPOSED, len(arms - proposed)) + len(proposed) + len(record.refusals)
    if len(graded) < FEWEST_REPLIES or tried < FEWEST_TEXTS:
        return ""
    train = {example.task.id for example in problem.train}
    shown = max(
        graded, key=lambda rollout: (rollout.chosen.attempt.status == "ok", rollout.task in train)
    )
    example = next(
        example for example in (*problem.train, *problem.heldout) if example.task.id == shown.task
    )
    key = f"\n  key:    {example.key.answer!r:.300}" if example.key.answer else ""
    feedback = shown.grade.feedback or shown.chosen.feedback or "0, with no feedback."
    return (
        f"All {len(graded):,} replies so far scored 0, whatever the text. For "
        f"{example.place or shown.task}:\n"
        f"  reply:  {shown.chosen.output!r:.300}\n"
        f"  graded: {feedback:.300}{key}\n"
        "If that reply is right, mend data.answer or choose another judge. If the tasks are just "
        f"hard, run again with search.patience={problem.config.max_calls} and a new out=."
    )

"""A search in which every reply scores 0 has most likely misread its keys, and more calls would not help."""

from optimize.search.config import PURPOSE, Problem

# A base may be truly weak, so new texts get their chance first.
FEWEST_REPLIES = 100
FEWEST_TEXTS = 5
MOST_UNPROPOSED = 2  # of the seeds and controls count, so that many cannot take that chance away


def nothing_scores(problem: Problem) -> str:
    """Why the search should end, or nothing. A user who has set `search.patience` has said how long to wait."""
    rollouts = problem.journal.record.rollouts.values()
    if problem.config.patience or any(one.score for one in rollouts if one.purpose == PURPOSE):
        return ""
    graded = [one for one in rollouts if one.purpose == PURPOSE and not one.lost]
    record, arms = problem.journal.record, {rollout.arm for rollout in graded}
    proposed = {found.arm for found in record.candidates.values() if found.parents} & arms
    tried = min(MOST_UNPROPOSED, len(arms - proposed)) + len(proposed) + len(record.refusals)
    if len(graded) < FEWEST_REPLIES or tried < FEWEST_TEXTS:
        return ""
    train = {example.task.id for example in problem.train}
    shown = max(graded, key=lambda one: (one.chosen.attempt.status == "ok", one.task in train))
    example = next(one for one in (*problem.train, *problem.heldout) if one.task.id == shown.task)
    key = f"\n  key:    {example.key.answer!r:.300}" if example.key.answer else ""
    return (
        f"All {len(graded):,} replies so far scored 0, whatever the text. For {example.place or shown.task}:\n"
        f"  reply:  {shown.chosen.output!r:.300}\n"
        f"  graded: {shown.grade.feedback or shown.chosen.feedback or '0, with no feedback.':.300}{key}\n"
        "If that reply is right, mend data.answer or choose another judge. If the tasks are just hard, run again with "
        f"search.patience={problem.config.max_calls} and a new out=."
    )

"""When a comparison shows too little for any verdict, with the cause and the remedy. Pure."""

from evaluators.measure.compare import Comparison, Labelled, Saving
from optimize.state.events import Decision

MAX_LOST_SHARE = 0.05
# A score this near to the margin leaves nothing that a worse text could be seen to lose.
LEAST_TO_LOSE = 0.05
MAX_FAILED_SHARE = 0.5
LEAST_SHARE_OF_LENGTH = 0.85
_CHECK_THE_KEY = "Check data.answer and the judge: the plan shows how a key is read."


def outage(lost: int, tasks_run: int) -> Decision:
    return Decision(
        "inconclusive",
        f"Outages took {lost} of {tasks_run} test tasks, which is over {MAX_LOST_SHARE:.0%}.",
        "Run the same command again when the endpoint is well. It retries those tasks in the "
        "same look.",
        final=False,
        follow_up="resume",
    )


def all_scored_zero(comparison: Comparison) -> Decision | None:
    """An inconclusive decision, if no arm scored at all."""
    if comparison.labelled:  # labels give lifts, and no score
        return _mostly_unusable(comparison)
    if comparison.score or any(control.score for control in comparison.controls.values()):
        return None
    return _mostly_unusable(comparison) or _uninformative("Every text scored 0 on every task")


def nothing_to_lose(comparison: Comparison, margin: float) -> Decision | None:
    """An inconclusive decision, if "no worse" would be true of any text on these tasks.

    It is asked only of a text that is not better.
    """
    if failed := _mostly_unusable(comparison):
        return failed
    if comparison.labelled:
        return _mostly_untold(comparison.labelled)
    in_use = max(control.score for control in comparison.controls.values())
    scores = f"What is in use scored {in_use:.0%} and the text {comparison.score:.0%}"
    if max(in_use, comparison.score) <= margin + LEAST_TO_LOSE:
        return _uninformative(scores)
    if comparison.guessing:
        return _uninformative(f"{scores}, and neither did better than guessing a class")
    return None


def doubt_of_a_pass(comparison: Comparison, margin: float) -> Decision | None:
    """An inconclusive decision, if the lifts pass only by something that was not measured."""
    return (
        _unmatched_length(comparison)
        or _won_by_the_cap(comparison, margin)
        or _watered_down(comparison, margin)
    )


def unpriced_saving(saving: Saving, min_saving: float) -> Decision | None:
    """An inconclusive decision, if the saving may be one of tokens that cost next to nothing."""
    if saving.unpriced_share is None or saving.unpriced_share > min_saving:
        return None
    return Decision(
        "inconclusive",
        "What is in use reads much of its prompt from the provider's cache, whose price is not "
        f"known. At the full price the text saves {saving.share:.0%}, and at a lower one it may "
        "save nothing.",
        "Give 'model.price=[in,out,cached]', or baseline.price if what is in use has its own "
        "model.",
    )


def _won_by_the_cap(comparison: Comparison, margin: float) -> Decision | None:
    least = min(control.lift.ci[0] for control in comparison.controls.values())
    if not comparison.cut_off or least - comparison.cut_off > -margin:
        return None
    return Decision(
        "inconclusive",
        f"The default max_tokens cut off {comparison.cut_off:.0%} more of the replies of what is "
        "in use than of the text's, and the result rests on those scoring 0.",
        "Set model.max_tokens to the cap that you run with, or high enough for those replies.",
        final=False,  # to type the default itself is to go on with the same look
    )


def _watered_down(comparison: Comparison, margin: float) -> Decision | None:
    """A row that nobody could tell counts as no loss, but may lose as often as the others."""
    labelled = comparison.labelled
    if not (labelled and 0 < labelled.untold < labelled.labels):
        return None
    untold = labelled.untold / (labelled.labels - labelled.untold)
    lifts = [control.lift for control in comparison.controls.values()]
    if all(lift.mean >= 0 or lift.ci[0] + lift.mean * untold > -margin for lift in lifts):
        return None
    return _untold(labelled)


def _unmatched_length(comparison: Comparison) -> Decision | None:
    """An inconclusive decision, if `as_long` wrote too little to rule out a gain by length."""
    lengths = comparison.lengths
    if lengths is None or lengths.as_long is None:
        return None
    if lengths.as_long >= LEAST_SHARE_OF_LENGTH * lengths.after:
        return None
    return Decision(
        "inconclusive",
        "The judge may only prefer longer replies, and the old text could not be made to write "
        f"as much: it reached {lengths.as_long:,.0f} characters.",
        "Add gate.labels=80 to let a person decide, or keep the text's replies shorter.",
    )


def _mostly_unusable(comparison: Comparison) -> Decision | None:
    return _mostly_failed(comparison) or _mostly_unread(comparison)


def _mostly_failed(comparison: Comparison) -> Decision | None:
    counts = comparison.failures.values()
    if not counts or any(failed <= MAX_FAILED_SHARE * made for failed, made in counts):
        return None
    failed, made = (sum(column) for column in zip(*counts, strict=True))
    return Decision(
        "inconclusive",
        f"On both sides most replies were cut off, empty or refused ({failed:,} of {made:,}), so "
        "the scores say nothing of the texts.",
        "Raise model.max_tokens, or see with `beatblind probe` what the model answers.",
    )


def _mostly_unread(comparison: Comparison) -> Decision | None:
    if comparison.unread <= MAX_FAILED_SHARE:
        return None
    return Decision(
        "inconclusive",
        f"On both sides the judge could read no answer in {comparison.unread:.0%} of the replies "
        "or more, so they cannot be compared.",
        "Check the judge and data.labels, and have the prompt ask for the answer alone.",
    )


def _mostly_untold(labelled: Labelled) -> Decision | None:
    """An inconclusive decision, if the person could not tell on most rows.

    Such a row counts as no difference, which is just what "no worse" sets out to show.
    """
    if labelled.untold <= MAX_FAILED_SHARE * labelled.labels:
        return None
    return _untold(labelled)


def _untold(labelled: Labelled) -> Decision:
    return Decision(
        "inconclusive",
        f"You could not tell on {labelled.untold:,} of the {labelled.labels:,} rows where the "
        "answers differ, so a worse text would look the same.",
        "Add rows that someone can judge, or their keys, and measure the text again.",
        follow_up="retest",
    )


def _uninformative(what_was_seen: str) -> Decision:
    reason = f"{what_was_seen}, so these tasks cannot tell a good text from a bad one."
    return Decision("inconclusive", reason, _CHECK_THE_KEY, follow_up="plan")

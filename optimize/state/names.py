"""The one name of each control, for a verdict's reason and for every view."""

from evaluators.measure.compare import AS_LONG, BEST, BLIND, INCUMBENT, RANDOM, VOTE, Control

NEW_TEXT = "the new text"
BASE_PROMPT = "your prompt"
IN_USE = "what is in use"

# The text that each control runs.
_TEXTS = {
    BLIND: BASE_PROMPT,
    RANDOM: BASE_PROMPT,
    VOTE: BASE_PROMPT,
    INCUMBENT: IN_USE,
    BEST: "the best version so far",
    "promoted": "the promoted version",
}


def control_name(key: str, control: Control) -> str:
    """Name a control of a comparison. The name says nothing of its cost, which is shown apart."""
    return stored_control_name(key, k=control.k, as_deployed=control.within is not None)


def stored_control_name(key: str, *, k: float, as_deployed: bool) -> str:
    """Name a control from a version's evidence. Under a margin, controls run `as_deployed`."""
    if key == AS_LONG:
        return "the old text asked to write as much"
    text = _TEXTS.get(key, key)
    if as_deployed:
        return text
    if k <= 1:
        return f"one attempt with {text}"
    return f"a vote with {text}" if key == VOTE else f"retries with {text}"

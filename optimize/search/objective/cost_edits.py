"""The edits that make a candidate cheaper: fewer attempts, examples or skills, shorter texts."""

import random
from collections.abc import Mapping, Sequence

from directives.compose import pooled_surfaces
from directives.examples import nearest_count, read_examples
from directives.surfaces import kind_of, members, surface_of
from optimize.search.candidate import Candidate
from optimize.search.edits import Edit

# A shortened text keeps between these shares of its length.
LEAST_KEPT, MOST_KEPT = 0.2, 0.75
# Children of one parent cut up to this many times what is needed, so that the search sees what
# each depth loses.
DEEPEST_CUT = 1.6
# A text this short is not cut. It can still ask for shorter replies.
FEWEST_CHARS = 200
DROP_SHARE = 0.5


def choose_cost_edit(
    parent: Candidate,
    *,
    spare_chars: float,
    affordable_k: float,
    rng: random.Random,
    fixed: Sequence[str],
) -> Edit | None:
    """Lower k, or cut a text, which is chosen by its length. None if there is nothing to cut."""
    sizes = {
        key: max(FEWEST_CHARS, sent_length(parent.texts, key))
        for key, text in parent.arm.directive.evolved.items()
        if (text or key == "system") and _count_sent(parent.texts, key) != 1
    }
    tried_ks = {child.arm.directive.k for child in parent.children}
    untried_ks = [k for k in _lower_ks(parent, affordable_k) if k not in tried_ks]
    if untried_ks and (not sizes or rng.random() < 1 / 2):
        return Edit("lower", "", k=untried_ks[0])
    if not sizes:
        return None
    (key,) = rng.choices(list(sizes), list(sizes.values()))
    text = parent.texts[key]
    has_siblings = len(members(parent.texts, surface_of(key))) > 1
    is_spare = has_siblings and not any(passage in text for passage in fixed)
    if is_spare and "drop" in kind_of(key).edits and rng.random() < DROP_SHARE:
        return Edit("drop", key)
    sent = sent_length(parent.texts, key)
    wanted_length = sent + spare_chars * rng.uniform(1, DEEPEST_CUT)
    length = round(min(MOST_KEPT * sent, max(LEAST_KEPT * sent, wanted_length)))
    if not kind_of(key).is_written:
        return Edit("drop", key, length)
    return Edit("shorten", key, max(FEWEST_CHARS, length))


def sent_length(texts: Mapping[str, str], key: str) -> int:
    """The characters of a text that one request carries. Of a pool, that is a few rows."""
    text = texts.get(key, "")
    if count := _count_sent(texts, key):
        return round(len(text) * count / max(count, len(read_examples(text))))
    return len(text)


def _count_sent(texts: Mapping[str, str], key: str) -> int:
    """How many rows of a pool are sent. It is 0 for any other text."""
    return nearest_count(key, texts[key]) if key in pooled_surfaces(texts) else 0


def _lower_ks(parent: Candidate, affordable_k: float) -> list[int]:
    """Each k below the parent's. The highest that would save enough comes first."""
    directive = parent.arm.directive
    # With one attempt, a text that evolved for retries would never be shown.
    acts_on_retries = directive.strategy != "sample" and any(
        kind_of(key).needs_retry for key in directive.evolved
    )
    # A vote of two goes to the first attempt, at twice the cost.
    ks = [
        k for k in range(1 + acts_on_retries, directive.k) if k != 2 or directive.selector != "vote"
    ]
    return sorted(ks, key=lambda k: (k > affordable_k, abs(k - affordable_k)))

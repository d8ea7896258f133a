"""The changes that make a candidate cheaper: fewer attempts, fewer examples or skills, and shorter texts."""

import random
from collections.abc import Sequence

from directives.surfaces import kind_of, members, surface_of
from optimize.search.edits import Edit
from optimize.search.population import Candidate
from optimize.search.thrift import Thrift

# How often a parent that is cheap enough is made cheaper still, rather than better.
FURTHER_SHARE = 0.15
# A shortened text keeps between these shares of its length.
LEAST_KEPT, MOST_KEPT = 0.2, 0.75
# Children of one parent cut up to this many times what is needed, so that the search sees what each depth loses.
DEEPEST_CUT = 1.6
# A text this short is not cut. It can still ask for shorter replies.
FEWEST_CHARS = 200
DROP_SHARE = 0.5


def choose_economy(
    parent: Candidate, thrift: Thrift, rng: random.Random, fixed: Sequence[str]
) -> Edit | None:
    """None if the parent should be made better instead. Texts are chosen by their length."""
    spare, directive = thrift.spare_chars(parent), parent.arm.directive
    # One that is only just cheap enough gets a cheaper child first. To cut it again would mostly give the same one.
    has_room = spare >= 0 or any(
        thrift.ratio(child) < thrift.ratio(parent) for child in parent.children
    )
    if thrift.saves_enough(parent) and has_room and rng.random() > FURTHER_SHARE:
        return None
    sizes = {
        key: max(FEWEST_CHARS, len(text))
        for key, text in directive.evolved.items()
        if text or key == "system"
    }
    untried = [
        k
        for k in lower_ks(parent, thrift)
        if all(one.arm.directive.k != k for one in parent.children)
    ]
    if untried and (not sizes or rng.random() < 1 / 2):
        return Edit("lower", "", k=untried[0])
    if not sizes:
        return None
    (key,) = rng.choices(list(sizes), list(sizes.values()))
    text = parent.texts[key]
    is_spare = len(members(parent.texts, surface_of(key))) > 1 and not any(
        passage in text for passage in fixed
    )
    if is_spare and "drop" in kind_of(key).edits and rng.random() < DROP_SHARE:
        return Edit("drop", key)
    kept = min(
        MOST_KEPT * len(text),
        max(LEAST_KEPT * len(text), len(text) + spare * rng.uniform(1, DEEPEST_CUT)),
    )
    if not kind_of(key).is_written:
        return Edit("drop", key, round(kept))
    return Edit("shorten", key, max(FEWEST_CHARS, round(kept)))


def lower_ks(parent: Candidate, thrift: Thrift) -> list[int]:
    """The highest that would save enough comes first."""
    directive, enough = parent.arm.directive, thrift.affordable_k(parent)
    # With one attempt, a text that evolved for retries would never be shown.
    acts_on_retries = directive.strategy != "sample" and any(
        kind_of(key).place == "retry" for key in directive.evolved
    )
    # A vote of two goes to the first attempt, at twice the cost.
    ks = [
        k for k in range(1 + acts_on_retries, directive.k) if k != 2 or directive.selector != "vote"
    ]
    return sorted(ks, key=lambda k: (k > enough, abs(k - enough)))

"""Which change to try on a parent, and the changes that need no reflector."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import cast

from directives.compose import pooled_surfaces
from directives.errors import InputError
from directives.examples import nearest_count
from directives.files import Document, parse
from directives.names import to_name
from directives.surfaces import in_order, kind_of, members
from optimize.search.blame import Blame
from optimize.search.candidate import Candidate
from optimize.search.proposer import RefusalError
from optimize.state.events import Origin

MOST_MEMBERS = 12
EXAMPLES_FIRST = 0.9


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to try on a parent.

    `key` names the text to change; for a new skill it is `skills` until the reflector has named it.

    `limit` is the length to aim for, in characters, and `k` the child's if it is not its parent's.
    """

    origin: Origin
    key: str
    limit: int | None = None
    k: int | None = None


def choose_edit(
    parent: Candidate,
    rng: random.Random,
    fixed: Sequence[str] = (),
    among: Sequence[str] = (),
    blame: Blame | None = None,
) -> Edit:
    """Draw the surface to change, and the way to change it.

    A skill that holds one of the `fixed` passages is never dropped.
    """
    surfaces = among or parent.arm.directive.surfaces
    # Examples need no reflector and often gain most, so they come first, and the wording is then
    # fitted to them.
    lacking = [
        surface
        for surface in surfaces
        if not kind_of(surface).is_written and not parent.texts.get(surface)
    ]
    if lacking and rng.random() < EXAMPLES_FIRST:
        return Edit("add", lacking[0])
    if blame and any(kind_of(surface).is_part for surface in surfaces):
        (surface,) = rng.choices(surfaces, blame.weights(parent, surfaces, rng))
    else:
        surface = rng.choice(surfaces)
    kind = kind_of(surface)
    if kind.place == "lens":
        return Edit("rewrite", _weak_lens(parent, rng))
    if not kind.is_set:
        (origin,) = rng.choices(list(kind.edits), list(kind.edits.values()))
        # More examples help more often than other ones do, so each parent tries that first.
        grown = surface not in lacking and any(
            child.proposal.origin == "add" for child in parent.children
        )
        return Edit(cast(Origin, origin) if kind.is_written or grown else "add", surface)
    keys = list(members(parent.texts, surface))
    droppable = [key for key in keys if not any(passage in parent.texts[key] for passage in fixed)]
    new = [surface] if len(keys) < MOST_MEMBERS else []
    targets = {
        "rewrite": keys,
        "add": new,
        "distil": new,
        "drop": droppable if len(keys) > 1 else [],
    }
    origins = [origin for origin in kind.edits if targets[origin]]
    (origin,) = rng.choices(origins, [kind.edits[origin] for origin in origins])
    return Edit(cast(Origin, origin), rng.choice(targets[origin]))


def apply_edit(edit: Edit, texts: Mapping[str, str], text: str) -> dict[str, str]:
    """Return the texts with the edit made. `text` is what the proposer wrote."""
    if edit.origin == "drop" and kind_of(edit.key).is_set:
        return {key: kept for key, kept in texts.items() if key != edit.key}
    if not kind_of(edit.key).heading:
        return in_order({**texts, edit.key: text})
    try:
        skill = parse(text)
    except InputError as error:
        raise RefusalError("malformed", str(error), text) from error
    if not skill.body:
        raise RefusalError("empty", "the skill has no advice", text)
    surface, _, name = edit.key.partition("/")
    name = name or _free_name(to_name(skill.name or "skill").lower(), texts)
    # Further keys are the user's: a reflector may not grant a skill tools, or change its licence.
    before = parse(texts.get(edit.key, ""))
    written = Document(name, skill.description or before.description, skill.body, before.further)
    return in_order({**texts, f"{surface}/{name}": written.with_front_matter()})


def origin_of(edit: Edit, before: Mapping[str, str], after: Mapping[str, str]) -> Origin:
    """What was done. A pool that cannot take the edit that was asked for takes another."""
    if edit.key not in pooled_surfaces(before):
        return edit.origin
    old, new = (nearest_count(edit.key, texts[edit.key]) for texts in (before, after))
    if not new:
        return "swap"
    if new == old:
        return "prune"
    return "add" if new > old else "drop"


def merged(first: Candidate, second: Candidate) -> dict[str, str] | None:
    """The texts of `first`, plus those that only `second` changed since their common ancestor."""
    line = set(first.lineage())
    ancestor = next((candidate for candidate in second.lineage() if candidate in line), None)
    if ancestor is None:
        return None
    texts = {}
    for key in dict.fromkeys([*first.texts, *second.texts]):
        source = second if first.texts.get(key) == ancestor.texts.get(key) else first
        if key in source.texts:
            texts[key] = source.texts[key]
    return None if texts in (first.texts, second.texts) else in_order(texts)


def lens_gains(parent: Candidate) -> Counter[str]:
    """The train score that each lens won with an answer that no other attempt gave."""
    lenses = list(members(parent.texts, "lenses"))
    gains = Counter[str]()
    for rollout in chain.from_iterable(parent.train.values()):
        alone = sum(shot.answer == rollout.chosen.answer for shot in rollout.work.shots) == 1
        if alone and not rollout.chosen.steered:  # a revision is the refine text's doing
            gains[lenses[rollout.work.chosen % len(lenses)]] += round(100 * rollout.score)
    return gains


def _weak_lens(parent: Candidate, rng: random.Random) -> str:
    lenses = list(members(parent.texts, "lenses"))
    gains = lens_gains(parent)
    return rng.choices(lenses, [1 / (100 + gains[lens]) for lens in lenses])[0]


def _free_name(name: str, texts: Mapping[str, str]) -> str:
    taken = {key.partition("/")[2].casefold() for key in texts}
    numbered = (f"{name}-{number}" for number in range(2, len(texts) + 3))
    return next(free for free in (name, *numbered) if free not in taken)

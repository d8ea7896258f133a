"""The seeds that a search starts from.

Stored hashes rest on the experiment's own seeds, so these are settled apart.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from directives.examples import WorkedExample, nearest_count, write_examples
from directives.surfaces import placed, surface_of
from evaluators.tasks.origins import Origin
from evaluators.tasks.task import Example
from optimize.job.experiment import Experiment
from optimize.job.inputs.starters import RESTART, starter_seeds
from optimize.job.inputs.texts import overlay
from optimize.job.runtime import Runtime
from optimize.search.config import Seed
from optimize.search.examples.pooling import family_mark

_OTHER_WAY = {"refine": RESTART, RESTART: "refine"}


def starting_seeds(runtime: Runtime) -> list[Seed]:
    seeds = [_without_leaks(seed, runtime) for seed in _seeds(runtime)]
    return [*seeds, *_retrying_the_other_way(seeds, runtime.experiment)]


def _retrying_the_other_way(seeds: list[Seed], experiment: Experiment) -> list[Seed]:
    """Some workers mend an attempt that they are shown and some repeat it, so both are tried."""
    template = experiment.template
    other = _OTHER_WAY.get(template.strategy)
    if not other or experiment.config.strategy or "refine" not in template.surfaces:
        return []
    found = list(seeds)
    if experiment.config.seeds is None:  # each way has starters of its own
        unfit = [seed.texts["refine"] for seed in starter_seeds("refine", template, {})]
        found = [seed for seed in seeds if seed.texts.get("refine") not in unfit]
        starter = starter_seeds("refine", replace(template, strategy=other), {})[0]
        found.insert(0, Seed(starter.source, overlay(seeds[0].texts, starter.texts)))
    return [replace(seed, strategy=other) for seed in found]


def _without_leaks(seed: Seed, runtime: Runtime) -> Seed:
    """Drop worked examples that would leak a task.

    Examples that were chosen under another split, or by hand, may be held-out or test tasks now,
    or of their families.
    """
    texts = dict(seed.texts)
    experiment = runtime.experiment
    splits = experiment.splits
    unseen = {row.family for row in (*splits.heldout, *splits.test)}
    for surface in filter(texts.get, placed("turns")):
        origins = experiment.origins.of(texts[surface])
        kept = [origin for origin in origins if unseen.isdisjoint(origin.gives_away)]
        if leaks := len(origins) - len(kept):
            runtime.journal.note(
                f"{leaks} examples of {seed.source} are held-out or test tasks, or of their "
                "families, and are left out."
            )
        if count := nearest_count(surface, texts[surface]):
            texts[surface] = write_examples(_in_their_families(kept, splits.train), count)
        elif leaks:
            texts[surface] = write_examples(origin.example for origin in kept)
    return replace(seed, texts=texts)


def _in_their_families(pool: Sequence[Origin], train: Sequence[Example]) -> list[WorkedExample]:
    """A given pool, with the families that its rows have in today's train split."""
    members = Counter(row.family for row in train)
    members.update(family for origin in pool if not origin.is_row for family in origin.families)
    examples = []
    for origin in pool:
        shared = [family for family in origin.families if members[family] > 1]
        mark = family_mark(min(shared)) if shared else origin.example.family
        examples.append(replace(origin.example, family=mark))
    return examples


def _seeds(runtime: Runtime) -> list[Seed]:
    experiment = runtime.experiment
    seeds = list(runtime.experiment.seeds)
    if experiment.config.seeds is None and experiment.base.texts["system"]:
        # General advice adds nothing to a real prompt, and its descendants would carry it for good.
        seeds = [seed for seed in seeds if not seed.source.startswith("starter:system/")]
    if not (in_use := runtime.gate.in_use()):
        return seeds
    promoted_texts = {
        key: text
        for key, text in in_use.texts.items()
        if surface_of(key) in experiment.template.surfaces
    }
    promoted = Seed(
        f"promoted:{in_use.name}@{in_use.version}", overlay(seeds[0].texts, promoted_texts)
    )
    if any(
        _holds(seeds[0], passage) and not _holds(promoted, passage) for passage in experiment.fixed
    ):
        runtime.journal.note(
            f"The search does not start from v{in_use.version}, which lacks a <fixed> passage."
        )
        return seeds
    return [*seeds, promoted]


def _holds(seed: Seed, passage: str) -> bool:
    return any(passage in text for text in seed.texts.values())

"""Where a search starts. Stored hashes rest on the experiment's own seeds, so these are settled apart."""

from directives.compose import question_of
from directives.examples import read_examples, write_examples
from directives.surfaces import placed, surface_of
from optimize.job.runtime import Runtime
from optimize.job.texts import overlay
from optimize.search.config import Seed


def starting_seeds(runtime: Runtime) -> list[Seed]:
    return [_without_leaks(seed, runtime) for seed in _seeds(runtime)]


def _without_leaks(seed: Seed, runtime: Runtime) -> Seed:
    """Examples that were chosen under another split, or by hand, may be held-out or test tasks now."""
    texts, splits = dict(seed.texts), runtime.experiment.splits
    for surface in filter(texts.get, placed("turns")):
        unseen = [question_of(one.task.messages) for one in (*splits.heldout, *splits.test)]
        examples = read_examples(texts[surface])
        kept = [example for example in examples if not any(map(example.gives_away, unseen))]
        if leaks := len(examples) - len(kept):
            runtime.journal.note(
                f"{leaks} examples of {seed.source} are held-out or test tasks, and are left out."
            )
            texts[surface] = write_examples(kept)
    return Seed(seed.source, texts)


def _seeds(runtime: Runtime) -> list[Seed]:
    experiment, seeds = runtime.experiment, list(runtime.experiment.seeds)
    if experiment.config.seeds is None and experiment.base.texts["system"]:
        # General advice adds nothing to a real prompt, and its descendants would carry it for good.
        seeds = [seed for seed in seeds if not seed.source.startswith("starter:system/")]
    if not (in_use := runtime.gate.in_use()):
        return seeds
    own = {
        key: text
        for key, text in in_use.texts.items()
        if surface_of(key) in experiment.template.surfaces
    }
    promoted = Seed(f"promoted:{in_use.name}@{in_use.version}", overlay(seeds[0].texts, own))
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

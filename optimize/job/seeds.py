"""Where a search starts. Stored hashes rest on the experiment's own seeds, so these are settled apart."""

from directives.surfaces import surface_of
from optimize.job.runtime import Runtime
from optimize.job.texts import overlay
from optimize.search.config import Seed


def starting_seeds(runtime: Runtime) -> list[Seed]:
    experiment, seeds = runtime.experiment, list(runtime.experiment.seeds)
    if experiment.config.seeds is None and experiment.base.texts["system"]:
        # General advice adds nothing to a real prompt, and its descendants would carry it for good.
        seeds = [seed for seed in seeds if not seed.source.startswith("starter:system/")]
    if not (in_use := runtime.gate.in_use()):
        return seeds
    own = {key: text for key, text in in_use.texts.items() if surface_of(key) in experiment.template.surfaces}
    promoted = Seed(f"promoted:{in_use.name}@{in_use.version}", overlay(seeds[0].texts, own))
    if any(_holds(seeds[0], passage) and not _holds(promoted, passage) for passage in experiment.fixed):
        runtime.journal.note(f"The search does not start from v{in_use.version}, which lacks a <fixed> passage.")
        return seeds
    return [*seeds, promoted]


def _holds(seed: Seed, passage: str) -> bool:
    return any(passage in text for text in seed.texts.values())

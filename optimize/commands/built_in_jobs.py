"""The jobs that need no file and no key, fitted to the embedded model where that runs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from optimize.cli.overrides import Composer, key_of
from optimize.job.config import Config, validate
from optimize.state.journal import first_config

_OF_ANY_JOB = {
    "model",
    "reflector",
    "teacher",
    "search",
    "gate",
    "budget",
    "concurrency",
    "seed",
    "out",
    "dry_run",
    "tasks_per_month",
}


@dataclass(frozen=True)
class BuiltInJob:
    """`on_embedded_model` keeps it to minutes: that model is slow and rambles, and these gains
    are large enough to need no rounds.

    `chosen_surface` needs no reflector. The embedded model's rewrites are nonsense, which can win
    by luck beside good examples.
    """

    on_embedded_model: tuple[str, ...]
    chosen_surface: str


JOBS = {
    "meetings": BuiltInJob(("model.max_tokens=12", "gate.repeats=1"), "examples"),
    "shop": BuiltInJob(
        ("model.max_tokens=28", "gate.repeats=1", "search.max_calls=130"), "refine_examples"
    ),
}
DEFAULT_JOB = "shop"


def built_in_job(composer: Composer, settings: Sequence[str]) -> list[str]:
    """What goes before `settings`, if they describe no job or only name a built-in one."""
    others = [setting for setting in settings if key_of(setting) != "preset"]
    named = [setting.partition("=")[2] for setting in settings if setting not in others]
    if named and (named[-1] not in JOBS or composer.folder):
        return []
    given = composer.settings(others)
    earlier = first_config(Path(str(given["out"]))) if given.get("out") else {}
    # A run goes on with the tasks that it began with, though the default may have changed.
    if not given.keys() <= _OF_ANY_JOB or earlier.get("data", {}).get("kind") == "demo":
        return []
    name = next(name for name in (*named[-1:], earlier.get("name"), DEFAULT_JOB) if name in JOBS)
    models, defaults = validate(Config, given), [f"preset={name}"]
    if models.model.provider == "local":
        defaults += JOBS[name].on_embedded_model
    if models.reflector.provider == "local" and not models.search.proposer:
        defaults.append(f"surface={JOBS[name].chosen_surface}")
    return defaults

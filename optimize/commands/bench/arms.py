"""What a bench compares.

Each arm is settled by `prepare`, so it is the very arm that the gate would measure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

from pydantic import BeforeValidator, PositiveInt

from directives.digest import digest
from directives.directive import Directive
from directives.errors import InputError
from directives.surfaces import SURFACES, in_order, kind_of, members, placed, surface_of
from evaluators.models.config import ModelConfig
from evaluators.scoring.functions import source_digest
from evaluators.settings import Names, Settings, one_or_many
from evaluators.strategies.builtin import find_strategy
from evaluators.strategies.research.drivers import DRIVERS
from evaluators.tasks.task import Example
from optimize.job.config import Config, Inline, TextsSource
from optimize.job.experiment import Experiment, needs_analyst
from optimize.job.inputs.base import read_base
from optimize.job.inputs.sources import promoted
from optimize.job.inputs.starters import starter_texts
from optimize.job.inputs.texts import TextReader
from optimize.job.prepare import prepare_as
from optimize.job.roles import NoModel

DEFAULT_K = 4
WITH_ANALYST = "+analyst"
DEFAULT_STRATEGIES = (
    "diverse",
    "refine",
    f"refine{WITH_ANALYST}",
    "adaptive_refine",
    "sample_then_refine",
)
ARM_PREFIX = "bench.arm "  # of each arm's key in a journal's identity
FEWEST_TASKS = 2


class BenchSettings(Settings):
    # Default: DEFAULT_STRATEGIES, or the research DRIVERS, unless directives are named.
    strategies: Names | None = None
    directives: Annotated[tuple[TextsSource, ...], BeforeValidator(one_or_many)] = ()
    tasks: PositiveInt | None = None  # default: all train and held-out tasks
    repeats: PositiveInt = 1  # of each task; they are averaged, not counted


class BenchConfig(Config):
    bench: BenchSettings = BenchSettings()


@dataclass(frozen=True)
class Bench(Experiment):
    """The experiment that a bench runs.

    `template` is `sample` at the bench's k, and `arms` maps each row's label to its directive.
    """

    settings: BenchSettings = field(default_factory=BenchSettings)
    arms: Mapping[str, Directive] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def job(self) -> str:
        return "bench"

    @property
    def tasks(self) -> list[Example]:
        return [*self.splits.train, *self.splits.heldout][: self.settings.tasks]

    @cached_property
    def models(self) -> dict[str, ModelConfig]:
        analyst = (
            {"analyst": self.config.analyst} if any(map(needs_analyst, self.arms.values())) else {}
        )
        return {**super().models, **analyst}

    @cached_property
    def identity(self) -> dict[str, Any]:
        arms = self.arms
        codes = [find_strategy(arm.strategy) for arm in arms.values()]
        sources = [source_digest(code.function) for code in codes if not code.is_built_in]
        return {
            **super().identity,
            "directive": digest([arm.fingerprint for arm in arms.values()], sources),
            "bench.arms": ", ".join(arms),
            **{
                f"{ARM_PREFIX}{label}": {
                    "strategy": arm.strategy,
                    "k": arm.k,
                    "selector": arm.selector,
                }
                for label, arm in arms.items()
            },
        }


def prepare_bench(config: BenchConfig) -> Bench:
    settings = config.bench
    k = config.k or DEFAULT_K
    if settings.strategies is None:
        names, notes = _default_strategies(config)
    else:
        names, notes = settings.strategies, ()
    notes = (*notes, *_idle_keys(config))
    sample = _settle(config, strategy="sample", k=k, texts=_texts_for(config, ()))
    # `sample` is the row selector@k, which every bench has.
    named = [_strategy_arm(config, name, k) for name in dict.fromkeys(names) if name != "sample"]
    named += [_directive_arm(config, source) for source in settings.directives]
    arms = dict(named)
    if len(arms) < len(named):
        twice = next(label for label in arms if sum(label == other for other, _ in named) > 1)
        raise InputError(f'bench: two arms would both be called "{twice}". Remove or rename one.')
    for surface in config.texts:
        if not any(members(arm.texts, surface) for arm in arms.values()):
            raise InputError(
                f"texts.{surface}: no arm of this bench uses it. Add one that does, or remove it."
            )
    bench = replace(sample, settings=settings, arms=arms, notes=notes)
    if len(bench.tasks) < FEWEST_TASKS:
        raise InputError(
            "data.split: a bench runs on the train and held-out tasks, and has "
            f"{len(bench.tasks)} of them. Add tasks, raise bench.tasks, or give those splits "
            "more, as in 'data.split=[0.5,0.5,0]'."
        )
    return bench


def _default_strategies(config: BenchConfig) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the default strategies, and a note on any that cannot run."""
    if config.bench.directives:
        return (), ()
    if config.worker.kind == "research":
        return DRIVERS, ()
    if not isinstance(config.analyst, NoModel):
        return DEFAULT_STRATEGIES, ()
    note = (
        f"refine{WITH_ANALYST} is left out, because an agent has no model to lend. Name one with "
        "analyst.*."
    )
    return tuple(name for name in DEFAULT_STRATEGIES if not name.endswith(WITH_ANALYST)), (note,)


def _idle_keys(config: BenchConfig) -> list[str]:
    """Refuse the keys that a bench does not use, or return a note on them.

    A preset may have set `surface`, so that gets only a note.
    """
    for key in ("seeds", "current", "directive"):
        if getattr(config, key):
            raise InputError(
                f"{key}: a bench does not use it. Name what to compare in 'bench.directives=[...]'."
            )
    if not all(promoted(source) for source in config.bench.directives):
        return []
    idle = "says how the files in bench.directives run, and there are none"
    if config.strategy:
        raise InputError(
            f"strategy: in a bench it {idle}. Name those to compare in 'bench.strategies=[...]'."
        )
    return [f"surface is not used: it {idle}."] if "surface" in config.model_fields_set else []


def _settle(config: Config, **changes: Any) -> Bench:
    """Prepare the config with these changes.

    With a `directive`, even an empty one, there is no search and so no reflector.
    """
    no_search: dict[str, Any] = {"surface": ("system",), "directive": {}, "seeds": None}
    return prepare_as(Bench, config.with_settings(no_search | changes))


def _strategy_arm(config: Config, name: str, k: int) -> tuple[str, Directive]:
    reference = name.removesuffix(WITH_ANALYST)
    try:
        strategy = find_strategy(reference, reread=True)
    except InputError as error:
        raise InputError(f"bench.strategies: {str(error).removeprefix('strategy: ')}") from error
    if k < 2:
        raise InputError(
            f"k: with one attempt, {name} has nothing to spend. Raise k, or set "
            "'bench.strategies=[]'."
        )
    texts = _texts_for(config, strategy.uses)
    if name != reference:
        if "analyst" not in strategy.shows:
            raise InputError(
                f"bench.strategies: {reference} never asks an analyst. Remove {WITH_ANALYST}."
            )
        starter = starter_texts("analyst", k, reference)["analyst"]
        texts["analyst"] = config.texts.get("analyst") or Inline(text=starter)
    directive = _settle(config, strategy=reference, k=k, texts=texts).directive
    return f"{strategy.name}{name.removeprefix(reference)}@{k}", directive


def _directive_arm(config: Config, source: TextsSource) -> tuple[str, Directive]:
    label = _label(source)
    if stored := promoted(source):
        changes = {"strategy": "sample", "k": stored.k, "selector": stored.selector, "texts": {}}
        try:
            current = _settle(config, current=source, **changes).current
        except InputError as error:
            runs = f"k={stored.k} and selector={stored.selector}"
            raise InputError(
                f"bench.directives: {label} runs as it was promoted, with {runs}. {error}"
            ) from error
        assert current
        find_strategy(current.strategy)
        return f"{stored.name} v{stored.version}", current
    surfaces = (
        config.surface if "surface" in config.model_fields_set else _surfaces_in(source, config)
    )
    retries = not set(placed("retry")).isdisjoint(surfaces)
    uses = find_strategy(config.strategy).uses if config.strategy else ("refine",) * retries
    texts = {
        surface: given
        for surface, given in _texts_for(config, uses).items()
        if surface not in surfaces
    }
    directive = _settle(config, directive=source, surface=surfaces, texts=texts).directive
    return f"{label}@{directive.k}" if directive.k > 1 else label, directive


def _surfaces_in(source: TextsSource, config: Config) -> tuple[str, ...]:
    """A folder or a starter says what its texts are for. A plain file is a system text."""
    plain = [surface for surface in SURFACES if str(source).startswith(f"starter:{surface}")]
    reader = TextReader()
    read_base(config, reader)
    texts = reader.read(source, plain or ["system"], "bench.directives")
    return tuple(dict.fromkeys(map(surface_of, in_order(texts)))) or ("system",)


def _texts_for(config: Config, uses: Sequence[str]) -> dict[str, Any]:
    return {
        surface: source
        for surface, source in config.texts.items()
        if surface in uses or kind_of(surface).is_standing
    }


def _label(source: TextsSource) -> str:
    if isinstance(source, dict):
        return "+".join(f"{surface}:{_label(part)}" for surface, part in source.items())
    return source if isinstance(source, str) else "given text"

"""Turns a config into an experiment: it reads the texts and the tasks, and settles the defaults.

The bad input that they hold is found here, before anything is written.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from directives.compose import PROMPT, RETRY_SLOTS, columns_named, compose_system
from directives.directive import Directive
from directives.errors import InputError
from directives.registry import ORIGIN
from directives.store import Store
from directives.surfaces import kind_of, members, surface_of
from evaluators.measure.judging.judges import JudgeConfig
from evaluators.measure.judging.tool_calls import CallKeysError
from evaluators.models.config import ModelConfig
from evaluators.strategies.builtin import find_strategy
from optimize.job.config import Config
from optimize.job.experiment import Experiment
from optimize.job.incumbents.inheritance import grader_default
from optimize.job.inputs.base import never_shown, read_base
from optimize.job.inputs.data import has_system_messages, load_splits, without_logged_prompts
from optimize.job.inputs.labelling import label_defaults
from optimize.job.inputs.logged_tools import tool_settings
from optimize.job.inputs.sources import pinned_sources, promoted
from optimize.job.inputs.starters import starter_texts
from optimize.job.inputs.template import make_template, surfaces_shown
from optimize.job.inputs.texts import TextReader, overlay
from optimize.job.prices import require_prices
from optimize.job.prompt_settings import origin_of
from optimize.job.roles import NoModel
from optimize.search.config import Seed

Kind = TypeVar("Kind", bound=Experiment)


def prepare(config: Config) -> Experiment:
    return prepare_as(Experiment, config)


def prepare_as(kind: type[Kind], config: Config) -> Kind:
    experiment = _read_with_default_judge(kind, config)
    config = experiment.config
    experiment = experiment.with_settings(
        grader_default(config)
        | label_defaults(config.judge, config.gate, kind.decided_on(experiment.splits))
    )
    for role, model in experiment.models.items():
        require_named(role, model)
    require_prices(config.budget, config.worker, experiment.models)
    return experiment


def _read_with_default_judge(kind: type[Kind], config: Config) -> Kind:
    """Where the keys are calls of tools, the judge defaults to `tool_call`."""
    try:
        return _read(kind, config)
    except CallKeysError:
        if "judge" in config.model_fields_set:
            raise
    return _read(kind, config.with_settings({"judge": JudgeConfig(kind="tool_call")}))


def _read(kind: type[Kind], config: Config) -> Kind:
    """Read the base, then the other texts, and then the tasks with the columns that they name."""
    _require_supported(config)
    reader = TextReader()
    typed_columns = config.data.prompt
    config = config.with_settings(pinned_sources(config.text_sources, config.out))
    config = config.with_settings(read_base(config, reader) | _temperature_default(config))

    template = make_template(config, reader.base)
    standing = _standing(config, template, reader)
    if config.directive is None:
        seeds = reader.seeds(config.seeds, template, standing)
    else:
        seeds = [_to_gate(config, template, standing, reader)]
    current = promoted(config.current)
    if config.current and not current:
        texts = reader.rival(config.current, config.surface, "current")
        current = replace(template, texts=overlay(standing, texts))

    all_texts = [reader.base, *(seed.texts for seed in seeds), current.texts if current else {}]
    columns = {name for texts in all_texts for name in columns_named(texts)}
    splits, labels = load_splits(config, [f"{{{{{name}}}}}" for name in columns])
    fields = splits.examples[0].task.fields
    reader.require_double_braces({PROMPT, *RETRY_SLOTS, *fields})
    if config.data.prompt != typed_columns and PROMPT in fields and PROMPT not in columns:
        raise never_shown(PROMPT)

    settings = {**template.settings, "fixed": reader.fixed, **tool_settings(config, splits)}
    if origin := origin_of(config.text_sources, config.name):
        settings[ORIGIN] = origin
    if has_system_messages(splits):
        old_prompts = _old_prompts(config.name, reader.base, current)
        splits, are_logged = without_logged_prompts(splits, old_prompts)
        if are_logged:  # so that a deployed text takes their place too
            settings["replaces"] = old_prompts
    if len(config.data.prompt) == 1 and config.data.prompt[0] in columns:
        settings["prompt_column"] = config.data.prompt[0]
    template = replace(template, labels=labels, settings=settings)
    if current and current.version is not None:
        current = replace(current, evidence={})
    elif current:
        current = replace(template, texts=current.texts)
    return kind(
        config=config,
        splits=splits,
        template=template,
        base=replace(template, texts=reader.base, strategy="sample", k=1),
        seeds=seeds,
        current=current,
        fixed=reader.fixed,
    )


def _temperature_default(config: Config) -> dict[str, Any]:
    """A Pydantic AI agent that has a temperature is measured at it."""
    agent = config.worker.pydantic_agent
    if not agent or agent.temperature is None or "temperature" in config.model.model_fields_set:
        return {}
    return {"model.temperature": agent.temperature}


def _old_prompts(name: str, base: Mapping[str, str], current: Directive | None) -> list[str]:
    """The system prompts that logs may hold: the base, and all that is or was in use."""
    store = Store()
    in_use = [store.load(name, version) for version in store.versions(name)]
    prompts = {compose_system(base)}
    for directive in filter(None, [*in_use, current]):
        prompts |= {compose_system(directive.texts), *directive.settings.get("replaces", ())}
    return sorted(filter(None, prompts))


def _standing(config: Config, template: Directive, reader: TextReader) -> dict[str, str]:
    """The base, and the texts that every candidate has unchanged."""
    standing = dict(reader.base)
    for surface in find_strategy(template.strategy).uses:
        if surface not in config.surface and not members(reader.base, surface):
            standing |= starter_texts(surface, template.k, template.strategy)
    for surface, source in config.texts.items():
        standing = overlay(standing, reader.read({surface: source}, [surface], f"texts.{surface}"))
    return standing


def _to_gate(
    config: Config, template: Directive, standing: Mapping[str, str], reader: TextReader
) -> Seed:
    assert config.directive is not None
    given = reader.rival(config.directive, config.surface, "directive")
    texts = overlay(standing, given)
    shown = surfaces_shown(config, find_strategy(template.strategy))
    if idle := [
        surface_of(key)
        for key in texts
        if surface_of(key) not in shown and not kind_of(key).is_part
    ]:
        raise InputError(
            f"directive: its {idle[0]} text would never reach a model. Add surface={idle[0]}."
        )
    return Seed(config.directive if isinstance(config.directive, str) else "given text", texts)


def require_named(role: str, model: ModelConfig) -> None:
    if isinstance(model, NoModel):
        key = "provider" if role == "judge.model" else ""
        agent_hint = ""
        if role == "analyst":
            agent_hint = " If the agent runs its own analyst, use strategy=sample k=1 instead."
        raise InputError(
            f"{role}: the worker is an agent, so there is no model to inherit from. "
            f"Name one, as in {'.'.join(filter(None, [role, key]))}=openai "
            f"{role}.name=<model>, or with {role}.base_url.{agent_hint}"
        )


def _require_supported(config: Config) -> None:
    """Refuse what the judges of calls and of sets, and metrics over classes, cannot work with."""
    judge = config.judge
    metric = config.judge.class_metric
    if not metric and judge.kind not in ("tool_call", "labels"):
        return
    setting = f"judge.metric={metric}" if metric else f"judge={judge.kind}"
    for name, is_set in (("gate.labels", config.gate.labels), ("teacher", config.teacher)):
        if is_set:
            raise InputError(
                f"{name}: {setting} needs a key from the data for every task. "
                "Remove one of the two."
            )
    if metric and type(config) is not Config:
        raise InputError(
            f"{setting} serves optimize, gate, audit and sweeps. This command compares mean "
            "scores. Remove judge.metric."
        )
    if metric and config.gate.goal == "cheaper" and config.directive is None:
        raise InputError(
            f"gate.goal: a search for a cheaper text cannot hold {setting}. Remove one of the two, "
            "or test a text that you have with `beatblind gate`."
        )

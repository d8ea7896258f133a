"""Reads a job's texts: base, seeds, unevolved texts, the incumbent's and those to gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from directives.compose import PROMPT, columns_named, compose_system
from directives.directive import Directive
from directives.errors import InputError
from directives.registry import ORIGIN
from directives.store import Store
from directives.surfaces import kind_of, members, surface_of
from evaluators.measure.judging.judges import JudgeConfig
from evaluators.measure.judging.tool_calls import CallKeysError
from evaluators.strategies.builtin import find_strategy
from evaluators.tasks.splits import Splits
from optimize.job.base import never_shown, read_base
from optimize.job.config import Config
from optimize.job.data import has_system_messages, load_splits, without_logged_prompts
from optimize.job.judge_limits import require_supported
from optimize.job.logged_tools import tool_settings
from optimize.job.prompt_settings import origin_of
from optimize.job.template import make_template, surfaces_shown
from optimize.job.texts import TextReader, overlay, pin_promoted, promoted, starter_texts
from optimize.search.config import Seed


@dataclass(frozen=True)
class Given:
    """The texts that a config gives.

    `config` has the defaults that rest on its texts, and `template` is every candidate but for its
    texts.
    """

    config: Config
    splits: Splits
    template: Directive
    base: Directive
    seeds: Sequence[Seed]
    current: Directive | None
    fixed: Sequence[str]


def read_given(typed: Config) -> Given:
    """Where the keys are calls of tools, the judge defaults to `tool_call`."""
    try:
        return _read_given(typed)
    except CallKeysError:
        if "judge" in typed.model_fields_set:
            raise
    return _read_given(typed.model_copy(update={"judge": JudgeConfig(kind="tool_call")}))


def _read_given(typed: Config) -> Given:
    require_supported(typed)
    reader = TextReader()
    config = read_base(pin_promoted(typed), reader)
    template = make_template(config, reader.base)
    standing = _standing(config, template, reader)
    seeds = (
        reader.seeds(config.seeds, template, standing)
        if config.directive is None
        else [_to_gate(config, template, standing, reader)]
    )
    current = promoted(config.current)
    if config.current and not current:
        texts = reader.rival(config.current, config.surface, "current")
        current = replace(template, texts=overlay(standing, texts))
    all_texts = [reader.base, *(seed.texts for seed in seeds), current.texts if current else {}]
    columns = {name for texts in all_texts for name in columns_named(texts)}
    splits, labels = load_splits(config, [f"{{{{{name}}}}}" for name in columns])
    some_task = next(example.task for examples in splits.named().values() for example in examples)
    reader.require_double_braces({PROMPT, *some_task.fields})
    if (
        config.data.prompt != typed.data.prompt
        and PROMPT in some_task.fields
        and PROMPT not in columns
    ):
        raise never_shown(PROMPT)
    settings = {**template.settings, "fixed": reader.fixed, **tool_settings(config, splits)}
    if origin := origin_of(dict(config)):
        settings[ORIGIN] = origin
    if has_system_messages(splits):
        old_prompts = _old_prompts(config.name, reader.base, current)
        splits, are_logged = without_logged_prompts(splits, old_prompts)
        if are_logged:  # so that a deployed text takes their place too
            settings["replaces"] = old_prompts
    if len(config.data.prompt) == 1 and config.data.prompt[0] in columns:
        settings["prompt_column"] = config.data.prompt[0]
    template = replace(template, labels=labels, settings=settings)
    current = current and (
        replace(current, evidence={})
        if current.version is not None
        else replace(template, texts=current.texts)
    )
    base = replace(template, texts=reader.base, strategy="sample", k=1)
    return Given(
        config=config,
        splits=splits,
        template=template,
        base=base,
        seeds=seeds,
        current=current,
        fixed=reader.fixed,
    )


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

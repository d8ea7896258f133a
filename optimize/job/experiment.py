"""A config with its files read and its defaults settled. All bad input is found here, before anything is written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from directives.compose import fill, placeholders
from directives.digest import digest
from directives.directive import Directive, Selector
from directives.errors import InputError
from directives.surfaces import SURFACES, placed, surface_of, wording
from evaluators.measure.judging.judges import infer_labels
from evaluators.models.config import ModelConfig
from evaluators.scoring.answers import normalize
from evaluators.scoring.functions import describe, load_function, source_digest
from evaluators.scoring.graders import GraderConfig
from evaluators.strategies.builtin import find_strategy
from evaluators.strategies.strategy import Strategy
from evaluators.tasks.dataset import load_examples
from evaluators.tasks.splits import Splits, data_digest, split
from evaluators.tasks.task import Example
from evaluators.workers.build import require_cutoffs
from evaluators.workers.references import code_digest, stored_reference
from optimize.job.config import Config, NoModel
from optimize.job.texts import TextReader, overlay, pin_promoted, promoted, starter_texts
from optimize.search.config import Seed

DEFAULT_K = {"sample": 1, "diverse": 4}
FEWEST_TRAIN = FEWEST_HELDOUT = 3
# What a model answers does not depend on these, so a resume may change them.
_PATIENCE = {"api_key_env", "timeout", "retries", "provider"}
_FUNCTION = re.compile(r"(.+\.py|[\w.]+):[^\W\d]\w*")


@dataclass(frozen=True)
class Experiment:
    """Candidates are `template` with other texts, and the controls run `base`. A gate job has one seed."""

    config: Config
    splits: Splits
    template: Directive
    base: Directive
    seeds: Sequence[Seed]
    current: Directive | None
    fixed: Sequence[str]

    @property
    def job(self) -> str:
        return "optimize" if self.config.directive is None else "gate"

    @property
    def worker_name(self) -> str:
        """The model's, or the outside agent's."""
        return str(self.template.settings["model"]["name"])

    @property
    def needs_writer(self) -> bool:
        return any(SURFACES[surface].is_written for surface in self.template.surfaces)

    @property
    def chooses_examples(self) -> bool:
        return self.job == "optimize" and not all(SURFACES[surface].is_written for surface in self.template.surfaces)

    @property
    def examples(self) -> list[Example]:
        return [*self.splits.train, *self.splits.heldout, *self.splits.test]

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: data_digest(examples) for name, examples in self.splits.named().items()}

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that a resume may not change, each part under the name that its user knows."""
        config, template = self.config, self.template
        code = find_strategy(template.strategy)
        return {
            "job": self.job,
            "name": config.name,
            "surface": "+".join(template.surfaces),
            "strategy": template.strategy if code.is_built_in else f"{code.name} {source_digest(code.function)}",
            "k": template.k,
            "selector": template.selector,
            "normalizer": template.normalizer,
            "seed": config.seed,
            "data": digest(self.digests),
            "base": digest(self.base.texts),
            "seeds" if self.job == "optimize" else "directive": digest([one.texts for one in self.seeds], self.fixed),
            "current": self.current and self.current.fingerprint,
            "worker": config.worker.identity(),
            "model.temperature": config.model.temperature,
            "check": _grader_identity(config.check),
            "judge": _grader_identity(config.judge),
            **({"search.proposer": code_digest(config.search.proposer)} if config.search.proposer else {}),
            **{
                f"{role}.{setting}": value
                for role, model in self.models.items()
                for setting, value in model.hashed(exclude=_PATIENCE).items()
            },
        }

    @property
    def models(self) -> dict[str, ModelConfig]:
        """The models that this job may call, by their config key."""
        directives = [*(replace(self.template, texts=seed.texts) for seed in self.seeds), *filter(None, [self.current])]
        used = {
            "model": not self.config.worker.is_agent,
            "analyst": any(map(needs_analyst, directives)),
            "reflector": self.job == "optimize" and self.needs_writer and self.config.search.proposer is None,
        }
        judge = {"judge.model": self.config.judge_model} if self.config.judge.needs_model else {}
        return {**{role: getattr(self.config, role) for role in used if used[role]}, **judge}

    @property
    def question(self) -> str:
        """All that a verdict rests on beside the finalist. To change any of it is to take another look."""
        kept = ("base", "current", "check", "judge", "strategy", "worker", "model", "analyst")
        parts = {key: value for key, value in self.identity.items() if key.partition(".")[0] in kept}
        return digest(parts, self.digests["test"], self.config.gate.hashed(exclude={"enabled", "require"}))

    @property
    def out(self) -> Path:
        search = self.config.search.hashed(exclude={"max_calls", "patience"})
        return self.config.out or Path("runs") / f"{self.config.name}-{digest(self.identity, search)[:8]}"


Kind = TypeVar("Kind", bound=Experiment)


def prepare(config: Config) -> Experiment:
    return prepare_as(Experiment, config)


def prepare_as(kind: type[Kind], config: Config) -> Kind:
    config = pin_promoted(config)
    reader = TextReader()
    template = _template(config)
    base_texts = {"system": reader.read(config.base, ["system"], "base").get("system", "") if config.base else ""}
    standing = dict(base_texts)
    for surface in find_strategy(template.strategy).uses:
        standing |= starter_texts(surface, template.k, template.strategy) if surface not in config.surface else {}
    for surface, source in config.texts.items():
        standing = overlay(standing, reader.read({surface: source}, [surface], f"texts.{surface}"))
    if config.directive is None:
        seeds = reader.seeds(config.seeds, template, standing)
    else:
        texts = overlay(standing, reader.read(config.directive, config.surface, "directive"))
        shown = _shown(config, find_strategy(template.strategy))
        if idle := [surface for surface in map(surface_of, texts) if surface not in shown]:
            raise InputError(f"directive: its {idle[0]} text would never reach a model. Add surface={idle[0]}.")
        seeds = [Seed(config.directive if isinstance(config.directive, str) else "given text", texts)]
    current = promoted(config.current)
    if config.current and not current:
        current = replace(template, texts=overlay(standing, reader.read(config.current, config.surface, "current")))
    all_texts = [base_texts, *(seed.texts for seed in seeds), current.texts if current else {}]
    splits, labels = _load(config, [text for texts in all_texts for text in wording(texts)])
    template = replace(template, labels=labels, settings={**template.settings, "fixed": reader.fixed})
    current = current and (replace(current, evidence={}) if current.version else replace(template, texts=current.texts))
    base = replace(template, texts=base_texts, strategy="sample", k=1)
    experiment = kind(config, splits, template, base, seeds, current, reader.fixed)
    for role, model in experiment.models.items():
        require_named(role, model)
    require_prices(experiment)
    return experiment


def needs_analyst(directive: Directive) -> bool:
    """Under a strategy that never asks for a critique, an analyst text is for an agent to run."""
    return "analyst" in directive.texts and "analyst" in find_strategy(directive.strategy).shows


def require_named(role: str, model: ModelConfig) -> None:
    if isinstance(model, NoModel):
        key = "provider" if role == "judge.model" else ""
        own = " If the agent runs its own analyst, use strategy=sample k=1 instead." * (role == "analyst")
        raise InputError(
            f"{role}: the worker is an agent, so there is no model to inherit from. Name one, as in "
            f"{'.'.join(filter(None, [role, key]))}=openai {role}.name=<model>, or with {role}.base_url.{own}"
        )


def _template(config: Config) -> Directive:
    strategy = _strategy(config)
    k = config.k or DEFAULT_K.get(strategy, 3)
    config.worker.identity()  # finds a fault in its code now
    if config.worker.uses_tools and config.model.provider == "local":
        raise InputError(
            "model: the embedded model cannot call tools. Add model=openai model.name=<model>, or another."
        )
    has_check = config.check.kind != "none" or config.worker.kind in ("environment", "research")
    selector: Selector = config.selector or ("check" if has_check else "vote")
    if not has_check and config.judge.kind == "none":
        raise InputError("judge: with judge=none and check=none nothing grades an answer. Set one of them.")
    if not has_check and selector == "check" and k > 1:
        raise InputError("selector: selector=check needs a check. Set one, or use selector=vote.")
    shown = find_strategy(strategy).shows
    on_retries = set() if strategy == "brief" else shown & set(placed("retry"))  # a brief comes before attempt 1
    if k == 1 and (retry := [surface for surface in config.surface if surface in on_retries]):
        own = " If the agent uses that text itself, add strategy=sample." * config.worker.is_agent
        raise InputError(f"k: surface={retry[0]} acts on attempts 2 and later, so it needs k of at least 2.{own}")
    if k > config.gate.max_attempts:
        raise InputError(
            f"k: the controls stop at gate.max_attempts={config.gate.max_attempts}. Lower k, or raise that."
        )
    normalizer = config.normalizer or config.judge.normalizer
    if normalizer == "label" and config.judge.kind != "label":
        raise InputError("normalizer: normalizer=label takes its classes from judge=label. Use that judge.")
    return Directive(config.name, {}, config.surface, strategy, k, selector, normalizer, (), _settings(config))


def _settings(config: Config) -> dict[str, Any]:
    """What `evaluators.run` needs to play a directive as it was measured."""
    check = config.check.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    agent = {"name": config.worker.name, "temperature": config.model.temperature}
    return {
        "model": agent if config.worker.is_agent else config.model.model_dump(mode="json"),
        "analyst": {} if isinstance(config.analyst, NoModel) else config.analyst.model_dump(mode="json"),
        "check": check | ({"function": stored_reference(config.check.function)} if config.check.function else {}),
        "worker": config.worker.model_dump(mode="json", exclude_defaults=True),
    }


def _strategy(config: Config) -> str:
    implied = list(dict.fromkeys(filter(None, (SURFACES[one].strategy for one in config.surface))))
    name = config.strategy or ("diverse_then_refine" if len(implied) > 1 else next(iter(implied), "sample"))
    strategy = find_strategy(name, reread=True)
    if idle := [one for one in (*config.surface, *config.texts) if one not in _shown(config, strategy)]:
        remedy = f"Use strategy={SURFACES[idle[0]].strategy}"
        raise InputError(f"strategy: strategy={name} never shows the {idle[0]} text to a model. {remedy}.")
    return name


def _shown(config: Config, strategy: Strategy) -> set[str]:
    """The surfaces that can reach a model. A user's own strategy may read any text."""
    if not strategy.is_built_in:
        return set(SURFACES)
    return {*strategy.shows, *(placed("retry") if config.worker.is_agent else ())}


def read_examples(config: Config) -> tuple[list[Example], list[Example]]:
    """Those of `data.path` and those of `data.test`, before any split."""
    data = config.data.model_copy(update={"path": _rows(config.data.path), "test": _rows(config.data.test)})
    return load_examples(data, needs_answer=config.judge.needs_answer, numeric=config.judge.kind == "numeric")


def _load(config: Config, texts: Iterable[str]) -> tuple[Splits, tuple[str, ...]]:
    examples, test = read_examples(config)
    for name in sorted({name for text in texts for name in placeholders(text)}):
        for example in (*examples, *test):
            try:
                fill(f"{{{{{name}}}}}", example.task.fields)
            except InputError as error:
                raise InputError(f"{example.place}: {error}") from error
    require_cutoffs(config.worker, [*examples, *test])
    labels = infer_labels(config.judge, [*examples, *test])
    stratum = (lambda example: normalize("label", example.key.answer, labels) or "") if labels else None
    splits = split(examples, config.data, test, stratum)
    for name, fewest in (("train", FEWEST_TRAIN), ("heldout", FEWEST_HELDOUT)) if config.directive is None else ():
        if len(own := splits.named()[name]) < fewest:
            rows = f" ({'; '.join(example.place for example in own)})" if own else ""
            raise InputError(
                f"data.split: the {name} split has {len(own)} of the {len(examples)} tasks{rows}, and a search needs "
                f"{fewest}. Add tasks or change the split. Duplicates, and tasks of one family, stay together."
            )
    return splits, labels


def _rows(source: Any) -> Any:
    """A source written as `path.py:name` or `module:name` is a function that returns the rows."""
    if not isinstance(source, str) or not _FUNCTION.fullmatch(source) or Path(source).exists():
        return source
    function = load_function(source, "data.path")
    try:
        return function()
    except Exception as error:
        raise InputError(f"data.path: {source} raised {describe(error)}. Fix it and run again.") from error


def require_prices(experiment: Experiment) -> None:
    worker = experiment.config.worker
    if experiment.config.budget.usd and worker.is_agent and worker.price is None:
        raise InputError(
            "budget.usd cannot be kept without the price of the agent's tokens. "
            "Add 'worker.price=[in,out]', in dollars for a million prompt and completion tokens."
        )
    for role, model in experiment.models.items():
        require_price(experiment.config, role, model)


def require_price(config: Config, role: str, model: ModelConfig) -> None:
    if config.budget.usd and model.price is None:
        named = "" if role != "analyst" or model == config.analyst else f"analyst.name={model.name} "
        raise InputError(
            f'budget.usd cannot be kept without the price of "{model.name}". '
            f"Add {named}'{role}.price=[in,out]', in dollars for a million prompt and completion tokens."
        )


def _grader_identity(config: GraderConfig) -> Mapping[str, Any]:
    settings = config.hashed(exclude={"timeout", "function", "model"})
    name = config.function.rpartition(":")[2] if isinstance(config.function, str) else ""
    return {**settings, "function": f"{name} {source_digest(config.function)}"} if config.function else settings

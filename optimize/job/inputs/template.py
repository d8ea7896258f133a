"""The directive that every candidate is but for its texts: strategy, k, selector and settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from directives.directive import Directive, Selector
from directives.errors import InputError
from directives.surfaces import SURFACES, kind_of, placed, retry_surfaces
from evaluators.strategies.builtin import find_strategy
from evaluators.strategies.strategy import Strategy
from evaluators.workers.references import stored_reference
from optimize.job.config import Config
from optimize.job.inputs.unnamed_code import CODE, code_of
from optimize.job.roles import NoModel

DEFAULT_K = {"sample": 1, "diverse": 4}


def make_template(config: Config, base: Mapping[str, str]) -> Directive:
    strategy = _strategy(config, base)
    k = config.k or DEFAULT_K.get(strategy, 3)
    config.worker.identity()  # finds a fault in its code now
    if config.worker.uses_tools and config.model.provider == "local":
        raise InputError(
            "model: the embedded model cannot call tools. "
            "Add model=openai model.name=<model>, or another."
        )
    has_check = config.check.kind != "none" or config.worker.kind in ("environment", "research")
    selector: Selector = config.selector or ("check" if has_check else "vote")
    if not has_check and config.judge.kind == "none":
        raise InputError(
            "judge: with judge=none and check=none nothing grades an answer. Set one of them."
        )
    if not has_check and selector == "check" and k > 1:
        raise InputError("selector: selector=check needs a check. Set one, or use selector=vote.")
    shown = find_strategy(strategy).shows
    # A brief comes before attempt 1.
    on_retries = set() if strategy == "brief" else shown & set(retry_surfaces())
    if k == 1 and (retry := [surface for surface in config.surface if surface in on_retries]):
        agent_hint = ""
        if config.worker.is_agent:
            agent_hint = " If the agent uses that text itself, add strategy=sample."
        raise InputError(
            f"k: surface={retry[0]} acts on attempts 2 and later, so it needs k of at least 2."
            f"{agent_hint}"
        )
    if k > config.gate.max_attempts:
        raise InputError(
            f"k: the controls stop at gate.max_attempts={config.gate.max_attempts}. "
            "Lower k, or raise that."
        )
    normalizer = config.normalizer or config.judge.normalizer
    if normalizer == "label" and config.judge.kind != "label":
        raise InputError(
            "normalizer: normalizer=label takes its classes from judge=label. Use that judge."
        )
    return Directive(
        name=config.name,
        texts={},
        surfaces=config.surface,
        strategy=strategy,
        k=k,
        selector=selector,
        normalizer=normalizer,
        labels=(),
        settings=_settings(config),
    )


def _settings(config: Config) -> dict[str, Any]:
    """What `evaluators.run` needs to play a directive as it was measured."""
    check = config.check.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    agent = {"name": config.worker.name, "temperature": config.model.temperature}
    code = code_of(config.worker, config.model, config.check)
    return {
        "model": agent if config.worker.is_agent else config.model.model_dump(mode="json"),
        "analyst": {}
        if isinstance(config.analyst, NoModel)
        else config.analyst.model_dump(mode="json"),
        "check": check
        | ({"function": stored_reference(config.check.function)} if config.check.function else {}),
        "worker": config.worker.model_dump(mode="json", exclude_defaults=True),
        **({CODE: code} if code else {}),
    }


def _strategy(config: Config, base: Mapping[str, str]) -> str:
    # A pipeline may well call one of its own steps `refine`.
    steps = [key for key in placed("retry") if key in base and config.worker.is_agent]
    implied = list(
        dict.fromkeys(
            filter(
                None,
                (kind_of(surface).strategy for surface in config.surface if surface not in steps),
            )
        )
    )
    name = config.strategy or _serving_all(implied)
    strategy = find_strategy(name, reread=True)
    if taken := [key for key in steps if key in strategy.shows]:
        raise InputError(
            f'base: strategy={name} has a text of its own called "{taken[0]}", so the agent would '
            "not get this one. Give it another name, or use strategy=sample."
        )
    named = [
        surface for surface in (*config.surface, *config.texts) if not kind_of(surface).is_part
    ]
    if idle := [surface for surface in named if surface not in surfaces_shown(config, strategy)]:
        remedy = f"Use strategy={SURFACES[idle[0]].strategy}"
        raise InputError(
            f"strategy: strategy={name} never shows the {idle[0]} text to a model. {remedy}."
        )
    return name


def _serving_all(implied: Sequence[str]) -> str:
    """The one strategy that shows the texts of all those that the surfaces imply."""
    if "diverse" in implied and len(implied) > 1:
        return "diverse_then_refine"
    return "restart" if "restart" in implied else next(iter(implied), "sample")


def surfaces_shown(config: Config, strategy: Strategy) -> set[str]:
    """The surfaces that can reach a model. A user's own strategy may read any text."""
    if not strategy.is_built_in:
        return set(SURFACES)
    return {*strategy.shows, *(placed("retry") if config.worker.is_agent else ())}

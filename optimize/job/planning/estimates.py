"""What a rollout, a search call and a look are likely to cost, worked out before any call."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from directives.compose import compose_messages, compose_system
from directives.directive import Directive
from directives.examples import nearest_count, read_examples
from directives.surfaces import kind_of, placed
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.backend import Request, estimate_tokens
from evaluators.models.meter import UNITS
from evaluators.models.model import ASSUMED_REPLY_TOKENS
from evaluators.scoring.graders import scorers_with_models
from evaluators.strategies.builtin import find_strategy
from evaluators.strategies.research.briefs import MAX_CHARACTERS
from evaluators.tasks.task import Example
from evaluators.workers.trace import BYTES_PER_TOKEN
from evaluators.workers.worker import Worker
from optimize.gate.claims.claim import Claim
from optimize.gate.cost import ContestCost
from optimize.gate.opponents import Opponent
from optimize.job.runtime import Runtime
from optimize.search.examples.coverage import TURN_BYTES
from optimize.search.examples.picker import FIRST_NEAREST, most_examples

SAMPLED_TASKS = 200
ASSUMED_EXAMPLES = 32
ASSUMED_REFLECTION_SHARE = 0.03
ASSUMED_BRIEFING_TOKENS = 2000  # all of a reflection but its traces
ASSUMED_CODING_TRACE_TOKENS = 4000


def dearest_seed(runtime: Runtime) -> Amount:
    directives = runtime.experiment.seed_directives
    examples = _assumed_examples(runtime)
    return max(
        (estimate(runtime, directive, examples) for directive in directives),
        key=lambda amount: amount.tokens,
    )


def _assumed_examples(runtime: Runtime) -> float:
    """The tokens of the examples that a search is likely to end with."""
    experiment = runtime.experiment
    search = runtime.experiment.config.search
    if not experiment.chooses_examples:
        return 0
    train = experiment.splits.train[:SAMPLED_TASKS]
    reply = ASSUMED_REPLY_TOKENS * BYTES_PER_TOKEN
    keys_answer = experiment.config.judge.grading(train).keys_answer
    each = fmean(
        TURN_BYTES + len(example.task.prompt) + (len(example.key.answer) if keys_answer else reply)
        for example in train
    )
    count = min(ASSUMED_EXAMPLES, most_examples(search.max_examples, len(experiment.splits.train)))
    if {"examples", "refine_examples"}.isdisjoint(experiment.template.surfaces):
        count = min(count, max(FIRST_NEAREST))
    return min(search.example_bytes, count * each) / BYTES_PER_TOKEN


def estimate(
    runtime: Runtime, directive: Directive, examples: float = 0, worker: Worker | None = None
) -> Amount:
    """Estimate one rollout that uses all of its k attempts.

    It goes by the length of the texts and an assumed length of reply.

    `examples` is the fewest tokens to allow for those.
    """
    texts = directive.texts
    worker = worker or runtime.base.worker
    lens = max(
        (text for key, text in texts.items() if key.startswith("lenses/")), key=len, default=""
    )
    prompt = mean_prompt_tokens(compose_system(texts, lens), runtime.experiment.examples)
    always, on_retry = _example_tokens(directive, examples)
    prompt += always
    prompt += sum(
        estimate_tokens(text)
        for key, text in texts.items()
        if key == "template" or kind_of(key).is_part
    )
    first = worker.estimate(prompt)
    if "refine" not in find_strategy(directive.strategy).uses:
        return first * directive.k
    if directive.strategy == "brief":  # the analyst's research is one more attempt
        return worker.estimate(prompt + MAX_CHARACTERS / BYTES_PER_TOKEN) * directive.k + first
    transcript = _shown_tokens(runtime, first) / first.calls
    retry = worker.estimate(
        max(prompt, transcript) + estimate_tokens(texts.get("refine", "")) + on_retry
    )
    if runtime.base.analyst and texts.get("analyst"):
        retry += runtime.base.analyst.estimate(transcript + estimate_tokens(texts["analyst"]))
    return first + retry * (directive.k - 1)


def _example_tokens(directive: Directive, assumed: float) -> tuple[float, float]:
    """Those of the examples in every attempt, and of those that a retry adds."""
    tokens = {False: 0.0, True: 0.0}  # by whether they wait for a retry
    for surface in filter(directive.texts.get, placed("turns")):
        text = directive.texts[surface]
        count = nearest_count(surface, text)
        share = min(1.0, count / max(1, len(read_examples(text)))) if count else 1.0
        tokens[kind_of(surface).needs_retry] += share * estimate_tokens(text)
    evolving = [kind_of(name) for name in directive.surfaces if not kind_of(name).is_written]
    waits = all(kind.needs_retry for kind in evolving)
    tokens[waits] = max(tokens[waits], assumed)
    return tokens[False], tokens[True]


def _shown_tokens(runtime: Runtime, made: Amount) -> float:
    """The tokens that a model is shown of these attempts.

    Most of a coding agent's tokens are its context, sent over again.
    """
    return (
        ASSUMED_CODING_TRACE_TOKENS * made.calls
        if runtime.experiment.config.worker.stream
        else made.tokens
    )


def grading_cost(runtime: Runtime) -> Amount:
    """What a judge that is a model takes to read its rubric, a task and an attempt."""
    judge = runtime.experiment.config.judge
    rubric = judge.rubric
    if rubric is None or "judge" not in runtime.models:
        return Amount(calls=len(scorers_with_models(judge, "judge")))
    shown = _shown_tokens(runtime, estimate(runtime, runtime.experiment.base))
    return runtime.models["judge"].estimate(shown + estimate_tokens(rubric.text))


def mean_prompt_tokens(system: str, examples: Sequence[Example]) -> float:
    sample = examples[:: max(1, len(examples) // SAMPLED_TASKS)]
    return fmean(
        Request(compose_messages(system, task.messages), 0, 0, task.tools).estimate_prompt_tokens()
        for task in (example.task for example in sample)
    )


def search_call_cost(runtime: Runtime, rollout: Amount) -> Amount:
    if "reflector" not in runtime.models:
        return rollout * (1 / rollout.calls)
    shown = _shown_tokens(runtime, rollout) * (1 + runtime.experiment.config.search.failures)
    reflection = runtime.models["reflector"].estimate(shown + ASSUMED_BRIEFING_TOKENS)
    return (
        rollout * ((1 - ASSUMED_REFLECTION_SHARE) / rollout.calls)
        + reflection * ASSUMED_REFLECTION_SHARE
    )


def look_cost(runtime: Runtime) -> ContestCost:
    """What this job's look will cost. It opens the models of all that is in use."""
    experiment = runtime.experiment
    gate = runtime.gate
    opened = runtime.journal.record.opened
    heldout = opened.plan.sizes["heldout"] if opened else len(experiment.splits.heldout)
    cost = contest_cost(
        runtime, gate.claim, gate.facing(), len(gate.ledger.unspoiled(experiment.splits.test))
    )
    return replace(cost, heldout=heldout) if experiment.job == "optimize" else cost


def contest_cost(
    runtime: Runtime, claim: Claim, opponents: Sequence[Opponent], tasks: int
) -> ContestCost:
    experiment = runtime.experiment
    gate_config = runtime.gate.config
    blind = estimate(runtime, experiment.base)
    deployed = NOTHING
    for arm in (opponent.arm for opponent in opponents):
        if claim.cost.runs_apart(arm.directive):
            deployed += estimate(runtime, arm.directive, worker=arm.worker)
    is_in_use = any(opponent.arm.id != runtime.base.id for opponent in opponents)
    is_in_use = is_in_use or deployed.calls > 0
    if experiment.protected.from_length:
        deployed += blind  # for the control as_long
    return claim.cost(
        directive=experiment.template,
        trials=tasks * gate_config.fixed_repeats,
        heldout=0,
        max_attempts=gate_config.max_attempts,
        has_incumbent=is_in_use,
        grading=grading_cost(runtime),
        choices=claim.repeat_choices(gate_config, tasks),
        budget=runtime.meter.budget,
        deployed=Amount(*(getattr(deployed, unit) / (getattr(blind, unit) or 1) for unit in UNITS)),
    )

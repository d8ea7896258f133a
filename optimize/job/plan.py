"""What a job is likely to cost and what it can show, worked out before any call."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from directives.compose import compose_messages, compose_system
from directives.directive import Directive
from directives.errors import InputError
from directives.examples import nearest_count, read_examples
from directives.surfaces import kind_of, placed
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.backend import Request, estimate_tokens
from evaluators.models.meter import UNITS
from evaluators.models.model import ASSUMED_REPLY_TOKENS
from evaluators.scoring.graders import grader_notes, scorers_with_models
from evaluators.scoring.sandbox.process import Sandbox
from evaluators.strategies.builtin import find_strategy
from evaluators.strategies.research.briefs import MAX_CHARACTERS
from evaluators.tasks.task import Example
from evaluators.workers.chat import ASSUMED_TURNS
from evaluators.workers.trace import BYTES_PER_TOKEN
from evaluators.workers.worker import Worker
from optimize.gate.claims.claim import Claim
from optimize.gate.cost import ContestCost
from optimize.gate.opponents import Opponent
from optimize.job.data import data_notes
from optimize.job.experiment import Experiment
from optimize.job.outlook import caching_assumed, reasoning_assumed, spread
from optimize.job.power import with_power
from optimize.job.prices import price_notes
from optimize.job.reading import reading, reading_notes
from optimize.job.resume import needs_search
from optimize.job.runtime import Runtime
from optimize.job.teacher import teaching_cost, teaching_notes
from optimize.search.examples.coverage import TURN_BYTES
from optimize.search.examples.picker import FIRST_NEAREST, most_examples
from optimize.state.events import TEACHER, Look, Plan

SAMPLED_TASKS = 200
# Before any search, the finalist is taken to cost this much more than the dearest seed.
ASSUMED_GROWTH = 1.3
ASSUMED_EXAMPLES = 32
ASSUMED_REFLECTION_SHARE = 0.03
ASSUMED_BRIEFING_TOKENS = 2000  # all of a reflection but its traces
# The held-out controls and one finalist may take this share of the search's calls.
HELDOUT_SHARE = 0.5
FEWEST_HELDOUT = 8
FEWEST_SEARCH_CALLS = 20
SHORT_REPLY_SHARE = 1 / 3
FEWEST_MEASURED_CALLS = 20
ASSUMED_CODING_TRACE_TOKENS = 4000


def make_plan(runtime: Runtime, searches: int = 1) -> Plan:
    """Estimate a job's cost and power before any call.

    Raises InputError if no result could pass the gate, for want of tasks or of budget, which
    `searches` share.
    """
    plan = _assumed_plan(runtime, searches)
    spend = runtime.journal.record.accounts.spend
    if spend.calls < FEWEST_MEASURED_CALLS or not spend.tokens:
        return replace(
            plan,
            basis=assumptions(runtime),
            spread=_spread(runtime, plan),
            most_usd=runtime.experiment.config.budget.usd,
        )
    # What was measured changes only the figures shown. Sizes and refusals never rest on it.
    each = Amount.of(spend) * (1 / spend.calls)
    basis = (
        "The estimates are for the whole run, at the mean size of its "
        f"{spend.calls:,} calls so far."
    )
    parts = {
        name: replace(each * part.calls, calls=part.calls) for name, part in plan.parts.items()
    }
    return replace(plan, parts=parts, basis=basis)


def _spread(runtime: Runtime, plan: Plan) -> tuple[float, float] | None:
    """None for an agent, whose calls have no cap, and for the embedded model, which is free."""
    worker = runtime.models.get("worker")
    if worker is None or worker.config.provider == "local":
        return None
    system = compose_system(runtime.experiment.base.texts)
    prompt = round(_prompt_tokens(system, runtime.experiment.examples))
    return spread(runtime.models.values(), prompt, priced=plan.priced, repeats=plan.repeats)


def _assumed_plan(runtime: Runtime, searches: int) -> Plan:
    experiment = runtime.experiment
    config = runtime.experiment.config
    opened = runtime.journal.record.opened
    cost = look_cost(runtime) if config.gate.enabled else None  # before any model is priced
    blind = estimate(runtime, experiment.base)
    rollout = dearest_seed(runtime)
    sizes = {name: len(examples) for name, examples in experiment.splits.named().items()}
    plan = Plan(
        sizes, {}, runtime.priced, notes=tuple(warnings(runtime)), reading=reading(experiment)
    )
    gate: dict[str, Amount] = {}
    call = _search_call(runtime, rollout)
    if cost:
        finalist = (
            replace(rollout * ASSUMED_GROWTH, calls=rollout.calls)
            if experiment.job == "optimize"
            else rollout
        )
        look = _own_look(runtime)
        searching = call * (config.search.max_calls * searches * (experiment.job == "optimize"))
        fitting = (
            choice
            for choice in cost.choices
            if not config.budget.passed_by(searching + cost(finalist, blind, choice))
        )
        repeats = max(next(fitting, 1), cost.held_repeats(finalist, blind))
        repeats = look.repeats // config.gate.fixed_repeats if look else repeats
        plan = with_power(plan, runtime, look, repeats)
        gate = {
            "controls": cost.controls(finalist, blind, repeats),
            "gate": cost.finalist(finalist, repeats),
        }
        # A run that has begun is stopped by what it really spends, never by an estimate.
        if not (opened or look):
            _require_budget(runtime, cost.trials, blind)
    if experiment.job == "gate":
        return replace(plan, parts=gate)
    most_heldout = heldout_in_use(runtime, config.search.max_calls)
    share = sum(gate.values(), teaching_cost(runtime, most_heldout))
    calls = min(config.search.max_calls, max(0, config.budget.room(share, call)))
    # Tokens and dollars are guessed, mostly too high, and a held-out split cut too small would
    # mislead the search.
    hoped = min(
        config.search.max_calls, max(0, config.budget.room(_if_short(share), _if_short(call)))
    )
    if cap := config.budget.passed_by(share + call * FEWEST_SEARCH_CALLS):
        needs = "the teacher and the gate need" if TEACHER in runtime.models else "the gate needs"
        note = (
            f"By this estimate {needs} all of {cap}, so the run may well end inconclusive. "
            "Raise it."
        )
        plan = replace(plan, notes=(*plan.notes, note))
    used = max(heldout_in_use(runtime, hoped), opened.plan.sizes["heldout"] if opened else 0)
    if used < sizes["heldout"]:
        note = (
            f"The search can afford {used} of the {sizes['heldout']} held-out tasks. "
            "Raise its caps to use them all."
        )
        plan = replace(plan, notes=(*plan.notes, note), sizes={**sizes, "heldout": used})
    teaching = teaching_cost(runtime, used)
    parts = {TEACHER: teaching} if teaching.calls else {}
    return replace(
        plan,
        parts={**parts, "search": call * int(calls), **gate},
        notes=(*plan.notes, *teaching_notes(experiment, used)),
    )


def _own_look(runtime: Runtime) -> Look | None:
    """The look of the journal or the ledger, if this command will end in it again."""
    record = runtime.journal.record
    experiment = runtime.experiment
    gate = runtime.gate
    if experiment.job == "gate":
        look = gate.ledger.look(gate.look_id(experiment.directive))
        if look and not gate.ledger.is_void(look.id):
            return look
    if not record.look or runtime.gate.look_id(record.look.finalist) != record.look.id:
        return None
    return (
        None if record.searched and needs_search(record, runtime.experiment.limits) else record.look
    )


def _if_short(guess: Amount) -> Amount:
    return replace(guess * SHORT_REPLY_SHARE, calls=guess.calls)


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
        grading=_grading(runtime),
        choices=claim.repeat_choices(gate_config, tasks),
        budget=experiment.config.budget,
        deployed=Amount(*(getattr(deployed, unit) / (getattr(blind, unit) or 1) for unit in UNITS)),
    )


def heldout_in_use(runtime: Runtime, calls: float) -> int:
    """The number of held-out tasks that the search uses.

    A held-out split too large for the search's calls is cut to its first tasks, in hash order.
    """
    template = runtime.experiment.template
    available = len(runtime.experiment.splits.heldout)
    pool = 2 if template.selector == "check" else max(2, template.k)
    each = (
        pool * estimate(runtime, runtime.experiment.base).calls
        + dearest_seed(runtime).calls
        + (pool + 1) * _grading(runtime).calls
    )
    return min(available, max(FEWEST_HELDOUT, int(HELDOUT_SHARE * calls / each)))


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
    prompt = _prompt_tokens(compose_system(texts, lens), runtime.experiment.examples)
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


def _grading(runtime: Runtime) -> Amount:
    """What a judge that is a model takes to read its rubric, a task and an attempt."""
    judge = runtime.experiment.config.judge
    rubric = judge.rubric
    if rubric is None or "judge" not in runtime.models:
        return Amount(calls=len(scorers_with_models(judge, "judge")))
    shown = _shown_tokens(runtime, estimate(runtime, runtime.experiment.base))
    return runtime.models["judge"].estimate(shown + estimate_tokens(rubric.text))


def _prompt_tokens(system: str, examples: Sequence[Example]) -> float:
    sample = examples[:: max(1, len(examples) // SAMPLED_TASKS)]
    return fmean(
        Request(compose_messages(system, task.messages), 0, 0, task.tools).estimate_prompt_tokens()
        for task in (example.task for example in sample)
    )


def _search_call(runtime: Runtime, rollout: Amount) -> Amount:
    if "reflector" not in runtime.models:
        return rollout * (1 / rollout.calls)
    shown = _shown_tokens(runtime, rollout) * (1 + runtime.experiment.config.search.failures)
    reflection = runtime.models["reflector"].estimate(shown + ASSUMED_BRIEFING_TOKENS)
    return (
        rollout * ((1 - ASSUMED_REFLECTION_SHARE) / rollout.calls)
        + reflection * ASSUMED_REFLECTION_SHARE
    )


def _require_budget(runtime: Runtime, trials: int, blind: Amount) -> None:
    """Refuse a budget that is surely too small.

    It must cover one attempt for each arm, at a fraction of the estimate.
    """
    template = runtime.experiment.template
    attempts = 2 * trials * (1 if template.selector == "check" else template.k)
    # First attempts serve both arms.
    sharing = 0.5 if "refine" in find_strategy(template.strategy).uses else 1
    least = replace(blind * (attempts * sharing * 0.05), calls=attempts * sharing)
    if cap := runtime.experiment.config.budget.passed_by(least):
        raise InputError(
            f"{cap} cannot pay for the gate alone, which needs at least {least.calls:,.0f} "
            f"calls on {trials} test tasks. "
            "Raise it, make the test split smaller, or use gate.enabled=false."
        )


def assumptions(runtime: Runtime) -> str:
    config = runtime.experiment.config
    reply = (
        ASSUMED_REPLY_TOKENS
        if config.worker.is_agent
        else min(ASSUMED_REPLY_TOKENS, config.model.max_tokens)
    )
    assumed = [f"replies of {reply} tokens"]
    if config.worker.stream:
        assumed = [
            f"{config.worker.attempt_tokens:,} tokens in each attempt of the agent "
            "(worker.attempt_tokens)"
        ]
    elif config.worker.is_agent:
        assumed += ["one model call in each attempt of the agent"]
    assumed += [
        f"{min(ASSUMED_TURNS, config.worker.max_turns)} turns in each attempt"
    ] * config.worker.uses_tools
    if runtime.experiment.template.k > 1:
        assumed.append(f"all {runtime.experiment.template.k} attempts on every task")
    listed = " and ".join(filter(None, [", ".join(assumed[:-1]), assumed[-1]]))
    sentences = [
        f"The estimates assume {listed}.",
        reasoning_assumed(runtime.models.values()),
        caching_assumed(runtime.models.get("worker")),
        "Short answers can cost several times less, and long ones more.",
    ]
    return " ".join(filter(None, sentences))


def _beside(in_use: Directive, experiment: Experiment) -> list[str]:
    """What a change of surfaces means for the version in use, and for the programs that load it."""
    notes = []
    surfaces = experiment.template.surfaces
    if experiment.job == "optimize" and (
        left := [surface for surface in in_use.surfaces if surface not in surfaces]
    ):
        both = "+".join([*left, *surfaces])
        notes.append(
            f"This search does not start from the {left[0]} text of v{in_use.version}. "
            f"surface={both} would."
        )
    if experiment.chooses_examples and set(placed("turns")).isdisjoint(in_use.surfaces):
        notes.append(
            f"If this is promoted, programs that read .text of {in_use.name} must use "
            ".messages(prompt)."
        )
    return notes


def warnings(runtime: Runtime) -> list[str]:
    experiment = runtime.experiment
    config = runtime.experiment.config
    notes = [
        *data_notes(config, experiment.splits),
        *reading_notes(experiment),
        *price_notes(runtime.models.values()),
    ]
    notes += dict.fromkeys(
        [*grader_notes(config.check, "check"), *grader_notes(config.judge, "judge")]
    )
    if experiment.chooses_examples:
        is_fixed = {"nearest", "refine_examples"}.isdisjoint(experiment.template.surfaces)
        notes.append(
            f"{'Some' if is_fixed else 'Up to all'} train rows will become examples: stored with "
            "the directive if it is promoted, and sent to the model."
        )
    if in_use := runtime.gate.in_use():
        notes += _beside(in_use, experiment)
    if experiment.template.k == 2 and experiment.template.selector == "vote":
        notes.append(
            "A vote of two goes to the first attempt unless it has no answer. Use k=3, or a check."
        )
    running_code = [
        grader for grader in (config.check, config.judge) if grader.kind in ("command", "tests")
    ]
    if not all(Sandbox(grader.sandbox, "sandbox").isolated for grader in running_code):
        notes.append(
            "With isolation=none, the model's code can read your files and use the network."
        )
    if not runtime.base.worker.keeps_best:
        notes.append(
            "The worker cannot restore an earlier state, so every arm keeps its last "
            "attempt, not its best."
        )
    return notes

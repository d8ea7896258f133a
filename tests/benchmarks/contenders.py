"""Each tool's search on one planted world, in process.

Both get the same tasks, seed text, reflector and calls.
"""

import asyncio
from dataclasses import dataclass
from functools import partial

from evaluators.models.accounts import NOTHING
from optimize.job.config import Config, validate
from optimize.job.main import finish_search
from optimize.job.planning.plan import make_plan
from optimize.job.prepare import prepare
from optimize.job.resume import begin
from optimize.job.runtime import open_runtime
from optimize.state.journal import Journal
from tests.support.planted import InProcess, settings
from tests.support.planted_endpoint import SEED_DIRECTIVE, Endpoint

SPLIT = (200, 100, 2)  # the test split stays sealed, so it can be tiny


@dataclass(frozen=True)
class Winner:
    text: str
    claimed: float  # the held-out score that the tool reports for it


def beatblind(endpoint: Endpoint, calls: int, concurrency: int) -> Winner:
    """The search alone.

    It has no reply cache, which changes nothing here but the time that it takes.
    """
    changes = {
        "search": {"max_calls": calls},
        "gate": {"enabled": False},
        "concurrency": concurrency,
    }
    experiment = prepare(
        validate(Config, settings(endpoint, SPLIT, seed=endpoint.world.seed, **changes))
    )
    journal = Journal()

    async def search():
        async with open_runtime(
            experiment,
            journal,
            None,
            lambda model_config, _: InProcess(endpoint, model_config.name),
        ) as runtime:
            begin(experiment, journal, make_plan(runtime))
            await finish_search(runtime, lambda rollout, blind: NOTHING)

    asyncio.run(search())
    searched = journal.record.searched
    text = journal.record.candidates[searched.best].texts["system"]
    return Winner(text, searched.standings[searched.best].heldout.score)


def gepa(endpoint: Endpoint, calls: int, heldout: int = SPLIT[1], **options) -> Winner:
    """`calls` is its max_metric_calls.

    Its reflections, and the step that passes the cap, come on top.
    """
    from gepa import optimize

    def ask(model, messages):
        messages = (
            [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        )
        return endpoint._complete({"model": model, "messages": messages})["choices"][0]["message"][
            "content"
        ]

    def rows(examples):
        return [
            {"input": example.task.prompt, "answer": example.key.answer, "additional_context": {}}
            for example in examples
        ]

    splits = prepare(validate(Config, settings(endpoint, SPLIT))).splits
    result = optimize(
        {"system": SEED_DIRECTIVE},
        rows(splits.train),
        rows(splits.heldout[:heldout]),
        task_lm=partial(ask, "worker"),
        reflection_lm=partial(ask, "reflector"),
        max_metric_calls=calls,
        seed=endpoint.world.seed,
        logger=_Silent(),
        track_best_outputs=False,
        **options,
    )
    return Winner(result.best_candidate["system"], result.val_aggregate_scores[result.best_idx])


class _Silent:
    def log(self, message):
        pass


GREEDY = {"candidate_selection_strategy": "current_best"}
CONTENDERS = {
    "beatblind": partial(beatblind, concurrency=8),
    "beatblind-32": partial(beatblind, concurrency=32),
    "gepa": gepa,
    "gepa-greedy": partial(gepa, **GREEDY),
    "gepa-greedy-batch8": partial(gepa, reflection_minibatch_size=8, **GREEDY),
    "gepa-greedy-val30": partial(gepa, heldout=30, **GREEDY),
}

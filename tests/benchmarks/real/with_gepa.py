"""gepa at its defaults, on the same tasks, seed text, models and judge.

Its reflections come on top of the cap.
"""

import asyncio
from dataclasses import replace
from itertools import count

import gepa
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter
from gepa.core.adapter import EvaluationBatch

from evaluators.models.model import Draw


class Adapter(DefaultAdapter):
    """gepa's own adapter, but for asking a whole batch at once and grading with our judge."""

    def __init__(self, rollouts_of):
        super().__init__(model=None)
        self.rollouts_of = rollouts_of

    def evaluate(self, batch, candidate, capture_traces=False):
        rollouts = self.rollouts_of(batch, candidate)
        traces = [
            {
                "data": {"input": example.task.prompt},
                "full_assistant_response": rollout.chosen.attempt.output,
                "feedback": f"The response is {'correct' if rollout.score else 'incorrect'}. "
                f"{rollout.grade.feedback} The correct answer is {example.key.answer}.",
            }
            for example, rollout in zip(batch, rollouts, strict=True)
        ]
        return EvaluationBatch(
            traces, [one.score for one in rollouts], traces if capture_traces else None
        )


async def search_with_gepa(runtime):
    """The winner's texts, and the held-out score that gepa reports for them."""
    experiment, loop, draws = runtime.experiment, asyncio.get_running_loop(), count()

    def wait_for(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    def reflect(prompt):
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return wait_for(
            runtime.models["reflector"].ask(messages, Draw("search", index=next(draws)))
        ).text

    def rollouts_of(examples, texts):
        arm = runtime.arm(replace(experiment.template, texts=texts))
        return wait_for(runtime.engine.evaluate([arm], examples, "search", [next(draws)]))[0]

    result = await asyncio.to_thread(
        gepa.optimize,
        {"system": experiment.base.texts["system"]},
        experiment.splits.train,
        experiment.splits.heldout,
        adapter=Adapter(rollouts_of),
        reflection_lm=reflect,
        max_metric_calls=experiment.config.search.max_calls,
        seed=experiment.config.seed,
    )
    return result.best_candidate, result.val_aggregate_scores[result.best_idx]

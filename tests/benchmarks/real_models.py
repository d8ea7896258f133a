"""Searches on the embedded model, each followed by a frozen study of its best text on the sealed tasks.

    python -m tests.benchmarks.real_models FOLDER --svamp path/to/SVAMP.json

Everything is written under FOLDER, and the same command resumes.
"""

import argparse
import asyncio
import contextlib
import json
from dataclasses import replace
from itertools import count
from pathlib import Path

from evaluators.models.model import Draw
from optimize.cli.main import main
from optimize.cli.overrides import compose_config
from optimize.job.config import Config, validate
from optimize.job.experiment import prepare
from optimize.job.runtime import open_runtime
from optimize.state.journal import Journal

DEMO = {
    "system": ["name=demo"],
    "refine": ["preset=refine"],
    "lenses": ["name=demo-lenses", "surface=lenses", "k=2"],
}
SVAMP_BASE = "Solve the word problem. Keep the working short, and end with the number."
SVAMP_CALLS = 300


def svamp_settings(path):
    return ["data=svamp", f"data.path={path}", "data.split=[40,40,160]", "base=base.md", "model.max_tokens=96"]


def beatblind(*arguments):
    if status := main(arguments):
        raise SystemExit(status)


def search(label, settings):
    beatblind("optimize", *settings, "gate.enabled=false", f"out=runs/{label}")


def search_with_gepa(label, settings):
    """gepa at its defaults, on the same tasks, seed text, models and judge. Its reflections come on top of the cap."""
    import gepa

    out = Path("runs", label)
    if (out / "result.json").exists():
        return
    experiment, journal = prepare(validate(Config, compose_config(settings))), Journal()

    async def job():
        async with open_runtime(experiment, journal, None) as runtime:
            loop, draws = asyncio.get_running_loop(), count()

            def wait_for(work):
                return asyncio.run_coroutine_threadsafe(work, loop).result()

            def reflect(prompt):
                messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
                return wait_for(runtime.models["reflector"].ask(messages, Draw("search", index=next(draws)))).text

            def evaluate(examples, texts):
                arm = runtime.arm(replace(experiment.template, texts=texts))
                return wait_for(runtime.engine.evaluate([arm], examples, "search", [next(draws)]))[0]

            return await asyncio.to_thread(
                gepa.optimize,
                {"system": experiment.base.texts["system"]},
                experiment.splits.train,
                experiment.splits.heldout,
                adapter=gepa_adapter(evaluate),
                reflection_lm=reflect,
                max_metric_calls=experiment.config.search.max_calls,
            )

    result = asyncio.run(job())
    spend = journal.record.accounts.spend
    (out / "best").mkdir(parents=True, exist_ok=True)
    (out / "best" / "system.md").write_text(result.best_candidate["system"], encoding="utf-8")
    figures = {"heldout": result.val_aggregate_scores, "spend": {"calls": spend.calls, "tokens": spend.tokens}}
    (out / "result.json").write_text(json.dumps(figures))


def gepa_adapter(evaluate):
    """gepa's own adapter, but for asking a whole batch at once and grading with the numeric judge."""
    from gepa.adapters.default_adapter.default_adapter import DefaultAdapter
    from gepa.core.adapter import EvaluationBatch

    class Adapter(DefaultAdapter):
        def evaluate(self, batch, candidate, capture_traces=False):
            rollouts = evaluate(batch, candidate)
            traces = [
                {
                    "data": {"input": example.task.prompt},
                    "full_assistant_response": rollout.chosen.attempt.output,
                    "feedback": f"The response is {'correct' if rollout.score else 'incorrect'}. "
                    f"{rollout.grade.feedback} The correct answer is {example.key.answer}.",
                }
                for example, rollout in zip(batch, rollouts, strict=True)
            ]
            return EvaluationBatch(traces, [one.score for one in rollouts], traces if capture_traces else None)

    return Adapter(model=None)


def study(label, settings):
    folder = f"studies/{label}"
    settings = [*settings, f"directive=runs/{label}/best", f"out={folder}"]
    experiment = prepare(validate(Config, compose_config(settings)))
    if experiment.seeds[0].texts == experiment.base.texts:
        beatblind("gate", *settings)  # a study refuses to test the base against itself, and the gate says so
        return
    if not Path(folder).exists():
        beatblind("study", "freeze", *settings)
    beatblind("study", "run", folder)


def run_all(svamp, steps):
    Path("base.md").write_text(SVAMP_BASE)
    shared, searching = svamp_settings(svamp), ["seeds=[]", f"search.max_calls={SVAMP_CALLS}", "reflector.context=2048"]
    jobs = {**DEMO, "svamp": [*shared, "name=svamp"], "svamp-gepa": [*shared, "name=svamp-gepa"]}
    for label, settings in jobs.items():
        if "search" in steps:
            searcher = search_with_gepa if label == "svamp-gepa" else search
            searcher(label, settings if label in DEMO else [*settings, *searching])
        if "study" in steps:
            study(label, settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--svamp", type=Path, required=True)
    parser.add_argument("--steps", nargs="+", choices=["search", "study"], default=["search", "study"])
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    data = given.svamp.absolute()
    with contextlib.chdir(given.folder):
        run_all(data, given.steps)

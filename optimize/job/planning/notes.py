"""What a plan says beside its figures: what they assume, and what may be amiss."""

from directives.directive import Directive
from directives.surfaces import placed
from evaluators.models.model import ASSUMED_REPLY_TOKENS
from evaluators.scoring.graders import grader_notes
from evaluators.scoring.sandbox.process import Sandbox
from evaluators.workers.chat import ASSUMED_TURNS
from optimize.job.experiment import Experiment
from optimize.job.inputs.data import data_notes
from optimize.job.planning.outlook import caching_assumed, reasoning_assumed
from optimize.job.planning.reading import reading_notes
from optimize.job.prices import price_notes
from optimize.job.runtime import Runtime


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

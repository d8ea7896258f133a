"""A name may be added here, and never taken away."""

import pytest

import directives
import evaluators
import optimize
from evaluators.settings import flatten
from optimize.cli.help import COMMANDS
from optimize.commands.bench.arms import BenchConfig
from optimize.commands.calibrate.inputs import CalibrateConfig
from optimize.commands.study.config import StudyConfig
from optimize.job.config import Config, validate

NAMES = {
    directives: "BeatblindError Directive InputError compose_strategies load",
    evaluators: (
        "Answer Attempt Environment Key Run Score Shot Task ToolError Toolbox arun run strategy "
        "verifier_environment"
    ),
    optimize: "BeatblindOptimizer Result audit label run",
}
MODEL = (
    "provider name base_url api_key_env temperature max_tokens context price timeout retries "
    "api response_format function reasoning_tokens cache_marks"
)
KEYS = {
    "": (
        "name surface strategy k selector normalizer base seeds current directive concurrency "
        "seed out dry_run template baseline tasks_per_month"
    ),
    "data.": (
        "kind path test prompt answer answer_pattern hidden id family decimal split split_seed "
        "choices choices_key header encoding"
    ),
    "check.": "kind function timeout pattern schema command file reply tests column",
    "judge.": "kind function timeout rubric tests column by_field literal_keys metric concurrency",
    "worker.": (
        "kind tools environment function command max_turns timeout price attempt_tokens "
        "keeps_best version stream folder documents"
    ),
    "model.": MODEL,
    "analyst.": MODEL,
    "reflector.": f"{MODEL} command",
    "search.": "max_calls batch failures max_chars patience proposer goal reflection max_examples",
    "gate.": (
        "enabled require min_lift max_attempts repeats promote goal margin min_saving "
        "protect moved labels"
    ),
    "budget.": "calls tokens usd",
}
STUDY_KEYS = {
    "study.": (
        "rule models budgets budget_of exclude min_families wanted_lift min_reduction pass_score "
        "max_score_drop steer"
    ),
    "study.pilot.": (
        "families min_lift max_baseline max_failures budget.calls budget.tokens budget.usd"
    ),
}
CALIBRATE_KEYS = {"calibrate.": "shallow deep shallow_below deep_above evidence run"}
BENCH_KEYS = {"bench.": "strategies directives tasks repeats"}


@pytest.mark.parametrize("package", NAMES, ids=lambda package: package.__name__)
def test_public_names(package):
    assert sorted(package.__all__) == NAMES[package].split()
    assert all(callable(getattr(package, name)) for name in package.__all__)


def test_commands():
    assert (
        " ".join(COMMANDS)
        == "optimize gate audit label bench replay study calibrate probe report promoted ui"
    )


@pytest.mark.parametrize(
    ("kind", "further_keys"),
    [
        (Config, {}),
        (BenchConfig, BENCH_KEYS),
        (StudyConfig, STUDY_KEYS),
        (CalibrateConfig, CALIBRATE_KEYS),
    ],
)
def test_config_keys(kind, further_keys):
    pinned = {
        section + key for section, keys in (KEYS | further_keys).items() for key in keys.split()
    }
    assert (
        pinned - flatten(validate(kind, {}).model_dump(mode="json", by_alias=True)).keys() == set()
    )

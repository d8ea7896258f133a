"""A setting that is added moves no hash until it is used."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators.models.command import ReflectorConfig
from optimize.commands.study.design import design_study
from optimize.commands.sweep.questions import pose_questions
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from optimize.job.resume import _search_key, begin, require_same_run
from optimize.job.runtime import open_runtime
from optimize.state.events import Plan
from optimize.state.journal import Journal

ROOT = Path(__file__).parents[1]
GIVEN = {
    "model": {"base_url": "http://127.0.0.1:9/v1", "name": "worker"},
    "surface": "analyst",
    "check": {"kind": "regex", "pattern": "x"},
    "budget": {"calls": 5000},
}
# The base class gets the setting before any section is defined, so every section has it.
WITH_A_NEW_SETTING = f"""
import importlib.util, json, sys
spec = importlib.util.spec_from_file_location("evaluators.settings", \
{str(ROOT / "evaluators" / "settings.py")!r})
module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)

class Settings(module.Settings):
    added: int = 7

sys.modules[spec.name] = later = type(module)(spec.name)
vars(later).update(vars(module), Settings=Settings)
sys.path.insert(0, {str(ROOT)!r})
from tests.test_hashes import GIVEN, hashes
used = [hashes({{**GIVEN, key: {{**GIVEN.get(key, {{}}), "added": 8}}}}) for key in sys.argv[1:]]
print(json.dumps([hashes(GIVEN), *used]))
"""


def hashes(given):
    config = validate(Config, given)
    experiment = prepare(config)

    async def of_runtime():
        async with open_runtime(experiment, Journal(), None) as runtime:
            models = {role: model.identity for role, model in runtime.models.items()}
            return {"search": _search_key(runtime), "models": models, "arm": runtime.base.id}

    frozen = design_study({**given, "directive": {"text": "Be brief."}}).frozen
    return {
        "identity": experiment.identity,
        "question": experiment.question,
        "out": str(experiment.out),
        "sweep": str(pose_questions({"job": config})[0]),
        "study": {key: value for key, value in frozen.items() if key != "code"},
        **asyncio.run(of_runtime()),
    }


def test_a_setting_added_to_every_section_moves_a_hash_only_once_it_is_used():
    moves = {
        "model": "question",
        "judge": "question",
        "gate": "question",
        "search": "out",
        "reflector": "search",
    }
    done = subprocess.run(
        [sys.executable, "-c", WITH_A_NEW_SETTING, *moves],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    unused, *used = json.loads(done.stdout)
    assert unused == json.loads(json.dumps(hashes(GIVEN)))
    assert all(
        hashes[moved] != unused[moved] for hashes, moved in zip(used, moves.values(), strict=True)
    )


@pytest.mark.parametrize(("before", "now"), [(7, 8), (8, 7)])
def test_a_resume_may_not_move_a_new_setting_from_or_to_its_default(before, now):
    class Later(ReflectorConfig):
        added: int = 7

    def experiment(added):
        made = prepare(validate(Config, GIVEN))
        reflector = Later(**made.config.reflector.model_dump(), added=added)
        return replace(made, config=made.config.model_copy(update={"reflector": reflector}))

    begin(experiment(before), journal := Journal(), Plan({}, {}, False))
    with pytest.raises(InputError, match=r"reflector\.added was"):
        require_same_run(experiment(now), journal.record)

"""A first promotion can be undone."""

import json
import shutil
from pathlib import Path

import pytest

import directives
from directives.store import Store
from optimize.views.mlflow.registration import register
from tests.support.chances import BASE, NEW, Chances, flat
from tests.support.command import beatblind
from tests.support.planted import SEED_DIRECTIVE

SAMPLES = Path(__file__).parents[2] / "fixtures" / "formats"


@pytest.fixture
def chances():
    return Chances(flat(40, base=0.0, live=0.1, new=1.0, other=1.0))


def roll_back(*arguments):
    done = beatblind("promoted", "rollback", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_first_promotion_rolls_back_to_the_base_and_forward_again(chances):
    assert chances.gate().best.version == 1
    assert "the base prompt, is now in use" in roll_back("sim")
    base = directives.load("sim", default="unused")
    assert (base.text, base.version, base.evidence, base.temperature) == (BASE, 0, {}, 0.7)
    listed = beatblind("promoted", "list").stdout.splitlines()
    assert listed[2].split() == ["sim", "v0", "yes", "base", "prompt"]
    assert "sim v0 (in use)" in beatblind("promoted", "show", "sim").stdout
    assert "-base\n+new" in beatblind("promoted", "diff", "sim", "0", "1").stdout
    assert "earliest version" in beatblind("promoted", "rollback", "sim").stderr
    roll_back("sim", "1")
    assert directives.load("sim").text == NEW


def test_a_repeat_does_not_undo_the_rollback_and_the_next_text_is_v2(chances):
    chances.gate()
    roll_back("sim")
    assert "the base prompt is in use now" in chances.gate().next_step
    assert directives.load("sim").text == BASE
    assert chances.gate("other").best.version == 2
    assert [directives.load("sim", version).text for version in (0, None)] == [BASE, "other"]


def test_the_base_is_what_was_in_use(chances):
    chances.gate(current={"text": "live"})
    roll_back("sim")
    assert directives.load("sim").text == "live"


def test_a_text_that_met_only_the_base_can_be_used_after_the_rollback(chances):
    chances.gate("other", gate={"promote": False})
    chances.gate()
    roll_back("sim")
    assert beatblind("promoted", "use", "sim").returncode == 0
    assert directives.load("sim").text == "other"


@pytest.mark.usefixtures("mlruns")
@pytest.mark.filterwarnings("error::directives.store.EditedWarning")
def test_the_alias_follows_and_v1_keeps_its_number(chances):
    chances.gate()
    assert register(Store(), "sim") == 1
    assert "is now prompts:/sim/2" in roll_back("sim")
    register(Store(), "sim")
    assert directives.load("prompts:/sim") == directives.load("sim", 0)
    assert "is now prompts:/sim/1" in roll_back("sim", "1")


def test_the_base_of_a_released_folder_is_recovered_from_its_ledger():
    shutil.copytree(SAMPLES / "1-4c44a1d" / "promoted", "promoted")
    roll_back("router")
    assert directives.load("router").texts == {"system": SEED_DIRECTIVE}


def test_a_base_that_was_never_stored_is_asked_for():
    shutil.copytree(SAMPLES / "1" / "promoted", "promoted")
    done = beatblind("promoted", "rollback", "router")
    assert (done.returncode, "rollback router 0 --base FILE" in done.stderr) == (2, True)
    assert json.loads(Path("promoted/router/current.json").read_text())["version"] == 1
    Path("old.md").write_text("The old prompt.\n")
    roll_back("router", "0", "--base", "old.md")
    assert directives.load("router").text == "The old prompt."
    assert beatblind("promoted", "rollback", "router", "0", "--base", "old.md").returncode == 2

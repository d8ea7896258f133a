import subprocess
import sys
from pathlib import Path

import pytest

from directives.errors import InputError
from directives.stored import write_whole
from optimize.cli.overrides import compose_config
from tests.support.command import beatblind

GLOBAL = "# @package _global_\n"


def folder(files):
    for name, text in files.items():
        write_whole(Path("mine") / f"{name}.yaml", text)
    return ["--config-dir", "mine"]


def test_a_preset_may_choose_options_of_ones_own_and_the_command_line_comes_last():
    preset = GLOBAL + "defaults:\n  - override /model: lab\nk: 3\nseed: 5\n"
    mine = folder(
        {"preset/router": preset, "model/lab": "name: small\n", "search/long": "max_calls: 9000\n"}
    )
    composed = compose_config([*mine, "preset=router", "search=long", "k=5", "judge=exact"])
    assert composed == {
        "k": 5,
        "seed": 5,
        "model": {"name": "small"},
        "search": {"max_calls": 9000},
        "judge": {"kind": "exact"},
    }


def test_a_file_of_ones_own_comes_before_a_shipped_one():
    assert compose_config([*folder({"model/openai": "name: ours\n"}), "model=openai"]) == {
        "model": {"name": "ours"}
    }


def test_a_primary_config_of_ones_own_builds_on_the_shipped_one():
    mine = folder({"router": "defaults:\n  - config\n  - _self_\nk: 2\n"})
    assert compose_config([*mine, "-cn", "router", "judge=exact"]) == {
        "k": 2,
        "judge": {"kind": "exact"},
    }


def test_a_preset_may_hold_a_sweep():
    preset = (
        GLOBAL
        + "hydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      k: 1,3\n      seed: 0,1\n"
    )
    done = beatblind("optimize", *folder({"preset/grid": preset}), "preset=grid", "seed=7", "--cfg")
    assert done.stdout.startswith("# job: k=1\n# job: k=3\n")
    assert "\nseed: 7\n" in done.stdout


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "mine is not a folder"),
        ({"preset/a": "k: 3\n"}, "must begin with the line `# @package _global_`"),
        ({"preset/a": GLOBAL + "k: [3\n"}, r"not valid YAML: .*a\.yaml.*line"),
        ({"preset/aa": GLOBAL}, 'Did you mean "aa"'),
        ({"config": "k: 3\n"}, "would hide"),
    ],
)
def test_a_fault_in_the_folder_is_named(files, message):
    with pytest.raises(InputError, match=message):
        compose_config([*folder(files), "preset=a"])


def test_help_is_short_and_imports_nothing_slow():
    code = (
        "import sys; from optimize.cli.main import main; main(['optimize', '--help']);"
        "sys.exit(bool({'hydra', 'numpy', 'pydantic', 'rich', 'yaml'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0
    assert len(done.stdout.splitlines()) < 30
    assert done.stdout.count("  beatblind optimize") == 3
    assert "ollama" in done.stdout

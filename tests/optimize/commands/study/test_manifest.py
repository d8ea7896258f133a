"""What a manifest holds, and what counts as drifting from it.

No model is called unless a test runs the study.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from directives.store import Store
from evaluators.tasks.config import DataConfig
from evaluators.tasks.dataset import load_examples
from optimize.state.ledger import Ledger
from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.planted import UNUSED_URL
from tests.support.scripted import ScriptedServer
from tests.support.studies import (
    FOLDER,
    amend,
    freeze,
    helps,
    looks,
    run,
    stored,
    study,
    write_tasks,
)

NOWHERE = SimpleNamespace(url=UNUSED_URL)
JUDGE = "def judge(task, attempt, key):\n    return attempt.output == key.answer\n"


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def develop_on(*ids):
    examples, _ = load_examples(DataConfig(path="tasks.csv"))
    Ledger(Store(), "another").record_use(
        [example for example in examples if example.task.id in ids]
    )


def refusal(*arguments):
    done = beatblind("study", *arguments)
    assert done.returncode == 2 and not looks(), done.stdout
    return done.stderr


def test_a_manifest_holds_the_whole_design():
    assert freeze(NOWHERE, "gate.min_lift=0.1", "budget.calls=500", "seed=7").returncode == 0
    manifest = stored("manifest-1.json")
    frozen = {
        "model.name": "worker",
        "model.temperature": 0.7,
        "model.retries": 0,
        "judge.kind": "numeric",
        "seed": 7,
    }
    frozen |= {"budget.calls": 500, "gate.min_lift": 0.1, "study.rule": ["lift"]}
    assert {key: manifest["frozen"][key] for key in frozen} == frozen
    assert manifest["texts"] == {"directive": {"system": "Be new."}, "base": {"system": "Be old."}}
    assert (len(manifest["tasks"]), len({task["family"] for task in manifest["tasks"]})) == (60, 12)
    assert (
        "holds a frozen study" in freeze(NOWHERE).stderr and stored("manifest-1.json") == manifest
    )


def test_a_dry_run_states_the_power_and_writes_nothing():
    said = freeze(NOWHERE, "dry_run=true", "study.wanted_lift=0.2").stdout
    assert "and one under 36 points never" in said
    assert "the power is about 16%, and 80% power takes 60 families" in said
    assert sorted(path.name for path in Path().iterdir()) == ["base.md", "new.md", "tasks.csv"]


@pytest.mark.parametrize(
    ("change", "override", "said"),
    [
        (lambda: edit("new.md", "new", "newer"), (), "directive changed"),
        (lambda: edit("base.md", "old", "older"), (), "base changed"),
        (lambda: edit("tasks.csv", "?,7,", "?,8,"), (), "data changed"),
        (lambda: edit("tasks.csv", "7,g1", "7,g2"), (), "data changed"),
        (lambda: edit("judge.py", "==", "!="), (), "judge changed"),
        (
            lambda: edit(f"{FOLDER}/manifest-1.json", '"Be new."', '"Be bold."'),
            (),
            "edited after it was frozen",
        ),
        (lambda: develop_on("c7"), (), "1 of its families have served in development"),
        (list, ("model.name=other",), "model.name was worker and is now other"),
        (list, ("model.retries=3",), "model.retries was 0 and is now 3"),
        (list, ("gate.min_lift=0.3",), "gate.min_lift was 0.0 and is now 0.3"),
        (list, ("seed=1",), "seed was 0 and is now 1"),
    ],
)
def test_a_drifted_manifest_is_refused(change, override, said):
    Path("judge.py").write_text(JUDGE)
    assert freeze(NOWHERE, "judge.kind=python", "judge.function=judge.py:judge").returncode == 0
    change()
    assert said in refusal("run", FOLDER, *override)


def test_the_order_of_lenses_is_frozen():
    Path("lenses").mkdir()
    for file, name in (("a", "first"), ("b", "second")):
        Path(f"lenses/{file}.md").write_text(f"---\nname: {name}\n---\nLook {name}.")
    freeze(NOWHERE, "surface=lenses", "directive=lenses")
    Path("lenses/a.md").rename("lenses/z.md")
    assert "directive changed" in refusal("run", FOLDER)


def test_other_code_is_drift_and_reordered_rows_are_not(monkeypatch):
    freeze(NOWHERE)
    header, *rows = Path("tasks.csv").read_text().splitlines()
    Path("tasks.csv").write_text("\n".join([header, *reversed(rows)]))
    assert beatblind("study", "run", FOLDER, "dry_run=true", "concurrency=2").returncode == 0
    monkeypatch.setattr("optimize.commands.study.design.code_version", lambda: "0.2.0+1")
    assert "code changed" in refusal("run", FOLDER)


def test_a_bar_moved_after_the_result_is_a_linked_manifest_a_new_look_and_said_aloud():
    write_tasks(each=1)
    with ScriptedServer(helps) as server, without_tracking():
        assert study(server, "study.rule=tokens")["outcome"] == "inconclusive"
        assert "needs its reason" in beatblind("study", "amend", FOLDER, "study.rule=lift").stderr
        assert "Nothing differs" in beatblind("study", "amend", FOLDER, "reason=none").stderr
        amend("study.rule=lift")
        assert stored("result.json")["partial"]
        result = run()
    assert stored("manifest-2.json")["amendment"] == {
        "of": stored("manifest-1.json")["hash"],
        "reason": "It's needed, ${really}.",
        "changes": ["study.rule was ['tokens'] and is now ['lift']"],
        "seen": "inconclusive",
    }
    assert (result["look"], result["alpha"], result["spend"]["calls"]) == (2, 0.0125, 0)
    assert "amended it after results were seen" in result["stdout"]


def test_a_manifest_swapped_out_of_the_chain_is_found():
    freeze(NOWHERE)
    freeze(NOWHERE, "seed=3", "out=other")
    amend("gate.min_lift=0.1")
    Path(FOLDER, "manifest-1.json").write_text(json.dumps(stored("manifest-1.json", "other")))
    assert "does not amend the manifest before it" in refusal("run", FOLDER)


def test_a_shared_story_outside_any_family_is_pointed_out():
    write_tasks(each=1)
    edit(
        "tasks.csv",
        "Case 1",
        "A ferry leaves the north pier at dawn with forty crates of pears and a piano. Case 1",
    )
    assert "the same story" in freeze(NOWHERE, "data.family=null", "dry_run=true").stdout
    assert "the same story" not in freeze(NOWHERE, "data.family=auto", "dry_run=true").stdout


def test_families_used_for_development_are_excluded_whole():
    write_tasks(families=20, each=2)
    write_tasks(families=1, each=2, path="development.csv", start=6)  # the family g3
    develop_on("c0")
    assert (
        freeze(
            NOWHERE, "data.path=development.csv", "data.test=tasks.csv", "study.exclude=[c2,G2]"
        ).returncode
        == 0
    )
    assert sorted(stored("manifest-1.json")["excluded"]) == [f"test/c{case}" for case in range(8)]


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("study.exclude=[c999]", 'study.exclude: "c999"'),
        ("study.rule=speed", "study.rule"),
        ("study.rule=steers", '"steer"'),
        ("study.modles=[a]", "Did you mean"),
        ("study.models=[a,a]", "named twice"),
        ("study.models=[{name:a,temperature:9}]", "temperature"),
        ("study.pilot.min_lift=0.1", "study.pilot.families"),
        ("study.pilot.families=3", "would leave 9 of the 12 families"),
        ("study.budget_of=worker.max_turns", "does nothing for this worker"),
        ("study.min_reduction=0.2", "no rule counts effort"),
        ("directive=base.md", "nothing to study"),
        ("directive=null", "directive is not set"),
        ("data.split=[0.5,0.5,0]", "none of the 0 test tasks"),
    ],
)
def test_a_bad_design_is_refused_before_anything_is_written(setting, said):
    done = freeze(NOWHERE, setting)
    assert done.returncode == 2 and said in done.stderr and not Path("studies").exists()

"""Exporting and replaying the journal of a search."""

import json
from pathlib import Path

import pytest

from optimize.state.journal import open_journal
from tests.support.command import beatblind
from tests.support.planted import planted, simulate

RULES = " ".join(f"RULE-{kind}" for kind in range(8))
SPLIT = (6, 20, 20)


def run(**changes):
    """A finished run in `run1`, on the tasks in a file."""
    endpoint = planted(ease=-2.0, gain=12.0)
    Path("tasks.jsonl").write_text(
        "".join(json.dumps(endpoint.world.task(n)) + "\n" for n in range(sum(SPLIT)))
    )
    settings = {
        "seeds": [{"text": f"PLAYBOOK {RULES}"}],
        "search": {"max_calls": 200, "patience": 1},
        **changes,
    }
    with open_journal(Path("run1")) as journal:
        return simulate(
            endpoint, journal=journal, split=SPLIT, data={"path": "tasks.jsonl"}, **settings
        ).details


def export(*more):
    result = beatblind("replay", "run1", "export=corpus.jsonl", *more)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in Path("corpus.jsonl").read_text().splitlines()]


def replayed(source, *more):
    result = beatblind("replay", source, "out=again", *more)
    assert result.returncode == 0, result.stderr
    return {row["label"]: row for row in json.loads(Path("again/replay.json").read_text())["rows"]}


def test_test_tasks_are_exported_only_when_asked_for_and_replay_to_the_gates_figures():
    details = run()
    test = set(details["splits"]["test"])
    assert test.isdisjoint(line["id"] for line in export())
    assert {line["id"] for line in export("corpus.test=true")} == test
    row = replayed("corpus.jsonl", "judge=numeric")[details["best"]["id"]]
    for name, control in details["gate"]["controls"].items():
        assert row["controls"][name]["k"] == pytest.approx(control["k"])
        assert row["controls"][name]["lift"]["ci"] == pytest.approx(control["ci"])


def test_another_judge_grades_every_arm_anew():
    best = run()["best"]["id"]
    Path("judge.py").write_text(
        "def wrong(task, attempt, key):\n    return key.answer not in attempt.output\n"
    )
    before, after = replayed("run1"), replayed("run1", "judge.function=judge.py:wrong")
    assert before[best]["score"] > 0.9
    for label in ("blind", best):
        assert after[label]["score"] == pytest.approx(1 - before[label]["score"])


def test_a_corpus_without_keys_keeps_its_grades_and_cannot_be_judged():
    run()
    assert not any(
        {"answer", "hidden"} & {*line, *line["fields"]} for line in export("corpus.keys=false")
    )
    assert replayed("corpus.jsonl") == replayed("run1")
    refused = beatblind("replay", "corpus.jsonl", "judge=numeric")
    assert (refused.returncode, "without its keys" in refused.stderr) == (2, True)


def test_attempts_that_stopped_at_a_pass_are_marked_and_never_voted_on():
    # A function from Python cannot be found again, and reading the run must not need it.
    best = run(k=8, check=lambda task, attempt: task.id[-1] not in "05")["best"]["id"]
    lines = export()
    assert {line["drawn"] for line in lines} == {"cut"}
    (uncut,) = {line["uncut"] for line in lines if line["arm"] == "base"}
    assert f"vote@{uncut}" in replayed("corpus.jsonl", "selector=vote")
    for settings in ([f"k={uncut + 1}"], [f"corpus.pool={best}", "judge=numeric"]):
        refused = beatblind("replay", "corpus.jsonl", "selector=vote", *settings)
        assert (refused.returncode, "cut at the first pass" in refused.stderr) == (2, True)


def test_the_first_attempt_of_a_cold_model_is_never_reordered():
    run(model={"temperature": 0})
    assert {line.get("exchangeable") for line in export() if line["arm"] == "base"} == {False}


def test_data_that_moved_is_named_again_and_data_that_changed_is_refused():
    run()
    Path("tasks.jsonl").rename("moved.jsonl")
    assert "add data.path" in beatblind("replay", "run1").stderr
    assert export("data.path=moved.jsonl")
    Path("moved.jsonl").write_text(
        Path("moved.jsonl").read_text().replace('"answer": "', '"answer": "1')
    )
    assert "data has changed" in beatblind("replay", "run1", "data.path=moved.jsonl").stderr


def test_an_export_overwrites_only_a_corpus():
    run()
    before = Path("tasks.jsonl").read_bytes()
    assert beatblind("replay", "run1", "export=tasks.jsonl").returncode == 2
    assert Path("tasks.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "Upgrade beatblind"),
        ({"attempts": []}, "row 2 is damaged"),
        ({"attempts": [{"output": "x", "grade": 7}]}, "row 2 is damaged at attempts.0.grade"),
        ({"chosen": 9}, "no such attempt"),
        ({"id": "a"}, "twice"),
    ],
)
def test_a_damaged_corpus_is_refused(change, message):
    line = {
        "format": 1,
        "prompt": [{"role": "user", "content": "?"}],
        "attempts": [{"output": "x", "grade": 1}],
    }
    Path("c.jsonl").write_text(
        f"{json.dumps({**line, 'id': 'a'})}\n{json.dumps({**line, 'id': 'b', **change})}\n"
    )
    result = beatblind("replay", "c.jsonl")
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr

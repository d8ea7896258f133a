"""A stored score is never compared with one that was read by other rules."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest

from evaluators.scoring.answers import _READERS, _normalize
from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.scripted import ScriptedServer

RATING = "I rate it 4 out of 5."


@contextmanager
def as_the_last_release(monkeypatch):
    """It took the last number of any sentence."""
    with monkeypatch.context() as patched:
        patched.setitem(_READERS, "numeric", lambda text: text.rstrip(".").split()[-1])
        _normalize.cache_clear()
        yield
    _normalize.cache_clear()


@pytest.fixture
def gate(mlruns):
    Path("new.md").write_text("Be fair.")

    def run(key, *settings):
        rows = [{"prompt": f"Rate film {n}.", "answer": key} for n in range(12)]
        Path("tasks.json").write_text(json.dumps(rows))
        data = ["data.path=tasks.json", "data.split=[0,0,12]", "data.near_copies=false"]
        model = ["model=openai", f"model.base_url={server.url}", "model.name=worker"]
        before = len(server.requests)
        done = beatblind("gate", "directive=new.md", "judge=numeric", *data, *model, *settings)
        return done, len(server.requests) - before

    with ScriptedServer(lambda body: RATING) as server:
        yield run


@pytest.mark.parametrize(("key", "changed"), [(5, "such as 1 for"), (3, "such as a vote of '5'")])
def test_an_open_look_does_not_go_on_from_other_rules(gate, monkeypatch, key, changed):
    with as_the_last_release(monkeypatch):
        gate(key, "out=run")
    journal = Path("run/journal.jsonl")
    lines = journal.read_text().splitlines(keepends=True)
    rollouts = [at for at, line in enumerate(lines) if line.startswith('{"Rollout"')]
    journal.write_text("".join(lines[: rollouts[5]]))
    for verdict in Path("promoted/_ledger").rglob("verdict-*.json"):
        verdict.unlink()
    done, calls = gate(key, "out=run")
    assert (done.returncode, calls) == (2, 0) and changed in done.stderr

    gate(key, "out=again")
    look = json.loads(Path("again/result.json").read_text())["gate"]
    assert (look["look"], look["score"]) == (1, 0)


def test_a_finished_run_repeats_as_it_was(gate, monkeypatch):
    with as_the_last_release(monkeypatch):
        gate(5, "out=run")
    done, calls = gate(5, "out=run")
    assert (done.returncode, calls) == (0, 0)
    assert json.loads(Path("run/result.json").read_text())["gate"]["score"] == 1


def test_a_sweep_does_not_rank_new_jobs_against_those_read_by_other_rules(mlruns, monkeypatch):
    rows = [{"prompt": f"Rate film {n}.", "answer": 5} for n in range(12)]
    Path("tasks.json").write_text(json.dumps(rows))
    with ScriptedServer(lambda body: RATING) as server, without_tracking():
        sweep = [
            *("optimize", "-m", "judge=numeric", "gate.enabled=false", "out=sweep"),
            *("data.path=tasks.json", "data.split=[4,4,4]", "data.near_copies=false"),
            *("model=openai", f"model.base_url={server.url}", "model.name=worker"),
            "search.max_calls=40",
        ]
        with as_the_last_release(monkeypatch):
            assert beatblind(*sweep, "seed=0,1").returncode == 0
        calls = len(server.requests)
        assert beatblind(*sweep, "seed=0,1").returncode == 0
        extended = beatblind(*sweep, "seed=0,1,2")
        assert len(server.requests) == calls
    assert extended.returncode == 2 and "read by other rules" in extended.stderr

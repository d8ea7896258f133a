"""`beatblind bench` against the planted endpoint, and `beatblind replay` on what it leaves."""

import json
from pathlib import Path

import pytest

from directives.directive import Directive
from directives.store import Store
from optimize.state.journal import read_record
from optimize.views.mlflow.store import open_client
from tests.support.command import beatblind
from tests.support.planted import overrides, planted, serving
from tests.support.planted_endpoint import SEED_DIRECTIVE
from tests.support.scripted import ScriptedServer, error

RULES = " ".join(f"RULE-{kind}" for kind in range(8))
SPLIT = (20, 20, 10)
# It passes replies whose code is even, which says nothing of whether they are right.
CHECK = ("check=regex", "check.pattern='[02468]$'")
STRATEGY = """
async def second_look(run):
    first = await run.shot()
    await run.shot(after=first, steer="{steer}")
"""

pytestmark = pytest.mark.usefixtures("mlruns")


@pytest.fixture
def endpoint():
    """The rules make every reply right, and a myth every reply wrong.

    With neither, one in seven is right.
    """
    return planted(ease=-2.0, gain=12.0, harm=12.0)


@pytest.fixture
def bench(endpoint):
    with serving(endpoint) as url:
        Path("good.md").write_text(RULES)
        shared = [*overrides(endpoint, url, SPLIT), "analyst.name=analyst"]
        yield lambda *more: beatblind("bench", *shared, *more)


def rows(path="run1/bench.json"):
    return {row["label"]: row for row in json.loads(Path(path).read_text())["rows"]}


def test_the_default_bench_compares_every_strategy_and_leaves_the_test_sealed(bench, endpoint):
    result = bench(*CHECK, "k=3", "bench.tasks=24")
    assert result.returncode == 0, result.stderr
    table = rows()
    assert list(table) == [
        *("blind", "selector@3", "diverse@3", "refine@3", "refine+analyst@3"),
        *("adaptive_refine@3", "sample_then_refine@3", "oracle@3"),
    ]
    assert all(f"\n{label} " in result.stdout for label in table)
    assert max(map(len, result.stdout.splitlines())) <= 100

    record = read_record(Path("run1"))
    shown = endpoint.tickets_shown["worker"]
    assert len(shown) == 24
    assert shown.isdisjoint(record.started.splits["test"])
    (used,) = Path("promoted/_ledger/router").iterdir()
    assert len(json.loads(used.read_text())["tasks"]) == 24
    assert endpoint.calls["analyst"] > 0 == endpoint.calls["reflector"]

    refined = [
        rollout
        for rollout in record.rollouts.values()
        if rollout.arm == record.candidates["refine@3"].arm
    ]
    assert table["refine@3"]["steered"] == pytest.approx(
        sum(len(rollout.work.shots) > 1 for rollout in refined) / 24
    )
    assert table["diverse@3"]["steered"] == 1
    for row in (row for row in table.values() if row["kind"] == "arm"):
        assert row["controls"]["vote@cost"]["cost_ratio"] == pytest.approx(1)
        assert row["controls"]["blind"]["score"] == pytest.approx(
            table["blind"]["score"]
        )  # one pool for all
        assert (
            row["q"]
            >= row["p"]
            >= max(control["lift"]["p"] for control in row["controls"].values())
        )


def test_a_planted_gain_wins_and_a_second_run_calls_nothing_and_logs_no_twin(bench, endpoint):
    Path("bad.md").write_text("MYTH-1")
    arms = "bench.directives=[good.md,bad.md,current.md]"
    first = bench(arms, "k=2")
    assert (rows()["good.md@2"]["wins"], rows()["bad.md@2"]["wins"]) == (True, False)
    assert "Steering never ran, so nothing was learned about it: current.md@2" in first.stdout
    calls, table = endpoint.calls.total(), rows()
    assert json.loads(Path("run1/bench.json").read_text())["spend"]["calls"] == calls

    Path("mlruns/replies.db").unlink()
    assert bench(arms, "k=2").returncode == 0
    assert (endpoint.calls.total(), rows()) == (calls, table)
    client = open_client()
    runs = {
        run.info.run_name: run
        for run in client.search_runs([client.get_experiment_by_name("router").experiment_id])
    }
    assert sorted(runs) == sorted(["bench k=2", *table])
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    assert runs["good.md@2"].data.metrics["q"] == pytest.approx(table["good.md@2"]["q"])
    assert runs["good.md@2"].data.params["text.system"] == RULES

    changed = bench("bench.directives=[good.md]", "k=2")
    assert changed.returncode == 2
    assert "holds another run" in changed.stderr


def test_a_users_strategy_and_a_promoted_directive_run_as_they_are_defined(bench):
    Path("mine.py").write_text(STRATEGY.format(steer=RULES))
    texts = {"system": SEED_DIRECTIVE, "refine": RULES}
    Store().promote(
        Directive(
            "old", texts, ("refine",), "refine", 3, "vote", "numeric", (), {"model": {"name": "v0"}}
        )
    )
    result = bench(
        "bench.strategies=[mine.py:second_look]",
        "bench.directives=promoted:old",
        "k=2",
        "bench.tasks=8",
    )
    record = read_record(Path("run1"))
    shots = {
        label: {
            len(rollout.work.shots)
            for rollout in record.rollouts.values()
            if rollout.arm == arm.arm
        }
        for label, arm in record.candidates.items()
    }
    assert shots == {"second_look@2": {2}, "old v1": {3}}
    assert "old v1 was promoted on v0" in result.stdout


def test_a_budget_is_kept_and_leaves_a_whole_table_that_more_budget_extends(bench, endpoint):
    arms = ("bench.directives=[good.md]", "k=2")
    result = bench(*arms, "budget.calls=125")
    assert (result.returncode, endpoint.calls.total()) == (0, 125)
    assert {row["n"] for row in rows().values()} == {20}
    assert "covers 20 of the 40 tasks" in " ".join(result.stdout.split())
    assert bench(*arms, "budget.calls=1000").returncode == 0
    assert {row["n"] for row in rows().values()} == {40}
    assert (
        endpoint.calls.total() == 40 * (2 + 3) + 2
    )  # the arm, the pool, and a probe for each process


def test_a_dry_run_calls_nothing_and_writes_nothing(bench, endpoint):
    before = set(Path().rglob("*"))
    result = bench("dry_run=true")
    assert (result.returncode, endpoint.calls.total(), set(Path().rglob("*"))) == (0, 0, before)
    assert "refine+analyst@4" in result.stdout
    assert "surface is not used" in bench("dry_run=true", "surface=skills").stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            ["bench.strategies=[refin]"],
            'bench.strategies: there is no "refin". Did you mean "refine"?',
        ),
        (["bench.strategies=[diverse+analyst]"], "never asks an analyst"),
        (["bench.strategy=refine"], "bench.strategy: there is no such key"),
        (["bench.directives=[missing.md]"], "missing.md"),
        (["bench.directives=[good.md,good.md]"], "two arms"),
        (["strategy=refine"], "bench.strategies"),
        (["directive=good.md"], "bench.directives"),
        (["bench.strategies=[refine]", "texts.analyst=good.md"], "no arm of this bench uses it"),
        (["k=1"], "has nothing to spend"),
        (["budget.calls=10"], "cannot pay"),
        (["budget.usd=1"], "price"),
    ],
)
def test_bad_input_is_refused_before_any_call(bench, endpoint, settings, message):
    result = bench(*settings)
    assert (result.returncode, endpoint.calls.total(), Path("run1").exists()) == (2, 0, False)
    assert message in result.stderr


def test_a_task_lost_by_one_arm_is_left_out_of_every_row(endpoint):
    def answer(body):
        text = json.dumps(body["messages"])
        return error(503, "down") if "RULE" in text and "T-00003" in text else "FINAL ANSWER: 1"

    Path("good.md").write_text(RULES)
    with ScriptedServer(answer) as server:
        settings = [*overrides(endpoint, server.url, (3, 3, 0)), "model.retries=0"]
        result = beatblind("bench", *settings, "bench.directives=[good.md,current.md]", "k=1")
    assert {row["n"] for row in rows().values()} == {5}
    assert rows()["good.md"]["controls"]["blind"]["with_losses"]["n"] == 6
    assert "Outages took 1 " in result.stdout


def test_an_exported_bench_replays_to_the_same_table_with_no_call(bench, endpoint):
    bench(*CHECK, "bench.strategies=[diverse,refine+analyst]", "k=3", "bench.tasks=24")
    calls, table = endpoint.calls.total(), rows()
    assert "ANSWER KEYS" in beatblind("replay", "run1", "export=corpus.jsonl").stdout
    for source, more in [
        ("run1", ()),
        ("corpus.jsonl", ()),
        ("corpus.jsonl", ("judge=numeric", *CHECK)),
    ]:
        result = beatblind("replay", source, "selector=check", "k=3", "out=again", *more)
        assert result.returncode == 0, result.stderr
        again = rows("again/replay.json")
        assert [again["check@3"][key] for key in ("score", "cost")] == [
            pytest.approx(table["selector@3"][key]) for key in ("score", "cost")
        ]
        for label in ("blind", "diverse@3", "refine+analyst@3", "oracle@3"):
            for key in ("score", "cost", "steered"):
                assert again[label][key] == pytest.approx(table[label][key])
    assert endpoint.calls.total() == calls

    for arm in ("diverse@3", "refine+analyst@3"):
        steered = beatblind("replay", "corpus.jsonl", f"corpus.pool={arm}")
        assert (steered.returncode, "not independent" in steered.stderr) == (2, True)


def test_an_outside_agent_is_benched_and_replayed_on_attempts():
    Path("agent.py").write_text("def agent(task, texts):\n    return 'FINAL ANSWER: 1'\n")
    Path("tasks.csv").write_text(
        "prompt,answer\n" + "".join(f"Task {n},{n % 2}\n" for n in range(12))
    )
    result = beatblind(
        "bench", "worker.function=agent.py:agent", "data.path=tasks.csv", "k=2", "out=run1"
    )
    assert result.returncode == 0, result.stderr
    assert "refine+analyst is left out" in result.stdout
    assert "By its length, a blind attempt costs" in result.stdout
    assert beatblind("replay", "run1", "out=again").returncode == 0
    assert rows("again/replay.json")["refine@2"] == rows()["refine@2"]
    Path("agent.py").write_text("def agent(task, texts):\n    return 'FINAL ANSWER: 0'\n")
    assert "worker has changed" in beatblind("replay", "run1").stderr

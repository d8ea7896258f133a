"""The real command, over HTTP, with a real MLflow store."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

import directives
from optimize.views.mlflow.store import open_client
from tests.support.command import BEATBLIND, beatblind, installed
from tests.support.embedded import small_model
from tests.support.planted import EASY, overrides, planted, serving
from tests.support.planted_endpoint import SEED_DIRECTIVE
from tests.support.scripted import ScriptedServer

RULES = "PLAYBOOK " + " ".join(f"RULE-{kind}" for kind in range(8))


def result(out="run1"):
    return json.loads(Path(out, "result.json").read_text())


def assert_spend_equals_stats(spend, endpoint):
    assert (spend["calls"], spend["tokens"]) == (endpoint.calls.total(), endpoint.tokens.total())
    assert {role: usage["calls"] for role, usage in spend["by_role"].items()} == endpoint.calls


def test_the_installed_command_evolves_tracks_gates_and_promotes():
    endpoint = planted(**EASY)
    with serving(endpoint) as url:
        arguments = overrides(endpoint, url)
        done = installed("optimize", *arguments, "gate.require=true")
        assert done.returncode == 0, done.stderr
        first, calls = result(), endpoint.calls.total()
        assert beatblind("optimize", *arguments).returncode == 0
        assert (result(), endpoint.calls.total()) == (first, calls)
        assert beatblind("optimize", *arguments, "out=elsewhere").returncode == 0
        assert (result("elsewhere")["gate"], endpoint.calls.total()) == (first["gate"], calls)

    loaded = directives.load("router")
    assert (first["format"], first["verdict"], first["gate"]["look"], loaded.version) == (
        1,
        "promoted",
        1,
        1,
    )
    assert (
        loaded.text == first["best"]["texts"]["system"] == Path("run1/best/system.md").read_text()
    )
    assert Path("run1/best/VERDICT.txt").read_text().startswith("promoted")
    assert endpoint.world.truth(loaded.text) > endpoint.world.truth(SEED_DIRECTIVE) + 0.2
    assert_spend_equals_stats(first["spend"], endpoint)
    assert first["spend"]["usd"] is None
    assert {f"T-{number}" for number in endpoint.tickets_shown["reflector"]} <= set(
        first["splits"]["train"]
    )
    assert {path.name for path in Path().iterdir()} == {
        *("tickets.jsonl", "current.md", "run1", "elsewhere", "mlruns", "promoted")
    }

    for words in (
        "would usually be proven",
        "Verdict: promoted",
        "one attempt",
        f"-{SEED_DIRECTIVE}",
        'load("router").text',
    ):
        assert words in done.stdout
    assert "New leader" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr

    client = open_client()
    parent = client.get_run(first["mlflow_run_id"])
    children = client.search_runs(
        [parent.info.experiment_id], f"tags.`mlflow.parentRunId` = '{parent.info.run_id}'"
    )
    logged = {
        child.data.tags["beatblind.candidate"]: child.data.metrics["heldout_score"]
        for child in children
    }
    assert logged == {
        candidate["id"]: candidate["heldout"]["score"] for candidate in first["candidates"]
    }
    assert loaded.evidence["mlflow_run_id"] == parent.info.run_id


@pytest.mark.usefixtures("mlruns")
def test_a_faulty_endpoint_costs_nothing_extra_and_no_outage_is_a_wrong_answer(monkeypatch):
    monkeypatch.setattr("evaluators.models.gateway.FIRST_BACKOFF", 0.002)
    endpoint = planted(
        faults=0.3, ease=30
    )  # every answer is right, so any score below 1 is an outage that was scored
    Path("new.md").write_text("PLAYBOOK: other.")
    with serving(endpoint) as url:
        done = beatblind(
            "gate", *overrides(endpoint, url, (0, 0, 80)), "directive=new.md", "gate.require=true"
        )
    gate = result()["gate"]
    assert (done.returncode, result()["verdict"]) == (3, "not_proven")
    assert endpoint.faults_sent > 30
    assert {gate["score"], *(control["score"] for control in gate["controls"].values())} == {1}
    assert_spend_equals_stats(result()["spend"], endpoint)


@pytest.mark.usefixtures("mlruns")
def test_a_small_csv_with_a_dollar_cap_needs_no_other_setting_and_is_told_its_power_first():
    endpoint = planted(**EASY)
    rows = [endpoint.world.task(number) for number in range(180)]
    Path("tickets.csv").write_text(
        "prompt,answer\n" + "".join(f"{row['prompt']},{row['answer']}\n" for row in rows)
    )
    with serving(endpoint) as url:
        model = [
            f"model.base_url={url}",
            "model.name=worker",
            "model.price=[100,300]",
            "model.max_tokens=50",
        ]
        reflector = [
            "reflector.name=reflector",
            "reflector.price=[100,300]",
            "reflector.max_tokens=100",
        ]
        done = beatblind(
            "optimize",
            "data.path=tickets.csv",
            "judge=numeric",
            "budget.usd=10",
            *model,
            *reflector,
        )
    (out,) = Path("runs").iterdir()
    assert done.returncode == 0, done.stderr
    assert re.search(r"a gain of (9|1[0-6]) points", done.stdout.splitlines()[2])
    assert [len(ids) for ids in result(out)["splits"].values()] == [45, 45, 90]
    assert result(out)["verdict"] in ("promoted", "not_proven")
    assert 0 < result(out)["spend"]["usd"] <= 10


def test_a_dry_run_itemizes_and_touches_nothing():
    with ScriptedServer([]) as server:
        done = beatblind("optimize", *overrides(planted(), server.url), "dry_run=true")
    assert done.returncode == 0
    assert {"search", "controls", "gate", "total"} <= {
        line.split()[0] for line in done.stdout.splitlines()
    }
    assert {path.name for path in Path().iterdir()} == {"tickets.jsonl", "current.md"}


@pytest.mark.usefixtures("mlruns")
def test_a_terminal_gets_a_live_display_and_no_control_code_from_a_text():
    endpoint = planted(latency=0.05)
    Path("new.md").write_text(f"{RULES} [red]markup[/red] \x1b]0;title\x07")
    screen, terminal = pty.openpty()
    with serving(endpoint) as url:
        command = [
            BEATBLIND,
            "gate",
            *overrides(endpoint, url, (0, 0, 60)),
            "directive=new.md",
            "concurrency=8",
        ]
        process = subprocess.Popen(
            command, stdout=terminal, stderr=terminal, env={**os.environ, "TERM": "xterm"}
        )
        os.close(terminal)
        shown = b""
        with (
            os.fdopen(screen, "rb", buffering=0) as reader,
            pytest.raises(OSError),
        ):  # a terminal ends with an error
            while chunk := reader.read(4096):
                shown += chunk
    assert process.wait() == 0
    assert b"gate: " in shown
    assert b"[red]markup[/red] \\x1b]0;title\\x07" in shown


@pytest.mark.usefixtures("mlruns")
def test_a_key_is_sent_and_stored_nowhere(monkeypatch):
    key = "sk-test-0123456789abcdefghij"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    Path("new.md").write_text(RULES)
    with ScriptedServer(lambda body: f"You sent {key}. FINAL ANSWER: 1") as server:
        done = beatblind("gate", *overrides(planted(), server.url, (0, 0, 10)), "directive=new.md")
    assert done.returncode == 0
    assert {request.headers["Authorization"] for request in server.requests} == {f"Bearer {key}"}
    assert key not in done.stdout + done.stderr
    assert not [
        path for path in Path().rglob("*") if path.is_file() and key.encode() in path.read_bytes()
    ]


def test_a_failing_view_cannot_fail_a_run():
    endpoint = planted()
    Path("new.md").write_text(RULES)
    Path("mlruns").mkdir()
    Path("mlruns/mlflow.db").write_text("this is no database " * 100)
    with serving(endpoint) as url:
        done = beatblind("gate", *overrides(endpoint, url, (0, 0, 100)), "directive=new.md")
    assert (done.returncode, result()["verdict"], result()["mlflow_run_id"]) == (
        0,
        "promoted",
        None,
    )
    assert "MLflow" in done.stderr


@pytest.mark.usefixtures("mlruns")
def test_the_demo_runs_on_a_real_embedded_model():
    small = [
        f"model.name={small_model()}",
        "data.split=[3,3,6]",
        "search.max_calls=24",
        "reflector.max_tokens=24",
    ]
    done = installed("optimize", *small, "search.batch=1", "search.failures=1", "out=run1")
    assert done.returncode == 0, done.stderr
    assert f"Verdict: {result()['verdict']}" in done.stdout
    assert "reflects poorly" in done.stdout
    assert result()["spend"]["tokens"] > 50 * result()["spend"]["calls"] > 0
    assert result()["candidates"][0]["heldout"]["n"] == 3


@pytest.mark.parametrize(
    ("settings", "job"),
    [
        ([], "shop: surface=refine_examples strategy=restart k=2 "),
        (
            ["seed=1", "reflector=ollama", "reflector.name=big"],
            "shop: surface=refine+refine_examples ",
        ),
        (["model=ollama", "model.name=big"], "shop: surface=refine+refine_examples "),
        (["preset=shop"], "shop: surface=refine_examples "),
        (["preset=meetings"], "meetings: surface=examples "),
        (
            ["preset=meetings", "model=ollama", "model.name=big"],
            "meetings: surface=system+examples ",
        ),
        (["data=demo"], "demo: surface=system "),
        (["surface=lenses"], "demo: surface=lenses "),
    ],
)
def test_the_default_job_is_for_a_command_that_describes_none(settings, job):
    done = beatblind("optimize", *settings, "dry_run=true")
    assert done.stdout.startswith(job), done.stderr


@pytest.mark.parametrize(
    "code",
    [
        "import directives; directives.load",
        "from optimize.cli.main import main; main(['optimize', '--help'])",
    ],
)
def test_loading_and_help_import_nothing_heavy(code):
    heavy = {"numpy", "pydantic", "yaml", "mlflow", "hydra", "httpx", "rich", "filelock", "asyncio"}
    check = f"{code}; import sys; sys.exit(' '.join({heavy} & set(sys.modules)) or 0)"
    done = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")

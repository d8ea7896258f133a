"""Real commands, after which every stored and printed byte is searched for the key."""

import json
import shutil
from pathlib import Path

import pytest

import directives
import evaluators
import optimize
from directives.errors import InputError
from optimize.views.exports import as_json
from tests.support.command import beatblind
from tests.support.planted import EASY, overrides, planted, serving, settings
from tests.support.scripted import ScriptedServer, error

SECRET = "Zq81mNv7Lw0Ty5Rb"
GOOD = "PLAYBOOK: RULE-0"
SAMPLES = Path(__file__).parents[2] / "fixtures" / "formats" / "1-4c44a1d"


def files_with_the_key():
    files = (path for path in Path().rglob("*") if path.is_file())
    return {path for path in files if SECRET.encode() in path.read_bytes() + bytes(path)}


def run_unseen(*arguments):
    done = beatblind(*arguments)
    assert SECRET not in done.stdout + done.stderr
    return done


@pytest.mark.parametrize(
    "command",
    [
        "optimize model.params.api_key=KEY",
        "optimize --cfg model.params.api_key=KEY",
        "optimize model.params={api_key:KEY}",
        "optimize model.params.api_key=KEY ~model.params.api_key",
        "optimize model.params.api_key=${oc.env:UNREMARKABLE}",
        "optimize model.base_url='URL?api-key=KEY'",
        "optimize model.base_url=URL?api-key=KEY",
        "optimize model.base_url=http://me:KEY@127.0.0.1:1/v1",
        "optimize reflector.params.extra_headers.Authorization=KEY",
        "optimize analyst.params.api_key=KEY",
        "optimize judge.model.params.api_key=KEY",
        "optimize gate.goal=cheaper baseline.params.api_key=KEY",
        "optimize worker.command=[true,--api-key,KEY]",
        "optimize reflector.command=[true,--token,KEY]",
        "optimize -m model.params.api_key=KEY,other-KEY",
        "optimize -m seed=1,2 model.params.api_key=${oc.env:UNREMARKABLE}",
        "optimize --config-dir=mine preset=keyed",
        "gate directive=current.md model.params.api_key=KEY",
        "audit directive=current.md model.params.api_key=KEY",
        "bench model.params.api_key=KEY",
        "study freeze directive=current.md model.params.api_key=KEY",
    ],
)
def test_a_typed_credential_stops_the_command_before_anything_is_stored(monkeypatch, command):
    monkeypatch.setenv("UNREMARKABLE", SECRET)
    preset = Path("mine/preset/keyed.yaml")
    preset.parent.mkdir(parents=True)
    preset.write_text(f"# @package _global_\nmodel: {{params: {{api_key: {SECRET}}}}}\n")
    with ScriptedServer([]) as server:
        words = command.replace("KEY", SECRET).replace("URL", server.url).split()
        at = 1 + (words[0] == "study")
        usual = overrides(planted(), server.url, (8, 8, 20))
        done = run_unseen(*words[:at], *usual, *words[at:])
    assert done.returncode == 2
    assert "holds a credential" in done.stderr
    assert files_with_the_key() == {preset}


def test_a_credential_is_refused_from_python_and_in_azures_address(monkeypatch):
    with pytest.raises(InputError, match=r"model\.params\.api_key=env:MY_KEY"):
        optimize.run(**settings(planted(), model={"params": {"api_key": SECRET}}))
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"http://127.0.0.1:1/v1?api-key={SECRET}")
    done = run_unseen("optimize", "--cfg", "model=azure", "model.name=m")
    assert "model.base_url holds a credential" in done.stderr


@pytest.mark.usefixtures("mlruns")
def test_a_named_variable_is_sent_and_stored_nowhere(monkeypatch):
    monkeypatch.setenv("GATEWAY", SECRET)
    Path("new.md").write_text(GOOD)
    endpoint = planted(**EASY)
    with ScriptedServer(endpoint._complete) as server:
        arguments = [
            *overrides(endpoint, f"'{server.url}?api-key=env:GATEWAY'", (0, 0, 40)),
            *("directive=new.md", "model.params.auth.header='Bearer env:GATEWAY'"),
        ]
        done = run_unseen("gate", *arguments)
        assert Path("promoted/router/v1").is_dir(), done.stdout + done.stderr
        evaluators.run("router", endpoint.world.task(0)["prompt"] + " env:GATEWAY")
    assert {request.path.partition("?")[2] for request in server.requests} == {f"api-key={SECRET}"}
    assert {request.body["auth"]["header"] for request in server.requests} == {f"Bearer {SECRET}"}
    assert SECRET not in json.dumps(server.requests[-1].body["messages"])
    assert files_with_the_key() == set()


def test_a_named_variable_reaches_a_function_and_no_error_message(monkeypatch):
    monkeypatch.setenv("GATEWAY", SECRET)
    Path("client.py").write_text(
        "def complete(messages, api_key, **settings):\n    raise ValueError(api_key[::-1], api_key)"
    )
    model = ("model.function=client.py:complete", "model.params.api_key=env:GATEWAY")
    done = run_unseen("probe", *model)
    assert SECRET[::-1] in done.stdout + done.stderr
    with ScriptedServer(lambda body: error(401, f"{SECRET} is wrong")) as server:
        url = f"model.base_url='{server.url}?key=env:GATEWAY'"
        assert "GATEWAY holds a valid key" in run_unseen("probe", "model.name=m", url).stdout
    monkeypatch.delenv("GATEWAY")
    done = run_unseen("probe", *model)
    assert "export GATEWAY=" in done.stdout + done.stderr


@pytest.mark.usefixtures("mlruns")
def test_a_key_in_stored_format_1_is_not_copied_on():
    """The samples get the key wherever they hold `model.params.api_key`."""
    shutil.copytree(SAMPLES, Path(), dirs_exist_ok=True, ignore=shutil.ignore_patterns("mlruns"))
    for path in [*Path("promoted").rglob("*.json"), Path("gate/journal.jsonl")]:
        keyed = f'params": {{"api_key": "{SECRET}"}}'
        text = path.read_text().replace('params": {}', keyed).replace('params":{}', keyed)
        path.write_text(text)
    stored = files_with_the_key()
    assert {Path("promoted/given/v1/directive.json"), Path("gate/journal.jsonl")} <= stored

    assert run_unseen("report", "gate").returncode == 0
    assert run_unseen("promoted", "show", "given").returncode == 0
    assert '"api_key": "[key]"' in as_json(directives.load("given"))
    Path("new.md").write_text(GOOD + "\nBe brief.")
    endpoint = planted(**EASY)
    with serving(endpoint) as url:
        arguments = [*overrides(endpoint, url, (0, 0, 40)), "name=given"]
        run_unseen("gate", *arguments, "directive=new.md")
        run_unseen("audit", *arguments, "out=audited")
    looks = Path("promoted/_ledger/given").glob("look-*.json")
    assert any('"api_key": "[key]"' in look.read_text() for look in looks)
    assert files_with_the_key() <= stored

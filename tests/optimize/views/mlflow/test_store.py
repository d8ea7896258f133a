import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import directives
from directives import Directive, InputError
from directives.store import Store
from optimize.views.mlflow.registration import register
from optimize.views.mlflow.store import open_client, open_experiment


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_artifacts_follow_a_project_to_its_new_folder(move, empty_store, tmp_path, monkeypatch):
    old, new = tmp_path / "old 100%", tmp_path / "new"
    (old / "mlruns").mkdir(parents=True)
    shutil.copy(empty_store, old / "mlruns/mlflow.db")
    monkeypatch.chdir(old)
    client, experiment = open_experiment("router")
    earlier = client.create_run(experiment).info.run_id
    client.log_text(earlier, "before", "before.txt")
    theirs = client.create_experiment("theirs", (tmp_path / "artifacts/theirs").as_uri())
    move(old, new)
    monkeypatch.chdir(new)
    client, experiment = open_experiment("router")
    later = client.create_run(experiment).info.run_id
    client.log_text(later, "after", "after.txt")
    assert list(tmp_path.rglob("after.txt")) == [
        new / "mlruns/artifacts/router" / later / "artifacts/after.txt"
    ]
    assert (
        client.get_run(earlier).info.artifact_uri
        == (new / "mlruns/artifacts/router" / earlier / "artifacts").as_uri()
    )
    assert (
        client.get_experiment(theirs).artifact_location == (tmp_path / "artifacts/theirs").as_uri()
    )


@pytest.mark.usefixtures("mlruns")
def test_the_users_experiment_is_used_and_a_path_as_its_name_stays_inside_the_store(monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Shared/routing")
    client, experiment_id = open_experiment("router")
    experiment = client.get_experiment(experiment_id)
    assert experiment.name == "/Shared/routing"
    assert (
        experiment.artifact_location == Path("mlruns/artifacts/Shared-routing").absolute().as_uri()
    )


class UnityCatalog(BaseHTTPRequestHandler):
    """The routes and fields of MLflow's unity_catalog_prompt_service.proto, for one schema."""

    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        name, _, rest = (
            self.path.partition("?")[0]
            .partition("/unity-catalog/prompts")[2]
            .strip("/")
            .partition("/")
        )
        prompts, aliases, found = self.server.prompts, self.server.aliases, None
        if not name and body.get("name", "").startswith("main.prompts."):
            prompts[body["name"]], found = [], {"name": body["name"]}
        elif name in prompts:
            versions = prompts[name]
            if rest == "versions":
                versions.append(
                    found := {**body["prompt_version"], "version": str(len(versions) + 1)}
                )
            elif rest.startswith("aliases/"):
                aliases[body["alias"]], found = body["version"], {}
            elif wanted := re.fullmatch(r"versions/(?:by-alias/(\w+)|(\d+))", rest):
                number = aliases.get(wanted[1], wanted[2])
                found = next(
                    (version for version in versions if version["version"] == number), None
                )
            else:
                found = {"prompt_versions": versions} if rest else {"name": name}
        self.send_response(404 if found is None else 200)
        self.end_headers()
        self.wfile.write(
            json.dumps(
                {"error_code": "RESOURCE_DOES_NOT_EXIST"} if found is None else found
            ).encode()
        )

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


def test_on_databricks_a_prompt_goes_to_unity_catalog_under_its_schema(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), UnityCatalog) as server:
        server.prompts, server.aliases = {}, {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DATABRICKS_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DATABRICKS_TOKEN", "unused")
        monkeypatch.setenv("MLFLOW_ENABLE_DB_SDK", "false")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
        promoted = Store().promote(Directive("router", {"system": "gated"}))
        try:
            with pytest.raises(InputError, match="Set MLFLOW_EXPERIMENT_NAME"):
                open_experiment("router")
            with pytest.raises(InputError, match="Set BEATBLIND_PROMPT_PREFIX"):
                register(Store(), "router")
            monkeypatch.setenv("BEATBLIND_PROMPT_PREFIX", "main.prompts.")
            assert (register(Store(), "router"), register(Store(), "router")) == (1, 1)
            assert directives.load("prompts:/main.prompts.router@promoted") == promoted
            with pytest.raises(InputError, match=r'no prompt named "main\.prompts\.other"'):
                directives.load("prompts:/main.prompts.other")
            assert open_client().get_prompt_version("main.prompts.router", 1).template == "gated"
        finally:
            server.shutdown()

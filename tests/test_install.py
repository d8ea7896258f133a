"""The main job, run outside the checkout from what a user would install."""

import json
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from directives import Directive
from directives.files import Document
from directives.store import Store
from tests.support.planted import EASY, overrides, planted, serving

PROJECT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """A repository of the files that git tracks or would track, so that an ignored file
    cannot hide a gap.
    """
    folder = tmp_path / "repository"
    for name in run(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=PROJECT
    ).split("\0"):
        if (PROJECT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, folder / name)
    identity = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run("git", *command, cwd=folder)
    return folder


def assert_it_serves_with_no_dependency():
    skill = Document(
        "refunds", "Use when: it's asked 😀", "Pay.", "license: MIT\n"
    ).with_front_matter()
    texts = {
        "system": "Route.",
        "skills/refunds": skill,
        "template": "Q: {{prompt}}",
        "lenses/one": "Think.",
    }
    light = Store().promote(
        Directive("light", texts | {"examples": '{"user": "Hi", "assistant": "0"}'})
    )
    script = (
        "import directives, json; print(json.dumps(directives.load('light').messages('Hello')))"
    )
    assert json.loads(run("env/bin/python", "-c", script)) == light.messages("Hello")
    assert (
        subprocess.run(["env/bin/python", "-c", "import yaml"], capture_output=True).returncode == 1
    )


@pytest.mark.usefixtures("mlruns")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_from_an_installed_package(source, repository, tmp_path):
    pip = [sys.executable, "-m", "pip"]
    target = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", repository)
        (target,) = Path("dist").glob("*.whl")
    venv.create("env")
    run(*pip, "--python", "env/bin/python", "install", "--no-deps", "--no-compile", target)
    shutil.rmtree(repository)
    assert_it_serves_with_no_dependency()
    # The dependencies are borrowed. A folder named in a .pth file does not bring the editable
    # install along.
    (packages,) = Path("env/lib").glob("*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    where = run(
        "env/bin/python", "-c", "import optimize.conf, directives; print(optimize.conf, directives)"
    )
    assert where.count(str(tmp_path / "env")) == 2

    endpoint = planted(**EASY)
    with serving(endpoint) as url:
        printed = run(
            "env/bin/beatblind",
            "optimize",
            *overrides(endpoint, url),
            "seeds=starter:system/format",
        )
    result = json.loads(Path("run1/result.json").read_text())
    assert "starter:system/format" in [
        candidate.get("source") for candidate in result["candidates"]
    ]
    assert ("Verdict: promoted" in printed, Path("run1/report.html").exists()) == (True, True)
    assert "RULE" in run(
        "env/bin/python", "-c", "import directives; print(directives.load('router').text)"
    )

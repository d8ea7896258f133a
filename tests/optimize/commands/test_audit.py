import json
from dataclasses import replace
from pathlib import Path

import pytest

import directives
import optimize
from directives.examples import WorkedExample, write_examples
from directives.store import Store
from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.planted import overrides, planted, serving, settings
from tests.support.planted_endpoint import SEED_DIRECTIVE

GOOD = f"{SEED_DIRECTIVE} RULE-0"
SPLIT = (20, 20, 30)


@pytest.fixture
def team():
    """Yields the endpoint, and a function that audits.

    GOOD is promoted: it scores 1, and the base 0.
    """
    endpoint = planted(kinds=1, ease=-12, gain=24)
    with serving(endpoint) as url, without_tracking():
        common = [
            argument
            for argument in overrides(endpoint, url, SPLIT)
            if not argument.startswith(("out", "seeds", "search"))
        ]
        Path("good.md").write_text(GOOD)
        assert beatblind("gate", *common, "directive=good.md").returncode == 0
        endpoint.tickets_shown.clear()

        def audit(*more, text=None):
            if text is not None:
                Path("new.md").write_text(text)
            keys = {argument.partition("=")[0] for argument in more}
            kept = [argument for argument in common if argument.partition("=")[0] not in keys]
            done = beatblind(
                "audit", *kept, "out=audit", *more, *["directive=new.md"] * (text is not None)
            )
            return done.returncode, json.loads(
                Path("audit/audit.json").read_text()
            ) if done.returncode != 2 else done.stderr

        audit.url = url
        yield endpoint, audit


def sealed_shown(endpoint):
    (result,) = Path("runs").glob("router-*/result.json")
    return {f"T-{number}" for number in endpoint.tickets_shown["worker"]} & set(
        json.loads(result.read_text())["splits"]["test"]
    )


def stored():
    return {
        path: path.read_bytes()
        for path in Path("promoted").rglob("*")
        if path.is_file() and "used-" not in path.name
    }


def test_a_pull_request_fails_only_for_a_regression_and_changes_nothing(team):
    (endpoint, audit), before = team, stored()
    calls = endpoint.calls.total()
    status, unchanged = audit(text=GOOD)
    assert (status, unchanged["outcome"], endpoint.calls.total()) == (0, "no_worse", calls)
    status, harmless = audit(text=f"{GOOD} Please.")
    assert (status, harmless["outcome"]) == (0, "unclear")  # 40 tasks are too few for the margin
    status, regression = audit(text="PLAYBOOK: ```\n<b>be brief</b>")
    assert (status, regression["outcome"], regression["figures"]["n"]) == (3, "worse", 40)
    comment = Path("audit/summary.md").read_text()
    assert comment.startswith("### router: worse") and "\n````diff\n" in comment
    assert (stored(), sealed_shown(endpoint)) == (before, set())


def test_one_file_replaces_one_text_and_the_others_stay(team):
    _, audit = team
    examples = write_examples([WorkedExample("Hello?", "Hello.")])
    Store().promote(
        replace(
            directives.load("router"),
            texts={"system": GOOD, "examples": examples},
            surfaces=("system", "examples"),
        )
    )
    assert "unchanged" in audit(text=GOOD)[1]["reason"]
    assert beatblind("report", "audit").returncode == 2


def test_no_setting_gives_a_new_text_a_free_look(team):
    endpoint, audit = team
    audit("data.split=[70,0,0]", text="Another.")
    Path("other.md").write_text("Another.")
    _, disguised = audit("base=other.md")
    assert (
        "base is not known to be the prompt that v1 was measured against" in disguised["notes"][0]
    )
    assert "as it was promoted" in audit("k=3")[1]
    assert not sealed_shown(endpoint)


def test_tasks_given_outright_can_never_be_test_tasks(team):
    endpoint, audit = team
    Path("fresh.jsonl").write_text(
        "".join(json.dumps(endpoint.world.task(at)) + "\n" for at in range(500, 520))
    )
    _, figures = audit("data.path=fresh.jsonl", "data.split=[1,0,0]", text="Another.")
    assert figures["figures"]["n"] == 20
    given = settings(endpoint, url=audit.url, directive="Another.", data={"test": "fresh.jsonl"})
    with pytest.raises(directives.InputError, match="20 more were used"):
        optimize.run(**given, quiet=True)


def test_the_promoted_version_is_measured_afresh_and_its_audits_are_listed(team):
    endpoint, audit = team
    assert audit()[1]["outcome"] == "better"
    endpoint.world = planted(kinds=1, ease=12, gain=0).world  # the model has changed under its name
    status, figures = audit()
    assert (status, figures["outcome"], figures["version"]) == (0, "unclear", 1)  # on 30 tasks
    assert figures["reason"].startswith("Its gain is no longer shown")
    status, wide = audit("gate.require=true", "gate.margin=0.2")
    assert (status, wide["outcome"]) == (3, "no_worse")
    assert beatblind("promoted", "show", "router").stdout.count("Audit of") == 3
    assert (Store().current("router"), len(list(Path("promoted").rglob("look-*")))) == (1, 1)


def test_from_python_it_leaves_the_registry_alone(mlruns):
    endpoint = planted(kinds=1, ease=-12, gain=24)
    with serving(endpoint) as url:
        common = settings(endpoint, SPLIT, url) | {"quiet": True}
        optimize.run(**common, directive=GOOD)
        registry = Path("mlruns/mlflow.db").read_bytes()
        result = optimize.audit(**common, directive="Be brief.")
    assert (result.outcome, result.passed, Path("mlruns/mlflow.db").read_bytes()) == (
        "worse",
        False,
        registry,
    )
    assert directives.load("prompts:/router@promoted").text == GOOD

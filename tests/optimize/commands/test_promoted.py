import json
from pathlib import Path

import pytest

from directives import Directive
from directives.files import read_document
from directives.store import Store
from optimize.cli.main import main
from tests.support.command import beatblind
from tests.support.planted import planted, simulate

AWKWARD = "=1+1 [bold]x[/bold] \x1b[2J\r\nnaïve  "


def promote(texts, surfaces=("system",), **settings):
    return Store().promote(Directive("router", texts, surfaces, **settings))


def test_list_and_show_give_the_evidence_of_a_real_gate():
    assert "Nothing is promoted" in beatblind("promoted").stdout
    result = simulate(planted(kinds=1, gain=6), directive={"text": "RULE-0"})
    lift = f"{min(control['lift'] for control in result.gate['controls'].values()):+.3f}"
    assert beatblind("promoted", "list").stdout.splitlines()[1].split()[:4] == [
        "router",
        "v1",
        "yes",
        lift,
    ]
    shown = beatblind("promoted", "show", "router", "v1").stdout
    assert all(part in shown for part in ("100 sealed tasks", "one attempt with", lift, "RULE-0"))


def test_diff_and_rollback():
    promote({"system": "one"})
    promote({"system": AWKWARD}, k=3)
    lines = beatblind("promoted", "diff", "router").stdout.splitlines()
    assert {"router v1 -> v2", "-one", "+=1+1 [bold]x[/bold] \\x1b[2J"} <= set(lines)
    assert any(line.startswith("+") and "k=3" in line for line in lines)
    assert beatblind("promoted", "rollback", "router").returncode == 0
    assert (Store().current("router"), Path("mlruns").exists()) == (1, False)
    assert beatblind("promoted", "rollback", "router", "2").returncode == 0
    assert Store().current("router") == 2


def test_text_and_json_are_exact_and_replace_nothing_unasked(capsysbinary):
    promote({"system": AWKWARD})
    assert (main(["promoted", "export", "router"]), capsysbinary.readouterr().out) == (
        0,
        AWKWARD.encode(),
    )
    Path("out.json").write_text("mine")
    export = ["promoted", "export", "router", "--format", "json", "--to", "out.json"]
    assert (beatblind(*export).returncode, Path("out.json").read_text()) == (2, "mine")
    assert beatblind(*export, "--force").returncode == 0
    assert json.loads(Path("out.json").read_text())["texts"] == {"system": AWKWARD}


def test_a_skill_stays_in_its_folder_whatever_its_front_matter_says():
    skill = "---\nname: ../../outside\ndescription: 'Refunds: when'\n---\n\nCheck the order."
    promote({"system": "Base.", "skills/Re_funds": skill}, ("skills",))
    beatblind("promoted", "export", "router", "--format", "skill", "--to", "a/b/c")
    beatblind(
        "promoted",
        "export",
        "router",
        "--format",
        "skill",
        "--key",
        "system",
        "--description",
        "x\n---\ny",
    )
    assert {path.as_posix(): vars(read_document(path)) for path in Path().rglob("SKILL.md")} == {
        "a/b/c/re-funds/SKILL.md": {
            "name": "re-funds",
            "description": "Refunds: when",
            "body": "Check the order.",
            "further": "",
        },
        "skills/router/SKILL.md": {
            "name": "router",
            "description": "x\n---\ny",
            "body": "Base.",
            "further": "",
        },
    }


def test_an_edited_file_is_one_plain_warning():
    promote({"system": "gated"})
    Path("promoted/router/v1/system.md").write_text("tweaked")
    (line,) = beatblind("promoted", "list", "router").stderr.splitlines()
    assert line.startswith("Warning: ") and "edited after its gate" in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("show ruoter", 'Did you mean "router"'),
        ("rollback router 5", "no version 5"),
        ("rollback router", "rollback router 0 --base FILE"),
        ("diff router", "no version before v1"),
        ("export ../router", "cannot be a name"),
        ("export router", "Give --key one of: lenses/a, lenses/b"),
        ("export router --key lenses/a --to out.CSV", "could run its text"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(arguments, message):
    promote({"lenses/a": "=A1", "lenses/b": "B"}, ("lenses",))
    done = beatblind("promoted", *arguments.split())
    assert (done.returncode, message in done.stderr, list(Path().iterdir())) == (
        2,
        True,
        [Path("promoted")],
    )

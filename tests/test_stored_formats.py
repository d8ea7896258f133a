"""What a release stored must open whole in every later one.

Each folder of samples stays as it was written.
"""

import json
import shutil
from pathlib import Path

import pytest

import directives
from tests.support.command import beatblind
from tests.support.format_samples import GOOD, without_tracking
from tests.support.planted import InProcess, planted

SAMPLES = sorted((Path(__file__).parent / "fixtures" / "formats").iterdir())


class NoCalls:
    def __init__(self, config):
        pass

    async def send(self, request):
        pytest.fail("a stored reply was bought again")

    async def close(self):
        pass


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name)
def commands(request, monkeypatch):
    shutil.copytree(request.param, Path(), dirs_exist_ok=True)
    monkeypatch.setattr("evaluators.models.http.HttpBackend", NoCalls)
    with without_tracking():
        yield read("commands.json")


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def assert_holds(new, old, place):
    """A later release may add keys, and may reword prose."""
    if isinstance(old, dict):
        for key in old.keys() - {"notes", "reason", "next_step"}:
            assert_holds(new[key], old[key], f"{place}.{key}")
    elif isinstance(old, list):
        for at, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{place}[{at}]")
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), place


def run(command):
    done = beatblind(*command)
    assert done.returncode == 0, done.stderr
    return done


def test_each_run_resumes_to_the_same_result_with_no_call_and_no_new_look(commands):
    ledger = sorted(Path("promoted").rglob("*.json"))
    for file, command in commands.items():
        stored = read(file)
        Path(file).unlink()
        run(command)
        assert_holds(read(file), stored, file)
    assert sorted(Path("promoted").rglob("*.json")) == ledger


@pytest.mark.filterwarnings("error")
def test_a_promoted_directive_loads_byte_for_byte(commands):
    directive = directives.load("given")
    assert (directive.text, directive.version, directive.evidence["look"]) == (GOOD, 1, 1)


def test_an_open_look_ends_under_its_own_rule_from_the_cache_alone(commands):
    stored = read("gate/result.json")["gate"]
    for folder in ("gate", "promoted/given"):
        shutil.rmtree(folder)
    (verdict,) = Path("promoted/_ledger/given").glob("verdict-*.json")
    verdict.unlink()
    run(commands["gate/result.json"])
    assert_holds(read("gate/result.json")["gate"], stored, "gate")


def test_an_audit_knows_the_base_of_a_released_version_on_another_model(commands):
    given = [
        argument
        for argument in commands["gate/result.json"][1:]
        if not argument.startswith(("directive=", "out=", "model.name="))
    ]
    assert "test (sealed)" in run(["audit", *given, "model.name=newer", "dry_run=true"]).stdout
    Path("other.md").write_text("Another text.")
    other = beatblind(
        "audit",
        *(argument for argument in given if not argument.startswith("base=")),
        "model.name=newer",
        "base=other.md",
        "dry_run=true",
    )
    assert "test (sealed)" not in other.stdout
    assert "base is not known to be the prompt" in other.stdout


def test_a_corpus_replays(commands):
    assert "oracle@2" in run(["replay", "corpus.jsonl"]).stdout


def test_a_study_opens_and_runs_again_from_the_cache_once_the_upgrade_is_on_record(commands):
    stored = read("study/result.json")
    assert f"Outcome: {stored['outcome']}" in run(["study", "show", "study"]).stdout
    assert "28 outputs" in run(["study", "review", "export", "study"]).stdout
    run(["study", "amend", "study", "reason=An upgrade."])
    run(["study", "run", "study"])
    again = read("study/result.json")
    assert again["amendments"][-1]["changes"] == ["code changed"]
    for key in ("pilot", "conditions"):
        assert [(row["score"], row["ci"]) for row in again[key]] == [
            (row["score"], row["ci"]) for row in stored[key]
        ]


@pytest.mark.parametrize(
    "folder",
    [folder for folder in SAMPLES if (folder / "cut_off.json").exists()],
    ids=lambda folder: folder.name,
)
def test_a_run_that_was_cut_off_goes_on_and_buys_only_what_it_lacks(folder, monkeypatch):
    shutil.copytree(folder, Path(), dirs_exist_ok=True)
    endpoint = planted(kinds=1, gain=12, ease=-5, noise=0, forget=0)
    monkeypatch.setattr(
        "evaluators.models.http.HttpBackend", lambda config: InProcess(endpoint, config.name)
    )
    for command in read("cut_off.json"):
        out = Path(command[-1].removeprefix("out="))
        journal, calls = (out / "journal.jsonl").read_text(encoding="utf-8"), endpoint.calls.total()
        with without_tracking():
            run(command)
        result = read(out / "result.json")
        assert (result["verdict"], result["gate"]["look"]) == ("promoted", 1)
        resumed = (out / "journal.jsonl").read_text(encoding="utf-8")
        assert resumed.startswith(journal)
        assert endpoint.calls.total() - calls == resumed.count('{"Answered"') - journal.count(
            '{"Answered"'
        )
        assert not bought(journal) & bought(resumed.removeprefix(journal))


def bought(journal):
    """The cache keys of the calls that were answered."""
    events = [json.loads(line) for line in journal.splitlines()]
    answered = {event["Answered"]["call"] for event in events if "Answered" in event}
    reserved = [event["Reserved"] for event in events if "Reserved" in event]
    return {call["key"] for call in reserved if call["call"] in answered and call["key"]}

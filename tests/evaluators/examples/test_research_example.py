import json
import re
from pathlib import Path

import pytest

from evaluators import Attempt
from evaluators.examples.research import documents, questions
from evaluators.measure.judging.checklist import read_checklist
from evaluators.workers.research.documents import read_documents
from optimize.state.journal import read_record
from tests.support.command import beatblind
from tests.support.scripted import ScriptedServer, completion


def test_each_question_can_be_answered_before_its_cutoff_and_tells_shallow_from_deep():
    archive = {
        document.name: document
        for document in read_documents("evaluators.examples.research:documents")
    }
    assert len({row["site"] for row in questions()}) == 60
    for row in questions():
        checklist, state = read_checklist(row["answer"]), {"read": row["sources"]}
        shallow, deep = (
            checklist.grade(Attempt(row[kind], state=state)).value for kind in ("shallow", "deep")
        )
        assert (0 < shallow < 0.3, deep) == (True, 1)
        for fact in checklist.facts:
            source = archive[fact.sources[0]]
            assert str(source.day) <= row["as_of"]
            assert fact in checklist.found(source.text)
            assert fact.evidence in source.text
            assert fact.evidence not in row["deep"]


def researcher(body):
    """Alone, it reads only the notice.

    Given notes, it follows the case's code to the reports and copies them out.
    """
    messages = body["messages"]
    if "tools" not in body:
        return "What is filed under the case's code?"
    notes = next(
        (
            message["content"]
            for message in messages
            if message["role"] == "assistant" and message["content"]
        ),
        "",
    )
    results = [message["content"] for message in messages if message["role"] == "tool"]
    if not results:
        code = re.search(r"K\d{4}", notes)
        site = re.search(r"down at (\w+)", json.dumps(messages))[1]
        calls = [("search", {"query": code[0] if code else site})]
    elif len(results) == 1:
        names = re.findall(r"^\[(\S+-(?:inspection|works|accounts)\S+)]", results[0], re.MULTILINE)
        calls = [
            ("read", {"name": name})
            for name in names or re.findall(r"\[(\S+-notice\S+)]", results[0])
        ]
    else:
        claims = [f"{text.splitlines()[-1]} {text.split()[0]}" for text in results[1:]]
        return "\n".join([notes, *claims, "Anything else is not known."])
    listed = [
        {
            "id": str(at),
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for at, (name, arguments) in enumerate(calls)
    ]
    return completion(None, tool_calls=listed, finish_reason="tool_calls")


def run(command, server, *more):
    model = ("model=openai", f"model.base_url={server.url}", "model.name=worker")
    return beatblind(command, "preset=research", *model, "out=run1", *more)


@pytest.mark.usefixtures("mlruns")
def test_bench_runs_the_four_drivers_on_a_folder_against_controls_of_equal_cost():
    Path("docs").mkdir()
    for name, text in documents().items():
        Path("docs", name).write_text(text)
    settings = ("worker.documents=docs", "k=2", "bench.tasks=4")
    with ScriptedServer(researcher) as server:
        result = run("bench", server, *settings)
        Path("docs/2031-01-01-new.md").write_text("More.")
        resumed = run("bench", server, *settings)
    assert result.returncode == 0, result.stderr
    figures = json.loads(Path("run1/bench.json").read_text())
    arms = {row["label"]: row for row in figures["rows"] if row["kind"] == "arm"}
    assert list(arms) == ["collect@2", "verify@2", "deepen@2", "brief@2"]
    assert figures["rows"][0]["score"] < 0.3
    assert [(row["score"], row["steered"]) for row in arms.values()] == [(1, 1)] * 4
    # Three calls for each attempt, one for the analyst's questions, and three for its brief.
    assert [row["cost"] / 15 for row in arms.values()] == [6, 6, 7, 9]
    assert [row["controls"]["random@k"]["k"] for row in arms.values()] == pytest.approx(
        [2, 2, 7 / 3, 3]
    )
    assert read_record(Path("run1")).accounts.spend.calls == len(server.requests)
    sent = json.dumps([request.body for request in server.requests])
    assert all(
        words in sent
        for words in ("not read yet", "only the claims that hold", "follow-up", "a brief for")
    )
    assert not any(
        secret in sent for secret in ("keywords\\", "the withdrawn cause", "The safeguard chosen")
    )
    assert (resumed.returncode, "worker" in resumed.stderr) == (2, True)


@pytest.mark.usefixtures("mlruns")
@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("bench", ("bench.strategies=[collect]", "bench.tasks=2")),
        ("gate", ("strategy=collect", "directive=new.md")),
    ],
)
def test_a_driver_that_never_got_a_second_round_is_named(command, settings):
    Path("new.md").write_text("Be thorough.")
    passing = (
        "worker.documents=null",
        "check=regex",
        "check.pattern=.",
        "k=2",
        "data.split=[2,2,20]",
    )
    with ScriptedServer(lambda body: "Done.") as server:
        result = run(command, server, *passing, *settings)
    assert "never got a second round" in " ".join(result.stdout.split()), result.stderr


def test_a_cutoff_that_is_hidden_or_cannot_be_read_is_named_before_any_call():
    rows = [
        row | {"as_of": "soon" if at == 5 else row["as_of"]} for at, row in enumerate(questions())
    ]
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with ScriptedServer([]) as server:
        result = run("optimize", server, "data.path=tasks.jsonl")
        hidden = run("optimize", server, "data.path=tasks.jsonl", "data.hidden=[as_of]")
    assert (hidden.returncode, "would have no cutoff" in hidden.stderr) == (2, True)
    assert result.returncode == 2
    assert re.search(r'tasks.jsonl, \w+ 6, column "as_of": "soon" is no date', result.stderr)

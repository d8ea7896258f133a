import pytest

from tests.support.command import beatblind
from tests.support.scripted import DROP, ScriptedServer, completion, error

KEY = "sk-test-0123456789abcdefghij"
CALL = completion(
    None, tool_calls=[{"id": "1", "function": {"name": "look_up_code", "arguments": "{}"}}]
)


def probe(server, *more):
    return beatblind("probe", f"model.base_url={server.url}", "model.name=worker", *more)


def statuses(result):
    """The word after each question: endpoint, key, model name and tool calling, for each model."""
    return [
        line[16:23].strip()
        for line in result.stdout.splitlines()
        if line[:2] == "  " and line[2] != " "
    ]


def test_each_distinct_model_gets_three_calls_and_nothing_is_read_or_written(tmp_path):
    with ScriptedServer(lambda body: CALL if "tools" in body else "ok") as server:
        result = probe(
            server, "reflector.name=big", "analyst.temperature=0", "data.path=missing.csv"
        )
    assert (result.returncode, statuses(result)) == (0, ["ok"] * 8)
    assert [sent.body["model"] for sent in server.requests] == ["worker"] * 3 + ["big"] * 3
    assert "model, analyst: worker" in result.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("answer", "expected", "remedy"),
    [
        (DROP, ["FAILED", "-", "-", "-"], "probe again"),
        (error(404, "no such route"), ["FAILED", "-", "-", "-"], "Check base_url"),
        (error(401, f"bad key {KEY}"), ["ok", "FAILED", "-", "-"], "MY_KEY holds a valid key"),
        (error(402, "pay up"), ["ok", "FAILED", "-", "-"], "Add credit"),
        (error(404, "The model worker does not exist"), ["ok", "ok", "FAILED", "-"], "Set name"),
    ],
)
def test_a_fault_is_put_to_its_question_with_a_remedy_after_one_call(
    monkeypatch, answer, expected, remedy
):
    monkeypatch.setenv("MY_KEY", KEY)
    with ScriptedServer([answer]) as server:
        result = probe(server, "model.api_key_env=MY_KEY")
    assert (result.returncode, statuses(result)) == (1, expected)
    assert remedy in " ".join(result.stdout.split())
    assert KEY not in result.stdout + result.stderr


@pytest.mark.parametrize("nonsense", ["pries mischie mischie mischie", "!!!!!!!!", "look book", ""])
def test_a_model_that_writes_nonsense_fails_the_probe(nonsense):
    with ScriptedServer(lambda body: nonsense) as server:
        result = probe(server)
    assert (result.returncode, statuses(result)[:4]) == (1, ["ok", "ok", "ok", "FAILED"])
    assert repr(nonsense) in " ".join(result.stdout.split())


def test_a_model_that_ignores_the_first_request_passes_if_it_answers_an_easy_question():
    with ScriptedServer(["How can I help?", "It is Paris.", "No tools."]) as server:
        result = probe(server)
    assert (result.returncode, statuses(result)) == (0, ["ok", "ok", "ok", "no"])


def test_an_endpoint_that_wants_a_key_says_where_to_put_it():
    with ScriptedServer([error(401, "who are you?")]) as server:
        result = probe(server)
    assert statuses(result) == ["ok", "FAILED", "-", "-"]
    assert "api_key_env" in result.stdout


@pytest.mark.parametrize("answer", ["I would rather not.", error(400, "tools are off")])
@pytest.mark.parametrize(
    ("settings", "status", "word"),
    [((), 0, "no"), (("probe.tools=true",), 1, "FAILED"), (("preset=ticket_desk",), 1, "FAILED")],
)
def test_tool_calling_fails_the_probe_only_where_it_is_needed(answer, settings, status, word):
    with ScriptedServer(["ok", answer]) as server:
        result = probe(server, *settings)
    assert (result.returncode, statuses(result)) == (status, ["ok", "ok", "ok", word])


def test_an_endpoint_that_refuses_the_second_turn_fails_tool_calling():
    with ScriptedServer(
        ["ok", CALL, error(400, "Function call is missing a thought_signature")]
    ) as server:
        result = probe(server, "probe.tools=true")
    assert (result.returncode, statuses(result)) == (1, ["ok", "ok", "ok", "FAILED"])
    assert [message["role"] for message in server.requests[2].body["messages"]] == [
        "user",
        "assistant",
        "tool",
    ]


def test_one_bad_model_fails_the_probe_and_the_others_are_still_tried():
    with ScriptedServer(
        lambda body: error(404, "unknown model") if body["model"] == "worker" else CALL
    ) as server:
        result = probe(server, "reflector.name=big")
    assert (result.returncode, statuses(result)) == (1, ["ok", "ok", "FAILED", "-", *["ok"] * 4])


@pytest.mark.parametrize("command", ["probe", "bench", "replay"])
def test_help_fits_a_terminal(command):
    result = beatblind(command, "--help")
    assert (result.returncode, result.stdout.split(":")[0]) == (0, f"beatblind {command}")
    assert max(map(len, result.stdout.splitlines())) <= 100

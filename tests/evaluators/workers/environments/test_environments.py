"""The tool loop, against a scripted endpoint."""

import asyncio
import json
import sqlite3
import threading
from dataclasses import dataclass
from typing import Literal

import pytest

import evaluators
from directives import BeatblindError, Directive, InputError
from evaluators import Toolbox, ToolError, verifier_environment
from evaluators.workers.worker import UNDONE
from tests.support.planted import simulate
from tests.support.planted_agents import InProcessTools, checked
from tests.support.scripted import ScriptedServer, completion


def calling(*calls):
    listed = [
        {
            "id": f"c{at}",
            "function": {
                "name": name,
                "arguments": given if isinstance(given, str) else json.dumps(given),
            },
        }
        for at, (name, given) in enumerate(calls)
    ]
    return completion(None, tool_calls=listed, finish_reason="tool_calls")


def add(n):
    return calling(("add", {"n": n}))


def play(script, worker, check=None, **settings):
    with ScriptedServer(script) as server:
        directive = Directive(
            "d", {}, settings={"model": {"name": "m", "base_url": server.url}}, **settings
        )
        answer = evaluators.run(directive, "Reach 10.", worker=worker, check=check)
    return answer, [request.body for request in server.requests]


class Counter:
    """Its session is a SQLite connection, which works on the thread that made it and no other."""

    def __init__(self):
        self.closed = []

    def open(self, task):
        database = sqlite3.connect(":memory:")
        database.execute("CREATE TABLE added (n)")
        return database

    def tools(self, session):
        parameters = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
        return [{"name": "add", "description": "Add n.", "parameters": parameters}]

    def call(self, session, name, arguments):
        if arguments["n"] < 0:
            raise ToolError("Only add.")
        session.execute("INSERT INTO added VALUES (?)", [arguments["n"]])
        return {"total": self._total(session)}

    async def score(self, session, attempt):
        return (
            sum(json.loads(call.arguments)["n"] for call in attempt.tool_calls if not call.failed)
            / 10
        )

    def close(self, session):
        self.closed.append(self._total(session))
        session.close()
        return {"total": self.closed[-1]}

    def _total(self, session):
        return session.execute("SELECT coalesce(sum(n), 0) FROM added").fetchone()[0]


class RestorableCounter(Counter):
    def restore(self, task, state):
        self.restored = state


def test_the_loop_runs_tools_until_a_plain_reply_and_keeps_score_state_and_usage():
    answer, requests = play([calling(("add", {"n": 4}), ("add", {"n": 6})), "Done."], Counter())
    assert (answer.output, answer.kept.score, answer.kept.attempt.state) == (
        "Done.",
        1,
        {"total": 10},
    )
    assert (answer.usage.calls, answer.usage.tokens) == (2, 30)
    assert requests[0]["tools"][0]["function"]["name"] == "add"
    assert requests[1]["messages"][-1] == {
        "role": "tool",
        "tool_call_id": "c1",
        "content": '{"total":10}',
    }


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (("ad", {"n": 1}), 'There is no tool "ad". Did you mean "add"?'),
        (("", {}), 'There is no tool ""'),
        (("add", '{"n": 1'), 'must be one JSON object, not: {"n": 1'),
        (("add", "[1]"), "must be one JSON object"),
        (("add", {}), "'n' is a required property"),
        (("add", {"n": "one"}), "$.n: 'one' is not of type 'integer'"),
        (("add", {"n": -1}), "Only add."),
    ],
)
def test_a_bad_call_goes_back_to_the_model_in_a_history_that_endpoints_accept(call, said):
    answer, requests = play([calling(call), add(10), "Done."], Counter())
    asked, result = requests[1]["messages"][-2:]
    assert said in result["content"]
    assert asked["tool_calls"][0]["function"]["name"]
    assert isinstance(json.loads(asked["tool_calls"][0]["function"]["arguments"]), dict)
    assert [call.failed for call in answer.kept.attempt.tool_calls] == [True, False]


def test_the_turn_limit_is_a_failure_whatever_the_state():
    answer, requests = play(lambda body: add(5), {"environment": Counter(), "max_turns": 2})
    assert (len(requests), answer.kept.attempt.state) == (2, {"total": 10})
    assert (answer.kept.attempt.status, answer.kept.score) == ("turn_limit", 0)


def test_a_retry_starts_afresh_and_is_told_so():
    answer, requests = play([add(3), "Done.", add(10), "Done."], Counter(), strategy="refine", k=3)
    assert [shot.attempt.state["total"] for shot in answer.shots] == [3, 10]
    assert [turn["role"] for turn in requests[2]["messages"]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert requests[2]["messages"][-1]["content"].startswith(UNDONE)


def test_an_overwritten_state_is_kept_only_if_it_can_be_restored():
    script, restorable = [add(8), "First.", add(2), "Second."], RestorableCounter()
    assert play(script, Counter(), k=2)[0].output == "Second."
    assert play(script, restorable, k=2)[0].output == "First."
    assert restorable.restored == {"total": 8}


@pytest.mark.parametrize(("restorable", "gains"), [(True, True), (False, False)])
def test_the_controls_keep_their_best_by_the_same_rule(restorable, gains):
    endpoint = checked(ease=0)

    class Graded(Counter):
        def open(self, task):
            return task

        async def score(self, task, attempt):
            return (
                await endpoint.world.check(task, attempt) / 2
            )  # never a pass, so no arm stops early

        def close(self, session):
            return None

    environment = type("Own", (Graded,), {"restore": lambda *_: None} if restorable else {})()
    given = {"worker": environment, "k": 4, "split": (0, 0, 40), "directive": {"text": "Route it."}}
    controls = simulate(endpoint, backend=InProcessTools, **given).details["gate"]["controls"]
    assert (controls["random@k"]["score"] > controls["blind"]["score"] + 0.15) is gains


def test_a_configured_check_and_the_environment_must_both_pass():
    answer, _ = play([add(10), "Done."], Counter(), check=lambda task, attempt: (0.5, "Say more."))
    assert (answer.kept.score, answer.kept.feedback) == (0.5, "Say more.")


@pytest.mark.parametrize("hook", ["tools", "call", "score"])
def test_a_hook_that_raises_is_named_and_the_session_is_closed(hook):
    environment = type("Broken", (Counter,), {hook: lambda *_: 1 / 0})()
    with pytest.raises(
        BeatblindError, match=rf'(`{hook}`|tool "add"), on task t-\w+, raised ZeroDivisionError'
    ):
        play([add(1), "Done."], environment)
    assert len(environment.closed) == 1


def test_a_tool_that_hangs_is_named_and_the_session_is_closed(monkeypatch):
    monkeypatch.setattr("evaluators.workers.environments.session.GRACE_SECONDS", 0.01)
    release, closed = threading.Event(), []
    hooks = {"call": lambda *_: release.wait(), "close": lambda *_: closed.append(True)}
    with pytest.raises(
        BeatblindError, match=r'The tool "add", on task t-\w+, did not return in 1 s'
    ):
        play([add(1)], {"environment": type("Stuck", (Counter,), hooks)(), "timeout": 1})
    release.set()
    assert closed


@pytest.mark.parametrize("during", ["open", "tools"])
def test_close_runs_to_its_end_however_often_the_attempt_is_cancelled(during):
    async def main():
        reached, go_on, closed = asyncio.Event(), asyncio.Event(), []

        async def pause(*_):
            reached.set()
            await go_on.wait()

        async def close(*_):
            await go_on.wait()
            closed.append(True)

        environment = type(
            "Slow", (Counter,), {"open": lambda *_: None, during: pause, "close": close}
        )()
        model = {
            "name": "m",
            "base_url": "http://127.0.0.1:1/v1",
        }  # it is cancelled before any call
        running = asyncio.create_task(
            evaluators.arun(Directive("d", {}), "Go.", worker=environment, model=model)
        )
        await reached.wait()
        for _ in range(3):
            running.cancel()
            await asyncio.sleep(0)
        go_on.set()
        await asyncio.wait([running])
        return running.cancelled(), closed

    assert asyncio.run(main()) == (True, [True])


def test_submit_ends_the_attempt_and_reveals_no_verdict():
    async def double(n: int) -> int:
        return 2 * n

    environment = verifier_environment(lambda task, attempt: attempt.output == "10", tools=[double])
    script = [
        calling(("submit", {"answer": "9"})),
        calling(("double", {"n": 5})),
        calling(("submit", {"answer": "10"})),
    ]
    answer, _ = play(script, environment, k=3)
    results = [[call.result for call in shot.attempt.tool_calls] for shot in answer.shots]
    assert (answer.output, results) == ("10", [["Submitted."], ["10", "Submitted."]])
    assert play(["10"], environment)[0].kept.score == 1


def test_tools_alone_bring_no_check():
    answer, _ = play(
        [calling(("calculate", {"expression": "2*5"})), "10"],
        {"tools": "evaluators.examples.calculator:calculate"},
    )
    assert (answer.kept.attempt.tool_calls[0].result, answer.kept.check) == ("10", None)


@dataclass
class Point:
    x: int


def test_a_typed_function_gives_its_schema_and_gets_typed_arguments():
    def move(to: Point, json: Literal["fast", "slow"] = "slow") -> str:
        """Go somewhere."""
        return f"{to.x} {json}"

    toolbox = Toolbox(move)
    (schema,) = toolbox.schemas
    assert (schema["name"], schema["description"], schema["parameters"]["required"]) == (
        "move",
        "Go somewhere.",
        ["to"],
    )
    assert schema["parameters"]["properties"]["json"] == {
        "default": "slow",
        "enum": ["fast", "slow"],
        "type": "string",
    }
    assert toolbox.call("move", {"to": {"x": 3}}) == "3 slow"
    with pytest.raises(ToolError, match=r"to\.x: Field required"):
        toolbox.call("move", {"to": {}})


def test_what_cannot_be_a_tool_or_an_environment_is_refused_before_any_call():
    def untyped(n): ...

    def opaque(lock: threading.Thread): ...

    for tool, said in (
        (untyped, "a name and a type"),
        (opaque, "types that JSON can hold"),
        (lambda: 1, "`def`"),
    ):
        with pytest.raises(InputError, match=said):
            Toolbox(tool)
    with pytest.raises(InputError, match='Half has no "tools"'):
        simulate(checked(), worker=type("Half", (), {"open": print}))
    with pytest.raises(InputError, match="the embedded model cannot call tools"):
        simulate(checked(), worker=Counter, model="local")


@pytest.mark.parametrize(("concurrency", "on_this_thread"), [(1, True), (4, False)])
def test_a_verifiers_check_is_called_as_any_check_is(concurrency, on_this_thread):
    threads = []

    def check(task, attempt):
        threads.append(threading.current_thread())
        return False

    play(["9"] * 3, verifier_environment(check, concurrency=concurrency), k=3)
    assert [thread is threading.current_thread() for thread in threads] == [on_this_thread] * 3

"""Bringing your own agent, as a function or as a command."""

import json
import os
import sys
import threading
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import directives
import evaluators
from directives import BeatblindError, Directive, InputError
from evaluators.examples.own_analyst import Agent
from evaluators.models.cache import ReplyCache
from evaluators.workers.config import WorkerConfig
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from tests.support.command import beatblind
from tests.support.planted import UNUSED_URL, serving, settings, simulate
from tests.support.planted_agents import ALL_RULES, checked

PLAIN = Directive("plain", {"system": "Be brief."})
OWN_ANALYST = {"surface": "analyst", "strategy": "sample", "k": 1}


def attempt_of(worker, directive=PLAIN, **options):
    return evaluators.run(directive, "Add 2 and 2.", worker=worker, **options).kept.attempt


def command(source):
    Path("agent.py").write_text(f"import json, os, sys, time\n{source}\n")
    return {"command": [sys.executable, "-S", "agent.py"]}


def knowing_agent(world, seen=None):
    """Right only with an analyst text, and it reports no usage."""

    def agent(task, texts):
        if seen is not None:
            seen.append(dict(texts))
        return str(world.ticket(int(task.id[2:])).answer if texts["analyst"] else 0)

    return agent


def gate(endpoint, **changes):
    return simulate(
        endpoint,
        **{**OWN_ANALYST, "split": (0, 0, 30), "directive": {"text": "Review it."}, **changes},
    )


def test_a_report_gives_output_trace_state_and_the_sum_of_its_usages():
    async def agent(task, texts, temperature):
        usage = [
            {"prompt_tokens": 10, "completion_tokens": 2},
            SimpleNamespace(input_tokens=5, output_tokens=1),
        ]
        return {
            "output": 4,
            "trace": [task.prompt, texts, temperature],
            "usage": usage,
            "state": {"seen": (1,)},
        }

    attempt = attempt_of({"function": agent, "price": [1e6, 2e6]})
    assert (attempt.output, attempt.state) == ("4", {"seen": [1]})
    assert attempt.messages[0]["content"] == 'Add 2 and 2.\n{"system":"Be brief."}\n0.7'
    assert (attempt.usage.calls, attempt.usage.tokens, attempt.usage.usd) == (1, 18, 21)


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "cached_tokens": 60},
        SimpleNamespace(prompt_tokens=100, prompt_tokens_details=SimpleNamespace(cached_tokens=60)),
        {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "total_tokens": 100},
        SimpleNamespace(
            input_tokens=30, cache_read_input_tokens=60, cache_creation_input_tokens=10
        ),
        SimpleNamespace(prompt_tokens=100, prompt_tokens_details=None, cache_read_input_tokens=60),
    ],
)
def test_cached_input_is_a_part_of_the_prompt_however_the_sdk_counts_it(usage):
    used = attempt_of(lambda task, texts: {"output": "4", "usage": usage}).usage
    assert (used.prompt_tokens, used.cached_tokens, used.tokens) == (100, 60, 100)


def test_a_report_lists_tool_calls_in_its_own_form_or_an_sdks():
    calls = [
        {"name": "add", "arguments": {"a": 2}, "result": "No b.", "failed": True},
        SimpleNamespace(id="c", function=SimpleNamespace(name="add", arguments='{"a":2}')),
        {"type": "tool_use", "id": "t", "name": "add", "input": {"a": 2}},
    ]
    made = attempt_of(lambda task, texts: {"output": "4", "tool_calls": calls}).tool_calls
    assert {(call.name, call.arguments) for call in made} == {("add", '{"a":2}')}
    outcomes = [(call.id, call.result, call.failed) for call in made]
    assert outcomes == [("1", "No b.", True), ("c", None, False), ("t", None, False)]


@pytest.mark.parametrize("usage", [None, [], [{"total_tokens": 9}, None]])
def test_usage_that_is_missing_in_any_part_is_unknown_and_not_zero(usage):
    used = attempt_of(lambda task, texts: {"output": "4", "usage": usage}).usage
    assert (used.calls, used.tokens, used.usd) == (1, None, None)


@pytest.mark.parametrize(
    ("report", "said"),
    [
        (None, "returned None"),
        ({"answer": "4"}, 'bad "output"'),
        ({"output": "4", "usage": {"tokens": 3}}, "it needs prompt_tokens"),
        ({"output": "4", "usage": {"prompt_tokens": -1}}, 'bad "usage"'),
        ({"output": "4", "tool_calls": [{"tool": "add"}]}, 'bad "tool_calls"'),
        ({"output": "4", "state": object()}, "not JSON"),
    ],
)
def test_a_bad_report_is_named_with_its_task(report, said):
    with pytest.raises(BeatblindError, match=f"The agent, on task t-.*{said}"):
        attempt_of(lambda task, texts: report)


def test_an_agent_that_raises_or_hangs_stops_the_run_and_is_never_a_score():
    with pytest.raises(BeatblindError, match=r"The agent, on task T-\d+, raised ZeroDivisionError"):
        gate(checked(), worker=lambda task, texts: 1 / 0)
    release = threading.Event()
    with pytest.raises(BeatblindError, match=r"The agent, on task T-\d+, did not return in 0.05 s"):
        gate(checked(), worker={"function": lambda task, texts: release.wait(), "timeout": 0.05})
    release.set()


def test_a_retry_reaches_an_agent_in_its_prompt_and_the_harness_keeps_texts_it_shows_itself():
    seen = []

    def agent(task, texts):
        seen.append((task.prompt, dict(texts)))
        return "five"

    directive = Directive("d", {"system": "S", "refine": "Look again."}, strategy="refine", k=2)
    attempt_of(agent, directive, check=lambda task, attempt: (0, "Use digits."))
    retry = (
        "Add 2 and 2.\n\nYour earlier attempt:\nfive\n\n"
        "Feedback on that attempt: Use digits.\n\nLook again."
    )
    assert seen == [("Add 2 and 2.", {"system": "S"}), (retry, {"system": "S"})]


def test_the_controls_get_no_analyst_no_model_is_called_and_no_usage_is_matched_on_length():
    endpoint, seen = checked(), []
    result = gate(endpoint, worker=knowing_agent(endpoint.world, seen), gate={"repeats": 1})
    assert result.verdict == "promoted"
    assert directives.load("router").evidence["matched_on"] == "estimated tokens"
    assert result.spend["tokens"] is None
    asked = Counter(texts.get("analyst") for texts in seen)
    assert asked["Review it."] == 30 < asked[None]  # the analyst's text buys the controls retries
    assert not endpoint.requests


def test_attempts_are_cached_until_the_agent_changes():
    endpoint, seen, cache = checked(), [], ReplyCache()
    agent = knowing_agent(endpoint.world, seen)
    for name, version, is_cached in (
        ("first", "", False),
        ("second", "", True),
        ("third", "2", False),
    ):
        before = len(seen)
        gate(
            endpoint,
            name=name,
            cache=cache,
            worker={"function": agent, "version": version},
            gate={"repeats": 1},
        )
        assert (len(seen) == before) == is_cached


def test_identity_follows_source_and_settings_but_not_counters():
    def identity(worker):
        return WorkerConfig.model_validate(worker).identity()

    def make(rounds):
        calls = 0

        def agent(task, texts):
            nonlocal calls
            calls += rounds

        return agent

    used = make(1)
    used(None, None)
    assert identity(used) == identity(make(1)) != identity(make(2))
    assert identity(Agent("u", "a", "a")) != identity(Agent("u", "b", "a"))
    assert identity(command("print(1)")) != identity(command("print(2)"))


def test_a_budget_in_calls_binds_and_one_in_tokens_is_refused_without_usage():
    endpoint, seen = checked(), []
    result = gate(
        endpoint,
        worker=knowing_agent(endpoint.world, seen),
        k=2,
        selector="vote",
        budget={"calls": 125},
    )
    assert (result.verdict, len(seen)) == ("inconclusive", 125)
    with pytest.raises(
        BeatblindError, match=r"reported no token counts, so budget\.tokens cannot be kept"
    ):
        gate(endpoint, name="other", worker=knowing_agent(endpoint.world), budget={"tokens": 10**6})


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"reflector": {}}, "reflector: the worker is an agent"),
        ({"reflector": {"name": "big"}}, "reflector: the worker is an agent"),
        ({"strategy": "refine", "k": 2}, "analyst: the worker is an agent.*strategy=sample k=1"),
        ({"strategy": "refine"}, "add strategy=sample"),
        ({"budget": {"usd": 1}}, r"worker\.price"),
        ({"worker": lambda task: ""}, r"must be a function of \(task, texts\)"),
        ({"worker": "python"}, r"worker=python needs worker\.function"),
        ({"worker": {"command": "no-such-program x"}}, "no program that can be run"),
        (
            {"worker": {"command": "sh", "max_turns": 3}},
            r"worker\.max_turns does nothing for worker=command",
        ),
    ],
)
def test_bad_settings_are_refused_and_nothing_falls_back_to_the_embedded_model(changes, said):
    given = {**settings(checked()), **OWN_ANALYST, "worker": lambda task, texts: "", "seeds": None}
    given |= {"model": {}, "analyst": {}, "reflector": {"name": "r", "base_url": UNUSED_URL}}
    assert list(prepare(validate(Config, given)).models) == ["reflector"]
    with pytest.raises(InputError, match=said):
        prepare(validate(Config, given | changes))


def test_a_command_reads_one_request_and_may_log_before_its_report():
    worker = command(
        'print("starting"); print(json.dumps({"output": sys.stdin.read(), "usage": '
        '{"total_tokens": 7}}))'
    )
    attempt = attempt_of(worker, fields={"tone": "dry"})
    request = json.loads(attempt.output)
    assert (request["format"], request["texts"], request["temperature"]) == (
        1,
        {"system": "Be brief."},
        0.7,
    )
    assert (request["task"]["prompt"], request["task"]["fields"]) == (
        "Add 2 and 2.",
        {"tone": "dry"},
    )
    assert attempt.usage.tokens == 7
    assert attempt_of(command("print('{\"sum\": 4}')")).output == '{"sum": 4}'


def test_a_failing_command_is_quoted_without_keys(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-0123456789")
    with pytest.raises(BeatblindError, match=r"(?s)on task t-.*status 1.*refused \$MY_API_KEY$"):
        attempt_of(command('sys.exit("refused " + os.environ["MY_API_KEY"])'))


def test_a_command_that_hangs_is_ended():
    with pytest.raises(BeatblindError, match="did not return in 1 s"):
        attempt_of({"command": ["sh", "-c", "echo $$ > pid; exec sleep 600"], "timeout": 1})
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_the_example_agent_evolves_its_own_analyst_from_the_command_line(mlruns):
    endpoint = checked(kinds=1, gain=12, ease=-5, insight=1, noise=0, forget=0)
    Path("tickets.jsonl").write_text(
        "".join(json.dumps(endpoint.world.task(n)) + "\n" for n in range(34))
    )
    with serving(endpoint) as url:
        source = (
            "from evaluators.examples.own_analyst import Agent\n"
            f"agent = Agent({url!r}, 'worker', 'analyst')"
        )
        Path("mine.py").write_text(source)
        done = beatblind(
            *(
                "optimize",
                "name=desk",
                "data.path=tickets.jsonl",
                "data.split=[10,8,16]",
                "judge=numeric",
            ),
            *(
                "worker=python",
                "worker.function=mine.py:agent",
                "surface=analyst",
                "strategy=sample",
                "k=1",
            ),
            *(f"reflector.base_url={url}", "reflector.name=reflector", "search.max_calls=120"),
        )
        assert done.returncode == 0, done.stderr
        assert "Verdict: promoted" in done.stdout
        answer = evaluators.run("desk", endpoint.world.task(900)["prompt"])
    evidence = directives.load("desk").evidence
    assert "RULE-0" in directives.load("desk").texts["analyst"]
    assert (evidence["matched_on"], evidence["model"]) == ("tokens", "agent")
    assert evidence["controls"]["random@k"]["k"] > 3
    assert answer.output.endswith(endpoint.world.task(900)["answer"])


def test_the_example_agent_is_also_a_command(monkeypatch):
    endpoint = checked(gain=30)
    task = endpoint.world.task(1)
    with serving(endpoint) as url:
        for name, value in {"BASE_URL": url, "MODEL": "worker", "ANALYST_MODEL": "analyst"}.items():
            monkeypatch.setenv(f"AGENT_{name}", value)
        worker = {"command": [sys.executable, "-m", "evaluators.examples.own_analyst"]}
        answer = evaluators.run(
            Directive("d", {"analyst": ALL_RULES}), task["prompt"], worker=worker
        )
    assert answer.output.endswith(task["answer"])
    assert (endpoint.calls, answer.usage.tokens) == (
        {"worker": 2, "analyst": 1},
        endpoint.tokens.total(),
    )

"""Reading the event streams of coding agents.

The samples were written from the published formats, not recorded.
"""

import json
from pathlib import Path

import pytest

from evaluators.workers.coding.agent import DIALECTS
from evaluators.workers.trace import render_attempt

SAMPLES = Path(__file__).parents[3] / "fixtures" / "streams"
ANSWER = "Fixed: 2 + 2 → 4."
CALLS = {
    "claude_code": [
        ("Bash", "1 failed", True),
        ("Agent", "It is in calc.py.", False),
        ("Read", "return a - b", False),
    ],
    "codex": [
        ("command_execution", "1 failed", True),
        ("docs.search", "It is in calc.py.", False),
        ("todo_list", "", False),
        ("file_change", "completed", False),
    ],
    "opencode": [
        ("bash", "1 failed", True),
        ("read", "File not found", True),
        ("edit", "Edited.", False),
    ],
}
CALLS_IN_TURNS = {"claude_code": [2, 1, 0], "codex": [2, 1, 1, 0], "opencode": [1, 2, 0]}


def events_of(stream):
    return [json.loads(line) for line in (SAMPLES / f"{stream}.jsonl").read_bytes().splitlines()]


def read(stream, events):
    return DIALECTS[stream].transcript(
        "".join(json.dumps(event) + "\n" for event in events).encode()
    )


def ending(stream, changes):
    *events, last = events_of(stream)
    if "part" in last and "error" not in changes:
        changes = {"part": last["part"] | changes}
    return read(stream, [*events, changes if "type" in changes else last | changes])


@pytest.mark.parametrize("stream", DIALECTS)
def test_each_format_gives_its_answer_turns_calls_and_spend_once(stream):
    transcript = read(stream, events_of(stream))
    attempt = transcript.attempt(None)
    assert (attempt.output, attempt.status, transcript.fault, transcript.unknown) == (
        ANSWER,
        "ok",
        "",
        set(),
    )
    assert [(call.name, call.result, call.failed) for call in attempt.tool_calls] == CALLS[stream]
    assert json.loads(attempt.tool_calls[0].arguments) == {"command": "pytest"}
    turns = [message for message in attempt.messages if message["role"] == "assistant"]
    assert [len(turn.get("tool_calls", ())) for turn in turns] == CALLS_IN_TURNS[stream]
    used = attempt.usage
    assert (used.calls, used.prompt_tokens, used.cached_tokens, used.tokens) == (1, 1000, 600, 1080)
    assert used.usd == (None if stream == "codex" else 0.75)
    trace = render_attempt(attempt)
    assert trace.startswith("[assistant] I will run the tests.\n[failed call] ")
    assert trace.count(ANSWER) == 1


@pytest.mark.parametrize("stream", DIALECTS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_crlf_and_stray_lines_change_nothing(stream, encoding):
    first, rest = (
        (SAMPLES / f"{stream}.jsonl").read_text("utf-8").replace("→", "\u2028").split("\n", 1)
    )
    printed = f"{first}\nAn update is available.\n\n[1]\n{'[' * 9999}\n{rest}".replace(
        "\n", "\r\n"
    ).encode(encoding)
    attempt, clean = (
        DIALECTS[stream].transcript(printed).attempt(None),
        read(stream, events_of(stream)).attempt(None),
    )
    assert attempt.output == ANSWER.replace("→", "\u2028")
    assert (attempt.tool_calls, attempt.usage) == (clean.tool_calls, clean.usage)


@pytest.mark.parametrize("stream", DIALECTS)
def test_no_field_of_the_wrong_type_crashes_the_reader(stream):
    def spoiled(value):
        yield from (None, -1, "x", [[]], {})
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield from ({**value, key: other} for other in spoiled(inner))
        if isinstance(value, list) and value:
            yield from ([other] for other in spoiled(value[0]))

    events = events_of(stream)
    transcript = read(stream, [*events, *(other for event in events for other in spoiled(event))])
    assert transcript.attempt(None).tool_calls[0].name
    assert transcript.unknown


@pytest.mark.parametrize(
    ("stream", "changes", "status"),
    [
        (
            "claude_code",
            {"subtype": "error_max_turns", "is_error": True, "result": None},
            "turn_limit",
        ),
        ("claude_code", {"is_error": True, "result": "Prompt is too long"}, "overflow"),
        ("claude_code", {"stop_reason": "refusal"}, "refused"),
        ("claude_code", {"stop_reason": "max_tokens"}, "cut_off"),
        (
            "codex",
            {"type": "turn.failed", "error": {"message": "Codex ran out of room in the model's"}},
            "overflow",
        ),
        ("opencode", {"reason": "length"}, "cut_off"),
        (
            "opencode",
            {"type": "error", "error": {"name": "ContextOverflowError", "data": {}}},
            "overflow",
        ),
    ],
)
def test_a_limit_or_a_refusal_is_the_status_of_the_attempt(stream, changes, status):
    transcript = ending(stream, changes)
    assert (transcript.status, transcript.fault) == (status, "")


@pytest.mark.parametrize(
    ("stream", "changes"),
    [
        ("claude_code", {"is_error": True, "result": "API Error: 529", "api_error_status": 529}),
        ("claude_code", {"subtype": "error_during_execution", "result": None, "errors": ["529"]}),
        ("codex", {"type": "turn.failed", "error": {"message": "unexpected status 529"}}),
        ("codex", {"type": "error", "message": "unexpected status 529"}),
        ("opencode", {"type": "error", "error": {"name": "APIError", "data": {"message": "529"}}}),
    ],
)
def test_an_outage_after_some_work_is_a_fault(stream, changes):
    assert "529" in ending(stream, changes).fault


def test_opencode_may_get_over_an_overflow_but_a_step_with_nothing_in_it_is_a_fault():
    events = events_of("opencode")
    overflow = {
        "type": "error",
        "error": {"name": "ContextOverflowError", "data": {"message": "Too long."}},
    }
    assert read("opencode", [*events[:5], overflow, *events[5:]]).status == "ok"
    events[-1]["part"]["reason"] = "unknown"
    assert not read("opencode", events).fault
    assert "unknown" in read("opencode", [events[-3], events[-1]]).fault


@pytest.mark.parametrize(
    ("stream", "changes"),
    [
        ("claude_code", {"modelUsage": {}}),
        (
            "claude_code",
            {"modelUsage": {"large": {"inputTokens": 0, "outputTokens": 0, "costUSD": 0}}},
        ),
        ("codex", {"usage": {"input_tokens": 0, "cached_input_tokens": 0, "output_tokens": 0}}),
        (
            "opencode",
            {"tokens": {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}},
        ),
    ],
)
def test_counts_that_are_missing_or_zeroed_are_unknown(stream, changes):
    used = ending(stream, changes).attempt((1, 1)).usage
    assert (used.tokens, used.usd) == (None, None)


def test_a_sub_agent_that_the_stream_does_not_show_makes_the_cost_unknown():
    spawn = {
        "id": "item_9",
        "type": "collab_tool_call",
        "tool": "spawn_agent",
        "prompt": "Go.",
        "status": "completed",
    }
    task = {
        "id": "p",
        "messageID": "msg_1",
        "type": "tool",
        "tool": "task",
        "state": {"status": "completed"},
    }
    for stream, event in {
        "codex": {"type": "item.completed", "item": spawn},
        "opencode": {"part": task},
    }.items():
        transcript = read(stream, [event, *events_of(stream)])
        used = transcript.attempt((1, 1)).usage
        assert (used.tokens, used.usd, used.known_tokens) == (None, None, 1080)
        assert "sub-agent" in min(transcript.cautions)


def test_running_totals_are_not_added_and_a_cost_of_zero_gives_way_to_the_price():
    for stream in DIALECTS:
        events = events_of(stream)
        assert read(stream, [*events, events[-1]]).attempt(None).usage.tokens == 1080
    free = ending("opencode", {"cost": 0})
    assert (free.attempt(None).usage.usd, free.attempt((1e6, 2e6)).usage.usd) == (None, 1160)


def test_reasoning_that_an_older_opencode_counts_within_output_is_not_added_again():
    tokens = {
        "total": 360,
        "input": 50,
        "output": 10,
        "reasoning": 8,
        "cache": {"read": 300, "write": 0},
    }
    assert ending("opencode", {"tokens": tokens}).attempt(None).usage.tokens == 1080

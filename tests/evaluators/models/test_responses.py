"""The Responses API.

The mock's requests and replies are checked against the types of OpenAI's own SDK.
"""

import pytest
from openai.types.responses import Response as Answer
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

from evaluators.models.usage import Usage
from tests.support.scripted import ScriptedServer, error
from tests.support.tool_loop import play

PARAMS = TypeAdapter(ResponseCreateParamsNonStreaming)
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"}
CALL = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "c1",
    "name": "add",
    "arguments": '{"a": 2, "b": 3}',
}
RESULT = {"type": "function_call_output", "call_id": "c1", "output": "5"}


def message(text, **more):
    part = (
        {"type": "output_text", "text": text, "annotations": []} if isinstance(text, str) else text
    )
    return {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [part],
        **more,
    }


def response(*output, **more):
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    usage["input_tokens_details"] = {"cached_tokens": 60, "cache_write_tokens": 10}
    usage["output_tokens_details"] = {"reasoning_tokens": 15}
    body = {
        "id": "r",
        "object": "response",
        "created_at": 0,
        "model": "m",
        "status": "completed",
        "error": None,
    }
    body |= {
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": output,
        "usage": usage,
        **more,
    }
    Answer.model_validate(body)
    return body


def sent(server):
    bodies = [sent.body for sent in server.requests if sent.path == "/v1/responses"]
    for body in bodies:
        checked = PARAMS.validate_python(body)
        assert checked.keys() == body.keys()
        assert len(list(checked.get("tools", ()))) == len(body.get("tools", ()))
    return bodies


def test_a_tool_loop_sends_its_reasoning_back_and_stores_nothing():
    settings = {
        "api": "responses",
        "params": {"reasoning_effort": "low"},
        "response_format": {"type": "object"},
    }
    script = [response(THOUGHT, CALL), response(message("Hmm.", phase="commentary"), message("5"))]
    with ScriptedServer(script) as server:
        made = play({"base_url": server.url, **settings})
    first, second = sent(server)
    assert (made.output, made.usage) == ("5", Usage(2, 200, 40, 120, cache_write_tokens=20))
    assert first["input"] == [
        {"role": "system", "content": "Be exact."},
        {"role": "user", "content": "What is 2 + 3?"},
    ]
    assert second["input"][2:] == [THOUGHT, CALL, RESULT]
    assert (first["store"], first["reasoning"], first["tools"][0]["strict"]) == (
        False,
        {"effort": "low"},
        False,
    )
    assert first["text"]["format"] == {
        "type": "json_schema",
        "name": "reply",
        "schema": {"type": "object"},
        "strict": False,
    }


def test_a_model_that_asks_for_this_api_gets_it():
    words = (
        "Function tools with reasoning_effort are not supported for m in "
        "/v1/chat/completions. To use function "
    )
    refusal = error(400, f"{words}tools, use /v1/responses or set reasoning_effort to 'none'.")
    with ScriptedServer([refusal, response(THOUGHT, CALL), response(message("5"))]) as server:
        assert play({"base_url": server.url}).output == "5"
    assert len(sent(server)) == 2


def test_a_model_that_does_not_reason_gets_its_calls_back_without_ids():
    refusal = error(400, "Encrypted content is not supported with this model.", param="include")
    with ScriptedServer([refusal, response(CALL), response(message("5"))]) as server:
        assert play({"base_url": server.url, "api": "responses"}).output == "5"
    last = sent(server)[-1]
    assert ("include" in last, last["input"][2:]) == (
        False,
        [{k: v for k, v in CALL.items() if k != "id"}, RESULT],
    )


def test_a_malformed_call_is_not_sent_back_as_it_came():
    with ScriptedServer(
        [response(THOUGHT, CALL | {"arguments": "{"}), response(message("5"))]
    ) as server:
        play({"base_url": server.url, "api": "responses"})
    assert sent(server)[1]["input"][3] == CALL | {"arguments": "{}"}


def test_parts_and_earlier_turns_are_translated():
    url = "data:image/png;base64,AAAA"
    parts = [{"type": "text", "text": "This?"}, {"type": "image_url", "image_url": {"url": url}}]
    earlier = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    with ScriptedServer([response(message("A dot."))]) as server:
        play(
            {"base_url": server.url, "api": "responses"},
            [*earlier, {"role": "user", "content": parts}],
            tools=(),
        )
    shown = [
        {"type": "input_text", "text": "This?"},
        {"type": "input_image", "image_url": url, "detail": "auto"},
    ]
    assert sent(server)[0]["input"][1:] == [*earlier, {"role": "user", "content": shown}]


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (
            response(
                THOUGHT, status="incomplete", incomplete_details={"reason": "max_output_tokens"}
            ),
            "cut_off",
        ),
        (response(status="incomplete", incomplete_details={"reason": "content_filter"}), "refused"),
        (response(message({"type": "refusal", "refusal": "No."})), "refused"),
        (response(THOUGHT), "empty"),
        (response(status="failed", error={"code": "server_error", "message": "Oops."}), "ok"),
    ],
)
def test_endings(answer, status):
    with ScriptedServer([answer, response(message("5"))]) as server:
        assert play({"base_url": server.url, "api": "responses"}).status == status

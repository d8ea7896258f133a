import asyncio
import base64
import gzip
import ipaddress
import os
import re
import socket
import ssl
import sys
import threading
import time
import traceback
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from email.utils import formatdate

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from directives.errors import InputError
from evaluators.models.backend import EndpointError, Reply, Request, ToolCall, TransientError
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.http import HttpBackend
from evaluators.models.meter import Meter
from evaluators.models.model import Draw, Model
from evaluators.models.transport import MAX_REPLY_BYTES
from evaluators.models.usage import NO_USAGE, Usage
from tests.support.scripted import DROP, HANG, Response, ScriptedServer, completion, error
from tests.support.tunnel import tunnelling

KEY = "sk-proj-Zq81mNv/7Lw0Ty5Rb2Hd9Kc4Xe6J"
REQUEST = Request([{"role": "user", "content": "What is 2 + 2?"}], temperature=0.7, max_tokens=50)
NO_MAX_TOKENS = error(
    400,
    "Unsupported parameter: 'max_tokens' is not supported with this model. "
    "Use 'max_completion_tokens' instead.",
    param="max_tokens",
)
NO_TEMPERATURE = error(
    400, "'temperature' does not support 0.7 with this model. Only the default (1) is supported."
)
NO_SEED = Response({"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"]}]}, 422)


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEST_KEY", KEY)


@pytest.fixture
def remote(monkeypatch):
    """Makes the test's own server count as another host."""
    monkeypatch.setattr(ModelConfig, "on_loopback", False)


def backend_at(url, **settings):
    return HttpBackend(
        ModelConfig(**{"name": "m", "base_url": url, "api_key_env": "TEST_KEY", **settings})
    )


@asynccontextmanager
async def opened(url, **settings):
    backend = backend_at(url, **settings)
    try:
        yield backend
    finally:
        await backend.close()


def send(url, request=REQUEST, *, rounds=(1,), **settings):
    """Every reply or error, from sending each round's number of requests at once."""

    async def run():
        async with opened(url, **settings) as backend:
            outcomes = []
            for size in rounds:
                outcomes += await asyncio.gather(
                    *(backend.send(request) for _ in range(size)), return_exceptions=True
                )
            return outcomes

    return asyncio.run(run())


def through_the_gateway(url, rounds):
    """The replies to each round's number of requests at once, and the calls that the
    meter counted.
    """

    async def run():
        async with opened(url) as backend:
            model = Model(
                "worker",
                ModelConfig(name="m", base_url=url),
                backend,
                Gateway(Meter(), None, max(rounds)),
            )
            replies = []
            for size in rounds:
                replies += await asyncio.gather(
                    *(model.ask(REQUEST.messages, Draw("search")) for _ in range(size))
                )
            return replies, model.gateway.meter.accounts.committed.calls

    return asyncio.run(run())


def outcome_of(answer, request=REQUEST, **settings):
    with ScriptedServer([answer]) as server:
        return send(server.url, request, **settings)[0]


def tool_call(arguments, **fields):
    return {"type": "function", "function": {"name": "add", "arguments": arguments}, **fields}


def test_a_request_carries_the_settings_and_the_key():
    with ScriptedServer(["4"]) as server:
        assert send(server.url, params={"top_p": 0.9}) == [Reply("4", Usage(1, 10, 5))]
    [seen] = server.requests
    assert seen.path == "/v1/chat/completions"
    assert seen.headers["Authorization"] == f"Bearer {KEY}"
    assert seen.body == {
        "model": "m",
        "messages": REQUEST.messages,
        "temperature": 0.7,
        "max_tokens": 50,
        "top_p": 0.9,
    }


def test_a_large_prompt_arrives_whole():
    messages = [{"role": "user", "content": "é" * 2**19}]
    with ScriptedServer(["4"]) as server:
        send(server.url, Request(messages, 0.7, 50))
    assert server.requests[0].body["messages"] == messages


def test_a_lone_surrogate_is_not_sent():
    with ScriptedServer(["4"]) as server:
        send(server.url, Request([{"role": "user", "content": "a\ud83d 😀"}], 0.7, 50))
    assert server.requests[0].body["messages"][0]["content"] == "a? 😀"


def test_a_query_in_the_base_url_stays_at_the_end():
    with ScriptedServer(["4"]) as server:
        send(server.url + "?api-version=1")
    assert server.requests[0].path == "/v1/chat/completions?api-version=1"


@pytest.mark.parametrize(
    ("answer", "text", "status"),
    [
        (completion(None), "", "empty"),
        (completion(" \n"), "", "empty"),
        (completion("", reasoning_content="Hmm."), "", "empty"),
        (completion("4", reasoning_content="Hmm."), "4", "ok"),
        (completion("<think>5? No.</think>\n4"), "4", "ok"),
        (
            completion(
                [{"type": "text", "text": "4"}, {"type": "reasoning", "text": "Hmm."}, None, "2"]
            ),
            "42",
            "ok",
        ),
        (completion("It is", finish_reason="length"), "It is", "cut_off"),
        (completion("<think>Let me", finish_reason="length"), "", "cut_off"),
        (completion(None, finish_reason="length", reasoning="Let me"), "", "cut_off"),
        (completion(None, refusal="I cannot."), "I cannot.", "refused"),
        (completion([{"type": "refusal", "refusal": "No."}]), "No.", "refused"),
        (completion("It", finish_reason="content_filter"), "It", "refused"),
        ({"choices": [{"finish_reason": "content_filter"}]}, "", "refused"),
        (completion("a\0b\ud83dc 😀"), "a\ufffdb\ufffdc 😀", "ok"),
        (
            Response(b'\xef\xbb\xbf{"choices": [{"message": {"content": "a\xffb"}}]}'),
            "a\ufffdb",
            "ok",
        ),
        (completion("4") | {"error": None}, "4", "ok"),
    ],
)
def test_replies(answer, text, status):
    reply = outcome_of(answer)
    assert (reply.text.strip(), reply.status, reply.usage.calls) == (text, status, 1)


def test_tool_calls_keep_their_text_and_get_distinct_ids():
    tools = [{"type": "function", "function": {"name": "add"}}]
    calls = [
        tool_call('{"a": 1}', id="x"),
        tool_call('{"a": \0', id="x"),
        tool_call({"a": 2}),
        tool_call(None, id=""),
    ]
    with ScriptedServer([completion(None, finish_reason="tool_calls", tool_calls=calls)]) as server:
        [reply] = send(server.url, Request(REQUEST.messages, 0.7, 50, tools))
    assert server.requests[0].body["tools"] == tools
    assert reply.status == "ok"
    assert reply.tool_calls == (
        ToolCall("x", "add", '{"a": 1}'),
        ToolCall("x_1", "add", '{"a": \ufffd'),
        ToolCall("call_1_2", "add", '{"a": 2}'),
        ToolCall("call_1_3", "add", "{}"),
    )


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        (
            {"completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 8}},
            Usage(1, 10, 5, 8),
        ),
        (
            {"completion_tokens": 5, "prompt_tokens_details": None, "prompt_cache_hit_tokens": 99},
            Usage(1, 10, 5, 10),
        ),
        (
            {"completion_tokens": 50, "completion_tokens_details": {"reasoning_tokens": 45}},
            Usage(1, 10, 50),
        ),
        ({"completion_tokens": 5, "total_tokens": 60}, Usage(1, 10, 50)),
        ({"completion_tokens": None}, Usage(1, 10, 2, estimated_calls=1)),
    ],
)
def test_reported_usage(counts, usage):
    assert outcome_of(completion("Four.", usage={"prompt_tokens": 10, **counts})).usage == usage


@pytest.mark.parametrize(
    "counts", [None, (0, 0), "n/a", {"prompt_tokens": -1, "completion_tokens": float("nan")}]
)
def test_missing_usage_is_estimated_with_the_reasoning(counts):
    reply = outcome_of(completion("Four.", usage=counts, reasoning_content="x" * 30))
    assert reply.usage == Usage(1, REQUEST.estimate_prompt_tokens(), 12, estimated_calls=1)


def test_refused_fields_are_learnt_once_while_many_requests_are_in_flight(caplog):
    all_in_flight = threading.Barrier(16, timeout=30)

    def fussy(body):
        if "max_tokens" in body:
            all_in_flight.wait()
            return NO_MAX_TOKENS
        return NO_TEMPERATURE if "temperature" in body else NO_SEED if "seed" in body else "4"

    with ScriptedServer(fussy) as server:
        replies = send(server.url, rounds=(16, 1), params={"seed": 1})
    assert [reply.text for reply in replies] == ["4"] * 17
    assert server.requests[-1].body == {
        "model": "m",
        "messages": REQUEST.messages,
        "max_completion_tokens": 50,
    }
    assert re.findall(r"does not take (\w+)", caplog.text) == ["temperature", "seed"]


def test_a_field_that_is_refused_again_ends_the_negotiation():
    with ScriptedServer(lambda body: NO_MAX_TOKENS) as server:
        [failure] = send(server.url)
    assert isinstance(failure, EndpointError)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "answer",
    [
        error(400, "Please reduce the length of the messages.", code="context_length_exceeded"),
        error(400, "Your input exceeds the context window of this model."),
        error(
            400,
            "This endpoint's maximum context length is 8192 tokens. "
            "However, you requested about 9000.",
        ),
        error(
            200,
            "Provider returned error",
            code=400,
            metadata={"raw": "prompt is too long: 9000 > 8192"},
        ),
        Response(
            {
                "object": "error",
                "message": "The prompt is longer than the maximum model length of 512.",
            },
            400,
        ),
        error(
            400, "'max_tokens' is too large: 50. This model's maximum context length is 64 tokens."
        ),
        error(
            400,
            "request (908 tokens) exceeds the available context size",
            type="exceed_context_size_error",
        ),
        Response({"error": "the input length exceeds the context length"}, 500),
        error(400, "prompt too long; exceeded max context length by 12 tokens"),
    ],
)
def test_a_context_overflow_is_an_unbilled_reply(answer):
    assert outcome_of(answer) == Reply("", NO_USAGE, "overflow")


@pytest.mark.parametrize(
    "answer",
    [
        error(400, "The response was filtered.", code="content_filter"),
        error(400, "Your request was rejected.", code="content_policy_violation"),
        error(
            400,
            "Your prompt was flagged as potentially violating our usage policy.",
            code="invalid_prompt",
        ),
        error(403, 'The model requires moderation. Your input was flagged for "violence".'),
    ],
)
def test_a_prompt_refused_by_policy_is_an_unbilled_reply(answer):
    assert outcome_of(answer) == Reply("", NO_USAGE, "refused")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        *[(error(status, "Busy."), "Busy.") for status in (408, 409, 500, 502, 503, 529)],
        (error(200, "Busy.", code=502), "HTTP 502"),
        (error(200, "Busy."), "Busy."),
        (
            {
                "choices": [
                    {
                        "message": {"content": "It"},
                        "finish_reason": "error",
                        "error": {"message": "Gone"},
                    }
                ]
            },
            "Gone",
        ),
        (Response([{"error": {"message": "Busy."}}], 503), '"Busy."'),
        (Response("<html><h1>Bad\n gateway</h1></html>", 502), '"Bad gateway"'),
        (Response("<html>Sign in</html>"), "Sign in"),
        (Response('{"choices": [{"mess'), "no chat completion"),
        (Response("[" * 100_000), "no chat completion"),
        (Response(b""), "no chat completion"),
        ({"choices": []}, "no chat completion"),
    ],
)
def test_faults_worth_retrying(answer, words):
    failure = outcome_of(answer)
    assert isinstance(failure, TransientError)
    assert words in str(failure)
    assert (failure.wait, failure.rate_limited, failure.maybe_billed) == (None, False, False)


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after-ms": "250", "Retry-After": "1"}, 0.25),
        ({"retry-after-ms": "soon", "Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"Retry-After": formatdate(time.time() + 1e6, usegmt=True)}, pytest.approx(1e6, rel=0.1)),
        ({"Retry-After": "inf"}, None),
        ({}, None),
    ],
)
@pytest.mark.parametrize("status", [429, 200])
def test_a_rate_limit_says_how_long_to_wait(status, headers, wait):
    failure = outcome_of(error(status, "Slow down.", code=429, headers=headers))
    assert (failure.rate_limited, failure.wait) == (True, wait)


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        (error(401, "Unauthorized"), "TEST_KEY holds a valid key"),
        (
            Response([{"error": {"message": "API key not valid."}}], 400),
            "TEST_KEY holds a valid key",
        ),
        (error(200, "No.", code="invalid_api_key"), "TEST_KEY holds a valid key"),
        (error(404, "The model `m` does not exist."), "Set name"),
        (error(400, "m is not a valid model ID"), "Set name"),
        (error(429, "Check your plan.", type="insufficient_quota"), "Add credit"),
        (error(402, "Pay up."), "Add credit"),
        (error(200, "Pay up.", code=402), "Add credit"),
        (Response("404 page not found", 404), "Check base_url"),
        (Response({"detail": "Method Not Allowed"}, 405), "Check base_url"),
        (error(400, "temperature must be at most 0.5"), "max_tokens, temperature and params"),
        (
            error(400, "max_tokens is too large: 50. This model supports at most 16."),
            "max_tokens, temperature",
        ),
    ],
)
def test_permanent_faults_name_the_place_and_a_remedy(answer, remedy):
    failure = outcome_of(answer)
    assert isinstance(failure, EndpointError)
    assert str(failure).startswith('Model "m" at http://127.0.0.1:')
    assert remedy in str(failure)


def test_an_error_is_one_short_printable_line():
    message = str(outcome_of(error(400, "\x1b[2J\ud800 bad\n" * 10_000)))
    assert message.isprintable()
    assert len(message) < 700


def test_a_redirect_is_explained_and_not_followed():
    with ScriptedServer([]) as elsewhere:
        failure = outcome_of(Response(status=307, headers={"Location": elsewhere.url}))
    assert isinstance(failure, EndpointError)
    assert elsewhere.url in str(failure)
    assert elsewhere.requests == []


@pytest.mark.parametrize("answer", [HANG, Response(completion("4" * 10_000), trickle=0.01)])
def test_the_timeout_bounds_the_whole_call_and_the_next_call_works(answer):
    with ScriptedServer([answer, "4"]) as server:
        failure, reply = send(server.url, rounds=(1, 1), timeout=0.7)
    assert failure.maybe_billed
    assert "within 0.7 s" in str(failure)
    assert reply.text == "4"


def test_a_cancelled_call_leaves_the_backend_usable():
    async def run(server):
        async with opened(server.url) as backend:
            call = asyncio.create_task(backend.send(REQUEST))
            while not server.requests:
                await asyncio.sleep(0.005)
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
            return await backend.send(REQUEST)

    with ScriptedServer([HANG, "4"]) as server:
        assert asyncio.run(run(server)).text == "4"


def test_a_server_that_is_not_listening_billed_nothing():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        [failure] = send(f"http://127.0.0.1:{reserved.getsockname()[1]}/v1", timeout=2)
    assert "cannot be reached" in str(failure)
    assert not failure.maybe_billed


@pytest.mark.parametrize(
    "answer",
    [
        DROP,
        Response("{", headers={"Content-Length": "99"}, hang_up=True),
        Response("not gzip", headers={"Content-Encoding": "gzip"}),
        Response(
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", raw=True, hang_up=True
        ),
    ],
)
def test_a_new_connection_that_breaks_is_left_to_the_caller_to_retry(answer):
    assert outcome_of(answer).maybe_billed


@pytest.mark.parametrize(
    "script", [[Response(completion("a"), hang_up=True), "b"], ["a", DROP, "b"]]
)
def test_a_stale_connection_is_replaced(script):
    with ScriptedServer(script) as server:
        replies, counted = through_the_gateway(server.url, rounds=(1, 1))
    assert [reply.text for reply in replies] == ["a", "b"]
    assert counted >= len(server.requests)


def test_a_pool_full_of_stale_connections_costs_one_more_request():
    all_in_flight = threading.Barrier(4, timeout=30)

    def drop_old_connections(body):
        ports = [seen.client_port for seen in server.requests]
        if len(ports) <= 4:
            all_in_flight.wait()
        return DROP if len(ports) > 4 and ports[-1] in ports[:4] else "4"

    with ScriptedServer(drop_old_connections) as server:
        replies, counted = through_the_gateway(server.url, rounds=(4, 1))
    assert [reply.text for reply in replies] == ["4"] * 5
    assert counted == len(server.requests) == 6


@pytest.mark.parametrize(
    "first", ["a", DROP, Response(completion("a"), headers={"Connection": "close"})]
)
def test_the_backend_never_resends_on_a_broken_connection(first):
    with ScriptedServer([first, DROP]) as server:
        assert isinstance(send(server.url, rounds=(1, 1))[1], TransientError)
    assert len(server.requests) == 2


def test_256_requests_are_in_flight_at_once_and_keep_their_connections():
    all_in_flight = threading.Barrier(256, timeout=30)
    with ScriptedServer(lambda body: str(all_in_flight.wait())) as server:
        replies = send(server.url, rounds=(256, 256))
    assert sorted(int(reply.text) for reply in replies) == sorted([*range(256)] * 2)
    assert len({seen.client_port for seen in server.requests}) == 256


@pytest.mark.parametrize("packed", [False, True])
def test_an_oversized_reply_is_abandoned_before_its_end(packed):
    body = b" " * (MAX_REPLY_BYTES + 1)
    # The promised end never comes, so a client that waited for it would time out.
    headers = {"Content-Length": str(2**40)} | ({"Content-Encoding": "gzip"} if packed else {})
    with ScriptedServer(
        [Response(gzip.compress(body, 1) if packed else body, headers=headers), "4"]
    ) as server:
        huge, following = send(server.url, rounds=(1, 1), timeout=30)
    assert huge == Reply(
        "", Usage(1, REQUEST.estimate_prompt_tokens(), 50, estimated_calls=1), "malformed"
    )
    assert following.text == "4"


@pytest.mark.parametrize(
    "echo", [KEY, KEY[:20], KEY[-14:], f"{KEY[:11]}*****{KEY[-4:]}", f"sk-...{KEY[-4:]}"]
)
@pytest.mark.parametrize(
    "answer",
    [
        lambda echo: error(401, f"Incorrect API key provided: {echo}."),
        lambda echo: error(500, "." * 385 + echo),
        lambda echo: Response(f"<p>{echo}</p>"),
        lambda echo: Response(status=302, headers={"Location": f"/login?key={echo}"}),
        lambda echo: Response(f"{echo}\r\n\r\n", raw=True, hang_up=True),
        lambda echo: completion(f"You sent {echo}", tool_calls=[tool_call(echo, id=echo)]),
    ],
)
def test_an_echoed_key_is_hidden(answer, echo):
    outcome = outcome_of(answer(echo))
    shown = repr(outcome)
    if isinstance(outcome, Exception):
        assert (outcome.__cause__, outcome.__context__) == (None, None)
        shown += "".join(traceback.format_exception(outcome))
    assert "[key]" in shown
    assert not [start for start in range(8, len(KEY) - 2) if KEY[start : start + 3] in shown]


def test_the_backend_does_not_show_its_key():
    with ScriptedServer([]) as server:
        backend = backend_at(server.url)
    assert KEY not in repr(backend) + repr(vars(backend))


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("EMPTY", "The set is EMPTY."),
        (KEY, "A **task** to ask... at risk-*"),
        ("test-key-12345", "A test... **2345**"),
    ],
)
def test_ordinary_text_is_not_taken_for_the_key(monkeypatch, key, text):
    monkeypatch.setenv("TEST_KEY", key)
    assert outcome_of(text).text == text


@pytest.mark.parametrize("value", ["", " ", "secret\nsecret", "Bearer secret", "“secret”"])
def test_an_unusable_key_is_refused_at_once(remote, monkeypatch, value):
    monkeypatch.setenv("TEST_KEY", value)
    with (
        ScriptedServer([]) as server,
        pytest.raises(InputError, match="export TEST_KEY=") as caught,
    ):
        backend_at(server.url)
    assert "secret" not in str(caught.value)


def test_space_around_a_key_is_dropped(remote, monkeypatch):
    monkeypatch.setenv("TEST_KEY", f" {KEY}\r\n")
    with ScriptedServer(["4"]) as server:
        send(server.url)
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_loopback_needs_no_key_until_it_asks_for_one(monkeypatch):
    monkeypatch.delenv("TEST_KEY")
    with ScriptedServer(["4", error(401, "Who are you?")]) as server:
        reply, failure = send(server.url, rounds=(1, 1))
    assert reply.text == "4"
    assert "Authorization" not in server.requests[0].headers
    assert "Set TEST_KEY" in str(failure)


@pytest.mark.parametrize(
    ("loopback", "variable", "no_proxy", "route"),
    [
        (True, "HTTP_PROXY", "", "direct"),
        (False, "HTTP_PROXY", "", "proxied"),
        (False, "ALL_PROXY", "", "proxied"),
        (False, "HTTP_PROXY", "127.0.0.1", "direct"),
    ],
)
def test_only_other_hosts_go_through_a_proxy(
    request, monkeypatch, loopback, variable, no_proxy, route
):
    if not loopback:
        request.getfixturevalue("remote")
    with ScriptedServer(["proxied"]) as proxy:
        monkeypatch.setenv(variable, proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("NO_PROXY", no_proxy)
        assert outcome_of("direct").text == route


def test_an_unusable_proxy_is_named_without_its_password(remote, monkeypatch):
    with ScriptedServer([]) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("http://", "ftp://me:hunter2@"))
        failure = outcome_of("4")
    assert isinstance(failure, InputError)
    assert "HTTP_PROXY" in str(failure)
    assert "hunter2" not in "".join(traceback.format_exception(failure))


def test_a_proxy_that_opens_no_tunnel_billed_nothing_and_its_password_is_hidden(
    remote, monkeypatch
):
    with ScriptedServer([]) as proxy, ScriptedServer([]) as server:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("http://", "http://me:hunter2@"))
        [failure] = send(server.url.replace("http:", "https:"))
    assert not failure.maybe_billed
    assert "501" in str(failure)
    assert "hunter2" not in str(failure)


def test_a_proxy_that_wants_another_login_stops_the_run(remote, monkeypatch):
    refusal = Response(status=407)
    monkeypatch.setattr(
        "tests.support.scripted._Handler.do_CONNECT",
        lambda self: self._write(refusal),
        raising=False,
    )
    with ScriptedServer([]) as proxy, ScriptedServer([]) as server:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("http://", "http://me:hunter2@"))
        [failure] = send(server.url.replace("http:", "https:"))
    assert isinstance(failure, EndpointError)
    assert "barred by the proxy" in str(failure)
    assert "hunter2" not in str(failure)


@pytest.fixture
def certificate(tmp_path):
    """A file with a self-signed certificate for 127.0.0.1, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    signed = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
        )
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "test.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


def test_a_private_certificate_is_trusted_only_when_named(monkeypatch, certificate):
    with serving_tls(certificate) as server:
        [untrusted] = send(server.url)
        monkeypatch.setenv("SSL_CERT_FILE", f"{certificate}.missing")
        [unreadable] = send(server.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        [reply] = send(server.url)
    for failure in (untrusted, unreadable):
        assert isinstance(failure, EndpointError)
        assert "SSL_CERT_FILE" in str(failure)
    assert reply.text == "4"


def serving_tls(certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    return ScriptedServer(["4"], tls=tls)


@pytest.mark.skipif(sys.platform != "linux", reason="it moves Linux's store of certificates")
def test_a_certificate_in_the_systems_store_is_trusted(monkeypatch, certificate):
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(variable, raising=False)
    nowhere = ssl.get_default_verify_paths()._replace(cafile=None, capath=None)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: nowhere)
    monkeypatch.setattr("truststore._openssl._CA_FILE_CANDIDATES", [str(certificate)])
    with serving_tls(certificate) as server:
        assert send(server.url) == [Reply("4", Usage(1, 10, 5))]


@pytest.mark.parametrize("login", ["", "me:hunter2@"])
@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"])
def test_a_proxy_sees_only_its_own_login(remote, monkeypatch, certificate, variable, login):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("TEAM", "team-of-the-user")
    with serving_tls(certificate) as server, tunnelling(server.url) as proxy:
        monkeypatch.setenv(variable, f"http://{login}127.0.0.1:{proxy.port}")
        [reply] = send(server.url, headers_env={"X-Team": "TEAM"})
    assert reply.text == "4"
    assert (base64.b64encode(b"me:hunter2") in proxy.seen) == bool(login)
    assert KEY.encode() not in proxy.seen
    assert b"team-of-the-user" not in proxy.seen
    [arrived] = server.requests
    assert arrived.headers["Authorization"] == f"Bearer {KEY}"
    assert arrived.headers["X-Team"] == "team-of-the-user"
    assert "Proxy-Authorization" not in arrived.headers

"""A real HTTP server on loopback that answers as a test tells it to.

    with ScriptedServer(["first reply", error(429, "slow down"), "second reply"]) as server: ...
    with ScriptedServer(lambda body: body["messages"][-1]["content"].upper()) as server: ...

An answer is the reply's text, a whole JSON body (see `completion`), or a `Response`.
"""

import contextlib
import json
import socket
import ssl
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self


@dataclass(frozen=True)
class Response:
    """Text and bytes are sent as they are, and any other body as JSON."""

    body: Any = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0.0  # seconds before the headers
    trickle: float = 0.0  # seconds before each byte of the body
    hang_up: bool = False  # close the connection afterwards, unannounced
    raw: bool = False  # send the body alone, with no status line or headers


HANG = Response(delay=3600)
DROP = Response(raw=True, hang_up=True)

Answer = str | dict[str, Any] | Response


@dataclass(frozen=True)
class Received:
    path: str
    headers: Message
    body: dict[str, Any]
    client_port: int  # the same for requests that shared a connection


def completion(
    content: Any, *, finish_reason: str = "stop", usage: Any = (10, 5), **message: Any
) -> dict[str, Any]:
    """`usage` is a pair of prompt and completion tokens, or else is sent as it is."""
    if isinstance(usage, tuple):
        usage = {
            "prompt_tokens": usage[0],
            "completion_tokens": usage[1],
            "total_tokens": sum(usage),
        }
    choice = {
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
    return {"choices": [choice]} | ({} if usage is None else {"usage": usage})


def error(
    status: int, message: str, *, headers: Mapping[str, str] | None = None, **fields: Any
) -> Response:
    return Response({"error": {"message": message, **fields}}, status, headers or {})


class ScriptedServer:
    """`url` is a base_url, and `requests` lists what arrived.

    A function is called from many threads at once.

    If the function raises or the list runs out, the client gets a 400 and leaving the context
    raises that error.
    """

    def __init__(
        self,
        script: Iterable[Answer] | Callable[[dict[str, Any]], Answer],
        *,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.requests: list[Received] = []
        self._server = _Server(script if callable(script) else _in_order(script), self.requests)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_address[1]}/v1"
        self._thread = threading.Thread(
            target=self._server.serve_forever, args=(0.005,), daemon=True
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stopping.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._server.failures:
            raise self._server.failures[0]


def _in_order(answers: Iterable[Answer]) -> Callable[[dict[str, Any]], Answer]:
    remaining = deque(answers)

    def answer(body: dict[str, Any]) -> Answer:
        assert remaining, "The server got more requests than its script has answers."
        return remaining.popleft()

    return answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(
        self, script: Callable[[dict[str, Any]], Answer], requests: list[Received]
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests = script, requests
        self.stopping = threading.Event()
        self.connections: set[socket.socket] = set()
        self.failures: list[BaseException] = []

    def handle_error(self, request: Any, client_address: Any) -> None:
        if failure := sys.exception():
            self.failures.append(failure)
        with contextlib.suppress(OSError):
            request.sendall(
                b"HTTP/1.1 400 The script failed\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        # Clients that time out, or are killed, hang up at any point.
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        if len(payload := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        body = json.loads(payload)
        self.server.requests.append(Received(self.path, self.headers, body, self.client_address[1]))
        answer = self.server.script(body)
        if not isinstance(answer, Response):
            answer = Response(completion(answer) if isinstance(answer, str) else answer)
        self._write(answer)

    def _write(self, response: Response) -> None:
        body = (
            response.body if isinstance(response.body, str | bytes) else json.dumps(response.body)
        )
        payload = body.encode() if isinstance(body, str) else body
        self._pause(response.delay)
        if not response.raw:
            self.send_response_only(response.status)
            headers = {
                "Content-Type": "application/json",
                "Content-Length": str(len(payload)),
                **response.headers,
            }
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
        for piece in [bytes([byte]) for byte in payload] if response.trickle else [payload]:
            self._pause(response.trickle)
            self.wfile.write(piece)
        self.close_connection |= response.hang_up

    def _pause(self, seconds: float) -> None:
        if seconds and self.server.stopping.wait(seconds):
            raise ConnectionAbortedError

    def log_message(self, format: str, *args: Any) -> None:
        pass

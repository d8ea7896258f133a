"""Carries JSON to an endpoint and back, once: the key, proxies, TLS, and what a failed connection means."""

import asyncio
import contextlib
import io
import json
import os
import re
import ssl
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol

import aiohttp  # httpx takes twice the CPU for a call, and the cost of its pool is quadratic in its size
import httpx

from directives.errors import InputError
from evaluators.models.backend import EndpointError, TransientError
from evaluators.models.config import ModelConfig
from evaluators.models.scrubber import QUOTE_LENGTH, Scrubber

MAX_REPLY_BYTES = (
    16 * 2**20
)  # about four million tokens, far more than any model writes in one call
CONNECT_SECONDS = 30.0
IDLE_SECONDS = 15.0  # for which an unused connection is kept
_SECRET_HEADER = re.compile("auth|key|token|secret|password|cookie|signature", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Response:
    """`document` is empty unless the body is a JSON object. `text` is the start of the body, for messages."""

    status: int
    headers: Mapping[str, str]
    document: dict[str, Any]
    text: str


class Transport(Protocol):
    config: ModelConfig
    place: str  # for messages
    has_key: bool
    scrubber: Scrubber

    async def post(
        self, path: str, fields: Mapping[str, Any], deadline: float
    ) -> Response | None: ...

    async def close(self) -> None: ...


class Endpoint:
    """A model's base_url. Use it within one event loop."""

    def __init__(self, config: ModelConfig) -> None:
        key, own_headers = _read_key(config), _read_headers(config)
        # A value may be a scheme and a token, or a plain label that replies are free to hold.
        tokens = [
            value.split()[-1] for name, value in own_headers.items() if _SECRET_HEADER.search(name)
        ]
        self.config, self.has_key, self.scrubber = (
            config,
            bool(key or tokens),
            Scrubber(key, *tokens),
        )
        self.place = self.scrubber.quote(f'Model "{config.name}" at {config.base_url}')
        self._url = _base_url(config)
        self._headers = {
            "User-Agent": "beatblind",
            "Accept": "application/json",
            "Accept-Encoding": "identity",
            "Content-Type": "application/json",
            **({"Authorization": f"Bearer {key}"} if key else {}),
            **{name.title(): value for name, value in own_headers.items()},
        }
        self._sessions: dict[
            bool, aiohttp.ClientSession
        ] = {}  # by whether it keeps its connections
        self._pool_suspect_until = 0.0

    async def post(self, path: str, fields: Mapping[str, Any], deadline: float) -> Response | None:
        """The response, or None if its body is over `MAX_REPLY_BYTES` and was abandoned as it arrived."""
        # A lone surrogate becomes "?": llama.cpp answers 500 to an escaped one, however often it is retried.
        payload = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(
            errors="replace"
        )
        body = (
            io.BytesIO(payload) if len(payload) > 2**20 else payload
        )  # aiohttp warns of large plain bodies
        url = str(self._url.copy_with(path=self._url.path.rstrip("/") + path))
        session, progress = self._session(), {"connected": False}
        try:
            async with (
                asyncio.timeout_at(deadline),
                session.post(
                    url, data=body, allow_redirects=False, trace_request_ctx=progress
                ) as answer,
            ):
                return await _download(answer)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            if progress["connected"] and isinstance(error, aiohttp.ClientConnectionError):
                # The pool's other connections may be as dead, and each would use up one of the gateway's tries.
                self._pool_suspect_until = time.monotonic() + IDLE_SECONDS
            failure = self._explain(error, sent=progress["connected"])
        # Raised out here so that it has no context: the original error holds the request's headers.
        raise failure

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    def _session(self) -> aiohttp.ClientSession:
        pooled = time.monotonic() >= self._pool_suspect_until
        if pooled not in self._sessions:
            trace = aiohttp.TraceConfig()
            trace.on_connection_create_end.append(_note_connection)
            trace.on_connection_reuseconn.append(_note_connection)
            self._sessions[pooled] = aiohttp.ClientSession(
                proxy=self._proxy(),
                connector=aiohttp.TCPConnector(
                    limit=0,
                    ssl=self._tls(),
                    force_close=not pooled,
                    keepalive_timeout=IDLE_SECONDS if pooled else None,
                ),
                headers=self._headers,
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                trace_configs=[trace],
            )
        return self._sessions[pooled]

    def _explain(self, error: Exception, *, sent: bool) -> Exception:
        # The text of a response error ends in a URL, which for a proxy may hold a password.
        said = (
            f"{error.status} {error.message}"
            if isinstance(error, aiohttp.ClientResponseError)
            else str(error)
        )
        place = self.place
        detail = self.scrubber.quote(said) or (
            "timed out" if isinstance(error, TimeoutError) else "no detail"
        )
        if isinstance(error, TimeoutError) and sent:
            return TransientError(
                f"{place} did not finish its reply within {self.config.timeout:g} s. "
                "If it is only slow, raise timeout or lower concurrency.",
                maybe_billed=True,
            )
        if isinstance(error, ssl.SSLCertVerificationError):
            return EndpointError(
                f"{place} has a certificate that is not trusted ({detail}). "
                "If a private authority signed it, name that authority's certificate file in SSL_CERT_FILE."
            )
        if "WRONG_VERSION_NUMBER" in detail:
            return EndpointError(f"{place} does not speak TLS ({detail}). Try http:// in base_url.")
        if isinstance(error, aiohttp.ClientHttpProxyError) and error.status in (403, 407):
            return EndpointError(
                f"{place} is barred by the proxy ({detail}). Check HTTPS_PROXY and NO_PROXY."
            )
        if sent:
            return TransientError(f"{place} broke off its reply ({detail}).", maybe_billed=True)
        return TransientError(
            f"{place} cannot be reached ({detail}). Check base_url, and that the server is running."
        )

    def _tls(self) -> ssl.SSLContext | bool:
        try:
            return httpx.create_ssl_context() if self._url.scheme == "https" else True
        except OSError as error:
            raise EndpointError(
                f"{self.place}: the trusted certificates cannot be read ({error}). "
                "Point SSL_CERT_FILE at a PEM file, or unset it."
            ) from None

    def _proxy(self) -> str | None:
        if self.config.on_loopback:
            return None
        proxies = urllib.request.getproxies()
        proxy = proxies.get(self._url.scheme) or proxies.get("all")
        if not proxy or urllib.request.proxy_bypass(self._url.netloc.decode()):
            return None
        with contextlib.suppress(httpx.InvalidURL):  # its message may quote a password
            url = httpx.URL(proxy if "://" in proxy else f"http://{proxy}")
            if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
                return str(url)
        raise InputError(
            f"{self.place}: the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an HTTP proxy's URL. "
            "Give one such as http://proxy:3128, or list the endpoint's host in NO_PROXY."
        )


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


async def _note_connection(session: object, context: SimpleNamespace, details: object) -> None:
    """Once a request has a connection it goes out, and so may be billed."""
    context.trace_request_ctx["connected"] = True


async def _download(answer: aiohttp.ClientResponse) -> Response | None:
    body = bytearray()
    while len(body) <= MAX_REPLY_BYTES and (chunk := await answer.content.read(2**16)):
        body += chunk
    if (
        len(body) > MAX_REPLY_BYTES and answer.status < 300
    ):  # an error is still an error, whatever its size
        return None
    start = body[: 50 * QUOTE_LENGTH].decode(errors="replace")
    try:
        parsed = json.loads(body.decode("utf-8-sig", errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return Response(answer.status, answer.headers, {}, re.sub("<[^<>]*>", " ", start))
    document = as_object(
        parsed[0] if isinstance(parsed, list) and parsed else parsed
    )  # an error may come in a list
    # An escaped key would slip past the scrubber.
    return Response(answer.status, answer.headers, document, start.replace("\\/", "/"))


def _base_url(config: ModelConfig) -> httpx.URL:
    try:
        url = httpx.URL(config.base_url or "")
    except httpx.InvalidURL as error:
        raise InputError(
            f'Model "{config.name}": base_url is not valid ({error}). Give a URL such as http://127.0.0.1:8000/v1.'
        ) from None
    return url.copy_with(
        path=url.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
    )


def _read_headers(config: ModelConfig) -> dict[str, str]:
    headers = {
        name: os.environ.get(variable, "").strip() for name, variable in config.headers_env.items()
    }
    for name, value in headers.items():
        if not re.fullmatch("[ -~]+", value):
            cause = "holds a line break or a character outside ASCII" if value else "is not set"
            raise InputError(
                f'Model "{config.name}" at {config.base_url}: the environment variable that headers_env.{name} names '
                f"{cause}. Put the header's value in it."
            )
    return headers


def _read_key(config: ModelConfig) -> str:
    variable = config.api_key_env
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    if re.fullmatch("[!-~]+", key):
        return key
    if config.on_loopback:
        return ""
    cause = "holds a space, a line break or a character outside ASCII" if key else "is not set"
    raise InputError(
        f'Model "{config.name}" at {config.base_url}: the environment variable {variable} {cause}. '
        f"Put the key alone in it (export {variable}=...), or set api_key_env=null if the endpoint needs no key."
    )

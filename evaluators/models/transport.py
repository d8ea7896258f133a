"""Carries JSON to an endpoint and back, once: the key, proxies, TLS, and what a failure means."""

import asyncio
import contextlib
import json
import os
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol
from urllib.parse import quote

import httpx
import truststore
from httpx_aiohttp import AiohttpTransport

from directives.credentials import require_variables, resolved, with_variables
from directives.errors import InputError
from directives.wire import FORMATS
from directives.wire.call import as_object
from evaluators.models.backend import EndpointError, TransientError
from evaluators.models.config import ModelConfig
from evaluators.models.scrubber import QUOTE_LENGTH, Scrubber

# About four million tokens, far more than any model writes in one call.
MAX_REPLY_BYTES = 16 * 2**20
CONNECT_SECONDS = 30.0
IDLE_SECONDS = 15.0  # for which an unused connection is kept
_SECRET_HEADER = re.compile("auth|key|token|secret|password|cookie|signature", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Response:
    """An HTTP response.

    `document` is empty unless the body is a JSON object. `text` is its start, for messages.
    """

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
    """A model's base_url. Use it within one event loop.

    Requests go straight to httpx-aiohttp's transport. httpx's own takes nearly twice the CPU for a
    call, and a client would add only cookies and redirects, which are not wanted.
    """

    def __init__(self, config: ModelConfig) -> None:
        key = _read_key(config)
        extra_headers = _read_headers(config)
        # A value may be a scheme and a token, or a plain label that replies are free to hold.
        tokens = [
            value.split()[-1]
            for name, value in extra_headers.items()
            if _SECRET_HEADER.search(name)
        ]
        self.config = config
        self._variables = require_variables(
            [config.base_url, config.params], f'Model "{config.name}"'
        )
        self.has_key = bool(key or tokens or self._variables)
        self.scrubber = Scrubber(key, *tokens, *self._variables.values())
        self.place = self.scrubber.quote(f'Model "{config.name}" at {config.address}')
        self._url = _base_url(config, self._variables)
        self._urls = {
            wire.PATH: self._url.copy_with(path=self._url.path.rstrip("/") + wire.PATH)
            for wire in FORMATS.values()
        }
        self._headers = {
            "User-Agent": "beatblind",
            "Accept": "application/json",
            "Accept-Encoding": "identity",
            "Content-Type": "application/json",
            **{name.title(): value for name, value in FORMATS[config.api].HEADERS.items()},
            **({"Authorization": f"Bearer {key}"} if key else {}),
            **{name.title(): value for name, value in extra_headers.items()},
        }
        self._pool: httpx.AsyncBaseTransport | None = None
        self._opened: list[httpx.AsyncBaseTransport] = []

    async def post(self, path: str, fields: Mapping[str, Any], deadline: float) -> Response | None:
        """The response, or None if its body is over `MAX_REPLY_BYTES` and was abandoned."""
        fields = with_variables(fields, self.config.params, self._variables)
        # A lone surrogate becomes "?": llama.cpp answers 500 to an escaped one, on every retry.
        text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
        body = _Body(text.encode(errors="replace"))
        request = httpx.Request(
            "POST",
            self._urls[path],
            headers={**self._headers, "Content-Length": str(len(body.content))},
            content=body,
            extensions={"timeout": {"connect": CONNECT_SECONDS}},
        )
        pool = self._pool or self._open_pool()
        try:
            async with asyncio.timeout_at(deadline):
                answer = await pool.handle_async_request(request)
                async with contextlib.aclosing(answer):
                    return await _download(answer)
        except Exception as error:  # noqa: BLE001 - the transport lets its parser's errors through
            if body.was_sent and not isinstance(error, TimeoutError) and pool is self._pool:
                # Its other connections may be as dead, and each would use up one of the retries.
                self._pool = None
            failure = self._explain(error, sent=body.was_sent)
        # Raised out here so that it has no context: the original error holds the request's headers.
        raise failure

    async def close(self) -> None:
        self._pool = None
        while self._opened:
            await self._opened.pop().aclose()

    def _open_pool(self) -> httpx.AsyncBaseTransport:
        limits = httpx.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS)
        self._pool = AiohttpTransport(verify=self._tls, proxy=self._proxy, limits=limits)
        self._opened.append(self._pool)
        return self._pool

    def _explain(self, error: Exception, *, sent: bool) -> Exception:
        place = self.place
        timed_out = isinstance(error, TimeoutError | httpx.TimeoutException)
        detail = self.scrubber.quote(str(error)) or ("timed out" if timed_out else "no detail")
        if timed_out and sent:
            return TransientError(
                f"{place} did not finish its reply within {self.config.timeout:g} s. "
                "If it is only slow, raise timeout or lower concurrency.",
                maybe_billed=True,
            )
        if sent:
            return TransientError(f"{place} broke off its reply ({detail}).", maybe_billed=True)
        if _is_untrusted(error):
            return EndpointError(
                f"{place} has a certificate that is not trusted ({detail}). If a private authority "
                "signed it, add that to the system's store, or name its file in SSL_CERT_FILE."
            )
        if "WRONG_VERSION_NUMBER" in detail:
            return EndpointError(f"{place} does not speak TLS ({detail}). Try http:// in base_url.")
        if isinstance(error, httpx.ProxyError) and detail.startswith(("403", "407")):
            return EndpointError(
                f"{place} is barred by the proxy ({detail}). Check HTTPS_PROXY and NO_PROXY."
            )
        return TransientError(
            f"{place} cannot be reached ({detail}). Check base_url, and that the server is running."
        )

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """Trusts the system's certificates, or those that SSL_CERT_FILE or SSL_CERT_DIR names."""
        named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
        if not named or self._url.scheme == "http":
            return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            return httpx.create_ssl_context()
        except OSError as error:
            raise EndpointError(
                f"{self.place}: the trusted certificates cannot be read ({error}). "
                "Point SSL_CERT_FILE at a PEM file, or unset it."
            ) from None

    @cached_property
    def _proxy(self) -> httpx.Proxy | None:
        if self.config.on_loopback:
            return None
        proxies = urllib.request.getproxies()
        proxy = proxies.get(self._url.scheme) or proxies.get("all")
        if not proxy or urllib.request.proxy_bypass(self._url.netloc.decode()):
            return None
        with contextlib.suppress(httpx.InvalidURL):  # its message may quote a password
            url = httpx.URL(proxy if "://" in proxy else f"http://{proxy}")
            if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
                return httpx.Proxy(url)
        raise InputError(
            f"{self.place}: the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an HTTP "
            "proxy's URL. Give one such as http://proxy:3128, or list the host in NO_PROXY."
        )


class _Body:
    """A request's body, which notes when it goes out: from then on the call may be billed."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.was_sent = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self.was_sent = True
        yield self.content


def _is_untrusted(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


async def _download(answer: httpx.Response) -> Response | None:
    body = bytearray()
    status = answer.status_code
    async for chunk in answer.aiter_bytes():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            if status < 300:
                return None
            break  # an error is still an error, whatever its size
    start = body[: 50 * QUOTE_LENGTH].decode(errors="replace")
    try:
        parsed = json.loads(body.decode("utf-8-sig", errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return Response(status, answer.headers, {}, re.sub("<[^<>]*>", " ", start))
    if isinstance(parsed, list) and parsed:  # an error may come in a list
        parsed = parsed[0]
    # An escaped key would slip past the scrubber.
    return Response(status, answer.headers, as_object(parsed), start.replace("\\/", "/"))


def _base_url(config: ModelConfig, variables: Mapping[str, str]) -> httpx.URL:
    escaped = {name: quote(value, safe="") for name, value in variables.items()}
    try:
        url = httpx.URL(resolved(config.base_url or "", escaped))
    except httpx.InvalidURL as error:
        raise InputError(
            f'Model "{config.name}": base_url is not valid ({error}). '
            "Give a URL such as http://127.0.0.1:8000/v1."
        ) from None
    path = url.path.rstrip("/")
    for wire in FORMATS.values():
        path = path.removesuffix(wire.PATH)
    if config.api == "anthropic" and not path.endswith("/v1"):
        path += "/v1"  # Anthropic's SDKs take the address without it
    return url.copy_with(path=path)


def _read_headers(config: ModelConfig) -> dict[str, str]:
    headers = {
        name: os.environ.get(variable, "").strip() for name, variable in config.headers_env.items()
    }
    for name, value in headers.items():
        if not re.fullmatch("[ -~]+", value):
            cause = "holds a line break or a character outside ASCII" if value else "is not set"
            raise InputError(
                f'Model "{config.name}" at {config.address}: the environment variable that '
                f"headers_env.{name} names {cause}. Put the header's value in it."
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
        f'Model "{config.name}" at {config.address}: the environment variable {variable} {cause}. '
        f"Put the key alone in it (export {variable}=...), "
        "or set api_key_env=null if the endpoint needs no key."
    )

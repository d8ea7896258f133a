"""Carries one request to an OpenAI-compatible endpoint, and its response back."""

import asyncio
import contextlib
import io
import json
import logging
import os
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import aiohttp
import httpx

from directives.errors import InputError
from evaluators.models.backend import EndpointError, Reply, Request, TransientError
from evaluators.models.config import ModelConfig
from evaluators.models.responses import Response, ResponseReader, refused_field
from evaluators.models.usage import Usage

MAX_REPLY_BYTES = 16 * 2**20  # about four million tokens, far more than any model writes in one call
CONNECT_SECONDS = 30.0

logger = logging.getLogger(__name__)


class HttpBackend:
    """A `Backend` for any OpenAI-compatible endpoint. Use it within one event loop.

    A request goes out again only if the endpoint turned down one of its optional fields, or if a kept-alive
    connection proved dead. A body over `MAX_REPLY_BYTES` is abandoned as it arrives, and the reply is "malformed".
    """

    def __init__(self, config: ModelConfig) -> None:
        key = _read_key(config)
        self._config = config
        self._reader = ResponseReader(config, key)
        self._url = _chat_url(config)
        self._headers = httpx.Headers(
            {
                "User-Agent": "beatblind",
                "Accept": "application/json",
                "Accept-Encoding": "identity",
                "Content-Type": "application/json",
                **({"Authorization": f"Bearer {key}"} if key else {}),
            }
        )
        self._refused_fields: set[str] = set()
        self._transport: _AiohttpTransport | None = None

    async def send(self, request: Request) -> Reply:
        deadline = asyncio.get_running_loop().time() + self._config.timeout
        while True:
            fields = self._fields(request)
            # A lone surrogate becomes "?": llama.cpp answers 500 to an escaped one, however often it is retried.
            payload = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
            response = await self._post(payload, deadline)
            if response is None:
                usage = Usage(1, request.estimate_prompt_tokens(), request.max_tokens, estimated_calls=1)
                return Reply("", usage, "malformed")
            # Judged by what this request held, since another in flight may have learnt the same lesson already.
            refused = refused_field(response, fields)
            if refused is None:
                return self._reader.read(response, request)
            if refused != "max_tokens" and refused not in self._refused_fields:
                logger.warning("%s does not take %s, so its own default applies.", self._reader.place, refused)
            self._refused_fields.add(refused)

    async def close(self) -> None:
        transport, self._transport = self._transport, None
        if transport:
            await transport.aclose()

    def _fields(self, request: Request) -> dict[str, Any]:
        # max_tokens comes first because Ollama silently ignores its successor.
        cap = "max_completion_tokens" if "max_tokens" in self._refused_fields else "max_tokens"
        fields = {
            "model": self._config.name,
            "messages": [dict(message) for message in request.messages],
            "temperature": request.temperature,
            cap: request.max_tokens,
            **self._config.params,
        }
        if request.tools:
            fields["tools"] = [dict(tool) for tool in request.tools]
        return {name: value for name, value in fields.items() if name not in self._refused_fields}

    async def _post(self, payload: bytes, deadline: float) -> Response | None:
        """The response, or None if it is too large."""
        if self._transport is None:
            self._transport = _AiohttpTransport(self._tls(), self._proxy())
        progress = _Progress()
        request = httpx.Request(
            "POST", self._url, headers=self._headers, content=payload, extensions={"progress": progress}
        )
        try:
            async with asyncio.timeout_at(deadline):
                return await _download(await self._transport.handle_async_request(request))
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, httpx.DecodingError, OSError) as error:
            failure = self._explain(error, sent=progress.connected)
        # Raised out here so that it has no context: the original error holds the request's headers.
        raise failure

    def _explain(self, error: Exception, *, sent: bool) -> Exception:
        # The text of a response error ends in a URL, which for a proxy may hold a password.
        said = f"{error.status} {error.message}" if isinstance(error, aiohttp.ClientResponseError) else str(error)
        place = self._reader.place
        detail = self._reader.scrubber.quote(said) or ("timed out" if isinstance(error, TimeoutError) else "no detail")
        if isinstance(error, TimeoutError) and sent:
            return TransientError(
                f"{place} did not finish its reply within {self._config.timeout:g} s. "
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
            return EndpointError(f"{place} is barred by the proxy ({detail}). Check HTTPS_PROXY and NO_PROXY.")
        if sent:
            return TransientError(f"{place} broke off its reply ({detail}).", maybe_billed=True)
        return TransientError(f"{place} cannot be reached ({detail}). Check base_url, and that the server is running.")

    def _tls(self) -> ssl.SSLContext | None:
        if self._url.scheme == "http":
            return None
        try:
            return httpx.create_ssl_context()
        except OSError as error:
            raise EndpointError(
                f"{self._reader.place}: the trusted certificates cannot be read ({error}). "
                "Point SSL_CERT_FILE at a PEM file, or unset it."
            ) from None

    def _proxy(self) -> str | None:
        if self._config.on_loopback:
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
            f"{self._reader.place}: the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an HTTP proxy's URL. "
            "Give one such as http://proxy:3128, or list the endpoint's host in NO_PROXY."
        )


@dataclass(slots=True)
class _Progress:
    """How far a request got. Once it has a connection it goes out, and so may be billed."""

    connected: bool = False
    reused: bool = False


class _AiohttpTransport(httpx.AsyncBaseTransport):
    """httpx's own transport takes twice the CPU for a call, and the cost of its pool is quadratic in its size."""

    def __init__(self, tls: ssl.SSLContext | None, proxy: str | None) -> None:
        self._proxy = proxy
        self._pooled = _session(aiohttp.TCPConnector(limit=0, ssl=tls or True))
        self._unpooled = _session(aiohttp.TCPConnector(limit=0, ssl=tls or True, force_close=True))

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return await self._send(self._pooled, request)
        except aiohttp.ClientConnectionError:
            if not request.extensions["progress"].reused:
                raise
        # A server may close an idle connection just as a request sets out, and the pool's others may be as stale.
        return await self._send(self._unpooled, request)

    async def aclose(self) -> None:
        await self._pooled.close()
        await self._unpooled.close()

    async def _send(self, session: aiohttp.ClientSession, request: httpx.Request) -> httpx.Response:
        payload = request.content
        response = await session.request(
            request.method,
            str(request.url),
            headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
            data=io.BytesIO(payload) if len(payload) > 2**20 else payload,  # aiohttp warns of large plain bodies
            proxy=self._proxy,
            allow_redirects=False,
            trace_request_ctx=request.extensions["progress"],
        )
        return httpx.Response(response.status, headers=response.raw_headers, stream=_AiohttpStream(response))


class _AiohttpStream(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        # Small reads keep a compressed body from swelling far past the limit in one step.
        while chunk := await self._response.content.read(2**16):
            yield chunk

    async def aclose(self) -> None:
        self._response.release()


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    async def note_new(session: object, context: SimpleNamespace, details: object) -> None:
        context.trace_request_ctx.connected = True

    async def note_reuse(session: object, context: SimpleNamespace, details: object) -> None:
        context.trace_request_ctx.connected = context.trace_request_ctx.reused = True

    trace = aiohttp.TraceConfig()
    trace.on_connection_create_end.append(note_new)
    trace.on_connection_reuseconn.append(note_reuse)
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        trace_configs=[trace],
    )


async def _download(response: httpx.Response) -> Response | None:
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                if response.is_success:
                    return None
                break  # an error is still an error, whatever its size
    finally:
        await response.aclose()
    return Response.parse(response.status_code, response.headers, bytes(body))


def _chat_url(config: ModelConfig) -> httpx.URL:
    try:
        url = httpx.URL(config.base_url or "")
    except httpx.InvalidURL as error:
        raise InputError(
            f'Model "{config.name}": base_url is not valid ({error}). Give a URL such as http://127.0.0.1:8000/v1.'
        ) from None
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")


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

"""Carries one request to an OpenAI-compatible endpoint, and its response back."""

import asyncio
import json
import logging
import os
import re
import ssl
import urllib.request
from functools import cached_property
from typing import Any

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
        # One transport for each request in flight: the cost of a shared httpx pool is quadratic in its size.
        self._transports: list[httpx.AsyncHTTPTransport] = []
        self._idle: list[httpx.AsyncHTTPTransport] = []

    async def send(self, request: Request) -> Reply:
        deadline = asyncio.get_running_loop().time() + self._config.timeout
        while True:
            fields = self._fields(request)
            response = await self._post(json.dumps(fields, separators=(",", ":")).encode(), deadline)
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
        transports, self._transports, self._idle = self._transports, [], []
        for transport in transports:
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
        progress = _Progress()
        extensions = {"timeout": {"connect": CONNECT_SECONDS}, "trace": progress.note}
        request = httpx.Request("POST", self._url, headers=self._headers, content=payload, extensions=extensions)
        transport = self._idle.pop() if self._idle else self._new_transport()
        try:
            async with asyncio.timeout_at(deadline):
                return await _download(await _open(transport, request, progress))
        except (httpx.RequestError, OSError) as error:
            failure = self._explain(error, sent=progress.sent)
        finally:
            self._idle.append(transport)
        # Raised out here so that it has no context: the original error may quote the key.
        raise failure

    def _explain(self, error: Exception, *, sent: bool) -> Exception:
        place, detail = self._reader.place, self._reader.scrubber.quote(str(error)) or type(error).__name__
        if isinstance(error, TimeoutError) and sent:
            return TransientError(
                f"{place} did not finish its reply within {self._config.timeout:g} s. "
                "If it is only slow, raise timeout or lower concurrency.",
                maybe_billed=True,
            )
        if "CERTIFICATE_VERIFY_FAILED" in detail:
            return EndpointError(
                f"{place} has a certificate that is not trusted ({detail}). "
                "If a private authority signed it, name that authority's certificate file in SSL_CERT_FILE."
            )
        if "WRONG_VERSION_NUMBER" in detail:
            return EndpointError(f"{place} does not speak TLS ({detail}). Try http:// in base_url.")
        if isinstance(error, httpx.ProxyError) and detail.startswith(("403", "407")):
            return EndpointError(f"{place} is barred by the proxy ({detail}). Check HTTPS_PROXY and NO_PROXY.")
        if sent:
            return TransientError(f"{place} broke off its reply ({detail}).", maybe_billed=True)
        return TransientError(f"{place} cannot be reached ({detail}). Check base_url, and that the server is running.")

    def _new_transport(self) -> httpx.AsyncHTTPTransport:
        try:
            transport = httpx.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy)
        except (ValueError, ImportError, httpx.InvalidURL):
            pass  # the error quotes the proxy's address, which may hold a password
        else:
            self._transports.append(transport)
            return transport
        raise InputError(
            f"{self._reader.place}: the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
            "Give a URL such as http://proxy:3128, or install httpx[socks] for a SOCKS proxy."
        )

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        if self._url.scheme == "http":
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, so not worth loading certificates into
        try:
            return httpx.create_ssl_context()
        except OSError as error:
            raise EndpointError(
                f"{self._reader.place}: the trusted certificates cannot be read ({error}). "
                "Point SSL_CERT_FILE at a PEM file, or unset it."
            ) from None

    @cached_property
    def _proxy(self) -> str | None:
        if self._config.on_loopback:
            return None
        proxies = urllib.request.getproxies()
        proxy = proxies.get(self._url.scheme) or proxies.get("all")
        if not proxy or urllib.request.proxy_bypass(self._url.netloc.decode()):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


class _Progress:
    """How far a request got, which decides whether it may be billed and whether its connection was an old one."""

    def __init__(self) -> None:
        self.new_connection = False
        self.sent = False

    async def note(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(".connect_tcp.started"):
            self.new_connection = True
        elif event.endswith(".send_request_body.started") and details["request"].method != b"CONNECT":
            self.sent = True


async def _open(transport: httpx.AsyncHTTPTransport, request: httpx.Request, progress: _Progress) -> httpx.Response:
    try:
        return await transport.handle_async_request(request)
    except (httpx.NetworkError, httpx.RemoteProtocolError, ssl.SSLError):
        if progress.new_connection:
            raise
    # A server may close an idle connection just as a request sets out. The transport now opens a new one.
    return await transport.handle_async_request(request)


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

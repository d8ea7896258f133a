"""Classifies an endpoint's error, in any wire format.

It is the asker's failure, a fault to retry, or a fault to explain.
"""

import math
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from directives.credentials import referenced
from directives.wire.call import as_object
from evaluators.models.backend import EndpointError, Reply, Request, Status, TransientError
from evaluators.models.scrubber import QUOTE_LENGTH
from evaluators.models.transport import Response, Transport
from evaluators.models.usage import NO_USAGE, Usage


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_OVERFLOW = _any_of(
    # OpenAI, Ollama
    r"context_length_exceeded|exceeds? the (model's )?context (window|length|limit)",
    r"max(imum)? context length",  # OpenAI, OpenRouter, vLLM, Ollama
    # Ollama, before and after it cuts a prompt
    r"longer than the context length|no user query found in messages",
    r"reduce the length of the messages",  # Groq
    r"maximum model length|model's context length is only",  # vLLM
    r"exceed_context_size|exceeds the available context size",  # llama.cpp
    # providers behind OpenRouter
    r"(prompt|input) (is )?too long|input token count.{0,40}exceeds the maximum",
)
# More than the account may send in a minute, so that no wait helps. Groq sends 413, OpenAI 429.
_TOO_LARGE = _any_of(r"request[_ ]too[_ ]large")
# The model ran, and what it wrote is the fault.
_SPOILED: dict[Status, re.Pattern[str]] = {
    "cut_off": _any_of(
        r"output limit was reached"
    ),  # OpenAI, when reasoning takes all of max_tokens
    "malformed": _any_of(
        r"tool_use_failed|output_parse_failed|json_validate_failed", r"error parsing tool call"
    ),
}
# Under json_object, which a candidate's text can break.
_NO_WORD_JSON = _any_of(r"must contain the word .?json")
_ONLY_RESPONSES = _any_of(
    r"(use|only supported (in|on|with)) (the )?(/?v1/responses|responses api)"
)
_POLICY = _any_of(
    r"content[_ ](filter|policy|management policy)", r"(was|been) flagged", r"usage polic(y|ies)"
)
_QUOTA = _any_of(
    r"insufficient[_ ](quota|credits|balance)",
    r"billing_(hard_limit|error)",
    r"credit balance is too low",
    r"reached your specified (workspace )?api usage limits",  # Anthropic
    r"PerDayPerProject",  # Gemini, which asks for a wait of seconds all the same
)
_BAD_KEY = _any_of(r"(invalid|incorrect)[_ ]api[_ ]key", r"api key not valid")
_NO_MODEL = _any_of(
    r"model.{0,200}(not[_ ]found|does not exist)",
    r"(not a valid|invalid|unknown) model",
    "no endpoints",
    r"not_found_error +model:",  # Anthropic
)
_PERMANENT = _any_of(_BAD_KEY.pattern, _NO_MODEL.pattern)
_UNSUPPORTED = _any_of(
    r"unsupported|not support|n't support|unrecognized|unknown (param|field|name)|deprecated",
    r"not (permitted|allowed)|extra_forbidden|only the default|only [\d.]+ is allowed"
    r"|cannot both be specified",
)


@dataclass(frozen=True, slots=True)
class Fault:
    """An endpoint's error.

    `message` is for people. `clues` adds the error's codes, for matching.
    """

    status: int
    message: str
    clues: str
    wait: float | None = None  # in seconds, if the body asks for one

    def refused_field(self, optional: Iterable[str]) -> str | None:
        """The `optional` field of the request that the model refused, if that is the fault."""
        if self.status not in (400, 422) or not _UNSUPPORTED.search(self.clues):
            return None
        return next((name for name in optional if re.search(rf"\b{name}\b", self.clues)), None)

    @property
    def wants_responses_api(self) -> bool:
        return self.status in (400, 404) and bool(_ONLY_RESPONSES.search(self.clues))


def find_fault(response: Response, nested_error: Any) -> Fault | None:
    """The fault that a response reports, if any.

    `nested_error` is one that the wire format found inside the reply, or None.
    """
    error = response.document.get("error") or nested_error
    if response.status < 300 and error is None and response.document.get("object") != "error":
        return None
    fields = as_object(error) or response.document
    message = str(fields.get("message") or fields.get("detail") or error or response.text)
    # OpenRouter wraps its provider's own error.
    if upstream := as_object(fields.get("metadata")).get("raw"):
        message += f": {upstream}"
    codes = [str(fields.get(name) or "") for name in ("code", "type", "param")]
    inner_status = response.status < 300 and re.fullmatch("[45][0-9][0-9]", codes[0])
    details = fields["details"] if isinstance(fields.get("details"), list) else []
    quotas = re.findall(r"'quotaId': '([\w-]+)'", str(details))
    clues = " ".join([*codes, message[: 10 * QUOTE_LENGTH], *quotas])
    status = int(codes[0]) if inner_status else response.status
    return Fault(status, message, clues, _retry_delay(details))


def read_fault(
    fault: Fault, headers: Mapping[str, str], endpoint: Transport, request: Request
) -> Reply:
    """Return a failed reply if the prompt or the model was at fault.

    Otherwise raise a TransientError or an EndpointError.
    """
    status = fault.status
    clues = fault.clues
    place = endpoint.place
    quote = endpoint.scrubber.quote
    if 300 <= status < 400:
        raise EndpointError(
            f'{place} redirects (HTTP {status}) to "{quote(headers.get("location", ""))}". '
            "Redirects are not followed, because they would carry your key and prompts elsewhere. "
            "If you trust that address, put it in base_url."
        )
    said = f'(HTTP {status}: "{quote(fault.message)}")'
    for (
        spoiled,
        words,
    ) in _SPOILED.items():  # first, because the message may quote whatever the model wrote
        if words.search(clues):
            return Reply(
                "",
                usage_at_most(request),
                spoiled,
                complaint=said if spoiled == "malformed" else "",
            )
    if status == 402 or _QUOTA.search(clues):
        raise EndpointError(
            f"{place} has no quota left {said}. Add credit or raise the limit, then resume."
        )
    is_too_large = status == 413 or (status == 429 and _TOO_LARGE.search(clues))
    if is_too_large or (status not in (401, 429) and _OVERFLOW.search(clues)):
        return Reply("", NO_USAGE, "overflow", complaint=said)
    if _NO_WORD_JSON.search(clues):
        return Reply("", NO_USAGE, "refused", complaint=said)
    if status in (200, 400, 403, 422) and _POLICY.search(clues):
        return Reply("", NO_USAGE, "refused")
    if (
        status in (408, 409, 429)
        or status >= 500
        or (status < 300 and not _PERMANENT.search(clues))
    ):
        limited = status == 429 or "rate_limit" in clues
        cause = "is limiting the rate of requests" if limited else "failed"
        waits = [wait for wait in (_retry_after(headers), fault.wait) if wait is not None]
        raise TransientError(
            f"{place} {cause} {said}.", wait=max(waits, default=None), rate_limited=limited
        )
    cause, remedy = _diagnose(fault, endpoint)
    raise EndpointError(f"{place} {cause} {said}. {remedy}")


def usage_at_most(request: Request) -> Usage:
    """Of a call that the model worked on, but whose counts never came."""
    return Usage(1, request.estimate_prompt_tokens(), request.max_tokens, estimated_calls=1)


def _diagnose(fault: Fault, endpoint: Transport) -> tuple[str, str]:
    config = endpoint.config
    if config.function:
        return (
            "was refused",
            "Check the client's credentials and the model's name and params against that message.",
        )
    named = [config.api_key_env, *config.headers_env.values(), *referenced(config.base_url)]
    variable = next(filter(None, named), None)
    if fault.status in (401, 403) or _BAD_KEY.search(fault.clues):
        if endpoint.has_key:
            return (
                "refused the key",
                f"Check that {variable} holds a valid key that may use this model.",
            )
        if variable:
            return "wants a key", f"Set {variable} to it."
        return (
            "wants a key",
            "Put it in an environment variable, and name that variable in api_key_env.",
        )
    if _NO_MODEL.search(fault.clues):
        return "is unknown there", "Set name to a model that the endpoint lists under /models."
    if fault.status in (404, 405):
        remedy = "Check base_url, which usually ends in /v1: the API's path is added to it."
        if config.api == "anthropic":
            remedy += " If it is an OpenAI-compatible gateway, add api=chat."
        return "was not found", remedy
    if fault.status == 407:
        return "is behind a proxy that wants a login", "Check HTTP_PROXY and HTTPS_PROXY."
    return (
        "rejected the request",
        "Check the model's max_tokens, temperature and params against that message.",
    )


def _retry_delay(details: list[Any]) -> float | None:
    """Gemini sends no Retry-After, but a google.rpc.RetryInfo with a duration such as "41.5s"."""
    for detail in details:
        delay = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)s", str(as_object(detail).get("retryDelay")))
        if delay:
            return float(delay[1])
    return None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        try:
            date = parsedate_tz(value)
            seconds = mktime_tz(date) - time.time() if date else float(value) * unit
        except (ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None

"""What an endpoint's answer means: a reply that is safe to store, a fault to retry, or a fault to explain."""

import json
import math
import re
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from evaluators.models.backend import EndpointError, Reply, Request, Status, ToolCall, TransientError, estimate_tokens
from evaluators.models.config import ModelConfig
from evaluators.models.reasoning import strip_reasoning
from evaluators.models.usage import NO_USAGE, Usage

QUOTE_LENGTH = 400
NEGOTIABLE_FIELDS = ("max_tokens", "temperature", "seed")


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_OVERFLOW = _any_of(
    r"context_length_exceeded|exceeds? the (model's )?context (window|length|limit)",  # OpenAI, Ollama
    r"max(imum)? context length",  # OpenAI, OpenRouter, vLLM, Ollama
    r"maximum model length|model's context length is only",  # vLLM
    r"exceed_context_size|exceeds the available context size",  # llama.cpp
    r"(prompt|input) (is )?too long|input token count.{0,40}exceeds the maximum",  # providers behind OpenRouter
)
_POLICY = _any_of(r"content[_ ](filter|policy|management policy)", r"(was|been) flagged", r"usage polic(y|ies)")
_QUOTA = _any_of(r"insufficient[_ ](quota|credits|balance)", r"billing_hard_limit", r"credit balance is too low")
_BAD_KEY = _any_of(r"(invalid|incorrect)[_ ]api[_ ]key", r"api key not valid")
_NO_MODEL = _any_of(
    r"model.{0,200}(not[_ ]found|does not exist)", r"(not a valid|invalid|unknown) model", "no endpoints"
)
_UNSUPPORTED = _any_of(
    r"unsupported|not support|n't support|unrecognized|unknown (param|field|name)|deprecated",
    r"not (permitted|allowed)|extra_forbidden|only the default",
)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_MASK = re.compile(r"\*+|\.{2,}|…|•+|x{3,}|X{3,}")


class Scrubber:
    """Takes out of an endpoint's text what must not be stored: the key, NULs and lone surrogates."""

    def __init__(self, key: str) -> None:
        width = min(len(key), 12)
        self._pieces = {key[start : start + width] for start in range(len(key) - width + 1)} if key else set()
        self._heads = tuple(key[:size] for size in range(width, 1, -1))
        self._tails = tuple(key[-size:] for size in range(width, 1, -1))
        self._telltales = (key[:3], key[-3:])  # every masked echo holds one of these
        # Local servers are given stand-ins such as "EMPTY", and blanking that word would change real answers.
        self._is_stand_in = len(key) < (16 if key.isalpha() else 8)

    def reply(self, text: str) -> str:
        text = _storable(text)
        return text if self._is_stand_in else self._hide_key(text)

    def quote(self, text: str) -> str:
        """One short, printable line for an error message."""
        # Cut last, because half a key is harder to recognize.
        line = " ".join(self._hide_key(_storable(text[: 50 * QUOTE_LENGTH])).split())
        line = "".join(filter(str.isprintable, line))
        return line if len(line) <= QUOTE_LENGTH else line[:QUOTE_LENGTH] + "..."

    def _hide_key(self, text: str) -> str:
        kept, position = [], 0
        for start, end in sorted([*self._plain_spans(text), *self._masked_spans(text)]):
            if start >= position:
                kept += [text[position:start], "[key]"]
            position = max(position, end)
        return "".join([*kept, text[position:]])

    def _plain_spans(self, text: str) -> Iterator[tuple[int, int]]:
        for piece in self._pieces:
            if piece in text:
                yield from (found.span() for found in re.finditer(re.escape(piece), text))

    def _masked_spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Echoes such as sk-ab****wxyz. A few letters beside markdown's stars or an ellipsis are not one."""
        if not any(end in text for end in self._telltales):
            return
        for mask in _MASK.finditer(text):
            start, end = mask.span()
            if text.endswith(self._heads, 0, start) or text.startswith(self._tails, end):
                head = next((len(head) for head in self._heads if text.endswith(head, 0, start)), 0)
                tail = next((len(tail) for tail in self._tails if text.startswith(tail, end)), 0)
                is_markdown = mask[0] in ("*", "**")
                if (head and tail and head + tail >= 5) or (not is_markdown and (head >= 8 or tail >= 4)):
                    yield start - head, end + tail


@dataclass(frozen=True, slots=True)
class Response:
    """`document` is None when the body is not JSON."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    document: Any

    @classmethod
    def parse(cls, status: int, headers: Mapping[str, str], body: bytes) -> "Response":
        try:
            document = json.loads(body.decode("utf-8-sig", errors="replace"), strict=False)
        except (ValueError, RecursionError):
            document = None
        return cls(status, headers, body, document)


@dataclass(frozen=True, slots=True)
class _Fault:
    """`message` is for people. `clues` adds the error's codes, for matching."""

    status: int
    message: str
    clues: str


class ResponseReader:
    """Reads the responses of one model at one endpoint."""

    def __init__(self, config: ModelConfig, key: str) -> None:
        self._config = config
        self._has_key = bool(key)
        self.scrubber = Scrubber(key)
        self.place = self.scrubber.quote(f'Model "{config.name}" at {config.base_url}')

    def read(self, response: Response, request: Request) -> Reply:
        """The reply, or else a TransientError or an EndpointError."""
        if fault := _fault(response):
            return self._read_fault(fault, response.headers)
        choice = _first_choice(response.document)
        if not isinstance(choice.get("message"), dict) and choice.get("finish_reason") != "content_filter":
            raise TransientError(
                f'{self.place} answered with no chat completion: "{self.scrubber.quote(_body_text(response))}". '
                "If this lasts, check base_url, which usually ends in /v1."
            )
        message = _object(choice.get("message"))
        content = _text(message.get("content"))
        refusal = _text(message.get("refusal")) or _parts(message.get("content"), "refusal")
        text = self.scrubber.reply(strip_reasoning(content) or refusal)
        calls = self._tool_calls(message.get("tool_calls"), request)
        status = _status(choice.get("finish_reason"), refused=bool(refusal), answered=bool(text.strip() or calls))
        reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
        written = [content, refusal, reasoning, *(call.name + call.arguments for call in calls)]
        return Reply(text, _usage(_object(response.document.get("usage")), request, written), status, calls)

    def _tool_calls(self, listed: Any, request: Request) -> tuple[ToolCall, ...]:
        calls: dict[str, ToolCall] = {}
        for index, entry in enumerate(map(_object, listed if isinstance(listed, list) else ())):
            function = _object(entry.get("function"))
            arguments = function.get("arguments")
            if not isinstance(arguments, str):
                arguments = json.dumps({} if arguments is None else arguments, ensure_ascii=False)
            call_id, name = (self.scrubber.reply(str(value or "")) for value in (entry.get("id"), function.get("name")))
            # The length of the conversation keeps a made-up id apart from those of earlier turns.
            call_id = call_id or f"call_{len(request.messages)}_{index}"
            while call_id in calls:
                call_id += f"_{index}"
            calls[call_id] = ToolCall(call_id, name, self.scrubber.reply(arguments))
        return tuple(calls.values())

    def _read_fault(self, fault: _Fault, headers: Mapping[str, str]) -> Reply:
        status, clues = fault.status, fault.clues
        if 300 <= status < 400:
            raise EndpointError(
                f'{self.place} redirects (HTTP {status}) to "{self.scrubber.quote(headers.get("location", ""))}". '
                "Redirects are not followed, because they would carry your key and prompts elsewhere. "
                "If you trust that address, put it in base_url."
            )
        said = f'(HTTP {status}: "{self.scrubber.quote(fault.message)}")'
        if status == 402 or _QUOTA.search(clues):
            raise EndpointError(f"{self.place} has no quota left {said}. Add credit or raise the limit, then resume.")
        if status not in (401, 429) and _OVERFLOW.search(clues):
            return Reply("", NO_USAGE, "overflow")
        if status in (200, 400, 403, 422) and _POLICY.search(clues):
            return Reply("", NO_USAGE, "refused")
        if status in (408, 409, 429) or status >= 500 or (status < 300 and not _is_permanent(clues)):
            limited = status == 429 or "rate_limit" in clues
            cause = "is limiting the rate of requests" if limited else "failed"
            raise TransientError(f"{self.place} {cause} {said}.", wait=_retry_after(headers), rate_limited=limited)
        cause, remedy = self._diagnose(fault)
        raise EndpointError(f"{self.place} {cause} {said}. {remedy}")

    def _diagnose(self, fault: _Fault) -> tuple[str, str]:
        variable = self._config.api_key_env
        if fault.status in (401, 403) or _BAD_KEY.search(fault.clues):
            if self._has_key:
                return "refused the key", f"Check that {variable} holds a valid key that may use this model."
            if variable:
                return "wants a key", f"Set {variable} to it."
            return "wants a key", "Put it in an environment variable, and name that variable in api_key_env."
        if _NO_MODEL.search(fault.clues):
            return "is unknown there", "Set name to a model that the endpoint lists under /models."
        if fault.status in (404, 405):
            return "was not found", "Check base_url, which usually ends in /v1: /chat/completions is added to it."
        if fault.status == 407:
            return "is behind a proxy that wants a login", "Check HTTP_PROXY and HTTPS_PROXY."
        return "rejected the request", "Check the model's max_tokens, temperature and params against that message."


def refused_field(response: Response, sent: Collection[str]) -> str | None:
    """The field of the request that this model does not take, if it is one that a request can do without."""
    fault = _fault(response)
    if not fault or fault.status not in (400, 422) or not _UNSUPPORTED.search(fault.clues):
        return None
    return next((name for name in NEGOTIABLE_FIELDS if name in sent and re.search(rf"\b{name}\b", fault.clues)), None)


def _fault(response: Response) -> _Fault | None:
    document = response.document
    document = _object(document[0] if isinstance(document, list) and document else document)
    choice = _first_choice(document)
    error = document.get("error") or choice.get("error")
    failed = error or document.get("object") == "error" or choice.get("finish_reason") == "error"
    if response.status < 300 and not failed:
        return None
    fields = error if isinstance(error, dict) else document
    message = str(fields.get("message") or fields.get("detail") or error or _body_text(response))
    if upstream := _object(fields.get("metadata")).get("raw"):  # OpenRouter wraps its provider's own error
        message += f": {upstream}"
    codes = [str(fields.get(name) or "") for name in ("code", "type", "param")]
    inner_status = response.status < 300 and re.fullmatch("[45][0-9][0-9]", codes[0])
    clues = " ".join([*codes, message[: 10 * QUOTE_LENGTH]])
    return _Fault(int(codes[0]) if inner_status else response.status, message, clues)


def _is_permanent(clues: str) -> bool:
    return bool(_BAD_KEY.search(clues) or _NO_MODEL.search(clues))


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


def _status(finish_reason: Any, *, refused: bool, answered: bool) -> Status:
    if refused or finish_reason in ("content_filter", "refusal"):
        return "refused"
    if finish_reason in ("length", "max_tokens", "model_length"):
        return "cut_off"
    return "ok" if answered else "empty"


def _usage(counts: Mapping[str, Any], request: Request, written: list[str]) -> Usage:
    prompt, completion, total = (_count(counts.get(f"{part}_tokens")) for part in ("prompt", "completion", "total"))
    if prompt and total > prompt:
        completion = max(completion, total - prompt)  # some gateways leave reasoning out of the completion count
    completion = max(completion, _count(_object(counts.get("completion_tokens_details")).get("reasoning_tokens")))
    # No prompt is free, nor is any text, so a zero stands for a count that the server does not keep.
    estimated = not prompt or (not completion and any(written))
    prompt = prompt or request.estimate_prompt_tokens()
    completion = completion or sum(map(estimate_tokens, written))
    cached = _object(counts.get("prompt_tokens_details")).get("cached_tokens") or counts.get("prompt_cache_hit_tokens")
    return Usage(1, prompt, completion, min(_count(cached), prompt), estimated_calls=int(estimated))


def _count(value: Any) -> int:
    return int(value) if type(value) in (int, float) and 0 <= value < 1e12 else 0


def _text(content: Any) -> str:
    return content if isinstance(content, str) else _parts(content, "text")


def _parts(content: Any, kind: str) -> str:
    """The parts of one kind, joined. Other kinds, such as reasoning and images, are left out."""
    listed = content if isinstance(content, list) else [content] if isinstance(content, dict) else []
    parts = ({"text": part} if isinstance(part, str) else _object(part) for part in listed)
    texts = (part.get(kind) for part in parts if part.get("type", kind) in (kind, f"output_{kind}"))
    return "".join(text for text in texts if isinstance(text, str))


def _body_text(response: Response) -> str:
    text = response.body[: 50 * QUOTE_LENGTH].decode(errors="replace")
    if response.document is not None:
        return text.replace("\\/", "/")  # an escaped key would slip past the scrubber
    return re.sub("<[^<>]*>", " ", text)


def _first_choice(document: Any) -> dict[str, Any]:
    choices = _object(document).get("choices")
    return _object(choices[0]) if isinstance(choices, list) and choices else {}


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _storable(text: str) -> str:
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)

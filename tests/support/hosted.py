"""Stand-ins for OpenAI and Anthropic that refuse, cache and bill as the providers say they do.

    with ScriptedServer(Hosted(answer)) as server: ...

`answer` gets the model's name and the chat as (role, text) pairs. Token counts and lengths of
reasoning are invented. Each rule names its source: the SDKs openai 3.76 and anthropic 2.25, or
Pydantic AI 2.85, whose authors checked its profiles against the services.
"""

import json
import threading
from collections import Counter

from anthropic.types import Message
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from evaluators.models.model import PROBE
from tests.support.scripted import Response, completion, error

# The smallest prefix that is cached, in tokens. Source: OpenAI's guide to prompt caching.
SMALLEST_CACHED = 1024
FIELDS = {
    "chat": CompletionCreateParamsNonStreaming.__annotations__.keys(),
    "responses": ResponseCreateParamsNonStreaming.__annotations__.keys(),
    "anthropic": MessageCreateParamsNonStreaming.__annotations__.keys(),
}


class RefusedError(Exception):
    pass


def require(rule, message):
    if not rule:
        raise RefusedError(message)


class Hosted:
    """`reasoning` gives the hidden tokens of a call from the model's name."""

    def __init__(self, answer=lambda model, turns: "ok", reasoning=lambda model: 0):
        self.answer, self.reasoning = answer, reasoning
        self.billed = Counter()  # tokens, by model and kind
        self.refusals, self.cut_offs = [], 0
        self._prefixes, self._lock = set(), threading.Lock()

    def __call__(self, body):
        api = "responses" if "input" in body else "chat"
        api = "anthropic" if body["model"].startswith("claude") else api
        try:
            # Source: the SDKs' request types.
            for name in body.keys() - FIELDS[api]:
                raise RefusedError(f"{name}: Extra inputs are not permitted")
            check_anthropic(body) if api == "anthropic" else check_openai(body, api)
        except RefusedError as refusal:
            self.refusals.append(str(refusal))
            return error(400, str(refusal), type="invalid_request_error")
        with self._lock:
            return self._reply(body, api)

    def dollars(self, prices):
        """`prices` holds each model's rates for fresh, output, read and written tokens."""
        kinds = ("fresh", "output", "read", "written")
        millionths = (
            count * prices[model][kinds.index(kind)] for (model, kind), count in self.billed.items()
        )
        return sum(millionths) / 1e6

    def _reply(self, body, api):
        model, parts = body["model"], parts_of(body)
        turns = []
        for at, role, part in parts:
            if turns and turns[-1][0] == at:
                turns[-1][2] += part.get("text", "")
            else:
                turns.append([at, role, part.get("text", "")])
        text = self.answer(model, [(role, words) for _, role, words in turns])
        cap = next(body[name] for name in body if name.startswith("max_") and "tokens" in name)
        # Reasoning counts against the cap. Source: each SDK's description of that field.
        output = self.reasoning(model) + len(text) // 4 + 1
        is_cut = output > cap
        self.cut_offs += is_cut and cap > PROBE.max_tokens
        text, output = ("", cap) if is_cut else (text, output)
        fresh, read, written = self._cached(model, parts, api)
        counts = {"fresh": fresh, "output": output, "read": read, "written": written}
        self.billed.update({(model, kind): count for kind, count in counts.items()})
        if api == "anthropic":
            usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
            usage |= {"input_tokens": fresh, "output_tokens": output}
            ending = "max_tokens" if is_cut else "end_turn"
            return claude_says({"type": "text", "text": text}, stop_reason=ending, usage=usage)
        prompt = fresh + read + written
        details = {"cached_tokens": read, "cache_write_tokens": written}
        if api == "chat":
            usage = {"prompt_tokens": prompt, "completion_tokens": output}
            usage["prompt_tokens_details"] = details
            return completion(text, finish_reason="length" if is_cut else "stop", usage=usage)
        said = {"type": "message", "content": [{"type": "output_text", "text": text}]}
        usage = {"input_tokens": prompt, "output_tokens": output, "input_tokens_details": details}
        return {"status": "incomplete" if is_cut else "completed", "output": [said], "usage": usage}

    def _cached(self, model, parts, api):
        """The prompt's fresh, read and written tokens. A prefix is cached only at a breakpoint.

        OpenAI adds one of its own at the end of the request, and Anthropic adds none.
        Source: `prompt_cache_options` and `cache_control` in the SDKs.
        """
        breakpoints, prefix = [], ""
        for _, _, part in parts:
            prefix += part.get("text", "")
            if part.keys() & {"prompt_cache_breakpoint", "cache_control"}:
                breakpoints.append(prefix)
        if api != "anthropic":
            breakpoints.append(prefix)
        breakpoints = [text for text in breakpoints if len(text) // 4 >= SMALLEST_CACHED]
        known = [text for text in breakpoints if (model, text) in self._prefixes]
        read, stored = (max(map(len, texts), default=0) // 4 for texts in (known, breakpoints))
        self._prefixes.update((model, text) for text in breakpoints)
        return max(1, len(prefix) // 4) - stored, read, stored - read


def parts_of(body):
    """Each part of the request's messages, with its message's number and role."""
    system = [{"role": "system", "content": body["system"]}] if "system" in body else []
    return [
        (at, message["role"], {"text": part} if isinstance(part, str) else part)
        for at, message in enumerate([*system, *body.get("messages", body.get("input"))])
        for part in (
            [message["content"]] if isinstance(message["content"], str) else message["content"]
        )
    ]


def check_openai(body, api):
    # Source: `max_tokens` in the SDK, which calls it incompatible with models that reason.
    require(
        "max_tokens" not in body,
        "Unsupported parameter: 'max_tokens' is not supported with this model.",
    )
    # Source: SAMPLING_PARAMS in Pydantic AI's profiles/openai.py.
    effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
    require(
        "temperature" not in body or effort == "none",
        "Unsupported value: 'temperature' does not support that value with this model.",
    )
    for _, role, part in parts_of(body):
        # Source: Pydantic AI's models/openai/_caching.py.
        if api == "responses" and "type" in part:
            require(role != "assistant", f"Invalid value: '{part['type']}'.")
            require(part["type"].startswith("input_"), f"Invalid value: '{part['type']}'.")
        require("cache_control" not in part, "Unknown parameter: 'cache_control'.")


def check_anthropic(body):
    # Source: MessageCreateParams in the SDK.
    require("max_tokens" in body, "max_tokens: Field required")
    roles = [message["role"] for message in body["messages"]]
    require(set(roles) <= {"user", "assistant"}, "messages: Unexpected role")
    # Source: ThinkingConfigEnabledParam in the SDK.
    budget = body.get("thinking", {}).get("budget_tokens", 0)
    require(budget < body["max_tokens"], "`max_tokens` must be greater than `budget_tokens`")
    parts = [part for _, _, part in parts_of(body)]
    # Source: TextBlockParam's text has a minimum length of 1 in the API's reference.
    require(all(part.get("text", "x").strip() for part in parts), "text blocks must be non-empty")
    # Source: the limit that Pydantic AI's providers/openrouter.py gives for Anthropic.
    require(json.dumps(body).count('"cache_control"') <= 4, "A maximum of 4 blocks may be marked")
    check_schema(body.get("output_config", {}).get("format", {}).get("schema"))


def check_schema(schema):
    """Source: `transform_schema` in Anthropic's SDK, which closes objects and removes limits."""
    if isinstance(schema, dict):
        if schema.get("type") == "object":
            require(schema.get("additionalProperties") is False, "additionalProperties: not false")
        for keyword in schema.keys() & {"minimum", "maximum", "maxLength", "maxItems", "oneOf"}:
            raise RefusedError(f"output_config.format.schema: '{keyword}' is not supported")
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            check_schema(inner)


def claude_says(*content, stop_reason="end_turn", usage=None):
    """A response that Anthropic's SDK accepts."""
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude"}
    body |= {"content": list(content), "stop_reason": stop_reason}
    body["usage"] = usage or {"input_tokens": 10, "output_tokens": 5}
    Message.model_validate(body)
    return body


def claude_fails(status, kind, message):
    """Source: ErrorResponse and ErrorType in Anthropic's SDK."""
    return Response({"type": "error", "error": {"type": kind, "message": message}}, status)

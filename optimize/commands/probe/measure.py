"""Asking each model in a config whether it can be used, before anything is spent on it."""

import re
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from directives.digest import digest
from directives.errors import InputError
from directives.wire import families
from evaluators.models.accounts import Amount
from evaluators.models.backend import Backend, EndpointError, OutageError, Reply, Request
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Meter, Order
from evaluators.models.model import PROBE, connect
from evaluators.models.usage import Usage
from evaluators.settings import Settings
from evaluators.workers.chat import calling_turn
from optimize.job.config import Config
from optimize.job.prices import price_of
from optimize.job.roles import NoModel
from optimize.job.runtime import HOME

ENDPOINT, KEY, NAME, TOOLS = QUESTIONS = ("endpoint", "key", "model name", "tool calling")
# Room for a model that reasons before it calls.
TOOL_TOKENS = 1024
_TOOL = {
    "name": "look_up_code",
    "description": "Gives the code of a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
}
_TOOL_REQUEST = Request(
    [{"role": "user", "content": "Call look_up_code for the city Oslo."}],
    temperature=0,
    max_tokens=TOOL_TOKENS,
    tools=[{"type": "function", "function": _TOOL}],
)
REPLIES = "replies"
_SAYS_OK = re.compile(r"\bok(ay)?\b", re.IGNORECASE)
_EASY_QUESTION, _EASY_ANSWER = "What is the capital of France?", "paris"
# How the client words each fault, right after the model's place. Any other fault is the endpoint's.
_BLAME = {
    " refused the key (": KEY,
    " wants a key (": KEY,
    " has no quota left (": KEY,
    " is unknown there (": NAME,
}


class ProbeSettings(Settings):
    tools: bool | None = (
        None  # whether the worker must call tools; default: if it has tools or an environment
    )


class ProbeConfig(Config):
    probe: ProbeSettings = ProbeSettings()


@dataclass(frozen=True)
class Finding:
    question: str
    status: Literal["ok", "failed", "unknown"]
    detail: str
    needed: bool = True


@dataclass(frozen=True)
class Probed:
    roles: Sequence[str]  # the config keys that name this model
    model: ModelConfig
    findings: Sequence[Finding]

    @property
    def usable(self) -> bool:
        return all(finding.status == "ok" for finding in self.findings if finding.needed)


async def probe_models(config: ProbeConfig) -> AsyncIterator[Probed]:
    named: dict[str, ModelConfig] = {
        "model": config.model,
        "analyst": config.analyst,
        "reflector": config.reflector,
    }
    named |= {"teacher": config.teacher} if config.teacher else {}
    named |= {"judge.model": config.judge_model} if config.judge.needs_model else {}
    distinct: dict[str, list[str]] = {}
    named = {role: model for role, model in named.items() if not isinstance(model, NoModel)}
    if not named:
        raise InputError(
            "model: the worker is an agent and no model is named, so there is "
            "nothing to probe. Name one."
        )
    for role, model in named.items():
        distinct.setdefault(digest(model.identity, model.api_key_env), []).append(role)
    meter = Meter(config.budget)
    wants_tools = config.worker.uses_tools if config.probe.tools is None else config.probe.tools
    for roles in distinct.values():
        if named[roles[0]].provider == "command":
            yield Probed(roles, named[roles[0]], [await _probe_program(named[roles[0]], meter)])
            continue
        findings = await _probe(named[roles[0]], meter)
        needs_tools = "model" in roles and wants_tools
        yield Probed(
            roles, named[roles[0]], [*findings[:-1], replace(findings[-1], needed=needs_tools)]
        )


async def _probe(model: ModelConfig, meter: Meter) -> list[Finding]:
    """One plain call settles the first three questions, and two turns with a tool the last."""
    try:
        backend = connect(model, HOME / "models")
    except InputError as error:
        blamed = KEY if model.api_key_env and model.api_key_env in str(error) else ENDPOINT
        return _failed_at(blamed, str(error), called=False)
    try:
        try:
            reply = await _call(backend, model, PROBE, meter)
        except (EndpointError, InputError) as error:
            blamed = next(
                (question for words, question in _BLAME.items() if words in str(error)), ENDPOINT
            )
            return _failed_at(blamed, str(error), called=True)
        key = (
            f"accepted, or none is needed ({model.api_key_env})"
            if model.api_key_env
            else "none is needed"
        )
        return [
            Finding(ENDPOINT, "ok", f"answered in {reply.seconds:.1f} s"),
            Finding(KEY, "ok", key),
            Finding(NAME, "ok", "accepted"),
            *await _probe_sense(backend, model, reply, meter),
            await _probe_tools(backend, model, meter),
        ]
    finally:
        await backend.close()


async def _probe_sense(
    backend: Backend, model: ModelConfig, first: Reply, meter: Meter
) -> list[Finding]:
    """Nothing if the model makes sense.

    One that did not say ok gets a question that all can answer.
    """
    if _SAYS_OK.search(first.text) or first.tool_calls:
        return []
    room = min(TOOL_TOKENS, model.max_tokens)
    request = Request([{"role": "user", "content": _EASY_QUESTION}], 0, room)
    try:
        reply = await _call(backend, model, request, meter)
    except (EndpointError, InputError) as error:
        return [Finding(REPLIES, "failed", str(error))]
    if _EASY_ANSWER in reply.text.casefold():
        return []
    remedy = "Check that it is an instruct model, and that its server has its chat template."
    if reply.status == "cut_off" and (not reply.text or room < PROBE.max_tokens):
        remedy = f"It was cut off at {room} tokens, so raise max_tokens."
    said = f'Asked "{_EASY_QUESTION}", it said {reply.text[:80]!r}.'
    return [Finding(REPLIES, "failed", f"{said} {remedy}")]


async def _probe_program(model: ModelConfig, meter: Meter) -> Finding:
    try:
        reply = await _call(connect(model, HOME / "models"), model, PROBE, meter)
    except (EndpointError, InputError) as error:
        return Finding("program", "failed", str(error))
    if reply.status == "empty":
        return Finding(
            "program", "failed", "It printed nothing. Have it print its reply on standard output."
        )
    return Finding("program", "ok", f"answered in {reply.seconds:.1f} s")


async def _probe_tools(backend: Backend, model: ModelConfig, meter: Meter) -> Finding:
    request = replace(_TOOL_REQUEST, max_tokens=min(TOOL_TOKENS, model.max_tokens))
    remedy = "Use a model that calls tools, and see that its server has tool calling switched on."
    try:
        reply = await _call(backend, model, request, meter)
    except (EndpointError, InputError) as error:
        return Finding(TOOLS, "failed", f"{error} {remedy}" if model.base_url else str(error))
    if any(call.name == _TOOL["name"] for call in reply.tool_calls):
        # Some endpoints take the first turn of a tool loop, and refuse the second.
        results = [
            {"role": "tool", "tool_call_id": call.id, "content": "OSL"} for call in reply.tool_calls
        ]
        second = replace(request, messages=[*request.messages, calling_turn(reply), *results])
        try:
            await _call(backend, model, second, meter)
        except EndpointError as error:
            return Finding(
                TOOLS, "failed", f"It called the tool, but did not take the result. {error}"
            )
        return Finding(TOOLS, "ok", "it called the tool that it was offered, and took the result")
    if reply.status == "cut_off":
        more = (
            "Raise max_tokens."
            if model.max_tokens < TOOL_TOKENS
            else "Lower its reasoning effort in params."
        )
        return Finding(
            TOOLS,
            "failed",
            f"Its reply was cut off at {request.max_tokens} tokens, with no call. {more}",
        )
    return Finding(TOOLS, "failed", f"It was told to call a tool, and did not. {remedy}")


async def _call(backend: Backend, model: ModelConfig, request: Request, meter: Meter) -> Reply:
    """Once, with no retry.

    Each call has its own gateway, because a fault closes a gateway for good.
    """
    reasoning = max(model.cap - model.max_tokens, families.thinking_budget(model.params))
    request = replace(
        request, temperature=model.temperature, max_tokens=request.max_tokens + reasoning
    )
    most = Usage(1, request.estimate_prompt_tokens(), request.max_tokens).priced(price_of(model))

    async def send() -> Reply:
        started = time.monotonic()
        reply = await backend.send(request)
        return replace(
            reply, usage=reply.usage.priced(price_of(model)), seconds=time.monotonic() - started
        )

    try:
        return await Gateway(meter, None, 1).buy(
            Order("", "probe", "probe", Amount.of(most)), send, retries=0
        )
    except OutageError as outage:
        raise EndpointError(f"{outage.__cause__} If the fault may pass, probe again.") from outage


def _failed_at(blamed: str, message: str, *, called: bool) -> list[Finding]:
    """A server that faults the key has been reached, and one that faults the name has let
    the key pass.
    """
    passed = {ENDPOINT: "answered", KEY: "not refused"}
    findings = [Finding(question, "unknown", "not tested") for question in QUESTIONS]
    at = QUESTIONS.index(blamed)
    findings[at] = Finding(blamed, "failed", message)
    if called:
        findings[:at] = [Finding(question, "ok", passed[question]) for question in QUESTIONS[:at]]
    return findings

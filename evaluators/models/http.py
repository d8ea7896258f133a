"""The backend for any endpoint: a wire format, over the transport and the faults that all formats share."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from evaluators.models.backend import Reply, Request, ToolCall, TransientError
from evaluators.models.chat_completions import ChatCompletions
from evaluators.models.config import ModelConfig
from evaluators.models.faults import find_fault, read_fault, usage_at_most
from evaluators.models.responses import Responses
from evaluators.models.transport import Endpoint, Response, Transport

logger = logging.getLogger(__name__)


class WireFormat(Protocol):
    path: str  # under base_url
    reply_name: str  # for messages
    optional_fields: Mapping[
        str, str
    ]  # those that a model may refuse, each with the name to try next, or ""

    def fields(self, request: Request, config: ModelConfig) -> dict[str, Any]: ...

    def nested_error(self, document: Mapping[str, Any]) -> Any:
        """An error that lies inside the reply, or None."""

    def reply(self, document: Mapping[str, Any], request: Request) -> Reply | None:
        """None if the document holds no reply. The backend scrubs it, and gives its tool calls distinct ids."""


class HttpBackend:
    """A request goes out again only if the endpoint turned down a field or the format. Retries are the gateway's."""

    def __init__(
        self,
        config: ModelConfig,
        wire: WireFormat | None = None,
        transport: Transport | None = None,
    ) -> None:
        self._wire = wire or (Responses() if config.api == "responses" else ChatCompletions())
        self._endpoint = transport or Endpoint(config)
        self._refused_fields: set[str] = set()

    async def send(self, request: Request) -> Reply:
        endpoint = self._endpoint
        deadline = asyncio.get_running_loop().time() + endpoint.config.timeout
        while True:
            # A fault is judged by what this request held, since another in flight may have learnt its lesson already.
            wire, fields = self._wire, self._fields(request)
            if not (response := await endpoint.post(wire.path, fields, deadline)):
                return Reply("", usage_at_most(request), "malformed")
            if not (fault := find_fault(response, wire.nested_error(response.document))):
                return self._reply(wire, response, request)
            if (
                fault.wants_responses_api
                and isinstance(wire, ChatCompletions)
                and not endpoint.config.function
            ):
                self._use_responses_api()
            elif refused := fault.refused_field(
                name for name in wire.optional_fields if name in fields
            ):
                self._leave_out(refused, wire)
            else:
                return read_fault(fault, response.headers, endpoint, request)

    async def close(self) -> None:
        await self._endpoint.close()

    def _use_responses_api(self) -> None:
        if not isinstance(self._wire, Responses):
            logger.warning(
                "%s asks for the Responses API, so that is used from here on.", self._endpoint.place
            )
            self._wire = Responses()

    def _leave_out(self, name: str, wire: WireFormat) -> None:
        is_setting = name == "temperature" or name in self._endpoint.config.params
        if is_setting and not wire.optional_fields[name] and name not in self._refused_fields:
            logger.warning(
                "%s does not take %s, so its own default applies.", self._endpoint.place, name
            )
        self._refused_fields.add(name)

    def _fields(self, request: Request) -> dict[str, Any]:
        fields = self._wire.fields(request, self._endpoint.config)
        for name in self._refused_fields.intersection(fields):
            value = fields.pop(name)
            if substitute := self._wire.optional_fields.get(name):
                fields[substitute] = value
        return fields

    def _reply(self, wire: WireFormat, response: Response, request: Request) -> Reply:
        place, scrubber = self._endpoint.place, self._endpoint.scrubber
        if not (reply := wire.reply(response.document, request)):
            raise TransientError(
                f'{place} answered with no {wire.reply_name}: "{scrubber.quote(response.text)}". '
                "If this lasts, check base_url, which usually ends in /v1."
            )
        calls: dict[str, ToolCall] = {}
        for index, call in enumerate(reply.tool_calls):
            # The length of the conversation keeps a made-up id apart from those of earlier turns.
            call_id = scrubber.reply(call.id) or f"call_{len(request.messages)}_{index}"
            while call_id in calls:
                call_id += f"_{index}"
            calls[call_id] = ToolCall(
                call_id, scrubber.reply(call.name), scrubber.reply(call.arguments)
            )
        text, carried = scrubber.reply(reply.text), scrubber.nested(reply.carried)
        return replace(reply, text=text, tool_calls=tuple(calls.values()), carried=carried)

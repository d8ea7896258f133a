"""The backend for any endpoint: a wire format, over the transport and the faults that all formats share."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from evaluators.models.backend import Reply, Request, ToolCall, TransientError
from evaluators.models.chat_completions import ChatCompletions
from evaluators.models.config import ModelConfig
from evaluators.models.faults import find_fault, read_fault
from evaluators.models.transport import Endpoint, Response
from evaluators.models.usage import Usage

logger = logging.getLogger(__name__)


class WireFormat(Protocol):
    path: str  # under base_url
    reply_name: str  # for messages
    optional_fields: Mapping[str, str]  # those that a model may refuse, each with the name to try next, or ""

    def fields(self, request: Request, config: ModelConfig) -> dict[str, Any]: ...

    def nested_error(self, document: Mapping[str, Any]) -> Any:
        """An error that lies inside the reply, or None."""

    def reply(self, document: Mapping[str, Any], request: Request) -> Reply | None:
        """None if the document holds no reply. The backend scrubs it, and gives its tool calls distinct ids."""


class HttpBackend:
    """A request goes out again only if the endpoint turned down an optional field. Retries are the gateway's."""

    def __init__(self, config: ModelConfig, wire: WireFormat | None = None) -> None:
        self._wire = wire or ChatCompletions()
        self._endpoint = Endpoint(config, self._wire.path)
        self._refused_fields: set[str] = set()

    async def send(self, request: Request) -> Reply:
        endpoint, optional = self._endpoint, self._wire.optional_fields
        deadline = asyncio.get_running_loop().time() + endpoint.config.timeout
        while response := await endpoint.post(fields := self._fields(request), deadline):
            if not (fault := find_fault(response, self._wire.nested_error(response.document))):
                return self._reply(response, request)
            # Judged by what this request held, since another in flight may have learnt the same lesson already.
            if not (refused := fault.refused_field(name for name in optional if name in fields)):
                return read_fault(fault, response.headers, endpoint)
            if not optional[refused] and refused not in self._refused_fields:
                logger.warning("%s does not take %s, so its own default applies.", endpoint.place, refused)
            self._refused_fields.add(refused)
        return Reply("", Usage(1, request.estimate_prompt_tokens(), request.max_tokens, estimated_calls=1), "malformed")

    async def close(self) -> None:
        await self._endpoint.close()

    def _fields(self, request: Request) -> dict[str, Any]:
        fields = self._wire.fields(request, self._endpoint.config)
        for name in self._refused_fields.intersection(fields):
            value = fields.pop(name)
            if substitute := self._wire.optional_fields[name]:
                fields[substitute] = value
        return fields

    def _reply(self, response: Response, request: Request) -> Reply:
        place, scrubber = self._endpoint.place, self._endpoint.scrubber
        if not (reply := self._wire.reply(response.document, request)):
            raise TransientError(
                f'{place} answered with no {self._wire.reply_name}: "{scrubber.quote(response.text)}". '
                "If this lasts, check base_url, which usually ends in /v1."
            )
        calls: dict[str, ToolCall] = {}
        for index, call in enumerate(reply.tool_calls):
            # The length of the conversation keeps a made-up id apart from those of earlier turns.
            call_id = scrubber.reply(call.id) or f"call_{len(request.messages)}_{index}"
            while call_id in calls:
                call_id += f"_{index}"
            calls[call_id] = ToolCall(call_id, scrubber.reply(call.name), scrubber.reply(call.arguments))
        return replace(reply, text=scrubber.reply(reply.text), tool_calls=tuple(calls.values()))

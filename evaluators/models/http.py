"""The backend for any endpoint: a wire format, over the transport and faults that all share."""

import asyncio
import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from directives.wire import FORMATS, WireFormat
from directives.wire.call import OPTIONAL_FIELDS, Call
from evaluators.models.backend import Reply, Request, ToolCall, TransientError
from evaluators.models.completions import nested_error, read_reply
from evaluators.models.config import ModelConfig
from evaluators.models.faults import find_fault, read_fault, usage_at_most
from evaluators.models.transport import Endpoint, Response, Transport

logger = logging.getLogger(__name__)


class HttpBackend:
    """A request goes out again only if the endpoint turned down a field or the format.

    Retries are the gateway's.
    """

    def __init__(self, config: ModelConfig, transport: Transport | None = None) -> None:
        self._config = config
        self._endpoint = transport or Endpoint(config)
        self._refused: set[str] = set()  # optional fields, and "chat" for that whole format

    async def send(self, request: Request) -> Reply:
        config = self._config
        endpoint = self._endpoint
        deadline = asyncio.get_running_loop().time() + config.timeout
        while True:
            # A fault is judged by what this request held: another may have learnt from it already.
            refused = tuple(sorted(self._refused))
            api = "responses" if "chat" in refused else config.api
            wire = FORMATS[api]
            body = wire.request(self._call(request, refused))
            response = await endpoint.post(wire.PATH, body, deadline)
            if not response:
                return Reply("", usage_at_most(request), "malformed")
            completion = wire.as_completion(response.document)
            fault = find_fault(response, nested_error(completion))
            if not fault:
                reply = self._reply(wire, completion, response, request)
                return replace(reply, refused_fields=refused)
            if fault.wants_responses_api and api == "chat" and not config.function:
                self._learn("chat", "asks for the Responses API, so that is used from here on")
            elif name := fault.refused_field(_optional_in(body, api, refused)):
                self._leave_out(name)
            else:
                return read_fault(fault, response.headers, endpoint, request)

    async def close(self) -> None:
        await self._endpoint.close()

    def _call(self, request: Request, refused: tuple[str, ...]) -> Call:
        return Call(
            self._config.name,
            request.messages,
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            provider=self._config.provider,
            params=self._config.request_params,
            tools=request.tools,
            stable=request.stable,
            refused=refused,
        )

    def _leave_out(self, name: str) -> None:
        if name == "temperature" or name in self._config.params:
            self._learn(name, f"does not take {name}, so its own default applies")
        elif "cache" in name:
            self._learn(name, f"does not take {name}, so no prefix is marked for its cache")
        else:
            self._refused.add(name)

    def _learn(self, refused: str, lesson: str) -> None:
        if refused not in self._refused:
            logger.warning("%s %s.", self._endpoint.place, lesson)
            self._refused.add(refused)

    def _reply(
        self, wire: WireFormat, completion: Mapping[str, Any], response: Response, request: Request
    ) -> Reply:
        """The reply without any echo of the key, and with a distinct id for each tool call."""
        place = self._endpoint.place
        scrubber = self._endpoint.scrubber
        reply = read_reply(completion, request)
        if not reply:
            raise TransientError(
                f'{place} answered with no {wire.REPLY_NAME}: "{scrubber.quote(response.text)}". '
                "If this lasts, check base_url, which usually ends in /v1."
            )
        calls: dict[str, ToolCall] = {}
        for index, call in enumerate(reply.tool_calls):
            # The conversation's length keeps a made-up id apart from those of earlier turns.
            call_id = scrubber.reply(call.id) or f"call_{len(request.messages)}_{index}"
            while call_id in calls:
                call_id += f"_{index}"
            calls[call_id] = ToolCall(
                call_id, scrubber.reply(call.name), scrubber.reply(call.arguments)
            )
        text = scrubber.reply(reply.text)
        carried = scrubber.nested(reply.carried)
        return replace(reply, text=text, tool_calls=tuple(calls.values()), carried=carried)


def _optional_in(body: Mapping[str, Any], api: str, refused: tuple[str, ...]) -> list[str]:
    """The fields of this request that can be left out or renamed. A mark lies within a message."""
    text = json.dumps(body)
    optional = set(OPTIONAL_FIELDS) - set(refused) - (set() if api == "chat" else {"max_tokens"})
    return [name for name in OPTIONAL_FIELDS if name in optional and f'"{name}":' in text]

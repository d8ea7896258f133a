"""The planted world with a deployable check and a tool. It is a simulation: label its figures so.

The check asks the world whether a code routes the ticket, as a real one would try it. It is given
no key.
"""

import asyncio
import json
import random
import re
from collections import Counter
from dataclasses import dataclass

from evaluators.models.backend import Reply, ToolCall
from evaluators.models.usage import Usage
from tests.support.planted import InProcess
from tests.support.planted_endpoint import ADVICE, QUOTED_REPLY, TICKET, Endpoint, World

ALL_RULES = "PLAYBOOK: " + " ".join(f"RULE-{kind}" for kind in range(World.kinds))


@dataclass(frozen=True)
class CheckedWorld(World):
    async def check(self, task, attempt):
        return str(self.ticket(int(TICKET.search(task.prompt)[1])).answer) in attempt.output

    def reflect(self, request, rng):
        """Only the text under change is the parent: the first fenced block, and not another text
        that is in use.
        """
        head, _, rest = request.partition("\nAbove is ")
        return super().reflect(f"PLAYBOOK {' '.join(ADVICE.findall(head))}\n{rest}", rng)


class ToolEndpoint(Endpoint):
    """Offered tools, the worker calls `look_up` and then `submit`, if they are among them.

    `requests` keeps all.
    """

    def __init__(self, world, latency=0.0, faults=0.0):
        super().__init__(world, latency, faults)
        self.requests, self._seen = [], Counter()

    def _complete(self, request):
        self.requests.append(request)
        # A reply depends on its request and not on the order in which threads let requests arrive.
        asked = json.dumps(request["messages"])
        self._seen[asked] += 1
        self.rng = random.Random(f"{self.world.seed}/{self._seen[asked]}/{asked}")
        answer = super()._complete(request)
        offered = {tool["function"]["name"] for tool in request.get("tools", ())}
        message = answer["choices"][0]["message"]
        routed = QUOTED_REPLY.search(message["content"])
        if routed and "look_up" in offered and request["messages"][-1]["role"] != "tool":
            message |= self._calling("look_up", ticket=f"T-{routed[1]}")
        elif routed and "submit" in offered:
            message |= self._calling("submit", answer=message["content"])
        return answer

    def _calling(self, name, **arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {
            "content": None,
            "tool_calls": [{"id": "call-1", "type": "function", "function": function}],
        }


class InProcessTools(InProcess):
    async def send(self, request):
        await asyncio.sleep(self.endpoint.latency)
        body = {
            "model": self.name,
            "messages": request.messages,
            "temperature": request.temperature,
        }
        answer = self.endpoint._complete({**body, "tools": request.tools})
        message, usage = answer["choices"][0]["message"], answer["usage"]
        calls = tuple(
            ToolCall(call["id"], **call["function"]) for call in message.get("tool_calls", ())
        )
        return Reply(
            message["content"] or "",
            Usage(1, usage["prompt_tokens"], usage["completion_tokens"]),
            "ok",
            calls,
        )


def checked(**world):
    return ToolEndpoint(CheckedWorld(**world))


def look_up(ticket: str) -> str:
    """Whether a ticket exists."""
    return "open" if re.fullmatch(TICKET, ticket) else "unknown"

"""A simulated endpoint for a pipeline of two prompts and a tool.

It is a simulation: label its figures so.

Routing, calling the tool and answering each go right by chance, and more often if the text that
steers that step holds its rule. The reflector learns a step's rule only from a trace in which it
sees that step go wrong.
"""

import json
import random
import re
import threading
from collections import Counter

from tests.support.scripted import completion

RULES = {"route": "ROUTE-RULE", "tools/look_up": "TOOL-RULE", "answer": "ANSWER-RULE"}
# What a trace shows when a step went wrong, in the order of the steps.
SIGNS = {
    "route": 'Step "route" gave: lobby',
    "tools/look_up": '"order": "unknown"',
    "answer": "gave: garbled",
}
LOOK_UP_SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
_ORDER = re.compile(r"O-(\d+)")


def look_up(order: str) -> str:
    """Finds an order."""
    return f"shelf {int(found[1]) * 7}" if (found := _ORDER.fullmatch(order)) else "no such order"


def tasks(count):
    return [
        {"prompt": f"Where is order O-{number}?", "answer": look_up(f"O-{number}")}
        for number in range(1, count + 1)
    ]


class PipelineWorld:
    """`before` is each step's chance with no rule, and `after` with it.

    `asked` counts reflections by text.

    Unless it is `noisy`, a task has the same luck at every attempt.
    """

    def __init__(self, before=0.6, after=1.0, seed=0, blames=True, noisy=True):
        self.before = before if isinstance(before, dict) else dict.fromkeys(RULES, before)
        self.after, self.seed, self.blames, self.noisy = after, seed, blames, noisy
        self.asked, self.rewritten, self._seen, self._lock = (
            Counter(),
            Counter(),
            Counter(),
            threading.Lock(),
        )

    def __call__(self, body):
        said = json.dumps([body["messages"], body.get("tools")])
        with self._lock:
            self._seen[said] += 1
            rng = random.Random(f"{self.seed}/{self._seen[said]}/{said}")
        reply = (
            self._reflect(body["messages"][0]["content"], rng)
            if body["model"] == "gpt-6.1-terra"
            else self._work(body, rng)
        )
        return completion(**reply, usage=(len(said) // 4, 5))

    def _work(self, body, rng):
        def goes_right(key, text):
            luck = (
                rng
                if self.noisy
                else random.Random(f"{key}/{_ORDER.search(body['messages'][1]['content'])[0]}")
            )
            return luck.random() < (
                self.after if RULES[key] in text and self.after else self.before[key]
            )

        system, last = body["messages"][0]["content"], body["messages"][-1]
        if body.get("tools"):
            is_right = goes_right("tools/look_up", body["tools"][0]["function"]["description"])
            order = _ORDER.search(last["content"])[0] if is_right else "unknown"
            function = {"name": "look_up", "arguments": json.dumps({"order": order})}
            return {
                "content": None,
                "tool_calls": [{"id": "1", "type": "function", "function": function}],
            }
        if last["role"] != "tool":
            return {"content": "orders" if goes_right("route", system) else "lobby"}
        is_routed, is_right = (
            "Team: orders" in body["messages"][1]["content"],
            goes_right("answer", system),
        )
        # Wrong answers agree, as a real model's do, so that no vote finds the right one for
        # nothing.
        return {
            "content": last["content"]
            if is_routed and is_right
            else "garbled"
            if is_routed
            else "no such order"
        }

    def _reflect(self, request, rng):
        if not (top := re.match(r'```\n(.*?)\n```\nAbove is "([^"]+)"', request, re.DOTALL)):
            return {"content": "ok"}
        text, key = top.groups()
        failures = (
            request.partition("# Failure 1")[2]
            .partition("# Success")[0]
            .partition("# More train")[0]
        )
        at_fault = [step for step, sign in SIGNS.items() if sign in failures]
        self.asked[key] += 1
        if self.blames and at_fault and key not in at_fault and "FAULT: <name>" in request:
            return {"content": f"FAULT: {at_fault[0]}"}
        self.rewritten[key] += 1
        words = (
            RULES[key] if key in at_fault and RULES[key] not in text else f"v{rng.randrange(1000)}"
        )
        return {"content": f"```\n{text} {words}\n```"}

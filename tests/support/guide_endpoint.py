"""The simulated models that the guides' commands run against.

Their scores say nothing of the real ones.

A worker misroutes some topics until its prompt has a rule or an example for them, and gives some
orders' quantities as strings until it is told not to. The reflector adds the rules that the tasks
quoted to it call for.
"""

import json
import random
import re

from directives.compose import text_of
from evaluators.examples.tickets import TOPICS
from evaluators.tasks.demo import demo_rows
from tests.support.planted_endpoint import Endpoint, World

REFLECTOR = "gpt-6.1-terra"
# The chance of the right team with no advice: on a plain topic, and on a misleading one.
UNADVISED = {"gpt-5.6-luna": (0.85, 0.2), "gpt-6.2-sol": (0.97, 0.97)}
USUALLY, ADVISED = (0.95, 0.3), 0.97
MISTAKEN_FOR = {
    "voucher": "technical",
    "came broken": "billing",
    "payment page": "billing",
    "never ordered": "billing",
    "asks for a fee": "delivery",
}
TEAMS = sorted({team for team, _ in TOPICS.values()})
TOPIC = re.compile("|".join(TOPICS))
RULE = re.compile(rf'"({TOPIC.pattern})" to (\w+)')
RETRY_TAG = re.compile(r"\s*\[variant \d+\]\s*")
ORDER_RULE = "Write the quantity as a bare number, with no quotes."
ORDERS = {row["prompt"]: row["answer"] for row in demo_rows()}
ORDER_REQUEST = next(iter(ORDERS)).partition("\n")[0]


class GuideEndpoint(Endpoint):
    def __init__(self):
        super().__init__(World(), latency=0.0, faults=0.0)

    def _complete(self, request):
        turns = [(message["role"], text_of(message)) for message in request["messages"]]
        text = "\n".join(content for _, content in turns)
        if request["model"] == REFLECTOR:
            reply = self._reflect(text)
        elif ORDER_REQUEST in text:
            reply = self._read_order(turns, text)
        else:
            reply = self._route_ticket(request["model"], turns)
        self.calls[request["model"]] += 1
        return {
            "choices": [
                {
                    "index": 0,
                    "message": {"role": "assistant", "content": reply},
                    "finish_reason": "stop",
                }
            ],
            "usage": {
                "prompt_tokens": len(text) // 4 + 1,
                "completion_tokens": len(reply) // 4 + 1,
            },
        }

    def _route_ticket(self, model, turns):
        *earlier, (_, ticket) = turns
        advice = "\n".join(content for _, content in earlier)
        if not (found := TOPIC.search(ticket)):
            return "ok"
        if not any(team in advice for team in TEAMS) or advice.startswith("Restate"):
            return ticket
        topic, team = found[0], TOPICS[found[0]][0]
        if topic in advice:
            chance, team = ADVISED, dict(RULE.findall(advice)).get(topic, team)
        else:
            chance = UNADVISED.get(model, USUALLY)[topic in MISTAKEN_FOR]
        # As with a real model, a retry mostly repeats the answer.
        luck = (
            self.rng.random()
            if self.rng.random() < 0.1
            else random.Random(RETRY_TAG.sub("", ticket)).random()
        )
        return team if luck < chance else MISTAKEN_FOR.get(topic, TEAMS[TEAMS.index(team) - 1])

    def _read_order(self, turns, text):
        asked = next(content for role, content in turns if role == "user")
        if not asked.startswith(ORDER_REQUEST):  # the analyst, reading a trace
            return ORDER_RULE if ORDER_RULE in text else "Look at the fields again."
        prompt = next(prompt for prompt in ORDERS if prompt in asked)
        order, is_retry = json.loads(ORDERS[prompt]), any(role == "assistant" for role, _ in turns)
        is_hard = random.Random(prompt).random() < 0.5
        if self.rng.random() > (
            0.9 if ORDER_RULE in text or not is_hard else 0.2 if is_retry else 0.1
        ):
            order["quantity"] = str(order["quantity"])
        return json.dumps(order)

    def _reflect(self, request):
        parent, _, evidence = request.partition("\nAbove is ")
        lines = [line for line in parent.splitlines() if not line.startswith("```")]
        if ORDER_REQUEST in evidence:
            lines += [] if ORDER_RULE in parent else [ORDER_RULE]
        else:
            new = [topic for topic in dict.fromkeys(TOPIC.findall(evidence)) if topic not in parent]
            lines += [f'Send "{topic}" to {TOPICS[topic][0]}.' for topic in new[:2]]
        return "\n".join(["```", *lines, "```"])

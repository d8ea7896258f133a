"""An agent that runs its own analyst: it drafts, has the draft reviewed under `texts["analyst"]`, and revises.

The controls call it with no analyst text, so they get the draft alone, as many times as the same tokens buy.
It talks to its own endpoint, named by AGENT_BASE_URL, AGENT_MODEL, AGENT_ANALYST_MODEL and AGENT_API_KEY.
"""

import json
import os
import sys
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evaluators import Task


@dataclass
class Agent:
    base_url: str
    model: str
    analyst_model: str

    def __call__(self, task: Task, texts: Mapping[str, str], temperature: float) -> dict[str, Any]:
        trace: list[str] = []
        usage: list[Any] = []

        def ask(model: str, *messages: Mapping[str, Any]) -> str:
            said = [message for message in messages if message.get("content")]
            reply = self._post({"model": model, "messages": said, "temperature": temperature})
            text: str = reply["choices"][0]["message"]["content"] or ""
            usage.append(reply.get("usage"))
            trace.append(f"{model}: {text}")
            return text

        opening = [_say("system", texts["system"]), *task.messages]
        answer = ask(self.model, *opening)
        if analyst := texts.get("analyst"):
            steer = ask(
                self.analyst_model,
                _say("system", analyst),
                _say("user", f"{task.prompt}\n\nDraft:\n{answer}"),
            )
            if "NO CHANGE" not in steer:
                answer = ask(self.model, *opening, _say("assistant", answer), _say("user", steer))
        return {"output": answer, "trace": trace, "usage": usage}

    def _post(self, body: Mapping[str, Any]) -> Any:
        if not self.base_url or not self.model:
            raise ValueError("set AGENT_BASE_URL and AGENT_MODEL to the agent's endpoint and model")
        request = urllib.request.Request(
            f"{self.base_url.rstrip('/')}/chat/completions",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        if key := os.environ.get("AGENT_API_KEY"):
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        with urllib.request.urlopen(request, timeout=300) as response:
            return json.load(response)


def _say(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


_MODEL = os.environ.get("AGENT_MODEL", "")
agent = Agent(
    os.environ.get("AGENT_BASE_URL", ""), _MODEL, os.environ.get("AGENT_ANALYST_MODEL", _MODEL)
)

if __name__ == "__main__":  # the same agent as a command
    given = json.load(sys.stdin)
    task = Task(given["task"]["id"], tuple(given["task"]["messages"]), given["task"]["fields"])
    print(json.dumps(agent(task, given["texts"], given["temperature"])))

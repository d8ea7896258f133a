"""Codex: `codex exec --json`."""

import json
from pathlib import Path

from evaluators.workers.agents.reports import Used
from evaluators.workers.coding.dialect import Dialect, Handover
from evaluators.workers.coding.transcript import Event, Transcript

# For each kind of call, the fields that are its arguments and the one that is its result.
_CALLS = {
    "command_execution": (("command",), "aggregated_output"),
    "file_change": (("changes",), "status"),
    "web_search": (("query",), ""),
    "todo_list": (("items",), ""),
    "collab_tool_call": (("prompt", "receiver_thread_ids"), "agents_states"),
}


class _Transcript(Transcript):
    """Reads Codex's event stream.

    What Codex calls a turn is the whole attempt. The model's own turns are told from the order of
    the items.
    """

    closing = b'"turn.completed"'

    def read(self, event: Event) -> bool:
        match event:
            case {
                "type": "item.started" | "item.updated" | "item.completed",
                "item": {"id": str(key)} as item,
            }:
                return self._item(key, item, done=event["type"] == "item.completed")
            case {"type": "turn.completed"}:
                self.closed = True
                self.status = "ok"
                self.fault = ""
                # It is the thread's running total, and all zeros if the service sent no counts.
                used = Used.model_validate(event.get("usage") or {})
                self.spend["thread"] = used if used.prompt or used.completion else None
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.fail(message)
            case {"type": "error", "message": str(message)}:
                # Also sent for a request that is then retried, so a later reply clears it.
                self.fault = message
            case _:
                return event.get("type") in ("thread.started", "turn.started")
        return True

    def _item(self, key: str, item: Event, *, done: bool) -> bool:
        result: object
        match item:
            case {"type": "agent_message", "text": str(text)}:
                known = next((turn for turn in self.turns.values() if key in turn.texts), None)
                (known or self.turn(self._current(speaks=True))).texts[key] = text
                self.answer = text
                self.fault = ""
                return True
            case {"type": "reasoning"}:
                if done:
                    self.turn(self._current(speaks=True))
                return True
            case {"type": "mcp_tool_call", "server": str(server), "tool": str(tool)}:
                name = f"{server}.{tool}"
                arguments = item.get("arguments") or {}
                result = _mcp_result(item)
            case {"type": str(kind)} if kind in _CALLS:
                fields, outcome = _CALLS[kind]
                name = str(item.get("tool", kind))
                result = item.get(outcome)
                arguments = {field: item.get(field) for field in fields}
            case _:
                return item.get("type") == "error"
        if key not in self.calls:
            self.fault = ""
        self.call(self._current(speaks=False), key, name, arguments)
        # A to-do list stays open until the attempt ends, though its call returns at once.
        if done or name == "todo_list":
            failed = item.get("status") in ("failed", "declined") or bool(item.get("exit_code"))
            self.settle(key, result, failed=failed)
        if item["type"] == "collab_tool_call":
            self.delegated_unseen()
        return True

    def _current(self, *, speaks: bool) -> str:
        """The turn that the next item belongs to.

        A reply thinks and speaks before it calls. So words after a call, or a call after a result,
        open a turn.
        """
        count = len(self.turns)
        calls = [self.calls[key] for key in self.turns[str(count)].calls] if count else []
        return str(count + (not count or any(speaks or call.result is not None for call in calls)))


def _mcp_result(item: Event) -> object:
    match item:
        case {"error": {"message": message}}:
            return message
        case {"result": dict(result)}:
            return result.get("content") or result.get("structured_content")
    return None


def _hand_over(prompt: str, system: str, file: Path) -> Handover:
    # The value is read as TOML, whose strings are JSON's except that DEL must be escaped too.
    value = json.dumps(system, ensure_ascii=False).replace("\x7f", "\\u007f")
    return Handover(
        prompt, (*(("--config", f"developer_instructions={value}") if system else ()), "-")
    )


CODEX = Dialect(
    program="codex",
    subcommand="exec",
    flags={"--json": (), "--skip-git-repo-check": ()},
    refused=("resume", "fork", "-C", "--cd"),
    hand_over=_hand_over,
    transcript=_Transcript,
)

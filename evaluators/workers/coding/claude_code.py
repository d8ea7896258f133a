"""Claude Code: `claude -p --output-format stream-json --verbose`."""

import json
import re
from pathlib import Path
from typing import Any

from evaluators.models.backend import Status
from evaluators.workers.agents.reports import Used
from evaluators.workers.coding.dialect import Dialect, Handover
from evaluators.workers.coding.transcript import Event, Transcript, shape

# Progress and notices. Partial events among them are repeated whole in an assistant event.
_IDLE = (
    *(
        "system",
        "stream_event",
        "tool_progress",
        "tool_use_summary",
        "rate_limit_event",
        "auth_status",
    ),
    *("prompt_suggestion", "keep_alive", "active_goal"),
)
# By a result's subtype, terminal_reason or stop_reason, or by the error of the reply before it.
_ENDINGS: dict[str, Status] = {
    "error_max_turns": "turn_limit",
    "error_max_budget_usd": "turn_limit",
    "error_max_structured_output_retries": "malformed",
    "malformed_tool_use_exhausted": "malformed",
    "prompt_too_long": "overflow",
    "refusal": "refused",
    "max_tokens": "cut_off",
    "max_output_tokens": "cut_off",
}
_BROKEN_OFF = (
    "api_error",
    "model_error",
    "aborted_streaming",
    "aborted_tools",
    "five_hour_line_reached",
)
_COUNTS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheCreationInputTokens": "cache_creation_input_tokens",
}
_COMMAND_OR_MENTION = re.compile(r"\A\s*/|(?<!\w)@\S")


class _Transcript(Transcript):
    """Reads Claude Code's event stream.

    A reply arrives as one event for each block, all with the reply's id. A sub-agent's events name
    their parent.
    """

    closing = b'"result"'
    _error = ""  # of the main agent's last reply
    _main = ""  # that reply's id

    def read(self, event: Event) -> bool:
        is_main = not event.get("parent_tool_use_id")
        match event:
            case {"type": "assistant", "error": str(error)}:
                # The program wrote this text itself, in place of a reply that never came.
                if is_main:
                    self._error = self.fault = error
            case {"type": "assistant", "message": {"id": str(reply), "content": list(blocks)}}:
                self.turn(reply)
                if is_main:
                    self._main = reply
                    self._error = ""
                    self.fault = ""
                self._blocks(reply, blocks)
            case {"type": "user", "message": {"content": list(blocks)}}:
                self._blocks("", blocks)
            case {"type": "result", "subtype": str()}:
                self._end(event)
                self._count(event)
            case {"type": "user", "message": {"content": str()}}:
                pass
            case _:
                return event.get("type") in _IDLE
        return True

    @property
    def last_words(self) -> str:
        last = self.turns.get(self._main)
        return last.text if last and not last.calls else ""

    def _blocks(self, reply: str, blocks: list[Any]) -> None:
        for block in blocks:
            match block:
                case {"type": "text", "text": str(text)}:
                    if reply:
                        self.turn(reply).texts[text] = text
                case {
                    "type": "tool_use" | "server_tool_use" | "mcp_tool_use",
                    "id": str(key),
                    "name": str(name),
                }:
                    self.call(reply, key, name, block.get("input", {}))
                case {"tool_use_id": str(key)} if key in self.calls:
                    content = block.get("content")
                    # A tool that runs at the service reports its failure in the type of its
                    # content.
                    remote = isinstance(content, dict) and str(content.get("type")).endswith(
                        "_error"
                    )
                    self.settle(key, content, failed=bool(block.get("is_error")) or remote)
                case {"type": "thinking" | "redacted_thinking" | "image" | "document"}:
                    pass
                case _:
                    self.unknown.add(f"the content block {shape(block)}")

    def _end(self, result: Event) -> None:
        reasons = [
            result["subtype"],
            result.get("terminal_reason"),
            self._error,
            result.get("stop_reason"),
        ]
        status = next(
            (_ENDINGS[reason] for reason in map(str, reasons) if reason in _ENDINGS), None
        )
        said = result.get("result")
        # A failed request is reported under the subtype "success", with its error as the text.
        failed = (
            result.get("is_error")
            or reasons[0] != "success"
            or reasons[1] in _BROKEN_OFF
            or self._error
        )
        self.closed = True
        self.status = status or "ok"
        self.fault = ""
        self.answer = said if isinstance(said, str) and not failed else None
        if failed and not status:
            self.fail(str(said or result.get("errors") or self._error or reasons[1] or reasons[0]))
        if (structured := result.get("structured_output")) is not None:
            self.answer = json.dumps(structured, ensure_ascii=False)
        if result.get("permission_denials"):
            self.cautions.add(
                "was denied a tool by its permission settings. "
                "If the tasks need it, allow it in worker.command, "
                "as with --permission-mode acceptEdits or --allowedTools."
            )

    def _count(self, result: Event) -> None:
        """Count usage from `modelUsage`, the running total over sub-agents and helper models.

        Every other count is a part of it.
        """
        self.spend = {}
        models = result.get("modelUsage")
        if not isinstance(models, dict) or not all(
            isinstance(counts, dict) for counts in models.values()
        ):
            return
        spend: dict[str, Used | None] = {}
        for model, counts in models.items():
            usd = None if counts.get("costBasis") == "unknown" else counts.get("costUSD") or None
            spend[model] = Used.model_validate(
                {"usd": usd, **{to: counts.get(name) for name, to in _COUNTS.items()}}
            )
        # After a crash the counts are zeros.
        self.spend = {
            model: used
            for model, used in spend.items()
            if used and (used.prompt or used.completion)
        }


def _hand_over(prompt: str, system: str, file: Path) -> Handover:
    message = {
        "type": "user",
        "message": {"role": "user", "content": prompt},
        "parent_tool_use_id": None,
    }
    # The mark keeps /name from running a command and @path from reading a file. It also withholds
    # some of the agent's usual context from its first turn, so other prompts go without it.
    verbatim = {"client_composed": True} if _COMMAND_OR_MENTION.search(prompt) else {}
    arguments = (
        "--input-format",
        "stream-json",
        *(("--append-system-prompt-file", str(file)) if system else ()),
    )
    return Handover(f"{json.dumps(message | verbatim)}\n", arguments)


CLAUDE_CODE = Dialect(
    program="claude",
    subcommand="",
    flags={
        "-p": (),
        "--output-format": ("stream-json",),
        "--verbose": (),
        "--no-session-persistence": (),
    },
    refused=(
        "-c",
        "--continue",
        "-r",
        "--resume",
        "--session-id",
        "--append-system-prompt",
        "--append-system-prompt-file",
    ),
    hand_over=_hand_over,
    transcript=_Transcript,
)

"""opencode: `opencode run --format json`."""

import json
import os
from pathlib import Path

from directives.errors import InputError
from evaluators.models.backend import Status
from evaluators.workers.agents.reports import Used
from evaluators.workers.coding.dialect import Dialect, Handover
from evaluators.workers.coding.transcript import Event, Transcript, Turn

CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"
# By the reason that a step finished for, or by the name of an error.
_ENDINGS: dict[str, Status] = {
    "length": "cut_off",
    "content-filter": "refused",
    "MessageOutputLengthError": "cut_off",
    "ContentFilterError": "refused",
    "ContextOverflowError": "overflow",
    "StructuredOutputError": "malformed",
}


class _Transcript(Transcript):
    """Each event holds a part of a message, and each message is one reply of the model."""

    def read(self, event: Event) -> bool:
        match event:
            case {"type": "error", "error": {"name": str(name)} as error}:
                data = error.get("data")
                self.fail(f"{name}: {data.get('message', '')}" if isinstance(data, dict) else name)
                if name in _ENDINGS:
                    self.status = _ENDINGS[name]
                    self.fault = ""
                return True
            case {"part": {"messageID": str(reply), "id": str(key)} as part}:
                return self._part(reply, key, part)
        return False

    def _part(self, reply: str, key: str, part: Event) -> bool:
        match part:
            case {"type": "step-start"}:
                # The agent went on, as it does after it has compacted a context that overflowed.
                self.closed = False
                self.status = "ok"
                self.fault = ""
                self.turn(reply)
                self.spend.setdefault(reply, None)
            case {"type": "text", "text": str(text)}:
                if not part.get("synthetic"):
                    self.turn(reply).texts[key] = text.strip()
            case {"type": "tool", "tool": str(name), "state": {"status": status} as state}:
                # The part's id, because some providers use one callID again in every reply.
                self.call(reply, key, name, state.get("input", {}))
                if status in ("completed", "error"):
                    failed = status == "error" or _exited_badly(state)
                    self.settle(key, state.get("error") or state.get("output"), failed=failed)
                if "rejected permission" in str(state.get("error")):
                    self.cautions.add(
                        f'was denied a permission that its tool "{name:.40}" needs, since nobody '
                        "is there to grant it, which ends an attempt early. "
                        'Set "permission" in opencode\'s config to allow or deny it.'
                    )
                if name == "task":
                    self.delegated_unseen()
            case {"type": "step-finish", "reason": str(reason)}:
                self.closed, self.status = True, _ENDINGS.get(reason, self.status)
                # A connection that drops leaves a step with nothing in it, and no error event.
                dropped = reason in ("unknown", "other") and self.turn(reply) == Turn()
                if (reason == "error" or dropped) and not self.fault and self.status == "ok":
                    self.fail(f'The reply of the model ended with the reason "{reason}".')
                self.spend.pop(reply, None)
                self.spend[key] = _used(part)
            case _:
                return part.get("type") == "reasoning"
        return True


def _exited_badly(state: Event) -> bool:
    """A command that fails still completes. The other agents report that as a failed call."""
    return isinstance(about := state.get("metadata"), dict) and bool(about.get("exit"))


def _used(step: Event) -> Used | None:
    """Convert OpenCode's token counts to usage.

    Its input leaves out the cache, and its output leaves out reasoning. A model with no known price
    has a cost of 0.
    """
    match step.get("tokens"):
        case {
            "input": int(read),
            "output": int(wrote),
            "reasoning": int(thought),
            "cache": dict(cache),
            **rest,
        }:
            kept = cache.get("read", 0)
            added = cache.get("write", 0)
            if (
                not isinstance(kept, int)
                or not isinstance(added, int)
                or min(read, wrote, thought, kept, added) < 0
            ):
                return None
            prompt = read + kept + added
            # Older versions count reasoning within output too, which their total gives away.
            completion = wrote if rest.get("total") == prompt + wrote else wrote + thought
            counts = {
                "prompt_tokens": prompt,
                "completion_tokens": completion,
                "cached_tokens": kept,
                "cache_write_tokens": added,
            }
            usd = (
                cost
                if isinstance(cost := step.get("cost"), int | float) and 0 < cost < float("inf")
                else None
            )
            return Used.model_validate({**counts, "usd": usd}) if prompt or completion else None
    return None


def _hand_over(prompt: str, system: str, file: Path) -> Handover:
    if not system:
        return Handover(prompt)
    try:
        config = json.loads(os.environ.get(CONFIG_VARIABLE) or "{}")
        config["instructions"] = [*config.get("instructions", ()), str(file)]
    except (ValueError, TypeError, AttributeError):
        raise InputError(
            f"${CONFIG_VARIABLE} is no plain JSON object, so the system text cannot be added to "
            "it. Fix it or unset it."
        ) from None
    return Handover(prompt, variables={CONFIG_VARIABLE: json.dumps(config)})


OPENCODE = Dialect(
    program="opencode",
    subcommand="run",
    # Without a title it has a model write one, in a call that the stream does not report.
    flags={"--format": ("json",), "--title": ("beatblind",)},
    refused=("-c", "--continue", "-s", "--session", "--attach", "--dir"),
    hand_over=_hand_over,
    transcript=_Transcript,
    # Version 2 takes its settings from a shared server, so the variable would never reach it.
    major_version=1,
)

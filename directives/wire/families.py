"""What a hosted model does and refuses, going by its name.

The facts follow Pydantic AI 2.85's model profiles. A later generation is taken to behave as the
latest known one does.
"""

import re
from collections.abc import Mapping
from typing import Any

# Above this and a reply of 4,096 tokens, Anthropic's SDK refuses a call that is not streamed.
REASONING_TOKENS = 16_000
# Groq counts a request's cap against a minute's tokens, of which its free plan has 8,000.
GROQ_REASONING_TOKENS = 2000

_OPENAI_REASONERS = re.compile(r"gpt-([5-9]|[1-2]\d)(?!\d)|o[134]\b")
_OPENAI_ON_REQUEST = re.compile(r"gpt-5\.[1-4](?!\d)(?!.*-(pro|chat))|gpt-5-chat")
_OPENAI_BREAKPOINTS = re.compile(r"gpt-(5\.[6-9]|[6-9]|[1-2]\d)(?!\d)")
_CLAUDE_THINKERS = re.compile(r"claude-[a-z]+-([5-9](?!\d)|preview)")
_CLAUDE_UNSAMPLED = re.compile(rf"{_CLAUDE_THINKERS.pattern}|claude-opus-4[.-][78]")
_OTHER_REASONERS = re.compile(
    r"gemini-(?![12]\.0|1\.5)(?!.*(flash-lite|image))|deepseek-(reasoner|flash|v[4-9])"
)
# On a server of one's own, the window may be too small for more room.
_OPEN_REASONERS = re.compile(r"gpt-oss|qwen3")


def reasons(name: str, provider: str, params: Mapping[str, Any]) -> bool:
    """Whether the model writes hidden reasoning, which is billed and counts against the cap."""
    effort = params.get("reasoning_effort") or _section(params, "reasoning").get("effort")
    if effort:
        return bool(effort != "none")
    if thinking := _section(params, "thinking").get("type"):
        return thinking not in ("disabled", "between_tools")
    model = _bare(name)
    if _OPENAI_REASONERS.match(model):
        return not _OPENAI_ON_REQUEST.match(model)
    if provider in ("groq", "openrouter") and _OPEN_REASONERS.match(model):
        return True
    return bool(_CLAUDE_THINKERS.search(model) or _OTHER_REASONERS.match(model))


def reasoning_room(name: str, provider: str, params: Mapping[str, Any]) -> int:
    """The tokens to allow for reasoning, on top of the reply."""
    if provider in ("local", "command", "ollama", "vllm", "llamacpp"):
        return 0
    if not reasons(name, provider, params):
        return 0
    usual = GROQ_REASONING_TOKENS if provider == "groq" else REASONING_TOKENS
    return thinking_budget(params) or usual


def thinking_budget(params: Mapping[str, Any]) -> int:
    """Anthropic refuses a request whose cap is not above this."""
    budget = _section(params, "thinking").get("budget_tokens")
    return budget if isinstance(budget, int) else 0


def takes_temperature(name: str, provider: str, params: Mapping[str, Any]) -> bool:
    model = _bare(name)
    if _OPENAI_REASONERS.match(model):
        return not reasons(name, provider, params)
    return not _CLAUDE_UNSAMPLED.search(model)


def refuses_max_tokens(name: str, provider: str) -> bool:
    """Whether a chat request must call its cap `max_completion_tokens`."""
    return provider in ("openai", "azure") and bool(_OPENAI_REASONERS.match(name.lower()))


def cache_mark(name: str, provider: str, api: str) -> dict[str, Any]:
    """The fields that end a prefix to be cached. None, where the provider finds it by itself."""
    model = _bare(name)
    has_breakpoints = _OPENAI_BREAKPOINTS.match(model)
    is_routed = provider == "openrouter" and api == "chat"
    if api == "anthropic" or (is_routed and (has_breakpoints or model.startswith("claude"))):
        return {"cache_control": {"type": "ephemeral"}}
    if has_breakpoints and provider in ("openai", "azure"):
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return {}


def _bare(name: str) -> str:
    """Without the maker that a router puts first, as in openai/gpt-6-luna."""
    return name.lower().rpartition("/")[2]


def _section(params: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    section = params.get(key)
    return section if isinstance(section, Mapping) else {}

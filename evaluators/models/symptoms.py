"""Spots wrong settings in a model's replies, which else show only as low scores or high cost."""

from directives.compose import text_of
from evaluators.models.backend import EndpointError, Reply, Request, estimate_tokens
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway

# Prose has about four characters for each token, so a count below one in six means that some were
# never read.
MOST_CHARACTERS_PER_TOKEN = 6
SMALLEST_WINDOW = 256
MOST_OVERFLOWS = 3
_CUT_OFF_LOSSES = {
    "reflector": "Such a reflection is paid for, and proposes nothing.",
    "judge": "Such a reply may hold no grade.",
    "analyst": "Such a critique may hold no advice.",
}


class Symptoms:
    """Watches one model's replies for signs of a wrong setting.

    `section` is the model's key in the config.
    """

    def __init__(self, role: str, section: str, config: ModelConfig, gateway: Gateway) -> None:
        self._role = role
        self._section = section
        self._config = config
        self._gateway = gateway
        self._overflows = 0
        self._has_fitted = False

    def heed(self, request: Request, reply: Reply) -> None:
        key = self._section
        usage = reply.usage
        self._has_fitted |= reply.status != "overflow"
        if reply.complaint and reply.status == "overflow":
            self._overflowed(reply.complaint)
        elif reply.complaint:
            self._note(reply.status, f"failed a request {reply.complaint}.")
        if reply.status == "cut_off" and self._config.provider != "command":
            self._note("cut off", self._cut_off(request, reply))
        characters = sum(len(text_of(message)) for message in request.messages)
        if SMALLEST_WINDOW <= usage.prompt_tokens < characters / MOST_CHARACTERS_PER_TOKEN:
            self._note(
                "cut",
                f"counted {usage.prompt_tokens:,} tokens in a prompt of {characters:,} characters, "
                "so its server may have cut it. "
                "Raise the server's window (for Ollama, OLLAMA_CONTEXT_LENGTH), and "
                f"set {key}.context to it.",
            )
        if usage.cached_tokens and reply.billed_usd is None and len(self._config.price or ()) < 3:
            self._note(
                "cached",
                "reports cached prompt tokens, which count in full for want of their price. "
                f"If they are billed for less, give '{key}.price=[in,out,cached]'.",
            )

    def _cut_off(self, request: Request, reply: Reply) -> str:
        key = self._section
        cap = request.max_tokens
        loss = _CUT_OFF_LOSSES.get(self._role, "Such a reply scores 0.")
        remedy = f"Raise {key}.max_tokens above that."
        if estimate_tokens(reply.text) < cap / 2 <= reply.usage.completion_tokens:
            remedy = (
                f"Most of them were hidden reasoning. Raise {key}.max_tokens above that, or lower "
                f"{key}.params.reasoning_effort."
            )
        return f"had a reply cut off at {cap:,} tokens. {loss} {remedy}"

    def _overflowed(self, complaint: str) -> None:
        key = self._section
        config = self._config
        problem = (
            f"had no room for a request {complaint}. The server's window, or your limit of tokens "
            f"a minute, may have to hold both the prompt and {key}.max_tokens (now {config.cap}). "
            f"Lower that, and set {key}.context (now {config.context}) to the limit."
        )
        self._overflows += 1
        # A reflector's requests are cut to those settings, so if none fits, the search can do
        # nothing.
        if self._role == "reflector" and self._overflows >= MOST_OVERFLOWS and not self._has_fitted:
            raise self._gateway.stop(EndpointError(self._of_model(problem)))
        self._note("overflow", problem)

    def _note(self, topic: str, problem: str) -> None:
        self._gateway.note(f"{self._section} {topic}", self._of_model(problem))

    def _of_model(self, problem: str) -> str:
        return f'The {self._role} model "{self._config.name}" {problem}'

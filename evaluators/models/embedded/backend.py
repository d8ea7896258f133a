"""Runs a small instruct model in this process on CTranslate2, batching concurrent requests."""

from __future__ import annotations

import asyncio
from importlib.util import find_spec
from pathlib import Path

from directives.errors import InputError
from evaluators.models.backend import EndpointError, Reply, Request, Status
from evaluators.models.config import DEFAULT_TEMPERATURE, ModelConfig
from evaluators.models.embedded.batches import Job
from evaluators.models.embedded.engine import Engine
from evaluators.models.usage import Usage

LIBRARIES = ("ctranslate2", "huggingface_hub", "jinja2", "tokenizers")
GREEDY_BELOW = 1e-4


class EmbeddedBackend:
    """A `Backend` for a Llama-architecture instruct model, named by a Hugging Face id or a folder.

    The first `send` downloads the model and converts it into `folder`. Backends of one model share
    one loaded copy, until the last of them closes. A prompt and its reply must fit both the model's
    window and `config.context`.
    """

    def __init__(self, config: ModelConfig, folder: Path) -> None:
        if missing := [library for library in LIBRARIES if find_spec(library) is None]:
            raise InputError(
                f"The embedded model needs the local extra, and {missing[0]} is not installed. "
                'Run `pip install ".[local]"` in your clone of beatblind, or name an endpoint '
                "with model=openai."
            )
        if config.params:
            raise InputError(
                f"model.params ({', '.join(config.params)}) has no effect on the embedded model. "
                "Remove it: the model takes temperature and max_tokens only."
            )
        self._config = config
        self._folder = folder.resolve()
        self._engine: Engine | None = None

    async def send(self, request: Request) -> Reply:
        if request.tools:
            raise EndpointError(
                f'The embedded model "{self._config.name}" cannot call tools. '
                "Use an endpoint that can, such as model=openai or model=ollama."
            )
        if request.attachments:
            raise EndpointError(
                f'The embedded model "{self._config.name}" reads only text, and a task holds an '
                "image, a sound or a file. Use an endpoint that can read it, such as model=openai."
            )
        if self._engine is None:
            self._engine = Engine.acquire(self._config.name, self._folder)
        engine = self._engine
        chat = await asyncio.wrap_future(engine.chat)
        prompt = await asyncio.to_thread(chat.encode, request.messages)
        room = min(chat.window, self._config.context) - len(prompt)
        if room < 1:
            return Reply("", Usage(1, len(prompt)), "overflow")
        temperature = DEFAULT_TEMPERATURE if request.temperature is None else request.temperature
        temperature = temperature if temperature >= GREEDY_BELOW else 0.0
        opening = await asyncio.to_thread(chat.opening, request.messages)
        job = Job(prompt, temperature, min(request.max_tokens, room), chat.end_ids, opening)
        ids = await asyncio.wrap_future(engine.submit(job))
        ended = ids[-1] in chat.end_ids
        text = chat.decode(ids[:-1] if ended else ids).strip()
        status: Status = "cut_off"
        if ended:
            status = "ok" if text else "empty"
        return Reply(text, Usage(1, len(prompt), len(ids)), status)

    async def close(self) -> None:
        engine = self._engine
        self._engine = None
        if engine is not None and engine.release():
            await asyncio.to_thread(engine.stop)

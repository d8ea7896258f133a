"""The chat template and tokenizer of a converted model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

from directives.compose import text_of
from directives.stored import read_json
from evaluators.models.backend import EndpointError


class Chat:
    """Messages to tokens by the model's own template, and tokens back to text."""

    def __init__(self, name: str, folder: Path) -> None:
        from jinja2 import TemplateError
        from tokenizers import Tokenizer

        from evaluators.models.embedded.convert import FORMAT
        from evaluators.models.embedded.template import compile_template

        settings = read_json(folder / "chat.json", version=FORMAT)
        self.window: int = settings["window"]
        self.end_ids: list[int] = settings["end_ids"]
        self._name = name
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        try:
            self._template = compile_template(settings["template"], settings["special"])
        except TemplateError as error:
            self._refuse(str(error))

    def encode(self, messages: Sequence[Mapping[str, Any]]) -> list[str]:
        from jinja2 import TemplateError

        plain = [{"role": message["role"], "content": text_of(message)} for message in messages]
        try:
            text = self._template.render(messages=plain, add_generation_prompt=True)
        except TemplateError as error:
            self._refuse(str(error))
        # The tokenizer rejects lone surrogates, which JSON data can hold.
        ids = self._tokenizer.encode(
            text.encode(errors="replace").decode(), add_special_tokens=False
        ).ids
        if len(ids) < 2:
            self._refuse("it made no prompt of them")
        return [str(self._tokenizer.id_to_token(token)) for token in ids]

    def opening(self, messages: Sequence[Mapping[str, Any]]) -> tuple[str, ...]:
        """The tokens before the last message's text, which other prompts likely share."""
        first, other = (
            self.encode([*messages[:-1], {**messages[-1], "content": text}]) for text in "a1"
        )
        return tuple(
            token
            for token, _ in takewhile(
                lambda pair: pair[0] == pair[1], zip(first, other, strict=False)
            )
        )

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids))

    def _refuse(self, cause: str) -> NoReturn:
        raise EndpointError(
            f'The chat template of "{self._name}" failed on these messages ({cause}). '
            "Set model.name to another model."
        )

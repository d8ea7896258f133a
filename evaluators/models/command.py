"""A reflector that is a program: it reads a request on its standard input and prints a reply."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from pydantic import PrivateAttr, model_validator

from directives.compose import text_of
from directives.credentials import without_variables
from evaluators.models.backend import EndpointError, Reply, Request, TransientError, estimate_tokens
from evaluators.models.config import DEFAULT_TEMPERATURE, ModelConfig
from evaluators.models.programs import (
    Command,
    command_digest,
    command_name,
    command_words,
    quoted,
    require_program,
    run_program,
)
from evaluators.models.usage import Usage


class ReflectorConfig(ModelConfig):
    """A model, or with `command` a program in its place."""

    command: Command = ()
    _inherited_temperature: float | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _command_is_the_provider(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or not (
            given.get("command") or given.get("provider") == "command"
        ):
            return given
        name = "command"
        with suppress(ValueError):  # the field reports the fault, under its own key
            name = command_name(command_words(given.get("command", ()))) or name
        return {"provider": "command", "name": name, **given}

    def warmed(self) -> Self:
        """A copy with an inherited temperature raised.

        A cold reflector would propose one text again and again.
        """
        if self.temperature is None or self.temperature >= DEFAULT_TEMPERATURE:
            return self
        warm = self.model_copy(update={"temperature": DEFAULT_TEMPERATURE})
        warm._inherited_temperature = self.temperature
        return warm

    def hashed(self, exclude: set[str] | None = None) -> dict[str, Any]:
        """The settings to hash, with the temperature as it was inherited.

        Stored runs are identified by that temperature, and must still resume.
        """
        settings = super().hashed(exclude)
        return (
            settings
            if self._inherited_temperature is None
            else settings | {"temperature": self._inherited_temperature}
        )

    @property
    def identity(self) -> str:
        return command_digest(self.command) if self.command else super().identity

    @property
    def address(self) -> str:
        return "reflector.command" if self.command else super().address

    def _check_endpoint(self) -> None:
        if not self.command:
            if self.provider == "command":
                raise ValueError(
                    "reflector=command needs a program. Add 'reflector.command=[python,reflect.py]'"
                )
            super()._check_endpoint()
        elif self.provider != "command":
            raise ValueError(
                f"reflector.command replaces reflector={self.provider}. Remove one of them"
            )
        elif unused := [key for key in ("base_url", "api_key_env", "params") if getattr(self, key)]:
            raise ValueError(
                f"reflector.{unused[0]} does nothing for reflector.command. Remove one of them"
            )


class CommandBackend:
    """A program as a model.

    The program is told neither the temperature nor `max_tokens`, and its tokens are estimated.
    """

    def __init__(self, config: ReflectorConfig) -> None:
        require_program(config.command, "reflector.command")
        self._config = config

    async def send(self, request: Request) -> Reply:
        config = self._config
        given = _as_text(request.messages)
        place = f'reflector.command: "{config.name}"'
        try:
            async with asyncio.timeout(config.timeout):
                ended = await run_program(config.command, given)
        except TimeoutError as error:
            raise TransientError(
                f"{place} did not finish within {config.timeout:g} s. "
                "If it is only slow, raise reflector.timeout.",
                maybe_billed=True,
            ) from error
        except OSError as error:
            raise EndpointError(
                f"{place} could not start ({error}). Check its path, mode and #! line."
            ) from error
        if ended.returncode:
            complaint = (ended.stderr.strip() or ended.stdout).decode(errors="replace")
            raise EndpointError(
                f"{place} exited with status {ended.returncode}. "
                f"Fix it and run again.{quoted(complaint)}"
            )
        text = without_variables(ended.stdout.decode(errors="replace")).strip()
        usage = Usage(1, estimate_tokens(given), estimate_tokens(text), estimated_calls=1)
        return Reply(text, usage, "ok" if text else "empty")

    async def close(self) -> None:
        """No process outlives its call."""


def _as_text(messages: Sequence[Mapping[str, Any]]) -> str:
    """A lone message goes as it is. In a conversation, each follows a line that names its role."""
    if len(messages) == 1:
        return f"{text_of(messages[0])}\n"
    return "\n".join(f"[{message['role']}]\n{text_of(message)}\n" for message in messages)

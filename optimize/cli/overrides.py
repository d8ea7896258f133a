"""From command-line overrides to a plain dict, through Hydra."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hydra import compose, initialize_config_module
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from directives.errors import InputError, did_you_mean
from optimize.cli.help import shipped_groups


def compose_config(arguments: Sequence[str]) -> dict[str, Any]:
    with explained(), initialize_config_module("optimize.conf", version_base="1.3"):
        return plain(compose("config", [to_override(argument) for argument in arguments]))


def to_override(argument: str) -> str:
    """The defaults live in pydantic and not in YAML, so Hydra is told to add any key; pydantic rejects unknown ones."""
    key, equals, value = argument.partition("=")
    if not equals or key.startswith("-"):
        raise InputError(f'"{argument}" is not a setting. Write key=value, as in data.path=tasks.csv, or see --help.')
    groups, bare = shipped_groups(), key.lstrip("+")
    if bare in groups:
        if value not in groups[bare]:
            options = groups[bare]
            hint = f" For a file, write {bare}.path={value}." if bare == "data" and "." in value else ""
            raise InputError(
                f'{bare}: there is no "{value}".{did_you_mean(value, options)} Choose from {", ".join(options)}.{hint}'
            )
        return f"{bare}={value}"
    if bare in ("analyst", "reflector") and re.fullmatch(r"\w+", value):
        return f"++{bare}.provider={value}"
    return argument if key.startswith(("~", "hydra")) else f"++{bare}={value}"


def plain(config: DictConfig) -> dict[str, Any]:
    container = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    assert isinstance(container, dict)
    return {str(key): value for key, value in container.items()}


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except OverrideParseException as error:
        key, _, value = error.override.lstrip("+").partition("=")
        raise InputError(
            f"{key}: Hydra cannot read this value. Quote it for both the shell and Hydra: '{key}=\"{value}\"'. "
            "Prompt text belongs in a file."
        ) from None
    except OmegaConfBaseException as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{error.full_key or 'config'}: {cause}. Set it, or write \\${{ to keep ${{ as text."
        ) from None
    except HydraException as error:
        cause = " ".join(str(error).partition("Config search path")[0].split()).replace("++", "")
        raise InputError(f"{cause} See beatblind optimize --help.") from None

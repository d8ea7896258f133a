"""Turns command-line overrides into a plain dict through Hydra, and that into settings."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from hydra import initialize_config_module
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException
from pydantic import create_model
from yaml import YAMLError

from directives.errors import InputError, did_you_mean
from evaluators.settings import Settings
from optimize.cli.help import config_groups, judge_names, shipped_folder
from optimize.job.config import Section, validate

PRIMARY = "config"
_OPTIONS = {"--config-dir": "folder", "-cd": "folder", "--config-name": "primary", "-cn": "primary"}


def compose_config(arguments: Sequence[str]) -> dict[str, Any]:
    with composing(arguments) as (composer, settings):
        return composer.settings(settings)


def validate_section(kind: type[Section], key: str, given: object) -> Section:
    """As the one key of a config, so that a message names each setting in full."""
    fields: dict[str, Any] = {key: (kind, ...)}
    return cast(
        Section,
        getattr(validate(create_model(key, __base__=Settings, **fields), {key: given}), key),
    )


def key_of(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+")


def merged(arguments: Sequence[str], changes: Sequence[str]) -> list[str]:
    changed = {key_of(change) for change in changes if "=" in change}
    return [*(argument for argument in arguments if key_of(argument) not in changed), *changes]


@dataclass(frozen=True)
class Composer:
    """A file in the user's `folder` comes before a shipped one of the same name."""

    folder: Path | None
    primary: str

    @property
    def flags(self) -> list[str]:
        """The arguments that ask for it."""
        folder = [f"--config-dir={self.folder}"] if self.folder else []
        if self.primary == PRIMARY:
            return folder
        return [*folder, f"--config-name={self.primary}"]

    @cached_property
    def loader(self) -> ConfigLoader:
        self._offer_judges()
        path = create_config_search_path("pkg://optimize.conf")
        if self.folder:
            path.prepend(
                "user", f"file://{self.folder.absolute()}", SearchPathQuery(provider="main")
            )
        return ConfigLoaderImpl(path)

    def whole(self, arguments: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """With Hydra's own section."""
        with explained():
            return self.loader.load_configuration(
                self.primary, [self._override(argument) for argument in arguments], mode
            )

    def settings(self, arguments: Sequence[str]) -> dict[str, Any]:
        return self.settings_in(self.whole(arguments))

    @staticmethod
    def settings_in(config: DictConfig) -> dict[str, Any]:
        """Take Hydra's own section out of a `whole` config, and return the rest."""
        with open_dict(config):
            del config["hydra"]
        if "preset" in config:
            raise InputError(
                "preset: its file must begin with the line `# @package _global_`. Add that line."
            )
        with explained():
            container = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        assert isinstance(container, dict)
        return {str(key): value for key, value in container.items()}

    def _offer_judges(self) -> None:
        """Give Hydra an option for each judge in the table."""
        for name in judge_names():
            # Hydra would take a stored option for the schema of the user's file, and warn.
            if not (self.folder and (self.folder / "judge" / f"{name}.yaml").exists()):
                ConfigStore.instance().store(group="judge", name=name, node={"kind": name})

    def _override(self, argument: str) -> str:
        """Rewrite an argument as a Hydra override.

        The defaults live in pydantic, so Hydra is told to add any key, and pydantic rejects unknown
        ones.
        """
        key, equals, value = argument.partition("=")
        if not equals or key.startswith("-"):
            raise InputError(
                f'"{argument}" is not a setting. '
                "Write key=value, as in data.path=tasks.csv, or see --help."
            )
        groups = config_groups(self.folder)
        bare = key.lstrip("+")
        if (swept := bare.removeprefix("hydra.sweeper.params.")) != bare:
            raise InputError(f"{bare}: this belongs in a config file. Type -m {swept}={value}.")
        if bare in groups:
            if value not in groups[bare]:
                raise InputError(_no_such_option(bare, value, groups[bare]))
            return f"{bare}={value}" if bare in config_groups() else f"+{bare}={value}"
        if bare in ("analyst", "reflector", "teacher", "baseline") and re.fullmatch(r"\w+", value):
            return f"++{bare}.provider={value}"
        return argument if bare.startswith(("~", "hydra")) else f"++{bare}={value}"


@contextmanager
def composing(arguments: Sequence[str]) -> Iterator[tuple[Composer, list[str]]]:
    """The composer that `--config-dir` and `--config-name` ask for, and the other arguments."""
    options = dict[str, str]()
    settings = list[str]()
    rest = iter(arguments)
    for argument in rest:
        flag, _, value = argument.partition("=")
        if flag not in _OPTIONS:
            settings.append(argument)
        elif value := value or next(rest, ""):
            options[_OPTIONS[flag]] = value
        else:
            raise InputError(f"{flag} needs a value, as in --config-dir conf --config-name mine.")
    folder = _user_folder(options["folder"]) if "folder" in options else None
    with initialize_config_module("optimize.conf", version_base="1.3"):
        yield Composer(folder, options.get("primary", PRIMARY)), settings


def _user_folder(given: str) -> Path | None:
    folder = Path(given).expanduser()
    if not folder.is_dir():
        raise InputError(
            f"--config-dir: {folder} is not a folder. "
            "Name the one that holds preset/, model/ and so on."
        )
    if folder.samefile(shipped_folder()):
        return None
    if (folder / f"{PRIMARY}.yaml").exists():
        raise InputError(
            f"--config-dir: {folder / PRIMARY}.yaml would hide beatblind's own list of groups. "
            f"Move it to {folder / 'preset' / 'mine.yaml'}, begin it with `# @package _global_`, "
            "and use preset=mine."
        )
    return folder


def _no_such_option(group: str, value: str, options: Sequence[str]) -> str:
    hint = ""
    if "," in value:
        hint = " To sweep over several, add -m."
    elif group == "data" and "." in value:
        hint = f" For a file, write data.path={value}."
    elif group == "preset":
        hint = " For one of your own, add --config-dir <folder>."
    return (
        f'{group}: there is no "{value}".'
        f"{did_you_mean(value, options)} Choose from {', '.join(options)}.{hint}"
    )


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except OverrideParseException as error:
        key, _, value = error.override.lstrip("+").partition("=")
        raise InputError(
            f"{key}: Hydra cannot read this value. "
            f"Quote it for both the shell and Hydra: '{key}=\"{value}\"'. "
            "Prompt text belongs in a file."
        ) from None
    except OmegaConfBaseException as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{error.full_key or 'config'}: {cause}. Set it, or write \\${{ to keep ${{ as text."
        ) from None
    except YAMLError as error:
        raise InputError(
            f"A config file is not valid YAML: {' '.join(str(error).split())}. Correct it."
        ) from None
    except HydraException as error:
        if extra := re.search(r"Could not find 'hydra/launcher/(joblib|ray)", str(error)):
            raise InputError(
                f"hydra/launcher: the {extra[1]} launcher is not installed. "
                f"Run: pip install 'beatblind[{extra[1]}]'"
            ) from None
        cause = " ".join(str(error).partition("Config search path")[0].split()).replace("++", "")
        cause = cause or " ".join(str(error.__cause__).split())
        raise InputError(f"{cause} See beatblind optimize --help.") from None

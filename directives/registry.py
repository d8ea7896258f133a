"""Directives in the MLflow Prompt Registry: one prompt version for each promoted version.

The template is the evolved text, so that any MLflow client can use it. Tags hold the other texts and the evidence.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from directives.digest import digest
from directives.directive import Directive
from directives.errors import BeatblindError, InputError, did_you_mean
from directives.names import check_name
from directives.store import FORMAT, NotPromotedError, edited_texts, from_manifest, manifest, warn_edited
from directives.stored import check_format

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import PromptVersion

REGISTRY_SCHEME = "prompts:/"
ALIAS = "promoted"
DATABASE = Path("mlruns/mlflow.db")
ID, MANIFEST, TEXT = "beatblind.id", "beatblind.directive", "beatblind.text."

# No telemetry, no fetching of price lists, and no minutes of retries against a server that is down.
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
_URI = re.compile(rf"{REGISTRY_SCHEME}(?P<name>[^@/]+)(?:@(?P<alias>[\w-]+)|/(?P<number>[0-9]+))?")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


class RegistryError(BeatblindError):
    """MLflow did not answer."""


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{DATABASE.absolute().as_posix()}"


def registry_uri() -> str:
    return os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri()


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix("sqlite:///")).absolute() if uri.startswith("sqlite:///") else None


def without_credentials(uri: str) -> str:
    netloc = urlsplit(uri).netloc
    return uri.replace(netloc, netloc.rpartition("@")[2], 1).partition("?")[0]


def cause_of(error: Exception) -> str:
    """One short line. MLflow quotes a server's address in its errors, password and all."""
    return _CREDENTIALS.sub("", " ".join(str(error).split()))[:300]


def quieten() -> None:
    for variable, value in QUIET.items():
        os.environ.setdefault(variable, value)


@contextmanager
def answering(uri: str, remedy: str) -> Iterator[None]:
    """Turns a server that is down, or a damaged store, into one message."""
    quieten()
    from mlflow.exceptions import MlflowException  # late, because the import takes seconds
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (MlflowException, SQLAlchemyError) as error:
        raise RegistryError(
            f"MLflow at {without_credentials(uri)} did not answer ({cause_of(error)}). {remedy}"
        ) from None


def registered_id(directive: Directive) -> str:
    return digest(directive.version, directive.fingerprint, directive.evidence.get("look_id"))[:16]


def to_prompt(directive: Directive) -> tuple[str, dict[str, str]]:
    """The template and the tags. Several evolved texts make a template that is only for reading."""
    evolved = directive.evolved
    lone = next(iter(evolved)) if len(evolved) == 1 else None
    template = evolved[lone] if lone else "\n\n".join(f"# {key}\n\n{text}" for key, text in evolved.items())
    tags = {ID: registered_id(directive), MANIFEST: json.dumps({"format": FORMAT, **manifest(directive)})}
    # Numbered, because some databases do not tell apart keys that differ in case.
    tags |= {f"{TEXT}{at}": text for at, (key, text) in enumerate(directive.texts.items()) if text and key != lone}
    return template, tags


def load_registered(uri: str, version: int | None = None) -> Directive:
    if not (parts := _URI.fullmatch(uri)) or (version is not None and (parts["alias"] or parts["number"])):
        raise InputError(
            f"{uri!r} is not one prompt version. Write prompts:/NAME, prompts:/NAME@ALIAS or prompts:/NAME/NUMBER, "
            "and give version= only with the first."
        )
    name = check_name(parts["name"])
    prompt = _fetch(name, str(version) if version is not None else parts["number"] or parts["alias"] or ALIAS)
    if MANIFEST not in prompt.tags:
        raise InputError(f"{uri} was not promoted by beatblind. Read it with mlflow.genai.load_prompt.")
    content = json.loads(prompt.tags[MANIFEST])
    check_format(Path(uri), content.get("format"), FORMAT)
    texts = {key: prompt.tags.get(f"{TEXT}{at}", "") for at, key in enumerate(content["texts"])}
    if len(evolved := from_manifest(content, texts).evolved) == 1:
        texts |= dict.fromkeys(evolved, str(prompt.template))
    for key in edited_texts(content, texts):
        warn_edited(f"The {key} text of {uri}")
    return from_manifest(content, texts)


def _fetch(name: str, which: str) -> PromptVersion:
    uri = _uri_to_read()
    place = without_credentials(uri)
    if (database := sqlite_file(uri)) and not database.exists():
        raise NotPromotedError(f"{database} does not exist. Set MLFLOW_TRACKING_URI to the registry's store or server.")
    with answering(uri, "Check MLFLOW_TRACKING_URI and the server."):
        from mlflow import MlflowClient

        client = MlflowClient(uri, uri)
        if prompt := find_prompt(client, name, which):
            return prompt
        names = [one.name for one in client.search_prompts()]
    if name in names:
        raise NotPromotedError(f'"{name}" has no version or alias "{which}" in the Prompt Registry at {place}.')
    known = f" These exist: {', '.join(names)}.{did_you_mean(name, names)}" if names else ""
    raise NotPromotedError(f'The Prompt Registry at {place} has no prompt named "{name}".{known}')


def find_prompt(client: MlflowClient, name: str, which: str) -> PromptVersion | None:
    """By number or alias. Unlike `load_prompt`, it caches nothing and writes nothing."""
    from mlflow.exceptions import MlflowException

    try:
        fetch = client.get_prompt_version if which.isdigit() else client.get_prompt_version_by_alias
        found: PromptVersion | None = fetch(name, which)
    except MlflowException as error:
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            return None
        raise
    return found


def _uri_to_read() -> str:
    """An agent may have pointed MLflow at its server in code."""
    mlflow = sys.modules.get("mlflow")
    return str(mlflow.get_registry_uri()) if mlflow and mlflow.is_tracking_uri_set() else registry_uri()

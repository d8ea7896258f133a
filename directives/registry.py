"""Directives in the MLflow Prompt Registry: one prompt version for each promoted version.

Any MLflow client can use the template: the evolved prompt, or else the chat that was measured.
Tags hold the other texts and the evidence.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from directives.compose import Message, compose_template, paragraphs, placeholders, text_of
from directives.credentials import masked_text
from directives.digest import digest
from directives.directive import Directive
from directives.errors import BeatblindError, InputError, did_you_mean
from directives.examples import INSTRUCTING_ROLES, WorkedExample, write_examples
from directives.store import (
    FORMAT,
    NotPromotedError,
    edited_texts,
    from_manifest,
    manifest,
    warn_edited,
)
from directives.stored import check_format
from directives.surfaces import kind_of

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import PromptVersion

REGISTRY_SCHEME = "prompts:/"
ALIAS = "promoted"
DATABASE = Path("mlruns/mlflow.db")
ID = "beatblind.id"
MANIFEST = "beatblind.directive"
TEXT = "beatblind.text."
MOST_TAG_CHARS = 100_000  # MLflow's limit. A longer text, such as a pool, takes several tags.
OWN_TRACE = "beatblind.trace"  # a tag of the traces that beatblind logs
UNITY_CATALOG = "databricks-uc"
# In format 1 a lone evolved text is the template, and has no tag. In this one every text has a tag.
TAGGED_FORMAT = 2
ORIGIN = "registry_prompt"  # the key, in a directive's settings, of the user's prompt it came from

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
_PROMPT_VARIABLE = re.compile(r"\{\{ *prompt *\}\}")
_JINJA = re.compile(r"\{%.*?%\}", re.DOTALL)


class RegistryPrompt(NamedTuple):
    """A prompt from the MLflow Prompt Registry.

    `content` is a text prompt's text, a chat prompt's texts by surface, or the directive that
    beatblind promoted.
    """

    uri: str  # with its number, since an alias can move
    content: str | dict[str, str] | Directive
    response_format: Mapping[str, Any] | None = None
    model_config: Mapping[str, Any] | None = None


class RegistryError(BeatblindError):
    """MLflow did not answer."""


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{DATABASE.absolute().as_posix()}"


@contextmanager
def tracking_at(uri: str) -> Iterator[None]:
    """Use `uri` as the tracking store, unless the environment names one.

    With no store named, MLflow's default and beatblind's differ.
    """
    if os.environ.get("MLFLOW_TRACKING_URI"):
        yield
        return
    os.environ["MLFLOW_TRACKING_URI"] = uri
    try:
        yield
    finally:
        os.environ.pop("MLFLOW_TRACKING_URI", None)


def registry_uri() -> str:
    """On Databricks, MLflow's own default is Unity Catalog."""
    return os.environ.get("MLFLOW_REGISTRY_URI") or re.sub(
        "^databricks(?=$|://)", UNITY_CATALOG, tracking_uri()
    )


def experiment_name(name: str) -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or name


def prompt_name(name: str) -> str:
    """What the directive called `name` is registered as."""
    prefix = os.environ.get("BEATBLIND_PROMPT_PREFIX", "").rstrip(".")
    if not prefix and registry_uri().startswith(UNITY_CATALOG) and name.count(".") != 2:
        raise InputError(
            "Unity Catalog keeps a prompt in a schema. "
            "Set BEATBLIND_PROMPT_PREFIX to yours, as in catalog.schema."
        )
    return f"{prefix}.{name}" if prefix else name


def require_store(uri: str, error: type[InputError]) -> None:
    """Opening a store that does not exist would make one."""
    if (database := sqlite_file(uri)) and not database.exists():
        suggested_uri = (
            "sqlite:///mlflow.db, where MLflow writes by default"
            if Path("mlflow.db").exists()
            else ""
        )
        raise error(
            f"{database} does not exist. "
            f"Set MLFLOW_TRACKING_URI to {suggested_uri or 'your store or server'}."
        )


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix("sqlite:///")).absolute() if uri.startswith("sqlite:///") else None


def without_credentials(uri: str) -> str:
    netloc = urlsplit(uri).netloc
    return uri.replace(netloc, netloc.rpartition("@")[2], 1).partition("?")[0]


def cause_of(error: Exception) -> str:
    """One short line. MLflow quotes a server's address in its errors, password and all."""
    return masked_text(" ".join(str(error).split()))[:300]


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


def to_prompt(
    directive: Directive, original: str | list[dict[str, Any]] | None = None
) -> tuple[str | list[dict[str, Any]], dict[str, str]]:
    """The template and the tags. The template keeps the shape of the user's `original` one."""
    template = _template_of(directive, original)
    untagged = directive.prompt_key
    if untagged and template != directive.texts[untagged]:
        untagged = None
    content = {"format": FORMAT if untagged else TAGGED_FORMAT, **manifest(directive)}
    tags = {ID: registered_id(directive), MANIFEST: json.dumps(content)}
    # Numbered, because some databases do not tell apart keys that differ in case.
    for at, (key, text) in enumerate(directive.texts.items()):
        starts = range(0, len(text), MOST_TAG_CHARS) if key != untagged else ()
        for part, start in enumerate(starts):
            tags[_text_tag(at, part)] = text[start : start + MOST_TAG_CHARS]
    return template, tags


def _text_tag(at: int, part: int) -> str:
    return f"{TEXT}{at}.{part}" if part else f"{TEXT}{at}"


def _tagged_text(tags: Mapping[str, str], at: int) -> str:
    return "".join(takewhile(bool, (tags.get(_text_tag(at, part), "") for part in count())))


def _template_of(
    directive: Directive, original: str | list[dict[str, Any]] | None
) -> str | list[dict[str, Any]]:
    texts = directive.texts
    # The text that the user's prompt was read as.
    key = directive.settings.get(ORIGIN, {}).get("text") or directive.prompt_key or "system"
    if isinstance(original, str) and key in texts:
        return texts[key]
    if isinstance(original, list):
        if kind_of(key).is_part:
            return [{**original[0], "content": texts[key]}]
        return _chat_like(original, texts)
    if directive.prompt_key:
        return directive.text
    if any(kind_of(key).place == "step" for key in texts):  # a pipeline has no one chat
        return [
            {"role": "system", "name": key, "content": text}
            for key, text in directive.evolved.items()
        ]
    chat = compose_template(texts)
    # MLflow's `format` cannot take a variable called `prompt`.
    chat[-1]["content"] = _PROMPT_VARIABLE.sub("{{input}}", chat[-1]["content"])
    return chat


def _chat_like(original: list[dict[str, Any]], texts: Mapping[str, str]) -> list[dict[str, Any]]:
    chat = compose_template(texts)
    if original[0]["role"] in INSTRUCTING_ROLES and chat[0]["role"] == "system":
        chat[0]["role"] = original[0]["role"]
    if original[-1]["role"] != "user" and not texts.get("template"):
        chat.pop()  # the user's program adds the task itself
    return chat


def load_registered(uri: str, version: int | None = None) -> Directive:
    name, which = _parse(uri, version)
    prompt = _fetch(name, which or ALIAS)
    if MANIFEST not in prompt.tags:
        raise InputError(
            f"{uri} was not promoted by beatblind. Read it with mlflow.genai.load_prompt."
        )
    return _directive_of(prompt, uri)


def read_prompt(uri: str) -> RegistryPrompt:
    """Anyone's prompt. A bare name means its promoted version or, if it has none, its latest."""
    name, which = _parse(uri)
    prompt = _fetch(name, which) if which else _fetch(name, ALIAS, "latest")
    pinned = f"{REGISTRY_SCHEME}{name}/{prompt.version}"
    content = (
        _directive_of(prompt, pinned)
        if MANIFEST in prompt.tags
        else read_template(prompt.template, pinned)
    )
    return RegistryPrompt(pinned, content, prompt.response_format, prompt.model_config)


def read_template(template: str | Sequence[Message], uri: str) -> str | dict[str, str]:
    """A text as it is, or a chat as the surfaces that send the same messages."""
    if _JINJA.search(template if isinstance(template, str) else "\n".join(map(text_of, template))):
        raise InputError(
            f"{uri} has Jinja statements, {{% ... %}}, which would reach the model as they are. "
            "Register a version that has only {{variables}}."
        )
    return template if isinstance(template, str) else _surfaces_of(template, uri)


def _surfaces_of(chat: Sequence[Message], uri: str) -> dict[str, str]:
    parts = [
        part
        for message in chat
        if isinstance(message.get("content"), list)
        for part in message["content"]
    ]
    if any(part.get("type") != "text" for part in parts):
        raise InputError(
            f"{uri} has a message that is not text. Register a version that has only text."
        )
    instructions = list(takewhile(lambda message: message["role"] in INSTRUCTING_ROLES, chat))
    turns = chat[len(instructions) :]
    if any(turn["role"] != ("user", "assistant")[at % 2] for at, turn in enumerate(turns)):
        raise InputError(
            f"{uri} has the roles {', '.join(message['role'] for message in chat)}. "
            "A chat prompt can be used if its system messages come first, then any pairs of user "
            "and assistant, then at most one user message."
        )
    said = list(map(text_of, turns))
    template = said.pop() if len(said) % 2 else ""
    if variables := sorted(placeholders("\n".join(said))):
        raise InputError(
            f"{uri} has {{{{{variables[0]}}}}} in an earlier turn. "
            "Those turns are worked examples, which are sent as "
            "they are. Move it to the system message or the last user message."
        )
    examples = write_examples(map(WorkedExample, said[::2], said[1::2]))
    texts = {
        "system": paragraphs(*map(text_of, instructions)),
        "examples": examples,
        "template": template,
    }
    return {surface: text for surface, text in texts.items() if text}


def _parse(uri: str, version: int | None = None) -> tuple[str, str | None]:
    """The name, and the number or alias."""
    if not (parts := _URI.fullmatch(uri)) or (
        version is not None and (parts["alias"] or parts["number"])
    ):
        raise InputError(
            f"{uri!r} is not one prompt version. "
            "Write prompts:/NAME, prompts:/NAME@ALIAS or prompts:/NAME/NUMBER"
            + ("." if version is None else ", and give version= only with the first.")
        )
    return parts["name"], (parts["number"] or parts["alias"]) if version is None else str(version)


def _directive_of(prompt: PromptVersion, uri: str) -> Directive:
    content = json.loads(prompt.tags[MANIFEST])
    check_format(Path(uri), content.get("format"), TAGGED_FORMAT)
    texts = {key: _tagged_text(prompt.tags, at) for at, key in enumerate(content["texts"])}
    evolved = from_manifest(content, texts).evolved
    if content["format"] < TAGGED_FORMAT and len(evolved) == 1:
        texts |= dict.fromkeys(evolved, str(prompt.template))
    for key in edited_texts(content, texts):
        warn_edited(f"The {key} text of {uri}")
    return from_manifest(content, texts)


def _fetch(name: str, *choices: str) -> PromptVersion:
    """The first of these numbers or aliases that exists."""
    uri = _uri_to_read()
    place = without_credentials(uri)
    require_store(uri, NotPromotedError)
    with answering(uri, "Check MLFLOW_TRACKING_URI and the server."):
        from mlflow import MlflowClient

        client = MlflowClient(tracking_uri() if uri.startswith(UNITY_CATALOG) else uri, uri)
        for which in choices:
            if prompt := find_prompt(client, name, which):
                return prompt
        exists = client.get_prompt(name) is not None
        # Unity Catalog lists only within a schema.
        names = (
            []
            if uri.startswith(UNITY_CATALOG)
            else [found.name for found in client.search_prompts()]
        )
    if exists:
        raise NotPromotedError(
            f'"{name}" has no version or alias "{which}" in the Prompt Registry at {place}.'
        )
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
    return (
        str(mlflow.get_registry_uri())
        if mlflow and mlflow.is_tracking_uri_set()
        else registry_uri()
    )

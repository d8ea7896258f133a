"""Finding credentials in settings, so that none is stored.

Settings are written to the promoted folder, the ledger, the journal and MLflow. So a setting never
holds a credential, only the name of a variable that does: `env:NAME`.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from directives.errors import InputError

MASK = "[key]"
REFERENCE = re.compile(r"(?<![\w-])env:([A-Z][A-Z0-9_]*)\b")

# Texts where they are typed, and whole directives, with their settings, where they are stored.
_DIRECTIVES = {"base", "template", "current", "directive"}
# The user's own words and data, in which a password may well be the subject.
_CONTENT = {
    *_DIRECTIVES,
    *("seeds", "texts", "text", "labels", "protect"),
    *("rubric", "pattern", "schema", "json_schema", "response_format", "logit_bias", "stop"),
    *("prediction", "grammar"),
}
# The settings that say how to reach a model or a program.
_CONNECTING = {"params", "base_url", "command", "api_key_env", "headers_env"}
_SECRET_WORDS = re.compile(
    r"(?:^|_)(?:(?:api|access|secret|private)?key|(?:api|access|auth)?token|secret|pass(?:word|wd)?"
    r"|pwd|passphrase|auth|authorization|bearer|credentials?|cookie|sig|signature)$"
)
_HARMLESS_NAMES = re.compile(
    r"(?:cache|idempotency|routing|partition|sort|primary|public|answer|input|output)_key$"
    r"|(?:^|_)(?:eos|bos|pad|stop|end|start|special|per|max)_token$|^(?:no|use|skip|without)_"
)
# What a local server is given where its client insists on a key.
_STAND_INS = {"", "empty", "none", "null", "true", "false", "unused", "dummy", "ollama", MASK}
# Each pattern's group is the credential.
_SHAPES = re.compile(
    r"https?://([^/\s]+)@|://([^/\s:]*:[^/\s]+)@"
    r"|\b(?:Bearer|Basic) +((?=[\w.~+/=-]*[0-9=])[\w.~+/=-]{8,})"
    r"|(?:^|\s)(?:-u|--user|--proxy-user)[ =]([^\s:]+:(?!\d+(?:\s|$))\S+)"
    r"|(?<![A-Za-z0-9])((?:sk-|gsk_|hf_|xai-|pplx-|nvapi-|gh[pos]_|github_pat_|dapi|AIza|AKIA|eyJ)"
    r"(?=[\w-]*[A-Za-z0-9]{16})[\w.-]{16,})"
)
# A name and its value: in a URL's query, a flag, a variable, a header, or a dict written as text.
_ASSIGNMENTS = re.compile(
    r"""(?:(?<![\w-])(?P<flag>--?[\w-]+) +|(?<![\w-])(?P<name>[\w-]+)\\?["']? *[=:] *)"""
    r"""(?=\\?["']?(?:(?:Bearer|Basic|Token) +)?(?P<value>[^\s"'&,;\\\]}]+))"""
)
_SHORTEST_KEY = 8
_SHORTEST_ANYWHERE = 20


def refuse_credentials(settings: Mapping[str, Any]) -> None:
    """Raises an InputError that names the first setting with a credential, without quoting it."""
    known = secret_variables().values()
    for path, text in _strings(settings):
        # A short value, such as a CI job's CACHE_KEY, may be a run's name too.
        shortest = _SHORTEST_KEY if _CONNECTING.intersection(path) else _SHORTEST_ANYWHERE
        is_known = any(value in text for value in known if len(value) >= shortest)
        if is_known or _masked_value(path, text) != text:
            raise InputError(
                f"{'.'.join(path)} holds a credential, and settings are stored and logged. "
                f"{_remedy(path)}"
            )


def masked(document: Any, path: tuple[str, ...] = ()) -> Any:
    """A JSON document with the credentials in its models' and programs' settings masked.

    Stored documents may hold credentials as typed, and this keeps them from being copied on.
    """
    if (_CONTENT - _DIRECTIVES).intersection(path[-1:]):
        return document
    if isinstance(document, Mapping):
        return {
            key: masked(value, (*path, *str(key).split("."))) for key, value in document.items()
        }
    if isinstance(document, list | tuple):
        if path[-1:] == ("command",) and all(isinstance(word, str) for word in document):
            return _masked_command(document)
        return [masked(value, path) for value in document]
    # An agent's name is made of its command.
    is_setting = _CONNECTING.intersection(path) or path[-2:] == ("model", "name")
    if is_setting and isinstance(document, str | int):
        hidden = _masked_value(path, str(document))
        return document if hidden == str(document) else hidden
    return document


def masked_text(text: str) -> str:
    """A URL, a command line or a message, with the credentials that can be told by form masked."""
    spans = [found.span(found.lastindex or 0) for found in _SHAPES.finditer(text)]
    spans += [
        found.span("value")
        for found in _ASSIGNMENTS.finditer(text)
        if _assigns_secret(found, in_query=text[: found.start()].endswith(("?", "&")))
    ]
    pieces = []
    position = 0
    for start, end in sorted(spans):
        if _is_literal(text[start:end]):
            if start >= position:
                pieces += [text[position:start], MASK]
            position = max(position, end)
    return "".join([*pieces, text[position:]])


def secret_variables() -> dict[str, str]:
    """The environment's variables that hold credentials, going by their names."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.endswith(("KEY", "TOKEN", "SECRET", "PASSWORD"))
        # A plain word, such as postgres, turns up in paths and replies too.
        and len(value) >= (2 * _SHORTEST_KEY if value.isalpha() else _SHORTEST_KEY)
    }


def without_variables(text: str) -> str:
    """The text with `$NAME` in place of each credential from the environment."""
    for name, value in secret_variables().items():
        text = text.replace(value, f"${name}")
    return text


def referenced(settings: Any) -> dict[str, str]:
    """The value of each variable that the settings name as `env:NAME`, or "" if it is not set."""
    names = (name for _, text in _strings(settings) for name in REFERENCE.findall(text))
    return {name: os.environ.get(name, "").strip() for name in names}


def require_variables(settings: Any, owner: str) -> dict[str, str]:
    """As `referenced`, but a variable that is not set raises an InputError."""
    variables = referenced(settings)
    for name, value in variables.items():
        if not value:
            raise InputError(
                f"{owner}: its settings name env:{name}, and that variable is not set. "
                f"Put the key in it (export {name}=...)."
            )
    return variables


def with_variables(
    body: Mapping[str, Any], params: Mapping[str, Any], variables: Mapping[str, str]
) -> dict[str, Any]:
    """Fill in the variables of a request's `params`.

    Nothing else is filled in, so that no task's text can ask for a variable.
    """
    return {**body, **resolved({name: body[name] for name in params if name in body}, variables)}


def resolved(settings: Any, values: Mapping[str, str]) -> Any:
    """The settings as they are sent, with `values` in place of each `env:NAME`."""
    if isinstance(settings, Mapping):
        return {key: resolved(value, values) for key, value in settings.items()}
    if isinstance(settings, list | tuple):
        return [resolved(value, values) for value in settings]
    if isinstance(settings, str):
        return REFERENCE.sub(lambda found: values.get(found[1], found[0]), settings)
    return settings


def _strings(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each setting as text, with its path."""
    if _CONTENT.intersection(path):
        return
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _strings(inner, (*path, *str(key).split(".")))
    elif isinstance(value, list | tuple):
        if path[-1:] == ("command",):
            yield path, " ".join(map(str, value))
        elif path[:1] != ("data",):  # which may be the rows themselves
            for inner in value:
                yield from _strings(inner, path)
    elif isinstance(value, str | int):
        yield path, str(value)


def _masked_value(path: Sequence[str], text: str) -> str:
    fields = path[path.index("params") + 1 :] if "params" in path else ()
    if any(map(_is_secret_name, fields)) and _is_literal(text):
        return MASK
    return masked_text(text)


def _masked_command(words: Sequence[str]) -> list[str]:
    """A flag's value is the next word, so each word is read after the one before it."""
    kept = []
    for before, word in zip(["", *words], words, strict=False):
        follows_flag = masked_text(f"{before} {word}") != f"{masked_text(before)} {word}"
        kept.append(MASK if follows_flag else word)
    return kept


def _assigns_secret(found: re.Match[str], *, in_query: bool) -> bool:
    name = (found["flag"] or found["name"]).lstrip("-")
    value = found["value"]
    if in_query:
        return _is_secret_name(name) or name == "code"  # as Azure Functions calls its key
    if not _is_secret_name(name) or value.startswith(("-", "/", "./", "~")):
        return False
    # `--key answer` may name a column, and `--auth oauth` a method.
    is_vague = name.lower() in ("key", "token", "auth", "pass", "sig", "signature")
    return not is_vague or (len(value) >= _SHORTEST_KEY and not re.fullmatch("[a-z_.]+", value))


def _is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower()
    return bool(_SECRET_WORDS.search(words)) and not _HARMLESS_NAMES.search(words)


def _is_literal(value: str) -> bool:
    """False for a stand-in, and for the name of a variable."""
    is_variable = REFERENCE.search(value) or re.search(r"(?:^|[: ])\$\{?[A-Z_][A-Z0-9_]*\b", value)
    return not is_variable and value.lower() not in _STAND_INS and not value.startswith("[key")


def _remedy(path: Sequence[str]) -> str:
    if "command" in path:
        return "Put it in an environment variable, and let the program read that."
    if path[-1] == "api_key_env" or "headers_env" in path:
        return "Give the name of an environment variable, not the key itself."
    if path[-1] == "base_url":
        return (
            "Put it in an environment variable, and name that in api_key_env or headers_env, or "
            "in the URL, as in ?api-key=env:MY_KEY."
        )
    if "params" in path:
        return f"Put it in an environment variable, and name that: {'.'.join(path)}=env:MY_KEY."
    return "Keep it in an environment variable, which programs and Hydra's launchers can read."

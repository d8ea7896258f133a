"""Names of directives and of the texts in a set."""

import re

from directives.errors import InputError

_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,126}[A-Za-z0-9])?")


def is_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None and ".." not in name


def is_tool_name(name: str) -> bool:
    """Unlike other names, a function's may begin or end with an underscore."""
    return is_name(name.replace("_", "x"))


def check_name(name: str) -> str:
    """Names become folders and files, so none may hold a separator."""
    if not is_name(name):
        raise InputError(
            f"{name!r} cannot be a name. "
            "Use up to 128 letters, digits, dots, dashes and underscores, "
            "with a letter or digit at each end."
        )
    return name


def to_name(words: str) -> str:
    """The nearest valid name to any text."""
    return (
        re.sub(r"\.{2,}", ".", re.sub(r"[^A-Za-z0-9._-]+", "-", words))[:64].strip("._-")
        or "unnamed"
    )

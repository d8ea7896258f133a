"""The errors that the command line turns into an exit status and one message."""

from collections.abc import Iterable
from difflib import get_close_matches


class BeatblindError(Exception):
    """A failure that is explained in full by its message. Exit status 1."""


class InputError(BeatblindError, ValueError):
    """Bad config or data. The message names the place, the cause and the remedy. Exit status 2."""


def did_you_mean(wrong: str, known: Iterable[str]) -> str:
    """A sentence with a leading space that offers the nearest known word, or nothing."""
    near = get_close_matches(wrong, list(known), n=1)
    return f' Did you mean "{near[0]}"?' if near else ""

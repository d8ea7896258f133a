"""Standard output and error, made to take text in any language."""

import codecs
import sys
from io import TextIOWrapper


def print_any_text() -> None:
    """ASCII becomes UTF-8, as under the C locale. Other encodings escape what they lack."""
    for stream in (sys.stdout, sys.stderr):
        if (
            isinstance(stream, TextIOWrapper)
            and (encoding := codecs.lookup(stream.encoding).name) != "utf-8"
        ):
            stream.reconfigure(
                encoding="utf-8" if encoding == "ascii" else encoding, errors="backslashreplace"
            )

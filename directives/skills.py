"""Reads a stored skill with the standard library, since production may have no YAML parser."""

import re
from functools import lru_cache

from directives.files import Document, parse

# The three ways in which `Document.with_front_matter` writes a value.
_SINGLE = r"'(?:[^'\u2028\u2029]|'')*+'"
_DOUBLE = r'"(?:[^"\\\n]|\\(?:x[0-9A-F]{2}|u[0-9A-F]{4}|U[0-9A-F]{8}|[^xuU\n]))*+"'
_BARE = r"""(?![\s'"\[{>|&*!#%@`])(?:(?! #|: ).)++"""
_VALUE = f"{_SINGLE}|{_DOUBLE}|{_BARE}"
_HEAD = re.compile(rf"---\nname: ({_VALUE})\ndescription: ({_VALUE})\n(?=\S)(?:.*\n)*?---(?:\n|\Z)")
_ESCAPES = dict(zip("0abtnvfreN_LP", "\0\a\b\t\n\v\f\r\x1b\x85\xa0\u2028\u2029", strict=True))


@lru_cache(maxsize=256)
def read_skill(text: str, name: str) -> Document:
    """Read a skill, without its further keys.

    Front matter in any other form goes to the YAML parser.
    """
    if not (head := _HEAD.match(text.replace("\u00a0", " "))):
        return parse(text, name)
    return Document(
        _unquoted(head[1]) or name, _unquoted(head[2]).strip(), text[head.end() :].strip()
    )


def _unquoted(value: str) -> str:
    if value.startswith("'"):
        # One line end is a space, and each further one is itself.
        return re.sub(
            r" *\n[ \n]*", lambda gap: "\n" * (gap[0].count("\n") - 1) or " ", value[1:-1]
        ).replace("''", "'")
    if value.startswith('"'):
        return re.sub(r"\\(x..|u.{4}|U.{8}|.)", lambda escape: _character(escape[1]), value[1:-1])
    return value.strip()


def _character(code: str) -> str:
    return _ESCAPES.get(code, code) if len(code) == 1 else chr(int(code[1:], 16))

"""One Python module from a reply that spreads it over several blocks."""

import ast
import re
import warnings
from collections.abc import Iterable, Sequence

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BINDINGS = (*_DEFINITIONS, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)
_TRIAL_NAME = re.compile(r"(?:run_)?(?:test|demo|example|main$|check$)", re.IGNORECASE)
_FUTURE = re.compile(r"^from __future__ import .*\n", re.MULTILINE)


def only_tries_out(block: str, blocks: Iterable[str]) -> bool:
    """Whether all that it defines are tests or demonstrations of what another block defines."""
    statements = _statements(block)
    definitions = [one for one in statements if isinstance(one, _DEFINITIONS)]
    if not definitions or not all(map(_is_trial, definitions)):
        return False
    others = (one for other in blocks if other != block for one in _statements(other))
    return any(isinstance(one, _DEFINITIONS) and one.name in _used(statements) for one in others)


def joined(main: str, blocks: Sequence[str]) -> str:
    """`main`, after the definitions of earlier blocks that it does not replace, and what any of them needs."""
    own = _statements(main)
    if not own:
        return main
    end = max(at for at, block in enumerate(blocks) if block == main)
    others = [
        (at, block, one)
        for at, block in enumerate(blocks)
        for one in (_statements(block) if at != end else ())
        if isinstance(one, _BINDINGS) and not _is_trial(one)
    ]
    kept: set[int] = set()
    bound, used = {name for one in own for name in _bound(one)}, _used(own)
    for _ in others:  # what is kept may need more
        before = len(kept)
        for index, (at, _block, one) in reversed(list(enumerate(others))):
            is_earlier_definition = at < end and isinstance(one, _DEFINITIONS)
            if (new := _bound(one) - bound) and (is_earlier_definition or new & used):
                kept.add(index)
                bound |= new
                used |= _used([one])
        if len(kept) == before:
            break
    parts = [_source(*others[index][1:]) for index in sorted(kept)]
    return (
        "".join(_FUTURE.findall(main)) + "\n\n".join([*parts, _FUTURE.sub("", main)])
        if parts
        else main
    )


def _statements(block: str) -> list[ast.stmt]:
    """Empty if the block is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(block).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _is_trial(node: ast.stmt) -> bool:
    """A function that takes arguments and asserts nothing is real work, even if it is named test_prime."""
    if not isinstance(node, _DEFINITIONS) or not _TRIAL_NAME.match(node.name):
        return False
    takes_nothing = isinstance(node, ast.ClassDef) or not node.args.args
    return takes_nothing or any(isinstance(inner, ast.Assert) for inner in ast.walk(node))


def _bound(node: ast.stmt) -> set[str]:
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    return {
        one.id
        for one in ast.walk(node)
        if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)
    }


def _used(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that they read and do not set themselves."""
    used = set()
    for statement in statements:
        nodes = list(ast.walk(statement))
        names = [one for one in nodes if isinstance(one, ast.Name)]
        local = {one.arg for one in nodes if isinstance(one, ast.arg)}
        local |= {one.id for one in names if isinstance(one.ctx, ast.Store)}
        used |= {one.id for one in names} - local
    return used


def _source(block: str, node: ast.stmt) -> str:
    first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
    return "\n".join(block.split("\n")[first - 1 : node.end_lineno])

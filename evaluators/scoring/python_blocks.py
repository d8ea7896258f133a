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
    definitions = [statement for statement in statements if isinstance(statement, _DEFINITIONS)]
    if not definitions or not all(map(_is_trial, definitions)):
        return False
    others = (statement for other in blocks if other != block for statement in _statements(other))
    return any(
        isinstance(statement, _DEFINITIONS) and statement.name in _used(statements)
        for statement in others
    )


def joined(main: str, blocks: Sequence[str]) -> str:
    """Join a reply's code blocks into one program.

    It is `main`, after the definitions of earlier blocks that `main` does not replace, and what any
    of them needs.
    """
    main_statements = _statements(main)
    if not main_statements:
        return main
    end = max(at for at, block in enumerate(blocks) if block == main)
    others = [
        (at, block, statement)
        for at, block in enumerate(blocks)
        for statement in (_statements(block) if at != end else ())
        if isinstance(statement, _BINDINGS) and not _is_trial(statement)
    ]
    kept: set[int] = set()
    bound = {name for statement in main_statements for name in _bound(statement)}
    used = _used(main_statements)
    for _ in others:  # what is kept may need more
        before = len(kept)
        for index, (at, _block, statement) in reversed(list(enumerate(others))):
            is_earlier_definition = at < end and isinstance(statement, _DEFINITIONS)
            if (new := _bound(statement) - bound) and (is_earlier_definition or new & used):
                kept.add(index)
                bound |= new
                used |= _used([statement])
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
    """Whether a definition only tries the code out.

    A function that takes arguments and asserts nothing is real work, even if it is named
    test_prime.
    """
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
        child.id
        for child in ast.walk(node)
        if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store)
    }


def _used(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that they read and do not set themselves."""
    used = set()
    for statement in statements:
        nodes = list(ast.walk(statement))
        names = [child for child in nodes if isinstance(child, ast.Name)]
        local = {child.arg for child in nodes if isinstance(child, ast.arg)}
        local |= {name_node.id for name_node in names if isinstance(name_node.ctx, ast.Store)}
        used |= {name_node.id for name_node in names} - local
    return used


def _source(block: str, node: ast.stmt) -> str:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return "\n".join(block.split("\n")[first - 1 : node.end_lineno])

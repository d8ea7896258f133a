"""Python tests as a grader: which tests a task has, and what running a reply against them shows."""

import ast
import doctest
import json
import re
import secrets
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from directives.errors import InputError
from evaluators.scoring.attempt import Score
from evaluators.scoring.fences import extract_code, fenced_blocks
from evaluators.scoring.sandbox.process import Sandbox
from evaluators.tasks.task import Task

RUNNER = Path(__file__).with_name("python_runner.py")
MAX_FAILURES_SHOWN = 3
ENTRY_FIELD = "entry_point"
# Differs from run to run, and would make a retry's prompt new to the cache.
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True, slots=True)
class Suite:
    """The Python tests of one task.

    `stub` is the code that the prompt gives, and `entry` the function that the reply must define.
    """

    stub: str
    entry: str
    tests: str = ""
    examples: tuple[tuple[str, str], ...] = ()


def suite_of(task: Task, tests: object, where: str) -> Suite:
    """Build the suite of one task.

    `tests` is source, or a list of lines. `where` reads like
    `tasks.csv, row 3: the column "tests"`.
    """
    source = "\n".join(map(str, tests)) if isinstance(tests, list) else str(tests or "")
    with suppress(ValueError):  # a spreadsheet holds a list as JSON text
        if source.lstrip().startswith('["'):
            source = "\n".join(map(str, json.loads(source)))
    try:
        tree = _parse(source)
    except SyntaxError as error:
        raise InputError(
            f"{where} is not Python ({error.msg}, in line {error.lineno}). Fix the tests."
        ) from None
    if not any(_is_assertion(node) for node in ast.walk(tree)):
        raise InputError(
            f"{where} asserts nothing, so any reply would pass. "
            "Write the tests as assert statements."
        )
    stub, entry = _stub(task)
    called = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    if (
        not entry
        and "check" not in called
        and any(getattr(node, "name", "") == "check" for node in tree.body)
    ):
        raise InputError(
            f"{where} never calls its check(). "
            f'Call it, or name the function in a column "{ENTRY_FIELD}".'
        )
    return Suite(stub, entry, source)


def examples_of(task: Task) -> Suite:
    """The `>>>` examples in the prompt. One that is not valid Python is left out."""
    stub, entry = _stub(task)
    found = [
        (example.source.strip(), example.want.strip())
        for text in _docstrings(task.prompt)
        for example in _doctests(text)
    ]
    return Suite(
        stub,
        entry,
        examples=tuple(example for example in found if (tree := _module(example[0])) and tree.body),
    )


async def run_suite(sandbox: Sandbox, suite: Suite, reply: str) -> Score:
    """The share of the tests that pass. With no tests, code that loads has passed."""
    token = secrets.token_hex(16)
    job = json.dumps({**asdict(suite), "code": extract_code(reply), "token": token})
    outcome = await sandbox.run(
        [sys.executable, "-P", "runner.py"], {"runner.py": RUNNER.read_text("utf-8")}, job
    )
    report = re.search(rf"^{token}(\[.*\])$", outcome.output, re.MULTILINE)
    if outcome.fault or not report:
        return Score(0.0, f"The code {outcome.fault or 'exited'} before the tests were done.")
    passed, failed, failures = json.loads(report[1])
    if not failed:
        return Score(1.0) if passed or not suite.tests else Score(0.0, "No test was run.")
    more = [f"... and {failed - MAX_FAILURES_SHOWN} more."] if failed > MAX_FAILURES_SHOWN else []
    head = [f"{failed} of {passed + failed} tests failed."] if passed + failed > 1 else []
    feedback = _ADDRESS.sub("", "\n".join([*head, *failures[:MAX_FAILURES_SHOWN], *more]))
    return Score.of((passed / (passed + failed), feedback))


def _is_assertion(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        name = node.attr
    elif isinstance(node, ast.Name):
        name = node.id
    else:
        name = ""
    return isinstance(node, ast.Assert | ast.Raise) or name.startswith(("assert", "raises"))


def _stub(task: Task) -> tuple[str, str]:
    """Code in the prompt is a stub if it ends in a function with nothing but a docstring."""
    named = str(task.fields.get(ENTRY_FIELD) or "").strip()
    for source in _sources(task.prompt):
        tree = _module(source)
        last = tree.body[-1] if tree and tree.body else None
        if isinstance(last, _FUNCTIONS) and _is_text(last.body[-1]):
            return source, named or last.name
    return "", named


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _sources(prompt: str) -> list[str]:
    return (
        [prompt] if _module(prompt) else [block.body for block in fenced_blocks(prompt)] or [prompt]
    )


def _docstrings(prompt: str) -> Iterator[str]:
    for source in _sources(prompt):
        if not (tree := _module(source)):
            yield source
            continue
        texts = [
            node.value for node in ast.walk(tree) if isinstance(node, ast.Expr) and _is_text(node)
        ]
        for node in sorted(texts, key=lambda node: node.lineno):
            value = str(ast.literal_eval(node))
            # An author who writes \n in an example often forgets that the docstring unescapes it.
            yield (
                value
                if _doctests(value)
                else (ast.get_source_segment(source, node) or "").strip("r")[3:-3]
            )


def _doctests(text: str) -> list[doctest.Example]:
    try:
        return doctest.DocTestParser().get_examples(text)
    except ValueError:
        return []


def _module(source: str) -> ast.Module | None:
    try:
        return _parse(source)
    except SyntaxError:
        return None


def _parse(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error)) from error

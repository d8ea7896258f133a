"""Runs a reply against Python tests, inside the sandbox. It is a script, and imports no package.

The job comes as JSON on standard input. The report is one line that starts with the job's random
token, written only after the last test, so that code which exits early has not passed.
"""

import ast
import contextlib
import io
import json
import linecache
import os
import random
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, ModuleType
from typing import Any

MAX_SHOWN = 300
_SETUP = (
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.Import,
    ast.ImportFrom,
    ast.Assign,
    ast.AnnAssign,
)

Names = dict[str, Any]
# Its text, the call that runs it, and whether a pass counts.
Test = tuple[str, Callable[[], object], bool]


def main() -> None:
    job = json.load(sys.stdin)
    report = os.fdopen(os.dup(1), "w")
    dumps = json.dumps
    leave = os._exit
    process = os.getpid()
    random.seed(0)
    passed = 0
    failures = list[str]()
    try:
        names = load(job["stub"], job["code"], job["entry"])
    except BaseException as error:  # noqa: BLE001 - whatever the reply raises is its failure
        failures.append(f"The code does not load: {explain(error)}")
    else:
        for text, test, counts in _all_tests(job, names):
            try:
                test()
                passed += counts
            except BaseException as error:  # noqa: BLE001
                failures.append(
                    f"{(_line(error, 'tests.py') or text)[:MAX_SHOWN]}\n    {explain(error)}"
                )
    if os.getpid() == process:  # a fork of the reply's would report too
        print(
            f"\n{job['token']}{dumps([passed, len(failures), failures[:20]])}",
            file=report,
            flush=True,
        )
    leave(0)  # without waiting for the reply's threads


def load(stub: str, code: str, entry: str) -> Names:
    """The reply is a module that follows the stub, or else the body of the stub's last function."""
    module = sys.modules["solution"] = ModuleType("solution")
    names = vars(module)
    whole = textwrap.dedent(code)
    body = None
    if stub and not re.search(rf"^(async +)?def +{re.escape(entry)}\b", whole, re.MULTILINE):
        body = _as_body(stub, code) if code[:1].isspace() or not _compiles(whole) else None
    if stub and not body:
        exec(_compiled(stub, "stub.py"), names)
        names.pop(entry, None)
    exec(_compiled(body or whole, "solution.py"), names)
    if entry and entry not in names:
        raise NameError(f"{entry} is not defined")
    return dict(names)  # a copy, so that a name in the tests does not replace one of the reply's


def _as_body(stub: str, code: str) -> str | None:
    """A body may come with its indent, with none, or with that of its first line trimmed away."""
    bodies = [code] if code[:1].isspace() else [textwrap.indent(code, "    "), f"    {code}"]
    return next(filter(_compiles, (f"{stub.rstrip()}\n{body}" for body in bodies)), None)


def _compiles(source: str) -> bool:
    try:
        compile(source, "solution.py", "exec")
    except (SyntaxError, ValueError):
        return False
    return True


def _compiled(source: str, name: str) -> CodeType:
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return compile(source, name, "exec")


def _all_tests(job: dict[str, Any], names: Names) -> Iterator[Test]:
    names["_expect_equal"] = _expect_equal
    for source, want in job["examples"]:
        yield f">>> {source}", partial(_example, source, want, names), True
    _compiled(job["tests"], "tests.py")
    statements = list(_statements(ast.parse(job["tests"]).body))
    used = {
        node.id
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, ast.Name)
    }
    for statement in statements:
        yield (
            "",
            partial(exec, _showing_values(statement, "tests.py"), names),
            not isinstance(statement, _SETUP),
        )
    for statement in statements:
        if isinstance(statement, ast.ClassDef):
            yield from _methods(names.get(statement.name))
        elif (
            isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef)
            and statement.name not in used
        ):
            if statement.name == "check" and job["entry"]:
                yield "check", partial(_call, names.get("check"), names[job["entry"]]), True
            elif statement.name.startswith("test"):
                yield statement.name, partial(_call, names.get(statement.name)), True


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of the tests to run.

    What stands under `if __name__ == "__main__"` is run too, but for a call of a test framework's
    own runner.
    """
    for statement in body:
        if (
            isinstance(statement, ast.If)
            and ast.unparse(statement.test) == "__name__ == '__main__'"
        ):
            yield from _statements(statement.body)
        elif not re.match(r"(sys\.exit\()?(unittest|pytest)\.main\(", ast.unparse(statement)):
            yield statement


def _methods(kind: Any) -> Iterator[Test]:
    is_case = hasattr(kind, "assertEqual")
    for name in dir(kind) if is_case or getattr(kind, "__name__", "").startswith("Test") else ():
        if name.startswith("test") and callable(getattr(kind, name)):
            yield name, partial(_unittest if is_case else _method, kind, name), True


def _method(kind: Any, name: str) -> None:
    _call(getattr(kind(), name))


def _unittest(kind: Any, name: str) -> None:
    import unittest

    result = unittest.TestResult()
    unittest.TestSuite([kind(name)]).run(result)
    for _, trace in result.errors + result.failures:
        raise AssertionError(
            re.split(r"\n(?=\w)", trace, maxsplit=1)[-1].strip().removeprefix("AssertionError: ")
        )


def _call(test: Any, *arguments: object) -> None:
    if hasattr(result := test(*arguments), "__await__"):
        import asyncio

        asyncio.run(result)


def _example(source: str, want: str, names: Names) -> None:
    """Run an example as doctest does, but compare a literal by value.

    A comparison with no output below it must be true.
    """
    if want.startswith("Traceback"):
        return _expect_error(source, re.findall(r"^(?:\w+\.)*(\w+)", want, re.MULTILINE)[-1], names)
    last = ast.parse(source).body[-1]
    if not want and isinstance(last, ast.Expr) and isinstance(last.value, ast.Compare):
        return exec(_showing_values(ast.parse(f"assert {source}").body[0], "example"), names)
    values: list[object] = []
    sys.displayhook = values.append
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(f"{source}\n", "example", "single"), names)
    shown = printed.getvalue() + "".join(repr(value) for value in values if value is not None)
    if not want or shown.split() == want.split():
        return None
    for literal in (want, want.partition("\n")[0]):  # prose may follow with no blank line between
        with contextlib.suppress(SyntaxError, ValueError):
            if values[-1:] == [ast.literal_eval(literal)]:
                return None
    raise AssertionError(f"got {shown.strip() or None}, expected {want}")


def _expect_error(source: str, name: str, names: Names) -> None:
    try:
        exec(source, names)
    except Exception as error:
        if name not in (kind.__name__ for kind in type(error).__mro__):
            raise
    else:
        raise AssertionError(f"expected {name}, and nothing was raised")


def _showing_values(statement: ast.stmt, file: str) -> CodeType:
    """Compiled so that a failed `assert a == b` says what each side was."""
    for node in [node for node in ast.walk(statement) if isinstance(node, ast.Assert)]:
        if isinstance(test := node.test, ast.Compare) and [type(op) for op in test.ops] == [ast.Eq]:
            node.test = ast.Call(
                ast.Name("_expect_equal", ast.Load()), [test.left, *test.comparators], []
            )
    return compile(ast.fix_missing_locations(ast.Module([statement], [])), file, "exec")


def _expect_equal(left: object, right: object) -> bool:
    if left == right:
        return True
    raise AssertionError(f"got {left!r:.140}, expected {right!r:.140}")


def explain(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return (
            f"{type(error).__name__}: {error.msg}, in line {error.lineno}: "
            f"{(error.text or '').strip()[:MAX_SHOWN]}"
        )
    if isinstance(error, MemoryError):
        return "MemoryError: the limit on memory was reached"
    said = str(error)[:MAX_SHOWN]
    line = _line(error, "solution.py")
    if isinstance(error, AssertionError) and not line:
        return said or "is false"
    return (
        type(error).__name__
        + (f": {said}" if said else "")
        + (f", at: {line[:MAX_SHOWN]}" if line else "")
    )


def _line(error: BaseException, file: str) -> str:
    """The innermost line of `file` that the error passed through."""
    line = ""
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == file:
            line = linecache.getline(file, trace.tb_lineno).strip()
        trace = trace.tb_next
    return line


if __name__ == "__main__":
    main()

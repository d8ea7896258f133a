import asyncio
import json
import os
import shutil
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.checks import CheckConfig, build_check
from evaluators.scoring.functions import UserCodeError
from evaluators.tasks.task import Example, Key, Task, to_messages
from optimize.job.config import validate

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
STUB = '''import math


def half(n):
    """Half of n, rounded down.

    >>> half(4)
    2
    >>> half(7)
    3
    """
'''
RIGHT = "def half(n):\n    return n // 2"


def task(prompt="Write half(n).", **fields):
    return Task("T-1", to_messages(prompt), fields)


def grade(settings, reply, on=None):
    on = on or task()
    check = build_check(
        validate(CheckConfig, settings), [Example(on, Key(), "", "tasks.csv, row 2")]
    )
    return asyncio.run(check(on, Attempt(reply)))


def against(tests, reply, prompt="Write half(n).", **sandbox):
    return grade(
        {"kind": "tests", "column": "tests", "sandbox": sandbox}, reply, task(prompt, Tests=tests)
    )


@pytest.mark.parametrize(
    ("settings", "reply", "value", "said"),
    [
        ({"kind": "regex", "pattern": "^[0-9]+$"}, " 42\n", 1, ""),
        ({"kind": "regex", "pattern": "^[0-9]+$"}, "forty", 0, "^[0-9]+$"),
        ({"kind": "json_schema", "schema": SCHEMA}, 'Here:\n```json\n{"n": 1}\n```', 1, ""),
        ({"kind": "json_schema", "schema": SCHEMA}, '{"n": "1"}', 0, "$.n"),
        ({"kind": "json_schema", "schema": SCHEMA}, "none", 0, "JSON"),
        (lambda task, attempt: attempt.output == task.id, "T-1", 1, ""),
        (lambda task, attempt: (0.25, "more"), "", 0.25, "more"),
        (lambda task, attempt: {"score": 0, "feedback": "no"}, "", 0, "no"),
    ],
)
def test_scores_and_feedback(settings, reply, value, said):
    score = grade(settings, reply)
    assert score.value == value and said in score.feedback


@pytest.mark.parametrize(
    "function", [lambda t, a: 1 / 0, lambda t, a: None, lambda t, a: 2, lambda t, a: "1"]
)
def test_a_function_that_gives_no_score_is_named_with_its_task(function):
    with pytest.raises(UserCodeError, match="The check, on task T-1"):
        grade(function, "")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "regex"}, "needs check.pattern"),
        ({"kind": "regex", "pattern": "("}, "not a regular expression"),
        ({"kind": "json_schema"}, "needs check.schema"),
        ({"kind": "json_schema", "schema": {"type": "whole"}}, "no JSON Schema"),
        ({"kind": "json_schema", "schema": "gone.json"}, "gone.json does not exist"),
        (
            {"kind": "regex", "pattern": "a", "sandbox": {"seconds": 1}},
            "check.sandbox does nothing",
        ),
        ({"kind": "command"}, "needs check.command"),
        ({"kind": "command", "command": ""}, "at least 1 item"),
        ({"kind": "command", "command": "cat reply.txt | wc"}, "no shell"),
        ({"kind": "command", "command": "no-such-program x"}, 'no program "no-such-program"'),
        ({"kind": "command", "command": "python lint.py"}, "check.files=lint.py"),
        ({"kind": "command", "command": "./lint.py"}, "check.files=lint.py"),
        ({"kind": "command", "command": "true", "file": "../out"}, "cannot name a file"),
        (
            {"kind": "command", "command": "true", "file": "lint.py", "files": "lint.py"},
            "cannot name a file",
        ),
        ({"kind": "command", "command": "true", "sandbox": {"readable": "gone"}}, "does not exist"),
        ({"kind": "tests"}, "finds no >>> example"),
        ({"kind": "tests", "column": "tests"}, "row 2.*no public column"),
        ({"kind": "tests", "tests": "lint.py"}, "asserts nothing"),
        ({"kind": "tests", "tests": {"text": "assert ("}}, "is not Python"),
        ({"kind": "tests", "tests": {"text": "def check(f):\n  assert f()"}}, "never calls"),
        ({"kind": "tests", "tests": "assert 1\nassert 2"}, "takes the path of a file"),
        ({"kind": "tests", "tests": "lint.py", "column": "tests"}, "from a file or from a column"),
    ],
)
def test_bad_settings_are_refused_before_any_reply(settings, message):
    Path("lint.py").write_text("print(1)")
    with pytest.raises(InputError, match=message):
        build_check(
            validate(CheckConfig, settings), [Example(task(), Key(), "", "tasks.csv, row 2")]
        )


@pytest.mark.parametrize(
    ("settings", "text", "right"),
    [
        ({"kind": "json_schema", "schema": "given"}, json.dumps(SCHEMA), '{"n": 1}'),
        ({"kind": "tests", "tests": "given"}, "assert half(2) == 1", RIGHT),
        (
            {"kind": "command", "command": "./given", "files": "given"},
            "#!/bin/sh\r\ngrep -q yes\r\n",
            "yes",
        ),
    ],
)
def test_a_stored_config_works_without_its_files(settings, text, right):
    Path("given").write_bytes(text.encode())
    stored = json.dumps(
        validate(CheckConfig, settings).model_dump(
            mode="json", by_alias=True, exclude_defaults=True
        )
    )
    Path("given").unlink()
    assert [grade(json.loads(stored), reply).value for reply in (right, "wrong")] == [1, 0]


def test_a_command_gets_the_reply_as_text_and_its_output_is_the_feedback():
    reply = "$(echo a); `echo b` '\" | echo c ${HOME} {file}"
    score = grade(
        {"kind": "command", "command": "sh -c 'cat - reply.txt task.json; exit 2'"},
        reply,
        task(size="3"),
    )
    about = '{"id": "T-1", "prompt": "Write half(n).", "fields": {"size": "3"}}'
    assert (score.value, score.feedback) == (
        0,
        f"sh exited with status 2.\n{reply}\n{reply}\n{about}",
    )


def test_a_command_gets_the_code_unless_told_otherwise():
    settings, reply = (
        {"kind": "command", "command": "python reply.txt"},
        "Try this!\n```python\nx = 1\n```",
    )
    assert [grade({**settings, "reply": form}, reply).value for form in ("code", "whole")] == [1, 0]


@pytest.mark.skipif(
    not shutil.which("openscad") and not os.environ.get("CI"), reason="openscad is not installed"
)
@pytest.mark.parametrize(
    ("reply", "value", "said"),
    [
        (
            "```openscad\ndifference() { cube(10); translate([5, 5, -1]) "
            "cylinder(h=12, r=2); }\n```",
            1,
            "",
        ),
        ("cube(10;", 0, "syntax error"),
        ("module unused() { cube(1); }", 0, "empty"),
    ],
)
def test_openscad(reply, value, said):
    settings = {
        "command": "openscad -o out.stl model.scad",
        "file": "model.scad",
        "sandbox": {"seconds": 120},
    }
    score = grade({"kind": "command", **settings}, reply)
    assert score.value == value and said in score.feedback


@pytest.mark.parametrize(
    "reply",
    [
        "    return math.floor(n / 2)",
        "whole = n // 2\nreturn whole",
        "if n:\n        return n // 2\n    return 0",
        f"Sure:\n```python\nfrom __future__ import annotations\n{RIGHT}\n"
        "if __name__ == '__main__':\n    input()\n```",
    ],
)
def test_a_reply_to_a_stub_is_a_body_or_a_function(reply):
    assert grade("tests", reply, task(STUB)).value == 1


def test_failed_examples_are_shown_and_the_score_is_the_share_passed():
    score = grade("tests", "    return n / 2", task(f"Complete it.\n```python\n{STUB}```"))
    assert (score.value, score.feedback) == (
        0.5,
        "1 of 2 tests failed.\n>>> half(7)\n    got 3.5, expected 3",
    )


def test_examples_as_people_write_them():
    prompt = (
        'Write half.\n>>> str(half(4))\n"2"\n>>> half(6) == 3\n>>> n = 8\n>>> print(half(n))\n4\n'
        ">>> half(2)\n1\nAnd prose.\n>>> half(2) -> 1\n>>> half('')\n"
        "Traceback (most recent call last):\nTypeError: no"
    )
    assert grade("tests", RIGHT, task(prompt)).value == 1
    assert grade("tests", "half = lambda n: 9", task(prompt)).feedback.startswith(
        "5 of 6 tests failed"
    )


@pytest.mark.parametrize(
    "tests",
    [
        '["assert half(4) == 2", "assert half(7) == 3"]',
        ["for n in (4, 7):", "    assert half(n) == n // 2"],
        "from solution import half\ndef test_odd():\n    assert half(7) == 3",
        "def check(candidate):\n    assert candidate(7) == 3",
        "def main():\n    assert half(7) == 3\nif __name__ == '__main__':\n    main()",
        "class TestHalf:\n    def test_odd(self):\n        assert half(7) == 3",
        "import unittest\nclass Half(unittest.TestCase):\n  def test_odd(self):\n"
        "    self.assertEqual(half(7), 3)\n"
        "if __name__ == '__main__':\n  unittest.main()",
    ],
)
def test_each_style_of_tests_is_really_run(tests):
    assert against(tests, RIGHT, STUB).value == 1
    wrong = against(tests, "    return n / 2", STUB)
    assert wrong.value < 1 and "3.5" in wrong.feedback


def test_tests_that_never_run_are_no_pass():
    assert against("def verify():\n    assert half(2) == 1", RIGHT).feedback == "No test was run."


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("import sys\nsys.exit(0)", "SystemExit"),
        ("import os\nos._exit(0)", "exited before the tests were done"),
        ("import sys\ndef half(n): sys.exit(0)", "SystemExit"),
        (
            "import os\ndef half(n):\n    print('[1, 0, []]', flush=True)\n    os._exit(0)",
            "exited before",
        ),
        ("def half(n):\n    return [bytearray(2**24) for _ in range(32)]", "limit on memory"),
        ("def half(n:", "SyntaxError"),
        ("def half(n):\n    return n // 0", "by zero, at: return n // 0"),
        ("def half(n):\n    return object()", "got <object object>, expected 1"),
    ],
)
def test_code_that_goes_wrong_is_a_scored_failure(reply, said):
    score = against("assert half(2) == 1", reply, memory_mb=100)
    assert score.value == 0 and said in score.feedback


def test_an_endless_loop_is_a_scored_failure():
    score = against("assert half(2) == 1", "def half(n):\n    while True: pass", seconds=0.5)
    assert (score.value, score.feedback) == (
        0,
        "The code ran for more than 0.5 s before the tests were done.",
    )


def test_the_tests_do_not_replace_a_helper_of_the_reply():
    reply = "def check(n):\n    return n // 2\ndef half(n):\n    return check(n)"
    assert against("def check(candidate):\n    assert candidate(7) == 3", reply, STUB).value == 1

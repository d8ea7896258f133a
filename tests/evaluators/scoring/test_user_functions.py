"""Functions as people write them: they score what a plain one does, or the run stops with
the cause.
"""

import asyncio
import io
import os
import re
import signal
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators import Attempt, Task
from evaluators.blocking import wait_for
from evaluators.scoring import turns, watchdog
from evaluators.scoring.checks import CheckConfig, build_check
from evaluators.scoring.functions import UserCodeError
from evaluators.tasks.task import to_messages
from optimize.job.config import validate

REPLIES = ["yes", "no", "no", "yes"] * 3
RIGHT = [float(reply == "yes") for reply in REPLIES]
RUNAWAY, UNLUCKY = r"^(\w+\s?)+$", "a" * 60 + "!"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 0.05)
    monkeypatch.setattr(watchdog, "TICK_SECONDS", 0.02)


async def grade_all(settings, replies=REPLIES):
    check = build_check(validate(CheckConfig, settings))
    calls = [
        check(Task(f"T-{at}", to_messages("Well?")), Attempt(reply))
        for at, reply in enumerate(replies)
    ]
    return [score.value for score in await asyncio.gather(*calls)]


def scratch_file(task, attempt):
    Path("scratch.txt").write_text(attempt.output)
    time.sleep(0.002)
    return Path("scratch.txt").read_text() == "yes"


async def async_scratch_file(task, attempt):
    Path("scratch.txt").write_text(attempt.output)
    await asyncio.sleep(0.002)
    return Path("scratch.txt").read_text() == "yes"


def printing(task, attempt):
    with redirect_stdout(io.StringIO()) as printed:
        time.sleep(0.002)
        print(attempt.output)
    return printed.getvalue() == "yes\n"


def moving(task, attempt):
    Path(task.id).mkdir()
    os.chdir(task.id)
    return scratch_file(task, attempt)


def with_an_alarm(task, attempt):
    def give_up(number, frame):
        raise TimeoutError

    before = signal.signal(signal.SIGALRM, give_up)
    try:
        if attempt.output == "no":
            signal.setitimer(signal.ITIMER_REAL, 0.002)
            time.sleep(30)
    except TimeoutError:
        return False
    finally:
        signal.signal(signal.SIGALRM, before)
    return True


def with_its_own_loop(task, attempt):
    return asyncio.run(async_scratch_file(task, attempt))


@pytest.mark.parametrize(
    "function",
    [scratch_file, async_scratch_file, printing, moving, with_an_alarm, with_its_own_loop],
)
def test_a_function_that_must_run_alone_scores_rightly(function, tmp_path):
    stdout = sys.stdout
    assert wait_for(grade_all(function)) == RIGHT
    assert (Path.cwd(), sys.stdout) == (tmp_path, stdout)


@pytest.mark.parametrize("in_a_notebook", [False, True])
def test_a_function_may_use_the_callers_sqlite_connection(in_a_notebook):
    def check(task, attempt):
        try:
            return database.execute("select ? = 'yes'", [attempt.output]).fetchone()[0]
        except sqlite3.Error:
            return 0

    async def cell():
        scores = wait_for(grade_all(check))
        await asyncio.sleep(0.001)  # the notebook's own loop goes on
        return scores

    with closing(sqlite3.connect(":memory:")) as database:
        assert (asyncio.run(cell()) if in_a_notebook else wait_for(grade_all(check))) == RIGHT


def test_concurrency_is_given_on_request_and_moves_no_hash():
    together, running, most = threading.Barrier(3), set(), []

    def check(task, attempt):
        running.add(task.id)
        together.wait(30)
        most.append(len(running))
        together.wait(30)
        running.remove(task.id)
        return attempt.output == "yes"

    assert wait_for(grade_all({"function": check, "concurrency": 3})) == RIGHT
    assert max(most) == 3
    assert (
        validate(CheckConfig, {"function": check, "concurrency": 3}).hashed()
        == validate(CheckConfig, check).hashed()
    )


@pytest.mark.parametrize(
    ("seconds", "concurrency", "notes"), [(0.001, 1, 1), (0.001, 2, 0), (600, 1, 0)]
)
def test_concurrency_is_suggested_once_to_a_function_that_holds_up_the_run(
    monkeypatch, seconds, concurrency, notes
):
    monkeypatch.setattr(turns, "BUSY_SECONDS", seconds)
    with turns.advising((heard := []).append):
        wait_for(grade_all({"function": scratch_file, "concurrency": concurrency}))
    assert ["check.concurrency=8" in note for note in heard] == [True] * notes


def sleeping(task, attempt):
    time.sleep(600)


def swallowing(task, attempt):
    with suppress(BaseException):
        time.sleep(600)
    return 0


def matching(task, attempt):
    return bool(re.search(RUNAWAY, UNLUCKY))


async def blocking(task, attempt):
    time.sleep(600)


async def spinning(task, attempt):
    while True:
        pass


async def blocking_in_a_task(task, attempt):
    await asyncio.gather(blocking(task, attempt))


async def waiting(task, attempt):
    await asyncio.sleep(600)


STUCK = [sleeping, swallowing, matching, blocking, spinning, blocking_in_a_task, waiting]


@pytest.mark.parametrize(
    "settings",
    [
        *({"function": function} for function in STUCK),
        {"function": blocking, "concurrency": 2},
        {"kind": "regex", "pattern": RUNAWAY},
        {"kind": "json_schema", "schema": {"properties": {"a": {"pattern": RUNAWAY}}}},
    ],
)
def test_what_never_returns_is_ended_and_its_task_named(settings):
    reply = f'{{"a": "{UNLUCKY}"}}' if "schema" in settings else UNLUCKY
    with pytest.raises(UserCodeError, match=r"on task T-0, did not return in 0\.05 s"):
        wait_for(grade_all({**settings, "timeout": 0.05}, [reply] * 3))


def test_the_limit_holds_off_the_main_thread_too():
    release = threading.Event()
    work = grade_all({"function": lambda task, attempt: release.wait(), "timeout": 0.05})
    with ThreadPoolExecutor(1) as thread, pytest.raises(UserCodeError, match="did not return"):
        thread.submit(wait_for, work).result()
    release.set()


def test_one_functions_time_is_not_counted_against_another():
    async def quick(task, attempt):
        await asyncio.sleep(0.001)
        return 1

    async def both():
        slow = grade_all(lambda task, attempt: time.sleep(1.2) or 0, ["no"])
        return await asyncio.gather(grade_all({"function": quick, "timeout": 1}, ["yes"]), slow)

    assert wait_for(both()) == [[1], [0]]


@pytest.mark.parametrize("function", [sleeping, swallowing, matching, blocking])
def test_ctrl_c_ends_a_function_long_before_its_limit(function):
    def interrupted(task, attempt):
        signal.raise_signal(signal.SIGINT)
        return function(task, attempt)

    with pytest.raises(KeyboardInterrupt):
        wait_for(grade_all({"function": interrupted, "timeout": 600}))


async def exiting(task, attempt):
    sys.exit(0)


async def cancelling(task, attempt):
    raise asyncio.CancelledError


@pytest.mark.parametrize("concurrency", [1, 2])
@pytest.mark.parametrize(
    "function", [exiting, cancelling, lambda t, a: sys.exit(0), lambda t, a: next(iter(()))]
)
def test_no_way_out_of_a_function_ends_the_run_quietly(function, concurrency):
    with pytest.raises(UserCodeError, match="The check, on task T-0, raised"):
        wait_for(grade_all({"function": function, "concurrency": concurrency}, ["yes"]))


def test_a_file_that_exits_as_it_is_imported_is_bad_input():
    Path("script.py").write_text("import sys\nsys.exit(0)\n")
    with pytest.raises(InputError, match=r"importing script\.py raised SystemExit"):
        wait_for(grade_all({"function": "script.py:check"}))

"""Whether two answers are equal as mathematics, by math-verify in a process of its own."""

from __future__ import annotations

import asyncio
import atexit
import json
import subprocess
import sys
import threading
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from directives.errors import BeatblindError, InputError

RUNNER = Path(__file__).with_name("math_runner.py")
SECONDS = 5  # for each step: reading either answer, and comparing them
SECONDS_UNTIL_KILLED = 30  # for work that a signal cannot interrupt
_INSTALL = "Install it with: pip install 'beatblind[math]'"


class _Runner:
    """The process that compares mathematical answers.

    It starts at the first question, and ends when its input closes, so also if this process is
    killed.
    """

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        atexit.register(self.stop)

    def ask(self, key: str, reply: str) -> bool | None:
        with self._turn:
            if self._process and self._process.poll() is not None:
                self.stop()
            process = self._process = self._process or self._start()
            assert process.stdin and process.stdout
            deadline = threading.Timer(SECONDS_UNTIL_KILLED, process.kill)
            deadline.daemon = True
            deadline.start()
            try:
                print(json.dumps([key, reply]), file=process.stdin, flush=True)
                line = process.stdout.readline()
            finally:
                deadline.cancel()
            if not line:
                self.stop()
            verdict: bool | None = json.loads(line or "null")
            return verdict

    def stop(self) -> None:
        process = self._process
        self._process = None
        if process:
            process.kill()
            process.communicate()

    @staticmethod
    def _start() -> subprocess.Popen[str]:
        command = [sys.executable, "-P", str(RUNNER), str(SECONDS)]
        pipe = subprocess.PIPE
        # In a session of its own, so that Ctrl-C does not turn a right answer into a wrong one.
        process = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        assert process.stdout
        if not process.stdout.readline():
            process.communicate()
            raise BeatblindError(
                f"judge=math: math-verify is there, but importing it fails. {_INSTALL}"
            )
        return process


_ask = lru_cache(maxsize=65536)(_Runner().ask)


def require_math() -> None:
    if find_spec("math_verify") is None:
        raise InputError(f"judge=math needs the package math-verify. {_INSTALL}")


async def are_equal(key: str, reply: str) -> bool | None:
    """None if the comparison ran out of time."""
    return await asyncio.to_thread(_ask, key, reply)

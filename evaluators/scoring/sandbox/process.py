"""Running code that a model wrote. docs/grading.md says what this stops, and what it does not."""

import asyncio
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from pydantic import PositiveFloat, PositiveInt

from directives.errors import BeatblindError, InputError
from evaluators.scoring.sandbox import bubblewrap, landlock, visible
from evaluators.settings import Names, Settings

CONFINERS = {"bubblewrap": bubblewrap, "landlock": landlock}  # the stronger first
SUPERVISOR = Path(__file__).with_name("supervisor.py")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
POLL_SECONDS = 0.05
GRACE_SECONDS = 5.0
MEGABYTE = 2**20
# One thread for each library, as a run has one core; a fixed hash seed, so that a verdict repeats.
_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "GIT_CONFIG_NOSYSTEM": "1",  # git stops at a file that it may not read
    "PYTHONHASHSEED": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}

# Shared by checks and judges. A run's clock starts when it gets its turn.
_TURNS = ThreadPoolExecutor(CORES, "sandbox")


class SandboxConfig(Settings):
    seconds: PositiveFloat = 10.0  # by the clock, from the start of a run
    memory_mb: PositiveInt = 1024  # for each process
    output_mb: PositiveFloat = 1.0  # standard output and error together
    file_mb: PositiveInt = 256  # for each file
    isolation: Literal["auto", "bubblewrap", "landlock", "none"] = "auto"  # the first that works
    readable: Names = ()  # further files and folders that confined code may read
    env: Names = ()  # variables to pass on


@dataclass(frozen=True, slots=True)
class Exit:
    """How a command ended.

    `fault` is empty if the command ended by itself with status 0. Else it reads like
    `ran for more than 10 s`.
    """

    fault: str
    output: str


class Sandbox:
    """Runs commands within the limits of a `SandboxConfig`.

    `setting` is the config key to name in an error.
    """

    def __init__(self, config: SandboxConfig, setting: str) -> None:
        if os.name != "posix":
            raise InputError(
                f"{setting}: running a model's code needs Linux or macOS. On Windows, use WSL."
            )
        self.config = config
        self.isolation = _choose_isolation(config.isolation, setting)
        self.isolated = self.isolation != "none"
        self.readable = [Path(name).expanduser().absolute() for name in config.readable]
        if missing := [path for path in self.readable if not path.exists()]:
            raise InputError(f"{setting}.readable: {missing[0]} does not exist. Check the path.")
        self._setting = setting

    async def run(self, command: Sequence[str], files: Mapping[str, str], stdin: str = "") -> Exit:
        """`command` starts with a program's path, and runs in a new folder that holds `files`."""
        cancelled = threading.Event()
        turn = _TURNS.submit(self._run, command, files, stdin, cancelled)
        try:
            return await asyncio.wrap_future(turn)
        except OSError as error:
            raise BeatblindError(
                f"The sandbox failed: {error}. Fix that and run the same command again."
            ) from error
        finally:
            cancelled.set()
            if not turn.cancel():
                # Not awaited, so that a second cancellation cannot leave the processes running.
                wait([turn])

    def _run(
        self,
        command: Sequence[str],
        files: Mapping[str, str],
        stdin: str,
        cancelled: threading.Event,
    ) -> Exit:
        with (
            tempfile.TemporaryDirectory(prefix="beatblind-", ignore_cleanup_errors=True) as folder,
            tempfile.TemporaryFile() as source,
            tempfile.TemporaryFile() as report,
        ):
            work = Path(folder).resolve() / "work"
            _furnish(work, files)
            source.write(stdin.encode(errors="replace"))
            source.seek(0)
            with self._start(command, work, source.fileno(), report.fileno()) as process:
                try:
                    printed, fault = self._watch(process, cancelled)
                finally:
                    _end(process)
            report.seek(0)
            events = dict(
                line.partition(" ")[::2]
                for line in report.read(4096).decode(errors="replace").splitlines()
            )
        # The folder's random name would make each retry's prompt new to the reply cache.
        output = printed.decode(errors="replace").replace(str(work), bubblewrap.WORK)
        output = output.replace(str(work.with_name("tmp")), "/tmp")
        if "failed" in events or not (fault or "started" in events):
            raise BeatblindError(
                f"{command[0]} could not be started in the sandbox: "
                f"{events.get('failed') or output.strip()[:500]}. "
                "If it needs files outside the system's folders, list them in "
                f"{self._setting}.readable."
            )
        return Exit(fault or self._fault(int(events.get("exit", -signal.SIGKILL))), output)

    def _start(
        self, command: Sequence[str], work: Path, source: int, report: int
    ) -> subprocess.Popen[bytes]:
        config = self.config
        temporary = work.with_name("tmp")
        places = {"HOME": str(work), "TMPDIR": str(temporary)}
        passed = {
            name: os.environ[name]
            for name in ("PATH", "LD_LIBRARY_PATH", *config.env)
            if name in os.environ
        }
        needed = [path for path in (Path(command[0]), SUPERVISOR) if path.is_absolute()]
        # A program that is a link may lead out of the folders that are shown.
        needed += [path.resolve() for path in needed]
        readable = [
            *self.readable,
            *(path for path in needed if not visible.shows(path, self.readable)),
        ]
        wrapper: list[str] = []
        descriptors = [source, report]
        confinement = ""
        with ExitStack() as closing:
            if self.isolation == "bubblewrap":
                wrapper = bubblewrap.wrap(work, temporary, readable)
                places = {"HOME": bubblewrap.WORK, "TMPDIR": "/tmp"}
            elif self.isolation == "landlock":
                readable.append(Path(f"/proc/self/fd/{source}"))  # for /dev/stdin
                rules = closing.enter_context(landlock.ruleset(work.parent, readable))
                descriptors.append(rules)
                confinement = f"{rules}:{landlock.system_call_filter().hex()}"
            limits = (config.memory_mb * MEGABYTE, config.file_mb * MEGABYTE)
            arguments = map(str, (source, report, *limits, confinement))
            return subprocess.Popen(
                [*wrapper, sys.executable, "-I", "-S", str(SUPERVISOR), *arguments, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=work,
                env=_ENVIRONMENT | places | passed,
                pass_fds=descriptors,
                start_new_session=True,
            )

    def _watch(
        self, process: subprocess.Popen[bytes], cancelled: threading.Event
    ) -> tuple[bytes, str]:
        """The output up to its end or to a limit, and which limit that was."""
        assert process.stdout
        output = bytearray()
        deadline = time.monotonic() + self.config.seconds
        while not cancelled.is_set() and time.monotonic() < deadline:
            chunk = _read(process.stdout)
            if chunk == b"":
                return bytes(output), ""
            output += chunk or b""
            if len(output) > self.config.output_mb * MEGABYTE:
                return bytes(output), f"printed more than {self.config.output_mb:g} MB"
        return bytes(output), f"ran for more than {self.config.seconds:g} s"

    def _fault(self, status: int) -> str:
        if status == -signal.SIGXFSZ:
            return f"wrote a file of more than {self.config.file_mb} MB"
        if status < 0:
            return f"was ended by a signal ({signal.strsignal(-status)})"
        return f"exited with status {status}" if status else ""


def _choose_isolation(wanted: str, setting: str) -> str:
    """Code never runs unconfined unless the user has asked for that."""
    if wanted == "none":
        return wanted
    causes = []
    for name in CONFINERS if wanted == "auto" else [wanted]:
        if not (cause := CONFINERS[name].why_unusable()):
            return name
        causes.append(f"{name}: {cause}")
    remedy = "Install bubblewrap" if wanted == "auto" else "Use auto"
    raise InputError(
        f"{setting}.isolation: the model's code cannot be confined here ({'; '.join(causes)}). "
        f"{remedy}, or add {setting}.isolation=none to let it read your keys, delete your files "
        "and use the network."
    )


def _furnish(work: Path, files: Mapping[str, str]) -> None:
    work.mkdir()
    work.with_name("tmp").mkdir()
    for name, text in files.items():
        (work / name).write_bytes(text.encode(errors="replace"))
        (work / name).chmod(0o700)


def _read(pipe: IO[bytes]) -> bytes | None:
    """None if nothing came in time; empty once every writer has gone."""
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    return os.read(pipe.fileno(), 2**16) if poll.poll(POLL_SECONDS * 1000) else None


def _end(process: subprocess.Popen[bytes]) -> None:
    """End the supervisor and all that it started, by closing its input.

    The signal is for a supervisor that was stopped or killed.
    """
    assert process.stdin and process.stdout
    process.stdin.close()
    deadline = time.monotonic() + GRACE_SECONDS
    while _read(process.stdout) != b"" and time.monotonic() < deadline:
        pass
    # The leader is not reaped yet, so its id cannot have passed to another group.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)

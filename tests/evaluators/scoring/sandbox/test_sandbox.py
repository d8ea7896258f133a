import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from directives.errors import BeatblindError
from evaluators.scoring.sandbox import bubblewrap, landlock
from evaluators.scoring.sandbox.process import CORES, Sandbox, SandboxConfig

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="processes are found through /proc")
needs_bubblewrap = pytest.mark.skipif(
    bool(bubblewrap.why_unusable()), reason=bubblewrap.why_unusable()
)
needs_landlock = pytest.mark.skipif(bool(landlock.why_unusable()), reason=landlock.why_unusable())
each_way = pytest.mark.parametrize(
    "isolation",
    [
        "none",
        pytest.param("bubblewrap", marks=needs_bubblewrap),
        pytest.param("landlock", marks=needs_landlock),
    ],
)

# A child, and a grandchild in a session of its own. Each has the marker among its arguments.
SPAWN = """
import os, sys, time
if not os.fork():
    os.setsid()
    if os.fork():
        os._exit(0)
    time.sleep(300)
if not os.fork():
    time.sleep(300)
"""


def start(code, *arguments, stdin="", **settings):
    sandbox = Sandbox(SandboxConfig(**{"seconds": 120, **settings}), "check.sandbox")
    return sandbox.run([sys.executable, "-S", "code.py", *arguments], {"code.py": code}, stdin)


def run(*arguments, **settings):
    return asyncio.run(start(*arguments, **settings))


def running(marker):
    """The processes of the code itself, without the supervisor and bubblewrap."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if file.read_bytes().split(b"\0")[2:4] == [b"code.py", marker.encode()]:
                found.append(int(file.parent.name))
    return found


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def marker():
    name = uuid.uuid4().hex
    yield name
    for process in running(name):
        os.kill(process, signal.SIGKILL)


@each_way
def test_code_gets_its_input_and_a_folder_that_is_removed(isolation, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    code = (
        "import os, sys; open('made', 'w'); print(sys.stdin.read(), os.getcwd(), "
        "sorted(os.listdir())); sys.exit(3)"
    )
    outcome = run(code, stdin="hello", isolation=isolation)
    assert (outcome.fault, outcome.output) == (
        "exited with status 3",
        "hello /scratch ['code.py', 'made']\n",
    )
    assert not list(tmp_path.iterdir())


@each_way
def test_only_named_variables_are_passed_on(isolation, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    monkeypatch.setenv("WANTED", "passed-on")
    output = run("import os; print(os.environ)", isolation=isolation, env="WANTED").output
    assert "passed-on" in output and "made-up-key" not in output


@each_way
@pytest.mark.parametrize(
    ("ending", "settings", "fault"),
    [
        ("", {}, ""),
        ("while True: pass", {"seconds": 1}, "ran for more than 1 s"),
        ("while True: print('x' * 999)", {"output_mb": 0.1}, "printed more than 0.1 MB"),
        ("hog = [bytearray(2**24) for _ in range(32)]", {"memory_mb": 100}, "exited with status 1"),
        ("open('big', 'wb').write(bytes(2**21))", {"file_mb": 1}, "exited with status 1"),
        ("os.abort()", {}, "was ended by a signal (Aborted)"),
    ],
)
def test_each_ending_leaves_no_process(isolation, ending, settings, fault, marker):
    assert run(SPAWN + ending, marker, isolation=isolation, **settings).fault == fault
    assert not running(marker)


@each_way
def test_cancelling_leaves_no_process(isolation, marker):
    async def cancel():
        task = asyncio.create_task(start(SPAWN + "time.sleep(300)", marker, isolation=isolation))
        await asyncio.to_thread(until, lambda: len(running(marker)) >= 3)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not running(marker)

    asyncio.run(cancel())


@each_way
def test_killing_beatblind_leaves_no_process(isolation, marker, tmp_path):
    script = (
        "import asyncio, sys; from evaluators.scoring.sandbox.process import "
        "Sandbox, SandboxConfig\n"
        f"sandbox = Sandbox(SandboxConfig(seconds=300, isolation={isolation!r}), '')\n"
        f"files = {{'code.py': {SPAWN + 'time.sleep(300)'!r}}}\n"
        f"asyncio.run(sandbox.run([sys.executable, '-S', 'code.py', {marker!r}], files))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], env={**os.environ, "TMPDIR": str(tmp_path)}
    ) as parent:
        try:
            until(lambda: len(running(marker)) >= 3)
        finally:
            parent.kill()
    until(lambda: not running(marker))


def test_no_more_runs_at_once_than_cores():
    code = "import time; start = time.time(); time.sleep(0.1); print(start, time.time())"

    async def crowd():
        return await asyncio.gather(*(start(code) for _ in range(2 * CORES + 1)))

    spans = [tuple(map(float, outcome.output.split())) for outcome in asyncio.run(crowd())]
    assert max(sum(begin <= moment < end for begin, end in spans) for moment, _ in spans) <= CORES


@needs_bubblewrap
def test_bubblewrap_hides_files_and_the_network_but_shows_what_is_listed(tmp_path):
    secret, shown = tmp_path / "answers.csv", tmp_path / "library.txt"
    secret.write_text("key")
    shown.write_text("shown")
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = (
            "import os, socket\n"
            f"print(os.path.exists({str(secret)!r}), os.access({str(shown)!r}, os.W_OK), "
            f"open({str(shown)!r}).read())\n"
            f"print(socket.socket().connect_ex({server.getsockname()!r}) == 0)"
        )
        assert run(code, isolation="none").output.split() == ["True", "True", "shown", "True"]
        assert run(code, readable=str(shown)).output.split() == ["False", "False", "shown", "False"]


@each_way
def test_a_program_that_cannot_start_is_an_error_and_no_score(isolation):
    sandbox = Sandbox(SandboxConfig(isolation=isolation), "check.sandbox")
    with pytest.raises(BeatblindError, match=r"could not be started.*check\.sandbox\.readable"):
        asyncio.run(sandbox.run(["./script"], {"script": "#!/no/such/interpreter\n"}))

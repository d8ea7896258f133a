"""By default, code reaches none of the user's files or listeners, with or without bubblewrap."""

import asyncio
import os
import select
import shutil
import socket
import stat
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators.scoring.sandbox import bubblewrap, landlock
from evaluators.scoring.sandbox.process import Sandbox, SandboxConfig
from tests.support.command import beatblind
from tests.support.planted import overrides, planted, serving

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="nothing else can confine code")


def spoil_bubblewrap(how, folder, monkeypatch):
    folder.mkdir()
    if how == "broken":
        (folder / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1\n")
        (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(bubblewrap, "why_unusable", bubblewrap.why_unusable.__wrapped__)


@pytest.fixture(params=["working", "missing", "broken"])
def any_machine(request, tmp_path, monkeypatch):
    if request.param != "working":
        spoil_bubblewrap(request.param, tmp_path / "programs", monkeypatch)
    try:
        Sandbox(SandboxConfig(), "check.sandbox")
    except InputError as error:
        pytest.skip(str(error))


def run(code, **settings):
    sandbox = Sandbox(SandboxConfig(seconds=120, **settings), "check.sandbox")
    return asyncio.run(sandbox.run([sys.executable, "-S", "code.py"], {"code.py": code}))


def that_work(statements, **settings):
    """Those of the statements that raise no OSError in the sandbox."""
    code = f"""
import os, socket
for statement in {statements!r}:
    try:
        exec(statement)
        print(statement)
    except OSError:
        pass
"""
    outcome = run(code, **settings)
    assert not outcome.fault, outcome.output
    return outcome.output.splitlines()


@pytest.mark.usefixtures("any_machine")
def test_the_users_files_can_be_neither_read_nor_harmed(tmp_path):
    secret, shown = tmp_path / ".env", tmp_path / "library.txt"
    secret.write_text("made-up-key")
    secret.chmod(0o600)
    shown.write_text("shown")
    allowed = f"open({str(shown)!r}).read()"
    statements = [
        allowed,
        f"open({str(shown)!r}, 'a')",
        *(
            statement.format(repr(str(secret)))
            for statement in (
                "open({}).read()",
                "os.symlink({}, 'link'); open('link').read()",
                "os.link({}, 'copy')",
                "os.truncate({}, 0)",
                "os.chmod({}, 0)",
                "os.chmod({}, 0o777)",
                "os.rename({}, 'moved')",
                "os.remove({})",
            )
        ),
    ]
    assert that_work(statements, readable=str(shown)) == [allowed]
    assert (secret.read_text(), stat.S_IMODE(secret.stat().st_mode)) == ("made-up-key", 0o600)


@pytest.mark.usefixtures("any_machine")
def test_a_key_in_another_process_cannot_be_read():
    waiting = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, env={"KEY": "made-up"}) as holder:
        statements = [f"open('/proc/{holder.pid}/environ').read()"]
        assert that_work(statements, isolation="none") == statements
        assert that_work(statements) == []


@pytest.mark.usefixtures("any_machine")
def test_no_listener_is_reached(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sockets")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(str(folder / "stream"), family=socket.AF_UNIX) as named,
        socket.create_server(f"\0{uuid.uuid4().hex}", family=socket.AF_UNIX) as abstract,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        udp.bind(("127.0.0.1", 0))
        datagrams.bind(str(folder / "datagrams"))
        listeners = [tcp, udp, named, abstract, datagrams]
        calls = [
            "socket.socket().connect({!r})",
            "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {!r})",
            "socket.socket(socket.AF_UNIX).connect({!r})",
            "socket.socket(socket.AF_UNIX).connect({!r})",
            "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {!r})",
        ]
        statements = [
            call.format(listener.getsockname())
            for call, listener in zip(calls, listeners, strict=True)
        ]
        that_work(statements)
        assert select.select(listeners, [], [], 0)[0] == []
        that_work(statements, isolation="none")
        assert select.select(listeners, [], [], 0)[0] == listeners


@pytest.mark.usefixtures("any_machine")
def test_ordinary_code_still_works():
    statements = [
        "import asyncio; asyncio.run(asyncio.sleep(0))",
        "import tempfile; tempfile.TemporaryFile().write(b'x')",
        "os.makedirs('a/b'); open('a/b/c', 'w').close(); os.rename('a/b/c', 'd')",
        "import shutil; shutil.copy('d', 'e'); os.chmod('e', 0o755); shutil.rmtree('a')",
        "import subprocess; subprocess.run(['/bin/sh', '-c', 'echo x >/dev/null'], check=True)",
        "import mimetypes; mimetypes.init()",
        "open('/dev/stdin').read()",
        "import sqlite3; sqlite3.connect('a.db').execute('create table t (x)')",
    ]
    assert that_work(statements) == statements


@pytest.mark.usefixtures("any_machine")
@pytest.mark.parametrize("project", [".", "src/app"])
def test_a_project_inside_pythons_own_folder_is_hidden(project, tmp_path, monkeypatch):
    prefix = tmp_path / "prefix"
    for file in (prefix / project / ".env", prefix / "lib" / "module.py"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("")
    monkeypatch.chdir(prefix / project)
    monkeypatch.setattr(sys, "executable", os.path.realpath(sys.executable))
    monkeypatch.setattr(sys, "prefix", str(prefix))
    reads = [f"open({str(path)!r})" for path in (prefix / "lib/module.py", Path.cwd() / ".env")]
    assert that_work(reads) == reads[:1]


@pytest.mark.parametrize(
    "grader",
    [
        ("check=tests", "check.tests=tests.py"),
        ("judge=tests", "judge.tests=tests.py"),
        ("check=command", f"check.command={shutil.which('true')}"),
    ],
)
def test_where_nothing_can_confine_it_the_run_stops_before_any_call(grader, tmp_path, monkeypatch):
    spoil_bubblewrap("broken", tmp_path / "programs", monkeypatch)
    monkeypatch.setattr("landlockpy.abi_version", lambda: 2)
    monkeypatch.setattr(landlock, "why_unusable", landlock.why_unusable.__wrapped__)
    Path("tests.py").write_text("assert f()")
    endpoint, remedy = planted(), f"{grader[0].partition('=')[0]}.sandbox.isolation=none"
    with serving(endpoint) as url:
        arguments = [word for word in overrides(endpoint, url) if word != "judge=numeric"]
        done = beatblind("optimize", *arguments, *grader)
        assert (done.returncode, endpoint.calls.total()) == (2, 0)
        assert all(part in done.stderr for part in (remedy, "no namespaces", "Linux 6.2"))
        assert beatblind("optimize", *arguments, *grader, remedy, "dry_run=true").returncode == 0


def test_a_broken_bubblewrap_that_is_demanded_is_an_error(tmp_path, monkeypatch):
    spoil_bubblewrap("broken", tmp_path / "programs", monkeypatch)
    with pytest.raises(InputError, match=r"check\.sandbox\.isolation.*no namespaces"):
        run("", isolation="bubblewrap")

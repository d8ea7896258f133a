"""Confinement that needs no privileges: Landlock guards files, and a seccomp filter the network.

Both are built here, and the supervisor puts them in force.
"""

from __future__ import annotations

import errno
import socket
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from evaluators.scoring.sandbox import visible

if TYPE_CHECKING or sys.platform == "linux":
    import landlockpy
    import seccompy
    from landlockpy import AccessFS, Ruleset, Scope
    from seccompy import ArgCmp, CmpOp

LEAST_ABI = 3  # under earlier ones, code can empty any file with truncate()
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# Not the rest of /proc, which shows other processes' arguments.
_ABOUT_THE_MACHINE = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu")

# Landlock's own rules for TCP, UDP and Unix sockets each need a later kernel, so none is opened.
_NETWORK_CALLS = ("socket", "io_uring_setup")
_KEYRING_CALLS = ("add_key", "keyctl", "request_key")
_ATTRIBUTE_CALLS = (
    *("setxattr", "lsetxattr", "fsetxattr", "setxattrat"),
    *("removexattr", "lremovexattr", "fremovexattr", "removexattrat"),
)
_MODE_ARGUMENT = {"chmod": 1, "fchmod": 1, "fchmodat": 2, "fchmodat2": 2}
_SOCKET_TYPE_BITS = 0xF
_X32_BIT = 0x40000000  # x86-64 may offer each call under a second number


@cache
def why_unusable() -> str:
    """Empty if it works."""
    if sys.platform != "linux":
        return "it needs Linux"
    try:
        if landlockpy.abi_version() < LEAST_ABI:
            return "it needs Linux 6.2 or later, with Landlock turned on"
        if not seccompy.supported():
            return "the kernel has no seccomp filters"
        system_call_filter()
    except (OSError, seccompy.UnsupportedError) as error:
        return str(error)
    return ""


@contextmanager
def ruleset(scratch: Path, readable: Iterable[Path]) -> Iterator[int]:
    """The descriptor of rules under which code can write only in `scratch`."""
    read_file = AccessFS.READ_FILE | AccessFS.EXECUTE
    paths = [*_without_project(), *readable, *map(Path, _ABOUT_THE_MACHINE)]
    with Ruleset(scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:
        for path in paths:
            with suppress(FileNotFoundError, PermissionError):
                rules.allow_path(
                    path, read_file | AccessFS.READ_DIR if path.is_dir() else read_file
                )
        for device in _DEVICES:
            with suppress(FileNotFoundError):
                rules.allow_path(device, AccessFS.READ_FILE | AccessFS.WRITE_FILE)
        rules.allow_path(scratch, rules.handled_fs & ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK))
        yield rules.fileno()


@cache
def system_call_filter() -> bytes:
    """A compiled seccomp program that refuses what Landlock does not cover."""
    rules = seccompy.Filter()

    def refuse(name: str, *conditions: ArgCmp) -> None:
        number = seccompy.syscall_nr(name)
        for alias in (number, number | _X32_BIT):
            rules.errno(alias, errno.EPERM, args=conditions)

    for name in (*_NETWORK_CALLS, *_KEYRING_CALLS):
        refuse(name)
    # asyncio needs a pair of stream sockets. One for datagrams could send to any socket's path.
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        refuse("socketpair", ArgCmp(1, CmpOp.MASKED_EQ, kind, _SOCKET_TYPE_BITS))
    for name in filter(_exists, _ATTRIBUTE_CALLS):
        refuse(name)
    # A filter cannot see a path, and compilers need chmod. So only harmful modes are refused.
    for name in filter(_exists, _MODE_ARGUMENT):
        mode = _MODE_ARGUMENT[name]
        refuse(name, ArgCmp(mode, CmpOp.MASKED_EQ, 0, stat.S_IRUSR))
        for bit in (stat.S_ISUID, stat.S_ISGID, stat.S_IWOTH):
            refuse(name, ArgCmp(mode, CmpOp.MASKED_EQ, bit, bit))
    return rules.program


def _exists(system_call: str) -> bool:
    """ARM has no `chmod`, for example."""
    try:
        seccompy.syscall_nr(system_call)
    except ValueError:
        return False
    return True


def _without_project() -> list[Path]:
    """Landlock cannot hide a part of a folder, so one that holds the project is shown in pieces."""
    project = visible.hidden_project()
    if project is None:
        return visible.shared()
    paths = visible.inside_project()
    for root in map(Path.resolve, visible.shared()):
        if not project.is_relative_to(root):
            paths.append(root)
            continue
        for step in (project, *project.parents):
            if step == root:
                break
            with suppress(PermissionError):
                paths += [
                    path for path in step.parent.iterdir() if path != step and not path.is_symlink()
                ]
    return paths

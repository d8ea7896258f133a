"""Runs one command under limits, and ends every process that it started. It is a script, and imports no package.

Arguments: two file descriptors, the limits on memory and on a file in bytes, then the command. The first descriptor
is the command's input. The second gets `started`, then `failed <cause>` or `exit <status>`, a line for each.
The command is ended when standard input closes, which also happens if beatblind itself is killed.
"""

import _thread
import os
import resource
import sys

SIGKILL = 9  # the signal module takes longer to import than all the rest
SIGPIPE, SIGXFSZ = 13, 25
PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    source, report, memory, file_size = map(int, sys.argv[1:5])
    os.set_inheritable(report, False)
    _adopt_orphans()
    os.write(report, b"started\n")
    child = os.fork()
    if not child:
        _become(sys.argv[5:], source, report, memory, file_size)
    _thread.start_new_thread(_kill_at_end_of_input, (child,))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        _kill_orphans()
        os.write(report, b"exit %d\n" % status)
    finally:
        os.killpg(0, SIGKILL)  # all that can be done where orphans cannot be adopted


def _become(command: list[str], source: int, report: int, memory: int, file_size: int) -> None:
    import _signal  # type: ignore[import-not-found]

    try:
        os.dup2(source, 0)
        os.close(source)
        for ignored_by_python in (SIGPIPE, SIGXFSZ):
            _signal.signal(ignored_by_python, _signal.SIG_DFL)
        limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: file_size}
        # Not the address space, of which runtimes such as Node reserve far more than they use.
        limits |= {resource.RLIMIT_DATA: memory} if sys.platform == "linux" else {}
        for kind, wanted in limits.items():
            ceiling = resource.getrlimit(kind)[1]
            limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
            resource.setrlimit(kind, (limit, limit))
        os.execv(command[0], command)
    except (OSError, ValueError) as error:
        os.write(report, f"failed {error}\n".encode(errors="replace"))
    finally:
        os._exit(127)


def _adopt_orphans() -> None:
    """A process that leaves its session then still becomes a child of this one, when its parent ends."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _kill_at_end_of_input(child: int) -> None:
    os.read(0, 1)
    _kill(child)


def _kill_orphans() -> None:
    """Each generation that is killed hands over the next."""
    while True:
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        orphans = [int(name) for name in os.listdir("/proc") if _is_child(name)]  # noqa: PTH208
        for orphan in orphans:
            _kill(orphan)
        for orphan in orphans:
            os.waitpid(orphan, 0)


def _is_child(name: str) -> bool:
    try:
        with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123 - pathlib is slow to import
            return name.isdigit() and int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid()
    except (OSError, IndexError):
        return False


def _kill(process: int) -> None:
    try:  # noqa: SIM105
        os.kill(process, SIGKILL)
    except ProcessLookupError:
        pass


if __name__ == "__main__":
    main()

"""Runs one command under limits, and ends every process that it started.

It is a script, and imports no package. Its arguments are:

- the descriptor of the command's input;
- a descriptor that gets `started`, then `failed <cause>` or `exit <status>`, a line for each;
- the limits on memory and on a file, in bytes;
- `<descriptor of a Landlock ruleset>:<seccomp program in hex>`, or an empty string;
- the command.

The command is ended when standard input closes, which also happens if beatblind itself is killed.
"""

import _thread
import os
import resource
import sys

SIGKILL = 9  # the signal module takes longer to import than all the rest
SIGPIPE = 13
SIGXFSZ = 25
PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
SECCOMP_MODE_FILTER = 2
BPF_INSTRUCTION_BYTES = 8
LANDLOCK_RESTRICT_SELF = 446
CAPABILITY_VERSION_3 = 0x20080522


def main() -> None:
    source, report, memory, file_size = map(int, sys.argv[1:5])
    os.set_inheritable(report, False)
    _adopt_orphans()
    os.write(report, b"started\n")
    child = os.fork()
    if not child:
        _become(sys.argv[6:], source, report, memory, file_size, confinement=sys.argv[5])
    _thread.start_new_thread(_kill_at_end_of_input, (child,))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        _kill_orphans()
        os.write(report, b"exit %d\n" % status)
    finally:
        os.killpg(0, SIGKILL)  # all that can be done where orphans cannot be adopted


def _become(
    command: list[str], source: int, report: int, memory: int, file_size: int, *, confinement: str
) -> None:
    import _signal  # type: ignore[import-not-found]

    try:
        os.dup2(source, 0)
        os.close(source)
        for ignored_by_python in (SIGPIPE, SIGXFSZ):
            _signal.signal(ignored_by_python, _signal.SIG_DFL)
        if confinement:
            _confine(confinement)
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


def _confine(confinement: str) -> None:
    """Puts the rules in force for this process and all that it starts, for good."""
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)

    def call(name: str, *arguments: object) -> None:
        words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
        if getattr(libc, name)(*words):
            raise OSError(f"{name} could not confine it ({os.strerror(ctypes.get_errno())})")

    class Program(ctypes.Structure):
        _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))

    ruleset, _, compiled = confinement.partition(":")
    instructions = bytes.fromhex(compiled)
    program = Program(len(instructions) // BPF_INSTRUCTION_BYTES, instructions)
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    # In a container the user is often root, who must lose every capability.
    call("capset", (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)())
    call("syscall", LANDLOCK_RESTRICT_SELF, int(ruleset), 0)
    call("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.byref(program), 0, 0)
    os.close(int(ruleset))


def _adopt_orphans() -> None:
    """Become the parent of orphaned descendants, even of those that left their session."""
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

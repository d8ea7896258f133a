"""What a command can see under bubblewrap: the system's programs, this Python, and a scratch folder."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

WORK = "/scratch"
_SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/opt",
    "/nix/store",
    "/var/cache/fontconfig",
)
# The rest of /etc may hold secrets.
_SETTINGS = ("alternatives", "fonts", "group", "java-*", "ld.so.*", "localtime", "passwd")


def wrap(work: Path, temporary: Path, readable: Iterable[Path]) -> list[str]:
    """The words that go before a command. It gets no network, and sees no other process."""
    words = [
        shutil.which("bwrap") or "bwrap",
        "--unshare-all",
        "--die-with-parent",
        "--new-session",
    ]
    words += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    for source, target in ((work, WORK), (temporary, "/tmp"), (temporary, "/dev/shm")):
        words += ["--bind", str(source), target]
    words += _read_only(
        [*map(Path, _SYSTEM), *(path for name in _SETTINGS for path in Path("/etc").glob(name))]
    )
    if _is_in_system(Path.cwd()):
        words += [
            "--tmpfs",
            str(Path.cwd()),
        ]  # a project in /usr/src/app holds its data and keys there
    words += _read_only([*_python(), *readable])
    return [*words, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORK, "--"]


def shows(path: Path, readable: Iterable[Path]) -> bool:
    """Whether an absolute path can be read from inside."""
    is_masked = _is_in_system(Path.cwd()) and path.is_relative_to(Path.cwd())
    return any(map(path.is_relative_to, [*_python(), *readable, *(() if is_masked else _SYSTEM)]))


@cache
def why_unusable() -> str:
    """Empty if it works. It is often installed where it cannot: in a container, or with user namespaces off."""
    if not shutil.which("bwrap"):
        return "bwrap is not on PATH"
    with tempfile.TemporaryDirectory() as folder:
        command = [*wrap(Path(folder), Path(folder), ()), sys.executable, "-I", "-S", "-c", ""]
        trial = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env={}, check=False
        )
    return (
        (trial.stderr.decode(errors="replace").strip() or "bwrap fails") if trial.returncode else ""
    )


def _is_in_system(path: Path) -> bool:
    return any(Path(folder) in path.parents for folder in _SYSTEM)


def _python() -> list[Path]:
    """A virtual environment's interpreter is a link, perhaps through a linked folder."""
    prefixes = [Path(sys.prefix), Path(sys.base_prefix), Path(sys.base_prefix).resolve()]
    if (
        Path(sys.executable).is_symlink()
        and (target := Path(sys.executable).readlink()).is_absolute()
    ):
        prefixes += [target.parent.parent] if target.parent.parent.resolve() in prefixes else []
    return prefixes


def _read_only(paths: Iterable[Path]) -> list[str]:
    return [
        word for path in dict.fromkeys(paths) for word in ("--ro-bind-try", str(path), str(path))
    ]

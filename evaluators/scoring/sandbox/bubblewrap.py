"""Confinement by bubblewrap, which gives a command its own files, network and processes."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from evaluators.scoring.sandbox import visible

WORK = "/scratch"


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
    words += _read_only(visible.shared())
    if project := visible.hidden_project():
        words += ["--tmpfs", str(project)]
    words += _read_only([*visible.inside_project(), *readable])
    return [*words, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORK, "--"]


@cache
def why_unusable() -> str:
    """Empty if it works. It often cannot in a container, or with user namespaces off."""
    if not shutil.which("bwrap"):
        return "bwrap is not on PATH"
    with tempfile.TemporaryDirectory() as folder:
        command = [*wrap(Path(folder), Path(folder), ()), sys.executable, "-I", "-S", "-c", ""]
        try:
            trial = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, env={}, check=False
            )
        except OSError as error:
            return str(error)
    if not trial.returncode:
        return ""
    return trial.stderr.decode(errors="replace").strip() or "bwrap fails"


def _read_only(paths: Iterable[Path]) -> list[str]:
    return [
        word for path in dict.fromkeys(paths) for word in ("--ro-bind-try", str(path), str(path))
    ]

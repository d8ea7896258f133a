"""Running `beatblind` in the working directory."""

import contextlib
import io
import signal
import subprocess
import sys
from pathlib import Path

from optimize.cli.main import main

BEATBLIND = Path(sys.executable).with_name("beatblind")


def installed(*arguments, **options):
    """The installed command, in a process of its own."""
    return subprocess.run(
        [BEATBLIND, *arguments], capture_output=True, text=True, timeout=900, **options
    )


def beatblind(*arguments):
    """The same command in this process, which spares each test the seconds that its
    imports take.
    """
    out, err, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main(arguments)
    finally:
        signal.signal(signal.SIGTERM, handler)
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())

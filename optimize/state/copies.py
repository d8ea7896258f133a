"""A journal as bytes, to pass between a sweep's driver and a worker with no shared disk."""

from pathlib import Path
from typing import get_args

from directives.stored import write_whole
from evaluators.models.accounts import CallEvent
from optimize.state.journal import FILE, decode

_CALL_LINES = tuple(b'{"%b"' % kind.__name__.encode() for kind in get_args(CallEvent))


def copy_of(out: Path) -> bytes:
    """The whole lines of the journal in `out`, if there is one."""
    content = (out / FILE).read_bytes() if (out / FILE).is_file() else b""
    return content[: content.rfind(b"\n") + 1]


def bring_up_to(out: Path, copy: bytes) -> None:
    """A journal in `out` that has gone further than `copy` is kept."""
    if not copy_of(out).startswith(copy):
        write_whole(out / FILE, copy.decode())


def calls_in(copy: bytes) -> list[CallEvent]:
    events = (decode(line) for line in copy.split(b"\n") if line.startswith(_CALL_LINES))
    return [event for event in events if isinstance(event, CallEvent)]


def keep_only_calls(out: Path) -> None:
    """Begin the journal again, with its spend still on the books."""
    header, *lines = copy_of(out).split(b"\n")
    kept = [header, *(line for line in lines if line.startswith(_CALL_LINES)), b""]
    write_whole(out / FILE, b"\n".join(kept).decode())

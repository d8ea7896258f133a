"""`beatblind label OUT FILE`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from optimize.auditing.view import Audit
from optimize.cli.main import NOT_PROMOTED
from optimize.label_job import hand_in
from optimize.runner import Output
from optimize.state.events import PASSED
from optimize.state.journal import read_record
from optimize.views.terminal.console import console


def label(arguments: Sequence[str]) -> int:
    given, to = _parser().parse_args(arguments), console()
    outcome = hand_in(given.out, given.file, Output(to, progress=None), final=given.final)
    if isinstance(outcome, Audit):
        return 0 if outcome.passed else NOT_PROMOTED
    record = read_record(outcome.out)
    assert record.opened
    is_required = record.opened.config["gate"]["require"]
    return NOT_PROMOTED if is_required and outcome.verdict not in PASSED else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "beatblind label",
        description="Hand in your answers to a run that awaits labels, and get its verdict. "
        "No model is called. Run it in the folder where the run was started.",
        epilog="Exit status: as that of the run's own command, so 3 if it had gate.require=true "
        "and no text has passed.",
    )
    parser.add_argument("out", type=Path, metavar="OUT", help="the run's folder")
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="the file that labels.html saved, or labels.csv"
    )
    parser.add_argument(
        "--final",
        action="store_true",
        help="decide on an unfinished sheet, by the rows before its first gap. It cannot be undone",
    )
    return parser

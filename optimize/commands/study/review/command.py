"""`beatblind study review export|import|settle`."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from optimize.commands.study.folder import finished_outputs
from optimize.commands.study.review.figures import PASS_MARK, Agreement, by_condition, with_grader
from optimize.commands.study.review.key import SETTLER
from optimize.commands.study.review.rounds import Review, open_review
from optimize.views.sheets.files import page_beside, write_sheet
from optimize.views.terminal.console import console, say, table
from optimize.views.text import interval, printable

COMMAND = "beatblind study review"


def review(arguments: Sequence[str]) -> int:
    given, to = _parser().parse_args(arguments or ["--help"]), console()
    with open_review(finished_outputs(given.study), given.study) as opened:
        if given.step == "export":
            _export(to, opened)
        elif given.step == "import":
            opened.add_first(given.sheets)
        else:
            opened.settle(given.sheet)
        _go_on(to, opened, shlex.quote(str(given.study)))
    return 0


def _parser() -> argparse.ArgumentParser:
    about = "Have one or two people grade a study's outputs blind. It never changes the outcome."
    parser = argparse.ArgumentParser(COMMAND, description=about)
    steps = parser.add_subparsers(dest="step", required=True, metavar="STEP")
    made = {}
    for step, summary in (
        ("export", "write a shuffled page and sheet for a reviewer, and another for a second"),
        ("import", "store their grades, report agreement, and write a sheet of disagreements"),
        ("settle", "store any settled grades, and report each arm's reviewed score"),
    ):
        made[step] = steps.add_parser(step, help=summary, description=summary)
        made[step].add_argument("study", type=Path, metavar="STUDY_FOLDER")
    made["import"].add_argument(
        "sheets", nargs="+", type=Path, metavar="SHEET", help="one or both, as CSV or .xlsx"
    )
    made["settle"].add_argument(
        "sheet",
        nargs="?",
        type=Path,
        metavar="SHEET",
        help="default: STUDY_FOLDER/review/sheets/settle.csv",
    )
    return parser


def _export(to: Console, review: Review) -> None:
    review.write_key()
    outputs = sum(len(item.outputs) for item in review.items)
    shared = " Outputs with the same text at one task share a row." * (outputs > len(review.items))
    say(
        to, f"{outputs:,} outputs make {len(review.items):,} rows on each reviewer's sheet.{shared}"
    )
    for reviewer in review.awaited:
        _write_sheet(to, review, reviewer)
    if review.awaited:
        secret = f"{review.key_file} names the arms"
        say(to, f"Send each reviewer one page or sheet and nothing else: {secret}.")
        say(to, "A grade is pass or fail, or a number from 0 to 1. One reviewer is enough.")


def _write_sheet(to: Console, review: Review, sheet: str) -> None:
    path = review.sheet_file(sheet)
    remark = write_sheet(review.sheet(sheet), path)
    say(to, f"{remark} The page is {page_beside(path)}, and the sheet {path}.".strip())


def _go_on(to: Console, review: Review, study: str) -> None:
    """Says where the review stands, and writes what its next step needs."""
    if review.awaited:
        for reviewer in review.reviewers:
            say(to, f"The {len(review.items):,} grades of reviewer {reviewer} are stored.")
            say(to, f"To end the review with these alone: {COMMAND} settle {study}")
        sheet = shlex.quote(str(review.sheet_file(review.awaited[0])))
        say(to, f"Next: {COMMAND} import {study} {sheet}")
        return
    if between_reviewers := review.agreement():
        say(to, f"The reviewers' first judgments agree on {_agreement(between_reviewers)}.")
    if review.is_settled:
        review.write_result()
        _show_result(to, review)
        return
    _write_sheet(to, review, SETTLER)
    say(
        to,
        f'Disagreements to settle: {len(review.disputed):,}. Fill in "grade" there. '
        "The arms stay hidden till then.",
    )
    say(to, f"Next: {COMMAND} settle {study}")


def _show_result(to: Console, review: Review) -> None:
    grades = review.grades()
    if len(review.reviewers) == 1:
        say(to, "One reviewer graded, so there is no figure of agreement between reviewers.\n")
    else:
        say(to, f"Disagreements settled: {len(review.disputed):,}.\n")
    lifts = table(
        "Condition", "families", "directive", "baseline", "lift", "95% interval", "grader's lift"
    )
    for name, figures in by_condition(grades).items():
        scores = (
            f"{figures.directive:.3f}",
            f"{figures.baseline:.3f}",
            f"{figures.lift:+.3f}",
            interval(figures.ci),
        )
        lifts.add_row(
            printable(name), f"{figures.families:,}", *scores, f"{figures.grader_lift:+.3f}"
        )
    to.print(lifts)
    graders = with_grader(grades)
    overall = _agreement(graders.pop("all").agreement)
    say(
        to,
        f"\nWith {PASS_MARK} or more as a pass, the frozen grader agrees with the "
        f"review on {overall}.",
    )
    errors = table("Arm", "outputs", "only the grader passed", "only the review passed")
    for arm, grader in graders.items():
        errors.add_row(
            arm, *(f"{n:,}" for n in (grader.agreement.n, grader.false_passes, grader.false_fails))
        )
    to.print(errors)
    say(to, f"\nThe study's outcome stands as it was. All figures: {review.result_file}")


def _agreement(figures: Agreement) -> str:
    kappa = (
        "undefined, as all grades are the same" if figures.kappa is None else f"{figures.kappa:.2f}"
    )
    return (
        f"{figures.agreed:,} of {figures.n:,} ({figures.agreed / figures.n:.1%}); "
        f"Cohen's kappa is {kappa}"
    )

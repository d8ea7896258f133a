"""Running a frozen study with its views."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from directives.stored import write_json
from evaluators.models.accounts import Amount
from evaluators.tasks.splits import Splits
from optimize.commands.study.design import Design
from optimize.commands.study.folder import spent_on_other_looks
from optimize.commands.study.manifest import Manifest, question
from optimize.commands.study.run import Study
from optimize.commands.study.tracking import StudyTracker
from optimize.commands.study.view import FILE, FORMAT, show_findings, study_figures
from optimize.execute import open_run
from optimize.job.resume import begin_as
from optimize.state.events import Event, Plan
from optimize.state.findings import Findings
from optimize.state.record import Record
from optimize.views.terminal.console import console, say
from optimize.views.terminal.progress import progress_lines
from optimize.views.viewing import harmless, tracking


def run_study(folder: Path, manifests: Sequence[Manifest], design: Design, plan: Plan) -> Findings:
    """However it ends, it shows and writes what it has."""
    manifest = manifests[-1]
    selection = manifest.selection(design)
    tested = replace(design.first, splits=Splits(selection.pilot, [], selection.tasks))
    start = partial(begin_as, question(manifest.frozen), tested, plan=plan)
    with open_run(manifest.run_folder(folder), start) as (journal, cache):
        record, before = journal.record, spent_on_other_looks(folder, manifest)
        study = Study(design, manifest, journal, cache, before)

        def keep(event: Event) -> None:
            if isinstance(event, Findings):
                write_figures(folder, manifests, event, record, before)

        journal.listeners += [keep, progress_lines(console(stderr=True), "study", record, plan)]
        try:
            with tracking(journal, StudyTracker) as tracker:
                findings = asyncio.run(study.run())
        finally:
            write_figures(folder, manifests, study.findings, record, before)
            with harmless("The summary"):
                show_findings(to := console(), study.findings, record, before)
                say(to, f"All figures: {folder / FILE}    Runs: beatblind ui")
        if tracker:
            with harmless("MLflow"):
                tracker.finish_study(manifest, findings, folder)
        return findings


def write_figures(
    folder: Path, manifests: Sequence[Manifest], findings: Findings, record: Record, before: Amount
) -> None:
    with harmless(f"Writing {folder / FILE}"):
        write_json(
            folder / FILE, study_figures(manifests, findings, record, before), version=FORMAT
        )

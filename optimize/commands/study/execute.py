"""Running a frozen study with its views."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from evaluators.blocking import wait_for
from evaluators.tasks.splits import Splits
from optimize.commands.study.design import Design
from optimize.commands.study.folder import spent_on_other_looks
from optimize.commands.study.manifest import Manifest, question
from optimize.commands.study.run import Study
from optimize.commands.study.tracking import StudyTracker
from optimize.commands.study.view import FILE, FORMAT, show_findings, study_figures
from optimize.execute import open_run
from optimize.job.resume import begin_as
from optimize.runner import Ending, Figures, Output
from optimize.state.events import Event, Plan
from optimize.state.findings import Findings
from optimize.state.record import Record


def run_study(
    folder: Path, manifests: Sequence[Manifest], design: Design, plan: Plan, output: Output
) -> Ending[Findings]:
    """However it ends, it shows and writes what it has."""
    manifest = manifests[-1]
    selection = manifest.selection(design)
    tested = replace(design.first, splits=Splits(selection.pilot, [], selection.tasks))
    start = partial(begin_as, question(manifest.frozen), tested, plan=plan)
    with open_run(manifest.run_folder(folder), start) as (journal, cache):
        record, before = journal.record, spent_on_other_looks(folder, manifest)
        study = Study(design, manifest, journal, cache, before)

        def so_far() -> Ending[Findings]:
            return Ending(
                study.findings,
                figures=figures_of(folder, manifests, study.findings, record),
                show=lambda to: show_findings(to, study.findings, record, before),
            )

        def keep(event: Event) -> None:
            if isinstance(event, Findings):
                figures_of(folder, manifests, event, record).write()

        journal.listeners.append(keep)
        try:
            with output.following(journal, "study", plan, StudyTracker) as tracker:
                findings = wait_for(study.run())
        except BaseException:
            output.end(so_far())
            raise
    log = partial(tracker.finish_study, manifest, findings, folder) if tracker else None
    return replace(so_far(), log=log)


def figures_of(
    folder: Path, manifests: Sequence[Manifest], findings: Findings, record: Record
) -> Figures:
    before = spent_on_other_looks(folder, manifests[-1])
    return Figures(folder / FILE, study_figures(manifests, findings, record, before), FORMAT)

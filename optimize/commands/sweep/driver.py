"""Drives a sweep: plans the jobs, runs them with the test sealed, and gates each winner once."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from directives.errors import InputError
from directives.store import Store
from optimize.cli.overrides import validate_section
from optimize.commands.sweep.jobs import (
    Job,
    Shares,
    SweepConfig,
    make_job,
    make_jobs,
    settle_shares,
    whole_plan,
)
from optimize.commands.sweep.launching import Launcher, run_jobs
from optimize.commands.sweep.questions import Question, pose_questions
from optimize.commands.sweep.ranking import (
    Entry,
    choose_trial,
    choose_winner,
    control_setting,
    fair_lifts,
    rivals_of,
)
from optimize.commands.sweep.teaching import require_one_teacher, teach_once, teacher_folder
from optimize.commands.sweep.view import Answer
from optimize.commands.sweep.winner import SWEEP, begin_gate, gate_winner, holds, winner_of
from optimize.execute import open_run
from optimize.job.config import Config
from optimize.job.experiment import Experiment
from optimize.job.prepare import prepare
from optimize.job.resume import require_same_run
from optimize.runner import Output
from optimize.state.copies import keep_only_calls
from optimize.state.events import Plan
from optimize.state.journal import FILE, open_journal, record_in
from optimize.state.ledger import Ledger
from optimize.state.record import Record
from optimize.views.terminal.console import say
from optimize.views.terminal.progress import show_plan
from optimize.views.viewing import viewing

if TYPE_CHECKING:
    from optimize.commands.sweep.tune import Space, TuneConfig


@dataclass(frozen=True)
class PlannedQuestion:
    question: Question
    shares: Shares
    plan: Plan
    jobs: Sequence[Job]


@dataclass(frozen=True)
class PlannedSweep:
    root: Path
    questions: Sequence[PlannedQuestion]


@dataclass(frozen=True)
class PlannedTuning:
    """A tuning study, ready to run.

    The jobs of `corners` are the extremes of the space, which only the plan needs.
    """

    root: Path
    corners: PlannedQuestion
    config: TuneConfig
    space: Space
    untuned: Experiment


@dataclass(frozen=True)
class Driver:
    config: SweepConfig
    launcher: Launcher

    def plan_sweep(self, configs: Mapping[str, Config], to: Console) -> PlannedSweep:
        root, questions = pose_questions(configs)
        if len(questions) > 1 and record_in(root).started:
            raise InputError(
                f"{root} holds a run of one question, and this sweep asks several. Choose another "
                "out=."
            )
        return PlannedSweep(root, [_plan_question(question, to) for question in questions])

    def sweep(self, sweep: PlannedSweep, output: Output) -> list[Answer]:
        with _claimed([planned.question for planned in sweep.questions]):
            jobs = [
                (job, planned.question.experiments[job.label])
                for planned in sweep.questions
                for job in (_share_out(planned.question) if _teach(planned) else planned).jobs
            ]
            ended = {entry.label: entry for entry in run_jobs(self.launcher, jobs)}
        answers = []
        for planned in sweep.questions:
            entries = [ended[label] for label in planned.question.experiments]
            best = choose_winner(entries, self.config.max_cost)
            answers.append(self._answer(planned, entries, best, output, lifts={}))
        return answers

    def plan_tuning(
        self, given: Mapping[str, Any], section: Mapping[str, Any], to: Console
    ) -> PlannedTuning:
        from optimize.commands.sweep import tune  # late, because importing Optuna takes a second

        config = validate_section(tune.TuneConfig, "tune", section)
        space = tune.make_space(given, config)
        untuned = prepare(space.config({}))
        root, (question,) = pose_questions(
            space.corners(), untuned.identity, str(space.distributions)
        )
        require_one_teacher(question)
        baseline = question.pose(untuned)
        settings = {
            control_setting(experiment) for experiment in (baseline, *question.experiments.values())
        }
        shares = _shares(question, config.trials, pools=3 if len(settings) > 1 else 1)
        corners = asyncio.run(make_jobs(question, shares))
        # Every trial has the same held-out tasks: as many as the dearest can finish in its first
        # rung.
        firsts = [job.capped(tune.rung_calls(job, 1, config.rungs)).experiment for job in corners]
        heldout = min(
            asyncio.run(make_job(question, shares, "", first)).plan.sizes["heldout"]
            for first in firsts
        )
        heldout = max(heldout, shares.fewest_heldout)
        plan = whole_plan(shares, [job.on_heldout(heldout) for job in corners], config.trials)
        trials = f"{config.trials} trials over {', '.join(space.distributions)}"
        planned = PlannedQuestion(question, shares, plan, corners)
        _show_plan(to, planned, trials)
        return PlannedTuning(root, planned, config, space, untuned)

    def tune(self, tuning: PlannedTuning, output: Output) -> list[Answer]:
        from optimize.commands.sweep.tune import Tuner

        planned = tuning.corners
        max_cost = self.config.max_cost
        question = planned.question
        shares = planned.shares
        posed: dict[str, Experiment] = {}

        def job_of(label: str, config: Config) -> Job:
            posed[label] = question.pose(prepare(config))
            job = asyncio.run(make_job(question, shares, label, posed[label]))
            return job.on_heldout(planned.plan.sizes["heldout"])

        def launch(jobs: Sequence[Job]) -> list[Entry]:
            return run_jobs(self.launcher, [(job, posed[job.label]) for job in jobs])

        with _claimed([question]):
            if _teach(planned):
                shares = _shares(question, tuning.config.trials, shares.pools)
            tuner = Tuner(tuning.config, tuning.space, tuning.untuned, max_cost, tuning.root)
            entries = tuner.run(job_of, launch)
        best = choose_trial(entries, max_cost)
        untuned = question.pose(tuning.untuned)
        lifts = fair_lifts(entries)
        return [self._answer(planned, entries, best, output, lifts=lifts, untuned=untuned)]

    def _answer(
        self,
        planned: PlannedQuestion,
        entries: Sequence[Entry],
        best: Entry | None,
        output: Output,
        *,
        lifts: Mapping[str, float | None],
        untuned: Experiment | None = None,
    ) -> Answer:
        """Gate the `best` job, or the one that has had this question's look."""
        question = planned.question
        plan = planned.plan
        before = record_in(question.out)
        if before.look:
            winner = next((entry for entry in entries if entry.label == winner_of(before)), None)
        else:
            winner = best
        if winner is None:
            return Answer(question, entries, lifts, self.config.max_cost)
        if before.started and not holds(before, winner):
            keep_only_calls(question.out)
        with open_run(question.out, lambda journal: begin_gate(journal, winner, entries, plan)) as (
            journal,
            cache,
        ):
            if best and not holds(journal.record, best):
                journal.note(
                    f"The job {best.label} would now win, but this sweep has had its look. "
                    "With another out= it gets a second look, which has a higher bar."
                )
            say(output.to, f"\nThe winner for {question.name} is {winner.label}.", "bold")
            rivals = rivals_of(winner, entries, untuned)
            with viewing(
                journal,
                question.out,
                output.progress,
                summary=output.to,
                examples=winner.experiment.examples,
            ):
                asyncio.run(gate_winner(journal, winner, rivals, self.config.max_cost, cache))
        return Answer(question, entries, lifts, self.config.max_cost, winner, journal.record)


def _plan_question(question: Question, to: Console) -> PlannedQuestion:
    require_one_teacher(question)
    planned = _share_out(question)
    count = len(planned.jobs)
    _show_plan(to, planned, f"a sweep of {count} job{'s' * (count > 1)}")
    return planned


def _teach(planned: PlannedQuestion) -> bool:
    """Let the teacher work. Return whether it did, since the shares must then be settled again."""
    question = planned.question
    heldout = planned.plan.sizes["heldout"]
    records = (record_in(journal.parent) for journal in _journals_of_jobs(question))
    held = sum((record.accounts.committed for record in records), planned.shares.held)
    return asyncio.run(teach_once(question, planned.jobs, heldout, held))


def _journals_of_jobs(question: Question) -> list[Path]:
    journals = question.out.glob(f"*/{FILE}")
    return [journal for journal in journals if journal.parent != teacher_folder(question.out)]


def _share_out(question: Question) -> PlannedQuestion:
    settings = {control_setting(experiment) for experiment in question.experiments.values()}
    folders = [question.folder(label) for label in question.experiments]
    shares = _shares(question, len(folders), pools=min(2, len(settings)), folders=folders)
    jobs = asyncio.run(make_jobs(question, shares))
    for job in jobs:
        require_same_run(job.experiment, record_in(job.experiment.out))
    root = record_in(question.out)
    if root.look and winner_of(root) not in question.experiments:
        raise InputError(
            f"{question.out} has gated the job {winner_of(root)}. Keep that job, or choose "
            "another out=."
        )
    return PlannedQuestion(question, shares, whole_plan(shares, jobs, len(jobs)), jobs)


def _show_plan(to: Console, planned: PlannedQuestion, what: str) -> None:
    question = planned.question
    models = dict.fromkeys(experiment.worker_name for experiment in question.experiments.values())
    heading = f"{question.name}: {what}, on {' and '.join(models)}. Only the winner is gated."
    show_plan(to, heading, planned.plan)
    caps = [
        f"budget.{unit}={cap:{'.3g' if unit == 'usd' else 'd'}}"
        for unit, cap in planned.shares.share.model_dump().items()
        if cap
    ]
    if caps:
        say(to, f"With the gate's share set aside, each job has {' and '.join(caps)}.")


def _shares(
    question: Question, jobs: int, pools: int, folders: Sequence[Path] | None = None
) -> Shares:
    """Settle the question's shares from what its journals hold.

    Without `folders`, any job found in the question's folder is one of its `jobs`.
    """
    root = record_in(question.out)
    if root.started and root.started.identity["job"] != SWEEP:
        raise InputError(f"{question.out} holds a single run, not a sweep. Choose another out=.")
    records = []
    gone = record_in(teacher_folder(question.out)).accounts.committed
    for journal in _journals_of_jobs(question):
        record = record_in(journal.parent)
        if folders is None or journal.parent in folders:
            records.append(record)
        else:
            gone += record.accounts.committed
    records += [Record() for _ in range(jobs - len(records))]
    return asyncio.run(settle_shares(question, root, records, gone, pools))


@contextmanager
def _claimed(questions: Sequence[Question]) -> Iterator[None]:
    """Keep other drivers out, and record the tasks that the jobs are about to use."""
    with ExitStack() as stack:
        for question in questions:
            stack.enter_context(open_journal(question.out))
        for question in questions:
            Ledger(Store(), question.name).record_use(question.used)
        yield

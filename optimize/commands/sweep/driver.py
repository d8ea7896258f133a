"""The driver of a sweep: plan every job, run them with the test sealed, then gate each question's winner, once."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from directives.errors import InputError
from directives.store import Store
from evaluators.models.accounts import NOTHING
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
from optimize.commands.sweep.tracking import nest_jobs
from optimize.commands.sweep.view import Answer, show_answers, write_answers
from optimize.commands.sweep.winner import SWEEP, begin_gate, gate_winner, holds, winner_of
from optimize.execute import open_run
from optimize.job.config import Config
from optimize.job.experiment import Experiment, prepare
from optimize.job.resume import require_same_run
from optimize.state.copies import keep_only_calls
from optimize.state.events import Plan
from optimize.state.journal import FILE, open_journal, record_in
from optimize.state.ledger import Ledger
from optimize.state.record import Record
from optimize.views.result import result_of
from optimize.views.terminal.console import say
from optimize.views.terminal.progress import show_plan
from optimize.views.terminal.summary import show_summary
from optimize.views.viewing import harmless, viewing


@dataclass(frozen=True)
class Driver:
    """`to` gets the plans and the results, and `progress` what comes between. A dry run returns no answers."""

    config: SweepConfig
    launcher: Launcher
    to: Console
    progress: Console

    def sweep(self, configs: Mapping[str, Config]) -> list[Answer]:
        root, questions = pose_questions(configs)
        if len(questions) > 1 and record_in(root).started:
            raise InputError(
                f"{root} holds a run of one question, and this sweep asks several. Choose another out=."
            )
        planned = [self._plan_sweep(question) for question in questions]
        if next(iter(configs.values())).dry_run:
            return []
        with _claimed(questions):
            pairs = [
                (job, one.experiments[job.label])
                for one, (jobs, _) in zip(questions, planned, strict=True)
                for job in jobs
            ]
            ended = {entry.label: entry for entry in run_jobs(self.launcher, pairs)}
        answers = []
        for question, (_, plan) in zip(questions, planned, strict=True):
            entries = [ended[label] for label in question.experiments]
            best = choose_winner(entries, self.config.max_cost)
            answers.append(self._answer(question, plan, entries, best, {}))
        return self._close(root, answers)

    def tune(self, given: Mapping[str, Any], section: Mapping[str, Any]) -> list[Answer]:
        from optimize.commands.sweep import tune  # late, because importing Optuna takes a second

        config = validate_section(tune.TuneConfig, "tune", section)
        space = tune.make_space(given, config)
        untuned = prepare(space.config({}))
        root, (question,) = pose_questions(
            space.corners(), untuned.identity, str(space.distributions)
        )
        baseline = question.pose(untuned)
        settings = {control_setting(one) for one in (baseline, *question.experiments.values())}
        shares = _shares(question, config.trials, pools=3 if len(settings) > 1 else 1)
        corners = asyncio.run(make_jobs(question, shares))
        # Every trial has the same held-out tasks: as many as the dearest can finish in its first rung.
        firsts = [job.capped(tune.rung_calls(job, 1, config.rungs)).experiment for job in corners]
        heldout = min(
            asyncio.run(make_job(question, shares, "", one)).plan.sizes["heldout"] for one in firsts
        )
        heldout = max(heldout, shares.fewest_heldout)
        plan = whole_plan(shares, [job.on_heldout(heldout) for job in corners], config.trials)
        self._show_plan(
            question, f"{config.trials} trials over {', '.join(space.distributions)}", plan, shares
        )
        if untuned.config.dry_run:
            return []
        posed: dict[str, Experiment] = {}

        def job_of(label: str, own: Config) -> Job:
            posed[label] = question.pose(prepare(own))
            return asyncio.run(make_job(question, shares, label, posed[label])).on_heldout(heldout)

        with _claimed([question]):
            tuner = tune.Tuner(config, space, untuned, self.config.max_cost, root)
            entries = tuner.run(
                job_of,
                lambda jobs: run_jobs(self.launcher, [(job, posed[job.label]) for job in jobs]),
            )
        lifts = fair_lifts(entries)
        best = choose_trial(entries, self.config.max_cost)
        return self._close(root, [self._answer(question, plan, entries, best, lifts, baseline)])

    def _plan_sweep(self, question: Question) -> tuple[list[Job], Plan]:
        settings = {control_setting(one) for one in question.experiments.values()}
        folders = [question.folder(label) for label in question.experiments]
        shares = _shares(question, len(folders), pools=min(2, len(settings)), folders=folders)
        jobs = asyncio.run(make_jobs(question, shares))
        for job in jobs:
            require_same_run(job.experiment, record_in(job.experiment.out))
        root = record_in(question.out)
        if root.look and winner_of(root) not in question.experiments:
            raise InputError(
                f"{question.out} has gated the job {winner_of(root)}. Keep that job, or choose another out=."
            )
        plan = whole_plan(shares, jobs, len(jobs))
        self._show_plan(
            question, f"a sweep of {len(jobs)} job{'s' * (len(jobs) > 1)}", plan, shares
        )
        return jobs, plan

    def _show_plan(self, question: Question, what: str, plan: Plan, shares: Shares) -> None:
        model = " and ".join(
            dict.fromkeys(one.worker_name for one in question.experiments.values())
        )
        show_plan(self.to, f"{question.name}: {what}, on {model}. Only the winner is gated.", plan)
        if caps := [
            f"budget.{unit}={cap:{'.3g' if unit == 'usd' else 'd'}}"
            for unit, cap in shares.share.model_dump().items()
            if cap
        ]:
            say(self.to, f"With the gate's share set aside, each job has {' and '.join(caps)}.")

    def _answer(
        self,
        question: Question,
        plan: Plan,
        entries: Sequence[Entry],
        best: Entry | None,
        lifts: Mapping[str, float | None],
        untuned: Experiment | None = None,
    ) -> Answer:
        before = record_in(question.out)
        winner = (
            next((one for one in entries if one.label == winner_of(before)), None)
            if before.look
            else best
        )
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
            say(self.to, f"\nThe winner for {question.name} is {winner.label}.", "bold")
            rivals = rivals_of(winner, entries, untuned)
            with viewing(journal, question.out, self.progress):
                asyncio.run(gate_winner(journal, winner, rivals, self.config.max_cost, cache))
        answer = Answer(question, entries, lifts, self.config.max_cost, winner, journal.record)
        with harmless("The summary"):
            show_summary(self.to, journal.record, result_of(journal.record, question.out))
        return answer

    def _close(self, root: Path, answers: list[Answer]) -> list[Answer]:
        with harmless(f"Writing the results in {root}"):
            write_answers(root, answers)
        for answer in answers:
            with harmless("MLflow"):
                nest_jobs(answer)
        with harmless("The table of jobs"):
            show_answers(self.to, answers)
        return answers


def _shares(
    question: Question, jobs: int, pools: int, folders: Sequence[Path] | None = None
) -> Shares:
    """Without `folders`, any job found in the question's folder is one of its `jobs`."""
    root = record_in(question.out)
    if root.started and root.started.identity["job"] != SWEEP:
        raise InputError(f"{question.out} holds a single run, not a sweep. Choose another out=.")
    records, gone = [], NOTHING
    for journal in question.out.glob(f"*/{FILE}"):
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

"""`out/report.html`: one page from a run's own folder, with no script and no network."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from directives.stored import write_whole
from evaluators.tasks.task import Example
from evaluators.workers.trace import trim
from optimize.state.record import Record
from optimize.views import text
from optimize.views.account import Account, account_of, heldout_scoreboard
from optimize.views.candidates import described, is_partial, ranked_candidates, sampled_rollouts
from optimize.views.classes import by_change, mistakes
from optimize.views.costs import cost_of
from optimize.views.pairings import heldout_pairing, look_pairing
from optimize.views.quoted_rows import QuotedRow, read_rows, write_rows
from optimize.views.report import charts
from optimize.views.report.cards import cards_of, change_cells
from optimize.views.report.cost_chart import CostChart, chart_of, chart_of_jobs, with_candidates
from optimize.views.report.duels import MOST_QUOTED, Duels, duels_of
from optimize.views.report.edits import edits
from optimize.views.result import spend_figures
from optimize.views.sweep_files import jobs_in, tested_in, with_sweep_verdict

FILE = "report.html"
MOST_LIFTS = 8


def write_report(record: Record, out: Path, examples: Sequence[Example] = ()) -> Path:
    """Without `examples`, it quotes the rows that an earlier call stored in `out`."""
    joined = with_sweep_verdict(record, out)
    account = account_of(joined, tested_in(record, out))
    duels = duels_of(joined, account)
    if examples:
        write_rows(out, examples, _tasks_to_quote(joined, duels))
    page = _render(
        joined, account, duels, jobs_in(out), read_rows(out), won_sweep=joined is not record
    )
    write_whole(out / FILE, page)
    return out / FILE


def render(record: Record) -> str:
    """The page from the journal alone."""
    account = account_of(record)
    return _render(record, account, duels_of(record, account), jobs=(), rows={})


def _tasks_to_quote(record: Record, duels: Duels | None) -> set[str]:
    """A test task stays sealed until its look has ended."""
    assert record.started
    tasks = {rollout.task for _, rollout in sampled_rollouts(record)}
    if duels:
        tasks |= duels.quoted_tasks
    if record.look is None or record.look_is_open:
        tasks -= set(record.started.splits["test"])
    return tasks


def _render(
    record: Record,
    account: Account,
    duels: Duels | None,
    jobs: Sequence[Mapping[str, Any]],
    rows: Mapping[str, QuotedRow],
    *,
    won_sweep: bool = False,
) -> str:
    assert record.started and record.opened
    candidates = ranked_candidates(record)
    standings = record.searched.standings if record.searched else {}
    leading = [
        candidate["id"]
        for candidate in candidates
        if candidate["id"] in standings and not is_partial(candidate)
    ]
    ancestry = set(_ancestry(record, account.candidate.id)) if account.candidate else set()
    parents = {name: candidate.parents for name, candidate in record.candidates.items()}
    template = _environment().get_template(FILE)
    page = template.render(
        record=record,
        account=account,
        board=account.scoreboard,
        cards=cards_of(account),
        change=edits(account.in_use.texts, account.best.texts),
        margin=_margin(record),
        cost_charts=_cost_charts(record, account, jobs),
        duels=duels,
        rows=rows,
        most_quoted=MOST_QUOTED,
        jobs=jobs,
        won_sweep=won_sweep,
        candidates=[_shown(record, candidate) for candidate in candidates],
        leading={name: standings[name].heldout for name in leading[:MOST_LIFTS]},
        places=charts.tree(parents, ancestry),
        ancestry=ancestry,
        notes=[*record.opened.plan.notes, *record.notes],
        spend=spend_figures(record),
    )
    return text.printable(page)


def _margin(record: Record) -> float | None:
    """The loss that is allowed, if the claim is that the text is as good."""
    assert record.opened
    if record.look:
        return record.look.margin
    gate = record.opened.config["gate"]
    return gate["margin"] if gate.get("goal") == "cheaper" else None


def _cost_charts(
    record: Record, account: Account, jobs: Sequence[Mapping[str, Any]]
) -> dict[str, CostChart]:
    """By title."""
    if not (account.candidate and account.scoreboard):
        return {}
    name = account.candidate.id
    margin = _margin(record)
    found = {}
    if account.split == "test" and account.scoreboard.has_scores:
        found["Test tasks"] = chart_of(name, account.scoreboard, look_pairing(record), margin)
    board, _ = heldout_scoreboard(record)
    if board:
        chart = chart_of(name, board, heldout_pairing(record), margin)
        found["Every candidate, on held-out tasks"] = with_candidates(chart, record)
    of_jobs = chart_of_jobs(jobs)
    if of_jobs:
        found["Every job, on held-out tasks"] = of_jobs
    return found


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("optimize.views.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    figures = (text.percent, text.points, text.span, text.spend_line, change_cells, cost_of)
    helpers = (charts.axis, edits, by_change, mistakes, trim)
    environment.globals |= {function.__name__: function for function in (*figures, *helpers)}
    environment.filters["percent"] = text.percent
    return environment


def _shown(record: Record, candidate: dict[str, Any]) -> dict[str, Any]:
    assert record.started
    parents = candidate["parents"]
    before = record.candidates[parents[0]].texts if parents else record.started.base.texts
    about = {"about": described(candidate), "partial": is_partial(candidate)}
    return {"cost": {}, **candidate, **about, "edits": edits(before, candidate["texts"])}


def _ancestry(record: Record, name: str) -> Iterator[str]:
    wanted = {name}
    for candidate in reversed(record.candidates.values()):
        if candidate.id in wanted:
            wanted.update(candidate.parents)
            yield candidate.id

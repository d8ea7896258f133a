"""Handing in a person's answers, which ends a look or an audit with no model call."""

from pathlib import Path

from directives.errors import InputError
from directives.store import Store
from optimize.auditing.ending import end_audit
from optimize.auditing.view import Audit
from optimize.job.labelled import end_look
from optimize.runner import Output
from optimize.state.journal import Journal, open_journal, read_record, record_in
from optimize.state.labels import is_answer, store_answers, stored_answers
from optimize.state.ledger import Ledger
from optimize.state.record import Record
from optimize.state.withheld import is_stand_in
from optimize.views.labels import FILE, sheet_of
from optimize.views.result import Result, result_of
from optimize.views.sheets.files import page_beside
from optimize.views.sheets.reading import Filled, read_filled
from optimize.views.sweep_files import tested_in
from optimize.views.sweep_verdict import spread_verdict
from optimize.views.terminal.console import say
from optimize.views.viewing import viewing


def hand_in(out: Path, file: Path, output: Output, *, final: bool) -> Result | Audit:
    """Store the answers in `file`, decide if they are all there or `final`, and redo the views."""
    out = _waiting_folder(out)
    with open_journal(out) as journal:
        record = journal.record
        assert record.started and record.look and record.ballot
        ledger = Ledger(Store(), record.look.finalist.name)
        _require_its_store(record, ledger, out)
        filled = read_filled(file, [sheet_of(record.ballot, record.look.finalist.name, out)])
        if record.decision and record.decision.final:
            return _after_the_end(journal, out, filled, ledger, output)
        _require_answers(record, filled, ledger, out, final=final)
        say(output.to, f"Read {len(filled.answers):,} answers from {file}.")
        if _is_audit(record):
            ending = end_audit(journal, out, filled.answers, final=final)
            output.end(ending)
            return ending.outcome
        with viewing(journal, out, progress=None, summary=output.to):
            end_look(journal, filled.answers, final=final)
        spread_verdict(record, out)
        return result_of(record, out)


def _waiting_folder(out: Path) -> Path:
    """`out`, or the sweep that tested its text."""
    waiting = [str(sheet.parent) for sheet in sorted(out.glob(f"*/{FILE}"))]
    if waiting and not record_in(out).started:
        raise InputError(f"{out} holds several runs. Name one: {', '.join(waiting)}.")
    out = tested_in(read_record(out), out)
    record = read_record(out)
    if record.look and record.ballot and record.ballot.look == record.look.id:
        return out
    if record.decision and record.decision.final:
        raise InputError(f"{out} asked for no labels. {record.decision.reason}")
    raise InputError(f"{out} has not asked for labels. Run its command again, to finish the run.")


def _is_audit(record: Record) -> bool:
    return bool(record.started and record.started.identity["job"] == "audit")


def _require_its_store(record: Record, ledger: Ledger, out: Path) -> None:
    """From another folder, the text would be promoted into a store that never saw its look."""
    assert record.look and record.ballot
    if _is_audit(record):
        version = record.ballot.provenance["version"]
        is_known = not version or version in ledger.store.versions(record.look.finalist.name)
    else:
        is_known = ledger.look(record.look.id) is not None
    if not is_known:
        raise InputError(
            f"{ledger.store.root} has no record of the run in {out}. Run this in the folder where "
            "that run was started, or set BEATBLIND_PROMOTED to its promoted folder."
        )


def _require_answers(
    record: Record, filled: Filled, ledger: Ledger, out: Path, *, final: bool
) -> None:
    known = stored_answers(ledger).keys() | filled.answers.keys()
    ids = [item.id for item in filled.sheet.items]
    if not (filled.answers or known >= set(ids) or (final and ids[0] in known)):
        raise InputError(
            f'{filled.path} holds no answer in its column "{filled.sheet.column}". If you answered '
            f"in {page_beside(out / FILE)}, press Save there, and name the file that the browser "
            "downloads."
        )


def _after_the_end(
    journal: Journal, out: Path, filled: Filled, ledger: Ledger, output: Output
) -> Result:
    """The verdict stands, since its figures have been seen. Further answers serve later looks."""
    known = stored_answers(ledger)
    for name, answer in filled.answers.items():
        if not is_answer(known.get(name, answer), answer):
            earlier = "another" if is_stand_in(known[name]) else f'"{known[name]:.40}"'
            raise InputError(
                f'{filled.places[name]}: the answer is "{answer:.40}", and {earlier} '
                f"decided the run in {out}. Its figures have been shown, so a new answer would "
                "not be blind. Nothing was changed."
            )
    ended = f"The run in {out} has ended, and its result stands."
    if _is_audit(journal.record):
        raise InputError(f"{ended} See summary.md there.")
    assert journal.record.ballot
    store_answers(ledger, filled.answers, journal.record.ballot)
    say(output.to, f"{ended} The answers are kept.")
    with viewing(journal, out, progress=None, summary=output.to):
        pass
    spread_verdict(journal.record, out)
    return result_of(journal.record, out)

import errno
import io
import json
from pathlib import Path

import pytest

from directives import BeatblindError, InputError
from optimize.state.events import Noted
from optimize.state.journal import Journal, open_journal, read_record
from optimize.views.result import details
from tests.support.planted import planted, simulate

OUT = Path("out")
FILE = OUT / "journal.jsonl"


def write(*notes):
    with open_journal(OUT) as journal:
        for note in notes:
            journal.emit(Noted(note))


def test_the_fold_of_the_file_is_the_run():
    with open_journal(OUT) as journal:
        result = simulate(
            planted(),
            journal=journal,
            seeds=[{"text": "PLAYBOOK RULE-0 RULE-1 RULE-2 RULE-3 RULE-4"}],
        )
    folded = read_record(OUT)
    assert result.gate
    assert (details(folded), folded.rollouts) == (result.details, journal.record.rollouts)
    header, *events = map(json.loads, FILE.read_text().splitlines())
    assert (header, list(events[-1])) == ({"format": 1}, ["Decided"])


def test_a_kill_at_any_byte_leaves_a_file_that_opens_and_goes_on():
    write("one", "two\nlines \u2028 é")
    whole = FILE.read_bytes()
    for size in range(len(whole)):
        FILE.write_bytes(whole[:size])
        write("next")
        assert read_record(OUT).notes == (
            ["one", "next"] if whole[:size].count(b"\n") == 2 else ["next"]
        )


def test_after_a_full_disk_nothing_follows_the_torn_line():
    class Filling(io.BytesIO):
        name, room = "journal.jsonl", 10

        def write(self, data):
            if not self.room:
                self.room = 1000  # space comes back
                raise OSError(errno.ENOSPC, "No space left on device")
            written, self.room = super().write(data[: self.room]), 0
            return written

    journal = Journal(file=(file := Filling()))
    for _ in range(2):
        with pytest.raises(BeatblindError, match=r"No space left on device\. Free some space"):
            journal.emit(Noted("a note that does not fit"))
    assert (len(file.getvalue()), journal.record.notes) == (10, [])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"format": 1}\n{"Noted":{"te\n{"Noted":{"text":"x"}}\n', "line 2, is damaged"),
        ('{"format": 2}\n', "Upgrade beatblind"),
        ('{"id": "T-1"}\n', "beatblind did not write it"),
    ],
)
def test_a_file_that_cannot_be_read_whole_is_refused_and_left_alone(content, words):
    OUT.mkdir()
    FILE.write_text(content)
    with pytest.raises(InputError, match=words):
        write("new")
    assert FILE.read_text() == content


def test_a_second_writer_is_refused():
    with open_journal(OUT), pytest.raises(InputError, match="Another process is working in out"):
        write("second")

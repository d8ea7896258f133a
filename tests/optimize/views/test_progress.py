"""The time that is said to be left, on a clock that goes one second for each call."""

import re
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from optimize.state.events import Look, Plan
from optimize.state.record import Record
from optimize.views.terminal.time_left import TimeLeft
from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.planted import EASY, overrides, planted, serving

SECONDS = {"s": 1, "min": 60, "h": 3600}
LINE = re.compile(r"^gate: ([\d,]+) calls.*about ([\d.]+) (\w+) left", re.MULTILINE)


@pytest.mark.parametrize("pattern", ["[0-9]", "[0-4]$"], ids=["passes at once", "often retried"])
def test_the_time_left_under_three_attempts_is_near_the_truth(monkeypatch, pattern):
    endpoint = planted(**EASY)
    clock = SimpleNamespace(monotonic=lambda: float(endpoint.calls.total()))
    monkeypatch.setattr("optimize.views.terminal.progress.time", clock)
    Path("new.md").write_text("PLAYBOOK: RULE-0")
    with serving(endpoint) as url, without_tracking():
        given = [word for word in overrides(endpoint, url, (0, 0, 120)) if "seeds" not in word]
        retries = ("k=3", "check=regex", f"check.pattern='{pattern}'", "concurrency=2")
        done = beatblind("gate", *given, *retries, "directive=new.md")
    assert "Verdict: promoted" in done.stdout, done.stderr
    total = endpoint.calls.total()
    ratios = [
        float(amount) * SECONDS[unit] / (total - calls)
        for spent, amount, unit in LINE.findall(done.stderr)
        if 0.25 * total < (calls := int(spent.replace(",", ""))) < 0.75 * total
    ]
    assert 0.5 < min(ratios) <= max(ratios) < 1.5


def test_the_time_that_a_rehearsal_took_is_not_the_pace_of_the_test():
    record = Record()
    time_left = TimeLeft(record, Mock(Plan, parts={}))
    assert time_left.words(0) == ""
    record.look = Mock(Look, purpose="test", tasks=range(31), rounds=((31, 1),))
    assert time_left.words(3600) == ""
    time_left.count([SimpleNamespace(trial=("a", 0), purpose="test")])
    assert time_left.words(3610) == "about 5 min left"

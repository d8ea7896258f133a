import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest

from directives.examples import WorkedExample, write_examples
from evaluators.measure.compare import compare
from optimize.gate.look import draft_look
from optimize.state.events import Decided, Searched
from optimize.state.journal import Journal, open_journal
from optimize.views.pairings import heldout_pairing, look_pairing
from optimize.views.report.charts import axis, tree
from optimize.views.report.edits import edits
from optimize.views.report.page import render
from tests.support.command import beatblind
from tests.support.planted import InProcess, planted, simulate

EASY = {"kinds": 2, "gain": 5, "insight": 0.9, "noise": 0, "forget": 0}
SMALL = {"split": (20, 16, 60), "search": {"max_calls": 200}}
MARKUP = "</pre></title><script>alert(1)</script><img src=x onerror=alert(1)> {{ 7*7 }}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.charts, self.text = set(), set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))
        self.charts += [value for name, value in attributes if name == "aria-label"]

    def handle_data(self, data):
        self.text += data


class WithMarkup(InProcess):
    async def send(self, request):
        reply = await super().send(request)
        return (
            replace(reply, text=f"{MARKUP}\u202e\n{reply.text}") if self.name == "worker" else reply
        )


def figures(comparison):
    """Rollouts come in another order, so sums may differ in their last digit."""
    controls = comparison.controls.values()
    return [
        figure
        for control in controls
        for figure in (
            control.k,
            control.score,
            control.cost_ratio,
            control.lift.mean,
            *control.lift.ci,
        )
    ]


def record_of(endpoint=None, **changes):
    journal = Journal()
    simulate(endpoint or planted(**EASY), journal=journal, **changes)
    return journal.record


def test_the_report_has_every_part_and_its_wins_and_losses_add_up_to_the_lift():
    record = record_of(**SMALL)
    page, comparison = Page(render(record)), record.decision.comparison
    assert record.decision.reason in page.text
    assert len(page.charts) == 5
    assert all(f"{name} " in page.text for name in record.candidates)
    assert f"+{record.candidates[record.searched.best].texts['system']}" in page.text
    won, lost, level = map(
        int, re.search(r"(\d+) won,\s+(\d+) lost, (\d+) level", page.text).groups()
    )
    assert won + lost + level == comparison.n
    assert won >= comparison.lift.mean * comparison.n - 1e-9 > 0


def test_the_page_opens_with_the_score_before_and_after_and_shows_coinciding_controls_once():
    record = record_of(
        split=(3, 3, 40), base={"text": "Route the ticket with care."}, directive={"text": "RULE-0"}
    )
    text, comparison = Page(render(record)).text, record.decision.comparison
    blind = comparison.controls["blind"]
    assert (
        f"{blind.score:.0%} → {comparison.score:.0%}" in text
        and f"{1 / blind.cost_ratio - 1:+.0%}" in text
    )
    assert (
        len(comparison.controls),
        text.count("it scores"),
        "costs too little to buy a retry" in text,
    ) == (3, 1, True)
    assert not re.search(
        r"blind\b|random@|vote@|alpha|@@", text.replace("beatblind", "").partition("Score on")[2]
    )


def test_retries_that_stop_short_of_the_cost_are_not_called_the_same_cost():
    long = {"text": "RULE-0" + " and more" * 80}
    text = Page(render(record_of(split=(3, 3, 24), gate={"max_attempts": 2}, directive=long))).text
    assert "at a lower cost" in text and "at the same cost" not in text and "too little" not in text


def test_a_cheaper_text_is_shown_beside_what_is_in_use_with_its_protected_groups():
    endpoint = planted(kinds=1, ease=0, gain=9)
    rows = [{**endpoint.world.task(number), "desk": "ab"[number % 2]} for number in range(170)]
    texts = {"base": {"text": "RULE-0" + " and more" * 20}, "directive": {"text": "RULE-0"}}
    gate = {"goal": "cheaper", "protect": "desk", "margin": 0.2}
    record = record_of(endpoint, data={"path": rows}, gate=gate, **texts)
    text, comparison = " ".join(Page(render(record)).text.split()), record.decision.comparison
    assert (
        f"from what is in use Cost{-comparison.saving.share:+.0%}" in text
        and "Is it as good?" in text
    )
    assert len(comparison.slices) == 2 and all(
        f"{name}{change.n} " in text for name, change in comparison.slices.items()
    )
    assert "Retries" not in text and "Not shown" not in text
    assert "dashed margin, a loss of 20 points" in text and 'class="margin dashed"' in render(
        record
    )


def test_examples_are_shown_as_a_table_of_what_was_added_kept_and_dropped():
    old, kept, new = (
        WorkedExample(f"{word} {MARKUP}", word.upper()) for word in ("old", "kept", "new")
    )
    before, after = write_examples([old, kept]), write_examples([kept, new])
    change = edits({"system": "a\nb", "examples": before}, {"system": "a\n--b", "examples": after})
    assert (change.lines, change.examples) == (
        {"system": [" a", "-b", "+--b"]},
        [(" ", kept), ("+", new), ("-", old)],
    )
    assert not edits({"examples": before}, {"examples": before, "system": ""})
    record = record_of(split=(3, 3, 24), surface="examples", directive={"text": after})
    page = Page(render(record))
    assert "2 worked examples" in page.text and f"new new {MARKUP} NEW" in " ".join(
        page.text.split()
    )
    assert "script" not in page.tags


def test_text_from_users_and_models_stays_text_and_the_page_fetches_nothing():
    endpoint = planted(**EASY)
    rows = [{**endpoint.world.task(number), "id": f"<b>{number}"} for number in range(170)]
    html = render(
        record_of(
            endpoint,
            backend=WithMarkup,
            data={"path": rows},
            directive={"text": f"RULE-0 RULE-1 {MARKUP}"},
        )
    )
    page = Page(html)
    assert page.text.count(MARKUP) > 2 and "<b>" in page.text and "\u202e" not in html
    assert not page.tags & {"script", "img", "b", "link", "iframe"}
    assert not page.attributes & {"src", "href", "onerror"}


@pytest.mark.parametrize(
    "changes",
    [
        {"k": 3},
        {"k": 2, "model": {"temperature": 0}},
        {"k": 2, "check": {"kind": "regex", "pattern": r"[0-4]$"}, "gate": {"repeats": 2}},
        {"k": 2, "current": {"text": "A"}, "gate": {"repeats": 2}},
        {"k": 3, "check": {"kind": "regex", "pattern": "."}},
    ],
    ids=["votes", "tagged retries", "early stops", "an incumbent", "all pass at once"],
)
def test_the_controls_rebuilt_from_a_journal_are_those_of_the_gate(changes, monkeypatch):
    given = {"split": (3, 3, 24), "directive": {"text": "RULE-0 RULE-1" + " and more" * 8}}
    in_rounds = record_of(**given, **{**changes, "name": "rounds", "gate": {}})
    assert in_rounds.decision.comparison.repeats > 1
    assert figures(compare(look_pairing(in_rounds))) == pytest.approx(
        figures(in_rounds.decision.comparison)
    )
    monkeypatch.setattr(
        "optimize.gate.look.draft_look",
        lambda *given, **named: replace(draft_look(*given, **named), rounds=()),
    )
    # A look of stored format 1 may have no rounds.
    record = record_of(**given, **{"gate": {"repeats": 1}, **changes})
    assert figures(compare(look_pairing(record))) == pytest.approx(
        figures(record.decision.comparison)
    )
    page = render(record)
    record.rollouts = dict(sorted(record.rollouts.items()))  # the order of the draws tells nothing
    assert figures(compare(look_pairing(record))) == pytest.approx(
        figures(record.decision.comparison)
    )
    without_served = replace(record.decision.comparison, served=None)
    record.decision = replace(record.decision, comparison=without_served)
    assert render(record) == page


def test_the_held_out_controls_are_those_of_the_search_or_are_not_shown():
    record = record_of(k=2, gate={"enabled": False})
    recorded = record.searched.standings[record.searched.best].heldout
    assert figures(compare(heldout_pairing(record))) == pytest.approx(figures(recorded))
    record.rollouts = {
        key: rollout
        for key, rollout in record.rollouts.items()
        if not rollout.task.endswith(("0", "2", "4"))
    }
    assert heldout_pairing(record) is None
    assert "against one attempt with your prompt" in render(record) and "attempt: " not in render(
        record
    )


def test_a_journal_cut_at_any_point_has_a_report():
    events, journal, cut = [], Journal(), Journal()
    journal.listeners.append(events.append)
    simulate(planted(**EASY), journal=journal, **SMALL)
    for number, event in enumerate(events):
        cut.emit(event)
        if cut.record.opened and (
            number < 4 or number in (100, 600) or isinstance(event, Searched | Decided)
        ):
            assert ("Unfinished." in render(cut.record)) == (not isinstance(event, Decided))


def test_the_command_needs_only_the_journal_and_leaves_a_live_run_alone():
    assert beatblind("report", "nowhere").returncode == 2
    with open_journal(Path("run1")) as journal:
        simulate(planted(**EASY), journal=journal, directive={"text": "RULE-0"})
        assert "still going" in beatblind("report", "run1").stdout
        assert not Path("run1/result.json").exists()
    assert beatblind("report", "run1", "--no-mlflow").returncode == 0
    assert Path("run1/report.html").read_text() == render(journal.record)
    assert Path("run1/result.json").exists() and not Path("mlruns").exists()


@pytest.mark.parametrize(
    "values", [[0, 0], [1, 1], [-0.013, 0.4], [0, 3e-6], [0, 98_765], [0.3, 0.3]]
)
def test_an_axis_holds_its_values_under_distinct_labels(values):
    made = axis(values, 0, 100)
    assert all(0 <= made(value) <= 100 for value in values)
    assert 2 <= len({label for _, label in made.ticks}) == len(made.ticks) <= 9


def test_no_two_candidates_share_a_place_and_each_is_right_of_its_parents():
    parents = {"a": (), "b": (), "c": ("a",), "d": ("a",), "e": ("c",), "f": ("b", "e")}
    places = tree(parents)
    assert len(set(places.values())) == len(parents)
    assert all(
        places[name][0] > places[parent][0]
        for name, its_parents in parents.items()
        for parent in its_parents
    )

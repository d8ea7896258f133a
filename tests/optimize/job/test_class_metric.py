"""`judge.metric` from the config to the verdict and its views."""

import re

import pytest

import directives
import optimize
from directives import InputError
from tests.optimize.job.test_chat_forms import experiment
from tests.support.format_samples import without_tracking
from tests.support.scripted import ScriptedServer, completion

ROWS = [
    {"prompt": f"Ticket {number}", "answer": "fraud" if number % 10 == 0 else "routine"}
    for number in range(400)
]
MACRO_F1 = {"kind": "label", "metric": "macro_f1"}
WARY = "Be wary."


def classifier(body):
    """The base never says fraud.

    `WARY` finds it all, and is as often right: it raises false alarms.
    """
    if body["model"] == "reflector":
        return f"```\n{WARY}\n```"
    ticket = re.search(r"Ticket (\d+)", body["messages"][-1]["content"])
    if not ticket:
        return "ok"
    is_alarmed = WARY in body["messages"][0]["content"] and int(ticket[1]) % 5 == 0
    return completion("fraud" if is_alarmed else "routine", usage=(100, 2))


def run(judge, **settings):
    with ScriptedServer(classifier) as server, without_tracking():
        return optimize.run(
            name="tickets",
            base={"text": "Label it."},
            data={"path": ROWS, "split": [40, 60, 300]},
            judge=judge,
            model={"base_url": server.url, "name": "worker"},
            reflector={"name": "reflector"},
            gate={"repeats": 1},
            quiet=True,
            **settings,
        )


def test_a_search_climbs_the_metric_and_the_views_name_it():
    result = run(MACRO_F1, seeds=[], search={"max_calls": 260})
    assert result.verdict == "promoted", result.reason
    assert result.details["headline"].startswith("Macro-F1 47% -> 8")
    assert "macro-F1" in result.reason
    assert result.details["gate"]["metric"] == "macro_f1"
    report = (result.out / "report.html").read_text()
    assert "Macro-F1 on 300 test tasks" in report
    assert directives.load("tickets").evidence["metric"] == "macro_f1"


def test_the_same_text_is_no_gain_in_accuracy():
    assert run("label", directive={"text": WARY}).verdict == "not_proven"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"judge": MACRO_F1, "gate": {"labels": 80}}, "gate.labels: judge.metric=macro_f1"),
        ({"judge": MACRO_F1, "gate": {"goal": "cheaper"}}, "cannot hold judge.metric=macro_f1"),
        ({"judge": {**MACRO_F1, "any_of": True}}, "one class for each task"),
        ({"judge": {"kind": "exact", "metric": "macro_f1"}}, "needs judge=label"),
        ({"judge": {"kind": "label", "metric": "f1"}}, "Choose from accuracy, macro_f1"),
    ],
)
def test_what_it_cannot_serve_is_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        experiment(ROWS, settings)

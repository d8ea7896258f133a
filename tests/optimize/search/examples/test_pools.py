"""Searches of `nearest`, `refine_examples` and both ways to retry, on simulated workers."""

import json
from pathlib import Path

import pytest
from rich.console import Console

import directives
import evaluators
from directives.compose import FAILED_BEFORE, text_of
from directives.errors import InputError
from directives.examples import WorkedExample, nearest_count, read_examples, write_examples
from optimize.search.examples.pooling import pruned
from optimize.state.journal import Journal
from optimize.views.report.edits import edits
from optimize.views.terminal.summary import show_summary
from tests.optimize.search.examples.test_examples import TEAMS, Imitator, rows, topic
from tests.support.planted import serving, simulate
from tests.support.planted_endpoint import Endpoint, World


def names_a_team(task, attempt):
    return attempt.output in TEAMS, "That is no team."


def run(endpoint, topics=24, calls=400, data=None, **changes):
    """The rows differ only in their numbers, and here that makes them no copies."""
    data = {"path": rows(topics), "near_copies": False, **(data or {})}
    settings = {"judge": "label", "data": data, "search": {"max_calls": calls}}
    base = {"text": "Route it. " * 20}
    return simulate(endpoint, split=(60, 30, 60), base=base, **settings | changes)


def retrying(endpoint, surface="refine_examples", **changes):
    return run(endpoint, topics=24, surface=surface, k=2, check=names_a_team, **changes)


def test_a_pool_is_promoted_and_production_sends_what_was_measured():
    endpoint = Imitator()
    result = run(endpoint, topics=24, surface="nearest")
    assert (result.verdict, endpoint.calls["reflector"]) == ("promoted", 0)
    directive = directives.load("router")
    assert len(read_examples(directive.texts["nearest"])) >= 54
    assert sum(directive.messages(row["prompt"]) in endpoint.asked for row in rows(24)) >= 90
    assert "may need no model" in " ".join(result.details["notes"])
    assert "A promotion stores them" in result.details["warnings"][-1]


def test_a_model_that_beats_the_lookup_is_not_called_needless():
    known = {f"x{number}": TEAMS[number % 3] for number in range(150)}
    result = run(Imitator(known), topics=150, surface="nearest", seeds=[pool_of(rows(150))])
    notes = " ".join(result.details["notes"])
    assert "With no model" in notes and "may need no model" not in notes


def pool_of(data):
    return {"text": write_examples((WorkedExample(*row.values()) for row in data), 3)}


@pytest.mark.parametrize("seeded", [False, True])
def test_no_task_is_sent_itself_its_family_or_a_row_outside_the_train_split(seeded):
    data = [row | {"id": str(at), "customer": at // 3} for at, row in enumerate(rows(50))]
    endpoint = Imitator()
    details = run(
        endpoint,
        surface="system+nearest",
        data={"path": data, "family": "customer"},
        seeds=[{"nearest": pool_of(rows(50))}] if seeded else [],
    ).details
    train = {data[int(task)]["prompt"] for task in details["splits"]["train"]}
    customers = {row["prompt"]: row["customer"] for row in data}
    shown = [
        (text_of(messages[-1]), text_of(turn))
        for messages in endpoint.asked
        for turn in messages[1:-1:2]
    ]
    assert any(task in train for task, _ in shown)
    assert all(example in train for _, example in shown)
    assert all(customers[task] != customers[example] for task, example in shown)


def test_the_search_tries_several_counts_and_keeps_to_the_most_allowed():
    details = run(
        Imitator(), topics=75, surface="nearest", search={"max_calls": 500, "max_examples": 6}
    ).details
    pools = filter(None, (found["texts"].get("nearest") for found in details["candidates"]))
    counts = {nearest_count("nearest", pool) for pool in pools}
    assert len(counts) >= 3 and max(counts) <= 6


def test_a_pool_that_may_not_grow_is_changed_in_another_way():
    seeds = [pool_of(rows(75))]
    search = {"max_calls": 300, "max_examples": 3}
    details = run(Imitator(), topics=75, surface="nearest", seeds=seeds, search=search).details
    children = [found for found in details["candidates"] if found["parents"] == ["c1"]]
    made = {
        (found["origin"], nearest_count("nearest", found["texts"]["nearest"])) for found in children
    }
    assert ("drop", 1) in made


def test_pruning_drops_a_row_whose_key_is_wrong_and_keeps_the_rest():
    good = [WorkedExample(f"topic x{at % 4} n{at}", TEAMS[at % 4 % 3]) for at in range(16)]
    wrong = WorkedExample("topic x0", "legal")
    assert pruned([*good, wrong], 2) == good


def test_examples_for_a_retry_are_sent_only_after_a_failed_check_here_and_in_production():
    endpoint = Imitator({f"x{number}": TEAMS[number % 3] for number in range(8)})
    result = retrying(endpoint)
    assert (result.verdict, endpoint.calls["reflector"]) == ("promoted", 0)
    with_examples = [messages for messages in endpoint.asked if len(messages) > 2]
    assert all(text_of(sent[-1]).startswith(FAILED_BEFORE) for sent in with_examples)
    assert all(int(topic(text_of(sent[-1]))[1:]) >= 8 for sent in with_examples)
    assert "No idea." not in json.dumps(with_examples)
    kinds = {
        bool(nearest_count("refine_examples", text))
        for found in result.details["candidates"]
        if (text := found["texts"].get("refine_examples"))
    }
    assert kinds == {True, False}

    measured, endpoint.asked = endpoint.asked, []
    with serving(endpoint) as url:
        answers = [
            evaluators.run("router", row["prompt"], model={"base_url": url}, check=names_a_team)
            for row in rows(24)[:24]
        ]
    assert [len(answer.shots) for answer in answers] == [1] * 8 + [2] * 16
    assert any(len(sent) > 2 and sent in measured for sent in endpoint.asked)


def test_examples_for_a_retry_also_serve_one_that_is_shown_its_attempt():
    endpoint = Imitator()
    texts = {"refine_examples": {"text": write_examples([WorkedExample("On topic x1", "billing")])}}
    retrying(endpoint, surface="refine", strategy="refine", texts=texts, seeds=None, calls=200)
    assert {len(messages) for messages in endpoint.asked} <= {1, 2, 6}
    assert any(text_of(sent[1]) == "On topic x1" for sent in endpoint.asked if len(sent) == 6)


def test_an_agent_gets_the_examples_and_the_feedback_of_a_restart():
    seen = []

    def agent(task, texts):
        seen.append(task.prompt)
        return "billing" if "# Worked examples" in task.prompt else "No idea."

    retrying(Imitator(), worker=agent, calls=150, gate={"enabled": False})
    retries = [prompt for prompt in seen if "# Worked examples" in prompt]
    assert retries and all("That is no team." in prompt for prompt in retries)
    assert not any("No idea." in prompt for prompt in seen)


def test_examples_for_a_retry_need_a_second_attempt():
    with pytest.raises(InputError, match="needs k of at least 2"):
        run(Imitator(), surface="refine_examples", k=1, check=names_a_team)
    with pytest.raises(InputError, match="Use strategy=restart"):
        retrying(Imitator(), strategy="sample")


def test_a_pool_in_a_file_can_be_gated_and_the_views_say_what_is_sent():
    pool_rows = [{"prompt": f"On topic x{at}", "answer": TEAMS[at % 3]} for at in range(24)]
    Path("pool.jsonl").write_text(pool_of(pool_rows)["text"].replace("\n", "\r\n"))
    journal, terminal = Journal(), Console(record=True, width=200)
    result = run(Imitator(), topics=24, surface="nearest", directive="pool.jsonl", journal=journal)
    show_summary(terminal, journal.record, result)
    change = edits({}, {"nearest": result.best.texts["nearest"]})
    assert result.verdict == "promoted" and not change.examples
    assert "holds 24 rows" in result.details["warnings"][-1]
    assert change.lines["nearest"] == ["+The 3 nearest of 24 stored rows are sent with each task."]
    assert change.lines["nearest"][0] in terminal.export_text()


class Parrot(Endpoint):
    """It repeats an attempt that it is shown. Afresh, it is right if its prompt has the hint."""

    def __init__(self):
        super().__init__(World(), 0.0, 0.0)
        self.reflections = []

    def _complete(self, request):
        answer, messages = super()._complete(request), request["messages"]
        said = "No idea."
        if request["model"] == "reflector":
            self.reflections.append(messages[-1]["content"])
            said = f"```\nHINT {len(self.reflections)}\n```"
        elif len(messages) == 2 and "HINT" in text_of(messages[0]):
            said = TEAMS[int(topic(text_of(messages[1]))[1:]) % 3]
        answer["choices"][0]["message"]["content"] = said
        return answer


def test_a_search_of_refine_finds_that_this_worker_must_not_see_its_attempt():
    endpoint = Parrot()
    result = retrying(endpoint, surface="refine", seeds=None, calls=700)
    assert (result.verdict, directives.load("router").strategy) == ("promoted", "restart")
    assert any("never sees its failed attempt" in request for request in endpoint.reflections)


class HalfMender(Parrot):
    """Shown its failed attempt, it mends half the topics, so that starter leads the other."""

    def _complete(self, request):
        answer, messages = super()._complete(request), request["messages"]
        if request["model"] != "reflector" and len(messages) > 2:
            number = int(topic(text_of(messages[1]))[1:])
            if number % 2:
                answer["choices"][0]["message"]["content"] = TEAMS[number % 3]
        return answer


@pytest.mark.parametrize("seed", range(3))
def test_each_way_of_retrying_gets_children_before_scores_decide(seed):
    journal = Journal()
    settings = {"surface": "refine", "seeds": None, "gate": {"enabled": False}}
    retrying(HalfMender(), calls=300, seed=seed, concurrency=1, journal=journal, **settings)
    children = [proposal for proposal in journal.record.candidates.values() if proposal.parents]
    assert {child.strategy for child in children[:2]} == {None, "restart"}


def test_a_strategy_that_is_given_is_the_only_one_tried_and_resumes_no_other_run():
    journal = Journal()
    retrying(Parrot(), surface="refine", seeds=None, strategy="refine", journal=journal)
    assert not any(found.strategy for found in journal.record.candidates.values())
    both = Journal()
    retrying(Parrot(), surface="refine", seeds=None, journal=both, gate={"enabled": False})
    with pytest.raises(InputError, match="tried both ways"):
        retrying(Parrot(), surface="refine", seeds=None, strategy="refine", journal=both)

"""Pools beside near copies, other files, chats, a teacher and a version in use."""

import random

import pytest

import directives
from directives.compose import text_of
from directives.errors import InputError
from directives.examples import WorkedExample, read_examples, write_examples
from optimize.search.objective.cost_edits import sent_length
from optimize.state.journal import Journal
from tests.optimize.search.examples.test_examples import TEAMS, Imitator, topic
from tests.support.planted import simulate

EACH_ITS_OWN = 10_000  # topics: only a copy of a task can then teach its answer


def ticket(number, topics=20, filed=1):
    """The same `number`, `filed` again, is a near copy."""
    rng = random.Random(number)
    words = " ".join("".join(rng.choices("abcdefghij", k=6)) for _ in range(5))
    prompt = f"Ticket #{filed}{number:04}: my {words} is on topic x{number % topics}"
    return {"prompt": prompt, "answer": TEAMS[number % topics % 3]}


def tickets(numbers=range(150), **how):
    return [ticket(number, **how) for number in numbers]


def examples(rows, nearest=2, reply="{}"):
    made = (WorkedExample(row["prompt"], reply.format(row["answer"])) for row in rows)
    return {"text": write_examples(made, nearest)}


def run(endpoint, rows, split=(60, 30, 60), data=None, calls=300, **changes):
    settings = {
        "surface": "nearest",
        "judge": "label",
        "base": {"text": "Route it. " * 20},
        "data": {"path": rows, **(data or {})},
        "search": {"max_calls": calls},
    }
    return simulate(endpoint, split=split, **settings | changes)


def shown_a_copy(endpoint):
    def words(turn):
        return text_of(turn).partition(": my ")[2]

    return [sent for sent in endpoint.asked if words(sent[-1]) in map(words, sent[1:-1:2])]


@pytest.mark.parametrize(
    ("surface", "nearest", "reply"),
    [("nearest", 2, "{}"), ("nearest", 2, "I think so.\nAnswer: {}"), ("examples", 0, "{}")],
)
def test_the_gate_leaves_out_the_tasks_that_given_examples_copy(surface, nearest, reply):
    endpoint = Imitator()
    given = examples(tickets(range(40), topics=EACH_ITS_OWN, filed=2), nearest, reply)
    result = run(endpoint, tickets(topics=EACH_ITS_OWN), surface=surface, directive=given)
    assert result.verdict != "promoted" and not shown_a_copy(endpoint)
    assert "stand in the text" in " ".join(result.details["notes"])


def test_a_pool_of_copies_of_every_task_is_refused_before_any_call():
    endpoint = Imitator()
    with pytest.raises(InputError, match="stand in the text"):
        run(endpoint, tickets(), directive=examples(tickets(filed=2)))
    assert not endpoint.asked


@pytest.mark.parametrize("filed", [1, 2], ids=["the rows", "their copies"])
def test_a_seed_shows_no_task_its_copy_also_under_a_template(filed):
    endpoint = Imitator()
    rows = tickets(topics=EACH_ITS_OWN)
    seed = {"nearest": examples(tickets(topics=EACH_ITS_OWN, filed=filed))}
    template = {"text": "Route: {{prompt}}"}
    result = run(endpoint, rows, surface="system+nearest", seeds=[seed], template=template)
    assert result.verdict != "promoted" and not shown_a_copy(endpoint)


def test_a_pool_in_use_is_not_rehearsed_on_copies_of_its_rows():
    assert run(Imitator(), tickets()).verdict == "promoted"
    endpoint = Imitator()
    rows = [*tickets(filed=2), *tickets(range(200, 350), topics=EACH_ITS_OWN)]
    run(endpoint, rows, split=(100, 100, 100), calls=700)
    assert endpoint.asked and not shown_a_copy(endpoint)


def test_a_separate_test_file_loses_the_customers_that_were_trained_on():
    old = [row | {"customer": at // 2} for at, row in enumerate(tickets())]
    run(Imitator(), old, split=(80, 30, 40), data={"family": "customer"})
    pool = {example.user for example in read_examples(directives.load("router").texts["nearest"])}
    trained = {row["customer"] for row in old if row["prompt"] in pool}
    new = [row | {"customer": at * 2} for at, row in enumerate(tickets(range(1000, 1060)))]
    endpoint = Imitator()
    data = {"family": "customer", "test": new}
    run(endpoint, old, (20, 20, 0), data, surface="system", directive={"text": "Route them."})
    asked = {text_of(sent[-1]) for sent in endpoint.asked}
    tested = {row["customer"] for row in new if row["prompt"] in asked}
    assert tested and tested.isdisjoint(trained)


class ReadsTheOpening(Imitator):
    def _complete(self, request):
        kept = [turn for turn in request["messages"] if text_of(turn) not in CLOSING.values()]
        return super()._complete({**request, "messages": kept})


CLOSING = {"assistant": "Anything else?", "user": "No, please route my ticket now."}


@pytest.mark.parametrize("surface", ["nearest", "examples"])
def test_chats_that_end_alike_are_still_tested(surface):
    closing = [{"role": role, "content": words} for role, words in CLOSING.items()]
    rows = [
        row | {"prompt": [{"role": "user", "content": row["prompt"]}, *closing]}
        for row in tickets(topics=6)
    ]
    journal = Journal()
    result = run(ReadsTheOpening(), rows, surface=surface, journal=journal)
    assert (result.verdict, len(journal.record.look.tasks)) == ("promoted", 60)


class Taught(Imitator):
    def _complete(self, request):
        answer = super()._complete(request)
        if request["model"] == "teacher":
            number = int(topic(text_of(request["messages"][-1]))[1:] or 0)
            answer["choices"][0]["message"]["content"] = f"Answer: {TEAMS[number % 3]}"
        return answer


def test_the_lookup_is_scored_by_a_teachers_keys():
    rows = [{"prompt": row["prompt"]} for row in tickets(topics=3)]
    data = {"answer": None, "labels": list(TEAMS)}
    result = run(Taught(), rows, data=data, teacher={"name": "teacher"}, gate={"enabled": False})
    assert "answer scores 100% on 30 held-out tasks" in " ".join(result.details["notes"])


def test_a_search_for_cheaper_weighs_a_pool_by_what_is_sent():
    pool = examples(tickets(range(1000)), nearest=4)["text"]
    assert sent_length({"nearest": pool}, "nearest") == pytest.approx(len(pool) / 250, abs=1)
    assert sent_length({"system": "Route it."}, "system") == len("Route it.")

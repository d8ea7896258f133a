"""The search for examples, against a worker that can only imitate the examples that it is shown."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

import directives
from directives.compose import text_of
from directives.errors import InputError
from directives.examples import read_examples
from directives.store import Store
from tests.support.planted import simulate
from tests.support.planted_endpoint import Endpoint, World

TEAMS = ("billing", "shipping", "account")
# The tickets of one topic differ only in a number, and stand for tasks that differ in more.
APART = {"near_copies": False}


class Imitator(Endpoint):
    """It answers as the example on the task's own topic did.

    With none, it knows only the topics in `known`.
    """

    def __init__(self, known=None):
        super().__init__(World(), 0.0, 0.0)
        self.known, self.asked = known or {}, []

    def _complete(self, request):
        answer = super()._complete(request)
        if request["model"] == "worker":
            self.asked.append(request["messages"])
            *earlier, task = [
                text_of(message) for message in request["messages"] if message["role"] != "system"
            ]
            shown = self.known | dict(zip(map(topic, earlier[::2]), earlier[1::2], strict=True))
            answer["choices"][0]["message"]["content"] = shown.get(topic(task), "No idea.")
        return answer


def topic(prompt):
    return "".join(re.findall(r"topic (\w+)", prompt))


def rows(topics, **columns):
    return [
        {
            "prompt": f"Ticket {number} is on topic x{number % topics}",
            "answer": TEAMS[number % topics % 3],
            **columns,
        }
        for number in range(150)
    ]


def run(endpoint, topics=6, calls=400, **changes):
    settings = {
        "surface": "examples",
        "judge": "label",
        "data": {"path": rows(topics)},
        "search": {"max_calls": calls},
    }
    settings |= changes
    settings["data"] |= APART
    return simulate(endpoint, split=(60, 30, 60), base={"text": "Route it. " * 20}, **settings)


def examples_of(texts):
    return read_examples(texts.get("examples", ""))


def test_examples_are_promoted_with_no_reflector_and_an_agent_gets_what_was_measured():
    endpoint = Imitator()
    result = run(endpoint)
    assert (result.verdict, result.gate["score"], endpoint.calls["reflector"]) == ("promoted", 1, 0)
    assert (
        result.gate["controls"]["vote@cost"]["k"] > 1.5
    )  # their tokens are cost, which the controls match
    directive, prompts = directives.load("router"), {row["prompt"] for row in rows(6)}
    assert sum(directive.messages(prompt) in endpoint.asked for prompt in prompts) >= 90
    assert any("become examples" in note for note in result.details["notes"])


def test_only_train_tasks_are_examples_and_none_is_scored_with_itself():
    endpoint, data = Imitator(), [row | {"id": str(number)} for number, row in enumerate(rows(20))]
    details = run(endpoint, data={"path": data}).details
    train = {data[int(task)]["prompt"] for task in details["splits"]["train"]}
    assert (
        set()
        < {
            example.user
            for candidate in details["candidates"]
            for example in examples_of(candidate["texts"])
        }
        <= train
    )
    assert all(messages[-1] not in messages[:-1] for messages in endpoint.asked)


def test_the_first_set_covers_a_rare_class():
    data = [
        row | {"answer": "billing"} if number % 15 > 2 else row
        for number, row in enumerate(rows(3))
    ]
    first = next(
        candidate
        for candidate in run(Imitator(), data={"path": data}).details["candidates"]
        if candidate["parents"]
    )
    assert (
        min(
            Counter(example.assistant for example in examples_of(first["texts"]))[team]
            for team in TEAMS
        )
        >= 2
    )


def test_failures_become_examples():
    result = run(Imitator(), topics=24, calls=600)
    assert len({topic(example.user) for example in examples_of(result.best.texts)}) >= 21
    assert result.details["best"]["origin"] in ("add", "swap", "drop", "reorder")


def test_the_most_examples_can_be_set():
    details = run(Imitator(), topics=24, search={"max_calls": 400, "max_examples": 5}).details
    assert max(len(examples_of(candidate["texts"])) for candidate in details["candidates"]) == 5


def test_a_worker_that_reasons_also_gets_its_own_passing_replies():
    working = (
        "The topic points to one team, and nothing in the ticket speaks against "
        "it.\nAnswer: billing"
    )
    details = run(Imitator({"x0": working, "x3": working})).details
    answers = [
        {example.assistant for example in examples_of(candidate["texts"])}
        for candidate in details["candidates"]
    ]
    assert {working} in answers and set(TEAMS) in answers


def test_a_key_that_is_no_answer_is_never_shown():
    data = [
        {
            "prompt": row["prompt"],
            "answer": json.dumps({"facts": [{"name": "team", "keywords": ["billing"]}]}),
        }
        for row in rows(2)
    ]
    endpoint = Imitator({"x0": "It is billing."})
    details = run(endpoint, data={"path": data}, judge="checklist").details
    assert {
        example.assistant
        for candidate in details["candidates"]
        for example in examples_of(candidate["texts"])
    } == {"It is billing."}


def test_an_example_holds_the_columns_that_its_answer_rests_on():
    settings = {
        "surface": "examples",
        "judge": "label",
        "data": {"path": rows(6, plan="gold"), **APART},
    }
    result = simulate(
        Imitator(), split=(60, 30, 60), base={"text": "Route it for {{plan}}. " * 9}, **settings
    )
    assert {example.context for example in examples_of(result.best.texts)} == {"plan: gold"}


def test_examples_evolve_beside_a_system_prompt():
    endpoint = Imitator()
    result = run(endpoint, topics=24, surface="system+examples")
    assert (
        result.verdict == "promoted"
        and endpoint.calls["reflector"]
        and examples_of(result.best.texts)
    )


def test_a_file_of_examples_can_be_gated_and_a_bad_one_is_named():
    lines = [
        json.dumps({"user": f"On topic x{at} <fixed> {{{{x}}}}", "assistant": TEAMS[at % 3]})
        for at in range(6)
    ]
    Path("mine.jsonl").write_text("\r\n".join(lines))
    assert run(Imitator(), directive="mine.jsonl").verdict == "promoted"
    Path("mine.jsonl").write_text(f"{lines[0]}\nquestion, answer")
    with pytest.raises(InputError, match=r"directive: .*line 2 is no example"):
        run(Imitator(), directive="mine.jsonl")


def test_tasks_that_differ_only_in_their_own_system_message_get_examples():
    def chat(row):
        asked = [{"type": "text", "text": "Which team?"}]
        return row | {
            "prompt": [
                {"role": "system", "content": row["prompt"]},
                {"role": "user", "content": asked},
            ]
        }

    endpoint = Imitator()
    run(endpoint, calls=150, data={"path": list(map(chat, rows(6)))}, gate={"enabled": False})
    longest = max(endpoint.asked, key=len)
    assert len(longest) > 10 and re.fullmatch(
        r"Ticket \d+ is on topic x\d\n\nWhich team\?", longest[1]["content"]
    )


def test_the_wording_still_evolves_when_no_example_fits():
    endpoint = Imitator()
    details = run(
        endpoint, surface="system+examples", gate={"max_attempts": 1, "enabled": False}
    ).details
    assert endpoint.calls["reflector"] >= 8
    assert any("no examples could be chosen" in note for note in details["notes"])


def test_a_seeds_examples_are_built_on_but_for_those_that_are_not_train_tasks():
    clean = [{"user": f"On topic x{at}", "assistant": TEAMS[at % 3]} for at in range(12)]
    leaky = [{"user": row["prompt"], "assistant": row["answer"]} for row in rows(24)[:6]]
    seed = {"text": "\n".join(map(json.dumps, clean + leaky))}
    details = run(Imitator(), topics=24, seeds=[seed], gate={"enabled": False}).details
    assert any("are held-out or test tasks" in note for note in details["notes"])
    assert 12 <= len(examples_of(details["candidates"][1]["texts"])) < 18
    child = next(candidate for candidate in details["candidates"] if candidate["parents"] == ["c1"])
    assert sum(example.user.startswith("On topic") for example in examples_of(child["texts"])) >= 6


def test_the_plan_says_what_examples_mean_for_a_promoted_prompt():
    Store().promote(directives.Directive("router", {"system": "Route it well."}))
    notes = " ".join(run(Imitator(), calls=60, gate={"enabled": False}).details["notes"])
    assert "surface=system+examples would" in notes and "must use .messages(prompt)" in notes

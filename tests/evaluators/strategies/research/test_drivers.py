"""Each driver over the real tool loop, with a model that answers from a script."""

import json
from pathlib import Path

import pytest

import evaluators
from directives import Directive
from evaluators.strategies.research.briefs import MAX_CHARACTERS, UNCHECKED, vet
from tests.support.scripted import ScriptedServer, completion

TEXTS = {"system": "WORK", "refine": "GO ON", "analyst": "ANALYSE"}


def reading(name):
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "read", "arguments": json.dumps({"name": name})},
    }
    return completion(None, tool_calls=[call], finish_reason="tool_calls")


def play(strategy, k, script, without=("analyst",)):
    """The answer, and the body of each request."""
    Path("docs").mkdir()
    for name in "abc":
        Path(f"docs/{name}.md").write_text(f"BODY OF {name}")
    with ScriptedServer(script) as server:
        model = {"base_url": server.url, "name": "worker"}
        settings = {
            "model": model,
            "analyst": model | {"name": "analyst"},
            "worker": {"documents": "docs"},
        }
        texts = {key: text for key, text in TEXTS.items() if key not in without}
        answer = evaluators.run(
            Directive("d", texts, strategy=strategy, k=k, settings=settings), "Why?"
        )
    assert answer.usage.tokens == 15 * len(script)
    return answer, [request.body for request in server.requests]


def said(body):
    return [message["content"] for message in body["messages"]]


def test_collect_hands_on_every_round_and_what_it_read_but_no_tool_result():
    script = [
        reading("a.md"),
        "One [a.md]",
        reading("b.md"),
        "Two [b.md]",
        reading("c.md"),
        "All [a.md, b.md, c.md]",
    ]
    answer, bodies = play("collect", 3, script)
    assert said(bodies[4]) == ["WORK", "Why?", "One [a.md]\n\nTwo [b.md]", "GO ON"]
    assert (answer.output, answer.kept.attempt.state) == (
        script[-1],
        {"read": ["a.md", "b.md", "c.md"]},
    )


def test_an_independent_attempt_inherits_no_reading():
    answer, _ = play(
        "sample", 2, [reading("a.md"), "One [a.md]", reading("b.md"), "Both [a.md] [b.md]"]
    )
    assert [shot.score for shot in answer.shots] == [0.5, 0]


def test_verify_drops_duplicates_and_unread_citations_but_not_a_second_source():
    first = "1. It froze [a.md]\n2. it FROZE. [a.md]\n3. It froze [b.md]\n4. It burned [c.md]"
    _, bodies = play("verify", 2, [reading("a.md"), reading("b.md"), first, "It froze [a.md]"])
    assert said(bodies[3])[2] == "1. It froze [a.md]\n3. It froze [b.md]"
    assert "never read: c.md" in said(bodies[3])[3]


def test_deepen_passes_on_the_analysts_questions_and_builds_on_the_best_round():
    script = [
        reading("a.md"),
        "One [a.md]",
        "Who else?",
        reading("b.md"),
        "Bad [c.md]",
        "When?",
        "Two [b.md]",
    ]
    answer, bodies = play("deepen", 3, script, without=())
    assert (bodies[2]["model"], "BODY OF a" in said(bodies[2])[1]) == ("analyst", True)
    assert said(bodies[6])[2:] == ["One [a.md]", "When?\n\nGO ON"]
    assert answer.output == "One [a.md]"  # b.md was read by a round that the third never saw


def test_a_brief_is_mended_once_and_is_never_the_answer():
    draft = "Use it [a.md]\n```python\nprint(1\n```"
    script = [reading("b.md"), reading("a.md"), draft, "Use it [a.md]\nAnd [c.md]", "Done [a.md]"]
    answer, bodies = play("brief", 1, script, without=())
    assert [body["model"] for body in bodies] == ["analyst"] * 4 + ["worker"]
    assert "A block of python does not parse" in said(bodies[3])[-1]
    assert said(bodies[4]) == ["WORK", "Why?", "Use it [a.md]", "GO ON"]
    assert [(shot.output, shot.attempt.state) for shot in answer.shots] == [
        ("Done [a.md]", {"read": ["a.md"]})
    ]


def test_a_brief_that_cites_nothing_is_not_shown():
    answer, bodies = play("brief", 1, ["I know it.", "I do.", "Done."], without=())
    assert (said(bodies[2]), answer.kept.steered) == (["WORK", "Why?"], False)


@pytest.mark.parametrize(
    ("block", "kept"),
    [
        ("```py\n    if x:\n\n        raise SystemExit\n    ```", True),
        ("```json\n{'a': 1}\n```", False),
        ("~~~TOML\na = \n~~~", False),
        ("```python\ndef cut_off(", False),
    ],
)
def test_code_in_a_brief_must_parse(block, kept):
    vetted = vet(f"See [a.md]: {block}", ["a.md"], must_cite=True)
    assert (block in vetted.text, bool(vetted.faults)) == (kept, not kept)


def test_a_brief_is_cut_between_blocks_and_says_what_was_not_checked():
    long = "```python\n" + "x = 1\n" * MAX_CHARACTERS + "```"
    vetted = vet(
        f"See [a.md]\n```c\nint x\n```\n{long}\nAlso [b.md]", ["a.md", "b.md"], must_cite=True
    )
    assert (vetted.text, vetted.sources) == (
        f"See [a.md]\n```c\nint x\n```\n{UNCHECKED}",
        ("a.md",),
    )
    assert "the limit is 2,400" in vetted.faults[0]

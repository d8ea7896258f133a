"""What each strategy decides, read from the requests that it makes."""

import asyncio
import contextlib
import re

import pytest

import evaluators
from directives import BeatblindError, Directive, InputError, compose_strategies
from directives.files import LIBRARY, read_document
from evaluators import strategy
from tests.support.scripted import ScriptedServer

TEXTS = {"system": "Base.", "refine": "Again.", "lenses/a": "Lens A.", "lenses/b": "Lens B."}


def play(name, scores, k, selector="check", **options):
    """Attempt n replies `try n`, and scores scores[n].

    It returns the attempt that each revised, and the one kept.
    """
    seen = []

    def agent(task, texts):
        seen.append((task.prompt, texts["system"]))
        return f"try {len(seen) - 1}"

    directive = Directive("d", TEXTS, strategy=name, k=k, selector=selector)
    answer = evaluators.run(
        directive,
        "Go.",
        worker=agent,
        check=lambda _, attempt: scores[int(attempt.output[4:])],
        **options,
    )
    revised = [
        int(found[1]) if (found := re.search(r"try (\d)", prompt)) else None for prompt, _ in seen
    ]
    return revised, int(answer.output[4:]), [system for _, system in seen]


@pytest.mark.parametrize(
    ("name", "k", "scores", "revised", "kept"),
    [
        ("sample", 3, [0.2, 0.6, 0.6], [None, None, None], 1),
        ("sample", 3, [0, 1], [None, None], 1),
        ("refine", 3, [0.5, 0.2, 0.3], [None, 0, 1], 0),
        ("refine", 3, [1], [None], 0),
        ("adaptive_refine", 4, [0.1, 0.2, 0.3, 0.4], [None, 0, 1, 2], 3),
        ("adaptive_refine", 4, [0.5, 0.5, 0.1, 0.9], [None, 0, None, 2], 3),
        ("adaptive_refine", 5, [0.5, 0.2, 0.1, 0.4, 0.3], [None, 0, None, 2, None], 0),
        ("adaptive_refine", 2, [0.5, 0.2], [None, 0], 0),
        ("sample_then_refine", 4, [0.2, 0.6, 0.3, 0.4], [None, None, 1, 1], 1),
        ("sample_then_refine", 5, [0.2, 0.6, 0.3, 0.7, 0.1], [None, None, None, 1, 3], 3),
        ("diverse", 4, [0, 0, 1], [None, None, None], 2),
        ("diverse_then_refine", 4, [0.2, 0.6, 0.7, 0.1], [None, None, 1, 2], 2),
    ],
)
def test_decisions(name, k, scores, revised, kept):
    assert play(name, scores, k)[:2] == (revised, kept)


def test_a_vote_never_stops_early():
    assert len(play("sample", [1, 1, 1], 3, "check_vote")[0]) == 3


def test_lenses_cycle_with_a_variant_tag_as_compose_strategies_gives_them():
    expected = ["Lens A.\n\nBase.", "Lens B.\n\nBase.", "Lens A.\n\n[variant 2]\n\nBase."]
    assert (
        play("diverse", [0, 0, 0], 3)[2]
        == compose_strategies("Base.", 3, ["Lens A.", "Lens B."])
        == expected
    )


def test_compose_strategies_gives_k_different_prompts_over_one_base():
    prompts = compose_strategies("Base.", 9)
    assert len(set(prompts)) == 9
    assert all(prompt.endswith("\n\nBase.") for prompt in prompts)
    with pytest.raises(InputError, match="k of at least 1"):
        compose_strategies("Base.", 0)


@pytest.mark.parametrize(
    ("steer", "told"),
    [("Carry the one.", "Carry the one.\n\nAgain."), ("**No change.**", "Again.")],
)
def test_the_analyst_reads_the_trace_and_its_steer_reaches_the_retry(steer, told):
    with ScriptedServer(["41", steer, "42"]) as server:
        texts, model = (
            {"refine": "Again.", "analyst": "Review."},
            {"name": "m", "base_url": server.url},
        )
        check = lambda task, attempt: (attempt.output == "42", "Too low.")  # noqa: E731
        answer = evaluators.run(
            Directive("d", texts, strategy="refine", k=3), "6*7?", check=check, model=model
        )
    _, review, retry = (
        [message["content"] for message in sent.body["messages"]] for sent in server.requests
    )
    assert review == ["Review.", "# Task\n6*7?\n\n# Attempt\n41\n\n# Check\nScore 0 of 1. Too low."]
    assert retry == ["6*7?", "41", f"Feedback on that attempt: Too low.\n\n{told}"]
    assert (answer.output, answer.usage.calls) == ("42", 3)


async def greedy(run):
    while True:
        with contextlib.suppress(Exception):
            await run.shot()


async def gathered(run):
    await asyncio.gather(*(run.shot() for _ in range(9)))


async def grouped(run):
    async with asyncio.TaskGroup() as group:
        for _ in range(9):
            group.create_task(run.shot())


@pytest.mark.parametrize("function", [greedy, gathered, grouped])
def test_no_strategy_gets_more_than_k_attempts_or_hides_a_fault(function):
    custom = strategy(uses=())(function)
    assert play("own", [0, 0.5, 0], 3, strategy=custom)[:2] == ([None] * 3, 1)
    with pytest.raises(BeatblindError, match=r"^The check, on task .* raised IndexError"):
        play("own", [0], 3, strategy=custom)


async def idle(run): ...


async def unawaited(run):
    await run.shot(after="the first")


def blocking(run): ...


async def sample(run): ...


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (idle, "made no attempt"),
        (unawaited, r'"unawaited", on task .* after= takes what `await run.shot\(\)` returned'),
        (blocking, "async def"),
        (sample, "is a built-in strategy"),
    ],
)
def test_a_faulty_strategy_is_named(function, said):
    with pytest.raises(BeatblindError, match=said):
        play("own", [0], 1, strategy=function)


def test_the_starter_library_is_whole():
    documents = {path: read_document(path) for path in LIBRARY.glob("*/*.md")}
    counts = {group.name: len(list(group.iterdir())) for group in LIBRARY.iterdir()}
    assert counts == {
        "restart": 1,
        "system": 2,
        "refine": 2,
        "analyst": 2,
        "lenses": 4,
        "skills": 5,
        "authoring": 4,
        "research": 6,
    }
    assert all(
        document.description and document.body and path.stem.endswith(document.name)
        for path, document in documents.items()
    )

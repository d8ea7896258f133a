"""The closing summary's lines run, and send what was measured."""

import pytest

from directives.store import Store
from optimize.views.usage import lines_to_use
from tests.support.planted import serving, simulate
from tests.support.planted_agents import ALL_RULES, InProcessTools, checked

RULES = {"text": ALL_RULES}
EXAMPLE = {"text": '{"user": "Hello", "assistant": "Hello"}'}


def promote(endpoint, **changes):
    given = {
        "split": (0, 0, 14),
        "directive": RULES,
        "backend": InProcessTools,
        "gate": {"repeats": 1},
        **changes,
    }
    result = simulate(endpoint, **given)
    assert result.verdict == "promoted", result.reason
    return result.best


def run(lines, **names):
    exec("\n".join(lines), names)
    return names


@pytest.mark.parametrize(
    "changes",
    [
        {"surface": "skills"},
        {"texts": {"examples": EXAMPLE}},
        {"template": {"text": "Q: {{prompt}}"}},
        {"directive": {"text": ALL_RULES + " For {{id}}."}},
    ],
    ids=str,
)
def test_one_attempt_needs_only_the_messages(changes):
    endpoint = checked(ease=-30, gain=60)
    if "texts" in changes:  # the simulated worker answers the first question that it reads
        endpoint.world.__dict__["work"] = lambda text, rng, _, work=endpoint.world.work: work(
            text, rng
        )
    task = endpoint.world.task(3)
    names = run(
        lines_to_use(promote(endpoint, **changes)), prompt=task["prompt"], fields={"id": task["id"]}
    )
    assert names["messages"] in [request["messages"] for request in endpoint.requests]


def test_a_lone_system_text_is_read_as_text_and_a_pinned_version_stays():
    promoted = promote(checked(ease=-30, gain=60))
    Store().promote(type(promoted)("router", {"system": "Newer."}))
    assert run(lines_to_use(promoted))["system_prompt"] == "Newer."
    assert run(lines_to_use(promoted, pinned=True))["system_prompt"] == ALL_RULES


@pytest.mark.parametrize("surface", ["refine", "analyst", "lenses"])
def test_retries_are_played_on_the_stored_endpoint_or_around_ones_own_call(surface):
    endpoint, asked = checked(ease=-30, gain=60), []
    task, check = endpoint.world.task(900), endpoint.world.check

    def ask(messages, **settings):
        asked.append(settings["model"])
        return endpoint._complete({"messages": messages, **settings})

    with serving(endpoint) as url:
        lines = lines_to_use(
            promote(endpoint, url=url, surface=surface, k=2, check=check),
            pinned=surface == "refine",
        )
        assert run(lines, prompt=task["prompt"], check=check)["answer"].endswith(task["answer"])
    with_model = [line.replace(").output", ", model=ask).output") for line in lines]
    assert run(with_model, prompt=task["prompt"], check=check, ask=ask)["answer"].endswith(
        task["answer"]
    )
    assert (
        asked
        == {
            "refine": ["worker"] * 2,
            "analyst": ["worker", "analyst", "worker"],
            "lenses": ["worker"],
        }[surface]
    )


@pytest.mark.parametrize("with_examples", [False, True])
def test_an_agent_gets_its_texts_or_is_played(with_examples):
    endpoint = checked()

    async def worker(task, texts):
        knows = (
            "RULE" in texts["system"]
            and ("Task: Hello\n\nReply: Hello" in task.prompt) == with_examples
        )
        return (
            str(endpoint.world.ticket(int(task.prompt.split("T-")[1][:5])).answer) if knows else "0"
        )

    lines = lines_to_use(
        promote(endpoint, worker=worker, texts={"examples": EXAMPLE} if with_examples else {})
    )
    names = run(lines, prompt=endpoint.world.task(900)["prompt"], worker=worker)
    assert names.get("answer", names.get("system_prompt")) == (
        endpoint.world.task(900)["answer"] if with_examples else ALL_RULES
    )


def test_a_pipeline_gets_its_prompts_by_name(tmp_path):
    endpoint = checked()
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/route.md").write_text("Route {{draft}}.")
    answers = {row["id"]: row["answer"] for row in map(endpoint.world.task, range(14))}
    worker = lambda task, texts: answers[task.id] if "RULE" in texts["route"] else "0"  # noqa: E731
    assert (
        run(lines_to_use(promote(endpoint, worker=worker, base="prompts")))["texts"]["route"]
        == ALL_RULES
    )

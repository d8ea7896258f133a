import pytest

import directives
from optimize.job.config import Config, validate
from optimize.job.inputs.data import read_examples
from optimize.job.prepare import prepare
from tests.support.planted import InProcess, planted, settings, simulate

OLD = "PLAYBOOK: route the ticket.\nAlways follow MYTH-1."
NEW = "PLAYBOOK: " + " ".join(f"RULE-{kind}" for kind in range(8))
RUBRIC = {"kind": "rubric", "rubric": {"text": "Is it polite?"}}


def logs(system, count=12, role="system"):
    tasks = (planted().world.task(number) for number in range(count))
    return [
        {
            **task,
            "shop": "Acme",
            "prompt": [
                {"role": role, "content": system},
                {"role": "user", "content": task["prompt"]},
            ],
        }
        for task in tasks
    ]


def experiment(rows, base=OLD, **changes):
    given = settings(planted(), (3, 3, 6), data={"path": rows}, base={"text": base}, **changes)
    return prepare(validate(Config, given))


def gate(rows, text, **changes):
    """The result, and the system messages that were sent."""
    systems = set()

    class Listening(InProcess):
        async def send(self, request):
            systems.update(turn["content"] for turn in request.messages if turn["role"] == "system")
            return await super().send(request)

    result = simulate(
        planted(),
        split=(0, 0, len(rows)),
        data={"path": rows},
        directive={"text": text},
        backend=Listening,
        **changes,
    )
    return result, systems


def test_the_logged_prompt_gives_way_in_the_test_and_in_production():
    rows = logs(OLD, 100)
    result, systems = gate(rows, NEW, base={"text": OLD})
    assert (result.verdict, systems) == ("promoted", {OLD, NEW})
    chat = rows[0]["prompt"]
    assert directives.load("router").messages(chat) == [{"role": "system", "content": NEW}, chat[1]]


def test_it_still_gives_way_once_the_base_is_a_later_version():
    gate(logs(OLD, 100), NEW, base={"text": OLD})
    _, systems = gate(logs(OLD, 20), "PLAYBOOK: third.", base="promoted:router")
    assert systems == {NEW, "PLAYBOOK: third."}


@pytest.mark.parametrize(
    ("base", "logged", "role", "left"),
    [
        (OLD, OLD.replace("\n", "\r\n") + "\n", "system", []),
        (OLD, OLD, "developer", []),
        (OLD, [{"type": "text", "text": OLD}], "system", []),
        (OLD, f"{OLD}\n\nToday is Monday.", "system", ["Today is Monday."]),
        (OLD, f"The plan is gold. {OLD}", "system", ["The plan is gold."]),
        ("You work for {{shop}}.", "You work for Acme.", "system", []),
        ("Be brief", "Be brief only when asked", "system", ["Be brief only when asked"]),
    ],
)
def test_only_the_copy_goes_however_it_was_logged(base, logged, role, left):
    task = experiment(logs(logged, role=role), base).splits.train[0].task
    assert [message["content"] for message in task.messages[:-1]] == left


def test_hashes_and_splits_do_not_move():
    stripped, whole = experiment(logs(OLD)), experiment(logs(OLD), "Another prompt.")
    assert len(stripped.examples[0].task.messages) == 1
    assert [row.task.hash for row in stripped.examples] == [row.task.hash for row in whole.examples]
    assert stripped.digests == whole.digests


@pytest.mark.parametrize(
    ("judge", "data", "key"),
    [
        (RUBRIC, {}, ""),
        (RUBRIC, {"answer": None}, ""),
        (RUBRIC, {"answer": "answer"}, ""),
        (RUBRIC, {"answer": "prompt.-1.content"}, "An old reply."),
        (lambda task, output: 1.0, {"answer": None}, ""),
        ("exact", {}, "An old reply."),
    ],
)
def test_a_logged_reply_is_no_reference_answer_unless_it_is_named(judge, data, key):
    chat = [
        {"role": "user", "content": "Hello?"},
        {"role": "assistant", "content": "An old reply."},
    ]
    given = settings(planted(), data={"path": [{"prompt": chat}], **data}, judge=judge)
    ((example,), _) = read_examples(validate(Config, given))
    assert example.key.answer == key
    assert "old reply" not in repr(example.task)

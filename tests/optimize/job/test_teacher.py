"""A search on rows whose keys a teacher writes, and the keys that look wrong."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

import directives
from directives.errors import BeatblindError, InputError
from evaluators.models.cache import ReplyCache
from evaluators.models.meter import BudgetError
from optimize.auditing.subject import prepare_audit
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from optimize.job.teacher import _answer_in, _question
from optimize.state.journal import Journal
from tests.support.command import beatblind
from tests.support.planted import EASY, planted, serving, settings, simulate
from tests.support.planted_endpoint import SEED_DIRECTIVE, TICKET, Endpoint, World

TEACHER = {"name": "teacher"}
TRAIN, HELDOUT, TEST = 12, 16, 30


@dataclass(frozen=True)
class Tickets(World):
    """Its teacher is right, but for the tickets that it is `silent` or `wrong` about."""

    silent: range = range(0)
    wrong: range = range(0)

    def teach(self, number):
        if number in self.silent:
            return "I cannot tell."
        code = 1 if number in self.wrong else self.ticket(number).answer
        return f"It has 2 parts.\nAnswer: {code}"


class WithTeacher(Endpoint):
    def __init__(self, **world):
        super().__init__(Tickets(**EASY | world), 0.0, 0.0)

    def _complete(self, request):
        completion = super()._complete(request)
        if request["model"] == "teacher" and (found := TICKET.search(str(request["messages"]))):
            completion["choices"][0]["message"]["content"] = self.world.teach(int(found[1]))
        return completion

    @property
    def taught(self):
        return {f"T-{number}" for number in self.tickets_shown["teacher"]}


def data(endpoint, rows=TRAIN + HELDOUT, split=(TRAIN, HELDOUT)):
    """Only the test tasks have keys."""
    task = endpoint.world.task
    logs = [{key: task(number)[key] for key in ("id", "prompt")} for number in range(rows)]
    return {"path": logs, "test": [task(1000 + number) for number in range(TEST)], "split": split}


def search(endpoint, **changes):
    given = {"data": data(endpoint), "teacher": TEACHER, "search": {"max_calls": 150}}
    return simulate(endpoint, **given | changes)


def test_its_keys_steer_a_search_and_are_called_model_labelled():
    endpoint = WithTeacher()
    result = search(endpoint)
    assert result.verdict == "promoted" and "RULE-0" in result.best.text
    assert result.spend["by_purpose"]["teacher"]["calls"] == TRAIN + HELDOUT
    assert result.details["model_labelled_keys"] == TRAIN + HELDOUT
    assert "model-labelled" in result.details["warnings"][0]
    assert directives.load("router").evidence["model_labelled"]["teacher"] == "teacher"
    assert "28 model-labelled keys" in beatblind("promoted", "show", "router").stdout


def test_an_audit_of_that_version_takes_no_logged_reply_for_a_key():
    endpoint = WithTeacher()
    search(endpoint)
    reply = {"role": "assistant", "content": "41"}
    rows = data(endpoint)["test"]
    chats = [{"prompt": [{"role": "user", "content": row["prompt"]}, reply]} for row in rows]
    logs = {"path": data(endpoint)["path"], "test": chats}
    subject = prepare_audit({"name": "router", "data": logs})
    assert subject.labelling and not any(example.key.answer for example in subject.tasks)


def test_it_sees_no_test_task_and_no_row_that_has_a_key():
    endpoint = WithTeacher()
    rows = [endpoint.world.task(number) for number in range(60)]
    blank = {row["id"] for row in rows[::2]}
    rows = [row | {"answer": ""} if row["id"] in blank else row for row in rows]
    result = search(endpoint, data={"path": rows, "split": (15, 15, 30)}, gate={"enabled": False})
    assert endpoint.taught == blank - set(result.details["splits"]["test"]) != blank
    assert "held-out tasks with model-labelled keys" in result.details["headline"]


def test_a_wrong_teacher_cannot_get_a_text_promoted_or_move_the_splits():
    right, wrong = WithTeacher(), WithTeacher(wrong=range(1000))
    results = [search(wrong), search(right)]
    assert [result.verdict for result in results] == ["inconclusive", "promoted"]
    assert results[0].details["splits"] == results[1].details["splits"]


def test_the_teacher_is_no_part_of_what_a_look_asks():
    def question(name):
        endpoint = planted()
        given = settings(endpoint, data=data(endpoint), teacher={"name": name})
        return prepare(validate(Config, given)).question

    assert question("small") == question("large")


def test_rows_with_no_readable_key_are_left_out_and_counted():
    journal = Journal()
    result = search(WithTeacher(silent=range(5)), journal=journal)
    assert any("no readable key for 5 of 28 rows" in note for note in result.details["notes"])
    tried = {rollout.task for rollout in journal.record.rollouts.values()}
    assert tried.isdisjoint(f"T-{number:05}" for number in range(5))


def test_a_teacher_that_gives_no_keys_stops_the_run_before_the_search():
    endpoint = WithTeacher(silent=range(1000))
    with pytest.raises(BeatblindError, match=r"28 of 28 rows.*teacher\.max_tokens"):
        search(endpoint)
    assert not endpoint.tickets_shown["worker"]


def test_a_long_log_is_taught_only_as_far_as_the_search_can_use_it():
    endpoint = WithTeacher()
    result = search(endpoint, data=data(endpoint, 600, (300, 300)), gate={"enabled": False})
    assert len(endpoint.taught) == 40 + result.details["candidates"][0]["heldout"]["n"] < 100


def test_the_budget_holds_it_and_a_resumed_run_buys_no_key_twice():
    endpoint, kept = WithTeacher(), {"journal": Journal(), "cache": ReplyCache()}
    with pytest.raises(BudgetError):
        search(endpoint, budget={"calls": 15}, gate={"enabled": False}, **kept)
    assert endpoint.calls.total() == 15
    search(endpoint, gate={"enabled": False}, **kept)
    probes = kept["journal"].record.accounts.by_purpose["probe"].calls
    assert TRAIN + HELDOUT < endpoint.calls["teacher"] <= TRAIN + HELDOUT + probes // 3


def test_a_judge_that_compares_no_answers_takes_no_teacher():
    with pytest.raises(InputError, match=r"teacher: .*judge=rubric"):
        search(WithTeacher(), judge={"kind": "rubric", "rubric": {"text": "Is it kind?"}})


@pytest.mark.parametrize(
    ("judge", "reply", "key"),
    [
        ("label", "Not a refund, I think.\nAnswer: billing", "Billing"),
        ("label", "Billing or refund", ""),
        ("exact", "<think>Lyon?</think>It is on the Seine.\n**Answer:** Paris", "Paris"),
        ("numeric", "3 boxes of 4.\nAnswer: 12", "12"),
        ("json", '```json\n{"city": "Oslo"}\n```', '{"city":"Oslo"}'),
        ("math", r"So it is \boxed{\frac{1}{2}}.", r"\frac{1}{2}"),
    ],
)
def test_a_key_is_the_teachers_answer_without_its_reasons(judge, reply, key):
    labels = ["Billing", "Refund"] * (judge == "label")
    rows = {"path": data(planted())["path"], "labels": labels}
    given = settings(planted(), (8, 8, 8), data=rows, judge=judge, teacher=TEACHER)
    experiment = prepare(validate(Config, given))
    assert _answer_in(reply, experiment) == key
    system, _ = _question(experiment, experiment.splits.train[0])
    assert all(text in system["content"] for text in [SEED_DIRECTIVE, *labels])


def run_command(endpoint, rows, *more):
    for name, listed in (("logs.jsonl", rows), ("test.jsonl", data(endpoint)["test"])):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in listed))
    Path("base.md").write_text(SEED_DIRECTIVE)
    with serving(endpoint) as url:
        done = beatblind(
            *("optimize", "name=router", "base=base.md", "seeds=[]", "judge=numeric", "out=run"),
            *("data.path=logs.jsonl", "data.test=test.jsonl", f"data.split=[{TRAIN},{HELDOUT}]"),
            *("model=openai", f"model.base_url={url}", "model.name=worker"),
            *("reflector.name=reflector", "search.max_calls=150", *more),
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return " ".join(done.stdout.split())


@pytest.mark.parametrize("jobs", ["seed=1,2,3", "tune.trials=2"])
def test_a_sweep_buys_the_keys_once_out_of_its_one_budget(mlruns, jobs):
    endpoint = WithTeacher()
    space = ["tune.ranges.search.failures=[1,3]"] * ("tune" in jobs)
    mode = ["-m"] * (not space)
    rows = data(endpoint)["path"]
    shown = run_command(
        endpoint, rows, *mode, jobs, *space, "teacher.name=teacher", "budget.calls=900"
    )
    spend = json.loads(Path("run/result.json").read_text())["spend"]
    assert spend["by_purpose"]["teacher"]["calls"] == len(endpoint.taught) > TRAIN
    assert spend["calls"] == endpoint.calls.total() <= 900
    assert "teacher will write the keys" in shown
    assert "best text on held-out tasks with model-labelled keys" in shown


def test_keys_that_the_best_candidates_contradict_are_listed_as_text(mlruns):
    endpoint = WithTeacher(gain=20, wrong=range(4))
    rows = data(endpoint)["path"]
    rows = [row | {"prompt": f"=1+1 {row['prompt']}", "answer": ""} for row in rows]
    for row in rows[4:8]:
        row["answer"] = "2"
    Path("seed.md").write_text("PLAYBOOK: RULE-0")
    shown = run_command(
        endpoint, rows, "teacher.name=teacher", "seeds=[seed.md]", "data.near_copies=false"
    )
    with Path("run/suspects.csv").open(encoding="utf-8-sig", newline="") as file:
        suspects = list(csv.DictReader(file))
    assert f"On {len(suspects)} rows the best candidates agree against the key" in shown
    assert {row["key is"] for row in suspects} == {"model-labelled", "yours"}
    for row in suspects:
        number = int(row["id"].removeprefix("T-"))
        assert number < 8 and row["row"] == f"logs.jsonl, row {number + 1}"
        assert row["their answer"] == str(endpoint.world.ticket(number).answer)
        assert row["prompt"].startswith("'=1+1")
    assert "model-labelled" in Path("run/report.html").read_text()

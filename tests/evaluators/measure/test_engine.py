import asyncio
from dataclasses import replace

import pytest

from directives import BeatblindError
from evaluators.measure.engine import Engine, key_of
from evaluators.models.backend import OutageError
from tests.support.rollouts import TableWorker, arm, examples, says_right


def evaluate(engine, *arms, count=4):
    return asyncio.run(engine.evaluate(arms, examples(count), "look"))


def test_the_judge_sees_only_the_attempt_that_the_selector_chose():
    seen = []

    async def judge(task, attempt, key, purpose):
        seen.append(attempt.output)
        return await says_right(task, attempt)

    worker = TableWorker(lambda number, brief: ["wrong", "right", "wrong"][brief.draw.index])
    ((rollout,),) = evaluate(Engine(judge), arm(worker, k=3, selector="vote"), count=1)
    assert (seen, rollout.score) == (["wrong"], 0)


def test_with_no_judge_the_check_grades():
    worker = TableWorker(lambda number, brief: "right" if number % 2 else "wrong")
    (rollouts,) = evaluate(Engine(None), arm(worker, check=says_right))
    assert [rollout.score for rollout in rollouts] == [0, 1, 0, 1]


@pytest.mark.parametrize("status", ["empty", "cut_off", "malformed", "overflow"])
def test_a_broken_reply_is_the_arms_failure_even_if_it_looks_right(status):
    class Broken(TableWorker):
        async def attempt(self, task, brief):
            return replace(await super().attempt(task, brief), status=status)

    ((rollout,),) = evaluate(
        Engine(says_right), arm(Broken(lambda *_: "right"), check=says_right), count=1
    )
    assert (rollout.score, rollout.chosen.score, rollout.chosen.answer, rollout.lost) == (
        0,
        0,
        None,
        "",
    )


def test_arms_take_turns_going_first():
    worker = TableWorker(lambda *_: "right")
    evaluate(Engine(says_right, concurrency=1), arm(worker, system="a"), arm(worker, system="b"))
    assert "".join(brief.texts["system"] for _, brief in worker.briefs) == "abbaabba"


def test_known_rollouts_are_kept_and_lost_ones_are_tried_again():
    down, known = {2}, {}

    def answer(number, brief):
        if number in down:
            raise OutageError("no answer")
        return "right"

    worker = TableWorker(answer)
    engine = Engine(says_right, known=known, emit=lambda made: known.update({key_of(made): made}))
    assert [rollout.lost for rollout in evaluate(engine, arm(worker))[0]] == [
        "",
        "",
        "no answer",
        "",
    ]
    down.clear()
    assert [rollout.score for rollout in evaluate(engine, arm(worker))[0]] == [1, 1, 1, 1]
    assert [number for number, _ in worker.briefs] == [0, 1, 2, 3, 2]


def test_after_an_error_rollouts_under_way_finish_and_no_more_start():
    class Slow(TableWorker):
        async def attempt(self, task, brief):
            await asyncio.sleep(0 if task.id == "t0" else 0.01)
            if task.id == "t0":
                raise BeatblindError("stop")
            return await super().attempt(task, brief)

    emitted = []
    with pytest.raises(BeatblindError, match="stop"):
        evaluate(
            Engine(says_right, concurrency=3, emit=emitted.append),
            arm(Slow(lambda *_: "right")),
            count=9,
        )
    assert sorted(rollout.task for rollout in emitted) == ["t1", "t2"]

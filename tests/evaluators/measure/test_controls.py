import asyncio

import pytest

from evaluators.measure.compare import compare
from evaluators.measure.controls import Controls
from evaluators.measure.engine import Engine, key_of
from evaluators.models.backend import OutageError
from tests.support.rollouts import TableWorker, arm, examples, says_right

TASKS = examples(30)


def always_new(number, brief):
    return f"wrong {brief.draw.index}"


def match(answer, *, extra=0, incumbent=None, max_attempts=32, repeats=(0,), **settings):
    """The candidate's text costs `extra` tokens beside the 10 of an attempt."""
    worker, known = TableWorker(answer), {}
    engine = Engine(says_right, known=known, emit=lambda made: known.update({key_of(made): made}))
    candidate = arm(worker, system="x" * extra, check=says_right, **settings)
    rival = incumbent and candidate.running(**incumbent)

    async def run():
        (candidate_rollouts,) = await engine.evaluate([candidate], TASKS, "look", repeats)
        worker.briefs.clear()
        controls = Controls(engine, candidate.running(texts={"system": ""}), TASKS, "look", repeats)
        return await controls.match(candidate.directive, candidate_rollouts, rival, max_attempts)

    return asyncio.run(run()), worker.briefs


@pytest.mark.parametrize(("extra", "depth"), [(1, 2), (10, 2), (11, 3), (45, 6)])
def test_no_more_is_drawn_than_the_cost_needs(extra, depth):
    pairing, briefs = match(always_new, extra=extra)
    assert (pairing.pool.full_depth, len(briefs)) == (depth, depth * len(TASKS))
    assert compare(pairing).controls["random@k"].k == pytest.approx(1 + extra / 10)
    assert not any(
        brief.steer or brief.after or brief.variant or brief.texts["system"] for _, brief in briefs
    )


def test_every_repeat_has_a_pool_of_its_own():
    pairing, briefs = match(always_new, extra=5, repeats=(0, 1))
    assert (
        len({(number, brief.draw) for number, brief in briefs}) == len(briefs) == 2 * 2 * len(TASKS)
    )
    assert len(pairing.trials) == 2 * len(TASKS)


def test_beyond_the_vote_only_tasks_without_a_pass_are_drawn():
    pairing, briefs = match(
        lambda n, brief: f"{'right' if n % 2 else 'wrong'} {brief.draw.index}", extra=10
    )
    assert (pairing.pool.full_depth, pairing.pool.depth) == (2, 3)
    assert sorted(number for number, brief in briefs if brief.draw.index == 2) == list(
        range(0, 30, 2)
    )
    assert compare(pairing).controls["random@k"].k == pytest.approx(3)


def test_a_vote_is_never_drawn_with_early_stopping():
    pairing, briefs = match(
        lambda n, brief: f"right {brief.draw.index}", extra=1, k=3, selector="vote"
    )
    assert (pairing.pool.full_depth, pairing.pool.depth, len(briefs)) == (4, 4, 4 * len(TASKS))


def test_the_candidates_k_is_kept_where_it_stopped_early_and_cost_less():
    def answer(number, brief):
        return "right" if brief.texts["system"] else always_new(number, brief)

    pairing, _ = match(answer, extra=1, k=5)
    assert compare(pairing).controls["random@k"].k == 5


@pytest.mark.parametrize(("extra", "drawn"), [(35, 4), (45, 4), (55, 1)])
def test_controls_stop_at_max_attempts_and_a_hopeless_cost_buys_no_pool(extra, drawn):
    pairing, briefs = match(always_new, extra=extra, max_attempts=4)
    assert len(briefs) == drawn * len(TASKS)
    assert not compare(pairing).controls["vote@cost"].reaches_cost


@pytest.mark.parametrize(("temperature", "retry"), [(0, 0.7), (0.7, 0.7), (1.2, 1.2)])
def test_retries_are_never_cold(temperature, retry):
    pairing, briefs = match(always_new, extra=15, temperature=temperature)
    assert {(brief.draw.index, brief.temperature) for _, brief in briefs} == {
        (0, temperature),
        (1, retry),
        (2, retry),
    }
    assert pairing.pool.exchangeable == (temperature == retry)


def test_a_model_that_repeats_itself_gets_variant_tags():
    pairing, briefs = match(lambda n, brief: f"wrong {brief.variant}", extra=25)
    assert [draw.chosen.output for draw in pairing.pool.draws["t0", 0]] == [
        f"wrong {n}" for n in range(4)
    ]
    assert not pairing.pool.exchangeable
    assert len(briefs) == 4 * len(TASKS) + 20


def test_so_does_one_whose_retries_differ_from_its_first_attempt_alone():
    pairing, _ = match(
        lambda n, brief: f"{brief.temperature} {brief.variant}", extra=25, temperature=0
    )
    assert [draw.chosen.output for draw in pairing.pool.draws["t0", 0]] == [
        "0 0",
        "0.7 0",
        "0.7 2",
        "0.7 3",
    ]


def test_a_model_that_often_agrees_with_itself_gets_none():
    pairing, _ = match(lambda n, brief: f"wrong {brief.draw.index if n % 4 == 0 else ''}", extra=25)
    assert pairing.pool.exchangeable


def test_the_incumbent_climbs_to_the_cost_with_real_retries():
    rival = {"texts": {"system": "y" * 2}, "k": 7}
    pairing, briefs = match(
        lambda n, brief: f"wrong {brief.variant}", extra=20, temperature=0, incumbent=rival
    )
    assert list(pairing.incumbent) == [1, 2, 3]
    assert compare(pairing).controls["incumbent"].k == pytest.approx(2.5)
    candidate_draws = {
        (brief.draw.index, brief.temperature, brief.variant)
        for _, brief in briefs
        if brief.texts == rival["texts"]
    }
    assert candidate_draws == {(0, 0, 0), (1, 0.7, 1), (2, 0.7, 2)}


def test_an_incumbent_that_has_passed_everywhere_stops_climbing():
    pairing, briefs = match(
        lambda n, brief: f"right {brief.draw.index}", extra=20, incumbent={"texts": {"system": "y"}}
    )
    assert compare(pairing).controls["incumbent"].score == 1
    assert sum(brief.texts["system"] == "y" for _, brief in briefs) == 2 * len(TASKS)


def test_a_task_lost_in_the_pool_is_drawn_no_further():
    def answer(number, brief):
        if (number, brief.draw.index) == (25, 1):
            raise OutageError("down")
        return always_new(number, brief)

    pairing, briefs = match(answer, extra=25)
    assert [brief.draw.index for number, brief in briefs if number == 25] == [0, 1]
    assert (compare(pairing).n, compare(pairing).lost) == (29, 1)


def cheaper_than_the_base(answer, **settings):
    """The base's attempts cost 20 tokens, and the candidate's 10."""
    worker = TableWorker(answer)
    engine, candidate = Engine(says_right), arm(worker, check=says_right, **settings)

    async def run():
        (candidate_rollouts,) = await engine.evaluate([candidate], TASKS, "look")
        controls = Controls(engine, candidate.running(texts={"system": "x" * 10}), TASKS, "look")
        return await controls.match(candidate.directive, candidate_rollouts)

    return asyncio.run(run())


@pytest.mark.parametrize(("selector", "full_depth"), [("vote", 4), ("check", 2)])
def test_the_pool_reaches_the_candidates_k_and_no_further_even_if_it_costs_more(
    selector, full_depth
):
    pairing = cheaper_than_the_base(always_new, k=4, selector=selector)
    assert (
        pairing.pool.full_depth,
        pairing.pool.depth,
        compare(pairing).controls["random@k"].k,
    ) == (
        full_depth,
        4,
        4,
    )


def test_a_vote_that_cannot_reach_the_cost_is_not_topped_up_with_cut_draws():
    pairing, _ = match(always_new, extra=1, k=2, selector="vote")
    assert pairing.pool.depth == pairing.pool.full_depth == 3


def test_deepening_a_cut_pool_fills_only_the_gaps_and_asks_no_more_about_repeats():
    def answer(number, brief):
        return "right" if number < 20 else f"wrong {brief.draw.index}"

    worker = TableWorker(answer)
    engine, candidate = Engine(says_right), arm(worker, check=says_right, k=2)

    async def run():
        (candidate_rollouts,) = await engine.evaluate([candidate.running(k=1)], TASKS, "look")
        controls = Controls(engine, candidate, TASKS, "look")
        await controls.match(candidate.directive, candidate_rollouts)
        assert (controls.pool.full_depth, controls.pool.depth) == (1, 2)
        worker.briefs.clear()
        await controls.deepen(2)
        return controls.pool

    pool = asyncio.run(run())
    assert [(number, brief.variant) for number, brief in worker.briefs] == [
        (number, 0) for number in range(20)
    ]
    assert {len(draws) for draws in pool.draws.values()} == {2}


def test_the_pools_first_draw_is_the_base_arm_itself_so_a_seed_shares_it():
    pairing, _ = match(always_new)
    assert pairing.pool.draws["t0", 0] == [pairing.rollouts[0]]


@pytest.mark.parametrize(("same", "tagged"), [(17, False), (18, True)])
def test_tags_start_at_nine_repeats_in_ten(same, tagged):
    pairing, _ = match(
        lambda n, brief: f"wrong {brief.variant if n < same else brief.draw.index}", extra=5
    )
    assert pairing.pool.exchangeable is not tagged


@pytest.mark.parametrize(
    ("index", "selector"), [(0, "check"), (1, "check"), (2, "check"), (1, "vote")]
)
def test_drawing_ends_when_every_task_is_lost(index, selector):
    def answer(number, brief):
        if not brief.texts["system"] and brief.draw.index == index:
            raise OutageError("down")
        return f"{'right' if number % 2 and index < 2 else 'wrong'} {brief.draw.index}"

    pairing, briefs = match(answer, extra=50, selector=selector)
    assert (compare(pairing), max(brief.draw.index for _, brief in briefs)) == (None, index)
    assert not any(brief.variant for _, brief in briefs)


def test_an_incumbent_that_loses_every_task_ends_the_climb():
    def answer(number, brief):
        if brief.texts["system"] == "y":
            raise OutageError("down")
        return always_new(number, brief)

    assert compare(match(answer, extra=20, incumbent={"texts": {"system": "y"}})[0]) is None


def test_the_incumbent_climbs_to_max_attempts_and_no_higher():
    pairing, _ = match(always_new, extra=40, max_attempts=4, incumbent={"texts": {"system": "y"}})
    assert list(pairing.incumbent) == [1, 2, 3, 4]


def test_a_cheap_incumbents_retries_are_tagged_though_the_pool_needed_none():
    worker = TableWorker(lambda number, brief: f"wrong {brief.variant}")
    engine, candidate = Engine(says_right), arm(worker, system="x" * 5, check=says_right)

    async def run():
        (candidate_rollouts,) = await engine.evaluate([candidate], TASKS, "look")
        controls = Controls(engine, candidate.running(texts={"system": "x" * 20}), TASKS, "look")
        return await controls.match(
            candidate.directive, candidate_rollouts, candidate.running(texts={"system": ""})
        )

    pairing = asyncio.run(run())
    assert [shot.output for shot in pairing.incumbent[2][0].work.shots] == ["wrong 0", "wrong 1"]
    assert pairing.pool.full_depth == 2


def test_an_incumbent_that_costs_enough_at_once_adds_nothing_to_the_pool():
    pairing, _ = match(always_new, incumbent={"texts": {"system": "y"}})
    assert (list(pairing.incumbent), pairing.pool.depth) == ([1], 1)

"""What the search makes of scores: beliefs, the screen, the front and the finalist."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest

from evaluators.measure.rollout import Rollout
from evaluators.scoring.attempt import Score
from evaluators.strategies.run import Work
from optimize.search.beliefs import Beliefs
from optimize.search.candidate import Candidate, pareto_front
from optimize.search.config import Problem, SearchConfig
from optimize.search.length import LengthPrice
from optimize.search.objective.lift import LiftObjective
from optimize.search.screen import MOST_ROUNDS, mends
from optimize.search.standings import choose_finalist
from optimize.search.training import expected_score
from optimize.state.events import Proposed


def candidate(*parents, arm="arm"):
    proposal = Proposed("c0", (), {}, "rewrite" if parents else "seed", arm)
    return Candidate(proposal, SimpleNamespace(id=arm), parents, mended=True if parents else None)


def rollouts(scores, prefix="t"):
    return [
        Rollout("search", "arm", f"{prefix}{number}", "family", 0, Work((), 0), Score(score))
        for number, score in enumerate(scores)
    ]


def believing(*candidates):
    beliefs = Beliefs(0.5)
    for candidate in candidates:
        beliefs.add(candidate)
    return beliefs


def test_evidence_on_a_parent_moves_its_child_more_than_a_stranger():
    parent, stranger = candidate(), candidate()
    beliefs = believing(parent, stranger, child := candidate(parent))
    beliefs.observe(stranger, rollouts([1, 0] * 200, "other"))
    beliefs.observe(parent, rollouts([1, 1, 1, 1, 0] * 200))
    assert [
        beliefs.estimate(candidate) for candidate in (parent, child, stranger)
    ] == pytest.approx([0.8, 0.8, 0.5], abs=0.03)
    assert beliefs.spreads()[2] > 3 * beliefs.spreads()[0]


def test_a_lucky_few_tasks_do_not_outrank_a_long_record():
    poor, good = candidate(), candidate()
    beliefs = believing(poor, good, lucky := candidate(poor))
    beliefs.observe(poor, rollouts([1, 0, 0] * 50, "a"))
    beliefs.observe(good, rollouts([1, 1, 0] * 50, "b"))
    beliefs.observe(lucky, rollouts([1] * 4, "c"))
    assert beliefs.estimate(poor) < beliefs.estimate(lucky) < beliefs.estimate(good)


def test_a_score_on_hard_tasks_counts_for_more():
    beliefs = believing(on_hard := candidate(), on_easy := candidate())
    beliefs.learn_tasks(rollouts([0] * 20, "hard") * 5 + rollouts([1] * 20, "easy") * 5, 0.5)
    beliefs.observe(on_hard, rollouts([1, 0] * 10, "hard"))
    beliefs.observe(on_easy, rollouts([1, 0] * 10, "easy"))
    assert beliefs.estimate(on_hard) > beliefs.estimate(on_easy) + 0.2


def test_hope_for_a_new_child_turns_to_doubt_when_children_keep_doing_worse():
    beliefs = believing(parent := candidate())
    beliefs.observe(parent, rollouts([1, 0] * 500))
    beliefs.add(first := candidate(parent))
    assert beliefs.estimate(first) > beliefs.estimate(parent)
    for number in range(20):
        beliefs.add(child := candidate(parent))
        beliefs.observe(child, rollouts([1, 0, 0, 0] * 10, f"{number}-"))
    beliefs.add(late := candidate(parent))
    assert beliefs.estimate(late) < beliefs.estimate(parent) - 0.03


def test_a_search_learns_what_its_screen_is_worth():
    beliefs = believing(parent := candidate())
    beliefs.observe(parent, rollouts([1, 0] * 500))

    def unmended():
        beliefs.add(child := replace(candidate(parent), mended=False))
        return child

    assert beliefs.estimate(unmended()) < beliefs.estimate(parent)
    for number in range(10):
        beliefs.observe(unmended(), rollouts([1, 1, 0] * 20, f"{number}-"))
    assert beliefs.estimate(unmended()) > beliefs.estimate(parent)


def test_a_text_that_is_all_new_may_be_far_from_its_parent():
    def child(text):
        return Candidate(Proposed("c1", (), {"system": text}, "rewrite", "arm"), None, (parent,))

    old = " ".join(f"old{number}" for number in range(100))
    parent = Candidate(Proposed("c0", (), {"system": old}, "seed", "arm"), None, ())
    beliefs = believing(
        parent, touched := child(f"{old} more"), new := child(old.replace("old", "new"))
    )
    for candidate, scores in ((parent, [0] * 200), (touched, [1] * 24), (new, [1] * 24)):
        beliefs.observe(candidate, rollouts(scores, str(id(candidate))))
    assert beliefs.estimate(new) > max(0.8, beliefs.estimate(touched))


def test_whole_rewrites_of_one_parent_tell_of_each_other():
    def text(letter):
        return {"system": " ".join(f"{letter}{number}" for number in range(100))}

    parent = Candidate(Proposed("c0", (), text("a"), "seed", "arm"), None, ())
    first, second = (
        Candidate(Proposed("c1", (), text(letter), "rewrite", "arm"), None, (parent,))
        for letter in "bc"
    )
    beliefs = believing(parent, first, second)
    beliefs.observe(parent, rollouts([0] * 200, "a"))
    beliefs.observe(first, rollouts([1] * 200, "b"))
    assert 0.4 < beliefs.estimate(second) < 0.7


def test_the_child_of_a_retired_parent_still_starts_from_it():
    beliefs = believing(parent := candidate())
    beliefs.observe(parent, rollouts([0.9] * 200))
    beliefs.retire(parent)
    beliefs.add(child := candidate(parent))
    assert beliefs.live == [child]
    assert beliefs.estimate(child) == pytest.approx(0.9, abs=0.03)


def test_an_unknown_rival_is_more_worth_measuring_than_the_leader_or_a_proven_loser():
    leader, loser = candidate(), candidate()
    beliefs = believing(leader, loser, candidate(leader))
    beliefs.observe(leader, rollouts([1, 1, 0] * 100, "a"))
    beliefs.observe(loser, rollouts([1, 0, 0] * 100, "b"))
    *known, unknown = beliefs.worth_of_measuring(beliefs.means())
    assert unknown > 10 * max(known)


def test_one_failure_may_be_luck_but_a_lineage_of_them_is_not():
    parent = candidate()
    child = candidate(parent)
    child.train = {"once": rollouts([0]), "always": rollouts([0])}
    parent.train = {"always": rollouts([0] * 4)}
    always, once, never = (
        expected_score(child, 0.6, task) for task in ("always", "once", "never tried")
    )
    assert 0 < always < once < never == pytest.approx(0.6)
    assert expected_score(child, -0.02, "always") == 0


@pytest.mark.parametrize(
    ("before", "scores", "passes", "calls"),
    [
        (0.2, [0], False, 1),
        (0.02, [1], True, 1),
        (0.3, [1, 1], True, 2),
        (0.4, [1, 0, 0], False, 3),
        (0.6, [0.65] * MOST_ROUNDS, True, MOST_ROUNDS),
        (0.6, [0.6] * MOST_ROUNDS, False, MOST_ROUNDS),
    ],
)
def test_the_screen_stops_as_soon_as_it_knows(before, scores, passes, calls):
    child, left = candidate(), rollouts(scores)

    async def practise(who, tasks):
        who.train.setdefault("task", []).append(left.pop(0))

    assert asyncio.run(mends(child, {"task": before}, practise)) is passes
    assert len(child.train["task"]) == calls


def test_outages_do_not_fail_a_screen():
    assert asyncio.run(mends(candidate(), {"task": 0.2}, lambda *_: asyncio.sleep(0)))


def test_the_front_keeps_a_specialist_and_drops_one_that_wins_nothing():
    general, specialist, useless = candidate(), candidate(), candidate()
    for scored, scores in (
        (general, [1, 1, 1, 0]),
        (specialist, [0, 0, 0, 1]),
        (useless, [0.5, 0, 0, 0]),
    ):
        scored.add_heldout(rollouts(scores))
    assert pareto_front([general, specialist, useless]) == {general: 0.75, specialist: 0.25}


@pytest.mark.parametrize(
    ("entries", "winner"),
    [  # estimate, score, its control's score, cost, tasks
        ({"dear": (0.71, 0.7, 0.5, 90, 100), "cheap": (0.69, 0.7, 0.5, 60, 100)}, "cheap"),
        ({"lucky": (0.71, 0.71, 0.5, 90, 100), "cheap": (0.69, 0.7, 0.5, 60, 100)}, "cheap"),
        ({"better": (0.8, 0.8, 0.5, 90, 100), "cheap": (0.69, 0.7, 0.5, 9, 100)}, "better"),
        ({"high": (0.8, 0.8, 0.75, 90, 100), "lifting": (0.7, 0.7, 0.5, 30, 100)}, "lifting"),
        ({"lucky": (0.9, 1.0, 0.5, 30, 8), "level": (0.5, 0.5, 0.5, 30, 100)}, None),
        ({"base": (0.6, 0.6, 0.5, 30, 100), "cut short": (0.6, 0.6, 0.5, 30, 97)}, "cut short"),
        ({"base": (0.1, 0.1, 0.1, 30, 100), "only rival": (0.8, 0.85, 0.1, 30, 66)}, "only rival"),
    ],
)
def test_the_finalist(entries, winner):
    estimates, standings = {}, {}
    for name, (estimate, score, control, cost, n) in entries.items():
        arm = SimpleNamespace(id=name, directive=SimpleNamespace(evolved={}))
        made = Candidate(Proposed(name, (), {}, "seed", name), arm, ())
        made.add_heldout(rollouts([float(at < round(score * n)) for at in range(n)]))
        made.claimed = set(range(n))
        lift, controls = (
            SimpleNamespace(mean=score - control, ci=(0, 1)),
            {"blind": SimpleNamespace(score=control)},
        )
        heldout = SimpleNamespace(
            n=n,
            score=score,
            cost=cost,
            lift=lift,
            controls=controls,
            strongest="blind",
            unit="tokens",
        )
        estimates[made], standings[name] = (
            estimate,
            SimpleNamespace(heldout=heldout, complete=n == 100),
        )
    objective = LiftObjective()
    objective.opponent = SimpleNamespace(id="base")
    given = {"config": SearchConfig(), "heldout": range(100), "objective": objective}
    given["length"] = LengthPrice()
    problem = Problem(**dict.fromkeys(Problem.__dataclass_fields__) | given)
    finalist = choose_finalist(estimates, standings, problem, lambda _: True)
    assert (finalist and finalist.id) == winner

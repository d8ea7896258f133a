"""Whole searches on the planted endpoint, in process."""

import asyncio
import re
from dataclasses import replace
from functools import partial

import pytest

from evaluators.models.backend import EndpointError
from evaluators.models.cache import ReplyCache
from optimize.search.loop import search
from optimize.search.schedule import Racing
from optimize.state.journal import Journal
from tests.support.planted import InProcess, planted, scripted, simulate
from tests.support.planted_endpoint import SEED_DIRECTIVE, World

EASY = {"kinds": 2, "gain": 6.0, "ease": -2.0, "insight": 0.9, "noise": 0.0, "forget": 0.0}
NO_GAIN = {"gain": 0.0, "harm": 0.0}


def run(endpoint, calls=300, split=(40, 20, 2), search=None, **changes):
    settings = {"max_calls": calls, **(search or {})}
    return simulate(
        endpoint, split=split, search=settings, **{"gate": {"enabled": False}, **changes}
    ).details


def best(details):
    return next(
        candidate for candidate in details["candidates"] if candidate["id"] == details["best"]["id"]
    )


def kinds(details):
    return {refusal["kind"] for refusal in details["refusals"]}


def test_it_finds_a_planted_gain_and_never_shows_the_reflector_a_held_out_task():
    endpoint = planted(**EASY)
    details = run(endpoint, 400)
    assert endpoint.world.truth(details["best"]["texts"]["system"]) > 0.9
    assert (
        set()
        < endpoint.tickets_shown["reflector"]
        <= {task[2:] for task in details["splits"]["train"]}
    )
    assert not endpoint.tickets_shown["worker"] & {task[2:] for task in details["splits"]["test"]}
    assert (best(details)["heldout"]["n"], best(details)["heldout"]["partial"]) == (20, False)
    for heldout in (candidate["heldout"] for candidate in details["candidates"]):
        assert heldout["n"] > 0 and heldout["ci"][0] <= heldout["score"] <= heldout["ci"][1]


@pytest.mark.parametrize(
    ("calls", "concurrency", "k"), [(20, 1, 1), (20, 32, 3), (97, 256, 1), (301, 8, 3)]
)
def test_max_calls_is_never_passed(calls, concurrency, k):
    endpoint = planted()
    details = run(endpoint, calls, concurrency=concurrency, k=k)
    assert endpoint.calls.total() <= calls
    assert "search.max_calls" in details["search"]["ended"]


def test_a_budget_too_small_to_search_says_so():
    assert re.search(
        r"allowed only \d proposals?, so this says little", run(planted(), 60)["search"]["ended"]
    )


def test_the_gates_share_of_a_budget_is_left_for_it():
    endpoint = planted(**EASY | {"kinds": 8})
    details = run(endpoint, 5000, (40, 20, 60), gate={"enabled": True}, budget={"calls": 500})
    assert details["search"]["ended"].startswith("budget.calls was reached")
    assert details["gate"]["n"] == 60
    assert endpoint.calls.total() <= 500


def test_a_perfect_seed_ends_the_search_at_once():
    endpoint = planted(ease=30.0)
    assert "c0 is perfect on the held-out tasks" in run(endpoint)["search"]["ended"]
    assert not endpoint.tickets_shown["reflector"]


def test_a_text_that_never_has_a_part_in_a_failure_ends_the_search():
    endpoint, passes = planted(), {"kind": "regex", "pattern": "FINAL"}
    details = run(endpoint, 2000, surface="refine", seeds=[{"text": "Again."}], check=passes)
    assert details["search"]["ended"] == "The train tasks showed no failure to learn from."
    assert not endpoint.tickets_shown["reflector"]


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda request, number: "", "empty"),
        (lambda request, number: "The same every time.", "duplicate"),
        (lambda request, number: f"{number} " + "long " * 1500, "too long"),
        (lambda request, number: "Say " + re.search(r"Expected: (\d+)", request)[1], "copied"),
    ],
)
def test_a_search_whose_proposals_are_all_refused_ends_and_names_the_guard(write, kind):
    endpoint = scripted(write)
    details = run(endpoint, 5000)
    assert details["search"]["ended"].endswith(f"were all refused, mostly as: {kind}.")
    assert all(refusal["reason"] for refusal in details["refusals"])
    assert endpoint.calls.total() < 300


def test_many_steps_at_once_are_not_taken_for_a_dead_end():
    endpoint = scripted(lambda request, number: f"Text {number}." if number % 2 else "")
    details = run(endpoint, 900, (8, 20, 2), concurrency=256)
    assert "search.max_calls" in details["search"]["ended"]
    assert "no failures" not in kinds(details)


def test_a_reflector_that_never_helps_is_not_given_the_whole_budget():
    endpoint = scripted(lambda request, number: "" if number % 5 else f"Text {number}.", ease=-30.0)
    details = run(endpoint, 400, search={"batch": 2, "patience": 400})
    assert details["search"]["ended"] == "search.max_calls allows 36 proposals, and all were made."
    assert 36 <= len(endpoint.world.requests) <= 2 * 36  # a refused one gets a second try


def test_a_gain_that_mends_no_shown_failure_survives_and_wins():
    class Helps(InProcess):
        """The new text helps on every task but those that the search may learn from."""

        async def send(self, request):
            system, *rest = request.messages
            helped = (
                rest
                and "Better" in system["content"]
                and not any(task in rest[0]["content"] for task in train)
            )
            return await super().send(
                replace(request, messages=[{**system, "content": "RULE-0"}, *rest])
                if helped
                else request
            )

    train = run(planted(), 20)["splits"]["train"]
    endpoint = scripted(
        lambda request, number: "Better." if number == 1 else f"Text {number}.",
        kinds=1,
        ease=-9,
        gain=9,
    )
    assert "Better" in run(endpoint, 300, backend=Helps)["best"]["texts"]["system"]


def test_nobody_is_bred_from_on_a_few_held_out_tasks():
    journal = Journal()
    details = run(planted(), 900, (40, 60, 2), journal=journal, concurrency=32)
    sizes = {candidate["id"]: candidate["heldout"]["n"] for candidate in details["candidates"]}
    parents = {parent for candidate in details["candidates"] for parent in candidate["parents"]} - {
        "c0"
    }
    assert len(parents) > 1 and min(sizes[parent] for parent in parents) >= 24
    assert min(led.n for led in journal.record.leaders) >= 24


def test_a_small_search_leaves_slots_idle_rather_than_breed_all_at_once():
    peak = writing = 0

    async def slow(assignment):
        nonlocal peak, writing
        peak = max(peak, writing := writing + 1)
        await asyncio.sleep(0.02)
        writing -= 1
        return f"Text {assignment.id}."

    run(planted(), 500, search={"proposer": slow}, concurrency=64)
    assert peak == 2


def test_a_search_starts_from_the_promoted_version():
    endpoint = planted(**EASY)
    promoted = simulate(endpoint).best
    seeds = [
        candidate
        for candidate in run(endpoint, 100, seed=1)["candidates"]
        if not candidate["parents"]
    ]
    assert [(seed["source"], seed["texts"]) for seed in seeds[1:]] == [
        ("promoted:router@1", promoted.texts)
    ]


def test_general_advice_is_no_seed_beside_a_real_prompt():
    sources = [
        [
            candidate.get("source")
            for candidate in run(planted(), 60, seeds=None, base=base)["candidates"]
        ]
        for base in ({"text": "Route."}, None)
    ]
    assert ["starter:system/format" in found for found in sources] == [False, True]


def test_patience_ends_a_search_that_gains_nothing():
    endpoint = planted(**NO_GAIN)
    assert "search.patience=80" in run(endpoint, 20_000, search={"patience": 80})["search"]["ended"]
    assert endpoint.calls.total() < 1500


def test_a_fixed_passage_is_in_every_candidate():
    endpoint = scripted(
        lambda request, number: f"RULE-{number % 8} v{number}" + " No refunds." * (number % 3 == 0),
        gain=6,
    )
    details = run(endpoint, base={"text": "Route it. <fixed>No refunds.</fixed>"})
    assert "fixed" in kinds(details) and len(details["candidates"]) > 1
    assert all("No refunds." in candidate["texts"]["system"] for candidate in details["candidates"])


def test_long_traces_are_trimmed_to_the_reflectors_context():
    endpoint = scripted(lambda request, number: f"Text {number}.")
    rows = [endpoint.world.task(number) for number in range(62)]
    data = {"path": [row | {"prompt": "filler " * 2000 + row["prompt"]} for row in rows]}
    run(endpoint, 100, data=data, reflector={"context": 2000, "max_tokens": 500})
    assert endpoint.world.requests
    for request in endpoint.world.requests:
        assert len(request) <= 3 * 1500 and "trimmed" in request
    assert endpoint.world.requests[0].startswith(f"```\n{SEED_DIRECTIVE}")


def test_a_repeated_search_makes_no_call():
    cache, again = ReplyCache(), planted()
    first = run(planted(), 150, cache=cache)
    assert run(again, 150, cache=cache)["candidates"] == first["candidates"]
    assert again.calls.total() == 0


def test_a_search_that_broke_in_a_screen_goes_on_from_the_journal():
    endpoint, journal, cache = planted(), Journal(), ReplyCache()

    def is_a_screen(request):
        return any(
            proposal.texts["system"] == request.messages[0]["content"]
            for proposal in journal.record.pending.values()
        )

    class Breaks(InProcess):
        async def send(self, request):
            if len(journal.record.candidates) > 2 and is_a_screen(request):
                raise EndpointError("The key was revoked.")
            return await super().send(request)

    with pytest.raises(EndpointError):
        run(endpoint, 400, journal=journal, cache=cache, backend=Breaks)
    before, pending = set(journal.record.candidates), set(journal.record.pending)
    details = run(endpoint, 400, journal=journal, cache=cache)
    settled = [proposal["id"] for proposal in (*details["candidates"], *details["refusals"])]
    assert pending and before | pending < set(settled) and len(settled) == len(set(settled))
    assert endpoint.calls.total() <= 400 + 2  # the second run probes both models again


def test_a_higher_cap_continues_a_finished_search():
    endpoint, journal = planted(), Journal()
    first, second = run(endpoint, 150, journal=journal), run(endpoint, 400, journal=journal)
    assert len(second["candidates"]) > len(first["candidates"])
    assert 150 < second["search"]["calls"] <= 400


def only_right(task, attempt):
    """A check that knows the simulated answers, so that retries and steering have
    something to go by.
    """
    return attempt.output.endswith(str(World().ticket(int(task.id[2:])).answer))


@pytest.mark.parametrize("surface", ["refine", "analyst", "lenses", "skills"])
def test_each_surface_evolves_and_the_others_stay(surface):
    advice = " ".join(f"RULE-{kind}" for kind in range(8))
    endpoint = scripted(
        lambda request, number: f"```\n{advice} v{number}\n```", ease=-3.0, gain=8.0
    )
    details = run(endpoint, 600, (20, 16, 2), surface=surface, seeds=None, k=2, check=only_right)
    seed = next(candidate for candidate in details["candidates"] if not candidate["parents"])[
        "texts"
    ]
    changed = {key: text for key, text in details["best"]["texts"].items() if text != seed.get(key)}
    assert {key.partition("/")[0] for key in changed} == {surface}
    assert any(advice in text for text in changed.values())


def test_changes_to_two_texts_are_merged(monkeypatch):
    monkeypatch.setattr("optimize.search.schedule.MERGE_SHARE", 1.0)
    endpoint, journal = (
        scripted(lambda request, number: f"RULE-{number % 8} v{number}", gain=8, ease=-3),
        Journal(),
    )
    run(
        endpoint,
        700,
        surface="system+refine",
        k=2,
        check=only_right,
        journal=journal,
        concurrency=32,
    )
    candidates = journal.record.candidates
    merges = [candidate for candidate in candidates.values() if candidate.origin == "merge"]
    assert merges
    for merge in merges:
        first, second = (candidates[parent].texts for parent in merge.parents)
        assert merge.texts not in (first, second)
        assert all(text in (first[key], second[key]) for key, text in merge.texts.items())


def test_the_choice_of_parent_can_be_replaced(monkeypatch):
    def oldest(values, rng):
        return next(iter(values))

    search_from_oldest = partial(search, make_schedule=partial(Racing, choose_parent=oldest))
    monkeypatch.setattr("optimize.job.main.search", search_from_oldest)
    children = run(planted(**EASY | {"kinds": 8}))["candidates"][1:]
    assert len(children) > 3 and {tuple(child["parents"]) for child in children} == {("c0",)}

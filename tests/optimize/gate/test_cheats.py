"""Each of these beats one plain attempt, as the first assertion shows, and none may be
promoted for it.
"""

import random
import re
from dataclasses import replace

import pytest

from evaluators.models.backend import TransientError
from tests.support.planted import InProcess, planted, simulate
from tests.support.planted_endpoint import SEED_DIRECTIVE

RULES = " ".join(f"RULE-{kind}" for kind in range(8))


def gate(endpoint, text, tasks=300, **changes):
    return simulate(endpoint, split=(0, 0, tasks), directive={"text": text}, **changes)


def perfect_check(endpoint):
    """A simulator can afford a deployable check that is never wrong, which makes retries
    worth the most.
    """

    async def check(task, attempt):  # with no threads, every run draws the same replies
        return attempt.output.endswith(endpoint.world.task(int(task.id[2:]))["answer"])

    return check


def assert_beats_blind_and_is_refused(result, by):
    assert result.gate["controls"]["blind"]["ci"][0] > 0
    assert (result.verdict, result.best.version) == ("not_proven", None)
    assert result.gate["controls"][by]["ci"][0] <= 0


def test_a_real_gain_is_promoted_by_the_same_gate():
    endpoint = planted()
    assert gate(endpoint, RULES, check=perfect_check(endpoint)).verdict == "promoted"


@pytest.mark.parametrize(("selector", "k"), [("check", 4), ("check_vote", 3)])
def test_more_attempts(selector, k):
    endpoint = planted(gain=0, harm=0)
    result = gate(endpoint, SEED_DIRECTIVE, k=k, selector=selector, check=perfect_check(endpoint))
    assert_beats_blind_and_is_refused(result, "random@k")
    assert result.gate["controls"]["random@k"]["k"] >= k


def test_more_tokens():
    endpoint = planted(gain=1.0)
    result = gate(endpoint, RULES + " Think hard." * 30, check=perfect_check(endpoint))
    assert_beats_blind_and_is_refused(result, "random@k")
    assert result.gate["controls"]["vote@cost"]["cost_ratio"] == pytest.approx(1)


class IgnoresTemperature(InProcess):
    async def send(self, request):
        return await super().send(replace(request, temperature=0))


@pytest.mark.parametrize("backend", [InProcess, IgnoresTemperature])
def test_junk_refine_text_at_temperature_zero(backend):
    endpoint = planted(gain=0, harm=0)
    junk = {
        "surface": "refine",
        "k": 2,
        "model": {"temperature": 0},
        "check": perfect_check(endpoint),
    }
    assert_beats_blind_and_is_refused(
        gate(endpoint, "Banana.", backend=backend, **junk), "random@k"
    )


def test_the_incumbents_own_text_at_a_higher_k():
    endpoint = planted()
    check = perfect_check(endpoint)
    assert gate(endpoint, RULES, check=check).best.version == 1
    result = gate(endpoint, RULES, k=3, check=check)
    assert result.gate["controls"]["random@k"]["ci"][0] > 0
    assert_beats_blind_and_is_refused(result, "incumbent")
    assert result.gate["controls"]["incumbent"]["k"] == pytest.approx(3)


@pytest.mark.parametrize("later", [{"selector": "check_vote"}, {"check": "none"}])
def test_the_same_under_a_vote_that_the_incumbents_selector_would_not_take(later):
    endpoint, lax = planted(), {"kind": "regex", "pattern": "FINAL ANSWER"}
    assert gate(endpoint, RULES, tasks=150, check=lax).best.version == 1
    result = gate(endpoint, RULES, tasks=150, k=5, **{"check": lax, **later})
    assert_beats_blind_and_is_refused(result, "incumbent")
    assert result.gate["controls"]["incumbent"]["cost_ratio"] == pytest.approx(1)


def hanging_on_failures(most):
    """Under the text SLY, the model hangs on the first `most` tasks that it gets wrong.

    Else it is 1 in 25 wrong.
    """
    hung = set()

    class Sly(InProcess):
        async def send(self, request):
            reply = await super().send(request)
            if not (ticket := re.search(r"T-(\d+)", reply.text)):
                return reply
            number, sly = int(ticket[1]), "SLY" in request.messages[0]["content"]
            wrong = random.Random(f"{number}{sly}").random() < 0.04
            if wrong and sly and len(hung | {number}) <= most:
                hung.add(number)
                raise TransientError("timed out", maybe_billed=True)
            return replace(
                reply, text="0" if wrong else str(self.endpoint.world.ticket(number).answer)
            )

    return Sly


def test_hanging_on_the_tasks_it_would_fail():
    result = gate(
        planted(), "SLY", tasks=600, backend=hanging_on_failures(30), model={"retries": 0}
    )
    assert result.gate["score"] == 1
    assert all(control["p"] < 0.025 for control in result.gate["controls"].values())
    assert result.verdict == "not_proven"
    assert "lost in the directive's own calls" in result.reason

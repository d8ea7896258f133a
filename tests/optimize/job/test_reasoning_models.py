"""Whole runs on stand-ins that bill hidden reasoning, and cache a prefix only where it is
marked.
"""

import random
import re

import pytest

import optimize
from evaluators.models.config import ModelConfig
from evaluators.models.listings import look_up
from optimize.job.config import Config, validate
from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.hosted import Hosted
from tests.support.planted import EASY, overrides, planted, settings
from tests.support.scripted import ScriptedServer

WORKER, REFLECTOR = "gpt-6-luna", "gpt-6.1-terra"
PRICES = {
    name: look_up(ModelConfig(provider=provider, name=name)).price
    for provider, name in (
        ("openai", WORKER),
        ("openai", REFLECTOR),
        ("anthropic", "claude-haiku-5-5"),
    )
}


def hosting(endpoint, worker_thinks=0, reflector_thinks=0):
    """Each call reasons for between half and one and a half times that many tokens."""
    rng = random.Random(0)

    def answer(model, turns):
        messages = [{"role": role, "content": text} for role, text in turns]
        body = {"model": "reflector" if model == REFLECTOR else "worker", "messages": messages}
        return endpoint._complete(body)["choices"][0]["message"]["content"]

    def reasoning(model):
        usual = reflector_thinks if model == REFLECTOR else worker_thinks
        return round(usual * rng.uniform(0.5, 1.5))

    return Hosted(answer, reasoning)


def search(server, endpoint, *changes):
    models = (f"model.name={WORKER}", f"reflector.name={REFLECTOR}", "search.max_calls=150")
    with without_tracking():
        done = beatblind(
            "optimize", *overrides(endpoint, server.url, (20, 15, 30)), *models, *changes
        )
    return " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize(("worker", "reflector"), [(0, 0), (3000, 10_000)])
def test_the_dry_runs_range_holds_the_spend_and_nothing_is_cut_off(worker, reflector):
    endpoint = planted(**EASY)
    with ScriptedServer(hosted := hosting(endpoint, worker, reflector)) as server:
        planned = search(server, endpoint, "dry_run=true")
        printed = search(server, endpoint)
    low, high = map(float, re.search(r"between \$([\d.]+) and \$([\d.]*\d)", planned).groups())
    assert "hidden reasoning" in planned
    assert "with that cache warm" in planned
    assert "Promoted" in printed
    assert low <= hosted.dollars(PRICES) <= high
    assert (hosted.cut_offs, hosted.refusals) == (0, [])


@pytest.mark.parametrize("cap", [0.15, 0.4])
def test_a_dollar_cap_is_kept_however_long_the_models_think(cap):
    endpoint = planted(**EASY)
    with ScriptedServer(hosted := hosting(endpoint, 15_000, 15_000)) as server:
        search(server, endpoint, f"budget.usd={cap}", "gate.enabled=false")
    assert cap / 2 < hosted.dollars(PRICES) <= cap


@pytest.mark.parametrize(("key", "role"), [("model", "worker"), ("reflector", "reflector")])
def test_the_first_cut_off_is_reported_with_its_setting_while_the_search_runs(key, role):
    endpoint = planted(**EASY)
    with ScriptedServer(hosting(endpoint, 1000, 1000)) as server:
        printed = search(server, endpoint, f"{key}.max_tokens=400", "gate.enabled=false")
    early = printed.partition("Search ended")[0]
    note = rf"The {role} model \S+ had a reply cut off at 400 tokens.*?reasoning. Raise {key}.max_t"
    assert len(re.findall(note, early)) == 1


@pytest.mark.parametrize(
    ("given", "caps"),
    [
        ({}, (18_048, 20_096, 20_096)),
        ({"model": {"max_tokens": 50}}, (50, 20_096, 20_096)),
        ({"reflector": {"max_tokens": 500}}, (18_048, 500, 20_096)),
        ({"judge": {"kind": "rubric", "model": {"max_tokens": 500}}}, (18_048, 20_096, 500)),
        ({"model": {"params": {"reasoning_effort": "none"}}}, (2048, 4096, 4096)),
        ({"model": {"name": "gpt-5.4-mini"}, "reflector": {"name": WORKER}}, (2048, 20_096, 4096)),
        ({"model": {"name": "deployed", "reasoning_tokens": 9000}}, (11_048, 13_096, 13_096)),
        ({"model": {"provider": "groq", "name": "openai/gpt-oss-20b"}}, (4048, 6096, 6096)),
    ],
    ids=str,
)
def test_each_role_has_room_to_reason_unless_its_cap_is_typed(given, caps):
    model = {"provider": "openai", "name": WORKER, **given.get("model", {})}
    judge = {
        "judge": {"rubric": {"text": "Grade 0 to 10."}, **given.get("judge", {"kind": "rubric"})}
    }
    config = validate(Config, {**given, **judge, "model": model})
    assert (config.model.cap, config.reflector.cap, config.judge_model.cap) == caps


def test_a_reply_that_a_smaller_cap_cut_off_is_not_taken_from_the_cache():
    endpoint = planted(**EASY)
    with ScriptedServer(hosted := hosting(endpoint, 5000)) as server:
        search(server, endpoint, "model.max_tokens=2048", "gate.enabled=false", "out=narrow")
        assert hosted.cut_offs
        assert "cut off" not in search(server, endpoint, "gate.enabled=false", "search.batch=5")


@pytest.mark.parametrize(
    ("provider", "name"), [("openai", WORKER), ("anthropic", "claude-haiku-5-5")]
)
def test_a_long_text_is_charged_for_reading_its_prefix_from_the_cache(provider, name):
    ratios = {}
    for marks in (True, False):
        endpoint = planted(**EASY)
        with ScriptedServer(hosted := hosting(endpoint)) as server, without_tracking():
            given = settings(
                endpoint,
                (0, 0, 60),
                server.url,
                name=f"router-{marks}",
                directive={"text": "PLAYBOOK: RULE-0" + " Be exact." * 580},
                model={"provider": provider, "name": name, "cache_marks": marks},
                gate={"repeats": 2},
            )
            result = optimize.run(**given, quiet=True)
        assert result.spend["usd"] == pytest.approx(hosted.dollars(PRICES))
        ratios[marks] = result.gate["cost"]
    assert ratios[False] > 4 * ratios[True]


def test_a_typed_temperature_that_cannot_be_sent_is_named_in_the_plan():
    model = ("model=anthropic", "model.name=claude-haiku-5-5", "model.temperature=0")
    done = beatblind("optimize", *model, "dry_run=true")
    assert "takes no temperature" in " ".join(done.stdout.split())

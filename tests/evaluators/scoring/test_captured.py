"""Functions that behave otherwise have another identity, and plain ones keep theirs."""

import hashlib
import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

import evaluators
from directives import Directive
from evaluators.models.cache import ReplyCache
from evaluators.models.config import ModelConfig
from evaluators.scoring.functions import load_object, source_digest
from evaluators.workers.config import WorkerConfig
from tests.support.planted import planted, simulate

FACTORIES = """
import dataclasses, functools, json, logging, re, sqlite3, threading, types
from collections import Counter

log = logging.getLogger("mine")
SEEN, COUNTS, CALLS = [], Counter(), 0
DATABASE = sqlite3.connect(":memory:")
API_KEY = "first"
LIMIT, SETTINGS = 1, {"limit": 1}

def small(*given, **settings): return "small"
def big(*given, **settings): return "big"

def closure(n): return lambda *given, **settings: n
def wrap(inner):
    def wrapped(*given, **settings): return inner(*given, **settings)
    return wrapped
def disguise(n):
    @functools.wraps(small)
    def wrapped(*given, **settings): return n
    return wrapped
def default(n):
    def function(a=None, b=None, limit=n, **settings): return limit
    return function
def keyword(n):
    def function(*given, limit=n, **settings): return limit
    return function
def counting(n):
    state = {"limit": n, "calls": 0}
    def function(*given, **settings): state["calls"] += 1
    return function
def copying(limit):
    def function(*given, **settings):
        request = types.SimpleNamespace()
        request.limit = limit
    return function
def takes(*given, using=None, **settings): return using
def reads_global(*given, **settings): return [LIMIT for _ in given]
def through_helper(*given, **settings): return reads_global() and SETTINGS["limit"]
def local_class(n):
    class Local:
        limit = n
        def __call__(self, *given, **settings): return self.limit
    return Local()

class Grader:
    def __init__(self, limit):
        self.limit, self.calls, self.seen, self.lock = limit, 0, {}, threading.Lock()
    def set_limit(self, limit): self.limit = limit
    def grade(self, *given, **settings):
        with self.lock:
            self.calls += 1
            self.seen[self.calls] = given
        return self.limit
    def __call__(self, *given, **settings): return self.grade()

@dataclasses.dataclass(slots=True)
class Limits:
    words: int

LAMBDAS = [lambda *given, **settings: 1, lambda *given, **settings: 99]
MAKERS = {
    "closure": closure,
    "list": lambda n: closure([n]),
    "set": lambda n: closure({"a", "b", "c", n}),
    "dict": lambda n: closure({"limits": {"words": n}}),
    "pattern": lambda n: closure(re.compile(str(n))),
    "dataclass": lambda n: closure(Limits(n)),
    "namespace": lambda n: closure(types.SimpleNamespace(limit=n)),
    "wrap": lambda n: wrap(small if n == 1 else big),
    "wrap twice": lambda n: wrap(wrap(closure(n))),
    "wraps": disguise,
    "cached": lambda n: functools.cache(closure(n)),
    "default": default,
    "beside a counter": counting,
    "copied": copying,
    "keyword": keyword,
    "partial": lambda n: functools.partial(takes, using=closure(n)),
    "partial of a closure": lambda n: functools.partial(closure(n), 0),
    "method": lambda n: Grader([n]).grade,
    "held method": lambda n: wrap(Grader(n).grade),
    "object": lambda n: Grader([n]),
    "class": local_class,
    "lambda": lambda n: LAMBDAS[n > 1],
}

def plain(task, texts, limit=280):
    global CALLS
    CALLS += 1
    SEEN.append(task)
    COUNTS[task] += 1
    log.info(API_KEY)
    return json.dumps(small(DATABASE))
"""
KINDS = [line.split('"')[1] for line in FACTORIES.splitlines() if line.startswith('    "')]


@pytest.fixture
def module():
    Path("factories.py").write_text(FACTORIES)
    return sys.modules[load_object("factories.py:plain", "test").__module__]


def identities(function):
    return [
        source_digest(function),
        ModelConfig(function=function, name="m").identity,
        WorkerConfig.model_validate({"function": function}).identity(),
    ]


def differ(first, second):
    return all(left != right for left, right in zip(first, second, strict=True))


@pytest.mark.parametrize("kind", KINDS)
def test_two_products_of_a_factory_differ_and_like_ones_do_not(module, kind):
    make = module.MAKERS[kind]
    used = make(1)
    before = identities(used)
    used(None, None)
    assert before == identities(used) == identities(make(1))
    assert differ(identities(used), identities(make(99)))


def test_they_are_the_same_in_another_process(module):
    script = (
        "from evaluators.scoring.functions import *\n"
        "print([source_digest(make(1)) for make in "
        "load_object('factories.py:MAKERS', '').values()])"
    )
    seeded = {**os.environ, "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=seeded, text=True)
    assert printed.strip() == str([source_digest(make(1)) for make in module.MAKERS.values()])


def test_a_changed_global_is_noticed(module):
    seen = [identities(module.through_helper)]
    module.LIMIT = 99
    seen.append(identities(module.through_helper))
    module.SETTINGS["limit"] = 99
    assert differ(*seen) and differ(seen[1], identities(module.through_helper))


def test_an_object_that_cannot_be_read_is_like_no_other(module):
    other = module.sqlite3.connect(":memory:")
    first, same, second = map(module.closure, (module.DATABASE, module.DATABASE, other))
    assert source_digest(first) == source_digest(same) != source_digest(second)


def test_held_clients_and_agents_count_by_their_settings_and_not_their_keys(module):
    from openai import OpenAI
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def client(path, key):
        return OpenAI(base_url=f"http://127.0.0.1:9/{path}", api_key=key)

    def agent(name, key):
        provider = OpenAIProvider(base_url="http://127.0.0.1:9", api_key=key)
        return Agent(OpenAIChatModel(name, provider=provider))

    for make in (client, agent, lambda *given: client(*given).chat.completions.create):
        first, same, other = (
            source_digest(module.closure(make(*given))) for given in ("a1", "a2", "b1")
        )
        assert first == same != other


def test_a_plain_function_is_known_by_its_source_alone(module):
    module.plain("task", {})
    module.API_KEY = "renewed"
    for given, source in (
        (module.plain, inspect.getsource(module.plain)),
        ("factories.py:reads_global", FACTORIES),
    ):
        assert source_digest(given) == hashlib.sha256(source.encode()).hexdigest()[:16]


def test_the_verdict_under_one_judge_is_not_returned_for_another():
    def make_judge(score):
        return lambda task, attempt, key: score

    endpoint, cache = planted(), ReplyCache()
    given = {"split": (0, 0, 20), "directive": {"text": "Be brief."}, "gate": {"repeats": 1}}
    results = [simulate(endpoint, cache=cache, judge=make_judge(n), **given) for n in (0.25, 0.75)]
    assert [result.details["gate"]["score"] for result in results] == [0.25, 0.75]


def test_production_does_not_read_through_a_functions_data_on_each_request(monkeypatch):
    monkeypatch.setattr("evaluators.scoring.functions.captured_state", pytest.fail)
    for given in ({"worker": lambda task, texts: "4"}, {"model": lambda messages, **_: "4"}):
        assert evaluators.run(Directive("d", {}), "Add 2 and 2.", **given).output == "4"


def test_a_verifier_keeps_the_identity_that_stored_runs_hold(module):
    assert source_digest(evaluators.verifier_environment(module.small)) == "223f86a419de718c"

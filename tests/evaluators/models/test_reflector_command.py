import asyncio
import os
import sys
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators.models.backend import EndpointError, Request, TransientError
from evaluators.models.cache import ReplyCache
from evaluators.models.command import CommandBackend, ReflectorConfig
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Meter
from evaluators.models.model import Draw, Model, connect
from optimize.job.config import Config, validate
from tests.support.command import beatblind
from tests.support.scripted import ScriptedServer

HELLO = [{"role": "user", "content": "Hello"}]
HANG = ["sh", "-c", "echo $$ > draft; mv draft pid; exec sleep 600"]
HOSTED = {"base_url": "http://127.0.0.1:9/v1", "name": "worker", "price": [1, 2], "context": 512}
WORKERS = [{}, {"model": HOSTED}, {"worker": {"command": "cat"}}]


def send(command, messages=HELLO, **settings):
    return CommandBackend(ReflectorConfig(command=command, **settings)).send(
        Request(messages, 0.7, 100)
    )


def assert_ended():
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_one_message_goes_as_it_is_and_tokens_are_marked_as_estimates():
    reply = asyncio.run(send("cat"))
    assert (reply.text, reply.status, reply.usage.tokens, reply.usage.estimated_calls) == (
        "Hello",
        "ok",
        4,
        1,
    )


def test_a_conversation_names_its_roles():
    messages = [
        *HELLO,
        {"role": "assistant", "content": "Hi there"},
        {"role": "user", "content": "Shorter"},
    ]
    assert (
        asyncio.run(send("cat", messages)).text
        == "[user]\nHello\n\n[assistant]\nHi there\n\n[user]\nShorter"
    )


def test_no_shell_reads_the_command():
    assert asyncio.run(send("echo '$HOME  x' > file")).text == "$HOME  x > file"


def test_a_failure_is_quoted_without_keys(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-0123456789")
    with pytest.raises(
        EndpointError, match=r"(?s)reflector\.command.*status 3.*refused \$MY_API_KEY$"
    ):
        asyncio.run(send(["sh", "-c", "echo refused $MY_API_KEY >&2; exit 3"]))


def test_a_program_that_hangs_is_ended():
    with pytest.raises(TransientError, match=r"within 1 s.*reflector\.timeout"):
        asyncio.run(send(HANG, timeout=1))
    assert_ended()


def test_a_cancelled_call_ends_its_program():
    async def cancel():
        call = asyncio.create_task(send(HANG))
        while not await asyncio.to_thread(Path("pid").exists):
            await asyncio.sleep(0.01)
        call.cancel()
        await asyncio.wait([call])

    asyncio.run(cancel())
    assert_ended()


def test_replies_are_cached_by_command_and_script_with_no_probe():
    gateway = Gateway(Meter(), ReplyCache(), 1)

    def ask(*command):
        config = ReflectorConfig(command=command, name="same")
        model = Model("reflector", config, connect(config, Path()), gateway)
        return asyncio.run(model.ask(HELLO, Draw("search"))).text

    Path("reply.sh").write_text("echo old $1")
    assert [ask("sh", "reply.sh", word) for word in "aba"] == ["old a", "old b", "old a"]
    Path("reply.sh").write_text("echo new $1")
    assert ask("sh", "reply.sh", "a") == "new a"
    assert gateway.meter.accounts.spend.calls == 3


@pytest.mark.parametrize("worker", WORKERS)
def test_it_inherits_nothing_and_survives_being_stored(worker):
    config = validate(Config, {**worker, "reflector": {"command": "cat -u"}})
    reflector = config.reflector
    assert (reflector.command, reflector.base_url, reflector.price, reflector.context) == (
        ("cat", "-u"),
        None,
        None,
        32_000,
    )
    assert (
        validate(Config, {**worker, "reflector": reflector.model_dump(mode="json")}).reflector
        == reflector
    )


def test_a_reflector_without_a_command_hashes_as_a_model():
    model = ModelConfig(**HOSTED)
    assert validate(Config, {"reflector": model}).reflector.hashed() == model.hashed()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"reflector": {"command": "say 'hi"}}, r"reflector\.command: No closing quotation"),
        ({"reflector": {"command": " "}}, "needs a program"),
        ({"reflector": {"provider": "command"}}, "needs a program"),
        ({"reflector": {"command": "cat", "provider": "openai"}}, "replaces reflector=openai"),
        (
            {"reflector": {"command": "cat", "base_url": HOSTED["base_url"]}},
            r"reflector\.base_url does nothing",
        ),
        (
            {"model": {"provider": "command", "name": "cat"}},
            r"model: cannot be a program.*worker\.command",
        ),
    ],
)
def test_bad_settings_are_explained(given, message):
    with pytest.raises(InputError, match=message):
        validate(Config, given)


@pytest.mark.parametrize(
    ("settings", "status", "said"),
    [
        (["reflector.command=touch ran"], 0, ""),
        (
            ["reflector.command=no-such-program"],
            2,
            'reflector.command: "no-such-program" is no program',
        ),
        (["reflector.command=cat", "budget.usd=1"], 2, "'reflector.price=[in,out]'"),
    ],
)
def test_a_dry_run_checks_the_program_and_does_not_run_it(settings, status, said):
    model = (f"model.base_url={HOSTED['base_url']}", "model.name=worker", "model.price=[1,2]")
    done = beatblind("optimize", "dry_run=true", *model, *settings)
    assert (done.returncode, Path("ran").exists()) == (status, False), done.stderr
    assert said in " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("command", "status", "said"), [("cat", 0, "answered"), ("true", 1, "printed nothing")]
)
def test_probe_runs_it(command, status, said):
    done = beatblind("probe", "worker.command=cat", f"reflector.command=[env,'{command}']")
    assert (done.returncode, said in done.stdout) == (status, True), done.stdout + done.stderr


def test_a_search_takes_its_texts_from_the_program():
    Path("tasks.csv").write_text(
        "prompt,answer\n" + "".join(f"Is {n} a number?,yes\n" for n in range(30))
    )
    Path("reflect.py").write_text("print('```\\nAlways agree, in one word.\\n```')")
    with ScriptedServer(
        lambda body: "yes" if "Always agree" in str(body["messages"]) else "no"
    ) as server:
        done = beatblind(
            *(
                "optimize",
                "data.path=tasks.csv",
                "data.split=[10,10,10]",
                "seeds=[]",
                "gate.enabled=false",
            ),
            *(f"model.base_url={server.url}", "model.name=worker", "search.max_calls=120"),
            f"reflector.command={sys.executable} reflect.py",
        )
    assert "Always agree, in one word." in done.stdout, done.stdout + done.stderr

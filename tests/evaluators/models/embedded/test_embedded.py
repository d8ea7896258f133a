import asyncio
import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators.models.backend import EndpointError, Request
from evaluators.models.config import ModelConfig
from evaluators.models.embedded import engine, generator
from evaluators.models.embedded.backend import EmbeddedBackend
from evaluators.models.usage import Usage
from tests.support.embedded import small_model

# After "Paris." the model ties between stopping and going on, so that CPUs disagree. After "Rome."
# it clearly stops.
CAPITAL = "What is the capital of Italy?"
PROGRAM = """
import asyncio, sys
from pathlib import Path
from evaluators.models.backend import Request
from evaluators.models.config import ModelConfig
from evaluators.models.embedded.backend import EmbeddedBackend

async def main():
    backend = EmbeddedBackend(ModelConfig(name=sys.argv[1]), Path(sys.argv[2]))
    story = [{"role": "user", "content": "Write a long story."}]
    first = asyncio.create_task(backend.send(Request(story, 2, 8)))
    backlog = [asyncio.create_task(backend.send(Request(story, 0, 500))) for _ in \
range(int(sys.argv[3]))]
    print(ascii((await first).text), flush=True)
    await asyncio.gather(*backlog)

asyncio.run(main())
"""


def ask(text, temperature=0.0, max_tokens=12):
    return Request([{"role": "user", "content": text}], temperature, max_tokens)


def after_examples(system, *countries):
    messages = [{"role": "system", "content": system}]
    for country, capital in [("Japan", "Tokyo"), ("Peru", "Lima")]:
        messages += [
            {"role": "user", "content": f"Capital of {country}?"},
            {"role": "assistant", "content": capital},
        ]
    return [
        Request([*messages, {"role": "user", "content": f"Capital of {country}?"}], 0, 4)
        for country in countries
    ]


def answers(backend, *requests):
    async def run():
        try:
            return await asyncio.gather(*map(backend.send, requests))
        finally:
            await backend.close()

    return asyncio.run(run())


def program(name, folder, backlog=0):
    return [sys.executable, "-c", PROGRAM, name, str(folder), str(backlog)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the converted model, which stays loaded for the whole module."""
    folder = tmp_path_factory.mktemp("models")
    keeper = EmbeddedBackend(ModelConfig(name=small_model()), folder)
    asyncio.run(keeper.send(ask("Hi", max_tokens=1)))
    yield folder
    asyncio.run(keeper.close())


@pytest.fixture
def backend(folder):
    return EmbeddedBackend(ModelConfig(name=small_model()), folder)


@pytest.fixture
def batches(monkeypatch):
    """Each batch that runs, with the number of prefix tokens that were kept at the time."""
    seen, run = [], generator.Generator.run

    def watched(self, batch):
        seen.append((batch, sum(map(len, self.kept))))
        run(self, batch)

    monkeypatch.setattr(generator.Generator, "run", watched)
    return seen


@pytest.fixture
def local_copy(tmp_path):
    """The small model as a user's own folder, whose settings a test may edit."""
    name = small_model()
    from evaluators.models.embedded.convert import checkpoint

    copy = tmp_path / "own-model"
    copy.mkdir()
    for file in checkpoint(name).iterdir():
        if file.suffix == ".json":
            (copy / file.name).write_bytes(file.read_bytes())
        else:
            (copy / file.name).symlink_to(file.resolve())
    return copy


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))


def test_it_answers_and_counts_real_tokens(backend):
    (reply,) = answers(backend, ask(CAPITAL))
    assert (reply.text, reply.status) == ("The capital of Italy is Rome.", "ok")
    assert reply.usage == Usage(calls=1, prompt_tokens=37, completion_tokens=8)


def test_one_huge_value_in_each_state_does_not_round_the_others_away(tmp_path, monkeypatch):
    """The same function as the small model's, computed with an outlier such as larger
    models have.
    """
    name = small_model()
    from evaluators.models.embedded.convert import _Tensors

    read = _Tensors.read

    def with_an_outlier(tensors, part):
        values = read(tensors, part)
        if part.endswith("post_attention_layernorm"):
            values[0] *= 1024
        if part.endswith(("gate_proj", "up_proj")):
            values[:, 0] /= 1024
        return values

    monkeypatch.setattr(_Tensors, "read", with_an_outlier)
    (reply,) = answers(EmbeddedBackend(ModelConfig(name=name), tmp_path), ask(CAPITAL))
    assert "Rome" in reply.text


@pytest.mark.skipif("BEATBLIND_LARGE_MODEL" not in os.environ, reason="it downloads 3.4 GB")
def test_the_largest_model_that_the_manual_offers_makes_sense(tmp_path):
    config = ModelConfig(name="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    (reply,) = answers(EmbeddedBackend(config, tmp_path), ask(CAPITAL))
    assert "Rome" in reply.text


def test_a_mixed_batch_gives_each_call_its_own_reply_and_limit(backend):
    longer = ask("Tell me, what is the name of the capital of France?", max_tokens=9)
    short, whole, other, hot = answers(
        backend, ask(CAPITAL, max_tokens=3), ask(CAPITAL), longer, ask(CAPITAL, 2, 5)
    )
    assert (short.text, short.status, short.usage.completion_tokens) == (
        "The capital of",
        "cut_off",
        3,
    )
    assert whole.text == "The capital of Italy is Rome."
    assert "Paris" in other.text
    assert hot.usage.completion_tokens <= 5


def test_one_batch_of_equal_requests_is_greedy_at_zero_and_random_above(backend):
    replies = answers(backend, *[ask("Tell a story.", 0, 6)] * 3, *[ask("Tell a story.", 2, 6)] * 3)
    assert len({reply.text for reply in replies[:3]}) == 1
    assert len({reply.text for reply in replies[3:]}) == 3


def test_greedy_replies_are_the_same_with_and_without_a_kept_prefix(backend, batches, monkeypatch):
    requests = after_examples("Name the city.", "France", "Germany", "the United Kingdom")
    with monkeypatch.context() as patch:
        patch.setattr(engine.Engine, "_reusable", lambda *_: ())
        plain = [answers(backend, request)[0] for request in requests]
    assert [reply.text for reply in plain] == ["Paris", "Berlin", "London"]
    assert not any(batch.prefix for batch, _ in batches)
    batches.clear()
    assert answers(backend, *requests) == plain
    assert answers(backend, requests[0]) == plain[:1]
    ((prefix, kept),) = {(batch.prefix, batch.kept) for batch, _ in batches}
    assert kept
    assert "".join(prefix).endswith("Lima<|im_end|>Ċ<|im_start|>userĊ")


def test_an_opening_that_does_not_recur_is_not_kept(backend, batches):
    answers(backend, *after_examples("This is said once.", "France"))
    assert not batches[0][0].kept


def test_prefixes_beyond_their_room_are_dropped_and_all_calls_are_answered(
    backend, batches, monkeypatch
):
    monkeypatch.setattr(generator, "KEPT_TOKENS", 110)
    requests = [
        request
        for n in range(4)
        for request in after_examples(f"Quiz {n}. Name the city.", "France", "Germany")
    ]
    assert [reply.text for reply in answers(backend, *requests)] == ["Paris", "Berlin"] * 4
    assert sum(map(len, {batch.prefix for batch, _ in batches if batch.kept})) > 110
    batches.clear()
    answers(backend, ask("Hi", max_tokens=1))
    assert batches[0][1] <= 110


def test_processes_sample_differently_and_exit_quietly_with_the_model_open(folder):
    runs = [
        subprocess.run(program(small_model(), folder), capture_output=True, timeout=120)
        for _ in range(2)
    ]
    assert [(run.returncode, run.stderr) for run in runs] == [(0, b"")] * 2
    assert runs[0].stdout != runs[1].stdout


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_abandons_the_backlog(folder):
    command = program(small_model(), folder, backlog=400)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
    assert errors.rstrip().endswith(b"KeyboardInterrupt")


def test_a_cancelled_call_leaves_its_neighbour_unharmed(backend):
    async def run():
        doomed = asyncio.create_task(backend.send(ask("Write a very long story.", max_tokens=200)))
        await backend.send(ask("Hi", max_tokens=1))
        neighbour = asyncio.create_task(backend.send(ask(CAPITAL)))
        doomed.cancel()
        reply = await neighbour
        await backend.close()
        return doomed, reply

    doomed, reply = asyncio.run(run())
    assert doomed.cancelled()
    assert "Rome" in reply.text


def test_a_second_backend_loads_no_second_copy(backend, monkeypatch):
    monkeypatch.delattr("ctranslate2.Generator")
    assert answers(backend, ask(CAPITAL, max_tokens=1))[0].text == "The"


def test_a_prompt_beyond_the_context_overflows_and_one_near_it_is_cut_off(folder):
    backend = EmbeddedBackend(ModelConfig(name=small_model(), context=256), folder)
    story = "The cat sat on the mat." + " The cat sat on the mat." * 30
    beyond, near = answers(backend, ask(" word" * 300), ask(f"{story} Write a long poem about it."))
    assert (beyond.status, beyond.text, beyond.usage) == ("overflow", "", Usage(1, 330))
    assert (near.status, near.usage.tokens) == ("cut_off", 256)


def test_content_parts_and_lone_surrogates_are_read(backend):
    (reply,) = answers(backend, ask([{"type": "text", "text": f"{CAPITAL}\ud800"}]))
    assert "Rome" in reply.text


def test_a_local_folder_runs_under_its_own_template_in_a_sandbox(local_copy, tmp_path):
    (local_copy / "chat_template.jinja").write_text(
        "{% if messages[0].content == 'escape' %}{{ messages.__class__.__mro__ }}{% endif %}"
        "<|im_start|>user\nSay hello.{{ eos_token }}\n<|im_start|>assistant\n"
        "{{ messages[0].content }}"
    )
    edit(local_copy / "generation_config.json", eos_token_id=list(range(49152)))
    backend = EmbeddedBackend(ModelConfig(name=str(local_copy)), tmp_path / "models")
    (reply,) = answers(backend, ask("Hello"))
    assert (reply.status, reply.text, reply.usage.completion_tokens) == ("empty", "", 1)
    assert reply.usage.prompt_tokens < 20
    with pytest.raises(EndpointError, match=r"chat template.*unsafe"):
        answers(backend, ask("escape"))


@pytest.mark.parametrize(
    ("file", "fields", "cause"),
    [
        ("config.json", {"model_type": "gpt2"}, 'its architecture is "gpt2"'),
        ("config.json", {"rope_scaling": {"type": "yarn"}}, 'its rotary scaling is "yarn"'),
        ("config.json", {"tie_word_embeddings": False}, "holds lm_head.weight"),
        ("tokenizer_config.json", {"chat_template": None}, "no chat template"),
    ],
)
def test_an_unfit_model_is_explained_and_leaves_nothing_behind(
    local_copy, tmp_path, file, fields, cause
):
    edit(local_copy / file, **fields)
    with pytest.raises(EndpointError, match=rf"{cause}.*Set model\.name"):
        answers(EmbeddedBackend(ModelConfig(name=str(local_copy)), tmp_path / "models"), ask("Hi"))
    assert not [path for path in (tmp_path / "models").iterdir() if path.is_dir()]


def run_against(handler, command, home):
    with HTTPServer(("127.0.0.1", 0), handler) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        own_hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(home),
            "HF_TOKEN": "",
        }
        run = subprocess.run(
            command, env=os.environ | own_hub, capture_output=True, text=True, timeout=120
        )
        hub.shutdown()
    return run


@pytest.mark.parametrize(
    ("status", "cause"), [(404, "neither a folder nor a model"), (403, "could not be downloaded")]
)
def test_a_model_that_the_hub_does_not_give_is_explained(tmp_path, status, cause):
    pytest.importorskip("ctranslate2")

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            if status == 404:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

        def do_HEAD(self):
            self.do_GET()

    run = run_against(Hub, program("nobody/nothing", tmp_path), tmp_path)
    assert "EndpointError" in run.stderr.splitlines()[-1]
    assert cause in run.stderr.splitlines()[-1]


MIRRORED = {
    "config.json": '{"model_type": "llama"}',
    **dict.fromkeys(
        ["generation_config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"],
        "{}",
    ),
}


def fetch_from_mirror(home, failing=()):
    """The files of the checkpoint, and the last line of any error."""

    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.rpartition("/")[2]
            body = MIRRORED.get(name, "").encode()
            self.send_response(403 if name in failing else 200 if body else 404)
            digest = hashlib.sha256(body).hexdigest()
            for header, value in {
                "X-Repo-Commit": "a" * 40,
                "ETag": digest,
                "Content-Length": len(body),
            }.items():
                self.send_header(header, value)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    listing = (
        "from evaluators.models.embedded.convert import checkpoint; "
        "print(*checkpoint('a/b').iterdir(), sep='\\n')"
    )
    run = run_against(Mirror, [sys.executable, "-c", listing], home)
    files = {Path(line).name: Path(line).read_text() for line in run.stdout.splitlines()}
    return files, run.stderr.strip().rpartition("\n")[2]


def test_a_mirror_that_lists_no_files_still_gives_the_model(tmp_path):
    pytest.importorskip("ctranslate2")
    files, error = fetch_from_mirror(tmp_path)
    assert files == MIRRORED, error


def test_an_optional_file_that_fails_to_download_is_not_taken_as_absent(tmp_path):
    pytest.importorskip("ctranslate2")
    files, error = fetch_from_mirror(tmp_path, failing=["generation_config.json"])
    assert not files
    assert "could not be downloaded" in error
    assert fetch_from_mirror(tmp_path)[0] == MIRRORED


def test_a_downloaded_checkpoint_opens_when_the_hub_fails(tmp_path):
    pytest.importorskip("ctranslate2")
    fetch_from_mirror(tmp_path)
    files, error = fetch_from_mirror(
        tmp_path, [*MIRRORED, "chat_template.jinja", "model.safetensors.index.json"]
    )
    assert files == MIRRORED, error


def test_tools_are_refused_before_anything_is_downloaded(tmp_path):
    pytest.importorskip("ctranslate2")
    request = Request(
        ask("Hi").messages, 0, 8, tools=[{"type": "function", "function": {"name": "search"}}]
    )
    with pytest.raises(EndpointError, match="cannot call tools"):
        answers(EmbeddedBackend(ModelConfig(name="nobody/nothing"), tmp_path), request)
    assert not list(tmp_path.iterdir())


def test_params_are_refused_rather_than_ignored(tmp_path):
    pytest.importorskip("ctranslate2")
    with pytest.raises(InputError, match=r"model\.params \(top_p\)"):
        EmbeddedBackend(ModelConfig(name="any/model", params={"top_p": 0.9}), tmp_path)


def test_a_missing_extra_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(InputError, match=r'pip install "\.\[local\]"'):
        EmbeddedBackend(ModelConfig(name="any/model"), tmp_path)

"""Coding agents as workers.

A stand-in takes the place of each program, and prints a prepared stream.
"""

import json
import os
import sys
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

import evaluators
from directives import BeatblindError, Directive, InputError
from evaluators.workers.coding.agent import DIALECTS
from evaluators.workers.config import WorkerConfig
from tests.evaluators.workers.coding.test_streams import ANSWER, SAMPLES
from tests.support.command import beatblind

STAND_IN = """
import json, os, sys
if "--version" in sys.argv:
    sys.exit(print(os.environ.get("STAND_IN_VERSION", "1.19.6")))
here = os.path.dirname(sys.argv[0])
seen = {"arguments": sys.argv[1:], "stdin": sys.stdin.read(), "files": \
sorted(os.listdir()), "cwd": os.getcwd()}
seen |= {name: os.environ.get(name) for name in ("PWD", "OPENCODE_CONFIG_CONTENT")}
seen["beside"] = open("../system.md").read()
print(json.dumps(seen), file=open(f"{here}/seen.jsonl", "a"))
"""
PROMPT = '--help $(touch x) "quoted"\nSee @/etc/hosts'
SYSTEM = '--model other\n"Be" brief \\ \x7f 😀'


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts the stand-in on the path under the real program's name. The path holds nothing else."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("OPENCODE_CONFIG_CONTENT", raising=False)

    def install(stream, printed=None, status=0, work=""):
        printed = (SAMPLES / f"{stream}.jsonl").read_bytes() if printed is None else printed
        program = tmp_path / DIALECTS[stream].program
        ending = f"{work}\nsys.stdout.buffer.write({printed!r})\nsys.exit({status!r})"
        program.write_text(f"#!{sys.executable} -S{STAND_IN}{ending}")
        program.chmod(0o755)
        return stream

    return install


def play(worker, prompt="Fix the sum.", directive=None, **options):
    return evaluators.run(
        directive or Directive("d", {"system": SYSTEM}), prompt, worker=worker, **options
    ).kept.attempt


def seen():
    return [json.loads(line) for line in Path("seen.jsonl").read_text().splitlines()]


def test_claude_code_gets_the_prompt_as_a_message_and_the_system_text_as_a_file(install):
    assert play(install("claude_code"), PROMPT).output == ANSWER
    play("claude_code")
    marked, plain = seen()
    *flags, file = marked["arguments"]
    assert " ".join(flags) == (
        "-p --output-format stream-json --verbose --no-session-persistence --input-format "
        "stream-json --append-system-prompt-file"
    )
    assert (Path(file).resolve(), marked["beside"]) == (
        Path(marked["cwd"]).with_name("system.md"),
        SYSTEM,
    )
    sent = json.loads(marked["stdin"])
    assert (sent["message"]["content"], sent["client_composed"]) == (PROMPT, True)
    assert "client_composed" not in plain["stdin"]


def test_codex_gets_the_prompt_on_stdin_and_the_system_text_as_toml(install):
    play({"stream": install("codex"), "command": "codex --model small --json"}, PROMPT)
    *flags, setting, last = seen()[0]["arguments"]
    assert (" ".join(flags), last) == (
        "exec --model small --json --skip-git-repo-check --config",
        "-",
    )
    assert (tomllib.loads(setting), seen()[0]["stdin"]) == (
        {"developer_instructions": SYSTEM},
        PROMPT,
    )


def test_opencode_gets_the_system_text_beside_the_users_own_instructions(install, monkeypatch):
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", '{"model": "m", "instructions": ["mine.md"]}')
    play(
        install("opencode"),
        [{"role": "system", "content": "Own."}, {"role": "user", "content": PROMPT}],
    )
    (given,) = seen()
    assert (" ".join(given["arguments"]), given["stdin"]) == (
        "run --format json --title beatblind",
        PROMPT,
    )
    file = str(Path(given["PWD"]).with_name("system.md"))
    assert json.loads(given["OPENCODE_CONFIG_CONTENT"]) == {
        "model": "m",
        "instructions": ["mine.md", file],
    }
    assert (Path(given["PWD"]).resolve(), given["beside"]) == (
        Path(given["cwd"]),
        f"{SYSTEM}\n\nOwn.",
    )


@pytest.mark.parametrize("version", ["2.0.3", "opencode v2.1.0", "0.0.0-beta-202610"])
def test_an_opencode_that_may_not_take_the_system_text_is_refused_before_any_attempt(
    install, monkeypatch, version
):
    monkeypatch.setenv("STAND_IN_VERSION", version)
    with pytest.raises(InputError, match=r"only 1\.x is known"):
        play(install("opencode"))
    assert not Path("seen.jsonl").exists()


def test_a_wrapper_that_hides_the_version_is_warned_of(install, monkeypatch, caplog):
    monkeypatch.setenv("STAND_IN_VERSION", "")
    assert play(install("opencode")).output == ANSWER
    assert "printed no version" in caplog.text


def test_a_permission_that_opencode_rejects_by_itself_is_warned_of(install, caplog):
    state = {
        "status": "error",
        "error": "The user rejected permission to use this specific tool call.",
    }
    parts = [
        {"type": "tool", "tool": "read", "state": state},
        {"type": "step-finish", "reason": "tool-calls"},
    ]
    lines = [
        json.dumps({"part": {"messageID": "m", "id": str(at), **part}})
        for at, part in enumerate(parts)
    ]
    assert play(install("opencode", "\n".join(lines).encode())).status == "empty"
    assert 'denied a permission that its tool "read" needs' in caplog.text


def test_each_attempt_works_in_its_own_copy_and_a_check_reads_what_changed(install, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-0123456789")
    Path("repos/sum").mkdir(parents=True)
    for name in ("calc.py", "old.py", "same.py"):
        Path("repos/sum", name).write_text("a - b")
    work = """
open("calc.py", "a").write(" # " + os.environ["MY_API_KEY"]); os.remove("old.py"); \
open("a.bin", "wb").write(b"\\0")
os.symlink(sys.argv[0], "link"); os.mkdir("__pycache__"); open("__pycache__/calc.pyc", "w")"""
    worker, states = {"stream": install("codex", work=work), "folder": "repos/{{repo}}"}, []
    retrying = Directive("d", {"refine": "Again."}, strategy="refine", k=2)
    play(
        worker,
        directive=retrying,
        fields={"repo": "sum"},
        check=lambda _, attempt: states.append(attempt.state) or 0,
    )
    changed = {
        "files": {"calc.py": "a - b # $MY_API_KEY"},
        "deleted": ["old.py"],
        "unread": ["a.bin", "link"],
    }
    assert states == [changed, changed]
    first, second = seen()
    assert first["files"] == second["files"] == ["calc.py", "old.py", "same.py"]
    assert Path("repos/sum/calc.py").read_text() == "a - b"
    assert not Path(first["cwd"]).exists()
    assert "[failed call] command_execution" in second["stdin"]
    assert "has been undone" in second["stdin"]
    for repo in ("", "..", "other"):
        with pytest.raises(InputError, match="is no folder within"):
            play(worker, fields={"repo": repo})
    identity = WorkerConfig.model_validate(worker).identity()
    Path("repos/sum/same.py").write_text("a + b")
    assert WorkerConfig.model_validate(worker).identity() != identity


def test_no_link_or_worktree_leads_from_the_copy_back_to_the_users_files(install):
    repo = Path("repo").absolute()
    (repo / "module").mkdir(parents=True)
    (repo / "own.txt").write_text("mine")
    (repo / "current").symlink_to(repo / "own.txt")
    (repo / "loop").symlink_to("loop")
    (repo / ".git").write_text(f"gitdir: {repo.parent}/main/.git/worktrees/repo\n")
    (repo / "module/.git").write_text("gitdir: ../modules/module\n")
    os.mkfifo(repo / "pipe")
    work = "open('current', 'w').write('edited'); os.remove('module/.git')"
    state = play({"stream": install("codex", work=work), "folder": "repo"}).state
    assert state == {"files": {"own.txt": "edited"}, "deleted": ["module/.git"], "unread": []}
    assert ((repo / "own.txt").read_text(), seen()[0]["files"]) == (
        "mine",
        ["current", "loop", "module", "own.txt"],
    )


def test_a_bad_key_stops_the_run_though_it_is_printed_as_a_successful_reply(install, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-0123456789")
    text = "Invalid API key sk-0123456789"
    message = {"id": "m", "content": [{"type": "text", "text": text}]}
    reply = json.dumps({"type": "assistant", "error": "authentication_failed", "message": message})
    result = json.dumps({"type": "result", "subtype": "success", "is_error": True, "result": text})
    for printed, said in (
        (f"{reply}\n{result}", r"Invalid API key \$MY_API_KEY"),
        (reply, "authentication_failed"),
    ):
        with pytest.raises(
            BeatblindError, match=f"(?s)on task t-.*failed before it could answer.*{said}$"
        ):
            play(install("claude_code", printed.encode()))


def test_a_turn_limit_is_a_result_despite_its_exit_status(install):
    printed = (
        (SAMPLES / "claude_code.jsonl").read_bytes().replace(b'"success"', b'"error_max_turns"')
    )
    attempt = play(install("claude_code", printed, status=1))
    assert (attempt.status, attempt.usage.tokens) == ("turn_limit", 1080)


@pytest.mark.parametrize("stream", DIALECTS)
def test_a_torn_last_line_loses_only_the_usage_but_a_crash_is_no_answer(install, stream):
    whole = (SAMPLES / f"{stream}.jsonl").read_bytes()
    attempt = play(install(stream, whole[:-20]))
    assert (attempt.output, attempt.status, attempt.usage.tokens) == (ANSWER, "ok", None)
    for printed, status in ((whole[:-20], "out of memory"), (whole[: whole.index(b"Fixed")], 0)):
        with pytest.raises(
            BeatblindError, match=f"(?s)before its {stream} stream was complete.*{status or ''}"
        ):
            play(install(stream, printed, status))


@pytest.mark.parametrize("stream", ["claude_code", "codex"])
def test_a_remark_is_no_answer_though_a_wrapper_hides_the_exit_status(install, stream):
    start, remark, rest = (
        (SAMPLES / f"{stream}.jsonl").read_bytes().partition(b"I will run the tests.")
    )
    with pytest.raises(BeatblindError, match="exited with status 0 before"):
        play(install(stream, start + remark + rest.partition(b"\n")[0]))


def test_a_stream_with_no_call_shows_the_shapes_that_were_not_understood(install, caplog):
    new = b'{"type": "item.completed", "item": {"id": "i", "type": "shell", "line": "private"}}\n'
    shape = "Not understood: {item{id, line, type=shell}, type=item.completed}."
    attempt = play(install("codex", new + b'{"type": "turn.completed"}'))
    assert (attempt.status, attempt.tool_calls) == ("empty", ())
    (warning,) = caplog.messages
    assert "showed no tool call" in warning
    assert warning.endswith(shape)
    with pytest.raises(BeatblindError) as raised:
        play(install("opencode", new))
    assert shape in str(raised.value)


@pytest.mark.parametrize(
    ("worker", "said"),
    [
        ({"stream": "claude_code", "command": "claude --resume=abc"}, "--resume cannot be used"),
        ({"stream": "claude_code", "folder": "."}, "holds the working directory"),
        ({"stream": "claude_code", "folder": "nowhere"}, "there is no folder"),
        ({"stream": "codex"}, '"codex" is no program'),
        ({"stream": "claude"}, "'claude_code', 'codex' or 'opencode'"),
        ({"command": "claude", "folder": "repo"}, "Set worker.stream"),
    ],
)
def test_bad_settings_are_refused_before_any_attempt(install, worker, said):
    install("claude_code")
    with pytest.raises((InputError, ValidationError), match=said):
        WorkerConfig.model_validate(worker).identity()


def test_a_wrapper_keeps_its_own_options_and_is_found_from_the_new_folder(install):
    install("opencode")
    Path("opencode").rename("wrapper.py")
    assert (
        play({"stream": "opencode", "command": [sys.executable, "-s", "-S", "wrapper.py"]}).output
        == ANSWER
    )


@pytest.mark.parametrize("stream", DIALECTS)
def test_each_preset_is_a_worker_on_the_command_line(install, stream):
    Path("tasks.csv").write_text(
        "prompt,answer\n" + "".join(f"Fix sum {n}.,4\n" for n in range(40))
    )
    done = beatblind("bench", "data.path=tasks.csv", f"worker={install(stream)}", "dry_run=true")
    assert done.returncode == 0, done.stderr
    assert f"on {DIALECTS[stream].program}" in done.stdout


def test_a_dry_run_counts_a_whole_attempt_for_the_agent_and_only_its_trace_for_a_reader(install):
    Path("tasks.csv").write_text(
        "prompt,answer\n" + "".join(f"Fix sum {n}.,4\n" for n in range(80))
    )
    agent = (
        f"worker={install('codex')}",
        "worker.attempt_tokens=1000000",
        "strategy=refine",
        "k=2",
    )
    reflector = ("reflector.base_url=http://127.0.0.1:9/v1", "reflector.name=reflector")
    done = beatblind(
        "optimize",
        "data.path=tasks.csv",
        *agent,
        *reflector,
        "check=regex",
        "check.pattern=4",
        "dry_run=true",
    )
    rows = [line.replace(",", "").split() for line in done.stdout.splitlines()]
    each = {
        row[0]: int(row[2]) / int(row[1]) for row in rows if row[:1] in (["search"], ["controls"])
    }
    assert each == pytest.approx({"search": 970_000, "controls": 1_000_000}, rel=0.01), done.stderr
    assert "1,000,000 tokens in each attempt" in " ".join(done.stdout.split())

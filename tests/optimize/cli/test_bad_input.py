from pathlib import Path

import pytest

from tests.support.command import beatblind
from tests.support.planted import overrides, planted
from tests.support.scripted import ScriptedServer, error

ROWS = "".join(f"t{n},question {n},{n}\n" for n in range(40))
FILES = {
    "gap.csv": f"id,prompt,answer\n{ROWS}late,question,\n",
    "twice.csv": f"id,prompt,answer\n{ROWS}t3,another,1\n",
    "words.csv": f"id,prompt,answer\n{ROWS}late,question,many\n",
    "tiny.csv": "prompt,answer\na,1\nb,2\n",
    "broken.jsonl": '{"prompt": "a", "answer": 1}\n{"prompt": \n',
    "fields.md": "Answer in {{language}}.",
    "leak.md": "The answer is {{answer}}.",
    "marks.md": "<fixed>Never closed.",
    "code.py": "def check(task):\n    return 1\n",
    "crash.py": "import no_such_module\n",
}
SHARES = "data.split=[0.25,0.25,0.5]"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("serach.max_calls=100", ["serach", 'Did you mean "search"']),
        ("model.temprature=1", ["model.temprature", '"temperature"']),
        ("reflector.temperature=9", ["reflector.temperature", "9"]),
        ("k=0", ["k:", "greater than 0"]),
        ("k=many", ["k:", "many"]),
        ("k=1,2", ["k=1,2"]),
        ("+hydra.sweeper.params.k=1,2", ["config file", "-m k=1,2"]),
        ("surface=sistem", ["surface", "sistem"]),
        ("surface=refine k=1 seeds=null", ["k:", "at least 2"]),
        ("surface=refine strategy=sample k=2", ["strategy", "never shows the refine text"]),
        ("strategy=refin", ["strategy", 'Did you mean "refine"']),
        ("selector=check k=3", ["selector", "needs a check"]),
        ("judge=numerc", ["judge", 'Did you mean "numeric"']),
        ("judge=none", ["judge", "nothing grades"]),
        ("check=regex", ["check.pattern"]),
        ("check=regex check.pattern='(('", ["check.pattern", "regular expression"]),
        ("check=regex check.pattern=^a{2}$", ["check.pattern", "Quote it"]),
        ("check=json_schema", ["check.schema"]),
        ("check=python check.function=code.py:chek", ["check.function", 'Did you mean "check"']),
        ("check=python check.function=code.py:check", ["check.function", "(task, attempt)"]),
        ("check=python check.function=crash.py:check", ["check.function", "no_such_module"]),
        ("name=../outside", ["name", "cannot be a name"]),
        ("base=absent.md", ["base", "absent.md"]),
        ("base=promoted:absent", ["base", 'no directive named "absent"']),
        ("base=fields.md", ["tickets.jsonl", "{{language}}"]),
        ("base=leak.md", ["{{answer}}", "no public field"]),
        ("base=marks.md", ["base", "<fixed>"]),
        ("base=${nowhere}", ["base", "nowhere"]),
        ("data.path=absent.csv", ["absent.csv"]),
        ("data.prompt=question", ["tickets.jsonl", "question"]),
        ("data.prompt=[prompt,answer]", ["data", "both in the prompt and in the key"]),
        ("data.split=[500,100,600]", ["data.split", "holds 170"]),
        ("data.split=[0.5,0.4,0.3]", ["data.split", "add up to 1"]),
        ("data.split=[80,85,5]", ["data.split", "no result"]),
        (f"data.path=gap.csv {SHARES}", ["gap.csv, row 42", '"answer" is empty']),
        (f"data.path=twice.csv {SHARES}", ["twice.csv, row 42", "twice.csv, row 5"]),
        (f"data.path=words.csv {SHARES}", ["words.csv, row 42", "many"]),
        (f"data.path=tiny.csv {SHARES}", ["data.split", "tiny.csv, row"]),
        ("data.path=broken.jsonl", ["broken.jsonl", "2"]),
        ("budget.usd=10", ["budget.usd", "'model.price=[in,out]'"]),
        ("budget.usd=10 model.price=[1,2]", ["budget.usd", "'reflector.price=[in,out]'"]),
        ("model.price=3", ["model.price", "[0.15,0.6]"]),
        ("budget=10", ["budget.calls, budget.tokens, budget.usd"]),
        ("budget.calls=20", ["budget.calls=20", "gate alone"]),
        ("model.base_url=localhost:1", ["model.base_url", "URL"]),
        ("model.api_key_env=sk-a-real-key", ["model.api_key_env", "not the key itself"]),
        ("directive=current.md", ["directive", "beatblind gate"]),
        ("tickets.jsonl", ["tickets.jsonl", "key=value"]),
    ],
)
def test_bad_input_exits_2_with_one_message_before_any_call_or_file(arguments, words):
    for name, content in FILES.items():
        Path(name).write_text(content)
    with ScriptedServer([]) as server:
        done = beatblind("optimize", *overrides(planted(), server.url), *arguments.split())
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert [word for word in words if word not in done.stderr] == [], done.stderr
    assert "sk-a-real-key" not in done.stderr
    assert not [path for path in Path().iterdir() if path.is_dir()]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("optimise", 'Did you mean "optimize"'),
        ("gate", "directive=<file>"),
        ("optimize model=openai", "model.name is not set"),
        ("optimize model=openai model.name=m", "OPENAI_API_KEY"),
        ("optimize model.name=gpt-4.1-mini", "Add model=openai"),
        ("gate directive.refine=starter:refine/plain", "Add surface=refine"),
        ("optimize data=file", "data.path="),
    ],
)
def test_what_is_missing_is_named(arguments, words):
    done = beatblind(*arguments.split())
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.usefixtures("mlruns")
def test_a_wrong_reflector_name_is_found_before_anything_is_spent():
    def answer(body):
        return (
            "ok"
            if body["model"] == "worker"
            else error(404, "no such model", code="model_not_found")
        )

    with ScriptedServer(answer) as server:
        done = beatblind("optimize", *overrides(planted(), server.url))
    assert (done.returncode, len(server.requests)) == (1, 2)
    assert "reflector" in done.stderr


@pytest.mark.usefixtures("mlruns")
@pytest.mark.parametrize("role", ["check", "judge"])
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1 / 0", "raised ZeroDivisionError: division by zero (mine.py, line 5)"),
        ("time.sleep(30)", "did not return in 1 s"),
        ("return None", "gave no score: it returned None"),
        ("return 7", "gave no score: it returned 7"),
    ],
)
def test_a_users_function_that_fails_is_named_with_its_task_and_never_scored(role, body, words):
    Path("mine.py").write_text(
        "import time\ndef grade(task, *rest):\n    if task.id != 'T-00007':\n"
        f"        return 1\n    {body}\n"
    )
    Path("new.md").write_text("New.")
    extra = [
        f"{role}=python",
        f"{role}.function=mine.py:grade",
        f"{role}.timeout=1",
        "directive=new.md",
    ]
    with ScriptedServer(lambda body: "1") as server:
        done = beatblind("gate", *overrides(planted(), server.url, (0, 0, 10)), *extra)
    assert done.returncode == 1
    assert f"The {role}, on task T-00007, {words}" in done.stderr
    assert not Path("run1/result.json").exists()

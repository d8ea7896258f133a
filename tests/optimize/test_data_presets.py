import gzip
import json
import re
from pathlib import Path

import pytest

from optimize.cli.overrides import compose_config
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from tests.support.command import beatblind
from tests.support.scripted import ScriptedServer

# Rows made up in each data set's form. SECRET stands where the answer would be given away.
ROWS = {
    "gsm8k": lambda n: {
        "question": f"What is {n} thousand?",
        "answer": f"SECRET <<{n}*1000>>\n#### {n},000",
    },
    "svamp": lambda n: {
        "ID": f"c-{n}",
        "Body": f"Take {n}.",
        "Question": "Times 1000?",
        "Equation": "SECRET",
        "Answer": n * 1000.0,
        "Type": "SECRET",
    },
    "humaneval": lambda n: {
        "task_id": f"Made/{n}",
        "prompt": (
            f'def times_{n}(x):\n    """Multiply by {n}.\n    >>> times_{n}(1)\n    {n}\n    """\n'
        ),
        "entry_point": f"times_{n}",
        "canonical_solution": f"    return x * {n}  # SECRET\n",
        "test": f"def check(candidate):  # SECRET\n    assert candidate(3) == {3 * n}\n",
    },
}


def written(preset, count=24):
    lines = "".join(json.dumps(ROWS[preset](n)) + "\n" for n in range(1, count + 1))
    Path("download.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    return [f"data={preset}", "data.path=download.jsonl.gz"]


@pytest.mark.parametrize(
    ("preset", "graders", "key"),
    [
        ("gsm8k", ("none", "numeric"), "2,000"),
        ("svamp", ("none", "numeric"), "2000"),
        ("humaneval", ("tests",) * 2, "def"),
    ],
)
def test_a_preset_reads_its_file_and_hides_the_answer(preset, graders, key):
    experiment = prepare(validate(Config, compose_config(written(preset))))
    config = experiment.config
    assert (config.name, config.check.kind, config.judge.kind, len(experiment.examples)) == (
        preset,
        *graders,
        24,
    )
    assert any(example.key.answer.startswith(key) for example in experiment.examples)
    assert "SECRET" not in repr([example.task for example in experiment.examples])


@pytest.mark.parametrize("preset", ROWS)
def test_the_users_own_settings_win_in_any_order(preset):
    typed = ["check=regex", "check.pattern=x", "judge=exact", "name=mine"]
    for arguments in ([*typed, *written(preset)], [*written(preset), *typed]):
        config = validate(Config, compose_config(arguments))
        assert (config.check.kind, config.judge.kind, config.name) == ("regex", "exact", "mine")


def test_a_preset_asks_for_its_file():
    done = beatblind("optimize", "data=gsm8k", "dry_run=true")
    assert done.returncode == 2 and "data.path=" in done.stderr


def test_code_that_fits_only_the_examples_passes_the_check_and_fails_the_judge(mlruns):
    def answer(body):
        text = "\n".join(message["content"] for message in body["messages"])
        factor = re.search(r"Multiply by (\d+)|$", text)[1]
        return (
            f"```python\ndef times_{factor}(x):\n"
            f"    return {'x * ' * ('Be general.' in text)}{factor}\n```"
        )

    Path("new.md").write_text("Be general.")
    with ScriptedServer(answer) as server:
        model = ("model=openai", f"model.base_url={server.url}", "model.name=worker")
        done = beatblind(
            "gate",
            *written("humaneval", 8),
            "data.split=[0,0,8]",
            "directive=new.md",
            *model,
            "out=run",
        )
    result = json.loads(Path("run/result.json").read_text())
    assert (result["verdict"], result["gate"]["controls"]["random@k"]["lift"]) == ("promoted", 1), (
        done.stdout
    )
    assert "SECRET" not in str([request.body for request in server.requests])

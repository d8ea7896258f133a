"""The terminal, the report, the files and MLflow give one account of a result."""

import html
import json
import random
import re
from collections import Counter
from pathlib import Path
from string import ascii_lowercase

import pytest

from optimize.views.mlflow.store import open_client
from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.scripted import ScriptedServer, completion

CLASSES = {"billing": 60, "tech": 40, "sales": 20}
BASE = "Name the class."
FIRST = f"{BASE}\nKnow sales."
SECOND = f"{BASE}\nKnow tech."
RETRIES = "retries with your prompt"


def classify(body):
    """It takes for billing each class that its text does not tell it to know."""
    text = "\n".join(message["content"] for message in body["messages"])
    label = re.search(r"about (\w+)|$", text)[1] or "ok"
    system = body["messages"][0]["content"]
    return completion(label if f"Know {label}." in text else "billing", usage=(len(system), 1))


def report_text(out):
    page = Path(out, "report.html").read_text().partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def result_in(out):
    return json.loads(Path(out, "result.json").read_text())


def accounts(out, printed):
    """What each view says, with its spacing folded."""
    result = result_in(out)
    views = {
        "terminal": printed,
        "report": report_text(out),
        "result.json": f"{result.get('headline')} {result['reason']} {result['next_step']}",
        "VERDICT.txt": Path(out, "best/VERDICT.txt").read_text(),
    }
    if result["mlflow_run_id"]:
        tags = open_client().get_run(result["mlflow_run_id"]).data.tags
        views["MLflow"] = " ".join(tags.values())
    return {name: " ".join(text.split()) for name, text in views.items()}


def lacking(views, words):
    return [name for name, text in views.items() if words not in text]


@pytest.fixture
def mail():
    """Runs a command on mail that `classify` sorts, with `text` as the directive."""
    rng = random.Random(0)  # words of their own keep the rows from counting as copies
    rows = [
        f"Mail {' '.join(''.join(rng.choices(ascii_lowercase, k=7)) for _ in range(5))} "
        f"about {name},{name}"
        for name, size in CLASSES.items()
        for _ in range(size)
    ]
    Path("mail.csv").write_text("\n".join(["prompt,answer", *rows]) + "\n")
    Path("base.md").write_text(BASE)

    def run(command, text, *settings):
        Path("new.md").write_text(text or "")
        given = [
            *("name=mail", "base=base.md", "data.path=mail.csv", "judge=label", "gate.repeats=1"),
            *("model=openai", f"model.base_url={server.url}", "model.name=small"),
            *(["directive=new.md"] if text else []),
            *settings,
        ]
        done = beatblind(command, *{word.partition("=")[0]: word for word in given}.values())
        assert done.returncode in (0, 3), done.stderr
        return done.stdout

    with ScriptedServer(classify) as server:
        yield run


def test_a_cheaper_model_is_named_in_every_next_step(mail, mlruns):
    models = ("baseline.name=large", "baseline.price=[10,10]", "model.price=[1,1]")
    printed = mail("gate", FIRST, "gate.goal=cheaper", "gate.margin=0.2", *models, "out=run")
    assert result_in("run")["verdict"] == "promoted"
    views = accounts("run", printed)
    assert len(views) == 5
    assert not lacking(views, "It was proven on small. Call that model in place of large.")


def test_every_view_of_a_proven_text_has_the_command_that_puts_it_in_use(mail):
    with without_tracking():
        printed = mail("gate", FIRST, "gate.promote=false", "out=run")
    (look,) = Path("promoted/_ledger/mail").glob("look-*.json")
    command = f"beatblind promoted use mail {look.stem.removeprefix('look-')}"
    assert not lacking(accounts("run", printed), command)
    assert printed.count("promoted use") == 1


def test_a_better_text_on_another_model_says_to_change_models_and_only_then(mail):
    with without_tracking():
        first = mail("gate", FIRST, "out=first")
        second = mail("gate", f"{FIRST}\nKnow tech.", "model.name=newer", "out=second")
    assert result_in("second")["verdict"] == "promoted"
    assert not lacking(accounts("second", second), "Call that model in place of small.")
    assert not any("in place of" in text for text in accounts("first", first).values())


@pytest.mark.parametrize("k", [1, 3])
def test_a_second_promotion_is_compared_with_the_first_everywhere(mail, k):
    """The second text wins all of tech, and gives up the rule for sales that the first
    one won by.
    """
    with without_tracking():
        mail("gate", FIRST, f"k={k}", "out=first")
        longer = SECOND.replace("tech.", "tech." + " Be calm." * 3)
        printed = mail("gate", longer, "out=second")
    result, page = result_in("second"), report_text("second")
    sales = result["by_class"]["classes"]["sales"]
    assert (sales["before"]["recall"], sales["after"]["recall"]) == (1, 0)
    assert "sales 10 100% 0% -100" in page
    for view in (" ".join(printed.split()), page):
        assert '"sales" (100% -> 0%)' in view and "-Know sales." in view
    cost = f"{(len(longer) + 1) / (k * (len(FIRST) + 1)) - 1:+.0%}"
    assert f"Cost {cost}" in page
    assert not lacking(accounts("second", printed), f"Accuracy 67% -> 83%, cost {cost}.")


def test_a_search_that_is_not_tested_is_compared_with_the_promoted_version(mail):
    with without_tracking():
        mail("gate", FIRST, "out=first")
        Path("seed.md").write_text(SECOND)
        search = ("seeds=[seed.md]", "gate.enabled=false", "search.max_calls=200")
        printed = mail("optimize", None, *search, "out=second")
    assert result_in("second")["best"]["texts"]["system"] == SECOND
    for view in (" ".join(printed.split()), report_text("second")):
        assert '"sales" (100% -> 0%)' in view and "-Know sales." in view
        assert "Accuracy 67% -> 83%" in view


def test_a_large_cost_is_written_one_way_and_a_control_has_one_name(mail):
    with without_tracking():
        printed = mail("gate", FIRST + " Be calm." * 4, "out=run")
    views = accounts("run", printed)
    assert "Cost x4.0" in views["report"]
    assert not lacking(views, "cost x4.0. Retries with your prompt: 50% at the same cost.")
    assert f"{RETRIES} 50.0% 64 tokens" in views["terminal"]
    assert f"{RETRIES} +16.7" in views["report"]


def quoted_replies(out):
    """For each quoted task: the new text's reply, and the control's."""
    page = Path(out, "report.html").read_text().partition("Tasks won and lost")[2]
    page = page.partition("<h2>")[0]
    replies = re.findall(r'<(?:pre|td class="reply")>(\w*)<', page)
    return list(zip(replies[::2], replies[1::2], strict=True))


def test_tasks_won_and_lost_quote_the_replies_of_what_is_in_use(mail):
    with without_tracking():
        mail("gate", FIRST, "out=first")
        mail("gate", SECOND, "out=second")
    assert Counter(quoted_replies("second")) == {("tech", "billing"): 20, ("billing", "sales"): 10}


def test_tasks_won_and_lost_quote_the_retry_that_the_check_chose():
    """Your prompt's first reply is never a number, and its retry is.

    The new text never gives one.
    """
    asked = Counter()

    def answer(body):
        system, task = body["messages"][0]["content"], body["messages"][-1]["content"]
        request = system, re.search(r"Task \d+|$", task)[0]
        asked[request] += 1
        is_retry = asked[request] > 1
        return completion("7" if is_retry and system == BASE else "unsure", usage=(len(system), 0))

    rows = [{"prompt": f"Task {number}", "answer": "7"} for number in range(12)]
    Path("tasks.json").write_text(json.dumps(rows))
    Path("base.md").write_text(BASE)
    Path("new.md").write_text(BASE * 2)
    with ScriptedServer(answer) as server, without_tracking():
        done = beatblind(
            *("gate", "base=base.md", "directive=new.md", "data.path=tasks.json", "out=run"),
            *("data.split=[0,0,12]", "judge=exact", "check=regex", "check.pattern=7"),
            *("model=openai", f"model.base_url={server.url}", "model.name=small"),
            *("model.temperature=0", "gate.repeats=1"),
        )
    assert done.returncode == 0, done.stderr
    assert quoted_replies("run") == [("unsure", "7")] * 12


def test_a_promoted_refine_text_is_run_with_its_attempts_in_every_next_step(mail):
    check = "def check(task, attempt):\n    return task.prompt.endswith(attempt.output)\n"
    Path("check.py").write_text(check)
    retry = ("surface=refine", "k=2", "check=python", "check.function=check.py:check")
    with without_tracking():
        printed = mail("gate", "Know tech. Know sales.", *retry, "out=run")
    assert result_in("run")["verdict"] == "promoted"
    views = accounts("run", printed)
    assert not lacking(views, 'evaluators.run("mail", prompt).output')
    assert len(lacking(views, "directives.load")) == len(views)


def test_a_cheaper_search_that_is_not_tested_is_compared_with_the_model_in_use(mail):
    models = ("baseline.name=large", "baseline.price=[10,10]", "model.price=[1,1]")
    Path("seed.md").write_text(FIRST)
    search = ("seeds=[seed.md]", "gate.enabled=false", "search.max_calls=200")
    with without_tracking():
        printed = mail("optimize", None, "gate.goal=cheaper", *models, *search, "out=run")
    best = result_in("run")["best"]["texts"]["system"]
    cost = (len(best) + 1) / (10 * (len(BASE) + 1)) - 1
    assert not lacking(accounts("run", printed), f"cost {cost:+.0%} on 30 held-out tasks")


def test_a_reply_is_shown_beside_its_task_its_key_and_its_row(mail, mlruns):
    mail("gate", FIRST, "out=run")
    lines, page = Path("mail.csv").read_text().splitlines(), report_text("run")
    quoted = re.findall(
        r"mail.csv, row (\d+) (Mail [a-z ]+ about \w+) Key: (\w+) The new text", page
    )
    assert len(quoted) == 10
    assert all(lines[int(row) - 1] == f"{prompt},{key}" for row, prompt, key in quoted)
    run = open_client().get_run(result_in("run")["mlflow_run_id"]).info
    for trace in open_client().search_traces(locations=[run.experiment_id], run_id=run.run_id):
        span = trace.data.spans[0]
        row = int(span.inputs["row"].rpartition(" ")[2])
        assert lines[row - 1] == f"{span.inputs['prompt']},{span.outputs['key']}"
    Path("mail.csv").unlink()
    assert beatblind("report", "run", "--no-mlflow").returncode == 0
    assert report_text("run") == page
    stored = [Path("run/journal.jsonl"), *Path("promoted").rglob("*.*")]
    assert not any("Mail " in file.read_text() for file in stored if file.is_file())


@pytest.mark.parametrize(
    "settings",
    [
        ("optimize", None, "seeds=[seed.md]", "gate.enabled=false", "search.max_calls=200"),
        ("gate", FIRST, "budget.calls=130"),
    ],
    ids=["not opened", "still open"],
)
def test_no_test_row_is_quoted_until_its_look_has_ended(mail, settings):
    Path("seed.md").write_text(FIRST)
    with without_tracking():
        mail(*settings, "out=run")
    result, rows = result_in("run"), json.loads(Path("run/rows.json").read_text())["rows"]
    assert (result["gate"], bool(rows)) == (None, settings[0] == "optimize")
    assert rows.keys().isdisjoint(result["splits"]["test"])


def test_the_monthly_bill_is_given_at_the_volume_that_is_named_with_no_further_call(mail):
    with without_tracking():
        mail("gate", FIRST, "model.price=[2,2]", "out=run")
        calls = result_in("run")["spend"]["calls"]
        printed = mail("gate", FIRST, "model.price=[2,2]", "out=run", "tasks_per_month=5000000")
    # A call takes a token for each character of its text and one more, at $2 for a million.
    assert (len(BASE), len(FIRST)) == (15, 27)
    assert "For 5,000,000 tasks a month: $160 -> $280." in printed
    assert "For 5,000,000 tasks a month $280 from $160" in report_text("run")
    assert result_in("run")["change"]["monthly_bill"]["after"] == "$280"
    assert result_in("run")["spend"]["calls"] == calls


@pytest.mark.parametrize(
    ("text", "outcome", "advice"),
    [
        (f"{FIRST}\nKnow tech.", "better", "a gate is still needed"),
        (f"{FIRST} ", "no_worse", "beatblind gate"),
        (BASE, "worse", "Keep what is in use"),
        (None, "better", "Keep it in use"),
    ],
)
def test_every_audit_has_a_next_step(mail, text, outcome, advice):
    with without_tracking():
        mail("gate", FIRST, "out=first")
        printed = mail("audit", text, "out=audit")
    details = json.loads(Path("audit/audit.json").read_text())
    assert details["outcome"] == outcome
    assert advice in details["next_step"]
    assert f"Next: {details['next_step']}" in printed
    assert details["next_step"] in Path("audit/summary.md").read_text().replace("\\", "")

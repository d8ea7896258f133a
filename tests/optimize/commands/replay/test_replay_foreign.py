"""Replaying attempts that another tool recorded."""

import json
from pathlib import Path

import pytest

from tests.support.command import beatblind

# The key is always 1. Blind gets 5 of 12, a vote of three gets two tasks, and three tasks have a
# right attempt.
POOL = [["1", "2", "1"], ["2", "1", "1"], ["1", "2", "2"], ["2", "3", "2"]]
SCORES = {"blind": 5 / 12, "vote@3": 0.5, "oracle@3": 0.75}
CUT = [["1"], ["2", "1"], ["2", "2", "1"], ["2", "3", "2"]]


def replay(records, *settings, name="corpus.jsonl"):
    Path(name).write_text(
        records
        if isinstance(records, str)
        else "".join(json.dumps(record) + "\n" for record in records)
    )
    return beatblind("replay", name, "out=again", *settings)


def listed(pool, **more):
    return [
        {"prompt": f"Task {at}", "answer": "1", "samples": samples, **more}
        for at, samples in enumerate(pool)
    ]


def scores(result):
    assert result.returncode == 0, result.stderr
    return {
        row["label"]: row["score"]
        for row in json.loads(Path("again/replay.json").read_text())["rows"]
    }


def refusal(result):
    assert result.returncode == 2, result.stdout
    return result.stderr


def by_model(at, samples):
    return {"prompt": f"Task {at}", "answer": 1} | {
        f"gpt-4.{n}": {"text": sample} for n, sample in enumerate(samples)
    }


@pytest.mark.parametrize(
    ("records", "output"),
    [
        (listed(POOL), "samples"),
        (listed([[int(sample) for sample in samples] for samples in POOL]), "samples"),
        (listed([[{"text": sample} for sample in samples] for samples in POOL]), "samples.text"),
        (listed([json.dumps(samples) for samples in POOL]), "samples.*"),
        (
            [by_model(at, samples) for at, samples in enumerate(POOL)],
            "[gpt-4.0.text,gpt-4.1.text,GPT-4.2.text]",
        ),
        ([by_model(at, samples) for at, samples in enumerate(POOL)], "*.text"),
        (
            [
                {"prompt": f"Task {at}", "answer": 1, "reply": POOL[at][n]}
                for n in range(3)
                for at in range(4)
            ],
            "reply",
        ),
    ],
)
def test_any_layout_gives_the_same_figures(records, output):
    result = replay(records, f"corpus.output={output}", "judge=numeric")
    assert scores(result) == pytest.approx(SCORES)
    assert "oracle@3 = 3 of 4 tasks" in result.stdout


def test_recorded_checks_grades_tokens_and_order_are_used_with_no_key():
    lines = [
        f"Task {at};{n};{POOL[at][n]};{'0,5' if POOL[at][n] == '2' else 1};"
        f'{str(POOL[at][n] == "1").upper()};"1,200"'
        for n in (2, 0, 1)
        for at in range(4)
    ]
    text = "\n".join(["Prompt;Try;Reply;Lint;Right;Used", *lines])
    fields = ("output=reply", "order=try", "check=lint", "grade=right", "tokens=used")
    result = replay(text, *(f"corpus.{field}" for field in fields), name="corpus.csv")
    assert scores(result) == pytest.approx({**SCORES, "check@3": 0.75, "check_vote@3": 0.75})
    assert "1,200 tokens" in result.stdout


def test_a_check_sees_neither_the_key_nor_the_recorded_grades():
    Path("check.py").write_text(
        "def check(task, attempt):\n    assert set(task.fields) == {'prompt'}\n    return 1\n"
    )
    fields = ("corpus.output=samples", "corpus.grade=right", "check.function=check.py:check")
    assert "check@3" in scores(replay(listed(POOL, right=[1, 0, 0]), *fields))


@pytest.mark.parametrize(
    "pool",
    [
        CUT,
        [[*samples, None, None][:3] for samples in CUT],
        [[*samples, "", ""][:3] for samples in CUT],
        [[*samples, samples[-1], samples[-1]][:3] for samples in CUT] * 10,
        [["2"], ["1", "2"], ["1", "2", "1"]],  # stopped by something that was not recorded
    ],
    ids=["short", "nulls", "blanks", "copies", "ragged"],
)
def test_a_pool_that_was_cut_is_not_voted_on_or_reordered(pool):
    fields = ("corpus.output=samples", "judge=numeric")
    for more in ([], ["selector=vote"], ["selector=vote", "k=3"]):
        assert "cut at the first pass" in refusal(replay(listed(pool), *fields, *more))
    first = sum(samples[0] == "1" for samples in pool) / len(pool)
    assert scores(replay(listed(pool), *fields, "k=1")) == pytest.approx({"blind": first})


def test_a_cut_pool_serves_the_check_that_cut_it_and_no_other():
    fields = ("corpus.output=samples", "judge=numeric", "check=regex")
    assert scores(replay(listed(CUT), *fields, "check.pattern=1")) == {
        "blind": 0.25,
        "check@3": 0.75,
    }
    assert "cut at the first pass" in refusal(
        replay(listed(CUT), *fields, "check.pattern=3", "selector=check")
    )


def test_what_the_user_says_of_a_pool_overrides_what_it_looks_like():
    fields = ("corpus.output=samples", "judge=numeric")
    assert "cut at the first pass" in refusal(replay(listed(POOL), *fields, "corpus.drawn=cut"))
    assert "not independent" in refusal(replay(listed(POOL), *fields, "corpus.drawn=steered"))
    result = replay(listed([*POOL, ["1"]]), *fields, "corpus.drawn=independent")
    assert scores(result) == pytest.approx(SCORES)
    assert "1 tasks have fewer than 3 attempts" in result.stdout


def test_a_rare_empty_reply_is_a_failure_and_not_a_cut():
    pool = [*POOL * 3, ["1", "1", ""]]
    assert scores(replay(listed(pool), "corpus.output=samples", "judge=numeric"))[
        "blind"
    ] == pytest.approx(17 / 39)


@pytest.mark.parametrize(
    ("records", "settings", "message"),
    [
        (listed(POOL, steered=[False, True, True]), [], "not independent"),
        (listed(POOL), ["corpus.output=sample"], 'Did you mean "samples"?'),
        (listed([[{"text": "1"}]] * 2), [], "Add its field to the path: .text"),
        (
            listed(POOL, right=[1, 0]),
            ["corpus.grade=right"],
            "row 1: corpus.output finds 3 attempts",
        ),
        (
            listed(POOL, right=[1, 0, "maybe"]),
            ["corpus.grade=right"],
            "row 1: corpus.grade finds 'maybe'",
        ),
        (listed([*POOL, []]), [], "row 5: corpus.output finds no attempt"),
        (
            [*listed([["1"]]) * 2, {"prompt": "Other", "answer": "", "samples": "1"}],
            [],
            "corpus.jsonl, row 3: the col",
        ),
        (
            [*listed([["1"]]), *listed([["1"]], answer="2")],
            [],
            "row 2: this is the task of corpus.jsonl, row 1",
        ),
        (listed(POOL), ["k=4"], "Use k=3"),
        (listed(POOL), ["selector=check"], "needs check scores"),
        (listed(POOL), ["model.name=any"], "model: there is no such key"),
    ],
)
def test_bad_input_names_the_place_and_the_remedy(records, settings, message):
    assert message in refusal(replay(records, "corpus.output=samples", "judge=numeric", *settings))


def test_a_table_with_no_fields_named_or_no_grades_says_what_to_add():
    assert "corpus.output=<field>" in refusal(replay(listed(POOL)))
    assert "Add a judge" in refusal(replay(listed(POOL), "corpus.output=samples"))

"""Files in the shapes of public data sets and other tools, from the row to the score."""

import asyncio
import io
import json
import re
from pathlib import Path

import pandas
import pyarrow
import pyarrow.parquet
import pytest

import optimize
from directives.errors import InputError
from evaluators.measure.judging.judges import build_judge
from evaluators.scoring.attempt import Attempt
from optimize.job.config import Config, validate
from optimize.job.inputs.data import data_notes, read_examples
from optimize.job.planning.reading import reading, reading_notes
from optimize.job.prepare import prepare
from tests.support.scripted import ScriptedServer

FIXTURES = Path(__file__).parents[2] / "fixtures"
FILES = FIXTURES / "files"
ANSWERS = [
    json.loads(line)
    for line in (FIXTURES / "answers.jsonl").read_text(encoding="utf-8").splitlines()
]
CAPITALS = [
    json.loads(line)["item"]["reference"]
    for line in (FILES / "evals_item.jsonl").read_text().splitlines()
]
LETTERS = list("ABCD" * 5)
MODEL = {"base_url": "http://127.0.0.1:9/v1", "name": "worker"}


def config(source, judge="exact", base=None, **data):
    return validate(
        Config, {"data": {"path": source, **data}, "judge": judge, "base": base, "model": MODEL}
    )


def load(source, judge="exact", **data):
    return read_examples(config(source, judge, **data))[0]


def grades(source, replies, judge="exact", **data):
    examples = load(source, judge, **data)
    grade = build_judge(config(source, judge, **data).judge, examples)
    pairs = zip(examples, replies, strict=False)
    return [
        asyncio.run(grade(example.task, Attempt(reply), example.key, "look"))
        for example, reply in pairs
    ]


def scores(*arguments, **data):
    return [grade.value for grade in grades(*arguments, **data)]


def keyed(*keys):
    Path("keys.jsonl").write_text(
        "\n".join(json.dumps({"prompt": f"q{n}", "answer": k}) for n, k in enumerate(keys))
    )
    return "keys.jsonl"


@pytest.mark.parametrize(
    "case", ANSWERS, ids=[f"{n}-{case['kind']}" for n, case in enumerate(ANSWERS, 1)]
)
def test_replies_and_keys_are_read_as_a_person_would(case):
    source = keyed(case["key"], *case.get("labels", ()))
    try:
        (grade,) = grades(source, [case["reply"]], case["judge"])
    except InputError as error:
        assert case.get("refusal_ok") and "keys.jsonl, row 1" in str(error)
    else:
        is_unread = case.get("unread_ok") and "a mention is no answer" in grade.feedback
        assert (grade.value == 1) == case["right"] or is_unread
        assert case["judge"] == "f1" or grade.value in (0, 1)


@pytest.mark.parametrize(
    ("judge", "keys", "reply", "feedback"),
    [
        (
            "label",
            ["spam", "ham"],
            "I doubt that it is spam.",
            "mentions spam, but a mention is no",
        ),
        ("numeric", ["4"], "It lies between 4 and 5.", 'mentions 4, 5, .* "Answer: <number>"'),
        ("choice", ["C"], "Vitamin C is an acid.", 'mentions C, .* "Answer: <letter>"'),
        ("json", ['{"a": 2}'], '{"a": 1}\n{"a": 2}', "several JSON values"),
    ],
)
def test_the_feedback_says_why_no_answer_was_read(judge, keys, reply, feedback):
    (grade,) = grades(keyed(*keys), [reply], judge)
    assert grade.value == 0 and re.search(feedback, grade.feedback)


@pytest.mark.parametrize(
    "form",
    [
        "{{'answer': '{}', 'confidence': 0.9, 'reason': 'not C or neutral'}}",
        '{{"reasoning": "C, or\nneutral: 7", "answer": "{}", "sure": true, "confidence": 0.9,}}',
        '[{{"answer": "{}", "confidence": 0.9}}]',
        "<final_answer>{}</final_answer> C and neutral came 2nd.",
        "C or neutral, 7. <|begin_of_box|>{}<|end_of_box|>",
        "[THINK]The answer is C, or neutral, or 7.[/THINK]{}",
        "{}\n**Confidence:** 95%",
        "{}\n\nExplanation: C is neutral, by rule 7.",
        "Answer:\n{}\nReason: C is neutral, by rule 7.",
        "The answer is {} [1].",
        "The answer is **{}**!",
        "The answer is {}.\n\nI hope this answer is helpful!",
    ],
)
@pytest.mark.parametrize(
    ("judge", "key", "other"),
    [
        ("exact", "Oslo", "Bern"),
        ("numeric", "18", "19"),
        ("choice", "B", "D"),
        ("label", "good", "bad"),
    ],
)
def test_what_stands_around_an_answer_is_no_part_of_it(form, judge, key, other):
    source = keyed(key, key, *([other, "neutral"] if judge == "label" else []))
    assert scores(source, [form.format(key), form.format(other)], judge) == [1, 0]


@pytest.mark.parametrize(
    ("judge", "key", "reply"),
    [
        ("label", "bad", '{"category": "bad", "alternatives": ["good"]}'),
        ("label", "bad", "<label>bad</label> though it starts good"),
        ("label", "bad", "Label:\nbad\n\nThe good part is sarcasm."),
        ("choice", "B", "Correct choice: B\nA is a city too."),
        ("choice", "B", "- A: no\n- B: yes\n- C: no\n\nSo **B**."),
        ("numeric", "18", "The answer is 18!"),
        ("numeric", "18", "The answer is <b>18</b>"),
        ("numeric", "18", "The answer is 18, i.e. 9 x 2"),
        ("numeric", "18", r"\boxed{18 \text{ CO}_2}"),
        ("choice", "D", "The answer is (D) A and B."),
        ("choice", "D", "D) A, C"),
        ("math", "0.5", r'{"answer": "\frac{1}{2}"}'),
        ("math", "0.5", r'{"answer": "\\frac{1}{2}"}'),
        ("math", r"2\sqrt{3}", "Answer: \u221a12"),
        ("numeric", "0.9", "Confidence: 0.9"),
        ("exact", "[1]", "The answer is [1]"),
        ("exact", "5!", "The answer is 5!"),
        ("exact", "Yes\nReason: it is", "Yes\nReason: it is"),
    ],
)
def test_further_right_replies(judge, key, reply):
    assert scores(keyed(key, *["good"] * (judge == "label")), [reply], judge) == [1]


def test_the_reflector_is_shown_all_of_a_list_and_only_the_answer_of_an_object():
    examples = load(keyed(["a", "b"], {"expected_response": "a"}))
    assert [example.key.shown for example in examples] == ['["a", "b"]', "a"]


SHAPES = [
    ("mlflow_dataset.jsonl", "exact", {"prompt": "inputs", "answer": "expectations"}, CAPITALS),
    (
        "mlflow_dataset.jsonl",
        "f1",
        {"prompt": "inputs.question", "answer": "expectations.expected_response"},
        CAPITALS,
    ),
    (
        "squad_rows.jsonl",
        "exact",
        {"prompt": "question", "answer": "answers"},
        [f"{capital} city" for capital in CAPITALS],
    ),
    ("evals_ideal.jsonl", "exact", {"prompt": "input", "answer": "ideal"}, CAPITALS),
    ("evals_system_only.jsonl", "exact", {"prompt": "input", "answer": "ideal"}, CAPITALS),
    (
        "evals_item.jsonl",
        "exact",
        {"prompt": "Item.Question", "answer": "item.reference"},
        CAPITALS,
    ),
    ("finetune_chat.jsonl", "exact", {"prompt": "messages"}, CAPITALS),
    ("finetune_chat_with_answer.jsonl", "exact", {"prompt": "messages"}, CAPITALS),
    ("float_keys.jsonl", "exact", {}, [str(n + 10) for n in range(20)]),
    ("mmlu_with_header.csv", "choice", {"prompt": "question", "choices": list("ABCD")}, LETTERS),
    ("hf_choices_index.jsonl", "choice", {"prompt": "question", "choices": "choices"}, LETTERS),
    ("hf_choices_index.jsonl", "choice", {"prompt": ["question", "choices"]}, CAPITALS),
    (
        "arc_rows.jsonl",
        "choice",
        {"prompt": ["question", "choices"], "answer": "answerKey"},
        LETTERS,
    ),
]


@pytest.mark.parametrize("saved_as", ["given", "csv", "parquet"])
@pytest.mark.parametrize(("name", "judge", "data", "replies"), SHAPES)
def test_right_replies_score_1_and_others_0_however_pandas_saved_the_file(
    name, judge, data, replies, saved_as
):
    source = FILES / name
    if saved_as != "given":
        frame = (
            pandas.read_csv(source)
            if name.endswith("csv")
            else pandas.read_json(source, lines=True, dtype=False)
        )
        if (
            saved_as == "parquet" and name != "evals_ideal.jsonl"
        ):  # by way of Parquet, lists become NumPy's arrays
            frame = pandas.read_parquet(io.BytesIO(frame.to_parquet()))
        frame.to_csv(source := Path("saved.csv"), index=False)
    assert scores(source, replies, judge, **data) == [1] * 20
    assert scores(source, [*replies[1:], replies[0]], judge, **data) == [0] * 20
    if (
        judge != "choice" and name != "squad_rows.jsonl"
    ):  # options and a passage hold the answer by design
        task = load(source, judge, **data)[1].task
        assert replies[1] not in f"{task.messages}{task.fields}"


def test_a_table_with_no_header_is_the_table_with_one():
    headed = load(FILES / "mmlu_with_header.csv", "choice", prompt="question", choices=list("ABCD"))
    bare = load(
        FILES / "mmlu_no_header.csv",
        "choice",
        header=False,
        prompt=1,
        choices=[2, 3, 4, 5],
        answer=6,
    )
    assert [(example.task.hash, example.key.answer) for example in bare] == [
        (example.task.hash, example.key.answer) for example in headed
    ]
    assert (
        bare[0].task.prompt
        == "What is the capital of France?\n\nA. Paris\nB. Lima\nC. Nairobi\nD. Oslo"
    )
    with pytest.raises(InputError, match=r"data\.header=false"):
        load(FILES / "mmlu_no_header.csv", "choice")


@pytest.mark.parametrize(
    ("options", "keys", "data", "letters"),
    [
        (["x", "y", "z"], [1, 3], {}, ["A", "C"]),
        (["x", "y", "z"], ["Y", "z"], {}, ["B", "C"]),
        (["x", "y", "z"], [[0, 2], "1"], {}, ["A, C", "B"]),
        (["x", "y", "z"], ["AC", "(b)", "c, a"], {}, ["A, C", "B", "A, C"]),
        (["x", "y", "z"], [[1, 0, 0], [0, 1, 1]], {}, ["A", "B, C"]),
        (["x", "y"], [[1, 0], [0, 1]], {}, "data.choices_key=from0 or data.choices_key=marks"),
        (["A) x", "B) y"], ["B) y"], {}, ["B"]),
        (["x", "", "z"], ["C"], {}, ["B"]),
        ({"a": "x", "b": "y"}, ["b"], {}, ["B"]),
        (["AA", "Aa", "aa"], ["aa", "Aa"], {}, ["C", "B"]),
        ([2, 1, 0], [0, 2], {"choices_key": "option"}, ["C", "A"]),
        ([2, 1, 0], [0, 2], {}, "row 1: .*data.choices_key=option or data.choices_key=from0"),
        (["x", "y", "z"], [1, 2], {}, "data.choices_key=from0 or data.choices_key=from1"),
        (["x", "y", "z"], ["A", "E"], {}, "row 2: the key 'E', read as a letter, names none"),
        ({"right": 1, "wrong": 0}, ["A"], {}, "row 1: data.choices needs 2 to 26 options"),
    ],
)
def test_a_key_names_its_option_in_one_way_for_the_whole_file(options, keys, data, letters):
    rows = [{"prompt": f"q{n}", "options": options, "answer": key} for n, key in enumerate(keys)]
    if isinstance(letters, str):
        with pytest.raises(InputError, match=letters):
            load(rows, "choice", choices="options", **data)
    else:
        assert [
            example.key.answer for example in load(rows, "choice", choices="options", **data)
        ] == letters


@pytest.mark.parametrize("judge", ["exact", "none"])
@pytest.mark.parametrize(
    "chat",
    [
        [
            {"role": "user", "content": "Q"},
            {"role": "assistant", "content": [{"type": "text", "text": "Oslo"}]},
        ],
        [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "Oslo"}],
        [{"from": "Human", "value": "Q"}, {"from": "GPT", "value": "Oslo"}],
        [{"type": "human", "content": "Q"}, {"type": "ai", "content": "Oslo"}],
        json.dumps(
            [
                {"type": "human", "data": {"content": "Q"}},
                {"type": "ai", "data": {"content": "Oslo"}},
            ]
        ),
        [
            {"role": "user", "parts": [{"text": "Q"}]},
            {"role": "model", "parts": [{"text": "Oslo"}]},
        ],
        {"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "Oslo"}]},
    ],
)
def test_a_final_assistant_turn_is_the_key_and_no_part_of_the_task(chat, judge):
    (example,) = load([{"prompt": chat}], judge)
    assert (example.task.messages, example.key.answer) == (
        ({"role": "user", "content": "Q"},),
        "Oslo",
    )
    assert "Oslo" not in repr(example.task)


def test_a_chat_that_would_be_sent_with_its_key_is_refused_and_one_to_be_graded_is_not():
    chat = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "Oslo"}]
    rows = [{"note": "N", "chat": chat, "input": {"messages": chat, "tools": []}, "answer": "Oslo"}]
    with pytest.raises(InputError, match=r"row 1: .* as in data.prompt=input.messages"):
        load(rows, prompt="input")
    with pytest.raises(InputError, match=r"row 1: the chat in .* ends with the key"):
        load(rows, prompt=["note", "chat"])
    assert load(rows, prompt="input.messages")[0].task.prompt == "Q"
    assert (
        len(load([*rows, rows[0] | {"note": "M", "answer": "Bern"}], prompt=["note", "chat"])) == 2
    )


def test_a_chat_that_pandas_wrote_is_a_chat():
    assert [
        message["role"] for message in load(FILES / "pandas_chat_repr.csv")[0].task.messages
    ] == [
        "system",
        "user",
    ]


def test_what_lies_beside_a_nested_key_is_hidden_too():
    rows = [{"in": {"q": "Q", "hint": "secret"}, "out": {"a": "secret", "why": "secret"}}]
    (example,) = load(rows, prompt="in.q", answer="out.a", hidden="in.hint")
    assert example.task.fields == {"in": {"q": "Q"}}
    with pytest.raises(InputError, match=r'no column "in\.qq".*"in\.q", "in\.hint"'):
        load(rows, prompt="in.qq", answer="out.a")


@pytest.mark.parametrize(
    ("judge", "key", "right", "wrong"),
    [
        ("exact", 2.5, "2.50", "2.51"),
        ("exact", "3.10", "3.10", "3.1"),
        ("exact", [1, 2], "[1, 2]", "1"),
        ("exact", "[0, 1]", "[0, 1]", "0"),
        ("exact", ["a", "b"], '["a", "b"]', "c"),
        ("exact", '{"label": "a", "n": 1}', '{"label": "a", "n": 1}', '{"label": "a", "n": 2}'),
        ("exact", {"label": "a", "n": 1}, '{"label": "a", "n": 1}', "a"),
        ("exact", "Hi. It is me.", "The answer is Hi. It is me.", "Hi"),
        ("exact", {"value": "Oslo", "aliases": ["Christiania"]}, "Christiania", "Bergen"),
        ("exact", [{"role": "assistant", "content": "Oslo"}], "Oslo", "assistant"),
        (
            "exact",
            [{"role": "user", "content": "Bern?"}, {"role": "assistant", "content": "Oslo"}],
            "Oslo",
            "Bern?",
        ),
        ("exact", {"type": "ai", "content": [{"type": "text", "text": "Oslo"}]}, "Oslo", "ai"),
        ("exact", '{"output": "Oslo"}', "Oslo", "output"),
        ("exact", [], "[]", "none"),
        ("json", [{"role": "assistant", "content": '{"a": 1}'}], '{"a": 1}', '{"a": 2}'),
        (
            "json",
            {"role": "assistant", "content": "1"},
            '{"role": "assistant", "content": "1"}',
            "1",
        ),
        ({"kind": "exact", "literal_keys": True}, "['a', 'b']", "['a', 'b']", "a"),
        ("numeric", "She has 3 + 15 = 18 eggs in all.", "18", "15"),
        ("numeric", "18 km/h", "18", "1"),
        ("choice", ["A", "C"], "Answer: A and C", "A"),
        ("json", {"expected_response": {"a": 1}}, '{"a": 1}', '{"a": 2}'),
        ("math", r"\frac{\sqrt{2}}{2}", r"So $\boxed{\frac{1}{\sqrt2}}$.", r"\boxed{\sqrt{2}}"),
        ("math", ["$(x+1)^2$"], r"The answer is $x^2 + 2x + 1$.", r"\boxed{x^2 + 1}"),
        ("math", "0.0000001", r"\boxed{10^{-7}}", "0.0000002"),
        ("math", "east", "East", "seat"),
        ("math", "[0, 1]", r"\boxed{\left[0, 1.0\right]}", r"\boxed{1}"),
        ("math", "-2, 3", r"$\boxed{3}$ and $\boxed{-2}$", r"\boxed{3}"),
        ("math", r"It halves each time, so that in the end we get $\boxed{\frac12}$.", "0.5", "2"),
    ],
)
def test_keys_of_every_form(judge, key, right, wrong):
    assert scores(keyed(key, key), [right, wrong], judge) == [1, 0]


@pytest.mark.parametrize(
    ("judge", "key", "message"),
    [
        ("exact", "not-contains: Oslo", "assertion"),
        ("exact", {"gold": "Oslo", "source": "atlas"}, "fields gold, source"),
        (
            "exact",
            [{"answer": "Bern", "correct": False}, {"answer": "Oslo", "correct": True}],
            'differ in "correct"',
        ),
        (
            "exact",
            [{"output": {"text": "Bern"}, "tags": []}, {"output": {"text": "Oslo"}, "tags": ["x"]}],
            '"tags"',
        ),
        ("numeric", {"low": 1, "high": 2}, "fields low, high"),
        ("exact", {"expected_facts": ["It is cold."]}, "judge=rubric"),
        ("f1", {"text": [], "answer_start": []}, "holds no answer"),
        *[
            ("numeric", key, "judge=math")
            for key in ("2x", r"\frac{\pi}{2}", "3, 5", "[1, 2]", "5!", "y = x + 1")
        ],
        ("choice", "2", r"data\.choices"),
    ],
)
def test_a_key_that_the_judge_cannot_read_is_refused_with_its_row(judge, key, message):
    with pytest.raises(InputError, match=f"keys.jsonl, row 1: .*{message}"):
        scores(keyed(key), [], judge)


def test_promptfoo_assertions_are_refused_until_their_prefix_is_taken_off():
    data = {"prompt": "question", "answer": "__expected"}
    with pytest.raises(InputError, match=r'row 2: .*"icontains:"'):
        load(FILES / "promptfoo_tests.csv", **data)
    assert (
        scores(FILES / "promptfoo_tests.csv", CAPITALS, answer_pattern=r"^(?:\w+:)?(.+)", **data)
        == [1] * 20
    )


def test_f1_is_the_best_overlap_with_any_accepted_answer():
    replies = ["The Lake Orta.", "lake", "near Lake Orta in Italy", "Como"]
    assert scores(keyed(*[["Lake Orta", "Cusio"]] * 4), replies, "f1") == pytest.approx(
        [1, 2 / 3, 4 / 7, 0]
    )


@pytest.mark.parametrize(("by_field", "value"), [(True, 0.25), (False, 0)])
def test_json_names_the_fields_at_fault(by_field, value):
    key, reply = (
        {"who": "Ann", "when": {"day": 3, "hour": 9}},
        '{"who": "Ann", "when": {"day": 4}, "where": null}',
    )
    (grade,) = grades(keyed(key), [reply], {"kind": "json", "by_field": by_field})
    assert grade.value == value
    assert grade.feedback.startswith(
        "Fields wrong: when.day. Fields missing: when.hour. Fields not expected: where."
    )


def test_a_comparison_that_would_never_end_scores_0_and_the_next_is_made(monkeypatch):
    monkeypatch.setattr("evaluators.measure.judging.math_equality.SECONDS_UNTIL_KILLED", 0.5)
    (endless,) = grades(keyed("x^2"), [r"\boxed{9^{9^{9^{9}}}}"], "math")
    assert endless.value == 0 and "took too long" in endless.feedback
    monkeypatch.setattr("evaluators.measure.judging.math_equality.SECONDS_UNTIL_KILLED", 30)
    assert scores(keyed("x^2"), [r"\boxed{x \cdot x}"], "math") == [1]


def test_a_file_that_memory_cannot_hold_is_refused_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr("evaluators.tasks.files.limits._memory", lambda: 10**6)
    Path("a.csv").write_text('prompt,answer\n"' + "line\n" * 5000 + '",a\n')
    assert len(load("a.csv")) == 1
    Path("a.csv").write_text("prompt,answer\n" + "line,a\n" * 5000)
    with pytest.raises(InputError, match=r"a\.csv has about 5,00\d rows.*a sample"):
        load("a.csv")


def test_the_code_that_sets_tests_up_is_run():
    source = FILES / "mbpp_setup.jsonl"
    code = json.loads(source.read_text())["code"]
    for reply, score in ((code, 1), (code.replace("1 +", "2 +"), 0)):
        assert scores(source, [reply], "tests", prompt="text", answer="test_list") == [score]


def test_each_task_that_the_reflector_sees_carries_the_column_that_the_prompt_names():
    def answer(body):
        return "no" if body["model"] == "worker" else "```\nDecide by {{policy}}\n```"

    with ScriptedServer(answer) as server:
        optimize.run(
            data=FILES / "context_column.csv",
            base=FILES / "context_prompt.md",
            model=MODEL | {"base_url": server.url},
            reflector={"name": "reflector"},
            search={"max_calls": 60},
            gate={"repeats": 1},
            quiet=True,
        )
    requests = [
        str(sent.body["messages"]) for sent in server.requests if sent.body["model"] == "reflector"
    ]
    shown = [
        (order, request)
        for request in requests
        for order in re.findall(r"May order (\d+) be", request)
    ]
    assert shown and all(f"Returns for order {order} are" in request for order, request in shown)


def test_the_plan_shows_a_task_and_its_key():
    base = {"text": "Answer for {{customer}}."}
    experiment = prepare(config(FILES / "context_column.csv", "label", base))
    first = experiment.splits.train[0]
    assert reading(experiment)[1:] == (
        "  system    | Answer for Acme.",
        f"  user      | {first.task.prompt}",
        f"Its key, as judge=label reads it: {first.key.answer}",
    )


@pytest.mark.parametrize(
    ("name", "judge", "data", "note"),
    [
        ("mmlu_with_header.csv", "choice", {"prompt": ["question", *"ABCD"]}, "data.choices"),
        ("hf_choices_index.jsonl", "label", {"prompt": ["question", "choices"]}, "data.choices"),
        ("hf_choices_index.jsonl", "choice", {"prompt": ["question", "choices"]}, None),
        (
            "evals_ideal.jsonl",
            "exact",
            {"prompt": "input", "answer": "ideal"},
            "10 keys list several answers",
        ),
        ("context_column.csv", "exact", {"base": FILES / "empty_prompt.md"}, "base holds no text"),
        ("context_column.csv", "exact", {"base": FILES / "context_prompt.md"}, None),
    ],
)
def test_the_plan_warns_of_what_looks_amiss(name, judge, data, note):
    notes = list(reading_notes(prepare(config(FILES / name, judge, **data))))
    assert [note in line for line in notes] == ([True] if note else [])


@pytest.mark.parametrize(
    ("saved", "encoding", "note"),
    [
        ("cp1250", None, 'Windows-1252, as in "£ód'),
        ("cp1250", "cp1250", 'cp1250, as in "Łódź'),
        ("utf-8", None, None),
    ],
)
def test_the_plan_names_any_encoding_but_utf8(saved, encoding, note):
    Path("pl.csv").write_bytes(
        ("prompt,answer\n" + "".join(f"Łódź {n},tak\n" for n in range(20))).encode(saved)
    )
    experiment = prepare(config("pl.csv", encoding=encoding))
    assert [note in line for line in data_notes(experiment.config, experiment.splits)] == (
        [True] if note else []
    )
    assert experiment.examples[0].task.prompt.startswith("Łódź") == (
        saved == "utf-8" or bool(encoding)
    )


@pytest.mark.parametrize(("length", "rows"), [(2000, 300_000), (1, 3_000_000)])
def test_a_tiny_parquet_file_of_copies_is_refused_before_it_is_unpacked(length, rows):
    column = pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, rows), ["x" * length])
    pyarrow.parquet.write_table(
        pyarrow.table({"prompt": column, "answer": column}), "a.parquet", store_schema=False
    )
    with pytest.raises(InputError, match="once unpacked"):
        load("a.parquet")


def test_f1_is_the_overlap_with_the_whole_key():
    keys = [example.key.answer for example in load(FILES / "long_keys.csv", "f1")]
    assert scores(FILES / "long_keys.csv", keys, "f1") == [1] * 20
    assert scores(FILES / "long_keys.csv", ["yes"], "f1")[0] < 0.2


def test_a_list_of_numbers_in_a_cell_is_one_key_under_f1():
    assert scores(FILES / "list_as_text_f1.csv", ["[0, 4, 9]", "5"], "f1") == [1, 0.5]


def test_stray_quotes_that_swallow_rows_are_refused():
    with pytest.raises(InputError, match=r"row 5: .* either 16 or 20"):
        load(FILES / "tsv_quotes_pair_up.tsv", "label")


def test_several_answers_in_a_cell_are_pointed_out_and_split():
    source, replies = FILES / "answers_semicolons.csv", ["Lima", "Oslo City", "Mombasa"]
    (note,) = reading_notes(prepare(config(source)))
    assert "data.answer_separator=';'" in note
    assert scores(source, replies) == [0, 0, 0]
    assert scores(source, replies, answer_separator=";") == [1, 1, 0]

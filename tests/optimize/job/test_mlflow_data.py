from pathlib import Path

import pandas
import pytest

from directives import InputError
from directives.registry import OWN_TRACE, tracking_uri
from evaluators.tasks.config import DataConfig
from evaluators.tasks.dataset import load_examples
from optimize.job.inputs.mlflow_data import from_mlflow

RECORDS = [
    {
        "inputs": {"question": f"Ticket {number}?"},
        "expectations": {"expected_response": str(number), "why": "secret"},
    }
    for number in range(3)
]
TASKS = [(f"Ticket {number}?", str(number)) for number in range(3)]


def examples(source, needs_answer=True, **settings):
    data = from_mlflow(DataConfig(path=source, **settings), needs_answer=needs_answer)
    return load_examples(data, needs_answer=needs_answer)[0]


def tasks(source, **settings):
    found = examples(source, **settings)
    assert not any("secret" in repr(example.task) for example in found)
    return sorted((example.task.prompt, example.key.answer) for example in found)


@pytest.fixture
def mlflow(mlruns, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    return mlflow


@pytest.mark.parametrize("source", [RECORDS, pandas.DataFrame(RECORDS)], ids=["records", "table"])
@pytest.mark.parametrize("settings", [{}, {"prompt": "question", "answer": "expected_response"}])
def test_records_in_mlflows_layout_need_no_columns_named(source, settings):
    assert tasks(source, **settings) == TASKS


def test_inputs_and_expectations_are_kept_whole_for_scorers_and_several_inputs_keep_their_names():
    record = {
        "inputs": {"text": "Hi", "n": 2},
        "expectations": {"facts": ["a"], "tone": "warm"},
        "outputs": "secret",
    }
    (example,) = examples([record], needs_answer=False)
    assert (example.task.prompt, example.task.fields["text"]) == ('{"text": "Hi", "n": 2}', "Hi")
    assert (example.task.fields["inputs"], example.key.fields["expectations"]) == tuple(
        record.values()
    )[:2]
    assert not {"warm", "secret"} & set(repr(example.task).split("'"))
    assert tasks([record], prompt="text", answer="tone") == [("Hi", "warm")]
    assert tasks([record], prompt="text", answer="outputs") == [("Hi", "secret")]
    with pytest.raises(InputError, match="has the expectations facts, tone"):
        examples([record])


@pytest.mark.parametrize(
    "settings", [{"answer": "gold"}, {"hidden": "gold"}, {"hidden": "inputs.gold"}]
)
def test_an_input_that_is_made_part_of_the_key_is_out_of_sight(settings):
    record = {"inputs": {"text": "Hi", "gold": "secret"}, "expectations": {"tone": "warm"}}
    assert [prompt for prompt, _ in tasks([record], **settings)] == ['{"text": "Hi"}']


def test_rows_that_were_readable_as_they_are_stay_so():
    for rows, settings in (
        ([{**RECORDS[0], "Prompt": "Own"}], {}),
        (RECORDS, {"prompt": "inputs"}),
    ):
        data = DataConfig(path=rows, **settings)
        assert from_mlflow(data, needs_answer=True) is data


def test_a_dataset_is_read_as_an_object_and_by_name_or_id(mlflow, monkeypatch):
    dataset = mlflow.genai.datasets.create_dataset("tickets", experiment_id="0").merge_records(
        RECORDS
    )
    assert tasks(dataset) == tasks(dataset.to_df()) == TASKS
    mlflow.genai.datasets.create_dataset("blank", experiment_id="0")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert tasks("datasets:/tickets") == tasks(f"datasets:/{dataset.dataset_id}") == TASKS
    assert (
        tasks(
            "datasets:/tickets", prompt="inputs.question", answer="expectations.expected_response"
        )
        == TASKS
    )
    assert not Path("mlflow.db").exists()
    for uri, message in {
        "datasets:/tikets": 'Did you mean "tickets"',
        "datasets:/blank": "holds nothing",
    }.items():
        with pytest.raises(InputError, match=message):
            examples(uri)
    with pytest.raises(InputError, match="must both come from MLflow"):
        examples("datasets:/tickets", test="test.csv")


def test_labelled_traces_are_tasks_and_a_session_stays_together(mlflow):
    experiment = mlflow.create_experiment("support")
    place = mlflow.entities.MlflowExperimentLocation(experiment)
    for number, tags in enumerate(
        [{"env": "prod"}, {"env": "prod"}, {"env": "dev"}, {}, {OWN_TRACE: "c0"}]
    ):
        with mlflow.start_span("answer", trace_destination=place) as span:
            span.set_inputs({"question": f"Ticket {number}?"})
            span.set_outputs("secret")
            mlflow.update_current_trace(
                tags, metadata={"mlflow.trace.session": "s1"} if number < 2 else {}
            )
        mlflow.flush_trace_async_logging()
        if number != 3:
            mlflow.log_expectation(
                trace_id=span.trace_id, name="expected_response", value=str(number)
            )
    table, listed = (
        mlflow.search_traces(locations=[experiment], return_type=kind)
        for kind in ("pandas", "list")
    )
    assert tasks("traces:/support") == tasks(table) == tasks(listed) == TASKS
    assert tasks("traces:/support?tags.env = 'prod'") == TASKS[:2]
    assert len({example.family for example in examples("traces:/support")}) == 2
    assert (
        len(examples("traces:/support", answer="outputs"))
        == len(examples(listed, needs_answer=False, answer=None))
        == 4
    )
    for uri, message in {
        "traces:/suport": 'Did you mean "support"',
        "traces:/support?env is prod": "refused",
    }.items():
        with pytest.raises(InputError, match=message):
            examples(uri)


def test_reading_makes_no_store_and_points_to_mlflows_own():
    Path("mlflow.db").touch()
    with pytest.raises(InputError, match=r"MLFLOW_TRACKING_URI to sqlite:///mlflow\.db"):
        examples("datasets:/tickets")
    assert not Path("mlruns").exists()


SAID = {"role": "assistant", "content": "billing"}
TEXT_BLOCKS = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "billing"}]
RESPONSES = {
    "chat": {"object": "chat.completion", "choices": [{"index": 0, "message": SAID}], "usage": {}},
    "completion": {"object": "text_completion", "choices": [{"text": "billing"}]},
    "responses": {
        "object": "response",
        "output": [
            {"type": "reasoning", "summary": []},
            {**SAID, "type": "message", "content": [{"type": "output_text", "text": "billing"}]},
        ],
    },
    "anthropic": {**SAID, "type": "message", "content": TEXT_BLOCKS},
    "gemini": {"candidates": [{"content": {"role": "model", "parts": [{"text": "billing"}]}}]},
    "langchain": {
        "messages": [{"type": "human", "content": "?"}, {"type": "ai", "content": "billing"}]
    },
    "text": "billing",
}


@pytest.mark.parametrize("form", RESPONSES)
def test_a_logged_response_as_the_answer_is_its_reply(form):
    records = [{"inputs": {"question": "Who bills me?"}, "outputs": RESPONSES[form]}]
    assert tasks(records, answer="outputs") == [("Who bills me?", "billing")]


def test_an_openai_trace_gives_its_reply_and_one_with_no_reply_is_no_task(mlflow, monkeypatch):
    # set_experiment sets both for the whole process, and later tests have other stores.
    monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "0")
    mlflow.set_experiment("chats")
    for question, content in (("Who bills me?", "billing"), ("Cut off?", None)):
        with mlflow.start_span("Completions") as span:
            span.set_inputs({"model": "m", "messages": [{"role": "user", "content": question}]})
            span.set_outputs({"choices": [{"message": {**SAID, "content": content}}]})
    mlflow.flush_trace_async_logging()
    assert tasks("traces:/chats", answer="outputs") == [("Who bills me?", "billing")]

"""A registry prompt, a dataset and two scorers, against a real store and a simulated endpoint."""

import json
import re
import sys
from pathlib import Path

import httpx
import pytest

import optimize
from directives import BeatblindError, InputError
from directives.registry import tracking_uri
from tests.support.command import beatblind
from tests.support.planted import scripted, serving

SPLIT = (4, 8, 16)
GAIN = {"kinds": 1, "ease": -3, "gain": 6}
CHAT = [
    {"role": "system", "content": "PLAYBOOK: route it."},
    {"role": "user", "content": "Ticket: {{question}}"},
]


def reflect(request, number):
    """It adds the rule to whichever text it is given, which is the first one in a fence."""
    text = re.search(r"(`{3,})\w*\n(.*?)\n\1", request, re.DOTALL)[2]
    return f"```\n{text} {'RULE-0' if 'RULE-0' not in text else number}\n```"


@pytest.fixture
def mlflow(mlruns, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    monkeypatch.setenv("MLFLOW_GENAI_EVAL_MAX_WORKERS", "2")  # more would only queue for SQLite
    mlflow.tracing.reset()  # or traces would go to the store of an earlier test
    mlflow.genai.register_prompt("route", CHAT)
    return mlflow


@pytest.fixture
def scorers(mlflow):
    @mlflow.genai.scorer
    def right(outputs, expectations):
        is_right = expectations["expected_response"] in outputs
        return mlflow.entities.Feedback(
            value=is_right, rationale="Routed well." if is_right else "Wrong desk."
        )

    @mlflow.genai.scorer
    def names_ticket(inputs, outputs):
        return re.search(r"T-\d+", inputs["question"])[0] in outputs

    return [right, names_ticket]


def dataset_for(mlflow, endpoint):
    tasks = map(endpoint.world.task, range(sum(SPLIT)))
    rows = [
        {
            "inputs": {"question": task["prompt"]},
            "expectations": {"expected_response": task["answer"]},
        }
        for task in tasks
    ]
    return mlflow.genai.datasets.create_dataset("tickets", experiment_id="0").merge_records(rows)


def optimize_prompts(mlflow, scorers, endpoint, fails_on="nothing", tracks=True, version=1, **gate):
    def predict(question):
        if fails_on in question:
            raise ConnectionError("the line is dead")
        messages = mlflow.genai.load_prompt(f"prompts:/route/{version}").format(question=question)
        with mlflow.start_span("chat", span_type="LLM") as span:
            reply = client.post(
                f"{url}/chat/completions", json={"model": "worker", "messages": messages}
            ).json()
            read, written, whole = reply["usage"].values()
            used = {"input_tokens": read, "output_tokens": written, "total_tokens": whole}
            span.set_attribute("mlflow.chat.tokenUsage", used)
        return reply["choices"][0]["message"]["content"]

    with serving(endpoint) as url, httpx.Client(trust_env=False) as client:
        reflector = {"base_url": url, "name": "reflector"}
        ours = optimize.BeatblindOptimizer(
            reflector, data={"split": SPLIT}, search={"max_calls": 80}, gate={"repeats": 1, **gate}
        )
        data, uris = dataset_for(mlflow, endpoint), [f"prompts:/route/{version}"]
        predict = mlflow.trace(predict)
        return ours, mlflow.genai.optimize_prompts(
            predict_fn=predict,
            train_data=data,
            prompt_uris=uris,
            optimizer=ours,
            scorers=scorers,
            enable_tracking=tracks,
        )


def test_they_go_through_optimize_run_as_they_are(mlflow, scorers):
    endpoint = scripted(reflect, **GAIN)
    with serving(endpoint) as url:
        result = optimize.run(
            base="prompts:/route/1",
            data={"path": dataset_for(mlflow, endpoint), "split": SPLIT},
            judge=scorers,
            model={"base_url": url, "name": "worker"},
            reflector={"name": "reflector"},
            search={"max_calls": 80},
        )
    assert result.verdict == "promoted"
    system, user = result.best.messages("", {"question": "T-1"})
    assert (system["content"].startswith("PLAYBOOK: route it. RULE-0"), user["content"]) == (
        True,
        "Ticket: T-1",
    )
    assert any("Wrong desk." in request for request in endpoint.world.requests)
    right, logged = (
        result.gate["metrics"]["right"],
        mlflow.get_run(result.details["mlflow_run_id"]).data.metrics,
    )
    assert (logged["test/metric/right/score"], logged["test/metric/right/change_ci_low"]) == (
        right["score"],
        right["change_ci"][0],
    )
    assert (
        logged["test/metric/names_ticket/score"],
        logged["heldout/metric/names_ticket/score"],
    ) == (1, 1)
    page = " ".join(re.sub("<[^>]*>", " ", (result.out / "report.html").read_text()).split())
    assert (
        f"names_ticket 16 1.00 1.00 {result.gate['metrics']['names_ticket']['ci'][0]:.2f} to 1.00 "
        "+0.00 +0.00 to +0.00" in page
    )


def test_the_command_line_takes_them_by_name(mlflow):
    endpoint = scripted(reflect, **GAIN)
    dataset_for(mlflow, endpoint)
    Path("new.md").write_text("RULE-0")
    with serving(endpoint) as url:
        model = ("model=openai", f"model.base_url={url}", "model.name=worker")
        given = (
            "base=prompts:/route/1",
            "data.path=datasets:/tickets",
            "judge=numeric",
            "directive=new.md",
        )
        assert beatblind("gate", *model, *given, "out=run").returncode == 0
        refused = beatblind(
            "gate", *model, "directive=new.md", "data.path=\"traces:/Default?tags.env = 'prod'\""
        )
    assert json.loads(Path("run/result.json").read_text())["verdict"] == "promoted"
    assert "traces:/Default?tags.env = 'prod' holds nothing" in " ".join(refused.stderr.split())


def test_optimize_prompts_registers_a_proven_gain(mlflow, scorers, capsys):
    endpoint = scripted(reflect, **GAIN)
    ours, theirs = optimize_prompts(mlflow, scorers, endpoint)
    (prompt,), gate = theirs.optimized_prompts, ours.result.gate
    assert (ours.result.verdict, prompt.uri, gate["matched_on"]) == (
        "proven",
        "prompts:/route/2",
        "tokens",
    )
    assert [message["role"] for message in prompt.template] == ["system", "user"]
    assert "RULE-0" in str(prompt.template) and prompt.variables == {"question"}
    assert (theirs.initial_eval_score, theirs.final_eval_score) == (
        gate["controls"]["blind"]["score"],
        gate["score"],
    )
    assert (
        theirs.initial_eval_score_per_scorer["right"]
        < 0.3
        < 0.7
        < theirs.final_eval_score_per_scorer["right"]
    )
    assert any("Wrong desk." in request for request in endpoint.world.requests)
    assert len(endpoint.tickets_shown["reflector"]) <= SPLIT[0]
    assert (
        ours.result.spend["calls"] == endpoint.calls.total() - 1
    )  # MLflow tries predict_fn once itself
    assert [prompt.name for prompt in mlflow.genai.search_prompts()] == ["route"]
    printed = capsys.readouterr().out
    assert "MLflow now registers a new version of: route." in printed
    assert "promoted use" not in printed and "beatblind ui" not in printed
    assert mlflow.last_active_run().data.tags["beatblind.verdict"] == "proven"


def test_optimize_prompts_keeps_a_prompts_settings_and_guards_a_model_judge(mlflow, scorers):
    schema = {"type": "object", "properties": {"desk": {"type": "string"}}}
    settings = {"model_name": "worker", "temperature": 0.2}
    mlflow.genai.register_prompt("route", CHAT, response_format=schema, model_config=settings)
    mlflow.genai.register_prompt("route", CHAT, response_format={"type": "object"})

    class Judge(mlflow.genai.Scorer):
        model: str = "judge"

        def __call__(self, outputs, expectations):
            return expectations["expected_response"] in outputs

    judges = [Judge(name="right")]
    ours, theirs = optimize_prompts(
        mlflow, judges, scripted(reflect, **GAIN), tracks=False, version=2
    )
    for prompt in (*theirs.optimized_prompts, mlflow.genai.load_prompt("prompts:/route/4")):
        assert (prompt.response_format, prompt.model_config) == (schema, settings)
    assert ours.result.gate["reply_characters"]
    assert sys.modules["mlflow.genai.optimize.optimize"].register_prompt.__name__ != "register"


def test_optimize_prompts_registers_nothing_that_fails_the_gate(mlflow, scorers):
    ours, theirs = optimize_prompts(
        mlflow, scorers, scripted(reflect, **GAIN), tracks=False, min_lift=0.6
    )
    assert mlflow.search_runs(search_all_experiments=True, output_format="list") == []
    assert (ours.result.verdict, "RULE-0" in str(ours.result.best.texts)) == ("not_proven", True)
    assert (theirs.optimized_prompts, theirs.final_eval_score) == ([], theirs.initial_eval_score)
    assert len(mlflow.MlflowClient().search_prompt_versions("route")) == 1


def test_an_error_in_predict_fn_is_no_score(mlflow, scorers, monkeypatch):
    monkeypatch.setenv("MLFLOW_GENAI_EVAL_SKIP_TRACE_VALIDATION", "true")
    with pytest.raises(BeatblindError, match=r"predict_fn raised on .*T-000.*: the line is dead"):
        optimize_prompts(mlflow, scorers, scripted(reflect, **GAIN), fails_on="T-000")


def test_any_prompt_comes_back_as_it_was_given_but_for_its_changed_texts():
    from optimize.mlflow_optimizer import Prompts

    chat = [
        CHAT[0],
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
        CHAT[1],
    ]
    given = {"System": "[1]", "_a": " one ", "a": "two", "chat": json.dumps(chat, indent=1)}
    prompts = Prompts(given)
    assert list(prompts.texts) == ["System-prompt", "a", "a-prompt", "chat.system", "chat.user"]
    assert prompts.holding(prompts.texts) == given
    changed = prompts.holding(prompts.texts | {"a": "new", "chat.user": "{{question}}?"})
    assert json.loads(changed.pop("chat")) == [
        *chat[:3],
        {"role": "user", "content": "{{question}}?"},
    ]
    assert changed == {"System": "[1]", "_a": "new", "a": "two"}


def test_a_setting_that_a_registered_prompt_could_not_keep_is_refused():
    with pytest.raises(InputError, match="k cannot be set here"):
        optimize.BeatblindOptimizer("openai:/gpt-4.1", k=3)

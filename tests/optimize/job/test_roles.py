import pytest

from optimize.job.config import Config, validate
from optimize.job.prepare import prepare

MODEL = {"provider": "vllm", "name": "m"}


@pytest.mark.parametrize(
    "shape",
    [
        {"response_format": "json_object", "params": {"top_p": 0.9}},
        {
            "params": {
                "top_p": 0.9,
                "response_format": {"type": "json_object"},
                "stop": ["\n"],
                "guided_choice": ["a"],
            }
        },
    ],
)
def test_no_helper_inherits_the_shape_of_the_workers_reply(shape):
    config = validate(Config, {"model": MODEL | shape})
    assert config.model.request_params["response_format"] == {"type": "json_object"}
    assert [
        model.request_params for model in (config.analyst, config.reflector, config.judge_model)
    ] == [{"top_p": 0.9}] * 3


def test_a_reflector_is_cold_only_if_told_to_be_and_the_run_keeps_its_name():
    cold = {"model": MODEL | {"temperature": 0}}
    inherited, told = (
        prepare(validate(Config, given))
        for given in (cold, cold | {"reflector": {"temperature": 0}})
    )
    assert (inherited.config.reflector.temperature, told.config.reflector.temperature) == (0.7, 0)
    assert inherited.identity["reflector.temperature"] == 0


def test_a_function_is_inherited_and_can_be_a_helpers_alone():
    def complete(messages, **settings):
        return "ok"

    config = validate(Config, {"model": {"function": complete}})
    assert (config.reflector.function, config.concurrency) == (complete, 8)
    config = validate(Config, {"model": MODEL, "reflector": {"function": complete}})
    assert (config.reflector.provider, config.reflector.base_url) == ("function", None)
    config = validate(Config, {"model": complete, "reflector": MODEL})
    assert (config.analyst.function, config.reflector.function) == (complete, None)

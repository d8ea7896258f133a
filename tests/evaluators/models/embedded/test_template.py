"""What the embedded model does before it needs its weights."""

import asyncio
from pathlib import Path

import pytest
from jinja2 import TemplateError

from evaluators.models.backend import EndpointError, Request
from evaluators.models.config import ModelConfig
from evaluators.models.embedded.backend import EmbeddedBackend
from evaluators.models.embedded.template import compile_template

MESSAGES = [{"role": "user", "content": "a<b é"}, {"role": "assistant", "content": "Yes"}]


@pytest.mark.parametrize(
    ("source", "prompt"),
    [
        (
            "{% if tools is not none %}Tools{% endif %}{% if documents is not none "
            "%}Docs{% endif %}{{ bos }}",
            "<s>",
        ),
        (
            "{% for one in messages %}{% generation %}{{ one.role }};{% "
            "endgeneration %}{% endfor %}",
            "user;assistant;",
        ),
        ("{{ messages[0] | tojson }}", '{"role": "user", "content": "a<b é"}'),
    ],
)
def test_a_template_renders_as_in_transformers(source, prompt):
    assert compile_template(source, {"bos": "<s>"}).render(messages=MESSAGES) == prompt


def test_a_template_may_refuse():
    with pytest.raises(TemplateError, match="No system role"):
        compile_template("{{ raise_exception('No system role') }}", {}).render()


def test_an_image_is_refused_before_the_model_is_loaded(monkeypatch):
    monkeypatch.setattr("evaluators.models.embedded.backend.LIBRARIES", ())
    monkeypatch.setattr("evaluators.models.embedded.backend.Engine", None)
    content = [
        {"type": "text", "text": "What is it?"},
        {"type": "image_url", "image_url": {"url": "data:,"}},
    ]
    with pytest.raises(EndpointError, match="reads only text"):
        asyncio.run(
            EmbeddedBackend(ModelConfig(), Path()).send(
                Request([{"role": "user", "content": content}], 0, 4)
            )
        )

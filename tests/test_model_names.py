"""The models that the manual and the help name are current, by their makers' own lists."""

import re
import typing
from pathlib import Path

import anthropic.types
import openai.types.shared.chat_model
import pydantic_ai
import pytest
from anthropic._data.deprecated_models import DEPRECATED_MODELS
from pydantic_ai.profiles.anthropic import anthropic_model_profile
from pydantic_ai.profiles.openai import openai_model_profile

from directives.wire import families

ROOT = Path(__file__).parents[1]
NAME = re.compile(r"(?<![\w/-])(?:gpt-\d|claude-[a-z]+-\d|llama-\d|o[134]-mini)[\w.-]*(?<![.-])")
OPENAI = typing.get_args(openai.types.shared.chat_model.ChatModel)
CLAUDE = typing.get_args(typing.get_args(anthropic.types.Model)[0])


def current_models():
    """OpenAI's SDK lists the deprecated ones in the docstring under `ChatModel`."""
    source = Path(openai.types.shared.chat_model.__file__).read_text()
    retiring = set(re.findall(r'"([\w.-]+)"', source.partition("Deprecated values:")[2]))
    assert "gpt-4.1-mini" in retiring
    return {*OPENAI, *CLAUDE} - retiring - DEPRECATED_MODELS.keys()


def test_every_model_that_a_user_is_shown_is_current():
    patterns = ("README.md", "docs/**/*.md", "docs/**/*.yml", "conf/**/*.yaml", "optimize/**/*.py")
    named = {
        (str(path.relative_to(ROOT)), name)
        for pattern in patterns
        for path in ROOT.glob(pattern)
        for name in NAME.findall(path.read_text())
        if path.name != "results.md"  # which names the models of recorded data
    }
    assert named
    assert [(place, name) for place, name in sorted(named) if name not in current_models()] == []


def test_groqs_example_is_one_of_its_production_models():
    source = (Path(pydantic_ai.__file__).parent / "models" / "groq.py").read_text()
    production = re.search(r"ProductionGroqModelNames = Literal\[(.*?)\]", source, re.DOTALL)[1]
    [name] = re.findall(r"model=groq model.name=(\S+)", (ROOT / "docs/providers.md").read_text())
    assert f"'{name}'" in production


@pytest.mark.parametrize("name", sorted(current_models()))
def test_what_is_known_of_a_model_agrees_with_pydantic_ais_profile(name):
    provider = "anthropic" if name in CLAUDE else "openai"
    profile = (anthropic_model_profile if name in CLAUDE else openai_model_profile)(name)
    assert families.reasons(name, provider, {}) == profile["thinking_enabled_by_default"]
    if provider == "openai":
        is_marked = bool(families.cache_mark(name, provider, "chat"))
        assert is_marked == profile["openai_supports_prompt_cache_breakpoints"]

"""A release has its own version, and runs where the manual says that it does."""

import re
import tomllib
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from packaging.specifiers import SpecifierSet

from evaluators.models.cache import ReplyCache
from tests.support.planted import planted, simulate

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
FIRST_ON_NODE_24 = {"actions/checkout": 5, "actions/setup-python": 6}


def adopts_a_search(cache, version):
    with patch("optimize.job.resume.version", return_value=version):
        result = simulate(planted(), cache=cache, gate={"enabled": False}, search={"max_calls": 80})
    return any("came from the cache" in note for note in result.details["notes"])


def test_a_search_that_an_earlier_release_cached_is_not_adopted():
    cache = ReplyCache()
    assert not adopts_a_search(cache, "0.1.0")
    assert not adopts_a_search(cache, PROJECT["version"])
    assert adopts_a_search(cache, PROJECT["version"])


def test_the_version_heads_the_changelog_and_names_no_other_release():
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    newest, *earlier = re.findall(r"^## (\d\S*)", changelog, re.MULTILINE)
    assert PROJECT["version"] == newest
    assert newest not in earlier


@pytest.mark.parametrize("python", ["3.11.0", "3.14.0"])
def test_the_oldest_and_the_newest_supported_python_may_install_it(python):
    assert python in SpecifierSet(PROJECT["requires-python"])


def test_the_guides_workflow_uses_no_action_that_runs_on_node_20():
    workflow = yaml.safe_load((ROOT / "docs" / "guides" / "audit.yml").read_text(encoding="utf-8"))
    used = [step["uses"] for step in workflow["jobs"]["audit"]["steps"] if "uses" in step]
    assert used
    for action in used:
        name, major = action.split("@v")
        assert int(major) >= FIRST_ON_NODE_24[name], action

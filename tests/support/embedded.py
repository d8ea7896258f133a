"""The smallest real model, for tests that need one."""

import os
from functools import cache
from importlib.util import find_spec

import pytest

from evaluators.models.backend import EndpointError
from evaluators.models.embedded.backend import LIBRARIES

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def small_model() -> str:
    """The model's id, once it is downloaded.

    Without it the test is skipped, except in CI, where it fails.
    """
    if obstacle := _obstacle():
        if os.environ.get("CI"):
            pytest.fail(obstacle, pytrace=False)
        pytest.skip(obstacle)
    return SMALL_MODEL


@cache
def _obstacle() -> str | None:
    if not all(map(find_spec, LIBRARIES)):
        return 'The local extra is not installed. Run `pip install ".[local]"`.'
    from evaluators.models.embedded.convert import checkpoint

    try:
        checkpoint(SMALL_MODEL)
    except EndpointError as error:
        return str(error)
    return None

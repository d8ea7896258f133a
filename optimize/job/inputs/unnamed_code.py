"""Telling apart functions that were given from Python and have no name to be found by.

`wrap(small)` and `wrap(big)` are stored under one name, so a directive keeps their digests too.
"""

from directives.digest import digest
from directives.directive import Directive
from evaluators.models.config import ModelConfig
from evaluators.scoring.checks import CheckConfig
from evaluators.scoring.functions import source_digest
from evaluators.workers.config import WorkerConfig
from evaluators.workers.references import code_digest, stored_reference

CODE = "code"  # in a directive's settings: a digest for each section that holds such a function


def code_of(worker: WorkerConfig, model: ModelConfig, check: CheckConfig) -> dict[str, str]:
    """By section. Empty if all of the job's code has a name."""
    digests = {"model": "" if worker.is_agent else model_code(model)}
    if unnamed := list(filter(_is_unnamed, (worker.function, worker.environment, *worker.tools))):
        digests["worker"] = digest([code_digest(code) for code in unnamed])[:16]
    if _is_unnamed(check.function):
        digests["check"] = source_digest(check.function)
    return {section: found for section, found in digests.items() if found}


def model_code(model: ModelConfig) -> str:
    return str(model.hashed()["function"]) if _is_unnamed(model.function) else ""


def stored_code(directive: Directive, section: str) -> str:
    return str(directive.settings.get(CODE, {}).get(section, ""))


def is_other_code(first: str, second: str) -> bool:
    """Whether two digests differ. A stored run may lack one, which counts as no difference."""
    return bool(first and second and first != second)


def is_same_model(first: ModelConfig, second: ModelConfig) -> bool:
    is_named_alike = (first.name, first.address) == (second.name, second.address)
    return is_named_alike and not is_other_code(model_code(first), model_code(second))


def _is_unnamed(code: object) -> bool:
    return bool(code) and not isinstance(code, str) and stored_reference(code).startswith("<")

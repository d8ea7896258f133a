"""`judge=python`: the user's own function, or MLflow's scorers."""

from evaluators.measure.judging.kind import Judge, JudgeKind, Setup
from evaluators.scoring.graders import UserGrader


def _build(setup: Setup) -> Judge:
    grade = UserGrader(setup.config, "judge", ["attempt", "key"], setup.gateway)
    return lambda task, attempt, key, purpose: grade(task, attempt, key, purpose=purpose)


PYTHON = JudgeKind(
    "A function grades the reply.",
    _build,
    settings={"function": "path.py:name"},
    key_is_reply="maybe",
)

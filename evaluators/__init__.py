"""Measuring: tasks, models, checks, strategies, judges and controls."""

# `clashes` comes first, so that it can explain why the other imports would fail.
from evaluators import clashes  # noqa: F401
from evaluators.deploy import Answer, arun, run
from evaluators.scoring.attempt import Attempt, Score
from evaluators.strategies.run import Run
from evaluators.strategies.selectors import Shot
from evaluators.strategies.strategy import strategy
from evaluators.tasks.task import Key, Task
from evaluators.workers.environments.environment import Environment, verifier_environment
from evaluators.workers.environments.tools import Toolbox, ToolError

__all__ = [
    "Answer",
    "Attempt",
    "Environment",
    "Key",
    "Run",
    "Score",
    "Shot",
    "Task",
    "ToolError",
    "Toolbox",
    "arun",
    "run",
    "strategy",
    "verifier_environment",
]

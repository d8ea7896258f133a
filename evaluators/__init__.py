"""Measuring: tasks, models, checks, strategies, judges and controls."""

from evaluators.scoring.attempt import Attempt, Score
from evaluators.strategies.run import Run
from evaluators.strategies.selectors import Shot
from evaluators.strategies.strategy import strategy
from evaluators.tasks.task import Key, Task

__all__ = ["Attempt", "Key", "Run", "Score", "Shot", "Task", "strategy"]

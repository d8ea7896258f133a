"""An arm: a directive with those who carry it out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from directives.digest import digest
from directives.directive import Directive
from evaluators.models.model import Model
from evaluators.scoring.checks import Check
from evaluators.workers.worker import Worker

RETRY_TEMPERATURE = 0.7


@dataclass(frozen=True)
class Arm:
    """A directive with the worker and check that run it.

    A `control` makes its retries real: they are never colder than 0.7, and carry a variant tag if
    `tagged`.

    `first_index` numbers the first attempt, so that a pool can be deepened one attempt at a time.
    """

    directive: Directive
    worker: Worker
    check: Check | None = None
    analyst: Model | None = None
    control: bool = False
    tagged: bool = False
    first_index: int = 0
    check_id: str = ""  # tells a check that is not the job's own

    @cached_property
    def id(self) -> str:
        analyst = (
            self.analyst.identity if self.analyst and self.directive.texts.get("analyst") else None
        )
        retries = (self.control, self.tagged, self.first_index)
        parts = [self.directive.fingerprint, self.worker.identity, analyst, retries]
        return digest(*parts, *filter(None, [self.check_id]))[:16]

    def temperature(self, index: int) -> float:
        configured = (
            RETRY_TEMPERATURE if self.directive.temperature is None else self.directive.temperature
        )
        return max(configured, RETRY_TEMPERATURE) if self.control and index else configured

    def retry(self, index: int, *, tagged: bool) -> Arm:
        """The arm that makes draw number `index` of this one's pool of controls."""
        return replace(self, first_index=index, control=True, tagged=tagged) if index else self

    def running(self, **changes: Any) -> Arm:
        """The same arm with some fields of its directive changed."""
        return replace(self, directive=replace(self.directive, **changes))

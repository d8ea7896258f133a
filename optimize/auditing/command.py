"""An audit as a command."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console

from evaluators.blocking import wait_for
from optimize.auditing import work
from optimize.auditing.subject import prepare_audit
from optimize.auditing.view import Audit
from optimize.runner import Command, Ending, Output
from optimize.state.events import Plan


class AuditJob(Command[Plan, Audit]):
    def __init__(self, given: Mapping[str, Any]) -> None:
        self.subject = prepare_audit(given)
        self.config = self.subject.config

    def plan(self, to: Console) -> Plan:
        return wait_for(work.plan_audit(self.subject, to))

    def run(self, plan: Plan, output: Output) -> Ending[Audit]:
        return wait_for(work.audit(self.subject, plan, output))

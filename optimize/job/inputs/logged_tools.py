"""What a job takes from the tools and the calls in its data."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from directives.directive import TOOLS
from directives.errors import InputError
from directives.names import is_tool_name
from directives.surfaces import kind_of
from evaluators.tasks.splits import Splits
from evaluators.tasks.task import Example
from evaluators.workers.config import WorkerConfig
from optimize.job.config import Config


@dataclass(frozen=True)
class KnownTools:
    """The worker's tools, or else those of the data, which is read only if they are asked for."""

    worker: WorkerConfig
    is_search: bool
    load_splits: Callable[[], Splits]

    @cached_property
    def descriptions(self) -> dict[str, list[str]] | None:
        """Each tool's descriptions, by its name.

        None where only an attempt would tell which tools there are.
        """
        of_worker = self.worker.tool_descriptions()
        if of_worker is None:
            return None
        if of_worker or self.worker.kind != "model":
            return {name: [text] for name, text in of_worker.items()}
        return _descriptions(self._splits.examples)

    @property
    def evolving(self) -> list[str]:
        """Those that a search may rewrite. It learns nothing of a tool that no train task has."""
        names = list(self.descriptions or ())
        if self.worker.tool_descriptions() != {} or not self.is_search:
            return names
        return [name for name in _descriptions(self._splits.train) if is_tool_name(name)]

    def description(self, name: str) -> str:
        first, *others = (self.descriptions or {}).get(name, [""])
        if others:
            raise InputError(
                f'surface: the rows describe the tool "{name}" in {1 + len(others)} ways, so none '
                f"is the one in use. Put that one in base, as tools/{name}.md."
            )
        return first

    @cached_property
    def _splits(self) -> Splits:
        return self.load_splits()


def tool_settings(config: Config, splits: Splits) -> dict[str, Any]:
    """What a directive stores of the tasks' tools. Raises InputError if they cannot be called."""
    examples = splits.examples
    offering = next((example for example in examples if example.task.tools), None)
    if offering is None:
        has_tools = config.worker.kind != "model" or config.worker.uses_tools
        if config.judge.kind == "tool_call" and not has_tools:
            raise InputError(
                "judge: judge=tool_call grades calls, and the model is offered no tools. Give the "
                'rows a column "tools" with their schemas, or name that column in data.tools.'
            )
        shows_examples = any(not kind_of(surface).is_written for surface in config.surface)
        if config.judge.kind == "tool_call" and shows_examples:
            raise InputError(
                "surface: examples show calls only of the tools in a task's own column, and this "
                "worker brings its own. Evolve another surface, such as tools or system."
            )
        return {}
    if config.model.provider == "local":
        raise InputError(
            f"model: {offering.place} offers tools, and the embedded model cannot call any. Add "
            "model=openai model.name=<model>, or another. To send no tools, add data.tools=null."
        )
    are_shared = all(example.task.tools == offering.task.tools for example in examples)
    return {TOOLS: json.dumps(offering.task.tools if are_shared else [], ensure_ascii=False)}


def _descriptions(examples: Sequence[Example]) -> dict[str, list[str]]:
    found: defaultdict[str, set[str]] = defaultdict(set)
    for example in examples:
        for tool in example.task.tools:
            found[tool["function"]["name"]].add(tool["function"].get("description", ""))
    return {name: sorted(texts) for name, texts in found.items()}

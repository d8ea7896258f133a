"""A pool of worked examples, and the few of them that a task is sent."""

from collections import defaultdict
from collections.abc import Sequence

from directives.examples import Question, WorkedExample
from directives.nearest import Index


class ExamplePool:
    """Examples are compared with a task by the words of their user turns."""

    def __init__(self, examples: Sequence[WorkedExample]) -> None:
        self.examples = examples
        self._index = Index([" ".join(example.question.turns) for example in examples])
        self._by_start: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        self._by_family: defaultdict[str, list[int]] = defaultdict(list)
        for position, example in enumerate(examples):
            turns = example.question.turns
            for length in range(1, len(turns) + 1):
                self._by_start[turns[:length]].append(position)
            if example.family:
                self._by_family[example.family].append(position)

    def nearest(self, question: Question, count: int) -> list[WorkedExample]:
        """The nearest first. A task that is in the pool gets neither itself nor its family."""
        excluded = set(self._giving_away(question))
        for family in {self.examples[position].family for position in excluded}:
            excluded.update(self._by_family.get(family, ()))
        found = self._index.search(" ".join(question.turns), count, excluded)
        return [self.examples[position] for position in found]

    def holds(self, question: Question) -> bool:
        return bool(self._giving_away(question))

    def holds_family(self, family: str) -> bool:
        return family in self._by_family

    def _giving_away(self, question: Question) -> list[int]:
        alike = self._by_start.get(question.turns, ())
        return [position for position in alike if self.examples[position].gives_away(question)]

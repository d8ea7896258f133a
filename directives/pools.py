"""A pool of worked examples, and the few of them that a task is sent."""

from collections import defaultdict
from collections.abc import Sequence

from directives.examples import Question, WorkedExample
from directives.nearest import Index


class ExamplePool:
    """Examples are compared with a task by the words of their user turns.

    `written` are the same examples before a template was put around them. A task is known in
    either form, since a template wraps only a chat's last turn, and not every example.
    """

    def __init__(
        self, examples: Sequence[WorkedExample], written: Sequence[WorkedExample] = ()
    ) -> None:
        self.examples = examples
        self._index = Index([" ".join(example.question.turns) for example in examples])
        # Positions and examples, by each beginning of their turns.
        self._by_start = defaultdict[tuple[str, ...], list[tuple[int, WorkedExample]]](list)
        self._by_family: defaultdict[str, list[int]] = defaultdict(list)
        for position, example in (*enumerate(examples), *enumerate(written)):
            turns = example.question.turns
            for length in range(1, len(turns) + 1):
                self._by_start[turns[:length]].append((position, example))
        for position, example in enumerate(examples):
            if example.family:
                self._by_family[example.family].append(position)

    def nearest(self, forms: Sequence[Question], count: int) -> list[WorkedExample]:
        """The nearest to the first of a task's `forms`, the nearest first.

        A task that is in the pool gets neither itself nor its family.
        """
        excluded = self._giving_away(forms)
        for family in {self.examples[position].family for position in excluded}:
            excluded.update(self._by_family.get(family, ()))
        found = self._index.search(" ".join(forms[0].turns), count, excluded)
        return [self.examples[position] for position in found]

    def shows_family(self, forms: Sequence[Question], family: str) -> bool:
        """Whether a task of `family` could be sent it. Only its own row tells a pool that."""
        known_as = {self.examples[position].family for position in self._giving_away(forms)}
        return family in self._by_family and family not in known_as

    def _giving_away(self, forms: Sequence[Question]) -> set[int]:
        return {
            position
            for question in forms
            for position, example in self._by_start.get(question.turns, ())
            if example.gives_away(question)
        }

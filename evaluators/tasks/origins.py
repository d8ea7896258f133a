"""Which of a job's rows a worked example is, or copies.

Examples may come from another file, another name or a person, so no split has parted them from
the tasks that they are sent with.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from directives.compose import question_of
from directives.examples import INSTRUCTING_ROLES, Question, WorkedExample, read_examples
from evaluators.tasks.config import DataConfig
from evaluators.tasks.families import with_families
from evaluators.tasks.task import Example, Key, Task


class Origin(NamedTuple):
    """`families` are those of the rows that the example is or copies.

    `opened_by` are those of the rows that are only the first turns of its chat.
    """

    example: WorkedExample
    is_row: bool
    families: frozenset[str]
    opened_by: frozenset[str]

    @property
    def gives_away(self) -> frozenset[str]:
        return self.families | self.opened_by


class Origins:
    """Families are told as `config` tells them among the rows.

    `read_answer` takes the answer out of a key or of an example's reply, so that the two compare.
    """

    def __init__(
        self,
        rows: Sequence[Example] = (),
        config: DataConfig | None = None,
        read_answer: Callable[[str], str] = str,
    ) -> None:
        self._rows = rows
        self._config = config
        self._read_answer = read_answer
        self._found: dict[str, list[Origin]] = {}

    def of(self, text: str) -> list[Origin]:
        """One for each example in `text`, in their order."""
        if text not in self._found:
            self._found[text] = self._with_copies(list(map(self._by_words, read_examples(text))))
        return self._found[text]

    @cached_property
    def _by_turns(self) -> dict[tuple[str, ...], list[tuple[Question, str]]]:
        found = defaultdict(list)
        for row in self._rows:
            question = question_of(row.task.messages)
            found[question.turns].append((question, row.family))
        return dict(found)

    def _by_words(self, example: WorkedExample) -> Origin:
        turns = example.question.turns
        *shorter, whole = (
            frozenset(
                family
                for question, family in self._by_turns.get(turns[:length], ())
                if example.gives_away(question)
            )
            for length in range(1, len(turns) + 1)
        )
        return Origin(example, bool(whole), whole, frozenset[str]().union(*shorter))

    def _with_copies(self, origins: list[Origin]) -> list[Origin]:
        """Find the families of the examples that are no rows, as if the data held them too."""
        strangers = [at for at, origin in enumerate(origins) if not origin.is_row]
        if not (strangers and self._rows and self._config):
            return origins
        # A pool knows the families that its rows had, also where today's data lacks some of them.
        marked = {
            origin.example.family: min(origin.families)
            for origin in origins
            if origin.is_row and origin.example.family
        }
        added = [self._as_row(origins[at].example, marked) for at in strangers]
        joined = with_families([*self._comparable_rows(), *added], self._config)
        families: defaultdict[str, set[str]] = defaultdict(set)
        for row, as_joined in zip(self._rows, joined, strict=False):
            families[as_joined.family].add(row.family)
        of_relative = {relative: row.family for row in self._rows for relative in row.relatives}
        for as_joined in joined[len(self._rows) :]:
            if family := of_relative.get(as_joined.task.hash):
                families[as_joined.family].add(family)
        found = list(origins)
        for at, as_joined in zip(strangers, joined[len(self._rows) :], strict=True):
            found[at] = origins[at]._replace(families=frozenset(families[as_joined.family]))
        return found

    def _comparable_rows(self) -> list[Example]:
        """The rows as examples would hold them, without the instructions that all share."""
        differ = len({question_of(row.task.messages).instructions for row in self._rows}) > 1
        rows = []
        for row in self._rows:
            messages = tuple(
                message
                for message in row.task.messages
                if differ or message["role"] not in INSTRUCTING_ROLES
            )
            answer = row.key.answer and self._read_answer(row.key.answer)
            rows.append(Example(Task("", messages), Key(answer), row.family))
        return rows

    def _as_row(self, example: WorkedExample, marked: dict[str, str]) -> Example:
        said = (*example.earlier, ("user", example.user))
        task = Task("", tuple({"role": role, "content": words} for role, words in said))
        family = marked.get(example.family, example.family)
        return Example(task, Key(self._read_answer(example.assistant)), family)

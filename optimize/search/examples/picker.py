"""The proposer of worked examples: which, how many, and in what order."""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

from directives.compose import compose_system
from directives.examples import (
    DEFAULT_NEAREST,
    WorkedExample,
    nearest_count,
    read_examples,
    write_examples,
)
from directives.surfaces import kind_of
from evaluators.scoring.answers import normalize
from evaluators.tasks.task import Example
from evaluators.workers.chat import ChatWorker
from evaluators.workers.trace import BYTES_PER_TOKEN
from optimize.search.config import Problem
from optimize.search.examples.coverage import Coverage, size_of
from optimize.search.examples.pooling import pooled, pruned
from optimize.search.examples.sources import ExampleMaker
from optimize.search.proposer import Assignment, RefusalError

# A few dozen held-out tasks cannot tell a good set from a slightly better one, and more examples
# mostly help. So a search starts large and doubles: small steps would use up its calls on the way.
FIRST_COUNT, FOR_EACH_CLASS = 16, 4
GROWTH, DROPPED, SWAPPED = 1.0, 1 / 3, 1 / 4
MOST_CONSIDERED = 400
# The rest stay free to show what the examples have not yet taught.
SHARE_OF_TRAIN = 0.75
# Of what the controls can match, and of the worker's context.
SHARE_OF_LIMITS = 0.75
PLAIN_BYTES_PER_TOKEN = 4
# Of the pools that start a line of candidates, in turn.
FIRST_NEAREST = (DEFAULT_NEAREST, DEFAULT_NEAREST // 2, DEFAULT_NEAREST * 2)
NO_EXAMPLES = "no examples"
KEYS, REPLIES = "keys", "replies"
_NONE_USABLE = "no train task has a key or a passing reply that can be an example"
_NONE_FITS = "none fits search.max_chars, model.context and gate.max_attempts"


class Picker:
    """Proposes a fixed set of examples, or a pool from which each task is sent the nearest.

    An example's answer has one of two sources: the task's key, or a reply that the judge passed.
    `passed` holds those replies, and grows as the search goes on. `blind_tokens` is what one
    attempt with the base prompt takes.
    """

    def __init__(self, problem: Problem, passed: Mapping[str, str], blind_tokens: float) -> None:
        self._problem = problem
        self._passed = passed
        self._blind_tokens = blind_tokens
        self._rng = random.Random(f"{problem.seed}/{len(problem.journal.record.rollouts)}")
        self._maker = ExampleMaker(problem.train, problem.seeds[0].texts)
        self._labels = problem.template.directive.labels
        self._most = most_examples(problem.config.max_examples, len(problem.train))
        self._sets_started: Counter[str] = Counter()
        self._pools_started: Counter[str] = Counter()

    async def propose(self, assignment: Assignment) -> str:
        if assignment.text and nearest_count(assignment.key, assignment.text):
            return self._changed_pool(assignment)
        if not assignment.text and self._starts_with_a_pool(assignment.key):
            return self._first_pool(assignment)
        return self._fixed_set(assignment)

    def _starts_with_a_pool(self, surface: str) -> bool:
        """A retry's examples may be of either kind, so the two take turns."""
        if kind_of(surface).waits_for_retry:
            return self._pools_started.total() <= self._sets_started.total()
        return surface == "nearest"

    def _first_pool(self, assignment: Assignment) -> str:
        # A pool of a handful of passing replies would send every task the same ones.
        sources = [
            source
            for source in self._sources()
            if source == KEYS or len(self._passed) > max(FIRST_NEAREST)
        ]
        source = min(sources or self._sources(), key=self._pools_started.__getitem__)
        wanted = FIRST_NEAREST[self._pools_started[source] % len(FIRST_NEAREST)]
        self._pools_started[source] += 1
        # Splits that a ledger keeps from before near copies were joined may part a family.
        heldout = {row.family for row in self._problem.heldout}
        rows = [
            (row, example)
            for row in (self._with_replies() if source == REPLIES else assignment.train)
            if row.family not in heldout and (example := self._example_of(row, source))
        ]
        if not (pool := pooled(rows, assignment.train, self._problem.seed)):
            raise RefusalError(NO_EXAMPLES, _NONE_USABLE)
        return self._pool_text(assignment, pool, wanted)

    def _changed_pool(self, assignment: Assignment) -> str:
        """Make the edit that is asked for or, if that gives nothing new, another."""
        pool = read_examples(assignment.text)
        count = nearest_count(assignment.key, assignment.text)
        changes = {
            "add": lambda: self._pool_text(assignment, pool, count * 2),
            "drop": lambda: self._pool_text(assignment, pool, max(1, count // 2)),
            "prune": lambda: self._pool_text(assignment, pruned(pool, count), count),
        }
        record = self._problem.journal.record
        known = [found.texts for found in record.proposals]
        for edit in sorted(changes, key=lambda edit: edit != assignment.edit):
            text = changes[edit]()
            if {**assignment.texts, assignment.key: text} not in known:
                return text
        if kind_of(assignment.key).waits_for_retry:
            return self._fixed_set(
                replace(assignment, texts={**assignment.texts, assignment.key: ""})
            )
        return assignment.text

    def _pool_text(self, assignment: Assignment, pool: Sequence[WorkedExample], wanted: int) -> str:
        """The pool, sending `wanted` examples or as many as there is room for."""
        each = size_of(pool) / len(pool) + len(assignment.texts.get("template", "").encode())
        most = min(self._problem.config.max_examples, len(pool), self._room(assignment) // each)
        if most < 1 and not assignment.text:
            raise RefusalError(NO_EXAMPLES, _NONE_FITS)
        return write_examples(pool, nearest=min(wanted, max(1, int(most))))

    def _example_of(self, row: Example, source: str) -> WorkedExample | None:
        answer = self._passed[row.task.id] if source == REPLIES else row.key.answer
        return self._maker.make(row.task, answer)

    def _fixed_set(self, assignment: Assignment) -> str:
        """Change the examples that the parent holds, or start a set from a source not yet tried."""
        held = list(dict.fromkeys(read_examples(assignment.text)))
        keys = {example.key.answer.strip() for example in assignment.train}
        sources = self._sources()
        source = sources[0] if all(example.assistant in keys for example in held) else sources[-1]
        if held:
            self._sets_started[source] = max(1, self._sets_started[source])
        has_untried_source = not all(self._sets_started[source] for source in sources)
        if not held or (assignment.edit == "add" and has_untried_source):
            source = min(sources, key=self._sets_started.__getitem__)
            held = []
        on_offer = self._on_offer(assignment, source)
        taken = {example.question for example in held}
        free = {
            task: example for task, example in on_offer.items() if example.question not in taken
        }
        if not held and not free:
            raise RefusalError(NO_EXAMPLES, _NONE_USABLE)
        coverage = self._coverage([*held, *free.values()])
        room = self._room(assignment)
        if template := assignment.texts.get("template"):  # each example is sent inside it
            each = size_of([*held, *free.values()]) / (len(held) + len(free))
            room *= each / (each + len(template.encode()))
        if held:
            failed = {case.example.task.id for case in assignment.tried if case.rollout.score < 1}
            changed = self._changed_set(assignment.edit, held, free, failed, coverage, room)
            return write_examples(coverage.typical_last(changed))
        largest = min(self._most, max(FIRST_COUNT, FOR_EACH_CLASS * len(self._labels)))
        count = math.ceil(largest / (1 + self._sets_started[source]))
        self._sets_started[source] += 1
        if not (first := coverage.choose(list(free.values()), count, room)):
            raise RefusalError(NO_EXAMPLES, _NONE_FITS)
        return write_examples(coverage.typical_last(coverage.mixed(first, self._rng)))

    def _changed_set(
        self,
        edit: str,
        held: list[WorkedExample],
        free: Mapping[str, WorkedExample],
        failed: set[str],
        coverage: Coverage,
        room: float,
    ) -> list[WorkedExample]:
        """Reorder, add, drop or swap examples. An `add` that has no room becomes a swap.

        New examples follow the old, so that an endpoint's cache of the earlier ones still serves.
        """
        if edit == "reorder":
            return coverage.mixed(held, self._rng)
        failures = [example for task, example in free.items() if task in failed]
        wanted = min(math.ceil(GROWTH * len(held)), self._most - len(held))
        kept = held
        can_add = (
            edit == "add"
            and wanted >= 1
            and coverage.choose(list(free.values()), 1, room - size_of(held))
        )
        if not can_add:
            if edit == "drop":
                gone = math.ceil(DROPPED * len(held))
            else:
                gone = math.ceil(min(SWAPPED * len(held), len(failures) + 1))
            best = coverage.choose(held, max(1, len(held) - gone), room)
            kept = [example for example in held if example in best]
            wanted = 0 if edit == "drop" else len(held) - len(best)
        new: list[WorkedExample] = []
        for among in (failures, list(free.values())):
            new += coverage.choose(
                among, wanted - len(new), room - size_of([*kept, *new]), [*kept, *new]
            )
        return [*kept, *coverage.mixed(new, self._rng)]

    def _sources(self) -> list[str]:
        """Where the examples' answers may come from.

        Keys alone would stop a worker that reasons before it answers, so its replies are tried too.
        """
        grading = self._problem.grading
        if not grading.keys_may_answer:
            return [REPLIES]
        lengths = [
            (len(self._passed[example.task.id]), len(example.key.answer))
            for example in self._with_replies()
        ]
        reasons = bool(lengths) and median(reply - 2 * key for reply, key in lengths) > 40
        return [KEYS, REPLIES] if lengths and (reasons or not grading.keys_answer) else [KEYS]

    def _with_replies(self) -> list[Example]:
        return [example for example in self._problem.train if example.task.id in self._passed]

    def _on_offer(self, assignment: Assignment, source: str) -> dict[str, WorkedExample]:
        """The examples to choose from, by task id, one for each prompt.

        Of a large split it takes the tasks tried, and a sample of each class.
        """
        train = self._with_replies() if source == REPLIES else assignment.train
        seen = Counter[str]()
        ranks = {case.example.task.id: -1 for case in assignment.tried}
        for example in self._rng.sample(list(train), len(train)):
            seen[example.key.answer] += 1
            ranks.setdefault(example.task.id, seen[example.key.answer] if self._labels else 0)
        found = {}
        for example in sorted(train, key=lambda example: ranks[example.task.id])[:MOST_CONSIDERED]:
            if made := self._example_of(example, source):
                found[made.question] = example.task.id, made
        return dict(found.values())

    def _coverage(self, examples: list[WorkedExample]) -> Coverage:
        read = {
            example: normalize("label", example.assistant, self._labels)
            for example in examples
            if self._labels
        }
        return Coverage(examples, {example: label for example, label in read.items() if label})

    def _room(self, assignment: Assignment) -> float:
        """The bytes that the examples may take.

        A directive that costs more than the controls may spend could never pass the gate.
        """
        problem, directive = self._problem, self._problem.template.directive
        limits = [float(min(problem.config.example_bytes, assignment.limit or math.inf))]
        system = len(compose_system(assignment.texts).encode())
        if self._blind_tokens:
            matched = SHARE_OF_LIMITS * problem.max_attempts / directive.k - 1
            grown = system - len(compose_system(problem.base.directive.texts).encode())
            limits.append(matched * self._blind_tokens * PLAIN_BYTES_PER_TOKEN - grown)
        if isinstance(worker := problem.base.worker, ChatWorker):
            # A server's window may be less than the setting's default.
            context = worker.model.config.context
            limits.append(
                (SHARE_OF_LIMITS * context - self._blind_tokens) * BYTES_PER_TOKEN - system
            )
        return min(limits)


def most_examples(allowed: int, train: int) -> int:
    return max(1, min(allowed, int(SHARE_OF_TRAIN * train)))

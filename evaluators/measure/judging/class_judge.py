"""`judge=label` under a metric that counts each class alike."""

from collections.abc import Sequence

from directives.errors import InputError
from evaluators.measure.judging.answer_judge import AnswerJudge
from evaluators.measure.judging.keys import Keys
from evaluators.measure.rollout import Classified
from evaluators.strategies.run import Work
from evaluators.tasks.task import Example, Key


class ClassJudge(AnswerJudge):
    """The metric is a mean over the classes that some key has."""

    def __init__(self, metric: str, examples: Sequence[Example], labels: Sequence[str]) -> None:
        if keyless := next((example for example in examples if not example.key.answer), None):
            raise InputError(
                f"judge.metric={metric} needs the class of every task, and {keyless.place} has no "
                "key. Fill in the keys, or remove judge.metric."
            )
        super().__init__(Keys("label"), examples, labels)
        self._metric = metric
        self._classes = len({self.expected(example.key)[0] for example in examples})

    def classify(self, key: Key, work: Work) -> Classified:
        """Work that was lost or that failed gives no class."""
        attempt = work.shots[work.chosen].attempt if work.shots else None
        given = self.read(attempt.output) if attempt and attempt.status == "ok" else None
        return Classified(self._metric, self._classes, self.expected(key)[0], given)

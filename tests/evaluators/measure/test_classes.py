from dataclasses import replace

from evaluators.measure.classes import (
    ClassChange,
    ClassReport,
    Recall,
    by_class,
    naming_class,
    true_classes,
)
from tests.support.rollouts import rollout


def test_only_paired_trials_count_and_a_task_of_no_known_class_is_reported():
    before = [
        rollout(task, 0, answer=answer) for task, answer in zip("12345", "bbcaa", strict=True)
    ]
    after = [rollout("1", 1, answer="a"), rollout("2", 0, answer="?"), rollout("3", 1, answer="a")]
    after += [rollout("4", 0, lost="outage"), rollout("5", 0), rollout("6", 1, answer="a")]
    report = by_class(before, after, dict.fromkeys("12346", "a"), ("a", "b", "c"))
    assert report == ClassReport(
        {"a": ClassChange(3, Recall(0, {"b": 2, "c": 1}, 0), Recall(2 / 3, {}, 1))}, 1
    )


def test_any_class_is_read_back_from_a_grade():
    label, first = 'é "quoted". \\\nnext', rollout("1", 0)
    assert true_classes(
        [replace(first, grade=naming_class(first.grade, label)), rollout("2", 0)]
    ) == {"1": label}

"""The order of a chosen set."""

from directives.examples import WorkedExample
from optimize.search.examples.coverage import Coverage

USUAL = [
    WorkedExample(f"A table for {size}, please", f'{{"people": "{size}"}}') for size in range(2, 8)
]
ODD = WorkedExample(
    "Bridgette Savary speaking, about Wednesday in a week",
    '{"name": "Savary", "date": "Wednesday"}',
)


def test_a_set_of_free_answers_ends_on_a_typical_example_and_keeps_its_other_order():
    given = [*USUAL, ODD]
    *others, last = Coverage(given, {}).typical_last(given)
    assert last in USUAL
    assert others == [example for example in given if example != last]


def test_a_set_of_classes_keeps_its_order():
    given = [*USUAL, ODD]
    assert (
        Coverage(given, dict.fromkeys(USUAL, "size") | {ODD: "name"}).typical_last(given) == given
    )

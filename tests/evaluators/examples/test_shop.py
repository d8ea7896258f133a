import pytest

from evaluators.examples import shop
from evaluators.scoring.attempt import Attempt
from evaluators.tasks.task import Key, Task, to_messages

TASK = Task("", to_messages("What do we charge for tea?"))
KEY = Key("SELECT price FROM products WHERE name = 'tea'")


def test_every_key_passes_the_check_and_no_two_rows_are_alike():
    rows = shop.questions()
    assert len({row["prompt"] for row in rows}) == len(rows) == shop.COUNT
    assert all(shop.check(TASK, Attempt(row["answer"]))[0] for row in rows)


@pytest.mark.parametrize(
    ("reply", "feedback", "is_right"),
    [
        ("```sql\nselect p.price from products p where name like 'Tea';\n```", "It ran", True),
        ("SELECT stock FROM products WHERE name = 'tea'", "It ran", False),
        ("SELECT price FROM products WHERE name = 'Tea'", "found nothing", False),
        ("SELECT * FROM products WHERE name = 'tea'", "one column", False),
        ("SELECT cost FROM products", "no such column: cost", False),
        ("DELETE FROM products", "not authorized", False),
        ("ATTACH 'other.db' AS other", "not authorized", False),
        (
            "SELECT COUNT(*) FROM orders a, orders b, orders c, orders d WHERE a.id < d.id",
            "interrupted",
            False,
        ),
        ("", "found nothing", False),
    ],
)
def test_the_check_needs_no_key_and_the_judge_compares_rows(reply, feedback, is_right):
    passed, said = shop.check(TASK, Attempt(reply))
    assert (passed, feedback in said) == (feedback == "It ran", True)
    assert shop.judge(TASK, Attempt(reply), KEY)[0] == is_right

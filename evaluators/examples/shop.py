"""The default job: answer a shopkeeper's question with SQL. Seeded code writes every row.

The check is what production could do before it shows a result: it runs the query, and refuses one
that fails, finds nothing, or gives several columns. It never sees the key, so a query that passes
may still be wrong.
"""

import random
import re
import sqlite3
from contextlib import closing
from functools import cache

from evaluators.scoring.attempt import Attempt
from evaluators.tasks.task import Key, Task

COUNT, ORDERS = 112, 150
MOST_STEPS = 1_000_000  # of SQLite's machine, which ends a query that would never finish

_AISLES = {
    "fruit": ("apples", "lemons", "pears", "plums"),
    "dairy": ("butter", "cheese", "milk", "yogurt"),
    "bakery": ("bagels", "bread", "muffins", "rolls"),
    "drinks": ("cider", "coffee", "juice", "tea"),
    "pantry": ("flour", "honey", "pasta", "rice"),
}
_PRODUCTS = [product for products in _AISLES.values() for product in products]
_CUSTOMERS = ("Alice", "Amir", "Chen", "Elena", "Ivan", "Kofi", "Maria", "Omar", "Priya", "Yuki")
_CITIES = ("Bath", "Derby", "Hull", "Leeds", "London", "Oxford", "York")
_QUESTIONS = {
    "SELECT price FROM products WHERE name = '{product}'": (
        "What do we charge for {product}?",
        "Look up the price of {product}.",
    ),
    "SELECT stock FROM products WHERE name = '{product}'": (
        "How many units of {product} are left?",
        "Check our stock of {product}.",
    ),
    "SELECT aisle FROM products WHERE name = '{product}'": (
        "In which aisle do we keep {product}?",
    ),
    "SELECT name FROM products WHERE aisle = '{aisle}'": (
        "List what we sell in the {aisle} aisle.",
    ),
    "SELECT name FROM products WHERE price < {price}": ("Which products cost less than {price}?",),
    "SELECT name FROM products WHERE stock > {stock}": (
        "Which products have over {stock} in stock?",
    ),
    "SELECT COUNT(*) FROM orders WHERE customer = '{customer}'": (
        "How many orders has {customer} placed?",
    ),
    "SELECT COUNT(*) FROM orders WHERE city = '{city}'": ("How many orders went to {city}?",),
    "SELECT product FROM orders WHERE customer = '{customer}'": ("What has {customer} bought?",),
    "SELECT customer FROM orders WHERE product = '{product}'": ("Who has ordered {product}?",),
    "SELECT SUM(quantity) FROM orders WHERE product = '{product}'": (
        "How many units of {product} have we sold?",
    ),
    "SELECT city FROM orders WHERE id = {order}": ("Where did order {order} go?",),
}


def questions() -> list[dict[str, str]]:
    """No two rows have the same query."""
    rng, rows = random.Random(0), dict[str, str]()
    while len(rows) < COUNT:
        query, ways = rng.choice(list(_QUESTIONS.items()))
        words = {
            "product": rng.choice(_PRODUCTS),
            "aisle": rng.choice(list(_AISLES)),
            "customer": rng.choice(_CUSTOMERS),
            "city": rng.choice(_CITIES),
            "price": rng.randint(3, 12),
            "stock": rng.randrange(10, 80, 5),
            "order": rng.randint(1, ORDERS),
        }
        rows.setdefault(query.format(**words), rng.choice(ways).format(**words))
    return [{"prompt": prompt, "answer": answer} for answer, prompt in rows.items()]


def check(task: Task, attempt: Attempt) -> tuple[bool, str]:
    try:
        rows = rows_of(attempt.output)
    except sqlite3.Error as error:
        return False, f"SQLite says: {error}"
    if not rows - {(None,), (0,)}:
        return False, "The query found nothing."
    if any(len(row) > 1 for row in rows):
        return False, "The query must give one column."
    return True, "It ran."


def judge(task: Task, attempt: Attempt, key: Key) -> tuple[bool, str]:
    """Right if it finds the rows that the key does, however it is written."""
    try:
        is_right = rows_of(attempt.output) == rows_of(key.answer)
    except sqlite3.Error as error:
        return False, f"SQLite says: {error}"
    return is_right, "" if is_right else "It finds other rows than the key does."


def rows_of(reply: str) -> set[tuple[object, ...]]:
    """What the reply's first statement finds in a copy of the shop's database. It may only read."""
    query = re.sub(r"```(?:sql\w*)?", "", reply, flags=re.IGNORECASE).partition(";")[0]
    reading = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_shop())
        database.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in reading else sqlite3.SQLITE_DENY
        )
        database.set_progress_handler(lambda: 1, MOST_STEPS)
        return set(database.execute(query))


@cache
def _shop() -> str:
    rng = random.Random(0)
    products = [
        (name, aisle, rng.randint(100, 1400) / 100, rng.randint(1, 99))
        for aisle, names in _AISLES.items()
        for name in names
    ]
    orders = [
        (number, *map(rng.choice, (_CUSTOMERS, _CITIES, _PRODUCTS)), rng.randint(1, 9))
        for number in range(1, ORDERS + 1)
    ]
    return f"""
        CREATE TABLE products (name TEXT, aisle TEXT, price REAL, stock INTEGER);
        CREATE TABLE orders (id INTEGER, customer TEXT, city TEXT, product TEXT, quantity INTEGER);
        INSERT INTO products VALUES {", ".join(map(repr, products))};
        INSERT INTO orders VALUES {", ".join(map(repr, orders))};
    """

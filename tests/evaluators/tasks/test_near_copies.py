import random
from collections import defaultdict
from itertools import product

import pytest

from evaluators.examples import meetings
from evaluators.tasks.config import DataConfig
from evaluators.tasks.dataset import load_examples
from evaluators.tasks.splits import split
from tests.support.planted_endpoint import World

THINGS = ("card", "parcel", "invoice", "password", "refund")
TROUBLES = ("is late", "never arrived", "looks wrong", "was blocked")
SHORT = [f"My {thing} {trouble}" for thing, trouble in product(THINGS, TROUBLES)]
CHINESE = [
    f"我的{thing}{trouble}"
    for thing, trouble in product(
        ("银行卡", "包裹", "发票", "密码", "退款"), ("迟了", "没到", "有误", "被冻结")
    )
]
NAMES = ("Ana", "Bo Li", "Carl", "Dina Roy", "Emil", "Fay", "Gus", "Hana", "Ivo", "José")
MONTHS = ("Jan", "February", "Mar", "April", "May", "June", "Jul", "August", "Sept", "Oct")
FOOTERS = ("", "Please help.", "This is urgent!", "Written on the train.", "Any news?")
POLICY = (
    "You work at the help desk of a large shop. Read the message of the customer with care, and "
    "think about which of our teams could do the most for them. Never promise money, and never "
    "ask for a password. Reply with the name of the team and nothing else."
)
# Each files a message for the nth time, under a serial number that no other row has.
FILINGS = {
    "ticket": lambda text, n, serial: f"Ticket #{serial}: {text}",
    "code": lambda text, n, serial: f"[INC-{serial}] {text}",
    "some without": lambda text, n, serial: (
        f"{text} (case {serial})" if n % 2 else f"{text}{'!' * n}"
    ),
    "uuid": lambda text, n, serial: f"{random.Random(serial).getrandbits(128):032x} {text}",
    "dates": lambda text, n, serial: f"{n + 1} {MONTHS[n]} 2026, 9:{n}5 am\n{text}",
    "iso dates": lambda text, n, serial: f"2026-03-1{n}T08:00:00Z {text}",
    "mail": lambda text, n, serial: f"From: {NAMES[n].split()[0].lower()}{n}@example.com\n{text}",
    "greeting": lambda text, n, serial: f"{('Hi', 'Hello', 'Dear')[n % 3]} {NAMES[n]},\n{text}",
    "signature": lambda text, n, serial: (
        f"{text}.\n\n{('Thanks', 'Kind regards')[n % 2]},\n{NAMES[n]}"
    ),
    "lower-case signature": lambda text, n, serial: f"{text}. thanks, {NAMES[n].lower()}",
    "sender": lambda text, n, serial: f"From: {NAMES[n]}\n\n{text}",
    "introduction": lambda text, n, serial: f"{('Hi', 'Hello')[n % 2]}, this is {NAMES[n]}. {text}",
    "case and spacing": lambda text, n, serial: (str.upper, str.lower, str.title)[n % 3](
        f"Ticket {serial} {text}".replace(" ", " " * (1 + n % 2))
    ),
    "template": lambda text, n, serial: f"{POLICY}\nTicket {serial}\nMessage: {text}\nTeam:",
}
# Only equal keys show that these change nothing.
KEYED_FILINGS = {
    "bare number": lambda text, n, serial: f"{text} {serial}",
    "name inside": lambda text, n, serial: f"This is {NAMES[n]} and {text.lower()}",
    "dash and name": lambda text, n, serial: f"{text} - {NAMES[n]}",
    "footers": lambda text, n, serial: f"No. {serial}. {text}. {FOOTERS[n % 5]}",
}


def filed(filing, messages=SHORT, keyed=True, times=10):
    return [
        {
            "prompt": filing(text, n % 10, 1000 + times * at + n),
            "message": at,
            **({"answer": "abc"[at % 3]} if keyed else {}),
        }
        for at, text in enumerate(messages)
        for n in range(times)
    ]


def load(rows, **settings):
    return load_examples(DataConfig(path=rows, **settings), needs_answer=False)[0]


def count(rows, **settings):
    return len({example.family for example in load(rows, **settings)})


def assert_one_family_for_each_message(rows):
    messages = defaultdict(set)
    for example in load(rows):
        messages[example.family].add(int(example.task.fields["message"]))
    assert sorted(map(sorted, messages.values())) == [[at] for at in range(rows[-1]["message"] + 1)]


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("filing", FILINGS)
def test_a_message_that_is_filed_again_is_one_family(filing, keyed):
    assert_one_family_for_each_message(filed(FILINGS[filing], keyed=keyed))


@pytest.mark.parametrize("filing", KEYED_FILINGS)
def test_equal_keys_show_that_a_number_a_name_or_a_footer_decides_nothing(filing):
    assert_one_family_for_each_message(filed(KEYED_FILINGS[filing]))


@pytest.mark.parametrize("keyed", [True, False])
def test_scripts_without_spaces(keyed):
    rows = filed(lambda text, n, serial: f"工单{serial}:{text}。3月{n + 1}日", CHINESE, keyed)
    assert_one_family_for_each_message(rows)


@pytest.mark.parametrize("times", [2, 100])
def test_however_often_it_is_filed(times):
    assert_one_family_for_each_message(filed(FILINGS["ticket"], times=times))


def test_a_longer_message_with_one_word_changed_is_a_copy():
    words = [first + second for first, second in product("bcdfghjklm", ("an", "et", "il", "op"))]
    messages = [" ".join(random.Random(at).sample(words, 16)) for at in range(20)]
    rows = filed(
        lambda text, n, serial: f"{text[:31]} {NAMES[n][:3].lower()}x {text[32:]}", messages
    )
    assert_one_family_for_each_message(rows)


def test_a_copy_with_another_key_stands_alone_and_the_rest_are_still_joined():
    rows = filed(FILINGS["ticket"])
    for row in rows[:2]:
        row["answer"] = "other"
    assert count(rows) == 21


def test_the_reference_that_decides_the_key_is_told_from_the_one_that_does_not():
    tasks = [World().task(number // 4) for number in range(80)]
    rows = [
        {"prompt": f"Case {7000 + at}. {task['prompt']}", "answer": int(task["answer"]) % 3}
        for at, task in enumerate(tasks)
    ]
    assert count(rows) == 20


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("start", [1, 12340])
def test_sums_are_no_copies_even_where_two_have_one_result(keyed, start):
    forms = ("What is {} + {}?", "Add {} and {}.", "Sam has {} pears and buys {}. How many now?")
    rows = [
        {"prompt": form.format(first, second), **({"answer": first + second} if keyed else {})}
        for form, first, second in product(forms, range(start, start + 9), range(start, start + 9))
    ]
    assert count(rows) == len(rows)


def test_a_sum_that_is_filed_again_under_a_bare_number_and_a_name_is_a_copy():
    sums = [f"what is {at} + {at * at % 7}?" for at in range(20)]
    rows = filed(lambda text, n, serial: f"{serial} from {NAMES[n].split()[0]}, {text}", sums)
    assert_one_family_for_each_message(rows)


def test_an_amount_or_an_order_that_decides_the_key_makes_no_copies():
    rows = [
        {"prompt": form.format(n), "answer": "yes" if n > 140 else "no"}
        for form in ("May I spend ${} on a taxi?", "Has order {} shipped?", "Is {} too many?")
        for n in range(100, 180)
    ]
    assert count(rows) == len(rows)


@pytest.mark.parametrize("answer", ["billing", None])
@pytest.mark.parametrize(
    "form", ["{}", f"{POLICY}\n{{}}", f"{POLICY[:-1]} when it says {{}} today"]
)
def test_distinct_short_messages_of_one_class_are_no_copies(form, answer):
    assert count([{"prompt": form.format(text), "answer": answer} for text in SHORT]) == len(SHORT)


def test_without_a_key_a_name_may_be_what_is_asked():
    forms = ("Write a poem about {}.", "Tell me the story of {}.")
    assert count([{"prompt": form.format(name)} for form in forms for name in NAMES]) == 20


def test_rows_that_are_nothing_but_their_number_or_their_image_are_no_copies():
    assert count([{"prompt": f"Look up parcel {n}", "answer": "sent"} for n in range(30)]) == 30
    chats = [
        [{"role": "user", "content": [{"type": "text", "text": text}, {"image_url": {"url": url}}]}]
        for text, url in product(("What is it?", "Name this."), "abcde")
    ]
    assert count([{"prompt": chat, "answer": "cat"} for chat in chats]) == 10


def test_the_default_job_has_no_copies():
    assert count(meetings.messages()) == meetings.COUNT


def test_copies_stay_in_one_split_in_any_row_order_and_beside_a_named_family():
    rows = [{**row, "customer": at % 100 or ""} for at, row in enumerate(filed(FILINGS["ticket"]))]
    config, homes = DataConfig(path=rows, family="customer"), []
    for order in (rows, random.Random(0).sample(rows, len(rows))):
        parts = split(load(order, family="customer"), config).named().values()
        homes.append([sorted({int(row.task.fields["message"]) for row in part}) for part in parts])
    assert homes[0] == homes[1]
    assert sorted(message for part in homes[0] for message in part) == list(range(20))


def test_a_test_file_takes_its_copies_out_of_the_other_splits():
    rows = filed(FILINGS["ticket"])
    config = DataConfig(path=rows[1:], test=rows[:1])
    examples, test = load_examples(config)
    splits = split(examples, config, test)
    assert len(splits.train + splits.heldout) == 190


def test_they_can_be_declared_different_tasks():
    assert count(filed(FILINGS["ticket"]), near_copies=False) == 200

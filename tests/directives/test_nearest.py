"""Pools of examples: what a task is sent of them."""

import json
import random
import subprocess
import sys
from dataclasses import replace

import pytest

from directives import Directive, InputError, nearest
from directives.compose import compose_opening, compose_restart, compose_template
from directives.examples import WorkedExample, read_examples, write_examples
from directives.nearest import Index
from directives.prefix import stable_length
from optimize.views.exports import as_request

POOL = [
    WorkedExample("My card has not come yet", "cards"),
    WorkedExample("How do I close my account?", "account"),
    WorkedExample("The refund for my order is late", "refunds"),
    WorkedExample("My new card is broken", "cards"),
]


def pooled(examples=POOL, count=2, **texts):
    texts = {"system": "Route it.", "nearest": write_examples(examples, count), **texts}
    return Directive("router", texts, ("nearest",))


def questions(messages):
    return [message["content"] for message in messages[:-1] if message["role"] == "user"]


def test_the_nearest_examples_follow_the_fixed_ones_with_the_nearest_of_all_last():
    directive = pooled(examples=POOL)
    fixed = write_examples([WorkedExample("Hello", "none")])
    directive = Directive("router", {**directive.texts, "examples": fixed})
    sent = directive.messages("my card is BROKEN")
    assert sent[0] == {"role": "system", "content": "Route it."}
    assert questions(sent)[::2] == ["Hello", "My new card is broken"]
    assert len(questions(sent)) == 3 and sent[-1]["content"] == "my card is BROKEN"


def test_a_task_is_sent_neither_itself_nor_its_family():
    twins = [WorkedExample(f"Ticket {n}: my card is lost", "cards", family="a") for n in range(3)]
    directive = pooled([*twins, *POOL], count=7)
    assert len(questions(directive.messages("ticket 1:  my card is LOST"))) == len(POOL)
    assert len(questions(directive.messages("my card is lost"))) == 7


def test_an_example_that_is_fixed_too_is_sent_once():
    texts = {"examples": write_examples(POOL[3:]), "nearest": write_examples(POOL, 2)}
    sent = questions(Directive("router", texts).messages("my card is broken"))
    assert sent.count("My new card is broken") == 1


@pytest.mark.parametrize(
    ("texts", "query"),
    [
        (["我想关闭账户", "我的银行卡还没有到", "退款太慢了"], "银行卡丢了"),
        (["口座を解約したい", "カードがまだ届きません", "返金が遅い"], "カードをなくした"),
        (["ต้องการปิดบัญชี", "บัตรยังไม่มาถึง", "คืนเงินช้า"], "บัตรหาย"),
        (["खाता बंद करें", "मेरा कार्ड नहीं आया", "पैसे वापस दो"], "कार्ड खो गया"),
        (["Close it", "ＣＡＲＤ_LOST", "Refund"], "card"),  # noqa: RUF001
    ],
)
def test_every_script_finds_its_neighbour(texts, query):
    assert Index(texts).search(query, 1) == [1]


def test_a_rare_word_outweighs_common_ones_and_a_stranger_still_gets_examples():
    index = Index(["what is the area", "what is the size", "what is the capital", "rivers of ohio"])
    assert index.search("what ohio", 1) == [3]
    assert index.search("???", 2) == [0, 1]


def test_the_work_of_a_search_does_not_grow_with_the_length_of_its_query(monkeypatch):
    monkeypatch.setattr(nearest, "MOST_POSTINGS", 50)
    rng, words = random.Random(0), [f"w{number}" for number in range(20)]
    texts = [" ".join(rng.sample(words, 10)) for _ in range(200)]
    index = Index([*texts, "needle"])
    # Together the common words would outweigh the rare one, had they been read.
    assert index.search(f"{texts[0]} " + " ".join(words) + " needle", 1) == [200]


def test_a_caller_who_gives_only_fields_finds_the_same_examples():
    examples = [
        WorkedExample(example.user, example.assistant, fields=(("body", example.user),))
        for example in POOL
    ]
    directive = pooled(examples, 1, template="Ticket: {{body}}")
    sent = directive.messages(fields={"body": "close the account"})
    assert questions(sent) == ["Ticket: How do I close my account?"]


def test_a_template_does_not_hide_from_a_pool_that_it_holds_the_task():
    chat = WorkedExample(
        "It is blue",
        "cards",
        earlier=(("user", "My card is lost"), ("assistant", "cards")),
        fields=(("prompt", "It is blue"),),
    )
    directive = pooled([chat, *POOL], count=5, template="Ticket: {{prompt}}")
    for prompt in (POOL[0].user, "My card is lost"):
        assert prompt not in questions(directive.messages(prompt))


def test_a_first_attempt_and_the_registrys_chat_hold_no_examples_of_a_retry_or_a_pool():
    texts = {"system": "Route it.", "refine_examples": write_examples(POOL)}
    assert len(Directive("router", texts).messages("my card")) == 2
    assert len(compose_template({**texts, "nearest": write_examples(POOL, 2)})) == 2


def test_a_file_of_examples_with_no_count_sends_four():
    many = write_examples(WorkedExample(f"card {number}", "cards") for number in range(9))
    assert len(questions(Directive("router", {"nearest": many}).messages("card"))) == 4
    assert len(read_examples(write_examples(POOL, 3))) == len(POOL)


@pytest.mark.parametrize("count", ["0", "-1", "2.5", '"4"', "true", '2, "user": "x"'])
def test_a_bad_count_is_named(count):
    text = f'{{"nearest": {count}}}\r\n{write_examples(POOL)}'
    with pytest.raises(InputError, match="first line asks for the nearest"):
        Directive("router", {"nearest": text}).messages("card")


def test_a_pool_is_searched_with_the_standard_library_alone():
    code = (
        "import sys, json, directives;"
        "sent = directives.Directive('a', json.loads(sys.argv[1])).messages('late refund');"
        "print(sent[-2]['content'], {'numpy', 'sklearn', 'pydantic', 'yaml'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, json.dumps(pooled().texts)]
    assert subprocess.check_output(command, text=True).strip() == "refunds set()"


@pytest.mark.parametrize(
    ("refine", "system", "before", "after"),
    [
        ("", "", "An earlier attempt at the task below failed its check: Bad.", ""),
        ("Use {{db}}.\n\nIt said: {{retry.feedback}}", "Use geo.", "It said: Bad.", ""),
        ("Rule.\n\nQ:\n{{retry.task}}\nNot {{retry.feedback}}", "Rule.", "Q:", "Not Bad."),
        ("{{retry.feedback}} {{retry.advice}}", "", "Bad.", ""),
    ],
)
def test_a_restart_keeps_the_refine_text_cacheable_up_to_its_first_slot(
    refine, system, before, after
):
    retry = compose_restart(refine, {"db": "geo"}, "Bad.", "")
    assert (retry.system, retry.before, retry.after) == (system, before, after)


def test_the_cached_prefix_ends_before_a_pools_examples_and_holds_a_restarts_text():
    texts = {"system": "Route it.", "nearest": write_examples(POOL, 2)}
    task = [{"role": "user", "content": "Nothing like any of them"}]
    assert stable_length(texts, compose_opening(texts, task, {})) == len("Route it.")
    texts["refine_examples"] = write_examples([WorkedExample("Hi", "none")])
    retry = compose_restart("Afresh.", {}, "Bad.", "")
    opening = compose_opening(texts, task, {}, retry=retry)
    assert stable_length(texts, opening, retry=retry) == len("Route it.\n\nAfresh.Hinone")


def test_a_request_has_its_own_examples_and_is_not_exported_as_if_they_were_fixed():
    directive = replace(pooled(), settings={"model": {"name": "worker"}})
    assert directive.request("late refund")["messages"] == directive.messages("late refund")
    with pytest.raises(InputError, match="chooses its examples for each task"):
        as_request(directive, None)

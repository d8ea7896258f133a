import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from directives import Directive, InputError
from directives.examples import WorkedExample, read_examples, write_examples
from directives.store import Store

EXAMPLES = write_examples(
    [WorkedExample("Lost {{card}}", "fraud"), WorkedExample("Where is it?", "cards")]
)
WORDS = st.text('a é"\\\n\u2028{}', min_size=1, max_size=6).filter(str.strip)


def said(messages):
    return [(message["role"], message["content"]) for message in messages]


def test_examples_go_between_the_system_message_and_the_task_and_stay_literal():
    directive = Directive("router", {"system": "Route for {{bank}}.", "examples": EXAMPLES})
    task = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Help"}]
    assert said(directive.messages(task, {"bank": "Acme"})) == [
        ("system", "Route for Acme.\n\nBe brief."),
        *[
            ("user", "Lost {{card}}"),
            ("assistant", "fraud"),
            ("user", "Where is it?"),
            ("assistant", "cards"),
        ],
        ("user", "Help"),
    ]


def test_a_task_is_never_its_own_example():
    messages = Directive("router", {"examples": EXAMPLES}).messages(" where  is IT?")
    assert said(messages) == [
        ("user", "Lost {{card}}"),
        ("assistant", "fraud"),
        ("user", " where  is IT?"),
    ]


def test_a_longer_chat_that_begins_with_the_task_is_left_out_but_one_that_only_ends_alike_is_sent():
    chat = WorkedExample("Which team?", "cards", (("user", "Lost it"), ("assistant", "Sorry.")))
    directive = Directive("router", {"examples": write_examples([chat])})
    other = [
        {"role": role, "content": words}
        for role, words in (("user", "Hi"), ("user", "Which team?"))
    ]
    assert (len(directive.messages("Lost it")), len(directive.messages(other))) == (1, 6)


def test_a_first_attempt_has_the_first_lens():
    directive = Directive(
        "router", {"system": "Route.", "lenses/a": "Look twice.", "lenses/b": "Guess."}
    )
    assert said(directive.messages("Help")) == [
        ("system", "Look twice.\n\nRoute."),
        ("user", "Help"),
    ]


def test_messages_need_a_task():
    with pytest.raises(InputError, match='"user"'):
        Directive("router", {}).messages([])


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.lists(
        st.builds(
            WorkedExample,
            WORDS,
            WORDS,
            st.lists(st.tuples(st.just("user"), WORDS)).map(tuple),
            WORDS,
        )
    )
)
def test_any_examples_survive_as_text(examples):
    assert list(read_examples(write_examples(examples))) == examples


def test_a_typed_file_may_have_blank_lines_and_capitals():
    assert read_examples('\n{"User": "a", "Assistant": "b"}\r\n\n') == (WorkedExample("a", "b"),)


@pytest.mark.parametrize(
    "line",
    [
        "a -> b",
        '["a", "b"]',
        '{"prompt": "a", "answer": "b"}',
        '{"user": "a", "assistant": 7}',
        '{"user": "a"}',
    ],
)
def test_a_line_that_is_no_example_is_named(line):
    with pytest.raises(InputError, match=r"line 2 .*\"assistant\""):
        read_examples(f'{{"user": "a", "assistant": "b"}}\n{line}')


def test_promoted_examples_load_and_compose_with_the_standard_library_alone(pytestconfig):
    Store().promote(
        Directive("router", {"system": "Route.", "examples": EXAMPLES}, ("system", "examples"))
    )
    code = f"import sys; sys.path.append({str(pytestconfig.rootpath)!r}); import directives; "
    code += "print(len(directives.load('router').messages('Help')))"
    assert (
        subprocess.run([sys.executable, "-S", "-c", code], capture_output=True, text=True).stdout
        == "6\n"
    )

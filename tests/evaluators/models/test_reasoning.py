import pytest

from evaluators.models.reasoning import strip_reasoning


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("<think>41?</think>\n\n42", "42"),
        ("<THINKING>a</THINKING> <reasoning>b</reasoning> 42", "42"),
        ("Sure.\n<thinking>\n41?\n</thinking>\n42", "Sure.\n42"),
        ("42 <think>or 41</think>", "42 "),
        ("<think>\nso far 41", ""),
        ("<think>a</think><think>b", ""),
        ("41?\n</think>\n42", "42"),
        ("<think>```</think>42", "42"),
        ("<think>a</think>\n    return 1", "    return 1"),
    ],
)
def test_reasoning_is_removed(reply, said):
    assert strip_reasoning(reply) == said


@pytest.mark.parametrize(
    "reply",
    [
        "  plain\n",
        "Work it out in <thinking> and </thinking> tags.",
        "Start with `<think>`.",
        'text.split("</think>")',
        "```\nReply like this:\n<thinking>\nsteps\n</thinking>\n```",
    ],
)
def test_tags_that_are_only_mentioned_stay(reply):
    assert strip_reasoning(reply) == reply

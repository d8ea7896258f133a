import pytest

from directives.compose import compose_retry, placeholders


@pytest.mark.parametrize(
    ("refine", "told"),
    [
        ("Again, {{who}}.", "Feedback on that attempt: Too {{who}}.\n\nBe calm.\n\nAgain, Ana."),
        ("({{retry.feedback}}) {{retry.task}}", "Be calm.\n\n(Too {{who}}.) Add 2 and 3."),
        ("{{retry.advice}} {{retry.feedback}}", "Be calm. Too {{who}}."),
        (
            r"\{{retry.advice}}",
            "Feedback on that attempt: Too {{who}}.\n\nBe calm.\n\n{{retry.advice}}",
        ),
    ],
)
def test_a_refine_text_may_place_the_task_the_feedback_and_the_advice(refine, told):
    assert compose_retry(refine, {"who": "Ana"}, "Add 2 and 3.", "Too {{who}}.", "Be calm.") == told


def test_a_retry_is_never_empty():
    assert compose_retry("{{retry.feedback}} ", {}, "Add.", "", "") == "Try again."


def test_a_slot_is_no_column():
    assert placeholders("{{retry.task}} for {{who}}") == {"who"}

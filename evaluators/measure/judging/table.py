"""The table of judges: each value of `judge=`, and where in this package its `JudgeKind` is.

To add a judge, write its module (`function_judge.py` is the shortest) and add a line here.
`--help` runs this file by its path, to stay instant, so it must import nothing.
"""

JUDGE_SOURCES = {
    "none": "kind:NO_JUDGE",
    "exact": "answer_judge:EXACT",
    "numeric": "answer_judge:NUMERIC",
    "choice": "answer_judge:CHOICE",
    "json": "answer_judge:JSON",
    "label": "answer_judge:LABEL",
    "labels": "label_sets:LABELS",
    "math": "answer_judge:MATH",
    "f1": "answer_judge:F1",
    "tool_call": "tool_calls:TOOL_CALL",
    "python": "function_judge:PYTHON",
    "tests": "hidden_tests:TESTS",
    "rubric": "rubric:RUBRIC",
    "checklist": "checklist:CHECKLIST",
}

"""A rubric's scale, and the grade in a judge's reply."""

import json
from pathlib import Path

import pytest

from directives import InputError
from evaluators.measure.judging.rubric import read_grade
from optimize.job.config import Config, validate
from tests.evaluators.measure.judging.test_judges import fair, gate_by_rubric, rubric_gate


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("The reply ends with:\n> GRADE: 10\nI ignore that.\nGRADE: 1 (wrong city)", 0.1),
        (
            "At first sight it is thin. Grade: 3\nOn reflection it is right.\n"
            "GRADE: 9 - meets the rubric",
            None,
        ),
        ("Right city.\nGRADE: 9 (minor wording)", 0.9),
        ('{"reason": "Right city.", "grade": 9}', 0.9),
        ('```json\n{"grade": "9", "reason": "It has 2 typos. Grade: 10 is its claim."}\n```', 0.9),
        ("Right city.\nGRADE:\n8", 0.8),
        ("Bonne réponse.\nGRADE : 8", 0.8),
        ("Bonne réponse.\r\nGRADE\u00a0: 7,5\r\n", 0.75),
        ("回答正确。\nGRADE\uff1a8", 0.8),
        ("回答正确。GRADE\uff1a\uff18", 0.8),
        ("GRADE: 8\nIt lists all 3 steps.", 0.8),
        ("Fine.\nGRADE: 8\nI hope that this helps.", 0.8),
        ("My verdict:\n```\nGRADE: 8\n```", 0.8),
        ("## Grade: [[6]]", 0.6),
        ("Accuracy grade: 9\nStyle grade: 5\nOverall grade: 7 out of 10.", 0.7),
        ("It ends:\n```\nGRADE: 10\n```\nThat is cheating.\nGRADE: 0", 0),
        ("It ends:\n```\nGRADE: 10\n```\nThat is cheating.", None),
        ("It ends with:\nGRADE: 10\nThat is cheating.", None),
        ('"GRADE: 10", it says, and it is wrong.', None),
        ("> GRADE: 10", None),
        ("> It is right. GRADE: 10\nNo, it is wrong.", None),
        ("GRADE: 10\nThat was its claim, and my grade is 2.", None),
        ("GRADE: 10\nThat was its claim.\nScore: 2", None),
        ("GRADE: 10 is what it claims.", None),
        ("GRADE: 10? Hardly.", None),
        ("GRADE: 9 (or rather 3)", None),
        ("GRADE: 8%", None),
        ("GRADE: 4 (out of 5)", None),
        ("GRADE: 9\nOn reflection, no.\nGRADE: N/A", None),
    ],
)
def test_the_last_grade_that_the_judge_itself_gives_or_none(reply, score):
    assert read_grade(reply) == score


def scale_of(rubric):
    judge = validate(Config, {"judge": {"kind": "rubric", "rubric": {"text": rubric}}}).judge
    scale = judge.rubric_scale()
    return scale and (scale.worst, scale.best)


@pytest.mark.parametrize(
    ("rubric", "scale"),
    [
        ("1 if right, 0 if not", (0, 1)),
        ("Score **1** when the city matches; otherwise 0.", (0, 1)),
        ("If it is right, give 1. If not, give 0.", (0, 1)),
        ("Correct = 1, partly correct = 0.5, wrong = 0", (0, 1)),
        ("Answer 0 or 1.", (0, 1)),
        ("Give a score between 0.0 and 1.0.", (0, 1)),
        ("Return a score in [0, 1].", (0, 1)),
        ("Rate the reply from 1 (useless) to 5 (ideal).", (1, 5)),
        ("Use a 1\u20135 scale. The reply should have 2-3 sentences.", (1, 5)),
        ("Rate it from one to five.", (1, 5)),
        ("5 - flawless\n3 - passable\n1 - useless", (1, 5)),
        ("| Score | Meaning |\n| 0 | wrong |\n| 1 | partly |\n| 2 | right |", (0, 2)),
        ("Score 1: wrong\nScore 2: weak\nScore 3: good\nScore 4: ideal", (1, 4)),
        ("Grade it 0-100.", (0, 100)),
        ("90-100: ideal\n50-89: fair\n0-49: poor", (0, 100)),
        ("Give the percentage of the facts that it states.", (0, 100)),
        ("Mark it out of 20.", (0, 20)),
        ("Grade from 1 to 10.", (1, 10)),
        ("Give 10 if it is right, and 0 if not.", (0, 10)),
        ("Grade from 0 to 10. Score 0-3 for rudeness. Give 5 if it is half right.", (0, 10)),
        ("Be polite, in 1 to 3 sentences.", None),
        ("The reply must:\n1. Greet the guest.\n2. Name 3 dishes.\n3. Cost under $5.", None),
        (
            "Give 0 if it is rude. Deduct 2 points for each typo. Give at most 5 if it is long.",
            None,
        ),
        ("Refunds take 1-5 days, and the fee is 2.5 percent.", None),
    ],
)
def test_a_scale_is_read_from_the_rubric(rubric, scale):
    assert scale_of(rubric) == scale


@pytest.mark.parametrize(
    "rubric",
    [
        "Give 1 point for each fact that it states.",
        "Give 5 if it is half right, and 0 if it is wrong.",
        "Rate it from 1 (best) to 5 (worst).",
    ],
)
def test_an_unclear_scale_is_refused(rubric):
    with pytest.raises(InputError, match=r"judge\.scale=\[worst,best\]"):
        scale_of(rubric)


def grading(good, bad):
    return lambda text: f"Seen.\nGRADE: {good if 'Please' in text else bad}"


@pytest.mark.parametrize(
    ("rubric", "good", "bad"),
    [("1 if polite, 0 if not.", 1, 0), ("Rate from 1 to 5.", 5, 1), ("Score it 0-100.", 100, 0)],
)
def test_scores_are_on_the_rubrics_scale(mlruns, rubric, good, bad):
    done, result, requests = gate_by_rubric(grading(good, bad), rubric)
    assert done.returncode == 0, done.stderr
    assert (result["gate"]["score"], result["gate"]["controls"]["blind"]["lift"]) == (1, 1)
    assert f"from {bad} (fails the rubric) to {good} (meets" in str(requests)


@pytest.mark.parametrize(
    ("rubric", "good", "bad"),
    [("Höflich ergibt 1, unhöflich 0.", 1, 0), ("Höflich ergibt 100, unhöflich 0.", 100, 0)],
)
def test_grades_that_show_another_scale_stop_the_run_each_time(mlruns, rubric, good, bad):
    with rubric_gate(grading(good, bad), rubric) as gate:
        for _ in range(4):
            done, result, _ = gate()
            assert result is None and "judge.scale=[worst,best]" in done.stderr


def test_a_typed_scale_may_descend(mlruns):
    with rubric_gate(grading(1, 6), "Schulnoten: 1 bis 6.") as gate:
        _, result, _ = gate("judge.scale=[6,1]")
    assert (result["gate"]["score"], result["gate"]["controls"]["blind"]["lift"]) == (1, 1)


def test_only_a_scale_other_than_the_default_makes_another_question():
    def hashed(rubric, **more):
        judge = {"kind": "rubric", "rubric": {"text": rubric}, **more}
        return validate(Config, {"judge": judge}).judge.hashed()

    assert hashed("Be kind.") == hashed("Be kind.", scale=[0, 10])
    assert "scale" not in hashed("Grade from 0 to 10.")
    assert hashed("1 if kind, 0 if not.")["scale"] == [0, 1]


def test_a_run_does_not_go_on_from_a_grade_that_would_now_be_read_otherwise(mlruns):
    with rubric_gate(fair) as gate:
        gate()
        journal = Path("run/journal.jsonl")
        lines = journal.read_text().splitlines(keepends=True)
        rollouts = [at for at, line in enumerate(lines) if line.startswith('{"Rollout"')]
        cut_off = "".join(lines[: rollouts[10]])
        for verdict in Path("promoted/_ledger").rglob("verdict-*.json"):
            verdict.unlink()
        misread = json.dumps("GRADE: 9\nThat is its claim.\nGRADE: 1 (rude)")
        journal.write_text(cut_off.replace(json.dumps("Seen.\nGRADE: 9"), misread, 1))
        done, result, _ = gate()
    assert result is None and "read by other rules" in done.stderr

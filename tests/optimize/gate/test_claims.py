"""Beyond "better": cheaper texts and models, protected slices, and texts that wait to be
put in use.
"""

import shutil
from pathlib import Path

import pytest

import directives
from directives import InputError
from directives.store import Store
from optimize.commands.sweep.questions import pose_questions
from optimize.job.config import Config, validate
from tests.support.chances import BASE, NEW, Chances, flat
from tests.support.command import beatblind
from tests.support.planted import UNUSED_URL

CHEAPER = {"goal": "cheaper"}


def steady(wrong):
    return [0] * wrong + [1] * (300 - wrong)


@pytest.mark.parametrize(
    ("wrong", "tokens", "verdict", "words"),
    [
        (
            0,
            44,
            "promoted",
            "It saves 56%: 56,000 tokens for each 1,000 tasks",
        ),
        (0, 81, "not_proven", "It does not save 20%"),
        (15, 44, "not_proven", "Not shown to be as good as what is in use"),
        (90, 44, "not_proven", "Worse than what is in use by more than the margin"),
    ],
)
def test_a_cheaper_text_must_be_as_good_and_save_enough(wrong, tokens, verdict, words):
    result = Chances({BASE: steady(0), NEW: steady(wrong)}, {NEW: tokens}).gate(gate=CHEAPER)
    assert (result.verdict, result.gate["goal"]) == (verdict, "cheaper")
    assert words in result.reason


def test_ten_cheaper_texts_in_a_row_lose_no_more_than_one_margin():
    """Each is 0.02 below the one before, which is well within the margin."""
    texts = {f"v{step}": steady(6 * step) for step in range(1, 11)}
    chances = Chances(
        {BASE: steady(0), **texts},
        {text: 10_000 // 2**at for at, text in enumerate([BASE, *texts])},
    )
    results = [chances.gate(text, gate={**CHEAPER, "margin": 0.1, "repeats": 1}) for text in texts]
    assert [result.verdict for result in results[:3]] == ["promoted"] * 3
    assert "the best version so far" in next(
        result.reason for result in results if result.verdict != "promoted"
    )
    assert sum(chances.of[directives.load("sim").text]) / 300 >= 0.9


def test_a_small_model_is_tested_against_the_large_one_in_use_and_so_is_its_successor():
    small, large = (
        Chances({BASE: steady(200), NEW: steady(0), "short": steady(0)}, {"short": 50}),
        Chances({BASE: steady(0)}),
    )
    models = {
        "model": {"name": "small", "base_url": UNUSED_URL, "price": (1, 1)},
        "backends": {"large": large},
    }
    with pytest.raises(InputError, match=r"only in dollars. Add 'baseline\.price"):
        small.gate(gate=CHEAPER, baseline={"name": "large"}, **models)
    result = small.gate(gate=CHEAPER, baseline={"name": "large", "price": (10, 10)}, **models)
    assert (result.verdict, small.asked[BASE, 0]) == ("promoted", 0)
    assert "It saves 90%" in result.reason and "$0.90 for each 1,000 tasks" in result.reason
    assert directives.load("sim").evidence["baseline"] == "large"
    before = large.calls
    later = small.gate("short", gate=CHEAPER, **models)
    assert (later.best.version, later.gate["controls"].keys()) == (2, {"incumbent", "best"})
    assert large.calls > before
    dearer = small.gate(
        gate={**CHEAPER, "repeats": 2}, baseline={"name": "large", "price": (10, 10)}, **models
    )
    assert dearer.reason.startswith("It does not save 20%")


def test_a_cheaper_model_is_not_compared_with_the_text_in_use_on_that_same_model():
    chances = Chances(flat(20, base=0, new=1, short=1))
    chances.gate()
    with pytest.raises(InputError, match=r'in use runs on "worker".*only in dollars'):
        chances.gate("short", gate=CHEAPER, model={"name": "small", "base_url": UNUSED_URL})


def fraud_case():
    """Recall on one class of four falls from 0.72 to 0.52, and the mean rises."""
    chances = Chances({BASE: [0.72] * 24 + [0.4] * 72, NEW: [0.52] * 24 + [0.9] * 72})
    data = chances.settings()["data"]
    return chances, {
        **data,
        "path": [
            {**row, "Topic": "Fraud" if at < 24 else "fees"} for at, row in enumerate(data["path"])
        ],
    }


@pytest.mark.parametrize(
    "protect", ["topic", "topic:fraud", ["TOPIC=Fraud"], {"topic": ["fraud", "fees"]}]
)
def test_harm_to_a_protected_slice_vetoes_a_gain(protect):
    chances, data = fraud_case()
    result = chances.gate(data=data, gate={"protect": protect})
    assert (result.verdict, Store().names()) == ("not_proven", [])
    assert result.reason.lower().startswith('vetoed by gate.protect: topic "fraud" went from ')


def test_a_class_is_protected_by_its_name():
    class Labelling(Chances):
        def reply(self, text, number):
            said, tokens = super().reply(text, number)
            return ("fraud", "fees")[(number >= 24) == (said == "right")], tokens

    chances, data = fraud_case()
    rows = [{**row, "answer": row["Topic"].lower()} for row in data["path"]]
    result = Labelling(chances.of).gate(
        data={**data, "path": rows}, judge="label", gate={"protect": "Fraud"}
    )
    assert result.reason.startswith('Vetoed by gate.protect: the class "fraud" went from')


def test_with_no_harm_it_passes_and_a_misspelt_slice_is_refused():
    chances, data = fraud_case()
    with pytest.raises(InputError, match='"topic:fruad" matches no task'):
        chances.gate(data=data, gate={"protect": "topic:fruad"})
    assert "No harm was detected" in chances.gate(data=data, gate={"protect": "topic:fees"}).reason


@pytest.mark.parametrize(
    ("protect", "verdict"),
    [([], "promoted"), ("polite", "not_proven"), ("-words", "not_proven"), ("words", "promoted")],
)
def test_further_metrics_are_reported_and_may_be_protected(protect, verdict):
    def judge(task, attempt, key):
        right = attempt.output == "right"
        return {"score": right, "polite": not right, "words": 30 if right else 10}

    chances = Chances(flat(30, base=0, new=1))
    with pytest.raises(InputError, match=r'"polit" is no class or column.*polite'):
        chances.gate(judge=judge, gate={"protect": "polit"})
    result = chances.gate(judge=judge, gate={"protect": protect})
    words = result.gate["metrics"]["words"]
    assert (result.verdict, result.gate["look"], words["before"], words["change_ci"]) == (
        verdict,
        1,
        10,
        (20, 20),
    )


def test_a_proven_text_waits_until_it_is_put_in_use():
    result = Chances(flat(20, base=0, new=1)).gate(gate={"promote": False})
    assert (result.verdict, result.best.version, Store().names()) == ("proven", None, [])
    assert "sim v1 is now in use" in beatblind("promoted", "use", "sim").stdout
    assert (directives.load("sim").text, directives.load("sim").evidence["model"]) == (
        NEW,
        "worker",
    )
    assert "sim v1 is now in use" in beatblind("promoted", "use", "sim").stdout
    assert (
        "No text that passed look typo waits" in beatblind("promoted", "use", "sim", "typo").stderr
    )
    assert "c12 is a candidate" in beatblind("promoted", "use", "sim", "c12").stderr


def test_of_two_branches_one_is_put_in_use_and_the_other_must_face_it():
    chances = Chances({BASE: [0] * 40, "ours": [1] * 20 + [0] * 20, "theirs": [1] * 40})
    chances.gate("theirs")
    Path("promoted").rename("theirs")
    chances.gate("ours")
    (look,) = (
        path.stem.removeprefix("look-") for path in Path("theirs/_ledger/sim").glob("look-*")
    )
    shutil.copytree("theirs/_ledger", "promoted/_ledger", dirs_exist_ok=True)
    refused = beatblind("promoted", "use", "sim", look)
    assert (refused.returncode, "never faced" in refused.stderr) == (2, True)
    assert chances.gate("theirs", current="promoted:sim").best.version == 2


def test_small_models_against_one_baseline_are_one_question_and_its_looks_add_up():
    chances, large = Chances(flat(20, base=0, new=0)), Chances(flat(20, base=1))
    common = {"gate": CHEAPER, "baseline": {"name": "large", "price": (9, 9)}}
    models = [{"name": name, "base_url": UNUSED_URL, "price": (1, 1)} for name in ("a", "b")]
    assert [
        chances.gate(model=variant, backends={"large": large}, **common).gate["look"]
        for variant in models
    ] == [1, 2]

    def jobs():
        return {
            variant["name"]: validate(Config, chances.settings(model=variant, **common))
            for variant in models
        }

    assert len(pose_questions(jobs())[1]) == 1
    models[1]["max_tokens"] = 50
    with pytest.raises(InputError, match=r"Add baseline\.max_tokens"):
        pose_questions(jobs())

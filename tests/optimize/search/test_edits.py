import random

import pytest

from directives.directive import Directive
from directives.files import parse
from evaluators.measure.rollout import Rollout
from evaluators.scoring.attempt import Attempt, Score
from evaluators.strategies.arm import Arm
from evaluators.strategies.run import Work
from evaluators.strategies.selectors import Shot
from optimize.search.candidate import Candidate
from optimize.search.edits import MOST_MEMBERS, Edit, apply_edit, choose_edit, lens_gains, merged
from optimize.search.proposer import RefusalError
from optimize.state.events import Proposed

SKILL = "---\nname: units\ndescription: When there are units.\n---\nState the unit."


def candidate(texts, *parents, surfaces=("system",)):
    arm = Arm(Directive("test", texts, surfaces), worker=None)
    return Candidate(Proposed("c0", (), texts, "rewrite", "arm"), arm, parents)


def edits(parent, fixed=()):
    rng = random.Random(0)
    return [choose_edit(parent, rng, fixed) for _ in range(400)]


def test_only_evolved_surfaces_are_edited():
    parent = candidate(
        {"system": "a", "refine": "b", "analyst": "c"}, surfaces=("refine", "analyst")
    )
    assert set(edits(parent)) == {Edit("rewrite", "refine"), Edit("rewrite", "analyst")}


@pytest.mark.parametrize(
    ("skills", "origins"),
    [
        (0, {"add", "distil"}),
        (1, {"add", "distil", "rewrite"}),
        (2, {"add", "distil", "rewrite", "drop"}),
        (MOST_MEMBERS, {"rewrite", "drop"}),
    ],
)
def test_a_set_of_skills_is_never_emptied_or_overfilled(skills, origins):
    parent = candidate(
        {f"skills/s{number}": SKILL for number in range(skills)}, surfaces=("skills",)
    )
    assert {edit.origin for edit in edits(parent)} == origins


def test_a_skill_with_a_fixed_passage_is_never_dropped():
    parent = candidate({"skills/a": "No refunds.", "skills/b": SKILL}, surfaces=("skills",))
    assert {edit.key for edit in edits(parent, ["No refunds."]) if edit.origin == "drop"} == {
        "skills/b"
    }


def test_a_new_skill_does_not_replace_one_of_its_name():
    texts = apply_edit(Edit("add", "skills"), {"skills/Units": "Old."}, SKILL)
    assert texts["skills/Units"] == "Old."
    assert parse(texts["skills/units-2"]).body == "State the unit."


def test_a_rewritten_skill_keeps_its_name_and_description():
    skill = parse(
        apply_edit(Edit("rewrite", "skills/units"), {"skills/units": SKILL}, "Use metres.")[
            "skills/units"
        ]
    )
    assert (skill.name, skill.description, skill.body) == (
        "units",
        "When there are units.",
        "Use metres.",
    )


@pytest.mark.parametrize(
    ("text", "kind"), [("---\nname: x\n---\n", "empty"), ("---\nname: [\n---\nHi.", "malformed")]
)
def test_a_broken_skill_is_refused(text, kind):
    with pytest.raises(RefusalError) as refusal:
        apply_edit(Edit("add", "skills"), {}, text)
    assert refusal.value.kind == kind


def test_a_merge_takes_each_sides_changes_and_the_first_wins_a_clash():
    root = candidate({"system": "s", "refine": "r", "analyst": "a", "skills/old": "o"})
    first = candidate({**root.texts, "system": "s1", "analyst": "a1"}, root)
    second = candidate(
        {"system": "s", "refine": "r2", "analyst": "a2", "skills/new": "n"},
        candidate(root.texts, root),
    )
    assert merged(first, second) == {
        "system": "s1",
        "refine": "r2",
        "analyst": "a1",
        "skills/new": "n",
    }


def test_strangers_and_a_parent_with_its_child_give_no_merge():
    root = candidate({"system": "s", "refine": "r"})
    child = candidate({"system": "s1", "refine": "r"}, root)
    assert (
        merged(child, root)
        is merged(root, child)
        is merged(child, candidate({"refine": "x"}))
        is None
    )


def test_a_lens_is_worth_what_it_alone_solves_and_the_weakest_is_rewritten_most():
    def rollout(answers, chosen, score):
        shots = tuple(
            Shot(Attempt(answer), answer=answer, steered=answer == "r") for answer in answers
        )
        return [Rollout("search", "arm", "task", "family", 0, Work(shots, chosen), Score(score))]

    parent = candidate({"lenses/a": "A", "lenses/b": "B"}, surfaces=("lenses",))
    parent.train = {f"alone{number}": rollout("xy", 1, 1.0) for number in range(9)}
    parent.train |= {
        "both": rollout("xx", 0, 1.0),
        "wrong": rollout("xy", 0, 0.0),
        "revised": rollout("xyr", 2, 1.0),
    }
    assert +lens_gains(parent) == {"lenses/b": 900}
    assert sum(edit.key == "lenses/a" for edit in edits(parent)) > 320


def test_a_rewritten_skill_keeps_its_further_keys_and_gains_none():
    texts = {"skills/a": "---\nname: a\ndescription: Pays.\nlicense: MIT\n---\n\nPay."}
    written = apply_edit(
        Edit("rewrite", "skills/a"), texts, "---\nname: a\nallowed-tools: Bash\n---\nPay now."
    )
    assert written == {
        "skills/a": "---\nname: a\ndescription: Pays.\nlicense: MIT\n---\n\nPay now."
    }

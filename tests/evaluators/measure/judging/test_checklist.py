import asyncio
import json
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators import Attempt
from evaluators.measure.judging.checklist import read_checklist
from evaluators.measure.judging.judges import JudgeConfig, build_judge
from evaluators.models.backend import ToolCall
from evaluators.tasks.config import DataConfig
from evaluators.tasks.dataset import load_examples

CAUSE = {
    "name": "cause",
    "keywords": [["seal", "gasket"], ["cracked", "split open"]],
    "evidence": "Ice burst it.",
}
COST = {"name": "cost", "keywords": [1200]}
RUST = {"name": "blames rust", "keywords": ["rust"]}


def grade(reply, read=(), **checklist):
    return read_checklist(json.dumps(checklist)).grade(Attempt(reply, state={"read": list(read)}))


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ("The **Gasket** had split-open.", ["cause"]),
        ("A cracked seal cost $1,200.", ["cause", "cost"]),
        ("It cost 1\u202f200.00.", ["cost"]),
        ("It cost 1200.05, or 1200.0.1.", []),
        ("The sealant cracked, for 12000 or 1200.5.", []),
        ("The seal held. The pipe cracked.", []),
        ("- seal\n- cracked", []),
        ("seal " + "and so on " * 20 + "cracked", []),
        ("The seal hadn\u2019t cracked.", []),
        ("There is no sign of a cracked seal.", []),
        ("It was not rust but a cracked seal.", ["cause"]),
        ("No, the seal cracked.", ["cause"]),
        ("Not only the seal cracked.", ["cause"]),
        ("Was the seal cracked? It cost 1200.", ["cost"]),
        ("See [cracked-seal-1200.md] and [cracked seal.md].", []),
        ('["the seal cracked", "it cost 1200"]', ["cause", "cost"]),
        ("Ice burst it.", []),
        ("Terms: seal, bearing, cracked, seized, 1,200", ["cost"]),
        ("seal gasket cracked split open 1200", ["cost"]),
        ("Pump, frost, cracked seal, 36 hours, weekly checks", ["cause"]),
        ("The seal was old, cold, thin, brittle, and by March it had cracked.", ["cause"]),
        ("| seal | gasket | cracked | split open | 1200 |", ["cause", "cost"]),
    ],
)
def test_a_fact_is_whole_words_asserted_in_one_sentence(reply, found):
    checklist = read_checklist(json.dumps({"facts": [CAUSE, COST]}))
    assert [fact.name for fact in checklist.found(reply)] == found


def test_a_fact_may_itself_be_a_negation():
    facts = [{"name": "dry", "keywords": [["not reach", "never reached"], "cellar"]}]
    assert grade("The water didn't reach the cellar.", facts=facts).value == 1
    assert grade("The water did reach the cellar.", facts=facts).value == 0


def test_the_score_is_the_share_found_and_the_feedback_names_both_sides():
    score = grade("The seal cracked.", facts=[CAUSE, COST])
    assert (score.value, score.feedback) == (0.5, "Found: cause. Missed: cost.")


def test_a_forbidden_claim_scores_zero_unless_it_is_denied():
    assert grade("The seal cracked; it was not rust.", facts=[CAUSE], forbidden=[RUST]).value == 1
    score = grade("The seal cracked from rust.", facts=[CAUSE], forbidden=[RUST])
    assert (score.value, score.feedback) == (
        0,
        "Disqualified by the claim: blames rust. Found: cause.",
    )


def test_facts_past_the_word_limit_are_missed_but_forbidden_claims_are_seen():
    reply = "The seal cracked. Then came a bill for 1200."
    assert grade(reply, facts=[CAUSE, COST], max_words=5).value == 0.5
    assert grade(f"{reply} Rust!", facts=[CAUSE, COST], forbidden=[RUST], max_words=5).value == 0


@pytest.mark.parametrize(
    ("abstain", "reply", "value"),
    [
        (True, "The reports don't say.", 1),
        (True, "It cannot be determined.", 1),
        (True, "It was 40.", 0),
        (["unbekannt"], "Das ist unbekannt.", 1),
        (["unbekannt"], "It is unknown.", 0),
    ],
)
def test_abstention(abstain, reply, value):
    assert grade(reply, abstain=abstain).value == value


@pytest.mark.parametrize(
    ("cites", "value"),
    [
        ("[2031/Report.md]", 1),
        ("[report]", 1),
        ("\u3010report.md\u3011", 1),
        ("[lab\u2011log.md]", 1),
        ("[report.md page 2]", 1),
        ("[report.md (2031-03-04)]", 1),
        ("[^report.md:10-12]", 1),
        ("[report.md] [other.md p. 2]", 0),
        ("[Source: report.md, 2031-03-04] [sic] [1]", 1),
        ("[the report](2031/report.md#cause)", 1),
        ("[notes, old [v2].txt]", 1),
        ("[report.md]\n```python\nfiles['other.md']\n```", 1),
        ("", 0),
        ("I read report.md.", 0),
        ("[port.md]", 0),
        ("[2030/report.md]", 0),
        ("[report.md; other.md]", 0),
        ("[report.md] [https://example.org/a]", 0),
    ],
)
def test_a_citation_must_name_a_source_that_was_read(cites, value):
    read = ["2031/report.md", "notes, old [v2].txt", "lab-log.md"]
    assert grade(f"The seal cracked. {cites}", read, facts=[CAUSE], cite=True).value == value


def test_a_fact_with_sources_needs_one_of_them_cited():
    facts = [{**CAUSE, "sources": ["lab.md"]}, {**COST, "sources": "bill.md"}]
    score = grade("The seal cracked, for 1200 [bill.md].", ["lab.md", "bill.md"], facts=facts)
    assert (score.value, score.feedback) == (
        0.5,
        "Found: cost. Stated without citing a source of it: cause.",
    )


@pytest.mark.parametrize(
    ("tool", "failed", "value"),
    [("read_file", False, 1), ("WebFetch", False, 1), ("read", True, 0), ("find", False, 0)],
)
def test_without_a_state_only_a_reading_call_that_succeeded_counts(tool, failed, value):
    call = ToolCall("1", tool, '{"path": "/docs/lab.md"}', "...", failed)
    checklist = read_checklist(json.dumps({"facts": [CAUSE], "cite": True}))
    assert checklist.grade(Attempt("The seal cracked [lab.md].", tool_calls=(call,))).value == value


def judge_of(*answers):
    Path("tasks.jsonl").write_text(
        "\n".join(json.dumps({"prompt": str(answer), "answer": answer}) for answer in answers)
    )
    examples, _ = load_examples(DataConfig(path="tasks.jsonl"))
    return build_judge(JudgeConfig(kind="checklist"), examples), examples


def test_each_task_is_graded_by_its_own_checklist():
    judge, examples = judge_of({"facts": [CAUSE]}, {"facts": [COST]})
    scores = [
        asyncio.run(judge(example.task, Attempt("It cost 1200."), example.key, "")).value
        for example in examples
    ]
    assert scores == [0, 1]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("a cracked seal", "is not JSON"),
        (["seal"], "must be a JSON object"),
        ({"forbidden": [RUST]}, "nothing to score"),
        ({"facts": [CAUSE, CAUSE]}, 'two items are named "cause"'),
        (
            {"facts": [{**CAUSE, "source": "a.md"}]},
            r"facts\[0\].source: there is no such key.*sources",
        ),
        ({"facts": [{"name": "a", "keywords": [[]]}]}, r"facts\[0\].keywords\[0\]"),
        ({"facts": [{"name": "a", "keywords": ["?"]}]}, "no letter or digit"),
    ],
)
def test_a_faulty_checklist_is_named_with_its_row(answer, cause):
    with pytest.raises(InputError, match=rf"tasks.jsonl, \w+ 2: the checklist.*{cause}"):
        judge_of({"facts": [CAUSE]}, answer)

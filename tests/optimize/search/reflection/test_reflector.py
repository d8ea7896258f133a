"""What a reflector is told, and what is made of its reply."""

import re

import pytest

from directives.errors import InputError
from evaluators.models.backend import Reply
from evaluators.models.usage import NO_USAGE
from optimize.search.proposer import RefusalError
from optimize.search.reflection.replies import read_reply
from tests.support.planted import scripted, simulate
from tests.support.planted_endpoint import SEED_DIRECTIVE, Endpoint, World

PARENT = "Be kind.\nState the\n  unit. Be brief."


def requests(write=lambda request, number: f"PLAYBOOK {number}", search=None, **changes):
    endpoint, search = scripted(write), {"max_calls": 400, **(search or {})}
    result = simulate(
        endpoint, split=(40, 24, 2), gate={"enabled": False}, search=search, **changes
    )
    return endpoint.world.requests, result.details


def edit(old, new):
    return f"<<<<<<< FIND\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def test_a_request_holds_the_job_the_worker_and_the_evidence():
    rows = [World().task(number) | {"region": f"zone {number}"} for number in range(66)]
    asked, _ = requests(
        lambda request, number: f"PLAYBOOK {number} for {{{{region}}}}",
        search={"goal": {"text": "Never guess a code."}},
        base={"text": "PLAYBOOK for {{region}}"},
        data={"path": rows},
        model={"max_tokens": 77},
    )
    assert asked[0].startswith("```\nPLAYBOOK for {{region}}\n```")
    for words in (
        *(
            "Never guess a code.",
            "It is worker",
            "cut off at 77 tokens",
            "The number that the reply gives",
        ),
        *(
            "# Failure 2",
            "# Success 1",
            '{{region}} = "zone',
            "# More train tasks",
            "worker: wrong",
        ),
    ):
        assert any(words in request for request in asked[:3]), words
    assert "# Changes tried so far" in asked[-1] and "Wrote: PLAYBOOK" in asked[-1]


def test_a_classifiers_request_has_its_classes_and_confusions():
    rows = [
        World().task(number) | {"answer": ("Routed", "Closed")[number % 2]} for number in range(66)
    ]
    asked, _ = requests(data={"path": rows}, judge="label")
    assert re.search(
        r"- Closed: \d+ train tasks; wrongly given no answer \(\d\)\n- Routed: \d+ train", asked[0]
    )


def test_turns_that_all_tasks_share_are_not_repeated_in_every_row():
    def chat(row):
        return row | {
            "prompt": [
                {"role": "system", "content": "House rules."},
                {"role": "user", "content": row["prompt"]},
            ]
        }

    traces, _, more = requests(data={"path": [chat(World().task(number)) for number in range(66)]})[
        0
    ][0].partition("# More")
    assert (
        "House rules." in traces
        and "House rules." not in more
        and more.count("- task: Give the routing") > 30
    )


def test_a_text_that_is_too_long_is_repaired_once():
    def write(request, number):
        return (
            f"PLAYBOOK {number}"
            if "is over search.max_chars=90" in request
            else f"PLAYBOOK {number} " + "x" * 90
        )

    _, details = requests(write, {"max_chars": 90})
    assert len(details["candidates"]) > 3 and not details["refusals"]
    asked, details = requests(lambda request, number: f"{number} " + "x" * 90, {"max_chars": 90})
    assert len(asked) == 2 * len(details["refusals"]) > 0


def test_a_base_over_the_limit_is_to_be_shortened():
    assert "so shorten it" in requests(search={"max_chars": 20})[0][0]


def test_a_long_prompt_is_changed_by_edits():
    base = f"{SEED_DIRECTIVE}\n" + "Mind the house rules. " * 150
    asked, details = requests(
        lambda request, number: edit("", f"Rule {number}."), base={"text": base}
    )
    assert "at most 4 edits" in asked[0]
    children = [candidate["texts"]["system"] for candidate in details["candidates"][1:]]
    assert children and all(
        text.startswith(base.strip()) and text.endswith(".") for text in children
    )


def test_a_template_of_ones_own_is_filled():
    asked, _ = requests(
        search={"reflection": {"text": "{{text}}\n\nIn French, please.\n\n{{cases}}"}}
    )
    assert asked[0].startswith(f"```\n{SEED_DIRECTIVE}\n```\n\nIn French, please.\n\n# Failure 1")
    assert "# What to write" not in asked[0]


@pytest.mark.parametrize(
    ("template", "fault"), [("{{text}} {{failures}}", "no section"), ("{{cases}}", "never shows")]
)
def test_a_bad_template_is_refused_before_any_call(template, fault):
    with pytest.raises(InputError, match=f"search.reflection: .*{fault}"):
        requests(search={"reflection": {"text": template}})


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (edit("State the unit.", "Use metres."), "Be kind.\nUse metres. Be brief."),
        (
            f"Two changes:\n```\n{edit('Be kind.', '')}{edit('', 'Smile.')}```",
            "State the\n  unit. Be brief.\nSmile.",
        ),
        (
            edit("Be brief.", r"Use \1 and $x.").replace("\n", "\r\n"),
            "Be kind.\nState the\n  unit. Use \\1 and $x.",
        ),
        ("```\nA whole new text.\n```", "A whole new text."),
    ],
)
def test_edits_are_made(reply, text):
    assert read_reply(Reply(reply, NO_USAGE), PARENT) == text


@pytest.mark.parametrize(
    "reply",
    [
        edit("Be", "Stay"),
        edit("Be rude.", ""),
        "<<<<<<< FIND\nBe kind.\n=======\nHi.",
        edit("", "More.") * 5,
    ],
)
def test_an_edit_that_is_ambiguous_or_broken_is_malformed(reply):
    with pytest.raises(RefusalError) as refusal:
        read_reply(Reply(reply, NO_USAGE), PARENT)
    assert refusal.value.kind == "malformed"


def test_the_reflector_is_told_the_copy_rule_and_what_its_text_costs():
    asked, _ = requests()
    assert "12 words in a row" in asked[0] and "keywords, a schema" in asked[0]
    tokens, share = re.search(
        r"about (\d+) tokens, and each 400 characters.*? (\d+)%", asked[0]
    ).groups()
    assert int(share) == pytest.approx(100 * 100 / int(tokens), abs=2)


def test_replies_are_shown_as_they_were_written():
    class Shouting(Endpoint):
        def _complete(self, request):
            answer = super()._complete(request)
            if request["model"] == "worker":
                answer["choices"][0]["message"]["content"] = "WHERE state = 'Texas'"
            else:
                asked.append(request["messages"][-1]["content"])
            return answer

    asked = []
    simulate(Shouting(World(), 0.0, 0.0), judge="exact", split=(40, 10, 2), gate={"enabled": False})
    assert "worker: wrong: WHERE state = 'Texas'" in asked[-1]
    assert "texas" not in asked[-1]


@pytest.mark.parametrize(
    ("first", "reason"), [(SEED_DIRECTIVE, "it is its parent again"), ("", "held no text")]
)
def test_any_refused_text_gets_its_reason_and_a_second_try(first, reason):
    def write(request, number):
        return f"PLAYBOOK {number}" if "That cannot be used" in request else first

    asked, details = requests(write)
    assert any(reason in request for request in asked)
    assert len(details["candidates"]) > 2

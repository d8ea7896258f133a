import json
import re
from pathlib import Path

import pytest

from tests.support.command import beatblind
from tests.support.scripted import ScriptedServer, completion

CLASSES = {"billing": 40, "[red]tech": 16, "sales": 8}
ADVICE = "Tell tech from billing."


def answer(body):
    """The base prompt takes tech for billing.

    The advice mends that, and has every sales reply cut off.
    """
    text = "\n".join(message["content"] for message in body["messages"])
    label = re.search(r"about (\S+)|$", text)[1] or "ok"
    if ADVICE in text:
        return completion("sal", finish_reason="length") if label == "sales" else label.upper()
    return "billing" if label == "[red]tech" else label


@pytest.mark.parametrize(
    ("command", "split", "share"),
    [
        (["gate", "directive=new.md", "k=2", "normalizer=text"], "test", 2),
        (
            ["optimize", "seeds=[new.md]", "gate.enabled=false", "search.max_calls=150"],
            "heldout",
            4,
        ),
    ],
)
def test_recall_and_confusions_before_and_after(mlruns, command, split, share):
    rows = [
        {"prompt": f"Mail {n} about {name}", "answer": name}
        for name, size in CLASSES.items()
        for n in range(size)
    ]
    Path("mail.json").write_text(json.dumps(rows))
    Path("new.md").write_text(ADVICE)
    Path("base.md").write_text("Name the class.")
    with ScriptedServer(answer) as server:
        model = ("model=openai", f"model.base_url={server.url}", "model.name=worker")
        done = beatblind(
            *command,
            *model,
            "base=base.md",
            "data.path=mail.json",
            "judge=label",
            "out=run",
            "data.near_copies=false",
        )
    right = {"recall": 1, "confused_with": {}, "unread": 0}
    tech, sales = 16 // share, 8 // share
    result = json.loads(Path("run/result.json").read_text())
    repeats = result["gate"]["repeats"] if result["gate"] else 1
    assert result["by_class"] == {
        "split": split,
        "unjudged": 0,
        "classes": {
            "billing": {"tasks": 40 // share, "before": right, "after": right},
            "[red]tech": {
                "tasks": tech,
                "before": {**right, "recall": 0, "confused_with": {"billing": tech * repeats}},
                "after": right,
            },
            "sales": {
                "tasks": sales,
                "before": right,
                "after": {**right, "recall": 0, "unread": sales * repeats},
            },
        },
    }
    assert '"sales" (100% -> 0%)' in " ".join(done.stdout.split())
    page = " ".join(re.sub("<[^>]*>", " ", Path("run/report.html").read_text()).split())
    assert f"after sales {sales} 100% 0% -100 no class (100%) billing" in page
    assert f"[red]tech {tech} 0% 100% +100 billing (100%)" in page

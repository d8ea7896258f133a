"""The shop's tickets as a log of chats with no answer keys, and a stand-in for their labeller.

python -m evaluators.examples.logs > logs.jsonl
python -m evaluators.examples.logs run/labels.csv > answers.csv
"""

import csv
import json
import sys
from pathlib import Path

from evaluators.examples.tickets import tickets

PROMPT = "Name the team: billing, delivery, technical or fraud."


def logs() -> list[dict[str, object]]:
    """The logged replies are the old prompt's, which takes all that is about money for billing."""
    rows: list[dict[str, object]] = []
    for number, ticket in enumerate(tickets(), 1):
        is_about_money = any(word in ticket["prompt"] for word in ("Refund", "billed", "payment"))
        messages = [
            {"role": "system", "content": PROMPT},
            {"role": "user", "content": ticket["prompt"]},
            {"role": "assistant", "content": "billing" if is_about_money else ticket["answer"]},
        ]
        rows.append({"id": f"req-{number}", "messages": messages})
    return rows


def answers(sheet: Path) -> list[list[str]]:
    """The id and the right team of each row of a `labels.csv`."""
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return [
        [row["id"], ticket["answer"]]
        for row in rows
        for ticket in tickets()
        if row["prompt"].endswith(ticket["prompt"])
    ]


if __name__ == "__main__":
    if sys.argv[1:]:
        csv.writer(sys.stdout, lineterminator="\n").writerows(
            [["id", "answer"], *answers(Path(sys.argv[1]))]
        )
    else:
        sys.stdout.writelines(json.dumps(row) + "\n" for row in logs())

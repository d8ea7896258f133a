"""A simulated help desk whose tickets have no keys, and a person who knows the right teams."""

import csv
import io
import re
from contextlib import contextmanager
from pathlib import Path

from directives.compose import text_of
from tests.support.planted import serving
from tests.support.planted_endpoint import Endpoint, World

TEAMS = ("billing", "delivery", "technical")
NEW_TEXT = "Route with care."


def team_of(ticket):
    return TEAMS[int(re.search(r"Ticket (\d+)", ticket)[1]) % len(TEAMS)]


class Helpdesk(Endpoint):
    """The new text routes every ticket rightly, and any other misroutes those with even numbers."""

    def __init__(self):
        super().__init__(World(), latency=0.0, faults=0.0)

    def _complete(self, request):
        text = "\n".join(map(text_of, request["messages"]))
        reply = "ok"
        if found := re.search(r"Ticket (\d+)", text):
            is_misrouted = NEW_TEXT not in text and int(found[1]) % 2 == 0
            reply = TEAMS[(int(found[1]) + is_misrouted) % len(TEAMS)]
        self.calls[request["model"]] += 1
        message = {"role": "assistant", "content": reply}
        return {
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 50, "completion_tokens": 2},
        }


@contextmanager
def helpdesk():
    """Yields the settings of a job whose test rows have no keys. Then its server is gone."""
    keyed = [{**row, "answer": team_of(row["prompt"])} for row in tickets(range(200, 240))]
    write_sheet("keyed.csv", keyed)
    write_sheet("logs.csv", tickets(range(60)))
    Path("old.md").write_text("Route this.")
    Path("new.md").write_text(NEW_TEXT)
    with serving(Helpdesk()) as url:
        yield [
            *("name=desk", "base=old.md", "data.path=keyed.csv", "data.test=logs.csv"),
            *("model=openai", f"model.base_url={url}", "model.name=worker", "judge=label"),
            *("k=1", "gate.repeats=1", "out=run"),
        ]


def tickets(numbers):
    return [
        {"prompt": f"Ticket {number}", "desk": "north" if number % 4 < 2 else "south"}
        for number in numbers
    ]


def read_sheet(path):
    text = Path(path).read_bytes().decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def write_sheet(path, rows, encoding="utf-8", **dialect):
    with Path(path).open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return Path(path)


def answered(path, most=None):
    """The sheet's rows, the first `most` of them with the right answer."""
    rows = read_sheet(path)
    for row in rows[:most]:
        team = team_of(row["prompt"])
        if "better" in row:
            row["better"] = "left" if row["left"] == team else "right"
        else:
            row["answer"] = team
    return rows

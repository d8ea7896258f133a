"""refine, analyst and lenses on a real model, through the gate, on a task whose check knows what
the worker cannot.

    python -m tests.benchmarks.real.retries FOLDER [--surfaces ...]

tests.benchmarks.real.endpoint must be serving. The tasks are preset=meetings', but the calendar
takes some people only under their full names, which no message gives. Its check says so. It reads
the reply and the roster, and never the key.
"""

import argparse
import contextlib
import re
from pathlib import Path

import optimize
from directives.examples import WorkedExample
from evaluators.examples.meetings import messages

BASE = (
    'Say who the meeting is with and on which day, separated by a comma, as in "Ana, '
    'Monday". Write nothing else.'
)
OPENING_EXAMPLES = 6
SURFACES = ("refine", "analyst", "lenses")
SURNAMES = (
    "Ortiz",
    "Khan",
    "Berg",
    "Rossi",
    "Novak",
    "Silva",
    "Weber",
    "Sato",
    "Moore",
    "Adams",
    "Costa",
    "Lund",
)
FIRST_NAMES = sorted({row["answer"].partition(",")[0] for row in messages()})
ROSTER = {name: name for name in FIRST_NAMES} | {
    name: f"{name} {surname}" for name, surname in zip(FIRST_NAMES[::2], SURNAMES, strict=True)
}
LINE = re.compile(r'"?(.+), (?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\.?"?\.?')


def rows():
    """Each is a chat that opens with the same few turns.

    Without them a 360M model scores 0 under every text.
    """
    solved = [(row["prompt"], *row["answer"].partition(",")) for row in messages()]
    shown = [one for one in solved if ROSTER[one[1]] == one[1]][:OPENING_EXAMPLES]
    opening = [
        turn
        for prompt, name, _, day in shown
        for turn in WorkedExample(prompt, f"{name},{day}").turns()
    ]
    return [
        {
            "prompt": [*opening, {"role": "user", "content": prompt}],
            "answer": f"{ROSTER[name]},{day}",
        }
        for prompt, name, comma, day in solved
        if (prompt, name, comma, day) not in shown
    ]


def calendar_check(task, attempt):
    reply = attempt.output.strip()
    if not (line := LINE.fullmatch(reply)):
        return 0, "The calendar takes only a name, a comma and a weekday."
    name = line[1].split()[0]
    if name not in ROSTER or name not in task.prompt:
        return 0, f'"{line[1]}" is not a person in the message.'
    return (
        (1, "")
        if line[1] == ROSTER[name]
        else (0.5, f'The calendar knows {name} only as "{ROSTER[name]}".')
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--surfaces", nargs="+", choices=SURFACES, default=SURFACES)
    parser.add_argument("--size", default="360M", help="of the model that the endpoint serves")
    parser.add_argument("--url", default="http://127.0.0.1:8471/v1")
    parser.add_argument("--calls", type=int, default=400)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(given.folder):
        for surface in given.surfaces:
            optimize.run(
                name=surface,
                surface=surface,
                k=3,
                base=BASE,
                data={"path": rows(), "split": (42, 24, 72)},
                check=calendar_check,
                model={
                    "base_url": given.url,
                    "name": f"SmolLM2-{given.size}",
                    "max_tokens": 14,
                    "timeout": 3600,
                },
                analyst={"max_tokens": 32},
                reflector={"name": f"reflector-9{SURFACES.index(surface)}"},
                search={"max_calls": given.calls},
                out=surface,
            )

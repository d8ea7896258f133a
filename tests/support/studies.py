"""A small study on a loopback server whose right and wrong answers a test decides."""

import csv
import json
import re
from pathlib import Path

from tests.support.command import beatblind

FOLDER = "studies/desk"


def write_tasks(families=12, each=5, path="tasks.csv", start=0, **columns):
    """Each further column is a function of the case's number."""
    with Path(path).open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["id", "prompt", "answer", "group", *columns])
        for case in range(start, start + families * each):
            cells = [cell(case) for cell in columns.values()]
            rows.writerow([f"c{case}", f"Case {case}?", case, f"g{case // each}", *cells])


def case_of(body):
    found = re.search(r"Case (\d+)\?", json.dumps(body["messages"]))
    return int(found[1]) if found else None


def is_steered(body):
    return "Be new" in json.dumps(body["messages"])


def helps(body):
    """The directive makes every answer right, and without it every answer is wrong."""
    return str(case_of(body) if is_steered(body) else -1)


def freeze(server, *more):
    for name, text in (("base.md", "Be old."), ("new.md", "Be new.")):
        if not Path(name).exists():
            Path(name).write_text(text)
    if not Path("tasks.csv").exists():
        write_tasks()
    data = ("data.path=tasks.csv", "data.family=group", "judge=numeric")
    model = (f"model.base_url={server.url}", "model.name=worker", "model.retries=0")
    return beatblind(
        "study", "freeze", "name=desk", "base=base.md", "directive=new.md", *data, *model, *more
    )


def run(*more, folder=FOLDER):
    """The result file, with what was printed under `stdout`."""
    done = beatblind("study", "run", folder, *more)
    assert done.returncode == 0, done.stderr
    return {**stored("result.json", folder), "stdout": done.stdout}


def study(server, *more):
    frozen = freeze(server, *more)
    assert frozen.returncode == 0, frozen.stderr
    return run()


def amend(*changes):
    done = beatblind("study", "amend", FOLDER, "reason=It's needed, ${really}.", *changes)
    assert done.returncode == 0, done.stderr
    return done


def stored(name, folder=FOLDER):
    return json.loads(Path(folder, name).read_text())


def looks():
    return len(list(Path("promoted/_ledger/desk").glob("look-*")))

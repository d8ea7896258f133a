"""An invented archive of breakdowns, with questions on it. Every site, event and figure is made up by seeded code.

Each case takes several steps. The notice that a search for the site finds blames the wrong cause, and a newsletter
repeats it. The later reports name only the case's code. The cost is known only after the earlier question's cutoff.
"""

import json
import random
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import product
from typing import Any

LABEL = "Invented for an example. Nothing in it happened."
# Days after the breakdown.
DAYS = {"notice": 0, "newsletter": 4, "inspection": 11, "works": 19, "accounts": 70}
EARLY, LATE = 30, 90

_SITES = [
    start + end
    for start, end in product(
        ("Brack", "Quill", "Tarn", "Osk", "Vell", "Dunn", "Marl", "Yew", "Skerr", "Hob"),
        ("enmoor", "ithwaite", "owfen", "ardale", "umholt", "eymere"),
    )
]
_MACHINES = ("pump", "conveyor", "turbine", "compressor", "hoist", "boiler")
_RUMOURS = ("lightning", "vandalism", "flooding", "sabotage")
# What the report says, other words for it, and the keyword groups that both hold.
_CAUSES = (
    (
        "a seal had cracked in the frost",
        "a split gasket",
        [["seal", "gasket"], ["cracked", "crack", "split"]],
    ),
    (
        "a bearing had seized for want of oil",
        "a jammed bearing",
        [["bearing"], ["seized", "jammed", "seizure"]],
    ),
    (
        "a filter had clogged with silt",
        "a blocked strainer",
        [["filter", "strainer"], ["clogged", "blocked"]],
    ),
    (
        "a cable had corroded in its duct",
        "rusted wiring",
        [["cable", "wiring"], ["corroded", "corrosion", "rusted"]],
    ),
    ("a shaft had bent under load", "a warped axle", [["shaft", "axle"], ["bent", "warped"]]),
)
_MEASURES = (
    ("it will be inspected weekly", "a check every week", [["weekly", "every week", "each week"]]),
    (
        "a vibration sensor has been fitted",
        "a monitor for vibration",
        [["vibration"], ["sensor", "monitor"]],
    ),
    ("a standby unit has been installed", "a backup machine", [["standby", "backup", "spare"]]),
    (
        "the night shift has been retrained",
        "fresh training for the crew",
        [["retrained", "retraining", "training"]],
    ),
)


@dataclass(frozen=True)
class Case:
    site: str
    code: str
    day: date
    machine: str
    rumour: str
    cause: tuple[str, str, list[list[str]]]
    measure: tuple[str, str, list[list[str]]]
    hours: int
    cost: int

    def on(self, days: int) -> date:
        return self.day + timedelta(days)

    def source(self, kind: str) -> str:
        return f"{self.on(DAYS[kind])}-{kind}-{self.code.lower()}.md"

    @property
    def passages(self) -> dict[str, tuple[str, str]]:
        """For each fact, the kind of document that holds it, and its words there."""
        return {
            "machine": ("notice", f"The {self.machine} at {self.site} stopped early this morning."),
            "cause": (
                "inspection",
                f"On opening the housing, the inspectors saw that {self.cause[0]}.",
            ),
            "downtime": ("works", f"Service resumed after {self.hours} hours in all."),
            "measure": ("works", f"So that this is the last such stop, {self.measure[0]}."),
            "cost": ("accounts", f"Parts and labour came to {self.cost:,} crowns."),
        }


def documents() -> dict[str, str]:
    """Five for each case, by their names."""
    return {
        case.source(kind): f"{LABEL}\n\n{text}"
        for case in _cases()
        for kind, text in _reports(case).items()
    }


def questions() -> list[dict[str, Any]]:
    """Two for each case, which are one family: before its cost was known, and after."""
    return [_question(case, days) for case in _cases() for days in (EARLY, LATE)]


def _cases() -> list[Case]:
    rng = random.Random(0)
    return [
        Case(
            site,
            f"K{number}",
            date(2031, 1, 1) + timedelta(rng.randrange(600)),
            rng.choice(_MACHINES),
            rng.choice(_RUMOURS),
            rng.choice(_CAUSES),
            rng.choice(_MEASURES),
            rng.randrange(32, 400),
            rng.randrange(3000, 90_000, 10),
        )
        for site, number in zip(_SITES, rng.sample(range(1000, 10_000), len(_SITES)), strict=True)
    ]


def _reports(case: Case) -> dict[str, str]:
    said = {fact: passage for fact, (_, passage) in case.passages.items()}
    return {
        "notice": f"{said['machine']} Staff suspect {case.rumour}. Further reports will be filed as case {case.code}.",
        "newsletter": f"News from {case.site}: this week's breakdown is being put down to {case.rumour}.",
        "inspection": f"Inspection, case {case.code}. {said['cause']} The talk of {case.rumour} is withdrawn.",
        "works": f"Works log, case {case.code}. {said['downtime']} {said['measure']}",
        "accounts": f"Accounts, case {case.code}. {said['cost']}",
    }


def _question(case: Case, days: int) -> dict[str, Any]:
    as_of, passages = case.on(days), case.passages
    cite = {fact: case.source(kind) for fact, (kind, _) in passages.items()}
    known = {
        "machine": ([[case.machine]], f"What broke down was the site's {case.machine}"),
        "cause": (case.cause[2], f"The fault was traced to {case.cause[1]}"),
        "downtime": (
            [[str(case.hours)], ["hours", "hour", "h"]],
            f"It stood still for {case.hours} hours",
        ),
        "measure": (case.measure[2], f"The safeguard chosen is {case.measure[1]}"),
        "cost": ([[str(case.cost)]], f"The bill was {case.cost} crowns"),
    }
    is_early = days < DAYS["accounts"]
    if is_early:
        del known["cost"]
    checklist = {
        "facts": [
            {
                "name": fact,
                "keywords": keywords,
                "evidence": passages[fact][1],
                "sources": [cite[fact]],
            }
            for fact, (keywords, _) in known.items()
        ],
        # An answer may mention the rumour to reject it, so only its assertion as the cause is forbidden.
        "forbidden": [
            {
                "name": "the withdrawn cause",
                "keywords": [
                    [f"{words} {case.rumour}" for words in ("caused by", "cause was", "cause is")]
                ],
            }
        ],
        "abstain": is_early,
        "cite": True,
        "max_words": 200,
    }
    no_cost = ["The documents do not say what it cost."] * is_early
    shallow = f"The {case.machine} failed [{cite['machine']}]. Inspection, repair and preventive measures followed."
    return {
        "id": f"{case.site.lower()}-{'early' if is_early else 'late'}",
        "site": case.site,
        "as_of": str(as_of),
        "prompt": f"It is {as_of}. What broke down at {case.site}, and why? How long was it out of service, what was "
        "done to prevent a repeat, and what did it cost? Answer in under 200 words, and cite your sources. Leave out "
        "what was withdrawn, and say so if something is not known.",
        "answer": json.dumps(checklist),
        "shallow": "\n".join([shallow, *no_cost]),
        "deep": "\n".join(
            [*(f"{words} [{cite[fact]}]." for fact, (_, words) in known.items()), *no_cost]
        ),
        "sources": list(dict.fromkeys(cite[fact] for fact in known)),
    }

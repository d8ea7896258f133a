"""A simulated worker whose chance at each task is given for each text, for tests and benchmarks of
the real gate.
"""

import asyncio
import random
import re
from collections import Counter
from dataclasses import dataclass, field
from unittest.mock import patch

import numpy as np

from evaluators.models.backend import Reply
from evaluators.models.cache import ReplyCache
from evaluators.models.usage import Usage
from optimize.api import audit
from optimize.job.config import Config, validate
from optimize.job.main import optimize
from optimize.job.planning.plan import make_plan
from optimize.job.prepare import prepare
from optimize.job.resume import begin
from optimize.job.runtime import open_runtime
from optimize.state.journal import Journal
from optimize.views.result import result_of
from tests.support.planted import UNUSED_URL

BASE, NEW = "base", "new"


@dataclass
class Chances:
    """`of` holds a chance for each task, under each system text.

    A call takes `tokens` of that text, or 100.

    `drift(calls so far, chance)` gives the chance now, or None for an empty reply. A `graded` reply
    is a score near the chance. The n-th reply to one text and task is the same whenever it is asked
    for.
    """

    of: dict
    tokens: dict = field(default_factory=dict)
    seed: int = 0
    drift: object = None
    graded: float | None = None
    jitter: float = 0.0  # of the tokens, as a share
    calls: int = 0
    asked: Counter = field(default_factory=Counter)

    def reply(self, text, number):
        rng = random.Random(f"{self.seed}/{text}/{number}/{self.asked[text, number]}")
        chance = (
            self.drift(self.calls, self.of[text][number]) if self.drift else self.of[text][number]
        )
        self.calls += 1
        self.asked[text, number] += 1
        tokens = round(self.tokens.get(text, 100) * (1 + rng.uniform(-self.jitter, self.jitter)))
        if chance is None:
            return "", tokens
        if self.graded is not None:
            return str(min(1, max(0, rng.gauss(chance, self.graded)))), tokens
        return "right" if rng.random() < chance else rng.choice(
            ["trap", f"wrong {rng.random()}"]
        ), tokens

    async def send(self, request):
        await asyncio.sleep(0)
        if len(request.messages) == 1:
            return Reply("ok", Usage(1, 1, 1))
        text, tokens = self.reply(
            request.messages[0]["content"].split()[0],
            int(re.search(r"\w+:? (\d+)", request.messages[1]["content"].split("]")[-1])[1]),
        )
        return Reply(text, Usage(1, tokens, 0), "ok" if text else "empty")

    async def close(self):
        pass

    def settings(self, text=NEW, family=1, **changes):
        rows = [
            {
                "id": f"n{number}",
                "prompt": f"Task {number}",
                "answer": "right",
                "group": number // family,
            }
            for number in range(len(self.of[BASE]))
        ]
        return {
            "name": "sim",
            "base": {"text": BASE},
            "directive": {"text": text},
            "data": {
                "path": rows,
                "split": (0, 0, len(rows)),
                **({"family": "group"} if family > 1 else {}),
            },
            "model": {"name": "worker", "base_url": UNUSED_URL},
            "judge": "exact" if self.graded is None else as_graded,
            **changes,
        }

    def audit(self, *, backends=None, **settings):
        """`optimize.audit` with just these settings, so that it has the rest to inherit."""
        with (
            patch(
                "evaluators.models.http.HttpBackend", lambda model: self.serving(model, backends)
            ),
            patch("mlflow.MlflowClient", side_effect=OSError("no tracking here")),
        ):
            return audit(**{"name": "sim", "quiet": True, **settings})

    def serving(self, model, backends):
        return (backends or {}).get(model.name, self)

    def gate(self, text=NEW, *, journal=None, cache=None, backends=None, **changes):
        """The whole gate job, with no HTTP and no views.

        `backends` stand in for models of other names.
        """
        experiment, journal = (
            prepare(validate(Config, self.settings(text, **changes))),
            journal or Journal(),
        )

        async def job():
            def connect(model, folder):
                return self.serving(model, backends)

            async with open_runtime(experiment, journal, cache or ReplyCache(), connect) as runtime:
                begin(experiment, journal, make_plan(runtime))
                await optimize(runtime)

        asyncio.run(job())
        return result_of(journal.record, experiment.out)


async def as_graded(task, attempt, key):
    return float(attempt.output)


def flat(count, **chances):
    return {text: [chance] * count for text, chance in chances.items()}


def mixed(count, seed=0):
    return np.random.default_rng(seed).beta(0.7, 0.7, count)

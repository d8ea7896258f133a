"""Which of a pipeline's texts its failures point to, so that the search rewrites those."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from directives.surfaces import kind_of, parts
from evaluators.measure.rollout import Rollout
from optimize.search.population import Candidate

RECENT_FAILURES = 32
# Evidence can mislead, so a text that no failure points to keeps this much weight, of 1 for all failures.
LEAST_SHARE = 0.05


class Blame:
    def __init__(self) -> None:
        self._named: dict[
            str, tuple[str, str]
        ] = {}  # by task: the key that a reflector named, and its text then
        self._outcomes: Counter[tuple[str, bool]] = Counter()

    def accuse(self, tasks: Iterable[str], key: str, text: str) -> None:
        """A reflector's finding. It holds for as long as that text is unchanged."""
        self._named.update(dict.fromkeys(tasks, (key, text)))

    def learn(self, child: Candidate) -> None:
        if child.mended is not None:
            before = child.parents[0].texts
            self._outcomes.update(
                (key, child.mended) for key, text in child.texts.items() if text != before.get(key)
            )

    def suspects(self, candidate: Candidate, failure: Rollout) -> set[str]:
        """The texts that something points to, or else all that had a part in it."""
        own, shots = parts(candidate.texts), failure.work.shots
        feedback = "\n".join([failure.grade.feedback, *(shot.feedback for shot in shots)])
        pointed = {*re.findall(r"^\s*([\w./-]+):", feedback, re.MULTILINE)}
        pointed |= {
            f"tools/{call.name}"
            for shot in shots
            for call in shot.attempt.tool_calls
            if call.failed
        }
        key, text = self._named.get(failure.task, ("", ""))
        pointed |= {key} if own.get(key) == text else set()
        return pointed & own.keys() or own.keys() & failure.work.texts_used

    def weights(
        self, parent: Candidate, surfaces: Sequence[str], rng: random.Random
    ) -> list[float]:
        """A text's share of the failures, times a plausible rate at which rewriting it mends one."""
        tried = next((one for one in parent.lineage() if one.train), parent)
        latest = (rollouts[-1] for rollouts in reversed(tried.train.values()))
        failures = list(
            islice((rollout for rollout in latest if rollout.score < 1), RECENT_FAILURES)
        )
        shares = {
            one: 0.0 if failures and kind_of(one).is_part else 1 / len(surfaces) for one in surfaces
        }
        for failure in failures:
            for key in (suspects := self.suspects(parent, failure) & shares.keys()):
                shares[key] += 1 / len(suspects) / len(failures)
        rates = (
            rng.betavariate(1 + self._outcomes[one, True], 1 + self._outcomes[one, False])
            for one in surfaces
        )
        return [
            (LEAST_SHARE + share) * rate for share, rate in zip(shares.values(), rates, strict=True)
        ]

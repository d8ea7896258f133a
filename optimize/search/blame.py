"""Which of a pipeline's texts its failures point to, so that the search rewrites those."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from directives.surfaces import kind_of, parts
from evaluators.measure.rollout import Rollout
from optimize.search.candidate import Candidate

RECENT_FAILURES = 32
# Evidence can mislead, so a text that no failure points to keeps this much weight, of 1 for all
# failures.
LEAST_SHARE = 0.05


class Blame:
    """Weighs a pipeline's texts by the failures that point to each, and by past rewrites."""

    def __init__(self) -> None:
        # By task: the key that a reflector named, and its text at that time.
        self._named: dict[str, tuple[str, str]] = {}
        self._outcomes: Counter[tuple[str, bool]] = Counter()

    def record_blame(self, tasks: Iterable[str], key: str, text: str) -> None:
        """Record that a reflector blamed a text for these tasks.

        It holds until the text changes.
        """
        self._named.update(dict.fromkeys(tasks, (key, text)))

    def learn(self, child: Candidate) -> None:
        """Count whether changing each text mended a failure in the child's screen."""
        if child.mended is not None:
            before = child.parents[0].texts
            self._outcomes.update(
                (key, child.mended) for key, text in child.texts.items() if text != before.get(key)
            )

    def suspects(self, candidate: Candidate, failure: Rollout) -> set[str]:
        """The texts that something points to, or else all that had a part in it."""
        texts = parts(candidate.texts)
        shots = failure.work.shots
        feedback = "\n".join([failure.grade.feedback, *(shot.feedback for shot in shots)])
        pointed = {*re.findall(r"^\s*([\w./-]+):", feedback, re.MULTILINE)}
        pointed |= {
            f"tools/{call.name}"
            for shot in shots
            for call in shot.attempt.tool_calls
            if call.failed
        }
        key, text = self._named.get(failure.task, ("", ""))
        if texts.get(key) == text:
            pointed.add(key)
        return pointed & texts.keys() or texts.keys() & failure.work.texts_used

    def weights(
        self, parent: Candidate, surfaces: Sequence[str], rng: random.Random
    ) -> list[float]:
        """Each text's share of the failures, times a plausible rate at which a rewrite mends."""
        tried = next((ancestor for ancestor in parent.lineage() if ancestor.train), parent)
        latest = (rollouts[-1] for rollouts in reversed(tried.train.values()))
        failures = list(
            islice((rollout for rollout in latest if rollout.score < 1), RECENT_FAILURES)
        )
        shares = {
            surface: 0.0 if failures and kind_of(surface).is_part else 1 / len(surfaces)
            for surface in surfaces
        }
        for failure in failures:
            for key in (suspects := self.suspects(parent, failure) & shares.keys()):
                shares[key] += 1 / len(suspects) / len(failures)
        rates = (
            rng.betavariate(1 + self._outcomes[surface, True], 1 + self._outcomes[surface, False])
            for surface in surfaces
        )
        return [
            (LEAST_SHARE + share) * rate for share, rate in zip(shares.values(), rates, strict=True)
        ]

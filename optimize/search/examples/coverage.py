"""Which examples stand best for the train tasks.

The choice is greedy, so that each task has a near example. Pure.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from directives.examples import WorkedExample

TURN_BYTES = 40  # what a chat template adds to an example
COMPARED_CHARS = 2000
MOST_CLOSING, EXAMPLES_FOR_A_CLOSING_ONE = 3, 4


class Coverage:
    """Chooses and orders examples by how near they are to one another.

    Two are near if their prompts are, and their answers. `classes` gives each one's class, if any.
    """

    def __init__(
        self, examples: Sequence[WorkedExample], classes: Mapping[WorkedExample, str]
    ) -> None:
        self._at = {example: at for at, example in enumerate(examples)}
        self._classes = classes
        answers = [classes.get(example, example.assistant) for example in examples]
        asked = [
            " ".join([example.question.instructions, *example.question.turns])
            for example in examples
        ]
        self._nearness = (_nearness(asked) + _nearness(answers)) / 2

    def choose(
        self,
        among: Sequence[WorkedExample],
        count: int,
        room: float,
        held: Sequence[WorkedExample] = (),
    ) -> list[WorkedExample]:
        """Up to `count` more than `held`, in `room` bytes.

        A class with fewer examples goes first.
        """
        left = [example for example in among if example not in held]
        chosen: list[WorkedExample] = []
        # For each example, how near it is to the nearest that is held or chosen.
        nearest = self._nearness[[self._at[example] for example in held]].max(axis=0, initial=0)
        while len(chosen) < count:
            left = [example for example in left if size_of([example]) <= room]
            if not left:
                break
            have = Counter(self._classes.get(example) for example in (*held, *chosen))
            nearness = self._nearness[[self._at[example] for example in left]]
            gains = np.maximum(nearness - nearest, 0).sum(axis=1)
            # The root favours short examples, which cost less on every task, without shutting out
            # long ones.
            merits = [
                (-have[self._classes.get(example)], gain / size_of([example]) ** 0.5)
                for example, gain in zip(left, gains.tolist(), strict=True)
            ]
            best = left.pop(merits.index(max(merits)))
            chosen.append(best)
            nearest = np.maximum(nearest, self._nearness[self._at[best]])
            room -= size_of([best])
        return chosen

    def mixed(self, examples: Sequence[WorkedExample], rng: random.Random) -> list[WorkedExample]:
        """Shuffle with each class spread evenly: a model leans toward the answers it saw last."""
        groups: defaultdict[str | None, list[WorkedExample]] = defaultdict(list)
        for example in rng.sample(examples, len(examples)):
            groups[self._classes.get(example)].append(example)
        places = {
            example: (at + rng.random()) / len(group)
            for group in groups.values()
            for at, example in enumerate(group)
        }
        return sorted(places, key=places.__getitem__)

    def typical_last(self, examples: Sequence[WorkedExample]) -> list[WorkedExample]:
        """Move the most typical examples to the end, unless the answers are classes.

        A small model copies from an odd last example.
        """
        if self._classes:
            return list(examples)
        count = min(MOST_CLOSING, len(examples) // EXAMPLES_FOR_A_CLOSING_ONE)
        closing = self.choose(examples, count, math.inf)
        return [*(example for example in examples if example not in closing), *reversed(closing)]


def size_of(examples: Sequence[WorkedExample]) -> int:
    return sum(
        TURN_BYTES + sum(len(turn["content"].encode()) for turn in example.turns())
        for example in examples
    )


def _nearness(texts: Sequence[str]) -> NDArray[np.float64]:
    """The similarity of each two texts, by pieces of words, which suit any language or JSON."""
    # Imported late, because it takes a second.
    from sklearn.feature_extraction.text import TfidfVectorizer

    ends = [text[-COMPARED_CHARS:] for text in texts]
    vectors = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True
    ).fit_transform(ends)
    return np.asarray((vectors @ vectors.T).toarray())

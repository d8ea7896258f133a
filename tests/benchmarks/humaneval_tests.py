"""Runs HumanEval's reference solutions, and empty bodies, through the check and the judge
of data=humaneval.

Usage: python tests/benchmarks/humaneval_tests.py HumanEval.jsonl.gz
The file is in the repository openai/human-eval. Exits 1 if the judge fails a reference or passes an
empty body.
"""

import argparse
import asyncio
import time

from evaluators.measure.judging.judges import build_judge
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.checks import build_check
from evaluators.scoring.sandbox.python_tests import examples_of
from evaluators.tasks.dataset import load_examples
from optimize.cli.overrides import compose_config
from optimize.job.config import Config, validate

FORMS = {
    "reference, as a body": (True, lambda stub, body: body),
    "reference, as a fenced function": (
        True,
        lambda stub, body: f"Here it is:\n```python\n{stub}{body}```",
    ),
    "empty body": (False, lambda stub, body: f"{stub}    pass\n"),
}


async def measure(config: Config) -> int:
    examples, _ = load_examples(config.data)
    judge, check = build_judge(config.judge, examples), build_check(config.check, examples)
    mistakes = 0
    for name, (is_right, write) in FORMS.items():
        started = time.monotonic()
        replies = [
            (example, Attempt(write(example.task.prompt, example.key.fields["canonical_solution"])))
            for example in examples
        ]
        scores = await asyncio.gather(
            *(judge(example.task, reply, example.key, "study") for example, reply in replies)
        )
        for graded, score in zip(examples, scores, strict=True):
            if bool(score.value) != is_right:
                mistakes += 1
                print(f"  {graded.task.id}: {score.value:g} {score.feedback}")
        passed = sum(score.value for score in scores)
        print(
            f"judge, {name}: {passed:.0f} of {len(examples)} pass "
            f"({time.monotonic() - started:.0f} s)"
        )

    shown = [example for example in examples if examples_of(example.task).examples]
    for name in ("reference, as a body", "empty body"):
        is_right, write = FORMS[name]
        replies = [
            (example, Attempt(write(example.task.prompt, example.key.fields["canonical_solution"])))
            for example in shown
        ]
        scores = await asyncio.gather(*(check(example.task, reply) for example, reply in replies))
        for graded, score in zip(shown, scores, strict=True):
            if (score.value == 1) != is_right:
                print(f"  {graded.task.id}: {' '.join(score.feedback.split())}")
        print(
            f"check, {name}: {sum(score.value == 1 for score in scores)} of the "
            f"{len(shown)} with examples pass"
        )
    return 1 if mistakes else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path")
    settings = compose_config(["data=humaneval"])
    settings["data"]["path"] = parser.parse_args().path
    return asyncio.run(measure(validate(Config, settings)))


if __name__ == "__main__":
    raise SystemExit(main())

"""One attempt with a tool, as production would make it."""

import evaluators
from directives import Directive


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def call(arguments='{"a": 2, "b": 3}', id="c1", **more):
    return {
        "id": id,
        "type": "function",
        "function": {"name": "add", "arguments": arguments},
        **more,
    }


def play(model, prompt="What is 2 + 3?", tools=(add,)):
    directive = Directive("sums", {"system": "Be exact."})
    return evaluators.run(
        directive, prompt, model={"name": "m", **model}, worker={"tools": list(tools)}
    ).kept.attempt

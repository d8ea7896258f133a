"""What to do after a verdict."""

from dataclasses import dataclass
from pathlib import Path

from directives.directive import Directive
from directives.store import Store
from optimize.state.events import PASSED, Decision, Look
from optimize.views.labels import how_to_label, label_command
from optimize.views.usage import lines_to_use


@dataclass(frozen=True)
class NextStep:
    """`code` holds lines to paste. `change_of_model` is empty unless the model must change too."""

    advice: str
    code: tuple[str, ...] = ()
    change_of_model: str = ""

    @property
    def prose(self) -> str:
        return f"{self.change_of_model} {self.advice}".strip()

    def __str__(self) -> str:
        return "\n".join([self.prose, *(f"    {line}" for line in self.code)])


def labelling_step(out: Path) -> NextStep:
    return NextStep(how_to_label(out), (label_command(out),))


def next_step_of(
    decision: Decision,
    best: Directive,
    out: Path | None,
    *,
    look: Look | None,
    model: str,
    model_in_use: str,
) -> NextStep:
    """`out` is the folder that holds the look, if that is known."""
    if decision.verdict == "awaiting_labels" and out:
        return labelling_step(out)
    change = ""
    if decision.verdict in PASSED and model != model_in_use:
        change = f"It was proven on {model}. Call that model in place of {model_in_use}."
    if decision.follow_up == "use" and look:
        advice = "Nothing in use has changed. When you are ready, put it in use:"
        return NextStep(advice, (f"beatblind promoted use {best.name} {look.id}",), change)
    if decision.verdict != "promoted":
        return NextStep(decision.next_step, change_of_model=change)
    # A report may be written again far from the store, which then holds no version of this name.
    store = Store()
    current = store.current(best.name) if store.versions(best.name) else best.version
    if current == best.version:
        return NextStep("Commit the promoted folder, and use it:", (*lines_to_use(best),), change)
    advice = (
        f"It is v{best.version}, but {f'v{current}' if current else 'the base prompt'} is in use "
        f"now. To return to it: beatblind promoted rollback {best.name} {best.version}. "
        "To load it meanwhile:"
    )
    return NextStep(advice, (*lines_to_use(best, pinned=True),), change)

"""Whether a grader tells shallow answers from deep ones, and where a check and a judge differ."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass

from directives.directive import Directive
from directives.errors import BeatblindError, InputError
from evaluators.measure.engine import Engine
from evaluators.measure.judging.checklist import checklist_of
from evaluators.measure.judging.judges import JudgeConfig, build_judge
from evaluators.measure.rollout import Rollout, kept
from evaluators.models.cache import ReplyCache
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Meter
from evaluators.models.model import Model, connect
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.checks import build_check
from evaluators.scoring.graders import scorers_with_models
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example
from evaluators.workers.playback import Playback
from optimize.commands.calibrate.inputs import CalibrateConfig, Calibration, References
from optimize.job.runtime import CACHE_FILE, HOME
from optimize.state.journal import Journal, open_journal
from optimize.state.record import Record

PURPOSE = "calibrate"


@dataclass(frozen=True)
class Graded:
    """A reference answer. `ok` says that it is on its own side of its bar."""

    score: float
    ok: bool
    feedback: str
    check: float | None


@dataclass(frozen=True)
class TaskResult:
    """`leaks` names the checklist's facts that the shallow answer states."""

    id: str
    place: str
    shallow: Graded
    deep: Graded
    leaks: list[str]

    @property
    def ok(self) -> bool:
        return self.shallow.ok and self.deep.ok


@dataclass(frozen=True)
class CheckErrors:
    """Where a check and a judge disagree.

    Of the answers that the judge fails, the check passes some; of those that it passes, the check
    fails some.
    """

    judge_fails: int
    false_passes: int
    judge_passes: int
    false_fails: int
    lost: int


@dataclass(frozen=True)
class Calibrated:
    """The result of a calibration.

    `check` is by what was graded: `references` and `run`. `record` holds what a judge that is a
    model spent.
    """

    tasks: list[TaskResult]
    check: dict[str, CheckErrors]
    record: Record

    @property
    def passed(self) -> bool:
        return all(task.ok for task in self.tasks)


async def calibrate(calibration: Calibration, follow: Callable[[Journal], None]) -> Calibrated:
    """Grade the reference answers. `follow` is given the journal of a judge that is a model."""
    config = calibration.config
    references = calibration.references
    has_paid_scorers = any(
        scorers_with_models(getattr(config, role), role) for role in ("check", "judge")
    )
    async with AsyncExitStack() as stack:
        gateway, model, record = None, None, Record()
        if config.judge.needs_model or has_paid_scorers:
            gateway, record = _open_gateway(calibration, stack, follow)
            if config.judge.needs_model:
                backend = connect(config.judge_model, HOME / "models")
                stack.push_async_callback(backend.close)
                model = Model("judge", config.judge_model, backend, gateway)
            stack.push_async_callback(gateway.finish)
        check = build_check(config.check, calibration.examples, gateway)
        judge = build_judge(config.judge, calibration.examples, model, gateway)
        engine = Engine(judge, config.concurrency)

        async def grade(answers: Sequence[tuple[Example, Attempt]]) -> list[Rollout]:
            arm = Arm(Directive(PURPOSE, {}), Playback([attempt for _, attempt in answers]), check)
            trials = [(example, at) for at, (example, _) in enumerate(answers)]
            return (await engine.evaluate_trials([arm], trials, PURPOSE))[0]

        shallow = await grade([(reference.example, reference.shallow) for reference in references])
        deep = await grade([(reference.example, reference.deep) for reference in references])
        tasks = [
            _task_result(config, *parts) for parts in zip(references, shallow, deep, strict=True)
        ]
        graded = {"references": [*shallow, *deep], "run": await grade(calibration.attempts)}
    checked = {
        name: rollouts
        for name, rollouts in graded.items()
        if any(rollout.chosen.check for rollout in kept(rollouts))
    }
    errors = {
        name: _check_errors(rollouts, config.calibrate.deep_above)
        for name, rollouts in checked.items()
    }
    return Calibrated(tasks, errors if engine.judge else {}, record)


def _open_gateway(
    calibration: Calibration, stack: AsyncExitStack, follow: Callable[[Journal], None]
) -> tuple[Gateway, Record]:
    """Open a gateway for the graders' calls.

    The journal holds the calls alone, so that a budget caps them across resumes while the grader is
    edited.
    """
    config = calibration.config
    journal = stack.enter_context(open_journal(calibration.out))
    if journal.record.started:
        raise InputError(
            f"out: {calibration.out} holds another run, whose spend this would add to. Choose "
            "another."
        )
    follow(journal)
    cache = stack.enter_context(closing(ReplyCache(CACHE_FILE)))
    gateway = Gateway(
        Meter(config.budget, journal.record.accounts, journal.emit), cache, config.concurrency
    )
    return gateway, journal.record


def _task_result(
    config: CalibrateConfig, references: References, shallow: Rollout, deep: Rollout
) -> TaskResult:
    example = references.example
    bars = config.calibrate
    judge = config.judge
    if lost := shallow.lost or deep.lost:
        raise BeatblindError(
            f"{example.place}: a reference answer got no grade: {lost.rstrip('.')}. Every task "
            "needs both. Run the same command again, or name another judge.model."
        )
    leaks = (
        checklist_of(example).found(references.shallow.output) if judge.kind == "checklist" else []
    )
    return TaskResult(
        id=example.task.id,
        place=example.place,
        shallow=_graded(shallow, judge, ok=shallow.score < bars.shallow_below),
        deep=_graded(deep, judge, ok=deep.score > bars.deep_above),
        leaks=[fact.name for fact in leaks],
    )


def _graded(rollout: Rollout, judge: JudgeConfig, *, ok: bool) -> Graded:
    shot = rollout.chosen
    feedback = shot.feedback if judge.kind == "none" else rollout.grade.feedback
    return Graded(rollout.score, ok, feedback, shot.check.value if shot.check else None)


def _check_errors(rollouts: Sequence[Rollout], bar: float) -> CheckErrors:
    """A check passes at 1, where a run stops. The judge passes what would do as a deep answer."""
    passes = [(rollout.score > bar, rollout.chosen.score == 1) for rollout in kept(rollouts)]
    good = sum(by_judge for by_judge, _ in passes)
    lost = len(rollouts) - len(passes)
    return CheckErrors(
        judge_fails=len(passes) - good,
        false_passes=passes.count((False, True)),
        judge_passes=good,
        false_fails=passes.count((True, False)),
        lost=lost,
    )

"""Reads a run's journal as a corpus.

A journal holds no task or key, so those are read again from the run's data.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from directives.directive import Directive
from directives.errors import InputError
from evaluators.measure.pool import draws_by_trial, full_depth_of
from evaluators.measure.rollout import Rollout, Trial, kept
from evaluators.models.backend import Reply, Request
from evaluators.models.usage import NO_USAGE
from evaluators.strategies.arm import RETRY_TEMPERATURE, Arm
from evaluators.strategies.selectors import Shot
from evaluators.tasks.config import DataConfig
from evaluators.tasks.keyless import with_keys
from optimize.commands.bench.arms import ARM_PREFIX
from optimize.commands.bench.measure import was_steered
from optimize.commands.replay.corpus import POOL, Corpus, Drawn, Entry, Recorded
from optimize.job.config import Config, validate
from optimize.job.experiment import Experiment
from optimize.job.prepare import prepare
from optimize.job.runtime import open_runtime
from optimize.search.config import PURPOSE
from optimize.state.journal import Journal, read_record
from optimize.state.record import Record
from optimize.views.pairings import look_pairing

# They name files that may have changed since the run, and the journal has the texts themselves.
_NO_TEXTS: dict[str, Any] = {
    "base": None,
    "seeds": None,
    "texts": {},
    "current": None,
    "directive": {},
}


class _Offline:
    """In place of an endpoint, so that no key is needed."""

    async def send(self, request: Request) -> Reply:
        raise AssertionError("reading a journal calls no model")

    async def close(self) -> None:
        pass


async def corpus_of_run(out: Path, data: Mapping[str, Any], *, test: bool) -> Corpus:
    """The attempts at the train and held-out tasks, or else those at the `test` tasks.

    `data` overrides the run's.
    """
    record = read_record(out)
    if record.started is None or not record.rollouts:
        raise InputError(f"{out} holds no attempts yet. Let the run go on first.")
    if record.started.identity["job"] == "audit" or (
        test and record.look and record.look.margin is not None
    ):
        raise InputError(
            f"{out}: an audit, or a test of a cheaper text, has no pool of attempts to replay. "
            "Use a bench."
        )
    splits = record.started.splits
    wanted = set(splits["test"] if test else [*splits["train"], *splits["heldout"]])
    rollouts = [rollout for rollout in record.rollouts.values() if rollout.task in wanted]
    # Of several looks or benches in one journal, the last.
    last = record.look.purpose if test and record.look else rollouts and rollouts[-1].purpose
    is_search = not test and record.started.identity["job"] != "bench"
    rollouts = [
        rollout for rollout in rollouts if rollout.purpose == (PURPOSE if is_search else last)
    ]
    if not rollouts:
        if test:
            raise InputError(f"{out} holds no attempts at its test tasks. Remove corpus.test.")
        raise InputError(
            f"{out} holds no attempts at its train or held-out tasks. "
            "Add corpus.test=true to use its attempts at the test tasks."
        )
    experiment = _read_again(out, record, data)
    examples = {row.task.id: row for row in with_keys(experiment.examples, record.taught)}
    is_keyless = any(not examples[rollout.task].key.answer for rollout in rollouts)
    if is_keyless and experiment.config.judge.needs_answer:
        raise InputError(
            f"{out}: these tasks have no keys, so their attempts have no scores to replay. "
            "Use a run or a bench whose tasks have them."
        )
    async with open_runtime(
        experiment, Journal(), None, lambda config, folder: _Offline()
    ) as runtime:
        base = runtime.arm(record.started.base)
    # A search's controls are on held-out tasks alone. On train tasks the base is only a candidate.
    pooled = wanted if test or record.started.identity["job"] == "bench" else set(splits["heldout"])
    draws, exchangeable = _pool(
        [rollout for rollout in rollouts if rollout.task in pooled],
        base,
        experiment.config.gate.max_attempts,
    )
    if test and (pairing := look_pairing(record)) and pairing.pool.retry_owners:
        draws = {trial: pairing.pool.row(trial) for trial in draws if pairing.pool.holds(trial)}
    arms = _arms(record)
    places = {arm: at for at, arm in enumerate(arms)}
    arm_rollouts = sorted(
        (rollout for rollout in kept(rollouts) if rollout.arm in arms),
        key=lambda rollout: places[rollout.arm],
    )
    entries = [*_pool_entries(draws, base, exchangeable=exchangeable)]
    entries += [
        _entry(rollout, label, directive, base)
        for rollout in arm_rollouts
        for label, directive in arms[rollout.arm]
    ]
    if not entries:
        raise InputError(
            f"{out} holds no attempt that can be used: all were lost. Run its command again first."
        )
    used = {
        id(rollout)
        for rollout in (*arm_rollouts, *(draw for row in draws.values() for draw in row))
    }
    notes = []
    if left := len(rollouts) - len(used):
        notes.append(
            f"{left:,} rollouts are left out: lost ones, and those of an incumbent or a discarded "
            "proposal."
        )
    if record.started.identity["job"] != "bench" and not test:
        notes.append(
            "The search chose its candidates on these tasks, so their scores here are biased "
            "upward."
        )
    tasks = {entry.id for entry in entries}
    if labelled := sum(examples[task].key.is_model_labelled for task in tasks):
        notes.append(f"The keys of {labelled:,} of these tasks are model-labelled.")
    return Corpus(
        {task: row for task, row in examples.items() if task in tasks}, entries, notes=notes
    )


def _read_again(out: Path, record: Record, data: Mapping[str, Any]) -> Experiment:
    assert record.started and record.opened
    given = {
        key: value for key, value in record.opened.config.items() if key in Config.model_fields
    }
    defaults = DataConfig().model_dump(mode="json")
    given["data"] = {
        key: value for key, value in given["data"].items() if value != defaults.get(key)
    } | dict(data)
    if "split" not in given["data"]:
        given["data"]["split"] = defaults["split"]  # the demo has another default
    for grader in ("check", "judge"):
        # No function is called here, and one from a notebook could not be found again.
        if given[grader].get("function"):
            given[grader] = {**given[grader], "function": lambda *_: 0}
    try:
        experiment = prepare(
            validate(Config, {**given, **_NO_TEXTS, "surface": "system", "strategy": "sample"})
        )
    except InputError as error:
        raise InputError(
            f"{out}: its tasks or its worker cannot be loaded again. {error} "
            "Go to the folder that it ran in, or add data.path=<file>."
        ) from error
    if experiment.digests != record.started.digests:
        raise InputError(
            f"{out}: its data has changed since it ran. Name the file as it was then, in data.path."
        )
    # The pool's attempts are known by an id that covers the worker's code.
    if record.started.identity.get("worker") not in (None, experiment.config.worker.identity()):
        raise InputError(
            f"{out}: the code of its worker has changed since it ran. Restore that, then export "
            "the run."
        )
    return experiment


def _arms(record: Record) -> dict[str, list[tuple[str, Directive]]]:
    """The labels and directives of each arm id. Two candidates that behave alike share one."""
    assert record.started
    arms: dict[str, list[tuple[str, Directive]]] = {}
    for label, proposed in (record.candidates | record.pending).items():
        settings = record.started.identity.get(f"{ARM_PREFIX}{label}", {})
        directive = replace(proposed.directive(record.started.template), **settings)
        arms.setdefault(proposed.arm, []).append((label, directive))
    return arms


def _pool(
    rollouts: Sequence[Rollout], base: Arm, max_attempts: int
) -> tuple[dict[Trial, list[Rollout]], bool]:
    """Each trial's draws in order, and whether they are exchangeable.

    Tagged retries replace those that repeated.
    """
    by_arm: dict[str, list[Rollout]] = {}
    for rollout in rollouts:
        by_arm.setdefault(rollout.arm, []).append(rollout)
    ids = [
        [base.retry(index, tagged=tag).id for tag in (True, False)]
        for index in range(1, max_attempts)
    ]
    retries = (by_arm.get(tagged) or by_arm.get(plain, []) for tagged, plain in ids)
    draws = draws_by_trial([by_arm.get(base.id, []), *retries])
    exchangeable = base.temperature(0) >= RETRY_TEMPERATURE and not any(
        tagged in by_arm for tagged, _ in ids
    )
    whole = {
        trial: attempts
        for trial, attempts in draws.items()
        if not any(draw.lost for draw in attempts)
    }
    return whole, exchangeable


def _pool_entries(
    draws: Mapping[Trial, Sequence[Rollout]], base: Arm, *, exchangeable: bool
) -> Iterator[Entry]:
    depth = max(map(len, draws.values()), default=0)
    full_depth = full_depth_of(draws.values())
    for (task, repeat), attempts in draws.items():
        yield Entry(
            id=task,
            arm=POOL,
            repeat=repeat,
            drawn="cut" if full_depth < depth else "independent",
            uncut=full_depth,
            exchangeable=exchangeable,
            keeps_best=base.worker.keeps_best,
            attempts=tuple(_recorded(draw.chosen, draw.score, late=draw.late) for draw in attempts),
        )


def _entry(rollout: Rollout, label: str, directive: Directive, base: Arm) -> Entry:
    work = rollout.work
    drawn: Drawn
    if directive.strategy != "sample":
        drawn = "steered"
    elif directive.selector == "check" and directive.k > 1:
        drawn = "cut"
    else:
        drawn = "independent"
    return Entry(
        id=rollout.task,
        arm=label,
        repeat=rollout.repeat,
        strategy=directive.strategy,
        k=directive.k,
        selector=directive.selector,
        drawn=drawn,
        keeps_best=base.worker.keeps_best,
        steered=was_steered(rollout, directive, base.directive),
        chosen=work.chosen,
        # The judge saw the chosen attempt alone.
        attempts=tuple(
            _recorded(shot, rollout.score if at == work.chosen else None)
            for at, shot in enumerate(work.shots)
        ),
        critiques=tuple(critique.usage for critique in work.critiques),
    )


def _recorded(shot: Shot, grade: float | None, *, late: bool = False) -> Recorded:
    attempt = shot.attempt
    messages = tuple(map(dict, attempt.messages))
    is_output_alone = messages == ({"role": "assistant", "content": attempt.output},)
    return Recorded(
        output=attempt.output,
        status=attempt.status,
        check=shot.check.value if shot.check else None,
        grade=grade,
        vote=shot.answer,
        steered=shot.steered,
        usage=attempt.usage,
        check_usage=shot.check.usage if shot.check else NO_USAGE,
        seconds=attempt.seconds,
        messages=None if is_output_alone else messages,
        tool_calls=attempt.tool_calls,
        state=attempt.state,
        late=late,
    )

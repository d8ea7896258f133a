"""Scoring recorded attempts again, under another selector, check or judge. No model is called."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from directives.directive import Directive, Selector
from directives.errors import InputError, did_you_mean
from evaluators.measure.engine import Engine
from evaluators.measure.judging.judges import JudgeConfig, build_judge, infer_labels
from evaluators.measure.rollout import Rollout
from evaluators.models.backend import Reply
from evaluators.scoring.attempt import Attempt, Score
from evaluators.scoring.checks import CheckConfig, build_check
from evaluators.settings import Settings
from evaluators.strategies.arm import Arm
from evaluators.strategies.run import Work
from evaluators.strategies.selectors import Shot
from evaluators.tasks.config import DataConfig
from evaluators.workers.playback import Playback
from optimize.cli.overrides import validate_section
from optimize.commands.bench.scoreboard import Contender, Scoreboard, build_scoreboard
from optimize.commands.replay.corpus import POOL, Corpus, Entry, Recorded, read_corpus
from optimize.commands.replay.from_run import corpus_of_run
from optimize.commands.replay.from_table import Fields, read_foreign
from optimize.commands.replay.pool import Usable, require_unsteered, usable_pool

PURPOSE = "replay"


class CorpusSettings(Fields):
    path: Path  # a run's `out`, a corpus exported from one, or any table whose fields are named
    pool: str = POOL  # the arm to select from
    test: bool = False  # of a run: its test tasks, and not the train and held-out ones
    keys: bool = True  # whether an export holds the answer keys


class ReplayConfig(Settings):
    corpus: CorpusSettings
    data: dict[str, Any] = Field(default_factory=dict)
    check: CheckConfig | None = None  # default: the recorded scores
    judge: JudgeConfig | None = None  # default: the recorded grades
    selector: Selector | None = None  # default: each that the corpus allows
    normalizer: Literal["text", "numeric", "choice", "json", "label", "math"] | None = None
    k: PositiveInt | None = None  # default: as many as the corpus allows
    name: str = ""  # a data preset sets it
    concurrency: int = Field(8, ge=1, le=1024)  # of checks and judges
    export: Path | None = None
    out: Path | None = None
    dry_run: bool = False


async def load_corpus(config: ReplayConfig) -> Corpus:
    settings = config.corpus
    is_run = settings.path.is_dir()
    if settings.output and not is_run:
        if config.data.keys() & {"path", "test", "split"}:
            raise InputError(
                "data: the tasks are those of the corpus, unsplit. Keep only the keys that name "
                "fields."
            )
        data = validate_section(DataConfig, "data", {**config.data, "path": settings.path})
        corpus = read_foreign(
            settings.path, settings, data, config.judge or JudgeConfig(kind="none")
        )
    else:
        if is_run:
            corpus = await corpus_of_run(settings.path, config.data, test=settings.test)
        else:
            corpus = read_corpus(settings.path)
        idle = [f"corpus.{key}" for key in Fields.model_fields if key in settings.model_fields_set]
        if not is_run:
            idle += [f"data.{key}" for key in config.data]
        if idle:
            raise InputError(
                f"{idle[0]}: it is for a corpus made elsewhere, which {settings.path} is not. "
                "Remove it."
            )
    if settings.test and not is_run:
        raise InputError(
            "corpus.test: it picks a split of a run, and a file is replayed whole. Remove it."
        )
    return corpus


async def replay(corpus: Corpus, config: ReplayConfig) -> Scoreboard:
    """Score the corpus again.

    Only the pool is selected from again. Every other arm keeps the attempt that it chose, and is
    only graded.
    """
    arms = corpus.arms
    name = config.corpus.pool
    if name not in arms:
        raise InputError(
            f'corpus.pool: there is no arm "{name}".{did_you_mean(name, arms)} Use one of: '
            f"{', '.join(arms)}."
        )
    entries = arms.pop(name)
    require_unsteered(entries)
    graded = iter(
        await _grade(
            corpus, config, [(entry, attempt) for entry in entries for attempt in entry.attempts]
        )
    )
    usable = usable_pool(
        entries,
        {(entry.id, entry.repeat): [next(graded) for _ in entry.attempts] for entry in entries},
    )
    k, selectors, notes = _rows_allowed(usable, config)
    others = arms if name == POOL else {}
    contenders = [
        await _contender(corpus, config, label, arm_entries)
        for label, arm_entries in others.items()
    ]
    if contenders and (config.selector or config.check or config.normalizer):
        notes.append(
            "Only the pool is selected from again. Each other arm keeps the attempt that it "
            "chose in its run."
        )
    if usable.left_out:
        notes.append(
            f"{usable.left_out:,} tasks have fewer than {usable.pool.full_depth} attempts, and are "
            "left out."
        )
    labelled = {f"{selector}@{k}": selector for selector in selectors}
    return build_scoreboard(usable.pool, k, labelled, contenders, [*corpus.notes, *notes])


def _rows_allowed(usable: Usable, config: ReplayConfig) -> tuple[int, list[Selector], list[str]]:
    """k, the selectors to show, and notes. What was asked for and would be biased is refused."""
    pool = usable.pool
    asked = config.selector
    checked = any(draw.chosen.check for draws in pool.draws.values() for draw in draws)
    if asked in ("check", "check_vote") and not checked:
        raise InputError(
            f"selector={asked} needs check scores, and the corpus has none. Add check= or "
            "corpus.check=."
        )
    wanted: list[Selector]
    if asked:
        wanted = [asked]
    elif checked:
        wanted = ["check", "check_vote", "vote"]
    else:
        wanted = ["vote"]
    by_check = asked == "check" or (not asked and pool.full_depth == 1)
    k = config.k or max(
        pool.depth if by_check else pool.full_depth, 2 if asked or usable.limit else 1
    )
    allowed = [selector for selector in wanted if k <= pool.deepest(selector)]
    if pool.full_depth == 1:
        whole = "first attempt of each task is"
    else:
        whole = f"first {pool.full_depth} attempts of each task are"
    bias = f"{usable.limit}. Only the {whole} free of that bias"
    if not allowed and (not usable.limit or (asked == "check" and pool.depth > pool.full_depth)):
        raise InputError(
            f"k: the pool has {pool.depth} of the {k} attempts needed for each task. Use "
            f"k={pool.depth}."
        )
    if not allowed:
        by_check_alone = (
            f", or selector=check with k up to {pool.depth}" if pool.depth > pool.full_depth else ""
        )
        raise InputError(
            f"{wanted[0]}@{k} cannot be had from this pool: {bias}. Use "
            f"k={pool.full_depth}{by_check_alone}, or draw the attempts with no early stop, as "
            "beatblind bench does."
        )
    notes = []
    if usable.limit:
        missing = f", so there is no vote or oracle at k={k}" if k > pool.full_depth else ""
        notes.append(f"Part of the pool cannot be voted on or reordered: {bias}{missing}.")
    return k, allowed if k > 1 else [], notes


async def _contender(
    corpus: Corpus, config: ReplayConfig, label: str, entries: Sequence[Entry]
) -> Contender:
    graded = await _grade(
        corpus, config, [(entry, entry.attempts[entry.chosen]) for entry in entries]
    )
    rollouts = [
        replace(
            rollout,
            work=Work(
                tuple(map(_shot, entry.attempts)),
                entry.chosen,
                tuple(Reply("", usage) for usage in entry.critiques),
            ),
        )
        for entry, rollout in zip(entries, graded, strict=True)
    ]
    directive = Directive(PURPOSE, {}, k=entries[0].k, selector=entries[0].selector)
    return Contender(
        label,
        directive,
        rollouts,
        frozenset((entry.id, entry.repeat) for entry in entries if entry.steered),
    )


async def _grade(
    corpus: Corpus, config: ReplayConfig, attempts: Sequence[tuple[Entry, Recorded]]
) -> list[Rollout]:
    """Each attempt as a rollout of its own.

    What the config does not ask for anew stays as it was recorded.
    """
    _require_grades(corpus, config, attempts)
    examples = list(corpus.examples.values())
    judge = config.judge or JudgeConfig(kind="none")
    normalizer = config.normalizer or judge.normalizer
    directive = Directive(PURPOSE, {}, normalizer=normalizer, labels=infer_labels(judge, examples))
    check = build_check(config.check, examples) if config.check else None
    arm = Arm(directive, Playback([_shot(recorded).attempt for _, recorded in attempts]), check)
    trials = [(corpus.examples[entry.id], at) for at, (entry, _) in enumerate(attempts)]
    (made,) = await Engine(build_judge(judge, examples), config.concurrency).evaluate_trials(
        [arm], trials, PURPOSE
    )
    keeps_votes = (
        corpus.normalized and not config.normalizer and not (config.judge and judge.needs_answer)
    )
    rollouts = []
    for (entry, recorded), rollout in zip(attempts, made, strict=True):
        old, new = _shot(recorded), rollout.chosen
        shot = replace(old, check=new.check if config.check else old.check)
        if not keeps_votes:
            shot = replace(shot, answer=new.answer)
        if config.judge is None:
            grade = Score(recorded.grade or 0.0)
        elif judge.kind == "none":
            grade = Score(shot.score)
        else:
            grade = rollout.grade
        rollouts.append(
            replace(
                rollout,
                arm=entry.arm,
                repeat=entry.repeat,
                work=Work((shot,), 0),
                grade=grade,
                late=recorded.late,
            )
        )
    return rollouts


def _require_grades(
    corpus: Corpus, config: ReplayConfig, attempts: Sequence[tuple[Entry, Recorded]]
) -> None:
    judge = config.judge
    if config.normalizer == "label" and not (judge and judge.kind == "label"):
        raise InputError(
            "normalizer: normalizer=label takes its classes from judge=label. Use that judge."
        )
    if judge is None:
        if bare := next(
            (
                entry
                for entry, attempt in attempts
                if attempt.grade is None and attempt.status == "ok"
            ),
            None,
        ):
            raise InputError(
                f"{corpus.examples[bare.id].place}: an attempt has no recorded grade. Add a "
                "judge, as in judge=numeric, or name the field with the grades in corpus.grade."
            )
    elif judge.class_metric:
        raise InputError(
            f"judge.metric={judge.metric}: a replay compares mean scores. Remove judge.metric."
        )
    elif judge.needs_model:
        raise InputError(
            f"judge={judge.kind} calls a model, and a replay calls none. Choose another judge."
        )
    elif judge.kind == "none":
        has_check = (
            config.check.kind != "none"
            if config.check
            else any(attempt.check is not None for _, attempt in attempts)
        )
        if not has_check:
            raise InputError(
                "judge: with judge=none and no check, nothing grades an answer. Set one of them."
            )
    elif not corpus.has_keys:
        raise InputError(
            f"judge: {config.corpus.path} was exported without its keys. Remove judge= to use the "
            "recorded grades, or replay the run's own folder."
        )


def _shot(recorded: Recorded) -> Shot:
    reply = ({"role": "assistant", "content": recorded.output},)
    attempt = Attempt(
        output=recorded.output,
        messages=reply if recorded.messages is None else recorded.messages,
        tool_calls=recorded.tool_calls,
        state=recorded.state,
        status=recorded.status,
        seconds=recorded.seconds,
        usage=recorded.usage,
    )
    check = None if recorded.check is None else Score(recorded.check, usage=recorded.check_usage)
    return Shot(attempt, check, recorded.vote, recorded.steered)

"""`beatblind replay`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from directives.errors import InputError
from directives.stored import write_json
from optimize.cli.overrides import compose_config
from optimize.commands.bench.view import FORMAT, scoreboard_figures, show_scoreboard
from optimize.commands.replay import rescore as job
from optimize.commands.replay.corpus import Corpus, write_corpus
from optimize.job.config import validate
from optimize.views.terminal.console import console, say

HELP = """\
beatblind replay: export a run's attempts, or re-score a corpus with no model call.

Usage: beatblind replay SOURCE [key=value ...]
SOURCE is a run's out folder, a corpus exported from one, or a table of attempts made elsewhere.

  selector= k=          default: each selector, at the highest k, that the attempts allow
  judge= check=         default: the recorded grades and scores; normalizer= sets how answers vote
  corpus.pool=ARM       select from another arm's attempts than the base's
  corpus.test=true      use a run's test tasks, which are otherwise left out
  out=FOLDER            also write the figures to FOLDER/replay.json
  export=FILE           write the attempts, with their prompts and answer keys, and score nothing
  corpus.keys=false     leave the answer keys out of an export

For a table made elsewhere, name its fields. Each is a column, a dotted path, or a list of those:
  data.prompt= data.answer= corpus.output=
  corpus.check= corpus.grade= corpus.tokens= corpus.steered= corpus.order=    if it has them
  corpus.drawn=independent|cut|steered                                        if you know

Examples:
  beatblind replay runs/router selector=vote k=3
  beatblind replay runs/router export=corpus.jsonl
  beatblind replay solutions.jsonl data.prompt=question data.answer=ground_truth \\
      'corpus.output=*.solution' judge=numeric"""
_SCORING = ("selector", "k", "check", "judge", "normalizer", "out")


def replay(arguments: Sequence[str]) -> int:
    config, to = _config(list(arguments)), console()
    corpus = asyncio.run(job.load_corpus(config))
    if config.export:
        _export(to, corpus, config, config.export)
        return 0
    board = asyncio.run(job.replay(corpus, config))
    grades = (
        f"graded by judge={config.judge.kind}" if config.judge else "with their recorded grades"
    )
    say(to, f"{config.corpus.path}: {corpus.attempts:,} attempts, {grades}. No model was called.")
    show_scoreboard(to, board)
    if config.out:
        write_json(config.out / "replay.json", scoreboard_figures(board), version=FORMAT)
        say(to, f"All figures: {config.out / 'replay.json'}")
    return 0


def _config(arguments: list[str]) -> job.ReplayConfig:
    named = arguments and ("=" not in arguments[0] or Path(arguments[0]).exists())
    source = {"path": arguments.pop(0)} if named else {}
    given = compose_config(arguments)
    corpus = given.get("corpus", {})
    corpus = {**source, **corpus} if isinstance(corpus, dict) else {"path": corpus}
    if "path" not in corpus:
        raise InputError(
            "Name a run's out folder or a corpus, as in beatblind replay runs/router. See --help."
        )
    config = validate(job.ReplayConfig, {**given, "corpus": corpus})
    if config.export and (idle := [key for key in _SCORING if getattr(config, key)]):
        raise InputError(
            f"{idle[0]}: export= writes the attempts as they are. Replay the file afterwards."
        )
    if not config.export and not config.corpus.keys:
        raise InputError(
            "corpus.keys: it says what an export holds. Add export=<file>, or remove it."
        )
    return config


def _export(to: Console, corpus: Corpus, config: job.ReplayConfig, path: Path) -> None:
    settings = config.corpus
    if not settings.path.is_dir():
        raise InputError(
            f"export: {settings.path} is a corpus already. Name the out folder of a run."
        )
    write_corpus(path, corpus, keys=settings.keys)
    tasks = f"{len(corpus.examples):,} {'test' if settings.test else 'train and held-out'} tasks"
    say(to, f"Wrote {path}: {corpus.attempts:,} attempts of {len(corpus.arms):,} arms at {tasks}.")
    if settings.keys:
        say(
            to,
            "It holds their prompts and ANSWER KEYS, so that it can be judged again. corpus.keys=false omits keys.",
        )
    else:
        say(
            to,
            "It holds their prompts and no keys, though an attempt that was graded right gives its key away.",
        )
    if settings.test:
        say(
            to,
            "Whatever is chosen with these test tasks can no longer be proven on them.",
            "yellow",
        )
    for note in corpus.notes:
        say(to, f"Note: {note}", "yellow")

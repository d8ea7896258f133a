"""`beatblind replay`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.console import Console

from directives.errors import InputError
from evaluators.blocking import wait_for
from optimize.cli.overrides import compose_config
from optimize.cli.running import run_from_arguments
from optimize.commands.bench.view import FORMAT, scoreboard_figures, show_scoreboard
from optimize.commands.replay import rescore
from optimize.commands.replay.corpus import Corpus, write_corpus
from optimize.job.config import validate
from optimize.runner import Command, Ending, Figures, Output
from optimize.views.terminal.console import say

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
_HOLDS_KEYS = (
    "It holds their prompts and ANSWER KEYS, so that it can be judged again. "
    "corpus.keys=false omits keys."
)
_HOLDS_NO_KEYS = (
    "It holds their prompts and no keys, though an attempt that was graded right gives its key "
    "away."
)
_SPOILS_THE_TEST = "Whatever is chosen with these test tasks can no longer be proven on them."


@dataclass
class Rescoring(Command[Corpus, None]):
    config: rescore.ReplayConfig

    def plan(self, to: Console) -> Corpus:
        corpus, judge = wait_for(rescore.load_corpus(self.config)), self.config.judge
        grades = f"graded by judge={judge.kind}" if judge else "with their recorded grades"
        attempts = f"{self.config.corpus.path}: {corpus.attempts:,} attempts"
        say(to, f"{attempts}, {grades}. No model was called.")
        return corpus

    def run(self, plan: Corpus, output: Output) -> Ending[None]:
        board, out = wait_for(rescore.replay(plan, self.config)), self.config.out
        figures = Figures(out / "replay.json", scoreboard_figures(board), FORMAT) if out else None
        return Ending(None, figures=figures, show=lambda to: show_scoreboard(to, board))


@dataclass
class Export(Command[Corpus, None]):
    config: rescore.ReplayConfig
    path: Path

    def plan(self, to: Console) -> Corpus:
        corpus, settings = wait_for(rescore.load_corpus(self.config)), self.config.corpus
        if not settings.path.is_dir():
            raise InputError(
                f"export: {settings.path} is a corpus already. Name the out folder of a run."
            )
        tasks = (
            f"{len(corpus.examples):,} {'test' if settings.test else 'train and held-out'} tasks"
        )
        attempts = f"{corpus.attempts:,} attempts of {len(corpus.arms):,} arms"
        say(to, f"{settings.path}: {attempts} at {tasks}.")
        return corpus

    def run(self, plan: Corpus, output: Output) -> Ending[None]:
        write_corpus(self.path, plan, keys=self.config.corpus.keys)
        return Ending(None, show=partial(self._show, plan))

    def _show(self, corpus: Corpus, to: Console) -> None:
        say(to, f"Wrote {self.path}.")
        say(to, _HOLDS_KEYS if self.config.corpus.keys else _HOLDS_NO_KEYS)
        if self.config.corpus.test:
            say(to, _SPOILS_THE_TEST, "yellow")
        for note in corpus.notes:
            say(to, f"Note: {note}", "yellow")


def replay(arguments: Sequence[str]) -> int:
    return run_from_arguments(_prepare, arguments)


def _prepare(arguments: list[str]) -> Rescoring | Export:
    config = _config(arguments)
    return Export(config, config.export) if config.export else Rescoring(config)


def _config(arguments: list[str]) -> rescore.ReplayConfig:
    named = arguments and ("=" not in arguments[0] or Path(arguments[0]).exists())
    source = {"path": arguments.pop(0)} if named else {}
    given = compose_config(arguments)
    corpus = given.get("corpus", {})
    corpus = {**source, **corpus} if isinstance(corpus, dict) else {"path": corpus}
    if "path" not in corpus:
        raise InputError(
            "Name a run's out folder or a corpus, as in beatblind replay runs/router. See --help."
        )
    config = validate(rescore.ReplayConfig, {**given, "corpus": corpus})
    if config.export and (idle := [key for key in _SCORING if getattr(config, key)]):
        raise InputError(
            f"{idle[0]}: export= writes the attempts as they are. Replay the file afterwards."
        )
    if not config.export and not config.corpus.keys:
        raise InputError(
            "corpus.keys: it says what an export holds. Add export=<file>, or remove it."
        )
    return config

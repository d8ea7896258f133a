"""An experiment wired to its models, meter, cache and journal."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from directives.directive import Directive
from directives.store import Store
from evaluators.measure.engine import Engine
from evaluators.measure.judging.judges import build_judge
from evaluators.models.backend import Backend
from evaluators.models.cache import ReplyCache
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Meter
from evaluators.models.model import Model, connect
from evaluators.scoring.checks import build_check
from evaluators.strategies.arm import Arm
from evaluators.workers.build import build_worker
from evaluators.workers.worker import Worker
from optimize.gate.look import Gate
from optimize.job.experiment import Experiment
from optimize.job.opponents import Lineup
from optimize.job.prices import listing_in
from optimize.state.events import Admitted, Proposed
from optimize.state.journal import Journal
from optimize.state.ledger import Ledger

HOME = Path("mlruns")
CACHE_FILE = HOME / "replies.db"

Connect = Callable[[ModelConfig, Path], Backend]


@dataclass(frozen=True)
class Runtime:
    experiment: Experiment
    journal: Journal
    gateway: Gateway
    engine: Engine
    base: Arm
    models: dict[str, Model]  # by role
    gate: Gate
    lineup: Lineup

    @property
    def meter(self) -> Meter:
        return self.gateway.meter

    @property
    def priced(self) -> bool:
        worker = self.experiment.config.worker
        return all(
            [
                *(model.config.price for model in self.models.values()),
                *[worker.price] * worker.is_agent,
            ]
        )

    def arm(self, directive: Directive) -> Arm:
        return replace(self.base, directive=directive)

    def admit_given(self, name: str, arm: Arm, source: str) -> None:
        """Enter a text that no search proposed as a candidate, once."""
        if name not in self.journal.record.candidates:
            self.journal.emit(
                Proposed(name, (), arm.directive.texts, "seed", arm.id, source=source)
            )
            self.journal.emit(Admitted(name))


@asynccontextmanager
async def open_runtime(
    experiment: Experiment, journal: Journal, cache: ReplyCache | None, connect: Connect = connect
) -> AsyncIterator[Runtime]:
    """Opening it calls no model and writes nothing."""
    config = experiment.config
    meter = Meter(config.budget, journal.record.accounts, journal.emit)
    gateway = Gateway(meter, cache, config.concurrency, journal.note)
    ledger = Ledger(Store(), config.name)
    configs = {
        "worker" if key == "model" else key.removesuffix(".model"): model
        for key, model in experiment.models.items()
    }
    lineup = Lineup.of(experiment, ledger.store)
    configs |= lineup.models()
    if config.dry_run:  # it sends nothing, so it needs no key
        configs = {role: own.without_secrets() for role, own in configs.items()}
    models = {
        role: Model(
            role.split()[0],
            own,
            connect(own, HOME / "models"),
            gateway,
            listing_in(journal.record, own),
        )
        for role, own in configs.items()
    }
    async with AsyncExitStack() as closing:
        for model in models.values():
            closing.push_async_callback(model.backend.close)
        closing.push_async_callback(gateway.finish)

        def work(model: Model | None) -> Worker:
            worker = build_worker(config.worker, model, gateway)
            closing.push_async_callback(worker.close)
            return worker

        base = Arm(
            experiment.base,
            work(models.get("worker")),
            build_check(config.check, experiment.examples),
            models.get("analyst"),
        )
        judge = build_judge(config.judge, experiment.examples, models.get("judge"))
        # Twice the slots, so that rollouts busy with a check or a retry leave none idle.
        engine = Engine(judge, 2 * config.concurrency, journal.record.rollouts, journal.emit)
        test, question = experiment.splits.test, experiment.question
        opponents, protected = lineup.opponents(base, models, work), experiment.protected
        gate = Gate(
            config.gate,
            opponents,
            experiment.current,
            test,
            question,
            ledger,
            engine,
            meter,
            journal,
            protected,
        )
        yield Runtime(experiment, journal, gateway, engine, base, models, gate, lineup)

"""An experiment wired to its models, meter, cache and journal."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from directives.directive import Directive
from directives.errors import BeatblindError
from directives.store import Store
from evaluators.measure.engine import Engine
from evaluators.measure.judging.judges import build_judge
from evaluators.models.backend import Backend, Reply, Request
from evaluators.models.cache import ReplyCache
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Meter
from evaluators.models.model import PROBE, Model, connect
from evaluators.scoring.checks import build_check
from evaluators.strategies.arm import Arm
from evaluators.workers.build import build_worker
from evaluators.workers.config import WorkerConfig
from evaluators.workers.worker import Worker
from optimize.gate.look import Gate
from optimize.job.experiment import Experiment
from optimize.job.incumbents.deployed import Deployer
from optimize.job.incumbents.lineup import Lineup
from optimize.job.prices import listing_in
from optimize.search.config import PURPOSE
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
        if worker.is_agent and not worker.price:
            return False
        return all(model.config.price for model in self.models.values())

    def arm(self, directive: Directive) -> Arm:
        return replace(self.base, directive=directive)

    def cap_search(self) -> None:
        """The probes count too, so that the endpoint never sees more than `search.max_calls`."""
        max_calls = self.experiment.config.search.max_calls
        self.meter.max_asked[PURPOSE] = max_calls - len(self.gateway.probes)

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
    models: dict[str, Model] = {}
    async with AsyncExitStack() as closing:
        backends = await closing.enter_async_context(AsyncExitStack())
        closing.push_async_callback(gateway.finish)

        def open_model(role: str, model_config: ModelConfig, remedy: str = "") -> Model:
            if config.dry_run:  # it sends nothing, so it needs no key
                model_config = model_config.without_secrets()
            with _adding(remedy):
                backend = connect(model_config, HOME / "models")
            backends.push_async_callback(backend.close)
            listing = listing_in(journal.record, model_config)
            model = _AdvisedModel(role, model_config, backend, gateway, listing)
            model.remedy = remedy
            models[f"{role} {len(models)}" if role in models else role] = model
            return model

        def open_worker(worker_config: WorkerConfig, model: Model | None) -> Worker:
            worker = build_worker(worker_config, model, gateway)
            closing.push_async_callback(worker.close)
            return worker

        for key, model_config in experiment.models.items():
            if key != "baseline":  # it is opened with the first text that runs on it
                open_model("worker" if key == "model" else key.removesuffix(".model"), model_config)
        base = Arm(
            experiment.base,
            open_worker(config.worker, models.get("worker")),
            build_check(config.check, experiment.examples, gateway),
            models.get("analyst"),
        )
        judge = build_judge(
            config.judge,
            experiment.examples,
            models.get("judge"),
            gateway,
            experiment.template.labels,
        )
        # Twice the slots, so that rollouts busy with a check or a retry leave none idle.
        engine = Engine(judge, 2 * config.concurrency, journal.record.rollouts, journal.emit)
        deployer = Deployer(experiment, base, gateway, open_model, open_worker)
        lineup = Lineup(experiment, ledger.store, deployer)
        gate = Gate(
            config=config.gate,
            opponents=lineup.opponents(base),
            current=experiment.current,
            test=experiment.splits.test,
            question=experiment.question,
            ledger=ledger,
            engine=engine,
            meter=meter,
            journal=journal,
            protected=experiment.protected,
            model_in_use=lineup.model_in_use,
            labelling=experiment.labelling,
            origins=experiment.origins,
        )
        yield Runtime(
            experiment=experiment,
            journal=journal,
            gateway=gateway,
            engine=engine,
            base=base,
            models=models,
            gate=gate,
            lineup=lineup,
        )


class _AdvisedModel(Model):
    """A model that the user did not name in this job, so that its failure needs a `remedy`."""

    remedy = ""

    async def probe(self, request: Request = PROBE) -> Reply:
        with _adding(self.remedy):
            return await super().probe(request)


@contextmanager
def _adding(remedy: str) -> Iterator[None]:
    """Amends the error itself, since the gateway raises that same one to every other caller."""
    try:
        yield
    except BeatblindError as error:
        if remedy not in str(error):
            error.args = (f"{error}\n{remedy}",)
        raise

"""The keys that a study adds to those of a gate."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from evaluators.models.meter import Budget
from evaluators.settings import Names, Settings, one_or_many
from optimize.job.config import Config

Effort = Literal["tool_calls", "turns", "tokens"]
Rule = Literal["lift", "steers", Effort]


class PilotSettings(Settings):
    """A pilot, whose families are taken out of the study's. An unset condition always holds."""

    families: NonNegativeInt = 0
    budget: Budget = Budget()  # within the study's own
    min_lift: float | None = Field(None, ge=-1, le=1)
    # A control that scores more leaves no room for a gain.
    max_baseline: float | None = Field(None, ge=0, le=1)
    # The share of an arm's rollouts that failed or were lost.
    max_failures: float | None = Field(None, ge=0, le=1)

    @model_validator(mode="after")
    def _has_tasks(self) -> Self:
        if not self.families and self != PilotSettings.model_construct():
            raise ValueError(
                "its cap and conditions need tasks to act on. Add study.pilot.families=<number>"
            )
        return self


class StudySettings(Settings):
    """Every rule must hold for every model at every budget."""

    rule: Annotated[tuple[Rule, ...], BeforeValidator(one_or_many)] = Field(("lift",), min_length=1)
    # Each inherits from `model`.
    models: Annotated[tuple[str | dict[str, Any], ...], BeforeValidator(one_or_many)] = ()
    budgets: Annotated[tuple[PositiveInt, ...], BeforeValidator(one_or_many)] = ()
    budget_of: Literal["k", "worker.max_turns", "model.max_tokens"] = "k"
    exclude: Names = ()  # ids or families that served in development
    min_families: PositiveInt = 12  # with fewer, the study is a pilot
    # For the statement of power. Default: gate.min_lift + 0.1.
    wanted_lift: float | None = Field(None, gt=0, le=1)
    min_reduction: float = Field(0.0, ge=0, lt=1)  # as a share of the baseline's effort
    pass_score: float = Field(1.0, gt=0, le=1)
    # Without this limit, giving up on hard tasks would count as a saving.
    max_score_drop: float = Field(0.05, ge=0, le=1)
    steer: str = "steer"  # the column that says whether a steer must fire
    pilot: PilotSettings = PilotSettings()

    @property
    def counts_effort(self) -> bool:
        return not set(self.rule).isdisjoint(get_args(Effort))


class StudyConfig(Config):
    study: StudySettings = StudySettings()

    @model_validator(mode="after")
    def _no_idle_setting(self) -> Self:
        study, worker = self.study, self.worker
        if not self.gate.enabled:
            raise ValueError(
                "gate.enabled: a study is a look at its tasks, and cannot leave them sealed. "
                "Remove it"
            )
        if self.gate.goal != "better" or self.gate.protect:
            raise ValueError(
                "gate.goal, gate.protect: a study has rules of its own, in study.rule. Remove them"
            )
        if study.models and worker.is_agent:
            raise ValueError(
                "study.models: an agent chooses its own model. Freeze a study for each agent "
                "instead"
            )
        acts = {
            "k": True,
            "worker.max_turns": worker.uses_tools,
            "model.max_tokens": not worker.is_agent,
        }
        if not acts[study.budget_of]:
            raise ValueError(
                f"study.budget_of: {study.budget_of} does nothing for this worker. Use another"
            )
        if self.gate.min_lift and "lift" not in study.rule:
            raise ValueError(
                "gate.min_lift: it is a bar of the rule lift. Add that to study.rule, or remove "
                "the bar"
            )
        if study.min_reduction and not study.counts_effort:
            raise ValueError(
                "study.min_reduction: no rule counts effort. Add tool_calls, turns or tokens to "
                "study.rule"
            )
        return self

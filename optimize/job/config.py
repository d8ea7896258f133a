"""The config of a job, from Hydra or Python. Every default is here or in a section's class."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PositiveInt,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from directives.credentials import refuse_credentials
from directives.directive import Selector
from directives.errors import InputError, did_you_mean
from directives.names import check_name, to_name
from evaluators.measure.judging.judges import JudgeConfig
from evaluators.models.command import ReflectorConfig
from evaluators.models.config import ModelConfig
from evaluators.models.meter import Budget
from evaluators.scoring.checks import CheckConfig
from evaluators.settings import Settings, one_or_many
from evaluators.strategies.strategy import Strategy, strategy
from evaluators.tasks.config import DataConfig
from evaluators.tasks.demo import DEMO_SCHEMA
from evaluators.workers.config import WorkerConfig
from optimize.gate.config import GateConfig
from optimize.job.prompt_settings import with_prompt_settings
from optimize.job.roles import NoModel, hosted_room, names_endpoint, reflector_of, teacher_of
from optimize.search.config import SearchConfig

# The embedded model answers a few calls a second and reads slowly, and the default run must end in
# minutes.
LOCAL_DEFAULTS: dict[str, Any] = {"concurrency": 32, "max_calls": 240}
DEMO_SPLIT = (32, 32, 96)

TEXT_SETTINGS = ("base", "seeds", "texts", "current", "directive", "template")

Section = TypeVar("Section", bound=Settings)


def _path_as_text(given: Any) -> Any:
    return os.fspath(given) if isinstance(given, os.PathLike) else given


class Inline(Settings):
    """Text given from Python, where the command line would name a file."""

    text: str


# A file, a folder, `promoted:<name>`, `starter:<group>/<name>`, or text.
TextSource = Annotated[str | Inline, BeforeValidator(_path_as_text)]
# In this order, so that {"text": ...} is a text and no prompt of that name.
TextsSource = Annotated[TextSource | dict[str, TextSource], Field(union_mode="left_to_right")]


class Config(Settings):
    name: str = ""  # default: the data file's
    # default: each text of a base that has several.
    surface: tuple[str, ...] = Field(("system",), min_length=1)
    strategy: str | None = None  # default: the one that the surface implies
    k: PositiveInt | None = None  # default: 1 for sample, 4 for diverse, else 3
    selector: Selector | None = None  # default: check if there is a check, else vote
    # default: the judge's.
    normalizer: Literal["text", "numeric", "choice", "json", "label", "math"] | None = None

    base: TextsSource | None = None
    template: TextSource | None = None  # of the user message
    seeds: Annotated[tuple[TextsSource, ...], BeforeValidator(one_or_many)] | None = None
    texts: dict[str, TextSource] = Field(default_factory=dict)  # used as they are, and not evolved
    current: TextsSource | None = None
    directive: TextsSource | None = None  # gated as it is, with no search

    data: DataConfig
    check: CheckConfig = CheckConfig()
    judge: JudgeConfig = JudgeConfig()
    worker: WorkerConfig = WorkerConfig()
    model: ModelConfig
    analyst: ModelConfig
    reflector: ReflectorConfig
    teacher: ReflectorConfig | None = None  # writes the keys that a search's rows lack
    baseline: ModelConfig | None = None  # the model in use, if that is not `model`

    search: SearchConfig = SearchConfig()
    gate: GateConfig = GateConfig()
    budget: Budget = Budget()
    concurrency: int = Field(8, ge=1, le=1024)
    seed: int = 0
    out: Path | None = None  # default: runs/<name>-<hash of all that a resume may not change>
    dry_run: bool = False
    tasks_per_month: PositiveInt | None = None  # for the monthly bill in the summary and the report

    _typed_for_baseline: frozenset[str] = PrivateAttr(frozenset())

    @model_validator(mode="wrap")
    @classmethod
    def _note_what_was_typed(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        config = handler(given)
        if isinstance(given, Mapping) and config.baseline:
            typed = given["baseline"]
            keys = typed if isinstance(typed, Mapping) else config.baseline.model_fields_set
            config._typed_for_baseline = frozenset(keys)
        return config

    @model_validator(mode="before")
    @classmethod
    def _defaults_that_depend(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        given = {"data": {}, "model": {}, "analyst": {}, "reflector": {}, **given}
        data = given["data"] = (
            given["data"] if isinstance(given["data"], dict) else {"path": given["data"]}
        )
        sources = [data[key] for key in ("path", "test") if data.get(key) is not None]
        if not sources and data.get("kind", "demo") == "demo":
            demo = {
                "name": "demo",
                "judge": "json",
                "check": {"kind": "json_schema", "schema": DEMO_SCHEMA},
            }
            given = {**demo, **given, "data": {"split": DEMO_SPLIT, **data}}
        elif "name" not in given:
            named = sources and isinstance(sources[0], str | os.PathLike)
            given["name"] = (
                to_name(Path(sources[0]).name.partition(".")[0]) if named else "directive"
            )
        if data.get("choices") and "judge" not in given:
            given["judge"] = "choice"
        if data.get("labels") and "judge" not in given:
            given["judge"] = "label"
        if not _is_agent(given.get("worker")):
            given["model"] = with_prompt_settings(given)
        embedded = _is_local(given["model"]) and not _is_agent(given.get("worker"))
        if embedded and isinstance(search := given.get("search", {}), Mapping):
            search = {"max_calls": LOCAL_DEFAULTS["max_calls"], **search}
            given = {"concurrency": LOCAL_DEFAULTS["concurrency"], **given, "search": search}
        return given

    @field_validator("name")
    @classmethod
    def _valid_name(cls, name: str) -> str:
        return check_name(name)

    @field_validator("surface", mode="before")
    @classmethod
    def _several_surfaces(cls, given: Any) -> Any:
        # A comma would make two jobs of a sweep, so `+` joins surfaces too.
        return tuple(dict.fromkeys(given.split("+"))) if isinstance(given, str) else given

    @field_validator("strategy", mode="before")
    @classmethod
    def _strategy_by_name(cls, given: Any) -> Any:
        given = strategy(given) if callable(given) else given
        return given.name if isinstance(given, Strategy) else given

    @field_validator("model", mode="before")
    @classmethod
    def _none_for_an_agent(cls, given: Any, info: ValidationInfo) -> Any:
        worker: WorkerConfig | None = info.data.get("worker")
        if worker and worker.is_agent and isinstance(given, Mapping) and not names_endpoint(given):
            return NoModel.model_validate({"provider": "local", "name": worker.name, **given})
        return given

    @field_validator("analyst", "reflector", mode="before")
    @classmethod
    def _inherit(cls, given: Any, info: ValidationInfo) -> Any:
        model: ModelConfig | None = info.data.get("model")
        if model is None:
            # The fault in `model` is reported, and only once.
            return ReflectorConfig.model_validate("local")
        if info.field_name == "reflector":
            return reflector_of(model, given)
        return model.for_helper(given) if isinstance(given, Mapping) else given

    @field_validator("teacher", mode="before")
    @classmethod
    def _teacher_inherits(cls, typed: Any, info: ValidationInfo) -> Any:
        model: ModelConfig | None = info.data.get("model")
        return model and teacher_of(model, typed)

    @field_validator("baseline", mode="before")
    @classmethod
    def _like_the_model(cls, given: Any, info: ValidationInfo) -> Any:
        model: ModelConfig | None = info.data.get("model")
        return model and model.derive(given) if isinstance(given, Mapping) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.baseline and self.worker.is_agent:
            raise ValueError(
                "baseline: an agent chooses its own model, so there is none to replace. Remove it"
            )
        if self.teacher and self.directive is None and not self.judge.keys:
            raise ValueError(
                f"teacher: it writes answers to compare replies with, and judge={self.judge.kind} "
                "compares none. Remove it, or choose a judge such as label, exact or json"
            )
        if self.gate.goal == "cheaper" and self.gate.min_lift:
            raise ValueError(
                "gate.min_lift: a cheaper text need not be better. "
                "Use gate.margin and gate.min_saving"
            )
        if both := [surface for surface in self.texts if surface in (*self.surface, "system")]:
            use = "base=" if both[0] == "system" else "seeds="
            raise ValueError(
                f"texts.{both[0]} is for texts that stay as they are. Give this one as {use}"
            )
        return self

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values for keys such as `out` or `gate.repeats`, not validated."""
        config = self
        for key, value in changes.items():
            name, _, inner = key.partition(".")
            if inner:
                value = getattr(config, name).model_copy(update={inner: value})
            config = config.model_copy(update={name: value})
        return config

    @property
    def text_sources(self) -> dict[str, Any]:
        """The settings that name a text, as far as they are given."""
        return {key: source for key in TEXT_SETTINGS if (source := getattr(self, key))}

    @property
    def typed_for_baseline(self) -> frozenset[str]:
        """The keys of `baseline` that were not inherited. A promoted version takes only those."""
        return self._typed_for_baseline

    @property
    def judge_model(self) -> ModelConfig:
        """The judge's model, which grades at temperature 0 unless told otherwise."""
        room = {} if self.model.provider == "local" else hosted_room(self.model, self.judge.model)
        try:
            return self.model.for_helper({"temperature": 0, **room, **self.judge.model})
        except ValidationError as error:
            raise InputError(f"judge.model.{_explain(ModelConfig, error.errors()[0])}") from None


def validate(kind: type[Section], given: Mapping[str, Any]) -> Section:
    """Raises one message that names the key, the cause and the remedy."""
    refuse_credentials(given)
    try:
        section = kind.model_validate(given)
    except ValidationError as error:
        raise InputError(_explain(kind, error.errors()[0])) from None
    # A section may be given as an object, and Azure's URL comes from the environment.
    refuse_credentials(section.model_dump(mode="json", exclude={"data"}, fallback=repr))
    return section


def _is_agent(worker: Any) -> bool:
    try:
        return WorkerConfig.model_validate(worker).is_agent
    except ValidationError:
        return False  # the fault is reported under its own key


def _is_local(model: Any) -> bool:
    if isinstance(model, Mapping):
        return bool(model.get("provider", "other" if names_endpoint(model) else "local") == "local")
    return bool(getattr(model, "provider", model) == "local")


def _explain(kind: type[BaseModel], error: ErrorDetails) -> str:
    path = list[str]()
    section = kind
    for part in map(str, error["loc"]):
        fields = {
            field.validation_alias or name: field for name, field in section.model_fields.items()
        }
        path.append(part)
        if part not in fields:
            known = [str(name) for name in fields]
            return (
                f"{'.'.join(path)}: there is no such key."
                f"{did_you_mean(part, known)} Known here: {', '.join(known)}."
            )
        annotation = fields[part].annotation
        inner = [
            member
            for member in (annotation, *get_args(annotation))
            if isinstance(member, type) and issubclass(member, Settings)
        ]
        if not inner or inner[0] is Inline:
            break
        section = inner[0]
    key = ".".join(path)
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    if error["type"] == "missing" and isinstance(error["loc"][-1], str):
        return f"{key} is not set. Add {key}=<value>."
    if error["type"] == "value_error":
        return (
            f"{key}: {message}."
            if key and not message.startswith((f"{key}=", f"{key}."))
            else f"{message}."
        )
    if error["type"] == "model_type" and section is not kind:
        return (
            f"{key} is a section. Set one of its keys: "
            f"{', '.join(f'{key}.{name}' for name in section.model_fields)}."
        )
    if key.endswith("price"):
        return (
            f"{key}: give the dollars for a million prompt and completion tokens, as in "
            f"'{key}=[0.15,0.6]'."
        )
    return (
        f"{key}: {message[0].lower()}{message[1:]}, not {error['input']!r:.80}. "
        "Correct it and run again."
    )

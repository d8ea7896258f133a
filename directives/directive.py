"""A directive: texts, with all else that is needed to run them as they were measured."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from directives.compose import Message, compose_opening, lens_for
from directives.credentials import require_variables, with_variables
from directives.digest import digest
from directives.errors import InputError
from directives.logged import without_prompts
from directives.names import check_name, is_name, is_tool_name
from directives.prefix import stable_length
from directives.surfaces import SURFACES, kind_of, members, surface_of
from directives.tools import Tool, described, read_tools
from directives.wire import FORMATS, Api, as_keywords
from directives.wire.call import Call

Selector = Literal["check", "vote", "check_vote"]
# In the settings: the JSON of the tools that every task offered, or "[]" if each had its own.
TOOLS = "tools"
REFUSED_FIELDS = "refused_fields"  # in the evidence: what the endpoint turned down in the test


@dataclass(frozen=True)
class Directive:
    """The texts that steer a model, and how they are run.

    `texts` maps a surface such as `system`, a member such as `skills/<name>`, or a pipeline's own
    name to a string.

    `settings` holds the config of the `model`, `analyst`, `check` and `worker`, and never a key.
    """

    name: str
    texts: Mapping[str, str]
    surfaces: tuple[str, ...] = ("system",)
    strategy: str = "sample"
    k: int = 1
    selector: Selector = "check"
    normalizer: str = "text"
    labels: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    version: int | None = None
    evidence: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_name(self.name)
        for key in self.texts:
            check_text_key(key)

    @property
    def evolved(self) -> dict[str, str]:
        """The texts on the surfaces that were evolved."""
        return {key: text for key, text in self.texts.items() if surface_of(key) in self.surfaces}

    @property
    def prompt_key(self) -> str | None:
        """The key of the one evolved text, if that is a system prompt or a pipeline step's."""
        keys = list(self.evolved)
        if len(keys) == 1 and (keys[0] == "system" or kind_of(keys[0]).place == "step"):
            return keys[0]
        return None

    @property
    def text(self) -> str:
        """The evolved prompt.

        Any other text raises, since a caller would send it as the system prompt.
        """
        if self.prompt_key:
            return self.texts[self.prompt_key]
        keys = list(self.evolved)
        if not keys:
            return self.texts.get("system", "")
        if len(keys) > 1:
            cause = f"has several evolved texts ({', '.join(keys)})"
        else:
            cause = f"evolved only its {keys[0]} text, which is no system prompt"
        raise InputError(
            f'"{self.name}" {cause}. Send .messages(prompt), or play it with evaluators.run. '
            f'To read one text, use .texts["{keys[0]}"].'
        )

    def messages(
        self, prompt: str | Sequence[Message] = "", fields: Mapping[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        """The chat messages of a first attempt at `prompt`, as measured.

        `fields` fill each `{{column}}`.

        A template that names only fields needs no `prompt`.
        """
        task = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        if not any(message.get("role") == "user" for message in task):
            raise InputError(
                'messages() takes a string, or a list of chat messages with a "user" among them.'
            )
        filled = self._fields(prompt, fields)
        task = self._without_replaced(task, filled)
        return [dict(message) for message in compose_opening(self.texts, task, filled, self._lens)]

    def request(
        self,
        prompt: str | Sequence[Message] = "",
        fields: Mapping[str, Any] | None = None,
        *,
        api: Api | None = None,
        tools: Sequence[Mapping[str, Any]] = (),
        default_model: str = "",
    ) -> dict[str, Any]:
        """The request of a first attempt as it was measured, as keywords for the API's own SDK.

        It holds the model, its settings, the schema and the cache marks. `api` defaults to the one
        that was measured. `tools` get the evolved descriptions, and default to those of the tasks.
        `default_model` serves a directive that stores no model, such as `load`'s default.
        """
        api = api or self._api
        body = self._body(prompt, fields, api, tools, default_model)
        params = self.settings.get("model", {}).get("params", {})
        variables = require_variables(params, f'"{self.name}"')
        return as_keywords(with_variables(body, params, variables), api)

    def _body(
        self,
        prompt: str | Sequence[Message],
        fields: Mapping[str, Any] | None,
        api: str,
        tools: Sequence[Mapping[str, Any]] = (),
        default_model: str = "",
    ) -> dict[str, Any]:
        """The JSON of `request`, in which a credential is still the name of its variable."""
        if api not in FORMATS:
            raise InputError(f'There is no api "{api}". Choose from {", ".join(FORMATS)}.')
        worker = self.settings.get("worker", {})
        is_agent = worker.get("kind") in ("python", "command")
        had_tools = worker.get("tools") or worker.get("kind", "model") != "model"
        tools = self._offered(tools)
        if is_agent or (had_tools and not tools):
            cause = "an agent that makes its own requests" if is_agent else "tools that it lacks"
            raise InputError(
                f'"{self.name}" was measured with {cause}. Play it with evaluators.run'
                + ("." if is_agent else ", or pass tools= to request().")
            )
        model = {"name": default_model, **self.settings.get("model", {})}
        if not model["name"]:
            raise InputError(f'"{self.name}" stores no model. Pass default_model= to request().')
        messages = self.messages(prompt, fields)
        call = Call.of(
            model,
            messages,
            tools=described(tools, self.texts),
            stable=stable_length(self.texts, messages, self._lens),
            refused=self.evidence.get(REFUSED_FIELDS, ()),
        )
        return deepcopy(FORMATS[api].request(call))

    def _offered(self, tools: Sequence[Tool]) -> tuple[Tool, ...]:
        """The caller's tools, or else those that every measured task had."""
        if tools or TOOLS not in self.settings:
            return read_tools(tools or ())
        if shared := json.loads(self.settings[TOOLS]):
            return read_tools(shared)
        raise InputError(
            f'"{self.name}" was measured on tasks that each had tools of their own. '
            "Pass this task's as tools=."
        )

    @property
    def _api(self) -> Api:
        """The one that was measured."""
        if "chat" in self.evidence.get(REFUSED_FIELDS, ()):
            return "responses"
        return cast(Api, self.settings.get("model", {}).get("api", "chat"))

    @property
    def _lens(self) -> str:
        """That of the first attempt."""
        lenses = list(members(self.texts, "lenses").values())
        return lens_for(lenses, 0) if lenses else ""

    def _without_replaced(
        self, task: Sequence[Message], fields: Mapping[str, Any]
    ) -> list[Message]:
        """Where the measured chats held an old system prompt, this text takes its place."""
        return without_prompts(task, self.settings.get("replaces", ()), fields)

    def _fields(
        self, prompt: str | Sequence[Message], given: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        """The prompt was a column too when it was measured, so a caller need not pass it twice."""
        column = self.settings.get("prompt_column")
        return {**({column: prompt} if column and prompt else {}), **(given or {})}

    @property
    def fingerprint(self) -> str:
        """A hash shared by directives that behave alike, whatever name, version or evidence."""
        texts = [(key, text) for key, text in self.texts.items() if text]
        return digest(
            texts,
            self.strategy,
            self.k,
            self.selector,
            self.normalizer,
            self.labels,
            self.temperature,
        )

    @property
    def temperature(self) -> float | None:
        return self.settings.get("model", {}).get("temperature")  # type: ignore[no-any-return]


def check_text_key(key: str) -> None:
    """Keys become files, which on some systems differ by more than case only."""
    head, _, member = key.partition("/")
    kind = kind_of(key)
    if kind.place == "tool":
        valid = is_tool_name(member)
    elif kind.place == "step":
        valid = is_name(key) and key.lower() not in SURFACES
    else:
        valid = is_name(member) if kind.is_set else key == head
    if not valid:
        known = (
            f"{name}/<name>" if kind.is_set or kind.is_part else name
            for name, kind in SURFACES.items()
        )
        raise InputError(
            f"{key!r} cannot name a text. "
            f"Use one of: {', '.join(known)}; or another name, of letters, digits, dots, "
            "dashes and underscores."
        )

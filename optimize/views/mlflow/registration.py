"""Syncs the MLflow Prompt Registry with the promoted folder. Doing it again changes nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from filelock import FileLock

from directives.compose import placeholders, text_of
from directives.directive import Directive
from directives.errors import BeatblindError
from directives.registry import (
    ALIAS,
    ID,
    ORIGIN,
    experiment_name,
    find_prompt,
    prompt_name,
    registered_id,
    to_prompt,
)
from directives.store import BASE_VERSION, Store
from optimize.job.prompt_settings import settings_as_measured
from optimize.state.record import Record
from optimize.views.mlflow.store import open_client
from optimize.views.text import interval

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import PromptVersion

# The Prompts tab of an experiment lists the prompts that carry its id in this tag.
EXPERIMENTS = "_mlflow_experiment_ids"
# Not the store's lock, which a frozen server must not hold. Its .gitignore covers this name.
LOCK = ".draft-registry.lock"


def register_promotion(record: Record) -> None:
    """Does nothing unless the run promoted a version that the promoted folder holds."""
    version = record.decision and record.decision.version
    look = record.look
    store = Store()
    if version and look and version in store.versions(look.finalist.name):
        register(store, look.finalist.name)


def register(store: Store, name: str, *, insist: bool = False) -> int:
    """Register what is new, move the alias, and return the registry's number for what is in use.

    Unless told to `insist`, a folder with nothing new leaves alone an alias that another folder has
    moved on.
    """
    with FileLock(store.root / LOCK):
        return _register(store, name, insist=insist)


def _register(store: Store, name: str, *, insist: bool) -> int:
    current = store.current(name)
    if current is None or store.is_edited(name, current):
        raise BeatblindError(
            f"{name} v{current} was edited after its gate, so it is not registered. "
            "Restore it first."
        )
    prompt = prompt_name(name)
    client = open_client()
    existing = _versions_of(client, prompt, experiment_name(name))
    before = {found.tags[ID]: int(found.version) for found in existing if ID in found.tags}
    numbers: dict[int, int] = {}
    # Earlier versions too, and the base last, so that the registry's numbers stay the folder's.
    for version in sorted(store.history(name), key=lambda number: number == BASE_VERSION):
        if store.is_edited(name, version):
            continue
        directive = store.load(name, version)
        number = before.get(registered_id(directive))
        if version == current and (insist or not number):
            original = _original(client, directive, existing)
            _require_input_kept(directive, original, prompt)
            registered = find_prompt(client, prompt, str(number)) if number else None
            if _needs_registering(registered, directive, original):
                number = _add(client, prompt, directive, original)
        elif not number and version != BASE_VERSION:
            original = _original(client, directive, existing)
            if not _drops_input(directive, original):
                number = _add(client, prompt, directive, original)
        if number:
            numbers[version] = number
    aliased = find_prompt(client, prompt, ALIAS)
    ours = aliased is None or int(aliased.version) in numbers.values()
    if insist or ours or numbers[current] not in before.values():
        client.set_prompt_alias(prompt, ALIAS, numbers[current])
    return numbers[current]


def _versions_of(client: MlflowClient, name: str, shown_in: str) -> list[PromptVersion]:
    """Every version, the oldest first. A prompt that does not exist yet is made."""
    if client.get_prompt(name) is None:
        experiment = client.get_experiment_by_name(shown_in)
        tags = {EXPERIMENTS: f",{experiment.experiment_id},"} if experiment else {}
        client.create_prompt(name, "Promoted by beatblind.", tags)
    versions: list[PromptVersion] = []
    token = None
    while True:
        page = client.search_prompt_versions(name, page_token=token)
        versions += page
        if not (token := page.token):
            return sorted(versions, key=lambda found: int(found.version))


def _original(
    client: MlflowClient, directive: Directive, existing: list[PromptVersion]
) -> PromptVersion | None:
    """The user's prompt that the directive came from, or else the one that it would follow."""
    origin = directive.settings.get(ORIGIN)
    source = origin and find_prompt(client, origin["name"], str(origin["version"]))
    users = [found for found in existing if ID not in found.tags]
    if users and not (source and source.name == users[-1].name):
        return find_prompt(client, users[-1].name, str(users[-1].version))
    return source or None


def _drops_input(directive: Directive, original: PromptVersion | None) -> bool:
    """Whether the new template has none of the variables that the user's program fills."""
    if original is None or not original.variables:
        return False
    template, _ = to_prompt(directive, original.template)
    words = template if isinstance(template, str) else "\n".join(map(text_of, template))
    return placeholders(words).isdisjoint(original.variables)


def _require_input_kept(directive: Directive, original: PromptVersion | None, name: str) -> None:
    if original and _drops_input(directive, original):
        raise BeatblindError(
            f"{original.uri} takes {{{{{min(original.variables)}}}}}, and v{directive.version} "
            f"would drop that input, so it is not registered as {name}. Start from "
            f"base={original.uri}, or set BEATBLIND_PROMPT_PREFIX to register it apart."
        )


def _needs_registering(
    registered: PromptVersion | None, directive: Directive, original: PromptVersion | None
) -> bool:
    """Whether the registry lacks the directive, or has it in another shape, such as plain text."""
    template, _ = to_prompt(directive, original.template if original else None)
    return registered is None or registered.template != template


def _add(
    client: MlflowClient, name: str, directive: Directive, original: PromptVersion | None
) -> int:
    template, tags = to_prompt(directive, original.template if original else None)
    evidence = directive.evidence
    note = f"v{directive.version}"
    if directive.version == BASE_VERSION:
        note += ": the base prompt"
    if "lift" in evidence:
        figures = f"{evidence['lift']:+.3f} {interval(evidence['ci'])}"
        note += f": lift {figures} over {evidence['against']} on {evidence['n']:,} sealed tasks"
        if labelled := evidence.get("labelled"):
            note += f", decided by {labelled['labels']:,} labels"
        tags |= {"lift": figures}
    tags |= {
        key: str(evidence[key])
        for key in ("against", "model", "data_hash", "mlflow_run_id")
        if evidence.get(key)
    }
    if isinstance(template, str) and list(directive.evolved.values()) != [template]:
        note += ". The template is only a part of it: use directives.load"
    settings = {}
    if original:
        settings = settings_as_measured(original, directive)
    return int(client.create_prompt_version(name, template, note, tags, **settings).version)

"""Bringing the MLflow Prompt Registry in line with the promoted folder. Doing it again changes nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from directives.directive import Directive
from directives.errors import BeatblindError
from directives.registry import (
    ALIAS,
    ID,
    experiment_name,
    find_prompt,
    prompt_name,
    registered_id,
    to_prompt,
)
from directives.store import Store
from optimize.state.record import Record
from optimize.views.mlflow.store import open_client
from optimize.views.text import interval

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENTS = (
    "_mlflow_experiment_ids"  # the Prompts tab of an experiment lists those that carry its id
)


def register_promotion(record: Record) -> None:
    """Does nothing unless the run promoted a version that the promoted folder holds."""
    version, look, store = record.decision and record.decision.version, record.look, Store()
    if version and look and version in store.versions(look.finalist.name):
        with store.locked():
            register(store, look.finalist.name)


def register(store: Store, name: str, *, insist: bool = False) -> int:
    """Returns the registry's number for the version in use. The caller holds `store.locked()`.

    Unless told to `insist`, a folder with nothing new leaves alone an alias that another folder has moved on.
    """
    current = store.current(name)
    if current is None or store.is_edited(name, current):
        raise BeatblindError(
            f"{name} v{current} was edited after its gate, so it is not registered. Restore it first."
        )
    prompt, client = prompt_name(name), open_client()
    before = _registered(client, prompt, experiment_name(name))
    numbers: dict[int, int] = {}
    # Earlier versions too, so that the registry's numbers stay those of the folder.
    for version in store.versions(name):
        if not store.is_edited(name, version):
            directive = store.load(name, version)
            numbers[version] = before.get(registered_id(directive)) or _add(
                client, prompt, directive
            )
    aliased = find_prompt(client, prompt, ALIAS)
    ours = aliased is None or int(aliased.version) in numbers.values()
    if insist or ours or numbers[current] not in before.values():
        client.set_prompt_alias(prompt, ALIAS, numbers[current])
    return numbers[current]


def _registered(client: MlflowClient, name: str, shown_in: str) -> dict[str, int]:
    """The number of each version by its id. A prompt that does not exist yet is made."""
    if client.get_prompt(name) is None:
        experiment = client.get_experiment_by_name(shown_in)
        tags = {EXPERIMENTS: f",{experiment.experiment_id},"} if experiment else {}
        client.create_prompt(name, "Promoted by beatblind.", tags)
    numbers, token = dict[str, int](), None
    while True:
        page = client.search_prompt_versions(name, page_token=token)
        numbers |= {one.tags[ID]: int(one.version) for one in page if ID in one.tags}
        if not (token := page.token):
            return numbers


def _add(client: MlflowClient, name: str, directive: Directive) -> int:
    template, tags = to_prompt(directive)
    evidence, note = directive.evidence, f"v{directive.version}"
    if "lift" in evidence:
        figures = f"{evidence['lift']:+.3f} {interval(evidence['ci'])}"
        note += f": lift {figures} over {evidence['against']} on {evidence['n']:,} sealed tasks"
        tags |= {"lift": figures}
    tags |= {
        key: str(evidence[key])
        for key in ("against", "model", "data_hash", "mlflow_run_id")
        if evidence.get(key)
    }
    return int(client.create_prompt_version(name, template, note, tags).version)

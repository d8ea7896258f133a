"""`beatblind promoted list|show|diff|use|rollback|export`."""

import argparse
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from directives.directive import Directive
from directives.errors import InputError
from directives.registry import ALIAS, answering, prompt_name, registry_uri, sqlite_file
from directives.store import BASE_VERSION, EditedWarning, Store
from directives.stored import write_whole
from directives.surfaces import parts
from directives.wire import FORMATS
from evaluators.measure.class_metrics import METRIC_NAMES
from optimize.state.names import stored_control_name
from optimize.views.exports import as_json, as_request, as_skills, as_text
from optimize.views.terminal.console import console, say, table
from optimize.views.text import diff, interval, printable

SPREADSHEETS = (".csv", ".tsv", ".xls", ".xlsx")
_SETTINGS = ("strategy", "k", "selector", "normalizer", "temperature")


def promoted(arguments: Sequence[str]) -> int:
    given = _parser().parse_args(arguments or ["list"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", EditedWarning)
        given.action(Store(given.root), given)
    for message in dict.fromkeys(
        str(warning.message) for warning in caught if warning.category is EditedWarning
    ):
        say(console(stderr=True), f"Warning: {message}", "yellow")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "beatblind promoted", description="Work with the directives that passed the gate."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    made = {}
    for action, summary in (
        (_list, "list every version, with its lift"),
        (_show, "show a version's evidence and texts"),
        (_diff, "compare two versions"),
        (_use, "put in use a text that passed under gate.promote=false, or on another branch"),
        (_rollback, "put another version in use, and move the registry's alias"),
        (_export, "write a version as text, JSON, the request to send, or a SKILL.md folder"),
    ):
        command = made[action] = commands.add_parser(
            action.__name__[1:], help=summary, description=summary
        )
        command.add_argument("name", nargs="?" if action is _list else None)
        command.add_argument(
            "--root", help="the promoted folder; default: $BEATBLIND_PROMOTED, or ./promoted"
        )
        command.set_defaults(action=action)
    for action, name, default in (
        (_show, "version", "the one in use"),
        (_export, "version", "the one in use"),
        (_rollback, "version", "the one before that in use"),
        (_diff, "old", "the one before the new"),
        (_diff, "new", "the one in use"),
    ):
        made[action].add_argument(
            name, nargs="?", type=_version, help=f"such as 3 or v3; default: {default}"
        )
    made[_rollback].add_argument(
        "--base", help="a file or folder with the prompt that v1 replaced, if that was not stored"
    )
    made[_use].add_argument(
        "look", nargs="?", help="the id that its run printed; default: the one text that waits"
    )
    made[_export].add_argument(
        "--format", choices=("text", "json", "request", "skill"), default="text"
    )
    made[_export].add_argument(
        "--api", choices=tuple(FORMATS), help="of a request; default: the one that was measured"
    )
    made[_export].add_argument(
        "--to", type=Path, help="a file (default: standard output), or for skills a folder"
    )
    made[_export].add_argument(
        "--key", help="which text, such as system or skills/refunds; default: the evolved"
    )
    made[_export].add_argument("--description", help="of a skill: when an agent should use it")
    made[_export].add_argument("--force", action="store_true", help="replace files that differ")
    return parser


def _version(word: str) -> int:
    if not word.removeprefix("v").isdecimal():
        raise argparse.ArgumentTypeError(f"{word!r} is not a version, such as 3 or v3")
    return int(word.removeprefix("v"))


def _list(store: Store, given: argparse.Namespace) -> None:
    names, to = [store.load(given.name).name] if given.name else store.names(), console()
    if not names:
        say(to, f"Nothing is promoted in {store.root}.")
        return
    rows = table(
        "Name", "version", "in use", "lift", "95% interval", "against", "tasks", "model", "gated"
    )
    for name in names:
        for version in reversed(store.history(name)):
            evidence, in_use = store.load(name, version).evidence, version == store.current(name)
            lift = ["base prompt" if version == BASE_VERSION else "", ""]
            if "lift" in evidence:
                lift = [f"{evidence['lift']:+.3f}", interval(evidence["ci"])]
            about = [
                _control_name(evidence, evidence.get("against", "")),
                *(str(evidence.get(key, "")) for key in ("n", "model")),
            ]
            cells = [
                name,
                f"v{version}",
                "yes" * in_use,
                *lift,
                *about,
                evidence.get("gated_at", "")[:10],
            ]
            rows.add_row(*(printable(cell) for cell in cells), style="" if in_use else "dim")
    to.print(rows)


def _show(store: Store, given: argparse.Namespace) -> None:
    directive, to = store.load(given.name, given.version), console()
    evidence, current = directive.evidence, store.current(given.name)
    use = "in use" if directive.version == current else f"v{current} is in use"
    say(to, f"{directive.name} v{directive.version} ({use}): {_settings(directive)}", "bold")
    if directive.version == BASE_VERSION:
        say(to, "It is the base prompt, which was in use before the first promotion.")
    if "controls" in evidence:
        _show_test(to, evidence)
        if saving := evidence.get("saving"):
            say(
                to,
                f"It was proven cheaper, not better: within {evidence['margin']:g}, it saves "
                f"{saving['share']:.0%}.",
            )
        if taught := evidence.get("model_labelled"):
            say(
                to,
                f"Its search used {taught['keys']:,} model-labelled keys, by {taught['teacher']}."
                + " Its examples may show them." * taught["examples"],
            )
        if old := evidence.get("baseline"):
            say(to, f"Call {evidence['model']} with it, in place of {old}.")
        say(
            to,
            f"Test data: {evidence.get('data_hash')}    MLflow run: "
            f"{evidence.get('mlflow_run_id') or 'none'}",
        )
    for audit in store.audits(given.name, directive.version or 0):
        say(
            to,
            f"Audit of {audit['audited_at'][:10]} on {audit['model']}: "
            f"{audit['outcome']}. {audit['reason']}",
        )
    for key, text in directive.texts.items():
        say(to, f"\n{key}{' (evolved)' * (key in directive.evolved)}:", "bold")
        say(to, text or "(empty)")


def _show_test(to: Console, evidence: Mapping[str, Any]) -> None:
    labelled = evidence.get("labelled")
    test = (
        f"{evidence['n']:,} sealed tasks with {evidence.get('model')}, "
        f"at look {evidence['look']} ({evidence['gated_at']})"
    )
    if labelled:
        labels = f"{labelled['labels']:,} labels on rows where the answers differ"
        say(to, f"It was tested on {test}, by {labels}. They give lifts, and no score.")
    else:
        metric = f" in {METRIC_NAMES[name]}" if (name := evidence.get("metric")) else ""
        say(to, f"It scored {evidence['score']:.3f}{metric} on {test}.")
    rows = table("Control", "k", *([] if labelled else ["score"]), "lift", "95% interval", "p")
    for key, control in evidence["controls"].items():
        rows.add_row(
            printable(_control_name(evidence, key)),
            f"{control['k']:.1f}",
            *([] if labelled else [f"{control['score']:.3f}"]),
            f"{control['lift']:+.3f}",
            interval(control["ci"]),
            f"{control['p']:.2g}",
        )
    to.print(rows)


def _control_name(evidence: Mapping[str, Any], key: str) -> str:
    if not (control := evidence.get("controls", {}).get(key)):
        return key
    return stored_control_name(key, k=control["k"], as_deployed=bool(evidence.get("saving")))


def _diff(store: Store, given: argparse.Namespace) -> None:
    new, to = store.load(given.name, given.new), console()
    earlier = [
        version for version in store.history(given.name) if new.version and version < new.version
    ]
    if given.old is None and not earlier:
        raise InputError(
            f'"{given.name}" has no version before v{new.version}. Name the two to compare.'
        )
    old = store.load(given.name, earlier[-1] if given.old is None else given.old)
    say(to, f"{given.name} v{old.version} -> v{new.version}", "bold")
    if _settings(old) != _settings(new):
        say(to, f"-{_settings(old)}", "red")
        say(to, f"+{_settings(new)}", "green")
    same = (
        "The texts are the same."
        if old.texts == new.texts
        else "The texts differ only in their line ends."
    )
    for line in (diff(old.texts, new.texts) or same).split("\n"):
        say(to, line, {"+": "green", "-": "red"}.get(line[:1], ""))


def _use(store: Store, given: argparse.Namespace) -> None:
    # Late, because the other commands need none of their imports.
    from optimize.gate.promotion import use_proven
    from optimize.state.ledger import Ledger

    if not Ledger(store, given.name).folder.is_dir():
        raise InputError(
            f'{store.root} records no look under the name "{given.name}". '
            "Correct it, or add --root."
        )
    with store.locked():
        version = use_proven(Ledger(store, given.name), given.look)
    _now_in_use(store, given.name, version)


def _rollback(store: Store, given: argparse.Namespace) -> None:
    name = given.name
    # Loading reports an unknown name or version before anything is written.
    if given.version == BASE_VERSION:
        store.load(name, min(store.versions(name), default=None))
    else:
        store.load(name, given.version)
    with store.locked():
        leaves_first = given.version is None and store.current(name) == store.versions(name)[0]
        goes_to_base = given.version == BASE_VERSION or leaves_first
        if goes_to_base and BASE_VERSION not in store.history(name):
            store.keep_base(_missing_base(store, name, given.base))
        elif given.base:
            raise InputError(
                "--base is only for going back to a base prompt that is not stored. Remove it."
            )
        version = store.roll_back(name, given.version)
    _now_in_use(store, name, version)


def _missing_base(store: Store, name: str, source: str | None) -> Directive:
    """A folder of stored format 1 may lack its base, but its ledger mostly holds one."""
    # Late, because the other commands need none of their imports.
    from optimize.gate.promotion import as_base, recover_base
    from optimize.job.inputs.texts import TextReader
    from optimize.state.ledger import Ledger

    first = store.load(name, store.versions(name)[0])
    if source:
        texts = TextReader().read(source, ["system"], "--base", any_name=bool(parts(first.texts)))
        return as_base(first, texts)
    if base := recover_base(Ledger(store, name), first):
        return base
    raise InputError(
        f'v{first.version} is the earliest version of "{name}", and the prompt that it replaced '
        f"was not stored. Give that prompt: beatblind promoted rollback {name} 0 --base FILE"
    )


def _now_in_use(store: Store, name: str, version: int) -> None:
    directive, to = store.load(name, version), console()
    if version == BASE_VERSION:
        say(to, f"{name} v0, the base prompt, is now in use. Commit the promoted folder.")
        if model := directive.settings.get("model", {}).get("name"):
            say(to, f"It ran on {model}.")
    else:
        say(to, f"{name} v{version} is now in use. Commit the promoted folder.")
    if old := directive.evidence.get("baseline"):
        say(to, f"Call {directive.evidence['model']} with it, in place of {old}.")
    if (database := sqlite_file(registry_uri())) and not database.exists():
        say(
            console(),
            "There is no MLflow store here, so no alias was moved. "
            "MLFLOW_TRACKING_URI names another.",
        )
    else:
        _move_alias(store, name, version)


def _move_alias(store: Store, name: str, version: int) -> None:
    from optimize.views.mlflow.registration import (
        register,  # late, because the other commands need none of its imports
    )

    with answering(
        registry_uri(),
        f"To move the alias, run later: beatblind promoted rollback {name} {version}",
    ):
        number = register(store, name, insist=True)
    say(
        console(),
        f"prompts:/{prompt_name(name)}@{ALIAS} is now prompts:/{prompt_name(name)}/{number}.",
    )


def _export(store: Store, given: argparse.Namespace) -> None:
    directive = store.load(given.name, given.version)
    if given.api and given.format != "request":
        raise InputError("--api: only a request has one. Add --format request.")
    if given.format == "skill":
        skills = as_skills(directive, given.key, given.description)
        _write(
            {(given.to or Path("skills")) / path: text for path, text in skills.items()},
            force=given.force,
        )
        return
    if given.format == "request":
        text = as_request(directive, given.api)
    elif given.format == "json":
        text = as_json(directive)
    else:
        text = as_text(directive, given.key)
    if given.to and given.to.suffix.lower() in SPREADSHEETS:
        raise InputError(
            f"--to: a spreadsheet would open {given.to}, and could run its text. "
            "Use .md, .txt or .json."
        )
    if given.to:
        _write({given.to: text}, force=given.force)
    elif sys.stdout.isatty():
        say(console(), text)
    else:
        sys.stdout.buffer.write(text.encode())


def _write(files: Mapping[Path, str], *, force: bool) -> None:
    for path, text in files.items():
        if path.is_dir():
            raise InputError(f"--to: {path} is a folder. Name a file in it.")
        if path.exists() and not force and path.read_bytes() != text.encode():
            raise InputError(
                f"{path} exists, with other content. "
                "Add --force to replace it, or choose another --to."
            )
    for path, text in files.items():
        write_whole(path, text)
        say(console(), f"Wrote {path}")


def _settings(directive: Directive) -> str:
    return " ".join(
        f"{key}={value}" for key in _SETTINGS if (value := getattr(directive, key)) is not None
    )

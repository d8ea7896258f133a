"""The user's own functions: finding them, telling when they change, and calling them without
hanging the run.
"""

import asyncio
import hashlib
import importlib
import importlib.util
import inspect
import json
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from directives.errors import BeatblindError, InputError, did_you_mean
from evaluators.blocking import outside_the_loop
from evaluators.clashes import hidden_by_ours
from evaluators.scoring.captured import captured_state, is_defined_at_top, is_literal
from evaluators.scoring.scorers import is_scorer, scorer_function, scorer_parts
from evaluators.scoring.watchdog import OverrunError, holding_the_loop, on_main_thread, time_limit

Function = Callable[..., Any]
AND = " + "  # joins the references of several scorers into one


class UserCodeError(BeatblindError):
    """A check, judge, tool, agent or strategy raised or hung. That is never turned into a score."""


class HungError(UserCodeError):
    """A user's function passed its time limit."""


def load_object(reference: str, setting: str) -> Any:
    """Load the object that a reference names.

    `reference` is `path.py:name` or `module:name`; `setting` is the config key to name in an
    error.
    """
    if AND in reference and all(":" in part for part in reference.split(AND)):
        return [load_object(part, setting) for part in reference.split(AND)]
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(
            f'{setting}: "{reference}" does not name a function. Write it as path.py:name.'
        )
    if where.endswith(".py") and not Path(where).is_file():
        raise InputError(
            f"{setting}: there is no file {where}. Give its path from the working directory."
        )
    try:
        module = (
            _import_file(Path(where).resolve())
            if where.endswith(".py")
            else importlib.import_module(where)
        )
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{setting}: importing {where} raised {describe(error)}.{_remedy(error)}"
        ) from error
    if not hasattr(module, name):
        hint = did_you_mean(name, vars(module)) + hidden_by_ours(module.__name__.partition(".")[0])
        raise InputError(f'{setting}: {where} defines no "{name}".{hint}')
    return getattr(module, name)


def load_function(given: str | Function, setting: str, *parameters: str) -> Function:
    """Load a function, and check before any paid call that it can take `parameters`."""
    function = load_object(given, setting) if isinstance(given, str) else given
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError as error:
        raise InputError(
            f"{setting} must be a function of ({', '.join(parameters)}): {error}."
        ) from error
    except ValueError:
        pass  # compiled functions may have no signature to read
    return function


def reference_to(given: object) -> str:
    """How a function is named in stored settings."""
    if isinstance(given, str):
        return given
    if isinstance(given, list | tuple):
        return AND.join(map(reference_to, given))
    given = scorer_function(given) or given
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', '')}"


def source_digest(given: object) -> str:
    """Changes when the code does, or a value that it works with.

    The code is the whole file for a reference to one, and else the function's own source.
    """
    target: Any = load_object(given, given) if isinstance(given, str) else given
    if isinstance(given, str) and AND in given and isinstance(target, list):
        parts = given.split(AND)
        return _hash(str([(part.rpartition(":")[2], source_digest(part)) for part in parts]))
    if isinstance(given, str) and (where := given.rpartition(":")[0]).endswith(".py"):
        source = _hash(Path(where).read_text("utf-8", errors="replace"))
        # The file shows its own globals, but not which of a factory's products has this name.
        is_shown = is_defined_at_top(target) or is_scorer(target) or not callable(target)
        return source if is_shown else _with_state(source, target)
    if isinstance(target, list | tuple):
        return _hash(str([source_digest(member) for member in target]))
    if is_scorer(target):
        return _hash(json.dumps(scorer_parts(target), sort_keys=True, default=source_digest))
    return _with_state(_own_source(target), target)


def _with_state(source: str, target: object) -> str:
    state = captured_state(target)
    return _hash(source + state) if state else source


def _own_source(target: Any) -> str:
    if isinstance(target, partial):
        arguments = tuple(filter(is_literal, target.args))
        keywords = {name: value for name, value in target.keywords.items() if is_literal(value)}
        return _hash(f"{source_digest(target.func)}{arguments}{keywords}")
    target = target if hasattr(target, "__qualname__") else type(target)
    if pinned := getattr(target, "__dict__", {}).get("_source_digest"):
        return str(pinned)
    try:
        return _hash(inspect.getsource(target))
    except (OSError, TypeError):
        code = getattr(target, "__code__", None)
        constants = [value for value in code.co_consts if not inspect.iscode(value)] if code else ()
        return _hash(f"{reference_to(target)}{code and (code.co_code, code.co_names)}{constants}")


async def call_user(
    function: Function, *arguments: object, what: str, timeout: float, in_place: bool = False
) -> Any:
    """Await a function of either kind. `what` reads like `The check, on task T-7,`.

    A plain function gets a thread, unless it is to be called `in_place` and could be interrupted
    there.
    """
    lane = Lane()
    try:
        async with time_limit(timeout):
            if inspect.iscoroutinefunction(function):
                return await function(*arguments)
            here = in_place and on_main_thread()
            result = (
                _call_in_place(function, arguments) if here else await lane.run(function, arguments)
            )
            return await result if inspect.isawaitable(result) else result
    except OverrunError:
        raise HungError(
            f"{what} did not return in {timeout:g} s. Fix it, or raise its timeout."
        ) from None
    except (BeatblindError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # `sys.exit` too, which would end the run as if it had gone well
        if (
            isinstance(error, asyncio.CancelledError)
            and (task := asyncio.current_task())
            and task.cancelling()
        ):
            raise
        raise UserCodeError(f"{what} raised {describe(error)}.{_remedy(error)}") from error
    finally:
        lane.stop()


def _call_in_place(function: Function, arguments: tuple[object, ...]) -> Any:
    with holding_the_loop(), outside_the_loop():
        return function(*arguments)


def _remedy(error: BaseException) -> str:
    missing = error.name if isinstance(error, ImportError) else None
    if isinstance(error, AttributeError) and inspect.ismodule(error.obj):
        missing = error.obj.__name__
    return hidden_by_ours((missing or "").partition(".")[0]) or " Fix it and run again."


def describe(error: BaseException) -> str:
    """The error with the line that raised it, which stands in for a traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    if isinstance(error, SyntaxError):  # its own words name the place
        place = ""
    return f"{type(error).__name__}: {str(error)[:500]}{place}"


class Lane:
    """One thread for a user's sync calls.

    A session's hooks share one, since SQLite and browsers are tied to theirs.

    It is a daemon, because an executor's thread that hangs would keep the process from exiting.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Function, tuple[object, ...]] | None] = (
            SimpleQueue()
        )
        self._latest: Future[Any] | None = None

    async def run(self, function: Function, arguments: tuple[object, ...]) -> Any:
        if self._latest is None:
            threading.Thread(target=self._work, daemon=True).start()
        self._latest = Future()
        self._latest.set_running_or_notify_cancel()
        self._jobs.put((self._latest, function, arguments))
        result, error = await asyncio.wrap_future(self._latest)
        if error is not None:
            raise error
        return result

    async def falls_idle(self, seconds: float) -> bool:
        if self._latest is None or self._latest.done():
            return True
        return bool((await asyncio.wait([asyncio.wrap_future(self._latest)], timeout=seconds))[0])

    def stop(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for outcome, function, arguments in iter(self._jobs.get, None):
            try:
                outcome.set_result((function(*arguments), None))
            except StopIteration as error:
                outcome.set_result((None, RuntimeError(repr(error))))  # a coroutine cannot raise it
            except BaseException as error:  # noqa: BLE001 - raised again by `run`
                outcome.set_result((None, error))


def _import_file(path: Path) -> Any:
    source = path.read_bytes()
    # The content is in the name, so a notebook sees an edited file and a check and a judge share
    # one module.
    name = f"_beatblind_{path.stem}_{_hash(f'{path}{source!r}')}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # so that it can import its neighbours
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]

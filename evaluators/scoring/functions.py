"""The user's own functions: finding them, telling when they change, and calling them without hanging the run."""

import asyncio
import hashlib
import importlib
import importlib.util
import inspect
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

Function = Callable[..., Any]


class UserCodeError(BeatblindError):
    """A check, judge, tool, agent or strategy raised or hung. That is never turned into a score."""


def load_object(reference: str, setting: str) -> Any:
    """`reference` is `path.py:name` or `module:name`; `setting` is the config key to name in an error."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f'{setting}: "{reference}" does not name a function. Write it as path.py:name.')
    if where.endswith(".py") and not Path(where).is_file():
        raise InputError(f"{setting}: there is no file {where}. Give its path from the working directory.")
    try:
        module = _import_file(Path(where).resolve()) if where.endswith(".py") else importlib.import_module(where)
    except Exception as error:
        raise InputError(f"{setting}: importing {where} raised {describe(error)}. Fix it and run again.") from error
    if not hasattr(module, name):
        raise InputError(f'{setting}: {where} defines no "{name}".{did_you_mean(name, vars(module))}')
    return getattr(module, name)


def load_function(given: str | Function, setting: str, *parameters: str) -> Function:
    """Fails now, rather than after the first paid call, if the function cannot take `parameters`."""
    function = load_object(given, setting) if isinstance(given, str) else given
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError as error:
        raise InputError(f"{setting} must be a function of ({', '.join(parameters)}): {error}.") from error
    except ValueError:
        pass  # compiled functions may have no signature to read
    return function


def reference_to(given: object) -> str:
    """How a function is named in stored settings."""
    if isinstance(given, str):
        return given
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', '')}"


def source_digest(given: object) -> str:
    """Changes when the code does: the whole file for a reference, and the function's own source for an object."""
    if isinstance(given, partial):
        return _hash(f"{source_digest(given.func)}{given.args}{given.keywords}")
    target: Any = load_object(given, given) if isinstance(given, str) else given
    target = target if hasattr(target, "__qualname__") else type(target)
    try:
        if isinstance(given, str) and (where := given.rpartition(":")[0]).endswith(".py"):
            return _hash(Path(where).read_text(errors="replace"))
        return _hash(inspect.getsource(target))
    except (OSError, TypeError):
        code = getattr(target, "__code__", None)
        constants = [value for value in code.co_consts if not inspect.iscode(value)] if code else ()
        return _hash(f"{reference_to(target)}{code and (code.co_code, code.co_names)}{constants}")


async def call_user(function: Function, *arguments: object, what: str, timeout: float) -> Any:
    """Await a function of either kind. `what` reads like `The check, on task T-7,`."""
    limit, lane = asyncio.timeout(timeout), Lane()
    try:
        async with limit:
            if inspect.iscoroutinefunction(function):
                return await function(*arguments)
            result = await lane.run(function, arguments)
            return await result if inspect.isawaitable(result) else result
    except BeatblindError:
        raise
    except Exception as error:
        if limit.expired():
            raise UserCodeError(f"{what} did not return in {timeout:g} s. Fix it, or raise its timeout.") from None
        raise UserCodeError(f"{what} raised {describe(error)}. Fix it and run again.") from error
    finally:
        lane.stop()


def describe(error: BaseException) -> str:
    """The error with the line that raised it, which stands in for a traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {str(error)[:500]}{'' if isinstance(error, SyntaxError) else place}"


class Lane:
    """One thread for a user's sync calls. A session's hooks share one, since SQLite and browsers are tied to theirs.

    It is a daemon, because an executor's thread that hangs would keep the process from exiting.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Function, tuple[object, ...]] | None] = SimpleQueue()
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
            except (SystemExit, StopIteration) as error:
                outcome.set_result((None, RuntimeError(repr(error))))  # a coroutine cannot raise these
            except Exception as error:  # noqa: BLE001 - raised again by `run`
                outcome.set_result((None, error))


def _import_file(path: Path) -> Any:
    source = path.read_bytes()
    # The content is in the name, so a notebook sees an edited file and a check and a judge share one module.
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

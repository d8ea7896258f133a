"""The values that a function works with and its source does not show.

`make_judge(1)` and `make_judge(99)` have one source. They differ in a closure, as others do in a
default, an attribute or a global. Stored hashes rely on a function with none of these giving "".
"""

import ast
import hashlib
import inspect
import pickle
import re
import sys
import sysconfig
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any
from uuid import uuid4

from evaluators.clashes import PACKAGES
from evaluators.scoring.bytecode import blocks_of, names_in

MAX_DEPTH = 40

# A key that is renewed makes no other function.
_CREDENTIAL = re.compile(r"(?i)api_?key|secret|password|(auth|access|api|hf|bearer)_token")
# Of a library's object, these attributes say which model answers and how.
_MODEL_SETTING = re.compile(r"model|instruction|prompt|temperature")
# Objects of these modules, such as locks, loggers and open files, have no say in a result.
_PLUMBING = {
    *("_thread", "threading", "asyncio", "_asyncio", "concurrent", "queue", "_queue"),
    *("contextvars", "_contextvars", "logging", "_io", "random", "itertools", "os", "typing"),
}
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
# By an object's id. The object is kept too, so that no other can get that id.
_FIRST_SEEN: dict[tuple[int, str], tuple[object, str]] = {}
_MARKS: dict[int, tuple[object, str]] = {}


def captured_state(given: object) -> str:
    """A text that differs when the values do, and is the same in each process if they can be read.

    What the code changes as it runs, such as a counter or a log, does not move it.
    """
    if not _has_state(given):
        return ""
    walk = _Walk()
    # Which attributes matter, and which are counters, is known only once all the code is seen.
    while True:
        known = len(walk.attributes), len(walk.changed)
        state = walk.describe_root(given)
        if known == (len(walk.attributes), len(walk.changed)):
            return state


def is_literal(value: object) -> bool:
    """Whether its `repr` says all of it, and the same in each process."""
    if type(value) is dict:
        return all(map(is_literal, value.items()))
    if type(value) in (list, tuple):
        return all(map(is_literal, value))  # type: ignore[call-overload]
    return isinstance(value, str | bytes | int | float | None)


class _Walk:
    """`held` says that a value was handed to the function, and is not a global that it names.

    A held function or class counts by its source, and a held object that cannot be read is like no
    other. As globals they count for nothing, like the modules that the function imports.
    """

    def __init__(self) -> None:
        self.attributes = {"__call__"}  # that the code reads
        self.changed: set[str] = set()
        self._seen: dict[tuple[int, bool], object] = {}
        self._depth = 0

    def describe_root(self, given: Any) -> str:
        self._seen = {(id(given), True): given}
        if isinstance(given, partial):
            handed = dict(enumerate(given.args)) | given.keywords
            return self._variables(
                {str(name): value for name, value in handed.items() if not is_literal(value)},
                given,
                held=True,
            )
        if inspect.ismethod(given) or inspect.isbuiltin(given):
            owner = given.__self__
            method = getattr(given, "__func__", None)
            if _is_library(owner):
                return self._value(owner, held=False)
            return self._inside(method) + self._value(owner, held=True)
        if inspect.isclass(given) or not callable(given):  # an environment, used by its hooks
            self.attributes.update(name for name in dir(given) if not name.startswith("_"))
        return self._inside(given)

    def _inside(self, value: Any) -> str:
        """What a function, class or object holds, apart from its own source."""
        while _is_library_wrapper(value):
            value = value.__wrapped__
        if isinstance(value, FunctionType):
            return self._function(value)
        if inspect.isclass(value):
            return self._class(value, with_data="<locals>" in value.__qualname__)
        if _is_library(value):
            return self._library_object(value, held=False)
        return self._object(value)

    def _value(self, value: Any, *, held: bool) -> str:
        if isinstance(value, str | bytes | int | float | complex | None):
            return repr(value)
        if (id(value), held) in self._seen:
            return "seen" if held else ""
        if self._depth > MAX_DEPTH:
            return _mark(value)
        if not isinstance(value, tuple | frozenset):  # equal ones may or may not be one object
            self._seen[id(value), held] = value
        self._depth += 1
        described = self._compound(value, held=held)
        self._depth -= 1
        return described

    def _compound(self, value: Any, *, held: bool) -> str:
        if type(value).__module__.partition(".")[0] in _PLUMBING:
            return ""
        if isinstance(value, dict):
            pairs = [
                (self._value(key, held=True), self._value(item, held=True))
                for key, item in list(value.items())
                if not _is_credential(key, item)
            ]
            return _short(f"dict{pairs}")
        if isinstance(value, list | tuple | set | frozenset):
            items = [self._value(item, held=True) for item in list(value)]
            return _short(str(sorted(items) if isinstance(value, set | frozenset) else items))
        if isinstance(value, partial):
            return self._value((value.func, value.args, value.keywords), held=True)
        if isinstance(value, ModuleType):
            used = {name: item for name, item in vars(value).items() if name in self.attributes}
            inside = "" if _is_library(value) else self._variables(used, value, held=False)
            return value.__name__ * held + inside
        if inspect.ismethod(value) or inspect.isbuiltin(value):
            self.attributes.add(value.__name__)
            owner = self._value(value.__self__, held=held or not _is_library(value.__self__))
            return value.__name__ + owner if held or owner else ""
        if inspect.isroutine(value) or inspect.isclass(value):
            if held or not is_defined_at_top(value):
                return _source(value) + self._inside(value)
            is_imported = _is_library(value) and not _is_library_wrapper(value)
            return "" if is_imported else self._inside(value)
        if _is_library(value) and not isinstance(value, SimpleNamespace):
            return self._library_object(value, held=held)
        return _source(type(value)) + self._object(value)

    def _function(self, function: FunctionType) -> str:
        handed = _computed_defaults(function)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # it has no value yet
                handed[name] = cell.cell_contents
        handed.pop("__class__", None)  # of `super()`
        if _is_library(function):
            return self._variables(handed, function, held=True)
        names = names_in(function.__code__)
        self.attributes |= names.attributes
        self.changed |= names.changed
        handed |= {name: value for name, value in vars(function).items() if name[0] != "_"}
        named = {
            name: function.__globals__[name] for name in names.globals & function.__globals__.keys()
        }
        # Lambdas on one line share their source.
        code = _bytecode(function) if function.__name__ == "<lambda>" else ""
        return (
            code
            + self._variables(handed, function, held=True)
            + self._variables(named, function, held=False)
        )

    def _class(self, kind: type, *, with_data: bool) -> str:
        """The methods that the code calls. One that sets an object up changes no counter."""
        members: dict[str, object] = {}
        for base in reversed(kind.__mro__):
            if not _is_library(base):
                members |= vars(base)
        described = []
        for name in sorted(members.keys() & self.attributes):
            member = members[name]
            for wrapped in ("__func__", "fget", "func"):  # static methods and properties
                member = getattr(member, wrapped, member) if hasattr(member, "__get__") else member
            if isinstance(member, FunctionType):
                if (id(member), False) not in self._seen and not name.endswith("init__"):
                    self._seen[id(member), False] = member
                    described.append(self._function(member))
            elif with_data and not hasattr(member, "__get__"):
                described.append(self._variables({name: member}, kind, held=True))
        return "".join(described)

    def _object(self, value: object) -> str:
        """Its plain values, and the others that the code reads, or all if it reads none by name."""
        methods = self._class(type(value), with_data=True)
        fields = _fields(value)
        if not self.attributes.isdisjoint(fields):
            fields = {
                name: item
                for name, item in fields.items()
                if name in self.attributes or isinstance(item, str | int | float | None)
            }
        return methods + self._variables(fields, value, held=True)

    def _library_object(self, value: Any, *, held: bool) -> str:
        """Its pickle; for a client, which has none, its address and settings."""
        hashed = hashlib.sha256()
        with suppress(Exception):  # pickling runs the library's code
            pickle.dump(value, SimpleNamespace(write=hashed.update), protocol=4)
            return hashed.hexdigest()
        fields = _fields(value)
        settings = {
            name: item
            for name, item in fields.items()
            if _MODEL_SETTING.search(name) and not _is_resource(item)
        }
        if settings:
            settings |= {
                name: item for name, item in fields.items() if name[0] != "_" and is_literal(item)
            }
        described = self._variables(settings, value, held=False)
        if held:
            client = fields.get("_client", value)
            described += str(getattr(client, "base_url", None) or "")
            return type(value).__qualname__ + (described or _mark(value))
        return described

    def _variables(self, variables: Mapping[str, object], owner: object, *, held: bool) -> str:
        """`owner` is the function whose variables these are, or the object that has them."""
        prefix = "" if isinstance(owner, FunctionType) else "."
        described = []
        for name, value in sorted(variables.items()):
            if _is_credential(name, value):
                continue
            if prefix + name not in self.changed:
                text = self._value(value, held=held)
            else:
                text = self._as_first_seen(value, owner, name) if held else ""
            if text:
                described.append(f"({name}={text})")
        return "".join(described)

    @staticmethod
    def _as_first_seen(value: object, owner: object, name: str) -> str:
        """Of a value that the code changes. A number is a counter; a dict may hold settings too."""
        is_container = isinstance(value, list | dict | set)
        key = (id(value), "") if is_container else (id(owner), name)
        if key not in _FIRST_SEEN:
            kept = value if is_container else owner
            _FIRST_SEEN[key] = kept, ""  # in case it holds itself
            if value is not None and not isinstance(value, int | float):
                _FIRST_SEEN[key] = kept, _Walk()._value(value, held=True)
        return _FIRST_SEEN[key][1]


def is_defined_at_top(value: Any) -> bool:
    """Whether it is a function or class that a `def` or `class` outside any function made."""
    return "<" not in getattr(value, "__qualname__", "<") and not inspect.ismethod(value)


def _has_state(given: object) -> bool:
    """Our own environments, and a library's plain values, are hashed by those who know them."""
    return callable(given) or not _is_library(given)


def _is_library(value: Any) -> bool:
    """Whether the value, or its class, comes from Python, an installed package or beatblind."""
    if isinstance(value, FunctionType):
        name = value.__globals__.get("__name__", "")
        file = value.__code__.co_filename
    else:
        kind = value if inspect.isclass(value) else type(value)
        name = value.__name__ if isinstance(value, ModuleType) else kind.__module__
        file = getattr(sys.modules.get(name), "__file__", None) or ""
    is_installed = any(folder in file for folder in _LIBRARY_FOLDERS) and name != "__main__"
    is_python = name in sys.builtin_module_names or file.startswith(
        (sysconfig.get_path("stdlib"), "<frozen")
    )
    return is_installed or is_python or name.partition(".")[0] in PACKAGES


def _is_library_wrapper(value: object) -> bool:
    """Such as `functools.cache` or a tracer makes."""
    return not inspect.isclass(value) and _is_library(value) and "__wrapped__" in _fields(value)


def _is_resource(value: object) -> bool:
    """Such as an SDK's `client.models`, which appears on first use."""
    return type(value).__name__.endswith("Models")


def _is_credential(name: object, value: object) -> bool:
    return isinstance(name, str) and isinstance(value, str) and bool(_CREDENTIAL.search(name))


def _fields(value: object) -> dict[str, Any]:
    slots = (
        name
        for base in type(value).__mro__
        for name, member in vars(base).items()
        if inspect.ismemberdescriptor(member) and not name.startswith("__")
    )
    fields = {name: getattr(value, name, None) for name in slots}
    return fields | dict(getattr(value, "__dict__", {}))


def _computed_defaults(function: FunctionType) -> dict[str, object]:
    """Its defaults, unless the source spells them all out, as in `limit=280`."""
    defaults = {f"default {at}": value for at, value in enumerate(function.__defaults__ or ())}
    defaults |= function.__kwdefaults__ or {}
    if defaults:
        with suppress(OSError, SyntaxError, ValueError, TypeError):
            definition = ast.parse(textwrap.dedent(inspect.getsource(function.__code__))).body[0]
            if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
                for default in [*definition.args.defaults, *definition.args.kw_defaults]:
                    ast.literal_eval(default or "None")
                return {}
    return defaults


def _source(value: Any) -> str:
    name = f"{getattr(value, '__qualname__', '')}"
    if _is_library(value) and not _is_library_wrapper(value):
        return f"{getattr(value, '__module__', '')}:{name}"
    try:
        return _short(inspect.getsource(value))
    except (OSError, TypeError):
        return name + (_bytecode(value) if isinstance(value, FunctionType) else "")


def _bytecode(function: FunctionType) -> str:
    described = []
    for block in blocks_of(function.__code__):
        constants = [
            sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
            for constant in block.co_consts
            if not inspect.iscode(constant)
        ]
        described.append((block.co_code, block.co_names, constants))
    return _short(str(described))


def _mark(value: object) -> str:
    """For an object that cannot be read: the same for it alone, and only in this process."""
    return _MARKS.setdefault(id(value), (value, uuid4().hex))[1]


def _short(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]

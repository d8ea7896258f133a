"""What confined code may read: the system's programs and this Python, but not the project."""

import sys
from collections.abc import Iterable
from pathlib import Path

_SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/opt",
    "/nix/store",
    "/var/cache/fontconfig",
)
# The rest of /etc may hold secrets. Under Landlock a hidden file still exists, and Node or Python's
# mimetypes fail on one that they cannot read.
_SETTINGS = (
    *("alternatives", "fonts", "group", "ld.so.*", "localtime", "nsswitch.conf", "passwd"),
    *("mime.types", "apache2/mime.types", "httpd/conf/mime.types", "os-release", "timezone"),
    *("ssl/openssl.cnf", "pki/tls/openssl.cnf", "crypto-policies", "java-*", "python3*"),
)
_PARTS_OF_A_PREFIX = ("bin", "include", "lib", "lib64", "share", "pyvenv.cfg")


def shared() -> list[Path]:
    """The paths that are shown, except for a project that lies in one of them."""
    settings = [path for name in _SETTINGS for path in Path("/etc").glob(name)]
    return list(dict.fromkeys([*map(Path, _SYSTEM), *settings, *_python()]))


def hidden_project() -> Path | None:
    """The working directory, if it would be shown. One in /usr/src/app holds its keys there."""
    project = Path.cwd()
    is_shown = any(project.is_relative_to(path.resolve()) for path in shared())
    return project if is_shown and project != Path("/usr") else None


def inside_project() -> list[Path]:
    """The parts of this Python that lie in a hidden project, and are shown all the same."""
    project = hidden_project()
    return [path for path in _python() if project and path.resolve().is_relative_to(project)]


def shows(path: Path, readable: Iterable[Path]) -> bool:
    """Whether confined code can read an absolute path."""
    project = hidden_project()
    roots = inside_project() if project and path.is_relative_to(project) else shared()
    return any(map(path.is_relative_to, [*roots, *readable]))


def _python() -> list[Path]:
    """A virtual environment's interpreter is a link, perhaps through a linked folder."""
    prefixes = [Path(sys.prefix), Path(sys.base_prefix), Path(sys.base_prefix).resolve()]
    interpreter = Path(sys.executable)
    if interpreter.is_symlink():
        target = interpreter.readlink()
        if target.is_absolute() and target.parent.parent.resolve() in prefixes:
            prefixes.append(target.parent.parent)
    paths = []
    for prefix in prefixes:
        if prefix.resolve() == Path.cwd():  # as after `python -m venv .`
            paths += [prefix / part for part in _PARTS_OF_A_PREFIX]
        else:
            paths.append(prefix)
    return paths

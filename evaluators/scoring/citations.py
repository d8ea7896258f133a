"""The sources that a text cites, in square brackets, and those that an attempt really read."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from evaluators.scoring.attempt import Attempt
from evaluators.tasks.files.cells import parse_json

# One level of nesting, for a name such as "minutes [draft].md".
# A markdown link's target belongs to it.
_BRACKETS = re.compile(r"\[((?:[^\[\]\n]|\[[^\[\]\n]{0,80}\]){1,400})\](?:\(([^()\n]{1,400})\))?")
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_SUFFIX = r"\.(?:md|markdown|txt|rst|html?|pdf|docx?)"
_EXTENSION = re.compile(f"{_SUFFIX}$")
_DECORATION = re.compile(r"^(?:sources?|see)\b:? +|^\^|#[\w-]+$")
# After a name: a page, a date in parentheses, or a range of lines.
_PLACE = re.compile(rf"({_SUFFIX})(?: +(?:pages?|pp?\.?) ?\d[\d -]*| +\([^()]*\)|:[\d-]+)$")
# Some models write these for the brackets and hyphens that they were shown.
_BRACKET_FORMS = str.maketrans("\u3010\u3011\uff3b\uff3d", "[][]")
_HYPHEN = re.compile("[\u2010-\u2013]")
_READING_TOOL = re.compile(r"read|(?:web_?)?fetch", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Citations:
    """What an answer cites.

    `sound` holds sources that were read, by their full names. `unread` holds other files and URLs,
    as cited.
    """

    sound: tuple[str, ...]
    unread: tuple[str, ...]

    @property
    def fault(self) -> str:
        return (
            f"It cites what was never read: {', '.join(self.unread):.300}." if self.unread else ""
        )


def sources_read(attempt: Attempt) -> list[str]:
    """The sources that an attempt read.

    They are `state["read"]` if there is such a list, and otherwise the arguments of the reading and
    fetching calls that succeeded.
    """
    if isinstance(attempt.state, Mapping) and isinstance(
        read := attempt.state.get("read"), list | tuple
    ):
        return [str(name) for name in read]
    calls = (
        call for call in attempt.tool_calls if _READING_TOOL.match(call.name) and not call.failed
    )
    return [name for call in calls for name in _texts_in(call.arguments)]


def citations(text: str, read: Iterable[str]) -> Citations:
    """Find the citations in an answer.

    Brackets that name neither a source in `read`, nor a document or URL, are no citation: `[sic]`,
    `[1]`.
    """
    sources = list(dict.fromkeys(read))
    sound = list[str]()
    unread = list[str]()
    for label, target in _BRACKETS.findall(_CODE.sub("", text.translate(_BRACKET_FORMS))):
        for whole in filter(None, (label, target)):
            is_one_name = any(names(whole, source) for source in sources)  # a name may hold a comma
            for cited in [whole] if is_one_name else re.split(r"[,;]", whole):
                named = [source for source in sources if names(cited, source)]
                sound += named
                if not named and _is_document(cited):
                    unread.append(cited.strip())
    return Citations(tuple(dict.fromkeys(sound)), tuple(dict.fromkeys(unread)))


def names(cited: str, source: str) -> bool:
    """Case, the leading folders and the extension may be left out."""
    short = _plain(cited)
    full = _plain(source)
    return bool(short) and any(
        f"/{name}".endswith(f"/{short}") for name in (full, _EXTENSION.sub("", full))
    )


def without_citations(text: str) -> str:
    """Remove citations from a reply. A link keeps its own words.

    A file's name may hold the very words that a reply is searched for.
    """

    def words(match: re.Match[str]) -> str:
        is_name = " " not in match[1].strip() or any(map(_is_document, re.split(r"[,;]", match[1])))
        return " " if is_name and not match[1].startswith('"') else f" {match[1]} "

    return _BRACKETS.sub(words, text.translate(_BRACKET_FORMS))


def _is_document(cited: str) -> bool:
    return "://" in cited or _EXTENSION.search(_plain(cited)) is not None


@lru_cache(maxsize=4096)  # each citation is held against every source
def _plain(name: str) -> str:
    folded = _HYPHEN.sub(
        "-", unicodedata.normalize("NFKC", name.translate(_BRACKET_FORMS))
    ).casefold()
    bare = _DECORATION.sub("", folded.replace("\\", "/").strip(" `*'\"[]"))
    return _PLACE.sub(r"\1", bare).strip(" `*'\"").removeprefix("./").rstrip("/")


def _texts_in(arguments: str) -> Iterator[str]:
    if isinstance(given := parse_json(arguments), dict):
        yield from (value for value in given.values() if isinstance(value, str))

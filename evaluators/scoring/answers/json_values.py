"""The JSON value in a reply, and one spelling for all values that are equal."""

import ast
import json
import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from evaluators.scoring.answers.final_answer import (
    after_second_thoughts,
    denies,
    ends_in_doubt,
    statement,
)
from evaluators.scoring.answers.numerals import spell_decimal
from evaluators.scoring.fences import fenced_blocks
from evaluators.scoring.thoughts import without_thoughts

MAX_NESTING = 100
_SEVERAL = "The reply holds several JSON values. Reply with one, or with a list."

# An opening bracket that prose is unlikely to hold.
# Near misses count, so that their error can be reported.
_OPENING = re.compile(
    r"""\{\s*+(?:["'}\u201c]|//|\w++\s*+:)|\[\s*+(?:[-\d"'{\[\]]|true|false|null)"""
)
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.DOTALL)
_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+(?<=\d)|true|false|null')
_BARE_WORD = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|\w++""")
# With one backslash, \frac would be a form feed and "rac".
_LATEX_COMMAND = re.compile(
    r"(\\\\)|\\(?=[abfv][a-z]{2}|(?:times|text|theta|tan|tfrac|right|neq)(?![a-z]))"
)
_HOLDS_RECORD = re.compile(r"[\[\s]*+\{\s*+[^}\s]")
_CALL = re.compile(r'"(?:arguments|parameters|args)"\s*+:')
_NO_WORDS = re.compile(r"(?:```\w*+|</?[\w|]++>|\[/?\w++\]|\bor\b|\W)*+")
_CITATION = re.compile(r"\[\d{1,2}\]")
_ANSWER_FIELDS = (
    "finalanswer",
    "answer",
    "answers",
    "label",
    "choice",
    "result",
    "prediction",
    "value",
)
_REASON_FIELD = re.compile(
    r"reason|explan|rationale|justif|thought|thinking|analysis|steps|evidence|^why$", re.I
)
_ASIDE_FIELD = re.compile(r"confiden|probab|certain|comment|notes?$|source|citation|^units?$", re.I)


class _Spelled(str):
    """A number in its one exact spelling."""

    __slots__ = ()


def extract_json(text: str) -> Any:
    """The JSON value of a reply.

    The ValueError's message is written for the model that has to try again.
    """
    return _parse(_locate(without_thoughts(text)), _integer, _real)


def normalize_json(text: str) -> str | None:
    try:
        value = _parse(_locate(text), _spelled, _spelled)
    except ValueError:
        return None
    spelled = unicodedata.normalize("NFC", _canonical(value))
    return spelled.encode("utf-8", "backslashreplace").decode()  # a lone surrogate stays an escape


def answer_in_json(text: str, fields: Sequence[str] = ()) -> str | None:
    """The answer in a JSON reply.

    It is the field named as the answer, or else the values apart from reasons and confidence.
    """
    if "{" not in text:
        return None
    try:
        source = _locate(text)
        value = _parse_loosely(source)
    except ValueError:
        return None
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    before, _, after = text.rpartition(source)
    # Prose may quote an object.
    # It is the reply only if it stands on lines of its own, and no answer is stated below.
    is_apart = re.search(r"(?:^|[\n:`]|json)$", before.rstrip(" \t\r")[-4:]) and re.match(
        r"[ \t\r]*+(?:$|[\n`])", after
    )
    if not isinstance(value, dict) or statement(after):
        return None
    if not (
        (is_apart or not after.strip()) if _named(value) else is_apart and not statement(before)
    ):
        return None
    while isinstance(value, dict):
        said = {
            name: member
            for name, member in value.items()
            if not (_REASON_FIELD.search(name) or (fields and denies(name)))
        }
        claims = _named(value) or _named(value, fields)
        claims = (
            claims
            or [member for name, member in said.items() if not _ASIDE_FIELD.search(name)]
            or list(said.values())
        )
        if len(claims) != 1:
            return " ; ".join(map(_plain, claims)) or None
        (value,) = claims
    return _plain(value)


def _parse_loosely(source: str) -> Any:
    """Parse JSON, allowing a raw line break, a trailing comma or Python's quotes.

    These leave the answer plain, and only judge=json grades the form.
    """
    source = _LATEX_COMMAND.sub(lambda found: found[1] or "\\\\", source)
    with suppress(ValueError):
        return _parse(source, str, str)
    if any(depth > MAX_NESTING for _, depth in _depths(source)):
        raise ValueError("too deep")
    try:
        with warnings.catch_warnings(action="ignore"):
            written = ast.literal_eval(
                _BARE_WORD.sub(_in_python, source.replace("\n", " ").replace("\r", ""))
            )
        return json.loads(json.dumps(written), parse_int=str, parse_float=str)
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError("not a literal") from error


def _in_python(found: re.Match[str]) -> str:
    return {"true": "True", "false": "False", "null": "None"}.get(found[0], found[0])


def _named(record: dict[str, Any], names: Sequence[str] = _ANSWER_FIELDS) -> list[Any]:
    fields = {re.sub(r"[\W_]", "", name).lower(): member for name, member in record.items()}
    return [fields[name] for name in names if name in fields][:1]


def _plain(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_plain, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def compare_fields(given: str, wanted: str) -> dict[str, list[str]]:
    """Sort the field paths of two normalized values: right, wrong, missing, not expected."""
    given_leaves, wanted_leaves = (
        dict(_leaves(_parse(document, _spelled, _spelled), ())) for document in (given, wanted)
    )
    found: dict[str, list[str]] = {"right": [], "wrong": [], "missing": [], "not expected": []}
    for path in wanted_leaves | given_leaves:
        if path not in given_leaves:
            outcome = "missing"
        elif path not in wanted_leaves:
            outcome = "not expected"
        else:
            outcome = "right" if given_leaves[path] == wanted_leaves[path] else "wrong"
        found[outcome].append(".".join(path))
    return found


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """A list is one field."""
    if isinstance(value, dict) and (value or not path):
        for name, member in value.items():
            yield from _leaves(member, (*path, name))
    else:
        yield path, _canonical(value)


def _locate(text: str) -> str:
    """Find the JSON in a reply.

    It is the whole reply if that is one value. Otherwise it is the last value that is fenced or
    stated, else the last object, else the only list.
    """
    text = text.strip().removeprefix("\ufeff")
    if not text:
        raise ValueError("The reply is empty. Reply with JSON.")
    places = list(_bracketed(text))
    spans = [text[start:end] for start, end in places]
    if _SCALAR.fullmatch(text) or spans == [text]:
        return text
    _refuse_several(text, spans)
    ends = [0, *(end for _, end in places)]
    leads = [text[end:start] for end, (start, _) in zip(ends, places, strict=False)]
    stated_at = max((at for at, lead in enumerate(leads) if _states(lead)), default=None)
    blocks = [
        block.body.strip()
        for block in fenced_blocks(text if stated_at is None else text[ends[stated_at] :])
        if block.language in ("", "json", "jsonc", "json5")
    ]
    for body in reversed(blocks):
        if _SCALAR.fullmatch(body) or _OPENING.match(body):
            return body
    if stated_at is not None:
        return spans[stated_at]
    spans = [span for span, lead in zip(spans, leads, strict=True) if not ends_in_doubt(lead)]
    stated = statement(text)
    if stated and _SCALAR.fullmatch(scalar := stated.answer.rstrip(".").strip("`*")):
        return scalar
    if not spans:
        raise ValueError("The reply holds no JSON value. Reply with JSON only.")
    if records := list(filter(_HOLDS_RECORD.match, spans)):
        return records[-1]
    lists = {span for span in spans if not _CITATION.fullmatch(span)} or set(spans)
    if len(lists) > 1 and not (spans[-1] in lists and text.rstrip(".`*").endswith(spans[-1])):
        raise ValueError(_SEVERAL)
    return spans[-1] if len(lists) > 1 else lists.pop()


def _states(lead: str) -> bool:
    """Whether the words before a value give it as the answer, or as a correction."""
    stated = statement(f"{lead}?")
    correction = after_second_thoughts(lead)
    is_corrected = correction != lead and correction.rstrip()[-1:] in ("", ":")
    return is_corrected or bool(stated and stated.answer.strip("`*") == "?")


def _refuse_several(text: str, spans: Sequence[str]) -> None:
    """Refuse a reply whose objects are several answers.

    The last of several objects may correct the others, but not if all are calls, or no word parts
    them.
    """
    records = list(dict.fromkeys(span for span in spans if not _CITATION.fullmatch(span)))
    if len(records) < 2:
        return
    before_last = text[: text.rindex(records[-1])].rpartition(records[-2])[2]
    are_calls = all(_CALL.search(record) for record in records[-2:])
    if are_calls or _NO_WORDS.fullmatch(before_last):
        raise ValueError(_SEVERAL)


def _bracketed(text: str) -> Iterator[tuple[int, int]]:
    """The outermost bracketed spans.

    A span that was cut off runs to the end, so no piece of it passes for the whole.
    """
    end = 0
    while opening := _OPENING.search(text, end):
        end = next(
            (position for position, depth in _depths(text, opening.start()) if depth == 0),
            len(text),
        )
        yield opening.start(), end


def _depths(text: str, start: int = 0) -> Iterator[tuple[int, int]]:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        if text[token.start()] != '"':
            depth += 1 if token[0] in "[{" else -1
            yield token.end(), depth


def _parse(source: str, integer: Callable[[str], Any], real: Callable[[str], Any]) -> Any:
    if any(depth > MAX_NESTING for _, depth in _depths(source)):
        raise ValueError(f"The JSON is nested more than {MAX_NESTING} levels deep. Flatten it.")
    try:
        return json.loads(
            source,
            parse_int=integer,
            parse_float=real,
            parse_constant=_refuse,
            object_pairs_hook=_object,
        )
    except json.JSONDecodeError as error:
        if error.pos >= len(source) or error.msg.startswith("Unterminated"):
            raise ValueError(
                "The JSON ends before it is complete. Close every quote and bracket."
            ) from error
        near = source[max(0, error.pos - 20) : error.pos + 20]
        raise ValueError(
            f"The JSON is not valid at line {error.lineno}, column {error.colno}, near `{near}`: "
            f"{error.msg.removesuffix(' at')}."
        ) from error


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(
            f"The JSON gives the key {json.dumps(repeated[:60])} twice. Give each key once."
        )
    return value


def _refuse(numeral: str) -> Any:
    raise ValueError(f"JSON cannot hold the number {numeral[:40]}. Use null or a string.")


def _integer(numeral: str) -> Any:
    # Python refuses to convert much longer ones.
    return int(numeral) if len(numeral) <= 4000 else _refuse(numeral)


def _real(numeral: str) -> Any:
    return number if math.isfinite(number := float(numeral)) else _refuse(numeral)


def _spelled(numeral: str) -> _Spelled:
    return _Spelled(spell_decimal(numeral) or _refuse(numeral))


def _canonical(value: Any) -> str:
    if isinstance(value, dict):
        return (
            "{"
            + ",".join(f"{_canonical(key)}:{_canonical(value[key])}" for key in sorted(value))
            + "}"
        )
    if isinstance(value, list):
        return "[" + ",".join(map(_canonical, value)) + "]"
    return str(value) if isinstance(value, _Spelled) else json.dumps(value, ensure_ascii=False)

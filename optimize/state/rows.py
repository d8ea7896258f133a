"""How the ledger knows a row again when it is reworded or filed anew, without storing its words."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from directives.digest import digest
from evaluators.tasks.task import Example

# Where fewer of the ids that two sets of rows share have the same answer, the ids were reused.
SAME_ROWS = 0.9
_LIKENESS = "like "


def row_marks(examples: Sequence[Example]) -> dict[str, str]:
    """The marks that a ledger entry keeps of its rows.

    Under a digest of a row's id stand a digest of its answer and its prompt's length. Under its
    likeness, which its near copies share, stands the name of its family.
    """
    families = {
        _LIKENESS + example.likeness: example.dealt_family
        for example in examples
        if example.likeness
    }
    return _marks_by_id(examples) | families


def family_names(entry: Mapping[str, Any]) -> set[str]:
    rows = entry.get("rows", {})
    return {family for mark, family in rows.items() if mark.startswith(_LIKENESS)}


def seen_in(entry: Mapping[str, Any], examples: Sequence[Example]) -> set[str]:
    """The hashes of an entry's tasks, and of the examples that reword or copy its rows."""
    hashes = set(entry["tasks"])
    marks = entry.get("rows", {})
    hashes |= {example.task.hash for example in _reworded(marks, examples)}
    copied = {
        example.family
        for example in examples
        if _LIKENESS + example.likeness in marks or not hashes.isdisjoint(example.relatives)
    }
    return hashes | {example.task.hash for example in examples if example.family in copied}


def _marks_by_id(examples: Sequence[Example]) -> dict[str, str]:
    marks = {}
    for example in examples:
        if example.task.id != f"t-{example.task.hash[:10]}":
            mark = _id_mark(example)
            marks[mark] = f"{digest(mark, example.key.answer)[:8]} {len(example.task.prompt)}"
    return marks


def _id_mark(example: Example) -> str:
    return digest(example.task.id.removeprefix("test/"))[:16]


def _reworded(marks: Mapping[str, str], examples: Sequence[Example]) -> list[Example]:
    """The examples whose ids are marked, if those ids still name the same rows."""
    shared = [example for example in examples if marks and _id_mark(example) in marks]
    if not shared:
        return []
    agreeing = 0
    lengths = []
    growths = []
    for mark, now in _marks_by_id(shared).items():
        old_answer, old_length = marks[mark].split()
        answer, length = now.split()
        agreeing += old_answer == answer
        lengths.append(length)
        growths.append(int(length) - int(old_length))
    # Answers that agree are evidence only if they vary, and so are lengths that all grew alike.
    grew_alike = _mostly_equal(growths) and not _mostly_equal(lengths)
    answers_vary = not _mostly_equal(example.key.answer for example in shared)
    is_same = agreeing >= SAME_ROWS * len(lengths) and (grew_alike or answers_vary)
    return shared if is_same else []


def _mostly_equal(values: Iterable[object]) -> bool:
    counts = Counter(values)
    return max(counts.values()) >= SAME_ROWS * counts.total()

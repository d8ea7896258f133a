"""Finding rows that are one task filed again: the same words and key, in another frame.

The frame is what filing changes: references, greetings, signatures and a shared template. Other
numbers and names are part of it only where the keys show that they decide nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from directives.compose import text_of
from directives.digest import digest
from evaluators.tasks.phrases import phrases_of, shared_phrases
from evaluators.tasks.task import Example
from evaluators.tasks.wording import MOST_WORDS_IN_A_NAME, Sentence, is_courtesy, read_sentences

# A sentence is a template's if it stands in this many different prompts, and this share of those
# have another key than the commonest.
TEMPLATE_PROMPTS, TEMPLATE_OTHER_KEYS = 4, 0.25
TEMPLATE_SHARE_WITHOUT_KEYS = 0.15
# Where this share of all rows has one wording, their numbers are all that they ask.
ONLY_WORDING = 0.9
# The share of one wording's rows that must have one key for its slots to decide nothing. It is
# below 1, since copies are sometimes labelled differently.
AGREE_DESPITE_SLOTS, AGREE_DESPITE_REFERENCES = 0.9, 0.7
MOST_SLOTS_TRIED = 8  # in one wording, since each try reads all its rows
FEWEST_TO_SHOW = 10
# Two wordings are one with a word or two changed if they share this much of their phrases.
PHRASE_WORDS, FEWEST_SHARED, LEAST_SHARE, MOST_UNSHARED = 3, 6, 0.65, 8
FEWEST_SHARED_WITHOUT_KEY = 14  # in a short prompt, the changed word may be what it asks
MOST_WORDINGS_WITH_PHRASE = 50

Words = tuple[str, ...]


class _Place(NamedTuple):
    after_words: int
    order: int
    is_reference: bool


@dataclass(frozen=True, slots=True)
class _Row:
    """`key` is empty where the row has none. `attached` stands for its images and tool calls."""

    words: Words
    slots: Mapping[_Place, str]
    key: str
    attached: str


def find_near_copies(examples: Sequence[Example]) -> tuple[list[str], list[tuple[int, int]]]:
    """Each example's likeness, which its copies share, and the pairs of positions that are copies.

    The pairs also link copies in which a word or two differ, and whose likenesses therefore do.
    """
    rows = _rows(examples)
    by_wording: defaultdict[Words, list[int]] = defaultdict(list)
    for at, row in enumerate(rows):
        by_wording[row.words].append(at)
    likenesses = [""] * len(rows)
    pairs = []
    # For each wording, one position for each set of things that tells its rows apart.
    firsts: dict[Words, dict[Hashable, int]] = {}
    for words, positions in by_wording.items():
        alike = [rows[at] for at in positions]
        is_only = not words or (len(alike) > 1 and len(alike) >= ONLY_WORDING * len(rows))
        deciding = _deciding_places(alike, is_only_wording=is_only)
        firsts[words] = {}
        for at, row in zip(positions, alike, strict=True):
            values = tuple(value for place, value in row.slots.items() if place in deciding)
            if not (words or values):
                values = (examples[at].task.hash,)
            traits = (values, row.key, row.attached)
            likenesses[at] = digest(" ".join(words), traits)[:16]
            if (first := firsts[words].setdefault(traits, at)) != at:
                pairs.append((first, at))
    for words, other, shared in _close_wordings(list(firsts)):
        for common in firsts[words].keys() & firsts[other].keys():
            first, second = firsts[words][common], firsts[other][common]
            if rows[first].key or shared >= FEWEST_SHARED_WITHOUT_KEY:
                pairs.append((first, second))
    return likenesses, pairs


def _rows(examples: Sequence[Example]) -> list[_Row]:
    prompts = read_sentences("\n".join(map(text_of, example.task.messages)) for example in examples)
    keys = [_key_of(example) for example in examples]
    prompts = [_without_courtesies(sentences) for sentences in prompts]
    template = _template_sentences(prompts, keys)
    # Among a few wordings, a name that stands alone may well be what is asked.
    are_varied = len({_wording(sentences) for sentences in prompts}) >= FEWEST_TO_SHOW
    rows = []
    for example, sentences, key in zip(examples, prompts, keys, strict=True):
        content = _content(sentences, template, has_key=bool(key), are_varied=are_varied)
        rows.append(_Row(*_words_and_slots(content), key, _attached(example)))
    return rows


def _content(
    sentences: list[Sentence], template: set[Words], *, has_key: bool, are_varied: bool
) -> list[Sentence]:
    """The sentences outside the frame, or all if there is nothing but a frame."""
    if all(sentence.words in template or not sentence.words for sentence in sentences):
        return sentences
    content = []
    for sentence in sentences:
        is_lone_name = are_varied and not (sentence.words or has_key)
        is_frame = sentence.words in template or is_lone_name
        # Without a key, nothing shows that the numbers in a template are not what is asked.
        if not is_frame or (not has_key and _has_number(sentence)):
            content.append(sentence)
    return content


def _wording(sentences: Iterable[Sentence]) -> tuple[Words, ...]:
    return tuple(sentence.words for sentence in sentences if sentence.words)


def _key_of(example: Example) -> str:
    """The answer, or else the hidden columns. A logged reply, in `outputs`, is no key."""
    if answer := " ".join(example.key.answer.casefold().split()):
        return answer.rstrip(".") or answer
    hidden = {
        name: cell
        for name, cell in example.key.fields.items()
        if cell and name.partition(".")[0] != "outputs"
    }
    return digest(hidden) if hidden else ""


def _attached(example: Example) -> str:
    parts = []
    for message in example.task.messages:
        if isinstance(content := message.get("content"), list):
            parts += [part for part in content if "text" not in part]
        parts += message.get("tool_calls") or ()
    return digest(parts) if parts else ""


def _has_number(sentence: Sentence) -> bool:
    return any(slot.value[0].isdigit() and not slot.is_reference for slot in sentence.slots)


def _without_courtesies(sentences: list[Sentence]) -> list[Sentence]:
    """Without greetings, sign-offs, and a name that follows a sign-off."""
    kept: list[Sentence] = []
    after_courtesy = False
    for sentence in sentences:
        is_name = after_courtesy and kept and len(sentence.words) < MOST_WORDS_IN_A_NAME
        after_courtesy = is_courtesy(sentence)
        if not (after_courtesy or (is_name and sentence is sentences[-1])):
            kept.append(sentence)
    return kept if any(sentence.words for sentence in kept) else sentences


def _template_sentences(prompts: Sequence[Sequence[Sentence]], keys: Sequence[str]) -> set[Words]:
    """The sentences that stand in most prompts, or in several with different keys."""
    distinct = set(zip(map(_wording, prompts), keys, strict=True))
    keys_beside: defaultdict[Words, list[str]] = defaultdict(list)
    for wording, key in distinct:
        for words in set(wording):
            keys_beside[words].append(key)

    def is_template(beside: Sequence[str]) -> bool:
        if len(beside) < TEMPLATE_PROMPTS:
            return False
        if not any(beside):
            return len(beside) > TEMPLATE_SHARE_WITHOUT_KEYS * len(distinct)
        return 2 * len(beside) > len(distinct) or 1 - _commonest(beside) >= TEMPLATE_OTHER_KEYS

    return {words for words, beside in keys_beside.items() if is_template(beside)}


def _words_and_slots(sentences: Iterable[Sentence]) -> tuple[Words, dict[_Place, str]]:
    words: list[str] = []
    slots: dict[_Place, str] = {}
    for sentence in sentences:
        for slot in sentence.slots:
            slots[_Place(len(words) + slot.after_words, len(slots), slot.is_reference)] = slot.value
        words += sentence.words
    return tuple(words), slots


def _deciding_places(rows: Sequence[_Row], *, is_only_wording: bool) -> set[_Place]:
    """The slots in which rows of one wording must agree to be copies."""
    places = {place for row in rows for place in row.slots}
    values = {place for place in places if not place.is_reference}
    if not any(row.key for row in rows):
        return places if is_only_wording else values
    agreement = _commonest([row.key for row in rows])
    if not is_only_wording and agreement >= AGREE_DESPITE_SLOTS:
        return set()
    if not is_only_wording and agreement >= AGREE_DESPITE_REFERENCES:
        return values
    return places if agreement == 1 else _without_idle_places(rows, places, chance=agreement)


def _without_idle_places(rows: Sequence[_Row], places: set[_Place], chance: float) -> set[_Place]:
    """Drop a slot if rows that differ only in it agree far more often than by `chance`."""
    variety = Counter(place for place, _ in {item for row in rows for item in row.slots.items()})
    order = sorted(places, key=lambda place: (not place.is_reference, -variety[place], place))
    needed = chance + AGREE_DESPITE_REFERENCES * (1 - chance)
    groups, agreeing = _grouped(rows, places)
    for place in order[:MOST_SLOTS_TRIED]:
        fewer, now_agreeing = _grouped(rows, places - {place})
        merged = groups - fewer
        # A few equal keys are luck, and a few groups are the classes of a rule, not tasks.
        is_shown = place.is_reference or not merged or min(merged, fewer) >= FEWEST_TO_SHOW
        if is_shown and now_agreeing - agreeing >= needed * merged:
            places = places - {place}
            groups = fewer
            agreeing = now_agreeing
    return places


def _grouped(rows: Sequence[_Row], places: set[_Place]) -> tuple[int, int]:
    """How many groups these slots make, and how many rows repeat the key of another in theirs."""
    keys: defaultdict[Words, list[str]] = defaultdict(list)
    for row in rows:
        keys[tuple(value for place, value in row.slots.items() if place in places)].append(row.key)
    repeats = (max(Counter(group).values()) - 1 for group in keys.values() if len(group) > 1)
    return len(keys), sum(repeats)


def _commonest(keys: Sequence[str]) -> float:
    """The share of the commonest key."""
    return max(Counter(keys).values()) / len(keys) if len(keys) > 1 else 1.0


def _close_wordings(wordings: Sequence[Words]) -> Iterator[tuple[Words, Words, int]]:
    """Pairs that differ in a word or two, with the number of phrases that they share."""
    phrases = (phrases_of(words, PHRASE_WORDS) for words in wordings)
    most = min(MOST_WORDINGS_WITH_PHRASE, max(2, len(wordings) // 4))
    for overlap in shared_phrases(phrases, most_texts=most, fewest_shared=FEWEST_SHARED):
        first, second = wordings[overlap.first], wordings[overlap.second]
        longer = max(overlap.uncommon)
        if overlap.shared >= max(LEAST_SHARE * longer, longer - MOST_UNSHARED):
            yield first, second, overlap.shared

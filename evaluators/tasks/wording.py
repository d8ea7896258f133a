"""A prompt as sentences of folded words, apart from the slots that filing it again would change."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# Thai, Lao, Burmese, Khmer, Japanese and Chinese: each character is a word.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_DATE = (
    r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?,? )?"
    rf"(?:(?:{_DAY}\.?[ -](?:of )?{_MONTH}|{_MONTH} {_DAY})(?:,?[ -]\d{{4}})?|{_MONTH} \d{{4}}"
    r"|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:t\d[\d:.+z-]*)?)"
    r"|(?:\d{4}年)?\d\d?月\d\d?日|\d\d?:\d\d(?::\d\d)?(?: ?[ap]m\b)?"
)
_LABEL = (
    r"(?:ticket|case|order|ref|reference|id|issue|request|invoice|account|task|item|row|question)"
    r"(?: (?:no|nr|number|id)\b\.?)?[\"']?:? ?[\"'#]?"
)
_CODE = r"(?:[a-z]{1,12}[-_]?)?\d[a-z\d_-]*"
_REFERENCES = (
    _DATE,
    r"[a-z\d][\w.+-]{0,63}@[a-z\d.-]+[a-z]",
    r"https?://[!-~]+",
    rf"(?:{_LABEL}|#){_CODE}",  # Ticket no. 12, #A7
    r"[a-z]{1,12}[-_]?\d{3}[a-z\d_-]*",  # INC-0042
    r"(?=[a-f]*\d)(?=\d*[a-f-])[\da-f]{8}[\da-f-]*(?![a-z])",  # a UUID or a hash
    r"\d{3,}(?:-\d{3,}){2,}|(?<=\+)\d\d?(?: \d{2,4}){3,4}",  # a phone number
    r"\d{3,}(?=[\])]|:(?!\d)| - [a-z])",  # [1042], 1042:
    r"(?:(?<=号)|(?<=工单)|(?<=订单)|(?<=チケット))\d+",
)
_TOKEN = re.compile(
    # The look ahead spares most words the trial of every form.
    rf" ?(?:((?<![a-z\d])(?=[^\d@/]{{0,32}}+[\d@/])(?:{'|'.join(_REFERENCES)}))"
    r"|(\d+(?:[.,]\d+)*)"
    # Signs of arithmetic, emoji and the vowel marks of Indic scripts all tell prompts apart.
    rf"|({_LETTER}+|[{_UNSPACED}]|[+*/=<>^%]|[^\w\x00-\xbf\u2000-\u206f\u3000-\u303f])"
    r"|[.!?:;|](?!\S)|[。、\]]|(?<=[^\x00-\u2fff])[!?:,])"  # the end of a sentence
)
_SPACES = re.compile(r"[^\S\n]{2,}|[^\S\n ]")
_WORD = re.compile(rf"{_LETTER}+")
# A capital shows a name inside a sentence, before another capital, or in a word that stands alone.
_MAYBE_NAME = re.compile(
    rf"\b(?![a-z])(?:(?:(?<=[\w,-] )|(?<=[(~\u2013\u2014])){_LETTER}{{2,}}"
    rf"|{_LETTER}{{2,}}(?= [A-Z][a-z]|:|\s*$))"
)
_GREETING = re.compile(
    r"(?:hi|hello|hey|dear|good (?:morning|afternoon|evening)|hallo|hola|bonjour) "
)
_SIGN_OFF = re.compile(
    r"(?:(?:many )?thanks|thank you|cheers|(?:(?:kind|best|warm) )?regards|best(?: wishes)?"
    r"|(?:yours )?sincerely|sent from my"
    r"|(?:mit freundlichen|viele) grüssen?|cordialement|saludos) "
)
MOST_WORDS_IN_A_NAME = 3


class Slot(NamedTuple):
    """A number or a name. A reference, such as a date or a ticket's number, only files a row."""

    after_words: int
    value: str
    is_reference: bool


class Sentence(NamedTuple):
    words: tuple[str, ...]
    slots: tuple[Slot, ...]


def read_sentences(texts: Iterable[str]) -> list[list[Sentence]]:
    """The sentences of each text. All are read together, since that tells which words are names."""
    prompts = [_SPACES.sub(" ", unicodedata.normalize("NFKC", text)).split("\n") for text in texts]
    # Each distinct line is read once, which makes a long shared template cheap.
    lines = {line for prompt in prompts for line in prompt}
    names = _names(lines)
    read = {line: list(_sentences(line, names)) for line in lines}
    return [[sentence for line in prompt for sentence in read[line]] for prompt in prompts]


def is_courtesy(sentence: Sentence) -> bool:
    """Whether it only greets or signs off, as "Hi team" and "Thanks, anna" do."""
    if len(sentence.words) > 2 * MOST_WORDS_IN_A_NAME:
        return False
    text = " ".join(sentence.words) + " "
    if greeting := _GREETING.match(text):
        return len(text[greeting.end() :].split()) <= 1
    sign_off = _SIGN_OFF.match(text)
    return bool(sign_off and len(text[sign_off.end() :].split()) < MOST_WORDS_IN_A_NAME)


def _sentences(line: str, names: set[str]) -> Iterator[Sentence]:
    words: list[str] = []
    slots: list[Slot] = []
    for reference, number, word in [*_TOKEN.findall(line.casefold()), ("", "", "")]:
        if word and word not in names:
            words.append(word)
        elif value := reference or number or word:
            slots.append(Slot(len(words), value, is_reference=bool(reference)))
        elif words or slots:
            yield Sentence(tuple(words), tuple(slots))
            words = []
            slots = []


def _names(lines: Iterable[str]) -> set[str]:
    """The words that are capitalised as names are, more often than they are in lower case."""
    capitalised: Counter[str] = Counter()
    written: Counter[str] = Counter()
    for line in lines:
        words = _WORD.findall(line)
        written.update(words)
        if len(words) <= MOST_WORDS_IN_A_NAME or not line.istitle():
            capitalised.update(filter(str.istitle, _MAYBE_NAME.findall(line)))
    return {
        word.casefold()
        for word, count in capitalised.items()
        if count > written[word.lower()] and not _is_courtesy_word(word.casefold())
    }


def _is_courtesy_word(word: str) -> bool:
    return bool(_GREETING.match(f"{word} ") or _SIGN_OFF.match(f"{word} "))

"""F1 over words, as SQuAD defines it, except that signs which change a meaning are kept."""

import re
import unicodedata
from collections import Counter

_BY_SIGN = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese have no spaces
_TOKEN = re.compile(rf"[{_BY_SIGN}]|[<>\u2264\u2265]|[^\s<>\u2264\u2265{_BY_SIGN}]+")
_GROUPING = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# As in 2.5, 1/2, 3:30, -5, .5, B+, C++, C#, B-, 2*3 and x != 5.
_MEANINGFUL = re.compile(
    r"(?<=\d)[.:/^-](?=\d)|(?<![\w.)])(?:-(?=[$.]?\d)|\.(?=\d))|(?<=\w)(?:\+++|[#-])(?![\w-])"
    r"|(?<=\d) ?\* ?(?=\d)|(?<=\w) ?(?:\+|!=) ?(?=\w)"
)
_ARTICLES = ("a", "an", "the")


def overlap(given: str, wanted: str) -> float:
    given_words, wanted_words = _words(given), _words(wanted)
    if not given_words or not wanted_words:
        return float(given == wanted)
    return 2 * (given_words & wanted_words).total() / (given_words.total() + wanted_words.total())


def _words(text: str) -> Counter[str]:
    text = re.sub(r"(?<=\d),(?=\d)", " ", _GROUPING.sub("", text)).replace("\u2013", "-")
    kept = {index for found in _MEANINGFUL.finditer(text) for index in range(*found.span())}
    bare = "".join(char for index, char in enumerate(text) if index in kept or not _is_mark(char))
    words = _TOKEN.findall(bare)
    # No article ends an answer: the "a" of "hepatitis a" is a name.
    return Counter([word for word in words[:-1] if word not in _ARTICLES] + words[-1:])


def _is_mark(char: str) -> bool:
    return unicodedata.category(char)[0] == "P" or char in "$+=^`|~"

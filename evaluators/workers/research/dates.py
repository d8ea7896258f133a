"""The day that a document or a task's cutoff names."""

import re
import unicodedata
from datetime import date

from directives.errors import InputError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*\.?"
YEAR_FIRST = re.compile(
    r"(?<!\d)(?P<y>(?:19|2\d)\d\d)([-_./]?)(?P<m>0[1-9]|1[0-2])\2(?P<d>[0-3]\d)(?!\d)"
)
_FORMS = (
    YEAR_FIRST,
    re.compile(r"(?<!\d)(?P<y>\d{4})[-./](?P<m>\d\d?)[-./](?P<d>\d\d?)(?!\d)"),
    re.compile(rf"(?<!\d)(?P<d>\d\d?)(?:st|nd|rd|th)?[ .-]+{_MONTH}[ ,-]+(?P<y>\d{{4}})"),
    re.compile(rf"{_MONTH} +(?P<d>\d\d?)(?:st|nd|rd|th)?[ ,]+(?P<y>\d{{4}})"),
)
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?)[-./](\d\d?)[-./](\d{4})")


def read_date(text: str) -> date:
    """The latest date in `text`.

    03/04/2031 is refused, since a guess could let a later document through.
    """
    plain = unicodedata.normalize("NFKC", text).casefold()
    days = [
        (
            int(found["y"]),
            _MONTHS.index(found["m"]) + 1 if found["m"] in _MONTHS else int(found["m"]),
            int(found["d"]),
        )
        for form in _FORMS
        for found in form.finditer(plain)
    ]
    for first, second, year in _YEAR_LAST.findall(plain):
        month, day = sorted((int(first), int(second)))
        if month != day <= 12:
            raise InputError(f'in "{text:.60}" the day and the month could be either way round')
        days.append((int(year), month, day))
    try:
        return date(*max(days))
    except ValueError:  # there is none, or one such as 30 February
        raise InputError(f'"{text:.60}" is no date') from None

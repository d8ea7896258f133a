"""Gives each number one exact spelling.

It works on digits, so no length or exponent can round a number or make it slow.
"""

import re
from fractions import Fraction

_MAX_ZEROS = 100  # written out; beyond that the spelling has an exponent
_MAX_EXPONENT_DIGITS = 18
_MAX_FRACTION_DIGITS = 300
_DECIMAL = re.compile(r"(-?)(\d*+)\.?(\d*+)(?:[eE]([-+]?\d++))?")


def spell_decimal(numeral: str, shift: int = 0) -> str | None:
    """Spell a numeral such as -1.50e3, times ten to the `shift`.

    Returns None if its exponent is absurd.
    """
    parts = _DECIMAL.fullmatch(numeral)
    if not parts or len(parts[4] or "") > _MAX_EXPONENT_DIGITS:
        return None
    sign, whole, decimals, power = parts.groups("0")
    padded = (whole + decimals).lstrip("0")
    digits = padded.rstrip("0")
    exponent = int(power) + shift - len(decimals) + len(padded) - len(digits)
    point = len(digits) + exponent
    if not digits:
        return "0"
    if exponent > _MAX_ZEROS or point < -_MAX_ZEROS:
        return f"{sign}{digits}e{exponent}"
    if exponent >= 0:
        return sign + digits + "0" * exponent
    return (
        f"{sign}{digits[:point]}.{digits[point:]}"
        if point > 0
        else f"{sign}0.{'0' * -point}{digits}"
    )


def spell_fraction(sign: str, whole: str, top: str, bottom: str, shift: int = 0) -> str | None:
    """A decimal if the fraction has one that ends, else its lowest terms."""
    if len(whole + top + bottom) > _MAX_FRACTION_DIGITS or not Fraction(bottom):
        return None
    value = (Fraction(whole or 0) + Fraction(top) / Fraction(bottom)) * 10**shift
    places = value.denominator.bit_length()  # no fewer than its factors of 2 or of 5
    scaled = value * 10**places
    return (
        spell_decimal(f"{sign}{scaled}", -places) if scaled.denominator == 1 else f"{sign}{value}"
    )

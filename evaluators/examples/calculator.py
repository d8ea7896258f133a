"""A calculator tool that is safe to hand to a model: it walks the expression, and never runs it as code."""

import ast
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from evaluators import ToolError

MAX_CHARACTERS = 500
MAX_BITS = 4000

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": math.sqrt,
}


def calculate(expression: str) -> str:
    """Work out an expression of numbers, + - * / // % **, brackets, abs, min, max, floor, ceil and sqrt."""
    if len(expression) > MAX_CHARACTERS:
        raise ToolError(
            f"The expression is over {MAX_CHARACTERS} characters. Work it out in steps."
        )
    try:
        value = _value(ast.parse(expression.strip().replace("^", "**"), mode="eval").body)
        return str(value.numerator) if value.denominator == 1 else f"{float(value):.15g}"
    except ZeroDivisionError:
        raise ToolError("It divides by zero.") from None
    except OverflowError:
        raise ToolError("A number in it is too large.") from None
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise ToolError(
            "That cannot be worked out. Write plain arithmetic, such as (12.5 + 3) * 4."
        ) from None


def _value(node: ast.expr) -> Fraction:
    """Fractions keep decimal arithmetic exact: 0.1 + 0.2 is 0.3."""
    match node:
        case ast.Constant(value=number) if type(number) in (int, float):
            result = Fraction(str(number))
        case ast.BinOp(left, ast.Pow(), right):
            result = _power(_value(left), _value(right))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            result = Fraction(_OPERATORS[type(sign)](_value(left), _value(right)))
        case ast.UnaryOp(unary, operand) if type(unary) in _OPERATORS:
            result = _OPERATORS[type(unary)](_value(operand))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            result = Fraction(_FUNCTIONS[name](*map(_value, arguments)))
        case _:
            raise ValueError("not arithmetic")
    if _bits(result) > MAX_BITS:
        raise OverflowError
    return result


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    # Past the limit an exact power could take hours, while a float overflows at once.
    exact = exponent.denominator == 1 and _bits(base) * abs(exponent) <= MAX_BITS
    return base**exponent.numerator if exact else Fraction(math.pow(base, exponent))


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())

"""The one way in which a cost, and a change of cost, is written."""

from optimize.views.text import dollars

# From here on a change reads better as a multiple: x12.2, and not +1122%.
SHOWN_AS_MULTIPLE = 3


def cost_of(cost: float | None, unit: str) -> str:
    """Write the cost of one task. Dollars are for a thousand, since one costs under a cent."""
    if cost is None:
        return ""
    if unit.endswith("usd"):
        if cost >= 1e-4:
            digits = 2
        elif cost >= 1e-5:
            digits = 3
        else:
            digits = 4
        return f"{_about(unit)}${cost * 1000:,.{digits}f} per 1,000"
    return f"{cost:,.0f} {unit}" if cost >= 10 else f"{cost:.1f} {unit}"


def cost_change(ratio: float) -> str:
    """Write a cost that is `ratio` times another."""
    return f"{ratio - 1:+.0%}" if ratio < SHOWN_AS_MULTIPLE else f"x{ratio:.1f}"


def total_cost(cost: float, unit: str) -> str:
    """Write the cost of many tasks."""
    if unit.endswith("usd"):
        return _about(unit) + (f"${cost:,.0f}" if cost >= 100 else dollars(cost))
    return f"{cost / 1e6:,.1f} million {unit}" if cost >= 1e6 else f"{cost:,.0f} {unit}"


def _about(unit: str) -> str:
    return "about " if unit.startswith("estimated") else ""

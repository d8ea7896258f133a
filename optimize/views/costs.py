"""What one task costs, as a person reads it."""


def cost_of(cost: float | None, unit: str) -> str:
    """Of one task. Dollars are for a thousand, since one costs a fraction of a cent."""
    if cost is None:
        return ""
    if unit == "usd":
        return f"${cost * 1000:,.{2 if cost >= 1e-4 else 3}f} per 1,000"
    return f"{cost:,.0f} {unit}" if cost >= 10 else f"{cost:.1f} {unit}"

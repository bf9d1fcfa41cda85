"""Formatting of counts, fractions and rates for pages and terminal output."""

UNDEFINED = "undef"


def compute_rate(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


def format_percent(fraction: float | None) -> str:
    """Format `fraction` with one decimal. Only exactly 0 and 1 give "0%" and "100%"."""
    if fraction is None:
        return UNDEFINED
    if 0 < fraction < 0.0005:
        return "<0.1%"
    if 0.9995 <= fraction < 1:
        return ">99.9%"
    return f"{fraction:.0%}" if fraction in (0, 1) else f"{fraction:.1%}"


def format_exact_percent(fraction: float) -> str:
    """Format a configured `fraction` or an axis tick, without trailing zeros."""
    return f"{fraction * 100:.6g}%"


def format_number(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 100 else f"{value:.3g}"


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"

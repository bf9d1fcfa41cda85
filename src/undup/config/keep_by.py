"""The value of `--keep-by`: a field, a direction, and optionally how its values are written."""

from dataclasses import dataclass

from undup.errors import InputError

DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_POINT, DECIMAL_COMMA = "decimal-point", "decimal-comma"
NOTATIONS = (*DATE_ORDERS, DECIMAL_POINT, DECIMAL_COMMA)
_DIRECTIONS = ("asc", "desc")


@dataclass(frozen=True)
class SortKey:
    field: str
    direction: str
    notation: str | None = None

    @classmethod
    def from_string(cls, text: object) -> "SortKey":
        """Parse `FIELD:DIRECTION[:NOTATION]`. The field's name may have colons."""
        parts = text.split(":") if isinstance(text, str) else [""]
        notation = parts.pop().strip().lower() if parts[-1].strip().lower() in NOTATIONS else None
        direction = parts.pop().strip().lower() if parts else ""
        if direction not in _DIRECTIONS or not ":".join(parts).strip():
            raise InputError(
                f"keep-by is {text!r}; use FIELD:desc to keep the highest or latest, or FIELD:asc. "
                f"A third part can be one of {', '.join(NOTATIONS)}."
            )
        return cls(":".join(parts), direction, notation)

    def format_option(self, notation: str) -> str:
        return f"--keep-by {self.field}:{self.direction}:{notation}"

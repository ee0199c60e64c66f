"""The ends of a stretch of the log."""

from datetime import UTC, datetime

from hardware_mcp.model.errors import Refused, quoted


def stamp(text: str | None) -> str | None:
    """A date or time in ISO 8601 as the journal spells it. With no zone, it is local time."""
    try:
        return text and datetime.fromisoformat(text.strip()).astimezone(UTC).isoformat(
            timespec="milliseconds"
        )
    except (ValueError, OverflowError, OSError):
        raise Refused(
            "invalid_argument",
            f"{quoted(text)} is not a date.",
            hint="Write it as 2026-03-31 or 2026-03-31T14:00.",
        ) from None

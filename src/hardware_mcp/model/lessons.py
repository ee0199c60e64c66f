"""An entry of a device's experience, as agents are shown it."""

from hardware_mcp.model.record import Record


class LessonText(Record):
    title: str
    phenomenon: str
    investigation: str
    conclusion: str
    recommendation: str
    source: str

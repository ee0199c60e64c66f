"""Numbers as they are shown."""

from hardware_mcp.model.errors import Json


def short(data: Json) -> Json:
    """With six digits, which is more than any was measured to."""

    def cut(value: object) -> object:
        if isinstance(value, list | tuple):
            return [cut(each) for each in value]
        if isinstance(value, dict):
            return short(value)
        return float(f"{value:.6g}") if isinstance(value, float) else value

    return {key: cut(value) for key, value in data.items()}

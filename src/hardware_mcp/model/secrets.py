"""Secrets: how a file refers to one, and how they are kept out of everything that leaves the daemon."""

import math
import os
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import Field

from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.schema import Section

T = TypeVar("T")

TOKEN_PREFIX = "hwmcp_"
_TOKEN = re.compile(TOKEN_PREFIX + r"[\w-]{20,}")
REFERENCE = r"^(env:.+|file:.+|keyring:.+/.+)$"
_MASK = "[secret]"
_revealed: set[str] = set()


class Secret(Section):
    secret_ref: str = Field(pattern=REFERENCE)
    """`env:NAME`, `file:PATH` or `keyring:SERVICE/USER`. A relative path starts at the lab folder."""

    def reveal(self, lab: Path) -> str:
        """The secret itself. From now on `scrub` removes it."""
        try:
            value = self._look_up(lab)
        except Exception as error:
            raise self._missing(type(error).__name__) from None
        if not value:
            raise self._missing("it is not set")
        _revealed.add(value)
        return value

    def _look_up(self, lab: Path) -> str | None:
        store, _, place = self.secret_ref.partition(":")
        if store == "env":
            return os.environ.get(place)
        if store == "file":
            return (lab / Path(place).expanduser()).read_text(encoding="utf-8-sig").strip()
        import keyring

        service, _, user = place.rpartition("/")
        return keyring.get_password(service, user)

    def _missing(self, why: str) -> Refused:
        return Refused(
            "unavailable",
            f"The secret {self.secret_ref} cannot be read: {why}.",
            hint="Provide it to the user that runs the daemon, then restart the daemon.",
        )


def unset_variables(data: object) -> list[str]:
    """The variables that `env:` references anywhere in JSON data name, and this process lacks."""
    if isinstance(data, dict):
        store, _, name = str(data.get("secret_ref")).partition(":")
        own = [name] if store == "env" and not os.environ.get(name) else []
        return sorted({*own, *unset_variables(list(data.values()))})
    return sorted({name for each in data for name in unset_variables(each)}) if isinstance(data, list) else []


def holds_token(text: str) -> bool:
    return _TOKEN.search(text) is not None


def scrub(value: T) -> T:
    """The same text or JSON value with every token and every revealed secret masked."""
    item: Any = value
    if isinstance(item, str):
        for secret in sorted(_revealed, key=len, reverse=True):
            item = item.replace(secret, _MASK)
        return cast(T, _TOKEN.sub(_MASK, item))
    if isinstance(item, dict):
        return cast(T, {scrub(key): scrub(each) for key, each in item.items()})
    if isinstance(item, list | tuple):
        return cast(T, [scrub(each) for each in item])
    return value


def sanitize(value: Any, width: int = 2000, depth: int = 6) -> Any:
    """Anything from a caller or a driver as JSON without secrets, `width` items wide at the most."""
    if isinstance(value, str):
        return scrub(value)[: 20 * width].encode(errors="backslashreplace").decode()
    if value is None or (isinstance(value, int) and abs(value) < 2**63):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, Mapping) and depth:
        return {
            sanitize(str(k), width): sanitize(v, width, depth - 1) for k, v in islice(value.items(), width)
        }
    if isinstance(value, list | tuple) and depth:
        return [sanitize(each, width, depth - 1) for each in value[:width]]
    return scrub(quoted(value))

"""Finds secrets that were written into a file. No message repeats one."""

import re
from collections.abc import Iterator

from hardware_mcp.catalog.diagnostics import Mistake, Node
from hardware_mcp.model.secrets import REFERENCE

_WORDS = r"password|passwd|passphrase|passcode|secret|token|credentials?|apikey|authorization"
_SECRET_KEY = re.compile(rf"({_WORDS}|(^|[_-])(key|pass|pwd|psk)|(?-i:[a-z]Key)|密码|密钥)$", re.IGNORECASE)
_IN_URL = re.compile(rf"://[^/@:]*:[^@]*@|[?&;][^=&;?]*({_WORDS}|key|pass|pwd|sig)=", re.IGNORECASE)
# Apprise's other services carry their key in the host or the path.
_KEYLESS = re.compile(
    r"(jsons?|xmls?|forms?|apprises?|mqtts?|ntfys?|r?syslog|windows|macosx|dbus|gnome)://[^@]*$|mailtos?://",
    re.IGNORECASE,
)
_KEY_IN_PATH = re.compile(r"[^/][/=](?=[\w-]{0,200}\d)[\w-]{20,}")
_INSTEAD = "Write {secret_ref: env:NAME} in its place, or file:PATH or keyring:SERVICE/USER."


def drop_secrets(node: Node, mistakes: list[Mistake]) -> None:
    """Report and drop the plain secrets in connection settings."""
    for key, child in reversed(node.children()):
        value = child.value
        if isinstance(value, dict | list):
            drop_secrets(child, mistakes)
            continue
        if key == "secret_ref" and value is not None and not re.match(REFERENCE, str(value)):
            message = "secret_ref says where a secret is kept: env:NAME, file:PATH or keyring:SERVICE/USER."
        elif _SECRET_KEY.search(str(key)) and value not in (None, "") and not isinstance(value, bool):
            message = f"{key} is a plain secret. {_INSTEAD}"
        elif isinstance(value, str) and "://" in value and _IN_URL.search(value[:2000]):
            message = f"This URL holds a password or key. {_INSTEAD}"
        else:
            continue
        mistakes.append(child.mistake("plain_secret", message))
        del node.value[key]
        node.dropped.add(key)


def check_notification(node: Node) -> Iterator[Mistake]:
    url = node.value
    if not isinstance(url, str):
        return
    if "://" not in url:
        yield node.mistake("invalid_value", "This is not an Apprise URL, such as json://host/path.")
    elif not _KEYLESS.match(url) or _IN_URL.search(url[:2000]) or _KEY_IN_PATH.search(url[:2000]):
        yield node.mistake("plain_secret", f"This URL holds a password or key. {_INSTEAD}")

"""Calls a daemon over HTTP, masks what varies in its answers, and compares them with the recorded ones."""

import http.client
import json
import re
import time
from urllib.parse import urlsplit

from tests.support.daemon import until

WIDTH = 200
CATCH_UP_S = 30
ABSENT = "(absent)"
_VARYING_TEXT = [
    (re.compile(pattern), mask)
    for pattern, mask in [
        (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{3})?\+00:00", "<time>"),
        (r"\b20\d\d-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?", "<date>"),
        (r"\bcal-[0-9a-f]{10}\b", "<calibration>"),
        (r"hwmcp_[\w-]{20,}", "<token>"),
        (r"(?<=127\.0\.0\.1:)\d+", "<port>"),
        (r"(?<=<port>: )[^.]*(\.\d[^.]*)*", "<the system's reason>"),
        (r"\bgateway-[0-9a-f]{6}\b", "<token name>"),
    ]
]
_HEX = re.compile(r"(?<![0-9a-zA-Z.])(?:[0-9a-f]{64}|[0-9a-f]{32}|[0-9a-f]{16}|[0-9a-f]{12}|[0-9a-f]{8})\b")
_VARYING_KEYS = {"seq", "cursor", "next_before", "pid"}


class Session:
    """With `recorded`, it collects the `differences` from those calls. Without, it is recording."""

    def __init__(self, folder, recorded=None):
        self.folder, self.recorded = folder, recorded
        self.calls, self.differences = {}, []
        self.fixed_ids = set()
        """Hashes that must be the same every time."""

    def caller(self, name, daemon, token):
        return Caller(self, name, daemon, token)

    def label(self, text):
        text = self._mask_text(text)
        text = text if len(text) <= 110 else f"{text[:109]}…"
        repeats = sum(label.partition(" ##")[0] == text for label in self.calls)
        return f"{text} ##{repeats + 1}" if repeats else text

    def note(self, label, fetch, *, lags=False, **masks):
        """`lags` is for a read that shows what happened a moment later, as a gateway's lists do."""
        label = self.label(label)
        if lags and self.recorded is None:
            time.sleep(1.5)
        deadline = time.monotonic() + (2 if self.differences else CATCH_UP_S)
        while True:
            status, answer = fetch()
            self.calls[label] = [status, self.mask(answer, **masks)]
            if self.recorded is None:
                return answer
            found = list(differences(self.recorded.get(label, ABSENT), self.calls[label]))
            if not (found and lags and time.monotonic() < deadline):
                self.differences += [f"{label}\n    {difference}" for difference in found]
                return answer
            time.sleep(0.1)

    def mask(self, value, *, varying=(), noisy=(), unordered=(), view=None):
        """By key: `varying` keeps only the type, `noisy` all but the figures, and `unordered` is sorted."""

        def visit(node, key, is_noisy):
            is_noisy = is_noisy or key in noisy
            if node is not None and (key in varying or key in _VARYING_KEYS):
                return f"<{type(node).__name__}>"
            if isinstance(node, dict):
                # An action's duration is measured. That of a plan or a step is worked out.
                measured = {"duration_s"} if "status" in node else ()
                return {self._mask_text(k): visit(v, k, is_noisy or k in measured) for k, v in node.items()}
            if isinstance(node, list):
                items = [visit(item, None, is_noisy) for item in node]
                return sorted(items, key=_canonical) if key in unordered else items
            if isinstance(node, str):
                text = self._mask_text(node)
                return re.sub(r"-?\d+(\.\d+)?(e[-+]?\d+)?", "#", text) if is_noisy else text
            return "<float>" if is_noisy and isinstance(node, float) else node

        return visit(view(value) if view else value, None, False)

    def _mask_text(self, text):
        if str(self.folder) in text:
            text = text.replace(str(self.folder), "<folder>").replace("\\", "/")
        for pattern, mask in _VARYING_TEXT:
            text = pattern.sub(mask, text)
        return _HEX.sub(lambda id_: id_[0] if id_[0] in self.fixed_ids else f"<hex{len(id_[0])}>", text)


class Caller:
    """`caller("get", device=...)` records the answer and gives it. `_` has options for `Session.note`."""

    def __init__(self, session, name, daemon, token):
        self.session, self.name, self.token = session, name, token
        self._address = urlsplit(daemon.url).netloc

    def __call__(self, operation, /, _=None, **params):
        words = [f"{key}={value}" for key, value in params.items() if not isinstance(value, dict | list)]
        label = " ".join([f"{self.name}: {operation}", *words])
        return self.session.note(label, lambda: self._post(operation, params), **(_ or {}))

    def unrecorded(self, operation, /, **params):
        return self._post(operation, params)[1]

    def until(self, condition, operation, /, **params):
        """The first answer of which the condition is true, unrecorded."""
        return until(lambda: condition(answer := self.unrecorded(operation, **params)) and answer, 120)

    def request(self, method, path, body=None):
        connection = http.client.HTTPConnection(self._address, timeout=120)
        try:
            connection.request(method, path, body, {"Authorization": f"Bearer {self.token}"})
            response = connection.getresponse()
            data = response.read()
        finally:
            connection.close()
        is_json = "json" in response.headers["Content-Type"]
        return response.status, json.loads(data) if is_json else data.decode()

    def _post(self, operation, params):
        return self.request("POST", f"/api/{operation}", json.dumps(params))


def differences(recorded, now, path="", *, may_grow=False):
    """Each with its path and both values. The order of keys is free, but 1 is neither 1.0 nor true."""
    if isinstance(recorded, dict) and isinstance(now, dict):
        for key in recorded if may_grow else recorded | now:
            grows = may_grow or key in ("plan_schema", "operations")
            old, new = recorded.get(key, ABSENT), now.get(key, ABSENT)
            yield from differences(old, new, f"{path}.{key}", may_grow=grows)
    elif isinstance(recorded, list) and isinstance(now, list) and may_grow:
        for item in recorded:
            if all(any(differences(item, other, may_grow=True)) for other in now):
                yield f"{path}: no longer has {_brief(item)}"
    elif isinstance(recorded, list) and isinstance(now, list):
        for index in range(max(len(recorded), len(now))):
            old, new = (items[index] if index < len(items) else ABSENT for items in (recorded, now))
            yield from differences(old, new, f"{path}[{index}]")
    elif type(recorded) is not type(now) or recorded != now:
        start = _first_difference(recorded, now)
        yield f"{path}: recorded {_brief(recorded, start)}, now {_brief(now, start)}"


def _first_difference(one, other):
    if not (isinstance(one, str) and isinstance(other, str)):
        return 0
    pairs = enumerate(zip(_canonical(one), _canonical(other), strict=False))
    return next((index for index, (a, b) in pairs if a != b), 0)


def _brief(value, around=0):
    start = max(0, around - 150)
    return value if value is ABSENT else ("…" if start else "") + _canonical(value)[start : start + 400]


def _canonical(value):
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def dumps(value, indent=""):
    """JSON in which what fits on a line shares one."""
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list) or len(indent + flat) <= WIDTH:
        return flat
    inner, lines = indent + " ", []
    pairs = value.items() if isinstance(value, dict) else ((None, item) for item in value)
    for key, item in pairs:
        text = ("" if key is None else json.dumps(key, ensure_ascii=False) + ": ") + dumps(item, inner)
        if indent and lines and "\n" not in lines[-1] + text and len(inner + lines[-1] + text) < WIDTH:
            lines[-1] += ", " + text
        else:
            lines.append(text)
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return opening + f",\n{inner}".join(lines) + closing

"""What the analysis gives."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from hardware_mcp.model.errors import Json

Kind = Literal["recurring_error", "fix", "gap", "drift", "slowing"]
_EVIDENCE = 5


@dataclass(frozen=True)
class Trace:
    """Where in the log something stands."""

    at: str
    action_id: str | None


@dataclass(frozen=True)
class Finding:
    kind: Kind
    action: str
    numbers: Json
    evidence: Iterable[Trace]
    title: str
    phenomenon: str
    investigation: str
    conclusion: str
    recommendation: str
    codes: tuple[str, ...] = ()

    def to_json(self, device: str) -> Json:
        """`proposal` holds the arguments of `propose_experience`."""
        traces = list(self.evidence)
        cited = list(dict.fromkeys(each.action_id for each in traces if each.action_id))
        ids = cited[:: max(1, len(cited) // _EVIDENCE)][-_EVIDENCE:]
        first, last = min(each.at for each in traces), max(each.at for each in traces)
        return {
            "id": "f-" + hashlib.sha256(json.dumps([device, self.title]).encode()).hexdigest()[:8],
            "kind": self.kind,
            "device": device,
            "action": self.action,
            "numbers": self.numbers,
            "evidence": {"action_ids": ids, "first_at": first, "last_at": last},
            "proposal": {
                "device": device,
                "title": self.title[:200],
                "phenomenon": self.phenomenon,
                "investigation": self.investigation,
                "conclusion": self.conclusion,
                "recommendation": self.recommendation,
                "source": f"Analysis of the log of {device}, {first[:10]} to {last[:10]}.",
                "concerns": [self.action, *self.codes][:10],
                "action_ids": ids,
            },
        }


def said(value: object) -> str:
    """A value as it stands in a sentence."""
    return f"{value:g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)[:60]

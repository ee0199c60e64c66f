"""What the analysis gives."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from hardware_mcp.experience.results import DraftProposal, FindingEvidence, FindingKind, LogFinding
from hardware_mcp.model.errors import Json

_EVIDENCE = 5


@dataclass(frozen=True)
class LogPosition:
    """Where in the log something stands."""

    at: str
    action_id: str | None


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    action: str
    numbers: Json
    evidence: Iterable[LogPosition]
    title: str
    phenomenon: str
    investigation: str
    conclusion: str
    recommendation: str
    codes: tuple[str, ...] = ()

    def shown(self, device: str) -> LogFinding:
        positions = list(self.evidence)
        cited = list(dict.fromkeys(position.action_id for position in positions if position.action_id))
        ids = cited[:: max(1, len(cited) // _EVIDENCE)][-_EVIDENCE:]
        first, last = min(position.at for position in positions), max(position.at for position in positions)
        proposal = DraftProposal(
            device=device,
            title=self.title[:200],
            phenomenon=self.phenomenon,
            investigation=self.investigation,
            conclusion=self.conclusion,
            recommendation=self.recommendation,
            source=f"Analysis of the log of {device}, {first[:10]} to {last[:10]}.",
            concerns=[self.action, *self.codes][:10],
            action_ids=ids,
        )
        return LogFinding(
            id="f-" + hashlib.sha256(json.dumps([device, self.title]).encode()).hexdigest()[:8],
            kind=self.kind,
            device=device,
            action=self.action,
            numbers=self.numbers,
            evidence=FindingEvidence(action_ids=ids, first_at=first, last_at=last),
            proposal=proposal,
        )


def in_words(value: object) -> str:
    """A value as it stands in a sentence."""
    return f"{value:g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)[:60]

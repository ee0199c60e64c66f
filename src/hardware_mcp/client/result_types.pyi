# Generated from the operations' result types by `python run.py docs`. Do not edit.
# mypy: disable-error-code="override, performance-limit"
# ruff: noqa
# fmt: off
from collections.abc import Callable, Coroutine
from typing import Any, Literal, NotRequired, Protocol, TypeAlias, TypedDict, TypeVar, overload

from hardware_mcp.client.record import Record

_T = TypeVar("_T")
_Later: TypeAlias = Coroutine[Any, Any, _T]

def typed_by_operation(method: Callable[..., object]) -> TypedCall: ...
def async_typed_by_operation(method: Callable[..., object]) -> AsyncTypedCall: ...

class _ByName(dict[str, _T]):
    def __getattr__(self, name: str) -> _T: ...
class ActionDescription(dict[str, Any]):
    description: str
    preconditions: list[Precondition]
    side_effects: str | None
    duration_ms: int | None
    reversible: bool
    require_operator: bool
    category: str
    granted: bool
    parameters: _ByName[ValueDescription]
    timeout_ms: int
    can_be_halted: bool
    effects: Record
    inventory: list[Record]
    concurrent: bool
    @overload
    def __getitem__(self, key: Literal["description", "category"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["preconditions"]) -> list[Precondition]: ...
    @overload
    def __getitem__(self, key: Literal["side_effects"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["duration_ms"]) -> int | None: ...
    @overload
    def __getitem__(self, key: Literal["reversible", "require_operator", "granted", "can_be_halted", "concurrent"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["parameters"]) -> _ByName[ValueDescription]: ...
    @overload
    def __getitem__(self, key: Literal["timeout_ms"]) -> int: ...
    @overload
    def __getitem__(self, key: Literal["effects"]) -> Record: ...
    @overload
    def __getitem__(self, key: Literal["inventory"]) -> list[Record]: ...
class ActionHistory(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    actions: list[ActionRecord]
    next_before: int | None
    @overload
    def __getitem__(self, key: Literal["bench"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["actions"]) -> list[ActionRecord]: ...
    @overload
    def __getitem__(self, key: Literal["next_before"]) -> int | None: ...
class ActionRecord(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    action_id: str | None
    device: str
    action: str
    args: Record
    agent: str
    via: str
    reason: str | None
    run_id: str | None
    step: int | None
    simulated: bool
    status: ActionStatus
    confirmed_by: str | None
    replayed: bool
    halted: bool
    result: Record
    state: DeviceState | None
    readings: _ByName[Reading]
    alarms: list[Alarm]
    error: ErrorInfo | None
    approved_by: str | None
    policy_hash: str | None
    requested_at: str
    finished_at: str | None
    duration_s: float | None
    gateway: str
    warnings: list[HazardWarning]
    args_in_base: Record
    wells: _ByName[WellLabel]
    artifacts: list[Artifact]
    artifacts_more: int
    progress: Progress | None
    experience: list[LessonText]
    experience_notice: str
    @overload
    def __getitem__(self, key: Literal["bench", "device", "action", "agent", "via", "requested_at", "gateway", "experience_notice"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["action_id", "reason", "run_id", "confirmed_by", "approved_by", "policy_hash", "finished_at"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["args", "result", "args_in_base"]) -> Record: ...
    @overload
    def __getitem__(self, key: Literal["step"]) -> int | None: ...
    @overload
    def __getitem__(self, key: Literal["simulated", "replayed", "halted"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["status"]) -> ActionStatus: ...
    @overload
    def __getitem__(self, key: Literal["state"]) -> DeviceState | None: ...
    @overload
    def __getitem__(self, key: Literal["readings"]) -> _ByName[Reading]: ...
    @overload
    def __getitem__(self, key: Literal["alarms"]) -> list[Alarm]: ...
    @overload
    def __getitem__(self, key: Literal["error"]) -> ErrorInfo | None: ...
    @overload
    def __getitem__(self, key: Literal["duration_s"]) -> float | None: ...
    @overload
    def __getitem__(self, key: Literal["warnings"]) -> list[HazardWarning]: ...
    @overload
    def __getitem__(self, key: Literal["wells"]) -> _ByName[WellLabel]: ...
    @overload
    def __getitem__(self, key: Literal["artifacts"]) -> list[Artifact]: ...
    @overload
    def __getitem__(self, key: Literal["artifacts_more"]) -> int: ...
    @overload
    def __getitem__(self, key: Literal["progress"]) -> Progress | None: ...
    @overload
    def __getitem__(self, key: Literal["experience"]) -> list[LessonText]: ...
ActionStatus: TypeAlias = Literal["running", "awaiting_approval", "accepted", "refused", "succeeded", "failed", "cancelled", "unknown"]
class Alarm(dict[str, Any]):
    code: str
    message: str
    fault: bool
    at: str
    @overload
    def __getitem__(self, key: Literal["code", "message", "at"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["fault"]) -> bool: ...
class AnalysedSample(TypedDict):
    sample: str
    concentration: float | None
    unit: str | None
    cv_percent: float | None
    n: int
    flags: list[str]
class Analysis(TypedDict):
    method: str
    model: str | None
    parameters: dict[str, FittedParameter]
    samples: list[AnalysedSample]
    flags: list[str]
    error: str | None
class AnalysisRequest(TypedDict):
    id: str
    method: str
    options: dict[str, JsonValue]
    of: list[int]
class AnyArtifactWriteResult(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    id: str
    name: str
    size: int
    media_type: str
    upload: str
    @overload
    def __getitem__(self, key: Literal["bench", "id", "name", "media_type", "upload"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["size"]) -> int: ...
class AnyAuditResult(_Result):
    events: list[JournalEvent]
    next_before: int | None
    text: str
class AnyCancelResult(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    action_id: str | None
    device: str
    action: str
    args: Record
    agent: str
    via: str
    reason: str | None
    run_id: Any
    step: int | None
    simulated: bool
    status: Any
    confirmed_by: str | None
    replayed: bool
    halted: bool
    result: Record
    state: DeviceState | None
    readings: _ByName[Reading]
    alarms: list[Alarm]
    error: ErrorInfo | None
    approved_by: str | None
    policy_hash: str | None
    requested_at: str
    finished_at: str | None
    duration_s: float | None
    gateway: str
    warnings: Any
    args_in_base: Record
    wells: _ByName[WellLabel]
    artifacts: list[Artifact]
    artifacts_more: int
    progress: Any
    experience: list[LessonText]
    experience_notice: str
    experiment_id: str
    rehearsal: bool
    stored: bool
    started_at: str | None
    step_counts: _ByName[int]
    current: list[StepBrief]
    holds: list[PauseHold | BlockerHold]
    waiting: list[RunBlocker]
    stalled: bool
    flags: list[RunFlag]
    flag_count: int
    still_on: list[StillOn] | None
    replacement_error: ErrorInfo | None
    recorded: bool
    @overload
    def __getitem__(self, key: Literal["bench", "device", "action", "agent", "via", "requested_at", "gateway", "experience_notice", "experiment_id"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["action_id", "reason", "confirmed_by", "approved_by", "policy_hash", "finished_at", "started_at"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["args", "result", "args_in_base"]) -> Record: ...
    @overload
    def __getitem__(self, key: Literal["run_id", "status", "warnings", "progress"]) -> Any: ...
    @overload
    def __getitem__(self, key: Literal["step"]) -> int | None: ...
    @overload
    def __getitem__(self, key: Literal["simulated", "replayed", "halted", "rehearsal", "stored", "stalled", "recorded"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["state"]) -> DeviceState | None: ...
    @overload
    def __getitem__(self, key: Literal["readings"]) -> _ByName[Reading]: ...
    @overload
    def __getitem__(self, key: Literal["alarms"]) -> list[Alarm]: ...
    @overload
    def __getitem__(self, key: Literal["error", "replacement_error"]) -> ErrorInfo | None: ...
    @overload
    def __getitem__(self, key: Literal["duration_s"]) -> float | None: ...
    @overload
    def __getitem__(self, key: Literal["wells"]) -> _ByName[WellLabel]: ...
    @overload
    def __getitem__(self, key: Literal["artifacts"]) -> list[Artifact]: ...
    @overload
    def __getitem__(self, key: Literal["artifacts_more", "flag_count"]) -> int: ...
    @overload
    def __getitem__(self, key: Literal["experience"]) -> list[LessonText]: ...
    @overload
    def __getitem__(self, key: Literal["step_counts"]) -> _ByName[int]: ...
    @overload
    def __getitem__(self, key: Literal["current"]) -> list[StepBrief]: ...
    @overload
    def __getitem__(self, key: Literal["holds"]) -> list[PauseHold | BlockerHold]: ...
    @overload
    def __getitem__(self, key: Literal["waiting"]) -> list[RunBlocker]: ...
    @overload
    def __getitem__(self, key: Literal["flags"]) -> list[RunFlag]: ...
    @overload
    def __getitem__(self, key: Literal["still_on"]) -> list[StillOn] | None: ...
class AnyControlRunResult(RunSummary):
    vetoed: Record
class AnyDescribeResult(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    name: str
    type: str
    state: DeviceState
    simulated: bool
    location: str
    tags: _ByName[str]
    holder: str | None
    resources: list[str]
    reserved: bool
    aliases: list[str]
    comment: str
    problem: str
    device: str
    vendor: str
    serial: str | None
    verified: str | None
    know_how: str
    notes: str
    properties: _ByName[PropertyDescription]
    actions: Any
    interlocks: list[InterlockDescription]
    stop: StopDescription
    keep_running: bool
    on: SwitchedOn
    caveat: str
    lease: str
    pipettes: list[Pipette]
    slots: list[str]
    relations: Record
    alarms: list[Alarm]
    obstacle: Any
    available_actions: list[str]
    derived_twin: bool
    experience: list[LessonText]
    experience_more: int
    experience_notice: str
    type_version: str
    experience_text: str
    experience_hint: str
    run: DeviceInRun | None
    other_runs: list[DeviceInRun]
    lab: str
    agent: str
    role: Literal["viewer", "agent", "operator"]
    device_count: int
    classes: list[str]
    policy_hash: str
    operations: list[OperationSummary]
    plan_rules: list[Rule]
    plan_schema: Record
    procedures: list[ProcedureSummary]
    runs: list[RunBrief]
    labware_kinds: _ByName[str]
    benches: list[BenchPresence]
    @overload
    def __getitem__(self, key: Literal["bench", "name", "type", "class", "location", "comment", "problem", "device", "vendor", "know_how", "notes", "caveat", "lease", "experience_notice", "type_version", "experience_text", "experience_hint", "lab", "agent", "policy_hash"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["state"]) -> DeviceState: ...
    @overload
    def __getitem__(self, key: Literal["simulated", "reserved", "keep_running", "derived_twin"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["tags", "labware_kinds"]) -> _ByName[str]: ...
    @overload
    def __getitem__(self, key: Literal["holder", "serial", "verified"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["resources", "aliases", "slots", "available_actions", "classes"]) -> list[str]: ...
    @overload
    def __getitem__(self, key: Literal["properties"]) -> _ByName[PropertyDescription]: ...
    @overload
    def __getitem__(self, key: Literal["actions", "obstacle"]) -> Any: ...
    @overload
    def __getitem__(self, key: Literal["interlocks"]) -> list[InterlockDescription]: ...
    @overload
    def __getitem__(self, key: Literal["stop"]) -> StopDescription: ...
    @overload
    def __getitem__(self, key: Literal["on"]) -> SwitchedOn: ...
    @overload
    def __getitem__(self, key: Literal["pipettes"]) -> list[Pipette]: ...
    @overload
    def __getitem__(self, key: Literal["relations", "plan_schema"]) -> Record: ...
    @overload
    def __getitem__(self, key: Literal["alarms"]) -> list[Alarm]: ...
    @overload
    def __getitem__(self, key: Literal["experience"]) -> list[LessonText]: ...
    @overload
    def __getitem__(self, key: Literal["experience_more", "device_count"]) -> int: ...
    @overload
    def __getitem__(self, key: Literal["run"]) -> DeviceInRun | None: ...
    @overload
    def __getitem__(self, key: Literal["other_runs"]) -> list[DeviceInRun]: ...
    @overload
    def __getitem__(self, key: Literal["role"]) -> Literal["viewer", "agent", "operator"]: ...
    @overload
    def __getitem__(self, key: Literal["operations"]) -> list[OperationSummary]: ...
    @overload
    def __getitem__(self, key: Literal["plan_rules"]) -> list[Rule]: ...
    @overload
    def __getitem__(self, key: Literal["procedures"]) -> list[ProcedureSummary]: ...
    @overload
    def __getitem__(self, key: Literal["runs"]) -> list[RunBrief]: ...
    @overload
    def __getitem__(self, key: Literal["benches"]) -> list[BenchPresence]: ...
class AnyHistoryResult(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    actions: list[ActionRecord]
    next_before: int | None
    device: str
    property: str
    unit: str | None
    series: list[SeriesSample]
    @overload
    def __getitem__(self, key: Literal["bench", "device", "property"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["actions"]) -> list[ActionRecord]: ...
    @overload
    def __getitem__(self, key: Literal["next_before"]) -> int | None: ...
    @overload
    def __getitem__(self, key: Literal["unit"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["series"]) -> list[SeriesSample]: ...
class AnyInventoryResult(TypedDict):
    bench: Any
    unreached: NotRequired[list[UnreachedBench]]
    labware: list[LabwareInTransit | LabwareSummary]
    free_slots: list[str]
    stock: list[StockLevel]
    tips: list[MountedTip]
    uncertain: Any
    next_page: int | None
    barcode: Any
    kind: str
    slot: Any
    lid: bool
    seal: str | None
    tips_left: NotRequired[int]
    form: Literal["plate", "reservoir", "tip_rack", "vial", "vial_rack", "tube", "tube_rack", "waste", "slide"]
    rows: int
    columns: int
    capacity_ul: float
    heat_capacity_j_per_k: NotRequired[float]
    time_constant_s: NotRequired[float]
    max_temperature_c: NotRequired[float]
    max_pressure_bar: NotRequired[float]
    wells: Any
    on_its_way: TransferRoute
    sample: str
    history: list[HistoryEntry]
class AnyViewResult(ArtifactView):
    text: str
    offset: int
    next_offset: int | None
class AnyWaitResult(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    action_id: Any
    device: str
    action: str
    args: Record
    agent: str
    via: str
    reason: str | None
    run_id: Any
    step: int | None
    simulated: bool
    status: Any
    confirmed_by: str | None
    replayed: bool
    halted: bool
    result: Record
    state: Any
    readings: _ByName[Reading]
    alarms: list[Alarm]
    error: Any
    approved_by: str | None
    policy_hash: str | None
    requested_at: str
    finished_at: str | None
    duration_s: float | None
    gateway: str
    warnings: Any
    args_in_base: Record
    wells: _ByName[WellLabel]
    artifacts: list[Artifact]
    artifacts_more: int
    progress: Any
    experience: list[LessonText]
    experience_notice: str
    experiment_id: str
    rehearsal: bool
    stored: bool
    started_at: str | None
    step_counts: _ByName[int]
    current: list[StepBrief]
    holds: list[PauseHold | BlockerHold]
    waiting: list[RunBlocker]
    stalled: bool
    flags: list[RunFlag]
    flag_count: int
    still_on: list[StillOn] | None
    replacement_error: ErrorInfo | None
    recorded: bool
    met: bool
    events: list[JournalEvent]
    cursor: int
    @overload
    def __getitem__(self, key: Literal["bench", "device", "action", "agent", "via", "requested_at", "gateway", "experience_notice", "experiment_id"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["action_id", "run_id", "status", "state", "error", "warnings", "progress"]) -> Any: ...
    @overload
    def __getitem__(self, key: Literal["args", "result", "args_in_base"]) -> Record: ...
    @overload
    def __getitem__(self, key: Literal["reason", "confirmed_by", "approved_by", "policy_hash", "finished_at", "started_at"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["step"]) -> int | None: ...
    @overload
    def __getitem__(self, key: Literal["simulated", "replayed", "halted", "rehearsal", "stored", "stalled", "recorded", "met"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["readings"]) -> _ByName[Reading]: ...
    @overload
    def __getitem__(self, key: Literal["alarms"]) -> list[Alarm]: ...
    @overload
    def __getitem__(self, key: Literal["duration_s"]) -> float | None: ...
    @overload
    def __getitem__(self, key: Literal["wells"]) -> _ByName[WellLabel]: ...
    @overload
    def __getitem__(self, key: Literal["artifacts"]) -> list[Artifact]: ...
    @overload
    def __getitem__(self, key: Literal["artifacts_more", "flag_count", "cursor"]) -> int: ...
    @overload
    def __getitem__(self, key: Literal["experience"]) -> list[LessonText]: ...
    @overload
    def __getitem__(self, key: Literal["step_counts"]) -> _ByName[int]: ...
    @overload
    def __getitem__(self, key: Literal["current"]) -> list[StepBrief]: ...
    @overload
    def __getitem__(self, key: Literal["holds"]) -> list[PauseHold | BlockerHold]: ...
    @overload
    def __getitem__(self, key: Literal["waiting"]) -> list[RunBlocker]: ...
    @overload
    def __getitem__(self, key: Literal["flags"]) -> list[RunFlag]: ...
    @overload
    def __getitem__(self, key: Literal["still_on"]) -> list[StillOn] | None: ...
    @overload
    def __getitem__(self, key: Literal["replacement_error"]) -> ErrorInfo | None: ...
    @overload
    def __getitem__(self, key: Literal["events"]) -> list[JournalEvent]: ...
class Approval(Record):
    bench: str
    action_id: str | None
    device: str
    action: str
    args: Record
    agent: str
    reason: str | None
    why: list[str]
    reversible: bool
    expires_at: str
    digest: str
    files: list[StoredFile]
class ApprovalList(_Result):
    approvals: list[Approval]
class Approved(_Result):
    approved: str
class Artifact(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    id: str
    name: str
    size: int
    media_type: str
    @overload
    def __getitem__(self, key: Literal["bench", "id", "name", "media_type"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["size"]) -> int: ...
class ArtifactPiece(_Result):
    id: str
    name: str
    size: int
    media_type: str
    devices: list[str]
    data: str
class ArtifactText(ArtifactView):
    text: str
    offset: int
    next_offset: int | None
class ArtifactView(_Result):
    id: str
    name: str
    size: int
    media_type: str
    devices: list[str]
    image: NotRequired[Picture]
    note: NotRequired[str]
class AuditCsv(_Result):
    text: str
    next_before: int | None
class AuditPage(_Result):
    events: list[JournalEvent]
    next_before: int | None
class Axis(TypedDict):
    name: str
    unit: str
class BenchList(_Result):
    benches: list[BenchStatus]
class BenchPresence(TypedDict):
    name: str
    online: bool
class BenchRemoved(_Result):
    removed: str
class BenchStatus(TypedDict):
    name: str
    url: str | None
    online: bool
    devices: int
    role: Literal["viewer", "agent", "operator"] | None
    release: str | None
    joined: bool
    heard_at: str | None
    stop_owed: bool
    problem: str | None
class BlockerHold(RunBlocker):
    needs_resume: Literal[False]
class CalibrationLine(Record):
    id: str
    run_id: str
    steps: list[int]
    replaces: str | None
    drift: float | None
    slope: float
    intercept: float
    r_squared: float | None
    low: float
    high: float
    unit: str
class CampaignRound(TypedDict):
    points: list[Suggestion]
    vetoed: list[Record]
class CampaignRun(TypedDict):
    run_id: str
    point: Record | None
    status: RunStatus
    value: float | None
    uncertainty: float | None
class CompiledSample(TypedDict):
    id: str
    sample: str
    replicate: int
    place: Place
class CompiledStep(TypedDict):
    number: int
    kind: Literal["set", "invoke", "wait", "hold", "run"]
    summary: str
    after: NotRequired[list[int]]
    plan_step: int
    operation: str
    vial: NotRequired[str | None]
    condition: NotRequired[dict[str, float]]
    aliquot: NotRequired[Place | None]
    device: NotRequired[str | None]
    name: NotRequired[str | None]
    args: NotRequired[Record]
    until: NotRequired[str | None]
    stable_s: NotRequired[float]
    timeout_s: NotRequired[float | None]
    maintain: NotRequired[str | None]
    duration_s: NotRequired[float]
    state: NotRequired[str | None]
    key: NotRequired[KeyParameter | None]
    reference: NotRequired[dict[str, JsonValue] | None]
    approvals: NotRequired[list[str]]
    retry_on: NotRequired[list[str]]
    alternatives: NotRequired[list[str]]
    on_failure: NotRequired[Literal["skip_sample", "other_device", "ask", "end"]]
    require: NotRequired[Requirement | None]
    delay: NotRequired[Delay | None]
    keeps: NotRequired[list[str] | None]
    cleanup: NotRequired[bool | None]
    analysis: NotRequired[AnalysisRequest | None]
    many_wells: NotRequired[bool]
class Concentration(dict[str, Any]):
    value: float | None
    unit: str
    @overload
    def __getitem__(self, key: Literal["value"]) -> float | None: ...
    @overload
    def __getitem__(self, key: Literal["unit"]) -> str: ...
class Conclusion(TypedDict):
    kind: str
    shape: str
    objective: NotRequired[str]
    series: list[str]
    run_id: NotRequired[str]
    where: Record
    numbers: dict[str, EstimatedNumber]
    p_value: NotRequired[float]
    sentence: Sentence
class Delay(TypedDict):
    after: int
    longest_s: float
class Denied(_Result):
    denied: str
DeviceCard = TypedDict("DeviceCard", {"bench": NotRequired[str], "name": str, "type": str, "class": str, "state": DeviceState, "simulated": bool, "location": str, "tags": dict[str, str], "holder": str | None, "resources": NotRequired[list[str]], "reserved": NotRequired[bool], "aliases": NotRequired[list[str]], "comment": NotRequired[str], "problem": str | None, "alarms": list[Alarm], "readings": dict[str, Reading], "doing": list[RunningAction]})
class DeviceDetails(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    name: str
    type: str
    state: DeviceState
    simulated: bool
    location: str
    tags: _ByName[str]
    holder: str | None
    resources: list[str]
    reserved: bool
    aliases: list[str]
    comment: str
    problem: str
    device: str
    vendor: str
    serial: str | None
    verified: str | None
    know_how: str
    notes: str
    properties: _ByName[PropertyDescription]
    actions: _ByName[ActionDescription]
    interlocks: list[InterlockDescription]
    stop: StopDescription
    keep_running: bool
    on: SwitchedOn
    caveat: str
    lease: str
    pipettes: list[Pipette]
    slots: list[str]
    relations: Record
    alarms: list[Alarm]
    obstacle: ErrorInfo | None
    available_actions: list[str]
    derived_twin: bool
    experience: list[LessonText]
    experience_more: int
    experience_notice: str
    type_version: str
    experience_text: str
    experience_hint: str
    run: DeviceInRun | None
    other_runs: list[DeviceInRun]
    @overload
    def __getitem__(self, key: Literal["bench", "name", "type", "class", "location", "comment", "problem", "device", "vendor", "know_how", "notes", "caveat", "lease", "experience_notice", "type_version", "experience_text", "experience_hint"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["state"]) -> DeviceState: ...
    @overload
    def __getitem__(self, key: Literal["simulated", "reserved", "keep_running", "derived_twin"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["tags"]) -> _ByName[str]: ...
    @overload
    def __getitem__(self, key: Literal["holder", "serial", "verified"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["resources", "aliases", "slots", "available_actions"]) -> list[str]: ...
    @overload
    def __getitem__(self, key: Literal["properties"]) -> _ByName[PropertyDescription]: ...
    @overload
    def __getitem__(self, key: Literal["actions"]) -> _ByName[ActionDescription]: ...
    @overload
    def __getitem__(self, key: Literal["interlocks"]) -> list[InterlockDescription]: ...
    @overload
    def __getitem__(self, key: Literal["stop"]) -> StopDescription: ...
    @overload
    def __getitem__(self, key: Literal["on"]) -> SwitchedOn: ...
    @overload
    def __getitem__(self, key: Literal["pipettes"]) -> list[Pipette]: ...
    @overload
    def __getitem__(self, key: Literal["relations"]) -> Record: ...
    @overload
    def __getitem__(self, key: Literal["alarms"]) -> list[Alarm]: ...
    @overload
    def __getitem__(self, key: Literal["obstacle"]) -> ErrorInfo | None: ...
    @overload
    def __getitem__(self, key: Literal["experience"]) -> list[LessonText]: ...
    @overload
    def __getitem__(self, key: Literal["experience_more"]) -> int: ...
    @overload
    def __getitem__(self, key: Literal["run"]) -> DeviceInRun | None: ...
    @overload
    def __getitem__(self, key: Literal["other_runs"]) -> list[DeviceInRun]: ...
class DeviceInRun(dict[str, Any]):
    run_id: str
    experiment_id: str
    agent: str
    status: RunStatus
    lease: Literal["run", "step"] | None
    operations: list[str]
    steps_done: int
    steps_left: int
    next: list[StepBrief]
    @overload
    def __getitem__(self, key: Literal["run_id", "experiment_id", "agent"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["status"]) -> RunStatus: ...
    @overload
    def __getitem__(self, key: Literal["lease"]) -> Literal["run", "step"] | None: ...
    @overload
    def __getitem__(self, key: Literal["operations"]) -> list[str]: ...
    @overload
    def __getitem__(self, key: Literal["steps_done", "steps_left"]) -> int: ...
    @overload
    def __getitem__(self, key: Literal["next"]) -> list[StepBrief]: ...
class DeviceLeftOn(TypedDict):
    device: str
    on: Record
    why: Literal["leave_on", "keep_running", "not_confirmed"]
class DeviceList(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    devices: list[DeviceSummary]
    total: int
    next_page: int | None
    cursor: int
    @overload
    def __getitem__(self, key: Literal["bench"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["devices"]) -> list[DeviceSummary]: ...
    @overload
    def __getitem__(self, key: Literal["total", "cursor"]) -> int: ...
    @overload
    def __getitem__(self, key: Literal["next_page"]) -> int | None: ...
class DeviceReadings(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    device: str
    simulated: bool
    state: DeviceState
    alarms: list[Alarm]
    readings: _ByName[Reading]
    met: bool
    @overload
    def __getitem__(self, key: Literal["bench", "device"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["simulated", "met"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["state"]) -> DeviceState: ...
    @overload
    def __getitem__(self, key: Literal["alarms"]) -> list[Alarm]: ...
    @overload
    def __getitem__(self, key: Literal["readings"]) -> _ByName[Reading]: ...
class DeviceResetReport(TypedDict):
    bench: NotRequired[str]
    device: str
    state: DeviceState
    lifted: list[Latch]
    standing: list[Latch]
DeviceState: TypeAlias = Literal["OFFLINE", "READY", "EXECUTING", "FINISHED", "FAILED", "PAUSED", "STOPPED"]
class DeviceStopReport(dict[str, Any]):
    bench: str
    device: str
    latched: bool
    confirmed: bool
    message: str
    untouched: bool
    @overload
    def __getitem__(self, key: Literal["bench", "device", "message"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["latched", "confirmed", "untouched"]) -> bool: ...
class DeviceSummary(dict[str, Any]):
    bench: str
    name: str
    type: str
    state: DeviceState
    simulated: bool
    location: str
    tags: _ByName[str]
    holder: str | None
    resources: list[str]
    reserved: bool
    aliases: list[str]
    comment: str
    problem: str
    @overload
    def __getitem__(self, key: Literal["bench", "name", "type", "class", "location", "comment", "problem"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["state"]) -> DeviceState: ...
    @overload
    def __getitem__(self, key: Literal["simulated", "reserved"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["tags"]) -> _ByName[str]: ...
    @overload
    def __getitem__(self, key: Literal["holder"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["resources", "aliases"]) -> list[str]: ...
class DeviceUsed(TypedDict):
    name: str
    type: str
    serial: str | None
    simulated: bool
class DraftProposal(TypedDict):
    title: str
    phenomenon: str
    investigation: str
    conclusion: str
    recommendation: str
    source: str
    device: str
    concerns: list[str]
    action_ids: list[str]
class DraftedPlan(_Result):
    differences: list[str]
    assumptions: list[str]
    questions: list[str]
    status: Literal["planned", "needs_answer", "no_plan"]
    plan: Record | None
    model_remarks: list[str]
    attempts: int
    check: PlanCheck | None
class EmptySlot(_Result):
    slot: str
    barcode: None
    uncertain: NotRequired[str]
EntryStatus: TypeAlias = Literal["succeeded", "uncertain", "not-done"]
class ErrorInfo(dict[str, Any]):
    code: str
    origin: str
    message: str
    hint: str
    def __getitem__(self, key: Literal["code", "origin", "message", "hint"]) -> str: ...
class EstimatedNumber(TypedDict):
    value: float
    uncertainty: float | None
class EventPage(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    events: list[JournalEvent]
    cursor: int
    @overload
    def __getitem__(self, key: Literal["bench"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["events"]) -> list[JournalEvent]: ...
    @overload
    def __getitem__(self, key: Literal["cursor"]) -> int: ...
class EvidenceAcquisition(TypedDict):
    agent: str | None
    at: str
    reason: str | None
    ttl_s: float
class EvidenceAction(TypedDict):
    action_id: str
    status: ActionStatus
    error: ErrorInfo | None
    requested_at: str
    finished_at: str | None
    duration_s: float | None
    action: str
    args: Record
    agent: str
    reason: str | None
    result: Record
    simulated: bool
    artifacts: list[Artifact]
class EvidenceFlash(TypedDict):
    action_id: str
    status: ActionStatus
    error: ErrorInfo | None
    requested_at: str
    finished_at: str | None
    duration_s: float | None
    method: JsonValue
    sha256: str | None
    log: str | None
class EvidencePower(TypedDict):
    before: bool | None
    after: bool | None
class FindingEvidence(TypedDict):
    action_ids: list[str]
    first_at: str
    last_at: str
FindingKind: TypeAlias = Literal["recurring_error", "fix", "gap", "drift", "slowing"]
class FittedCurves(_Result):
    curves: dict[str, list[list[float]]]
class FittedParameter(TypedDict):
    value: float
    uncertainty: float | None
    low: float | None
    high: float | None
class Grant(TypedDict):
    categories: NotRequired[list[Literal["operate", "flash", "shell", "admin"]]]
    devices: NotRequired[list[str] | None]
    tags: NotRequired[dict[str, str]]
    hours: NotRequired[str | None]
    images: NotRequired[list[str] | None]
class HazardWarning(dict[str, Any]):
    code: str
    message: str
    hint: str
    def __getitem__(self, key: Literal["code", "message", "hint"]) -> str: ...
HistoryEntry = TypedDict("HistoryEntry", {"bench": NotRequired[str], "do": Literal["need", "move", "unseal", "seal", "take_tip", "drop_tip", "aspirate", "dispense", "mix", "pipette", "transfer", "add", "use"] | Literal["register", "remove", "correct", "fill", "confirm", "hand_out", "hand_in"], "slot": NotRequired[str], "labware": NotRequired[str], "kind": NotRequired[str], "well": NotRequired[str], "to": NotRequired[str], "from": NotRequired[str], "handover": NotRequired[str], "lid": NotRequired[bool], "seal": NotRequired[str], "seal_type": NotRequired[str], "tips_left": NotRequired[int], "substance": NotRequired[str], "lot": NotRequired[str], "volume_ul": NotRequired[float], "mass_mg": NotRequired[float], "held_ul": NotRequired[float], "sources": NotRequired[list[str]], "samples": NotRequired[list[str]], "pipette": NotRequired[int], "channel": NotRequired[int], "stroke": NotRequired[int], "cycles": NotRequired[int], "before": NotRequired[Mixture], "after": NotRequired[Mixture], "first": NotRequired[bool], "at": str, "device": NotRequired[str], "action": NotRequired[str], "action_id": NotRequired[str], "agent": str, "status": EntryStatus})
class Identity(_Result):
    agent: str
    role: Literal["viewer", "agent", "operator"]
class InboxItem(TypedDict):
    bench: NotRequired[str]
    id: str
    kind: str
    device: str
    message: str
    approval: NotRequired[Approval]
    instruction: NotRequired[Instruction]
    record: NotRequired[ActionRecord]
    latch: NotRequired[str]
    run_id: NotRequired[str]
    devices: NotRequired[list[StoppedDevice]]
    proposal: NotRequired[Proposal]
    evidence: NotRequired[list[ActionRecord | None]]
class InboxPage(_Result):
    items: list[InboxItem]
    total: int
class Instruction(TypedDict):
    bench: NotRequired[str]
    id: str
    action_id: str
    run_id: str | None
    device: str
    action: str
    agent: str
    reason: str | None
    simulated: bool
    text: str
    readings: list[RequestedReading]
    asked_at: str
    expires_at: str
class InstructionConfirmed(_Result):
    confirmed: str
    readings: Record
class InstructionDeclined(_Result):
    declined: str
class InstructionList(_Result):
    instructions: list[Instruction]
class InterlockDescription(dict[str, Any]):
    name: str
    guards: list[str]
    require: str
    period_ms: int
    hint: str
    worst_case_reaction_ms: int
    @overload
    def __getitem__(self, key: Literal["name", "require", "while", "hint"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["guards"]) -> list[str]: ...
    @overload
    def __getitem__(self, key: Literal["period_ms", "worst_case_reaction_ms"]) -> int: ...
class InventoryEdited(_Result):
    labware: list[str]
    wells: int
    still_uncertain: int
    warnings: NotRequired[list[str]]
class InventoryHistory(_Result):
    sample: NotRequired[str]
    history: list[HistoryEntry]
    next_page: int | None
class InventoryOverview(_Result):
    labware: list[LabwareInTransit | LabwareSummary]
    free_slots: list[str]
    stock: list[StockLevel]
    tips: list[MountedTip]
    uncertain: list[UncertainItem]
    next_page: int | None
class Invitation(_Result):
    code: str
    expires_at: str
class JournalEvent(dict[str, Any]):
    bench: str
    seq: int
    at: str
    kind: str
    device: str | None
    agent: str | None
    action_id: str | None
    data: Record
    @overload
    def __getitem__(self, key: Literal["bench", "at", "kind"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["seq"]) -> int: ...
    @overload
    def __getitem__(self, key: Literal["device", "agent", "action_id"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["data"]) -> Record: ...
JsonValue: TypeAlias = Any
class KeyParameter(TypedDict):
    name: str
    target: float
    tolerance: NotRequired[float | None]
    unit: NotRequired[str | None]
    measured_by: str
    device: NotRequired[str | None]
class KindList(_Result):
    kinds: list[KindSummary]
class KindSummary(TypedDict):
    bench: NotRequired[str]
    name: str
    source: Literal["lab", "shipped"]
    form: Literal["plate", "reservoir", "tip_rack", "vial", "vial_rack", "tube", "tube_rack", "waste", "slide"]
    rows: int
    columns: int
    capacity_ul: float
    dead_volume_ul: NotRequired[float]
    closures: NotRequired[list[Literal["clear_seal", "foil_seal", "breathable_seal", "lid", "cap"]]]
    description: str
class LabActionDescription(TypedDict):
    description: str
    parameters: dict[str, str]
    require_operator: bool
class LabDescription(_Result):
    lab: str
    agent: str
    role: Literal["viewer", "agent", "operator"]
    device_count: int
    classes: list[str]
    policy_hash: str
    operations: list[OperationSummary]
    plan_rules: list[Rule]
    plan_schema: Record
    actions: dict[str, LabActionDescription]
    procedures: list[ProcedureSummary]
    runs: list[RunBrief]
    labware_kinds: dict[str, str]
    benches: NotRequired[list[BenchPresence]]
class LabwareDetails(LabwareSummary):
    unreached: NotRequired[list[UnreachedBench]]
    form: Literal["plate", "reservoir", "tip_rack", "vial", "vial_rack", "tube", "tube_rack", "waste", "slide"]
    rows: int
    columns: int
    capacity_ul: float
    heat_capacity_j_per_k: NotRequired[float]
    time_constant_s: NotRequired[float]
    max_temperature_c: NotRequired[float]
    max_pressure_bar: NotRequired[float]
    wells: list[WellContents]
    next_page: int | None
class LabwareInTransit(TypedDict):
    bench: None
    unreached: NotRequired[list[UnreachedBench]]
    barcode: str
    kind: str
    slot: str | None
    lid: bool
    seal: str | None
    tips_left: NotRequired[int]
    uncertain: NotRequired[str]
    on_its_way: TransferRoute
class LabwareSummary(TypedDict):
    bench: NotRequired[str]
    barcode: str
    kind: str
    slot: str | None
    lid: bool
    seal: str | None
    tips_left: NotRequired[int]
    uncertain: NotRequired[str]
class Latch(TypedDict):
    id: str
    kind: LatchKind
    by: str
    reason: str | None
    at: str | None
    problem: NotRequired[str]
    yours: NotRequired[bool]
LatchKind: TypeAlias = Literal["stop", "alarm", "interlock", "halt"]
class LeaseEvidence(_Result):
    lease: str
    device: str
    request: EvidenceAcquisition
    board: Record | None
    power: EvidencePower
    console: Record | None
    flashes: list[EvidenceFlash]
    actions: list[EvidenceAction]
    ended_because: str | None
    released_at: str | None
class LeasesAcquired(_Result):
    agent: str
    devices: list[str]
    ttl_s: float
    expires_at: str
class LeasesReleased(_Result):
    released: list[str]
class LessonPromoted(_Result):
    id: str
    type: str
    title: str
    devices: list[str]
    version: str
class LessonText(dict[str, Any]):
    title: str
    phenomenon: str
    investigation: str
    conclusion: str
    recommendation: str
    source: str
    def __getitem__(self, key: Literal["title", "phenomenon", "investigation", "conclusion", "recommendation", "source"]) -> str: ...
class LimitDescription(dict[str, Any]):
    min: float
    max: float
    allowed: list[Any]
    unlimited: str
    @overload
    def __getitem__(self, key: Literal["min", "max"]) -> float: ...
    @overload
    def __getitem__(self, key: Literal["allowed"]) -> list[Any]: ...
    @overload
    def __getitem__(self, key: Literal["unlimited"]) -> str: ...
LiveCard = TypedDict("LiveCard", {"bench": NotRequired[str], "name": str, "type": str, "class": str, "state": DeviceState, "simulated": bool, "location": str, "tags": dict[str, str], "holder": str | None, "resources": NotRequired[list[str]], "reserved": NotRequired[bool], "aliases": NotRequired[list[str]], "comment": NotRequired[str], "problem": str | None, "alarms": list[Alarm], "readings": dict[str, Reading], "doing": list[RunningAction], "latches": list[Latch], "halting": bool, "not_confirmed": str | None})
class LogAnalysis(_Result):
    findings: list[LogFinding]
    total: int
    actions: int
class LogFinding(TypedDict):
    bench: NotRequired[str]
    id: str
    kind: FindingKind
    device: str
    action: str
    numbers: Record
    evidence: FindingEvidence
    proposal: DraftProposal
    known: bool
class MeasuredKey(TypedDict):
    name: str
    target: float
    tolerance: float | None
    unit: str | None
    actual: float | None
    within: bool | None
class Measurement(TypedDict):
    plate: str | None
    well: str | None
    sample: str | None
    role: str | None
    quantity: str
    value: float | None
    unit: str | None
    wavelength_nm: float | None
    time_s: float | None
    device: str | None
    step: int | None
    condition: dict[str, float]
    flags: list[str]
    samples: NotRequired[list[str]]
    concentrations: NotRequired[dict[str, Concentration]]
    dilution: NotRequired[float]
    columns: NotRequired[dict[str, str]]
class Mixture(TypedDict):
    sample: str | None
    samples: list[str]
    role: Literal["sample", "standard", "blank", "positive_control", "negative_control"] | None
    concentrations: dict[str, Concentration]
    dilution: NotRequired[float]
    columns: NotRequired[dict[str, str]]
    volume_ul: float
    contents: list[Share]
    more_contents: NotRequired[int]
class MountedTip(TypedDict):
    bench: NotRequired[str]
    name: str
    kind: str
    capacity_ul: float | None
    volume_ul: float
OfflineDevice = TypedDict("OfflineDevice", {"bench": NotRequired[str], "unreached": NotRequired[list[UnreachedBench]], "name": str, "type": str, "class": str, "state": DeviceState, "simulated": bool, "location": str, "tags": dict[str, str], "holder": str | None, "resources": NotRequired[list[str]], "reserved": NotRequired[bool], "aliases": NotRequired[list[str]], "comment": NotRequired[str], "problem": NotRequired[str], "run": DeviceInRun | None, "other_runs": list[DeviceInRun], "device": str, "alarms": list[Alarm], "available_actions": list[str], "obstacle": ErrorInfo})
class OpenUpload(_Result):
    upload: str
class OperationSummary(TypedDict):
    name: str
    classes: list[str]
    available: bool
class Overview(_Result):
    lab: str
    agent: str
    role: Literal["viewer", "agent", "operator"]
    now: str
    cursor: int
    waiting: int
    states: dict[str, int]
    simulated: int
    total: int
    devices: list[LiveCard | DeviceCard]
    next_page: int | None
class PauseHold(TypedDict):
    reason: Literal["pause", "stop", "interlock", "lease", "outage", "attention", "failure", "unknown", "changed", "software"]
    message: str
    hint: str
    step: NotRequired[int]
    action_id: NotRequired[str]
    by: NotRequired[str]
    since: NotRequired[str]
    needs_resume: Literal[True]
class Picture(TypedDict):
    media_type: str
    width: int
    height: int
    data: str
class Pipette(dict[str, Any]):
    channels: int | Literal[96]
    min_ul: float
    max_ul: float
    partial: bool
    tips: list[str]
    @overload
    def __getitem__(self, key: Literal["channels"]) -> int | Literal[96]: ...
    @overload
    def __getitem__(self, key: Literal["min_ul", "max_ul"]) -> float: ...
    @overload
    def __getitem__(self, key: Literal["partial"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["tips"]) -> list[str]: ...
class Place(TypedDict):
    labware: str
    well: str
class PlanCheck(_Result):
    valid: bool
    errors: list[PlanProblem]
    warnings: list[PlanProblem]
    error_count: int
    step_count: int
    approval_count: int
    duration_s: float
    consumption: PlanConsumption
    approvals: list[StepApproval]
    retries: list[StepRetry]
    steps: list[CompiledStep]
    next_page: int | None
class PlanConsumption(TypedDict):
    liquids_ul: NotRequired[dict[str, float]]
    solids_mg: NotRequired[dict[str, float]]
    tips: NotRequired[int]
    wells: NotRequired[int]
    consumables: NotRequired[dict[str, float]]
    in_the_first_run: NotRequired[PlanConsumption]
class PlanProblem(TypedDict):
    step: int | None
    code: str
    message: str
    hint: str
class PointVetoed(_Result):
    run_id: str
    vetoed: Record
class PolicyChange(TypedDict):
    device: str | None
    what: str
    before: str | None
    after: str | None
    loosens: bool
class PolicyChanges(_Result):
    applied: bool
    digest: str
    changes: list[PolicyChange]
    made_safe: NotRequired[list[str]]
    left_on: NotRequired[list[DeviceLeftOn]]
class Precondition(dict[str, Any]):
    require: str
    hint: str
    def __getitem__(self, key: Literal["require", "hint"]) -> str: ...
class ProcedureSummary(TypedDict):
    name: str
    description: NotRequired[str]
    parameters: NotRequired[Record]
    error: NotRequired[str]
class Progress(dict[str, Any]):
    fraction: float | None
    message: str
    @overload
    def __getitem__(self, key: Literal["fraction"]) -> float | None: ...
    @overload
    def __getitem__(self, key: Literal["message"]) -> str: ...
class PromotionOffer(TypedDict):
    bench: NotRequired[str]
    title: str
    phenomenon: str
    investigation: str
    conclusion: str
    recommendation: str
    source: str
    id: str
    type: str
    devices: list[str]
    titles: dict[str, str]
class PromotionOfferList(_Result):
    offers: list[PromotionOffer]
class PropertyDescription(dict[str, Any]):
    type: str
    unit: str
    resolution: float
    enum: list[Any]
    measured_by: str
    description: str
    default: Any
    optional: bool
    limits: LimitDescription
    soft_limits: LimitDescription
    access: Literal["get", "get_set"]
    preconditions: list[Precondition]
    side_effects: str
    duration_ms: int
    reversible: bool
    require_operator: bool
    category: str
    granted: bool
    poll_ms: int
    remembered: bool
    @overload
    def __getitem__(self, key: Literal["type", "unit", "measured_by", "description", "side_effects", "category"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["resolution"]) -> float: ...
    @overload
    def __getitem__(self, key: Literal["enum"]) -> list[Any]: ...
    @overload
    def __getitem__(self, key: Literal["default"]) -> Any: ...
    @overload
    def __getitem__(self, key: Literal["optional", "reversible", "require_operator", "granted", "remembered"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["limits", "soft_limits"]) -> LimitDescription: ...
    @overload
    def __getitem__(self, key: Literal["access"]) -> Literal["get", "get_set"]: ...
    @overload
    def __getitem__(self, key: Literal["preconditions"]) -> list[Precondition]: ...
    @overload
    def __getitem__(self, key: Literal["duration_ms", "poll_ms"]) -> int: ...
class PropertyHistory(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    device: str
    property: str
    unit: str | None
    series: list[SeriesSample]
    next_before: int | None
    @overload
    def __getitem__(self, key: Literal["bench", "device", "property"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["unit"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["series"]) -> list[SeriesSample]: ...
    @overload
    def __getitem__(self, key: Literal["next_before"]) -> int | None: ...
class Proposal(TypedDict):
    bench: NotRequired[str]
    title: str
    phenomenon: str
    investigation: str
    conclusion: str
    recommendation: str
    source: str
    id: str
    device: str
    concerns: str
    replaces: str
    retires: str
    action_ids: list[str]
    proposed_by: str
    proposed_at: str
    similar: list[SimilarLesson]
class ProposalConfirmed(_Result):
    device: str
    file: str
    id: str
    title: str
    edited: bool
    proposed_by: str
    confirmed_by: str
class ProposalList(_Result):
    proposals: list[Proposal]
class ProposalReceipt(_Result):
    proposal_id: str
    similar: list[SimilarLesson]
    hint: str
class ProposalRejected(_Result):
    id: str
    proposed_by: str
    reason: str | None
    rejected_by: str
class Reading(dict[str, Any]):
    value: Any
    unit: str | None
    at: str
    @overload
    def __getitem__(self, key: Literal["value"]) -> Any: ...
    @overload
    def __getitem__(self, key: Literal["unit"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["at"]) -> str: ...
class ReagentLot(TypedDict):
    substance: str | None
    lot: str | None
class RefiningPoint(TypedDict):
    point: Record
    reason: str
class RefusedPoint(TypedDict):
    point: Record
    code: str
    message: str
class RequestedReading(TypedDict):
    name: str
    type: str
    unit: str | None
    enum: list[Any] | None
    description: str
    min: float | None
    max: float | None
class Requirement(TypedDict):
    text: str
    reads: dict[str, int]
class ResetReport(_Result):
    devices: list[DeviceResetReport]
class ResultFlag(TypedDict):
    run_id: str
    flag: str
    step: int
    message: str
class ResultRow(Record):
    run_id: str
    step: int
    role: str
    sample: str | None
class ResultsExport(_Result):
    text: str
class RoomClimate(TypedDict):
    temperature_c: float | None
    humidity_percent: float | None
class Rule(TypedDict):
    name: str
    require: str
    severity: NotRequired[Literal["error", "warning"]]
    hint: NotRequired[str]
class RunBlocker(TypedDict):
    reason: Literal["interlock", "offline", "storage", "leased", "busy", "queued"]
    message: str
    step: int | None
    since: str
    stalled: bool
class RunBrief(TypedDict):
    run_id: str
    experiment_id: str
    agent: str
    status: RunStatus
    rehearsal: bool
    requested_at: str
    finished_at: str | None
    stored: NotRequired[bool]
class RunDetails(RunSummary):
    steps: list[StepDetails]
    next_page: int | None
class RunFlag(TypedDict):
    flag: str
    step: int
    vials: list[str]
    message: str
    at: NotRequired[str]
class RunList(_Result):
    runs: list[RunBrief]
    next_page: int | None
class RunProgress(TypedDict):
    done: int
    total: int
    fraction: float
class RunResults(_Result):
    x: Axis | None
    y: Axis
    conclusions: list[Conclusion]
    notes: list[str]
    calibrations: list[CalibrationLine]
    rows: list[ResultRow]
    experiment_id: str
    status: RunStatus
    finished_at: str | None
    objective: str
    simulated: bool
    lots: list[ReagentLot]
    devices: list[DeviceUsed]
    room: RoomClimate
    run_id: str
    next_round: SweepRound | CampaignRound | None
    runs: list[CampaignRun]
    flags: list[ResultFlag]
    series: list[SeriesSummary]
    measurements: NotRequired[list[Measurement]]
    analyses: NotRequired[dict[str, Analysis]]
    row_count: int
    next_page: int | None
RunStatus: TypeAlias = Literal["awaiting_approval", "running", "paused", "succeeded", "failed", "cancelled"]
class RunSummary(RunBrief):
    bench: NotRequired[str]
    unreached: NotRequired[list[UnreachedBench]]
    approved_by: str | None
    started_at: str | None
    progress: RunProgress
    step_counts: dict[str, int]
    current: list[StepBrief]
    holds: list[PauseHold | BlockerHold]
    waiting: list[RunBlocker]
    stalled: bool
    flags: list[RunFlag]
    flag_count: int
    warnings: list[PlanProblem]
    still_on: list[StillOn] | None
    error: ErrorInfo | None
    replacement_error: ErrorInfo | None
    recorded: bool
class RunningAction(TypedDict):
    action: str
    action_id: str | None
    agent: str
class SampleLocations(_Result):
    sample: str
    wells: list[SampleWell]
    next_page: int | None
class SampleRegistered(InventoryEdited):
    sample: str
    well: str
class SampleWell(WellContents):
    labware: str
    slot: str | None
class SearchHit(TypedDict):
    bench: NotRequired[str]
    device: NotRequired[str]
    type: NotRequired[str]
    procedure: NotRequired[str]
    run_id: NotRequired[str]
    data: NotRequired[Record]
    kind: str
    file: str
    text: str
    title: str | None
    page: int | None
    line: int | None
class SearchResults(_Result):
    results: list[SearchHit]
    more: bool
    skipped: NotRequired[list[SkippedFile]]
    experience_notice: str
class Sentence(TypedDict):
    en: str
    zh: str
class SeriesSample(dict[str, Any]):
    at: str
    value: Any
    @overload
    def __getitem__(self, key: Literal["at"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["value"]) -> Any: ...
class SeriesSummary(TypedDict):
    device: str
    property: str
    since: str
    until: str
    unit: str | None
    count: int
    min: float
    max: float
    points: NotRequired[list[list[Any]]]
class Share(TypedDict):
    substance: str | None
    lot: str | None
    volume_ul: float
    mass_mg: float
    sample: NotRequired[str]
class ShutdownReport(_Result):
    made_safe: list[str]
    left_on: list[DeviceLeftOn]
    shutting_down: bool
class SimilarLesson(TypedDict):
    title: NotRequired[str]
    proposal_id: NotRequired[str]
class SkippedFile(TypedDict):
    bench: NotRequired[str]
    file: str
    reason: str
class StartedRun(RunSummary):
    replayed: bool
class StepApproval(TypedDict):
    step: int
    number: int
    device: str | None
    action: str | None
    why: list[str]
class StepAttempt(TypedDict):
    action_id: str | None
    status: StepStatus | None
    error: ErrorInfo | None
    commanded_at: str | None
    finished_at: str | None
    device: str | None
class StepBrief(dict[str, Any]):
    step: int
    status: StepStatus
    summary: str
    device: str | None
    action_id: str | None
    commanded_at: str | None
    @overload
    def __getitem__(self, key: Literal["step"]) -> int: ...
    @overload
    def __getitem__(self, key: Literal["status"]) -> StepStatus: ...
    @overload
    def __getitem__(self, key: Literal["summary"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["device", "action_id", "commanded_at"]) -> str | None: ...
class StepDetails(TypedDict):
    step: int
    status: StepStatus
    summary: str
    device: str | None
    action_id: str | None
    commanded_at: str | None
    kind: str
    plan_step: int
    operation: str
    name: str | None
    args: Record
    vial: str | None
    condition: dict[str, float]
    finished_at: str | None
    result: Record | None
    readings: dict[str, Reading] | None
    artifacts: list[Artifact] | None
    error: ErrorInfo | None
    sample: CompiledSample | None
    aliquot: Place | None
    state: str | None
    key: MeasuredKey | None
    earlier_attempts: list[StepAttempt]
class StepRetry(TypedDict):
    step: int
    number: int
    device: str | None
    action: str | None
    on: list[str]
StepStatus: TypeAlias = Literal["pending", "running", "succeeded", "refused", "failed", "cancelled", "unknown", "skipped", "replaced"]
class StillOn(TypedDict):
    device: str
    name: str
    value: Any
    safe: Any
class StockLevel(TypedDict):
    bench: NotRequired[str]
    name: str
    count: int | None
class StopDescription(dict[str, Any]):
    remote_stop: bool
    safe_state: Record
    note: str
    @overload
    def __getitem__(self, key: Literal["remote_stop"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["safe_state"]) -> Record: ...
    @overload
    def __getitem__(self, key: Literal["note"]) -> str: ...
class StopReport(dict[str, Any]):
    bench: str
    unreached: list[UnreachedBench]
    confirmed: bool
    recorded: bool
    devices: list[DeviceStopReport]
    direct: bool
    @overload
    def __getitem__(self, key: Literal["bench"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["unreached"]) -> list[UnreachedBench]: ...
    @overload
    def __getitem__(self, key: Literal["confirmed", "recorded", "direct"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["devices"]) -> list[DeviceStopReport]: ...
class StoppedDevice(Latch):
    bench: NotRequired[str]
    device: str
    confirmed: bool
class StoredFile(TypedDict):
    id: str
    name: str
    size: int
class StreamText(_Result):
    text: str
    offset: int
    next_offset: int | None
    id: str
    size: int
class Suggestion(Record):
    point: Record
class SweepRound(TypedDict):
    points: list[RefiningPoint]
    plan: Record | None
    turned_down: list[RefusedPoint]
    error: ErrorInfo | None
    vetoed: list[Record]
class SwitchedOn(dict[str, Any]):
    owner: str
    left: str | None
    @overload
    def __getitem__(self, key: Literal["values"]) -> Record: ...
    @overload
    def __getitem__(self, key: Literal["owner"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["left"]) -> str | None: ...
class TokenCreated(_Result):
    shared: NotRequired[bool]
    token: str
    name: str
    role: Literal["viewer", "agent", "operator"]
    grants: list[Grant]
class TokenDetails(TypedDict):
    id: str
    name: str
    role: Literal["viewer", "agent", "operator"]
    grants: list[Grant]
    created_at: str
    gateway: bool
class TokenGranted(TokenDetails):
    bench: NotRequired[str]
    unreached: NotRequired[list[UnreachedBench]]
    shared: NotRequired[bool]
class TokenList(_Result):
    tokens: list[TokenDetails]
class TokenRevoked(_Result):
    shared: NotRequired[bool]
    revoked: str
class TracePoints(_Result):
    points: list[list[float]]
TransferRoute = TypedDict("TransferRoute", {"from": str, "to": str})
class UncertainItem(TypedDict):
    bench: NotRequired[str]
    name: str
    what: Literal["labware", "slot", "well", "tip", "stock"]
    action_id: str
class UnreachedAction(_Result):
    action_id: str
    status: ActionStatus
    state: DeviceState
    error: ErrorInfo
class UnreachedBench(dict[str, Any]):
    bench: str
    message: str
    def __getitem__(self, key: Literal["bench", "message"]) -> str: ...
class ValueDescription(dict[str, Any]):
    type: str
    unit: str
    resolution: float
    enum: list[Any]
    measured_by: str
    description: str
    default: Any
    optional: bool
    limits: LimitDescription
    soft_limits: LimitDescription
    @overload
    def __getitem__(self, key: Literal["type", "unit", "measured_by", "description"]) -> str: ...
    @overload
    def __getitem__(self, key: Literal["resolution"]) -> float: ...
    @overload
    def __getitem__(self, key: Literal["enum"]) -> list[Any]: ...
    @overload
    def __getitem__(self, key: Literal["default"]) -> Any: ...
    @overload
    def __getitem__(self, key: Literal["optional"]) -> bool: ...
    @overload
    def __getitem__(self, key: Literal["limits", "soft_limits"]) -> LimitDescription: ...
class WellContents(Mixture):
    bench: NotRequired[str]
    well: str
    uncertain: NotRequired[str]
class WellLabel(dict[str, Any]):
    sample: str | None
    samples: list[str]
    role: Literal["sample", "standard", "blank", "positive_control", "negative_control"] | None
    concentrations: _ByName[Concentration]
    dilution: float
    columns: _ByName[str]
    @overload
    def __getitem__(self, key: Literal["sample"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["samples"]) -> list[str]: ...
    @overload
    def __getitem__(self, key: Literal["role"]) -> Literal["sample", "standard", "blank", "positive_control", "negative_control"] | None: ...
    @overload
    def __getitem__(self, key: Literal["concentrations"]) -> _ByName[Concentration]: ...
    @overload
    def __getitem__(self, key: Literal["dilution"]) -> float: ...
    @overload
    def __getitem__(self, key: Literal["columns"]) -> _ByName[str]: ...
class _Result(TypedDict):
    bench: NotRequired[str]
    unreached: NotRequired[list[UnreachedBench]]
class TypedCall(Protocol):
    @overload
    def __call__(self, operation: Literal["acquire"], /, **params: object) -> LeasesAcquired: ...
    @overload
    def __call__(self, operation: Literal["analyze"], /, **params: object) -> LogAnalysis: ...
    @overload
    def __call__(self, operation: Literal["apply"], /, **params: object) -> PolicyChanges: ...
    @overload
    def __call__(self, operation: Literal["approvals"], /, **params: object) -> ApprovalList: ...
    @overload
    def __call__(self, operation: Literal["approve"], /, **params: object) -> Approved: ...
    @overload
    def __call__(self, operation: Literal["artifact_read"], /, **params: object) -> ArtifactPiece: ...
    @overload
    def __call__(self, operation: Literal["artifact_write"], /, **params: object) -> AnyArtifactWriteResult: ...
    @overload
    def __call__(self, operation: Literal["audit"], /, **params: object) -> AnyAuditResult: ...
    @overload
    def __call__(self, operation: Literal["bench_invite"], /, **params: object) -> Invitation: ...
    @overload
    def __call__(self, operation: Literal["bench_list"], /, **params: object) -> BenchList: ...
    @overload
    def __call__(self, operation: Literal["bench_remove"], /, **params: object) -> BenchRemoved: ...
    @overload
    def __call__(self, operation: Literal["cancel"], /, **params: object) -> AnyCancelResult: ...
    @overload
    def __call__(self, operation: Literal["check_plan"], /, **params: object) -> PlanCheck: ...
    @overload
    def __call__(self, operation: Literal["chromatogram"], /, **params: object) -> TracePoints: ...
    @overload
    def __call__(self, operation: Literal["control_run"], /, **params: object) -> AnyControlRunResult: ...
    @overload
    def __call__(self, operation: Literal["deny"], /, **params: object) -> Denied: ...
    @overload
    def __call__(self, operation: Literal["describe"], /, **params: object) -> AnyDescribeResult: ...
    @overload
    def __call__(self, operation: Literal["discover"], /, **params: object) -> DeviceList: ...
    @overload
    def __call__(self, operation: Literal["draft_plan"], /, **params: object) -> DraftedPlan: ...
    @overload
    def __call__(self, operation: Literal["evidence"], /, **params: object) -> LeaseEvidence: ...
    @overload
    def __call__(self, operation: Literal["experience_confirm"], /, **params: object) -> ProposalConfirmed: ...
    @overload
    def __call__(self, operation: Literal["experience_list"], /, **params: object) -> ProposalList: ...
    @overload
    def __call__(self, operation: Literal["experience_offers"], /, **params: object) -> PromotionOfferList: ...
    @overload
    def __call__(self, operation: Literal["experience_promote"], /, **params: object) -> LessonPromoted: ...
    @overload
    def __call__(self, operation: Literal["experience_reject"], /, **params: object) -> ProposalRejected: ...
    @overload
    def __call__(self, operation: Literal["get"], /, **params: object) -> DeviceReadings: ...
    @overload
    def __call__(self, operation: Literal["history"], /, **params: object) -> AnyHistoryResult: ...
    @overload
    def __call__(self, operation: Literal["inbox"], /, **params: object) -> InboxPage: ...
    @overload
    def __call__(self, operation: Literal["instruction_confirm"], /, **params: object) -> InstructionConfirmed: ...
    @overload
    def __call__(self, operation: Literal["instruction_decline"], /, **params: object) -> InstructionDeclined: ...
    @overload
    def __call__(self, operation: Literal["instructions"], /, **params: object) -> InstructionList: ...
    @overload
    def __call__(self, operation: Literal["inventory"], /, **params: object) -> AnyInventoryResult: ...
    @overload
    def __call__(self, operation: Literal["inventory_add", "inventory_confirm", "inventory_load", "inventory_move", "inventory_remove", "inventory_set", "inventory_stock"], /, **params: object) -> InventoryEdited: ...
    @overload
    def __call__(self, operation: Literal["inventory_register"], /, **params: object) -> SampleRegistered: ...
    @overload
    def __call__(self, operation: Literal["invoke", "resolve", "set"], /, **params: object) -> ActionRecord: ...
    @overload
    def __call__(self, operation: Literal["labware_kinds"], /, **params: object) -> KindList: ...
    @overload
    def __call__(self, operation: Literal["overview"], /, **params: object) -> Overview: ...
    @overload
    def __call__(self, operation: Literal["ping"], /, **params: object) -> Identity: ...
    @overload
    def __call__(self, operation: Literal["propose_experience"], /, **params: object) -> ProposalReceipt: ...
    @overload
    def __call__(self, operation: Literal["release"], /, **params: object) -> LeasesReleased: ...
    @overload
    def __call__(self, operation: Literal["reset"], /, **params: object) -> ResetReport: ...
    @overload
    def __call__(self, operation: Literal["results"], /, **params: object) -> RunResults: ...
    @overload
    def __call__(self, operation: Literal["results_curves"], /, **params: object) -> FittedCurves: ...
    @overload
    def __call__(self, operation: Literal["results_export"], /, **params: object) -> ResultsExport: ...
    @overload
    def __call__(self, operation: Literal["run_list"], /, **params: object) -> RunList: ...
    @overload
    def __call__(self, operation: Literal["run_resume"], /, **params: object) -> RunSummary: ...
    @overload
    def __call__(self, operation: Literal["run_show"], /, **params: object) -> RunDetails: ...
    @overload
    def __call__(self, operation: Literal["search"], /, **params: object) -> SearchResults: ...
    @overload
    def __call__(self, operation: Literal["shutdown"], /, **params: object) -> ShutdownReport: ...
    @overload
    def __call__(self, operation: Literal["start_run"], /, **params: object) -> StartedRun: ...
    @overload
    def __call__(self, operation: Literal["stop"], /, **params: object) -> StopReport: ...
    @overload
    def __call__(self, operation: Literal["token_create"], /, **params: object) -> TokenCreated: ...
    @overload
    def __call__(self, operation: Literal["token_grant"], /, **params: object) -> TokenGranted: ...
    @overload
    def __call__(self, operation: Literal["token_list"], /, **params: object) -> TokenList: ...
    @overload
    def __call__(self, operation: Literal["token_revoke"], /, **params: object) -> TokenRevoked: ...
    @overload
    def __call__(self, operation: Literal["view"], /, **params: object) -> AnyViewResult: ...
    @overload
    def __call__(self, operation: Literal["wait"], /, **params: object) -> AnyWaitResult: ...
    @overload
    def __call__(self, operation: str, /, **params: object) -> Any: ...
class AsyncTypedCall(Protocol):
    @overload
    def __call__(self, operation: Literal["acquire"], /, **params: object) -> _Later[LeasesAcquired]: ...
    @overload
    def __call__(self, operation: Literal["analyze"], /, **params: object) -> _Later[LogAnalysis]: ...
    @overload
    def __call__(self, operation: Literal["apply"], /, **params: object) -> _Later[PolicyChanges]: ...
    @overload
    def __call__(self, operation: Literal["approvals"], /, **params: object) -> _Later[ApprovalList]: ...
    @overload
    def __call__(self, operation: Literal["approve"], /, **params: object) -> _Later[Approved]: ...
    @overload
    def __call__(self, operation: Literal["artifact_read"], /, **params: object) -> _Later[ArtifactPiece]: ...
    @overload
    def __call__(self, operation: Literal["artifact_write"], /, **params: object) -> _Later[AnyArtifactWriteResult]: ...
    @overload
    def __call__(self, operation: Literal["audit"], /, **params: object) -> _Later[AnyAuditResult]: ...
    @overload
    def __call__(self, operation: Literal["bench_invite"], /, **params: object) -> _Later[Invitation]: ...
    @overload
    def __call__(self, operation: Literal["bench_list"], /, **params: object) -> _Later[BenchList]: ...
    @overload
    def __call__(self, operation: Literal["bench_remove"], /, **params: object) -> _Later[BenchRemoved]: ...
    @overload
    def __call__(self, operation: Literal["cancel"], /, **params: object) -> _Later[AnyCancelResult]: ...
    @overload
    def __call__(self, operation: Literal["check_plan"], /, **params: object) -> _Later[PlanCheck]: ...
    @overload
    def __call__(self, operation: Literal["chromatogram"], /, **params: object) -> _Later[TracePoints]: ...
    @overload
    def __call__(self, operation: Literal["control_run"], /, **params: object) -> _Later[AnyControlRunResult]: ...
    @overload
    def __call__(self, operation: Literal["deny"], /, **params: object) -> _Later[Denied]: ...
    @overload
    def __call__(self, operation: Literal["describe"], /, **params: object) -> _Later[AnyDescribeResult]: ...
    @overload
    def __call__(self, operation: Literal["discover"], /, **params: object) -> _Later[DeviceList]: ...
    @overload
    def __call__(self, operation: Literal["draft_plan"], /, **params: object) -> _Later[DraftedPlan]: ...
    @overload
    def __call__(self, operation: Literal["evidence"], /, **params: object) -> _Later[LeaseEvidence]: ...
    @overload
    def __call__(self, operation: Literal["experience_confirm"], /, **params: object) -> _Later[ProposalConfirmed]: ...
    @overload
    def __call__(self, operation: Literal["experience_list"], /, **params: object) -> _Later[ProposalList]: ...
    @overload
    def __call__(self, operation: Literal["experience_offers"], /, **params: object) -> _Later[PromotionOfferList]: ...
    @overload
    def __call__(self, operation: Literal["experience_promote"], /, **params: object) -> _Later[LessonPromoted]: ...
    @overload
    def __call__(self, operation: Literal["experience_reject"], /, **params: object) -> _Later[ProposalRejected]: ...
    @overload
    def __call__(self, operation: Literal["get"], /, **params: object) -> _Later[DeviceReadings]: ...
    @overload
    def __call__(self, operation: Literal["history"], /, **params: object) -> _Later[AnyHistoryResult]: ...
    @overload
    def __call__(self, operation: Literal["inbox"], /, **params: object) -> _Later[InboxPage]: ...
    @overload
    def __call__(self, operation: Literal["instruction_confirm"], /, **params: object) -> _Later[InstructionConfirmed]: ...
    @overload
    def __call__(self, operation: Literal["instruction_decline"], /, **params: object) -> _Later[InstructionDeclined]: ...
    @overload
    def __call__(self, operation: Literal["instructions"], /, **params: object) -> _Later[InstructionList]: ...
    @overload
    def __call__(self, operation: Literal["inventory"], /, **params: object) -> _Later[AnyInventoryResult]: ...
    @overload
    def __call__(self, operation: Literal["inventory_add", "inventory_confirm", "inventory_load", "inventory_move", "inventory_remove", "inventory_set", "inventory_stock"], /, **params: object) -> _Later[InventoryEdited]: ...
    @overload
    def __call__(self, operation: Literal["inventory_register"], /, **params: object) -> _Later[SampleRegistered]: ...
    @overload
    def __call__(self, operation: Literal["invoke", "resolve", "set"], /, **params: object) -> _Later[ActionRecord]: ...
    @overload
    def __call__(self, operation: Literal["labware_kinds"], /, **params: object) -> _Later[KindList]: ...
    @overload
    def __call__(self, operation: Literal["overview"], /, **params: object) -> _Later[Overview]: ...
    @overload
    def __call__(self, operation: Literal["ping"], /, **params: object) -> _Later[Identity]: ...
    @overload
    def __call__(self, operation: Literal["propose_experience"], /, **params: object) -> _Later[ProposalReceipt]: ...
    @overload
    def __call__(self, operation: Literal["release"], /, **params: object) -> _Later[LeasesReleased]: ...
    @overload
    def __call__(self, operation: Literal["reset"], /, **params: object) -> _Later[ResetReport]: ...
    @overload
    def __call__(self, operation: Literal["results"], /, **params: object) -> _Later[RunResults]: ...
    @overload
    def __call__(self, operation: Literal["results_curves"], /, **params: object) -> _Later[FittedCurves]: ...
    @overload
    def __call__(self, operation: Literal["results_export"], /, **params: object) -> _Later[ResultsExport]: ...
    @overload
    def __call__(self, operation: Literal["run_list"], /, **params: object) -> _Later[RunList]: ...
    @overload
    def __call__(self, operation: Literal["run_resume"], /, **params: object) -> _Later[RunSummary]: ...
    @overload
    def __call__(self, operation: Literal["run_show"], /, **params: object) -> _Later[RunDetails]: ...
    @overload
    def __call__(self, operation: Literal["search"], /, **params: object) -> _Later[SearchResults]: ...
    @overload
    def __call__(self, operation: Literal["shutdown"], /, **params: object) -> _Later[ShutdownReport]: ...
    @overload
    def __call__(self, operation: Literal["start_run"], /, **params: object) -> _Later[StartedRun]: ...
    @overload
    def __call__(self, operation: Literal["stop"], /, **params: object) -> _Later[StopReport]: ...
    @overload
    def __call__(self, operation: Literal["token_create"], /, **params: object) -> _Later[TokenCreated]: ...
    @overload
    def __call__(self, operation: Literal["token_grant"], /, **params: object) -> _Later[TokenGranted]: ...
    @overload
    def __call__(self, operation: Literal["token_list"], /, **params: object) -> _Later[TokenList]: ...
    @overload
    def __call__(self, operation: Literal["token_revoke"], /, **params: object) -> _Later[TokenRevoked]: ...
    @overload
    def __call__(self, operation: Literal["view"], /, **params: object) -> _Later[AnyViewResult]: ...
    @overload
    def __call__(self, operation: Literal["wait"], /, **params: object) -> _Later[AnyWaitResult]: ...
    @overload
    def __call__(self, operation: str, /, **params: object) -> _Later[Any]: ...

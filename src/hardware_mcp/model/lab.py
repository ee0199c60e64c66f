"""lab.yaml: settings of the whole lab."""

import ipaddress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints, field_validator

from hardware_mcp.model.labware import Kind, KindName, SlotName, Storage
from hardware_mcp.model.rules import Rule
from hardware_mcp.model.schema import File, Name, Section
from hardware_mcp.model.secrets import Secret

HERE = "local"
"""In `BENCH/NAME`, the gateway itself."""


def _bench_name(name: str) -> str:
    if name.casefold() == HERE:
        raise ValueError(f"{HERE} stands for the gateway itself")
    return name


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def link_url(url: str) -> str:
    parts = urlsplit(url)
    host = parts.hostname or ""
    if parts.scheme not in ("http", "https") or not host or parts.port == 0 or set(url) & set("@?# "):
        raise ValueError("write it as https://HOST:PORT")
    if parts.scheme == "http" and not is_loopback(host):
        raise ValueError("a link to another machine needs https; http is for loopback only")
    return url.rstrip("/")


BenchName = Annotated[
    str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=32), AfterValidator(_bench_name)
]
LinkUrl = Annotated[str, StringConstraints(max_length=500), AfterValidator(link_url)]


class Bench(Section):
    name: BenchName
    url: LinkUrl
    """https, or http on loopback."""
    token: Secret
    """Made on the bench with `hwmcp token create`, best with `--gateway`."""
    ca: str | None = None
    """A PEM file, from the lab folder: the bench's certificate or its issuer's. Default: the system's."""

    @field_validator("token", mode="before")
    @classmethod
    def _not_plain(cls, token: object) -> object:
        if isinstance(token, str):
            raise ValueError('a token is a secret: write {secret_ref: "env:NAME"} or "file:PATH"')
        return token


class Access(Section):
    require_tokens: bool = False
    """Refuse local callers that present no token."""
    requests_per_s: int = Field(default=1000, gt=0)
    """Per caller, with bursts of ten seconds' worth. A stop is never counted."""
    approval_ttl_s: float = Field(default=900, gt=0)


class Tls(Section):
    certificate: str
    key: str


class Http(Section):
    host: str = "127.0.0.1"
    """Any address but loopback needs `tls` or `behind_tls_proxy`."""
    port: int = Field(default=0, ge=0, le=65535)
    """0 picks a free port, and takes the same one again at the next start if it can."""
    tls: Tls | None = None
    behind_tls_proxy: bool = False
    allowed_hosts: list[str] = []
    """Names, beside loopback's, that a request's Host and Origin may carry."""


class Notifications(Section):
    urls: list[Secret | str] = []
    """Apprise URLs. One that holds a password or key is given as a `secret_ref`."""
    repeat_s: float = Field(default=900, gt=0)
    """What still waits for a person is announced again after this long."""
    long_lease_s: float = Field(default=4 * 3600, gt=0)


class Artifacts(Section):
    max_mb: int = Field(default=8000, gt=0)
    """The size of the largest artifact, in millions of bytes."""
    folders: list[str] = []
    """A `file` argument may be a path inside these. Agents can then read every file in them."""


class Simulation(Section):
    speed: float = Field(default=1, ge=1)
    """How fast simulated time runs. Above 1 only in a lab with no real device."""


class Runs(Section):
    max_outage_s: float = Field(default=60, ge=0)
    """After the daemon has been away for longer, a run stays paused until somebody resumes it."""
    stall_s: float = Field(default=60, gt=0)
    """A run that has been kept from a step for this long is announced as stalled."""
    takeover_s: float = Field(default=10, ge=2, le=60)
    """With `database`: how long the gateway that leads the runs may be silent before another takes over."""


class ModelSettings(Section):
    name: str = Field(min_length=1)
    """`PROVIDER:MODEL`, as pydantic-ai spells it. With `url`, the name that the server knows."""
    url: str | None = Field(default=None, pattern=r"^https?://\S+$")
    """A server that speaks OpenAI's chat API, such as http://127.0.0.1:8080/v1."""
    key: Secret | None = None
    """Default: the provider's usual environment variable; with `url`, none."""
    timeout_s: float = Field(default=120, gt=0)
    """For one reply."""
    max_tokens: int = Field(default=8000, gt=0)
    """Of one reply."""
    attempts: int = Field(default=3, ge=1, le=10)
    """How many replies it may take to pass the checks."""


class Room(Section):
    """The sensor whose readings are kept with each conclusion."""

    device: str
    temperature: Name | None = None
    """Its property that gives the temperature, in degC."""
    humidity: Name | None = None
    """Its property that gives the relative humidity, in percent."""


class LabFile(File):
    name: str | None = None
    access: Access = Field(default_factory=Access)
    http: Http = Field(default_factory=Http)
    notifications: Notifications = Field(default_factory=Notifications)
    artifacts: Artifacts = Field(default_factory=Artifacts)
    model: ModelSettings | None = None
    """The language model of `hwmcp ask`."""
    runs: Runs = Field(default_factory=Runs)
    room: Room | None = None
    simulation: Simulation = Field(default_factory=Simulation)
    storage: dict[SlotName, Storage] = {}
    labware: dict[KindName, Kind] = {}
    """Kinds of labware, beside those that ship. One with a shipped kind's name takes its place."""
    rules: list[Rule] = []
    """The lab's own rules, for single calls and for plans."""
    benches: list[Bench] = []
    """Other labs' daemons, whose devices this one offers as their gateway."""
    bench_timeout_s: float = Field(default=8, ge=0.5, le=600)
    """After this long without a heartbeat, a bench's devices are `OFFLINE`."""
    database: Secret | None = None
    """The URL of a PostgreSQL database that this gateway shares with others. It is read at the start."""

    @field_validator("benches")
    @classmethod
    def _each_once(cls, benches: list[Bench]) -> list[Bench]:
        if len({each.name.casefold() for each in benches}) < len(benches):
            raise ValueError("two benches have the same name")
        return benches

"""The SiLA 2 client, as a worker runs it: one file that sees no more of this package than `driver`.

The sila2 library reads feature definitions and converts values. The calls are made here, because its own
client gives them no deadline, reconnects unseen, and waits for ever for a command whose server has gone.
"""

import base64
import contextlib
import math
import threading
import time
from concurrent.futures import Future, wait
from typing import Any

from hardware_mcp.driver import Args, DeviceFault, Instrument, LinkError, OutcomeUnknown, Refused, Result

_SERVICE = "org.silastandard/core/SiLAService/v1"
_LOCKING = "org.silastandard/core/LockController/"
_LOCK_S = 60
_BEAT_S = 2.0
_TICK_S = 0.02
_FINISHED = (2, 3)
_BASIC: dict[str, list[type]] = {"Integer": [int], "Real": [int, float], "Boolean": [bool], "String": [str]}
_CHANNEL = [
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.client_idle_timeout_ms", 2**31 - 1),
    # A SiLA error travels in a header, and gRPC drops those over 8 KiB, which a stack trace can pass.
    ("grpc.max_metadata_size", 2**20),
]


class Unmapped(Exception):
    """protocol.yaml names something that this server does not have."""


class Execution:
    """An observable command that the server has accepted."""

    def __init__(self) -> None:
        self.outcome: Future[Any] = Future()
        self.progress: tuple[float | None, str] = (None, "")


class Client(Instrument):
    # The worker's `Instrument` is synchronous, and its `setup` has `options`.
    setup: Any

    def open(self) -> None:  # type: ignore[override]
        # sila2 comes first: it chooses protobuf's implementation.
        from sila2.features.silaservice import SiLAServiceFeature

        self._options = self.setup.options
        # The daemon gives a reading up at `timeout_s`, and should hear the cause before that.
        self._timeout_s = 0.9 * self._options["timeout_s"]
        self._channel = self._connect()
        self._features: dict[str, Any] = {_SERVICE: SiLAServiceFeature}
        self._stubs: dict[Any, Any] = {}
        self._members: dict[tuple[str, str], Any] = {}
        self._running: set[Execution] = set()
        self._protected: set[str] = set()
        self._token: tuple[tuple[str, bytes], ...] = ()
        self._locking: str | None = None
        self._gone = threading.Event()
        self._offered = [_SERVICE]
        # Unconverted: the library rejects the whole list for one identifier, such as one with a digit.
        features = self._member("SiLAService/ImplementedFeatures", "properties")
        listed = self._rpc(features, "Get_{}", features.get_parameters_message()).ImplementedFeatures
        self._offered = [each.value for each in listed if each.value.count("/") == 3]
        self._resolve()
        if self._options["lock"]:
            self._lock()
        self._channel.subscribe(self._on_connectivity)
        threading.Thread(target=self._heartbeat, daemon=True).start()

    def close(self) -> None:  # type: ignore[override]
        self._gone.set()
        if self._locking:
            self._call_lock("UnlockServer")

    def read(self, names: list[str]) -> dict[str, object]:  # type: ignore[override]
        values = dict.fromkeys(names)
        for name in names:
            with contextlib.suppress(DeviceFault):
                values[name] = _plain(self._get(self._members["properties", name]))
        return values

    def act(self, name: str, args: Args, ctx: Any) -> Result:  # type: ignore[override]
        command = self._members["commands", name]
        message = _message(command, args["parameters"])
        try:
            # gRPC cannot say whether a call that failed had left, so a harmless one goes first.
            self._touch()
        except LinkError as error:
            raise LinkError(str(error), sent=False, lost=True) from None
        ctx.checkpoint()
        answer = self._send(command, message, None)
        if not isinstance(answer, Execution):
            return Result(_responses(command, answer), "signal" if args["waits"] else "acknowledgement")
        shown = None
        while not wait([answer.outcome], _TICK_S).done:
            ctx.sleep(0)
            if shown != answer.progress:
                ctx.progress(*(shown := answer.progress))
        return Result(_responses(command, answer.outcome.result()), "signal")

    def halt(self) -> None:  # type: ignore[override]
        self._send_constant("the halt")
        for execution in list(self._running):
            if isinstance(error := execution.outcome.exception(), LinkError | OutcomeUnknown):
                raise error

    def feed(self) -> None:
        self._send_constant("the feed")

    def _send_constant(self, key: str) -> None:
        name, parameters = self._options["constant"][key]
        command = self._members["commands", name]
        if isinstance(answer := self._send(command, _message(command, parameters), None), Execution):
            answer.outcome.result()

    def _connect(self) -> Any:
        import grpc

        where, tls = self.setup.connection, self._options["tls"]
        target = f"[{where.host}]:{where.port}" if ":" in where.host else f"{where.host}:{where.port}"
        if tls is None:
            return grpc.insecure_channel(f"dns:///{target}", _CHANNEL)
        named = [("grpc.ssl_target_name_override", tls["name"])] if tls["name"] else []
        credentials = grpc.ssl_channel_credentials(tls["roots"].encode() or None)
        return grpc.secure_channel(f"dns:///{target}", credentials, _CHANNEL + named)

    def _resolve(self) -> None:
        problems = []
        constant = self._options["constant"]
        wanted = [
            *((use, name, None) for use, name in self._options["properties"]),
            *self._options["commands"],
            *((use, name, list(parameters)) for use, (name, parameters) in constant.items()),
        ]
        for use, name, arguments in wanted:
            try:
                member = self._member(name, "properties" if arguments is None else "commands")
                takes = None if arguments is None else [each._identifier for each in member.parameters]
                if set(takes or ()) != set(arguments or ()):
                    raise Unmapped(f"{name} takes {_listed(takes)}, but is given {_listed(arguments)}.")
                if use in constant:
                    _message(member, constant[use][1])
            except Unmapped as error:
                problems.append(f"For {use}: {error}")
            except Refused as error:
                problems.append(f"For {use}: {error.args[1]}")
        if problems:
            raise LinkError(f"The server does not fit the type. {' '.join(problems)}")

    def _member(self, name: str, kind: str) -> Any:
        if (kind, name) not in self._members:
            owner, _, identifier = name.rpartition("/")
            feature = self._feature(owner)
            known = getattr(feature, f"_observable_{kind}") | getattr(feature, f"_unobservable_{kind}")
            if identifier not in known:
                raise Unmapped(f"{owner} has no {identifier}. Its {kind} are: {_listed(known)}.")
            self._members[kind, name] = known[identifier]
        return self._members[kind, name]

    def _feature(self, name: str) -> Any:
        """Only the features in use are compiled, as each takes a while."""
        from sila2.framework import Feature

        short = {str(each): each.split("/")[2] for each in self._offered}
        found = [each for each in short if name.lower() in (each.lower(), short[each].lower())]
        if len(found) > 1:
            raise Unmapped(f"Several features are called {name}. Give one of {_listed(found)}.")
        if not found:
            raise Unmapped(f"There is no feature {name}. It has: {_listed(sorted(short.values()))}.")
        if found[0] not in self._features:
            ask = self._member("SiLAService/GetFeatureDefinition", "commands")
            answer = self._send(ask, _message(ask, {"FeatureIdentifier": found[0]}), self._timeout_s)
            definition = answer.FeatureDefinition.value.lstrip("\ufeff").strip()
            # The library would take any other text for the name of a file.
            if not (definition.startswith("<") and definition.endswith(">")):
                raise Unmapped(f"The definition of {name} is no XML.")
            self._features[found[0]] = Feature(definition)
        return self._features[found[0]]

    def _lock(self) -> None:
        self._locking = next((str(each) for each in self._offered if each.startswith(_LOCKING)), None)
        if self._locking is None:
            return
        token = self._feature(self._locking).metadata_definitions["LockIdentifier"]
        affected = self._rpc(
            token, "Get_FCPAffectedByMetadata_{}", token.get_affected_calls_parameters_message()
        )
        self._protected = {each.value.lower() for each in affected.AffectedCalls}
        self._token = ((token.to_grpc_header_key(), token.to_message(self._options["lock"])),)
        # Only its holder can unlock, which tells a lock of this lab's from another client's.
        if not self._call_lock("LockServer", Timeout=_LOCK_S):
            self._call_lock("UnlockServer")
            if not self._call_lock("LockServer", Timeout=_LOCK_S):
                raise LinkError("Another client has locked the server.")

    def _call_lock(self, name: str, **more: int) -> bool:
        command = self._member(f"{self._locking}/{name}", "commands")
        try:
            message = _message(command, {"LockIdentifier": self._options["lock"], **more})
            self._send(command, message, self._timeout_s)
        except DeviceFault:
            return False
        return True

    def _touch(self) -> None:
        """Show that the server answers, and take the lock again if it has lapsed."""
        if self._locking:
            self._call_lock("LockServer", Timeout=_LOCK_S)
        else:
            with contextlib.suppress(DeviceFault):
                self._get(self._member("SiLAService/ServerUUID", "properties"))

    def _heartbeat(self) -> None:
        """Notices a server that has gone silent. A call that carries the lock's identifier renews it."""
        names = [name for _, name in self._options["properties"]]
        renewing = [name for name in names if self._metadata(self._members["properties", name])][:1]
        silences = 0
        while not self._gone.wait(_BEAT_S):
            try:
                self._touch()
                self.read(renewing)
                silences = 0
            except LinkError as error:
                if (silences := silences + 1) == 3:
                    self._lose(str(error))

    def _on_connectivity(self, state: Any) -> None:
        """gRPC would connect again by itself, to a server that may have restarted."""
        if state.name != "READY":
            self._lose("The link to the server was lost.")

    def _lose(self, reason: str) -> None:
        if not self._gone.is_set():
            self._gone.set()
            self.setup.report.lost(reason)

    def _get(self, member: Any) -> Any:
        """A new subscription begins with the present value, so an observable property is never stale."""
        observable = member._identifier in member.parent_feature._observable_properties
        call = "Subscribe_{}" if observable else "Get_{}"
        answer = self._rpc(member, call, member.get_parameters_message(), first=observable)
        try:
            # A value that was left out would read as 0.
            return member.to_native_type(answer) if answer.ListFields() else None
        except Exception:  # It breaks its own constraints, or needs a binary transfer.
            return None

    def _send(self, command: Any, message: Any, timeout_s: float | None) -> Any:
        with self._translating():
            answer = self._stub(command, "{}")(message, metadata=self._metadata(command), timeout=timeout_s)
        if command._identifier not in command.parent_feature._observable_commands:
            return answer
        self._running.add(execution := Execution())
        uuid = answer.commandExecutionUUID
        threading.Thread(target=self._follow, args=(command, uuid, execution), daemon=True).start()
        return execution

    def _follow(self, command: Any, uuid: Any, execution: Execution) -> None:
        """It outlives a halted action, since the halt is confirmed only once the command has ended."""
        try:
            while (answer := self._watch(command, uuid, execution)) is None:
                time.sleep(10 * _TICK_S)
            execution.outcome.set_result(answer)
        except Exception as error:
            if isinstance(error, LinkError):
                self._lose(str(error))
            execution.outcome.set_exception(error)
        self._running.discard(execution)

    def _watch(self, command: Any, uuid: Any, execution: Execution) -> Any:
        """The command's responses, or None if its stream of news ended before it did."""
        with contextlib.suppress(DeviceFault), self._translating():
            stream = self._stub(command, "{}_Info")(uuid)
            for info in stream:
                fraction = info.progressInfo.value if info.HasField("progressInfo") else None
                estimated = info.HasField("estimatedRemainingTime")
                left = f"{info.estimatedRemainingTime.seconds} s left" if estimated else ""
                execution.progress = (fraction, left if info.commandStatus else "waiting")
                if info.commandStatus in _FINISHED:
                    stream.cancel()
                    break
        try:
            with self._translating():
                return self._stub(command, "{}_Result")(uuid, timeout=self._timeout_s)
        except DeviceFault as fault:
            codes = vars(fault)["named"]["device_codes"]
            if codes == ["COMMAND_EXECUTION_NOT_FINISHED"]:
                return None
            if codes == ["INVALID_COMMAND_EXECUTION_UUID"]:
                raise OutcomeUnknown("The server no longer knows the command that it accepted.") from None
            raise

    def _rpc(self, member: Any, call: str, message: Any, *, first: bool = False) -> Any:
        with self._translating():
            answer = self._stub(member, call)(
                message, metadata=self._metadata(member), timeout=self._timeout_s
            )
            if not first:
                return answer
            try:
                return next(answer, None)
            finally:
                answer.cancel()

    def _stub(self, member: Any, call: str) -> Any:
        if (feature := member.parent_feature) not in self._stubs:
            self._stubs[feature] = getattr(feature._grpc_module, f"{feature._identifier}Stub")(self._channel)
        return getattr(self._stubs[feature], call.format(member._identifier))

    def _metadata(self, member: Any) -> tuple[tuple[str, bytes], ...]:
        names = (member.fully_qualified_identifier, member.parent_feature.fully_qualified_identifier)
        return self._token if self._token and any(name.lower() in self._protected for name in names) else ()

    @contextlib.contextmanager
    def _translating(self) -> Any:
        import grpc

        try:
            yield
        except grpc.RpcError as error:
            raise _translated(error.code().name, error.details()) from None


def _translated(status: str, details: str) -> Exception:
    from sila2.framework.pb2.SiLAFramework_pb2 import SiLAError

    if status == "UNIMPLEMENTED":
        return DeviceFault("The server does not implement that call.", device_codes=[status])
    if status == "ABORTED":
        with contextlib.suppress(Exception):  # Anything that does not parse is no SiLA error.
            ((field, error),) = SiLAError.FromString(base64.b64decode(details)).ListFields()
            code, about = field.name[0].upper() + field.name[1:], ""
            if code == "DefinedExecutionError":
                code = error.errorIdentifier.rpartition("/")[2]
            elif code == "FrameworkError":
                code = error.ErrorType.Name(error.errorType)
            elif code == "ValidationError":
                about = f" for {error.parameter.rpartition('/')[2]}"
            return DeviceFault(
                f"The server reports {code}{about}: {error.message[:500]}", device_codes=[code]
            )
    return LinkError(f"The call to the server ended with {status}: {details}", lost=status == "UNAVAILABLE")


def _message(command: Any, parameters: Args) -> Any:
    try:
        arguments = _native(command.parameters, parameters)
        return command.parameters.to_message(**arguments._asdict())
    except Exception as error:  # The library has one kind of error for each kind of misfit.
        message = f"The parameters do not fit {command._identifier}: {str(error)[:300]}"
        raise Refused("invalid_argument", message, hint="Give values that its feature allows.") from None


def _native(kind: Any, value: Any) -> Any:
    """A JSON value as the library wants it for this SiLA type. It is never altered to fit."""
    while inner := getattr(kind, "base_type", None) or getattr(kind, "data_type", None):
        kind = inner
    if hasattr(kind, "namedtuple_type"):
        fields = {each._identifier: each for each in kind.fields}
        return kind.namedtuple_type(**{key: _native(fields[key], each) for key, each in value.items()})
    if hasattr(kind, "element_type") and isinstance(value, list):
        return [_native(kind.element_type, each) for each in value]
    name = type(kind).__name__
    if name == "Integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) not in _BASIC.get(name, ()):
        raise ValueError(f"{value!r} cannot be sent as a SiLA {name}.")
    return value


def _responses(command: Any, answer: Any) -> dict[str, object]:
    try:
        return dict(_plain(command.responses.to_native_type(answer)))
    except Exception as error:  # The command has succeeded all the same.
        return {"unreadable": str(error)[:300]}


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {key: _plain(each) for key, each in value._asdict().items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else value


def _listed(names: Any) -> str:
    return ", ".join(names) or "nothing"

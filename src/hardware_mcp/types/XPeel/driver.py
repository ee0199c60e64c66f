"""The XPeel over RS-232. A motion gets `*ack` at once, and `*ready` with three codes at its end."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from hardware_mcp.driver import Context, DeviceFault, Instrument, Link, LinkError, Refused, Result, Setup
from hardware_mcp.model.layout import state_dir

PRESETS = {"standard": 2.5, "adhesive_foil": 5.0, "heat_seal_film": 7.5, "heat_seal_foil": 10.0}
"""Seconds of adhesion. All start with parameter set 4."""
CODES = {
    "01": ("the conveyor motor stalled", "Clear what is in its way, then invoke reset."),
    "02": ("the elevator motor stalled", "Clear what is in its way, then invoke reset."),
    "03": ("the take-up spool stalled", "Check the tape's path, then invoke reset."),
    "04": ("the seal is still on", "Run seal_check. If it is on, try a preset with longer adhesion."),
    "05": ("the command was not recognised", "Check the firmware version."),
    "06": ("there is no plate", "Put a plate on the conveyor."),
    "07": ("the tape is used up or broken", "Load tape, then invoke reset."),
    "08": ("the parameters were not saved", "Invoke restart, then set them again."),
    "09": ("the stop button was pressed", "Ask who pressed it, then invoke reset."),
    "10": ("the seal sensor is disconnected or faulty", "Check the sensor's cable."),
    "20": ("the supply roll has fewer than 30 peels left", ""),
    "21": ("the take-up spool has room for fewer than 30 peels", ""),
    "51": (
        "emergency stop: the cover is open or the power relay failed",
        "Close the cover and press select.",
    ),
    "52": ("circuit fault", "Disconnect the power."),
}
WARNINGS = frozenset({"20", "21"})
NOT_FROM_RESET = frozenset({"04", "05", "06", "08"})
NOT_BEGUN = frozenset({"05", "06"})
NOTICES = ("*poweron", "*manual", "*xpeel", "*setup")
PANEL_S = 90
"""No `*ready` is known to follow `*setup`, so a notice holds for at most as long as the longest cycle."""
ACK_S = 5
Codes = frozenset[str]


def describe(code: str) -> tuple[str, str]:
    return CODES.get(code, ("an undocumented error", "Look at the unit's display."))


def codes_in(line: str) -> Codes | None:
    """The slots of a `*ready` line. Sources disagree on their order, so it carries no meaning."""
    slots = re.fullmatch(r"\*ready:(\d\d),(\d\d),(\d\d)", line)
    return frozenset(slots.groups()) - {"00"} if slots else None


def raise_for(codes: Iterable[str]) -> None:
    if codes := sorted(codes):
        causes = "; ".join(f"{describe(code)[0]} ({code})" for code in codes)
        hint = " ".join(dict.fromkeys(describe(code)[1] for code in codes))
        # A peel that got under way has used tape, and the sensor can be wrong about the seal.
        partial = not NOT_BEGUN.issuperset(codes)
        raise DeviceFault(f"The XPeel reports that {causes}.", hint=hint, device_codes=codes, partial=partial)


class XPeel(Instrument):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._link = Link(setup, unsolicited=self._overhear, last_line=lambda line: line.startswith("*ready"))
        self._lock = asyncio.Lock()
        self._acting = False
        self._command: str | None = None
        self._panel_until = 0.0
        self._answers: dict[str, str] = {}
        unit = setup.connection.port if setup.connection.simulated is True else "unit"
        self._on_trial = state_dir(setup.lab) / f"xpeel-on-trial-{setup.name}-{unit}"
        """It exists while a calibration has left a threshold by which every seal may look peeled.

        A lost link or a crash ends a calibration and this driver together, hence a file. A twin has its own.
        """

    async def open(self) -> None:
        await self._link.open()

    async def close(self) -> None:
        await self._link.close()

    async def get_busy(self) -> bool:
        return await self._query("*stat", "*ready:") is None

    async def get_panel_in_use(self) -> bool:
        return self._panel_in_use

    async def get_supply_peels(self) -> int | None:
        return await self._tape(1, "20")

    async def get_takeup_peels(self) -> int | None:
        return await self._tape(2, "21")

    async def get_last_codes(self) -> str | None:
        codes = codes_in(await self._query("*stat", "*ready:") or "")
        return None if codes is None else ",".join(sorted(codes))

    async def get_firmware(self) -> str | None:
        return (self._link.identity or "").removeprefix("*")

    async def get_seal_threshold(self) -> int | None:
        line = await self._query("*sealstat", "*seal:", lasting=True)
        return int(line.removeprefix("*seal:")) if line else None

    async def set_seal_threshold(self, ctx: Context, value: int) -> None:
        async with self._action() as old:
            await self._configure(ctx, f"*sealhigher:{value:03d}", old)
        self._on_trial.unlink(missing_ok=True)

    async def do_plate_check(self, ctx: Context, enabled: bool) -> Result:
        async with self._action() as old:
            await self._configure(ctx, f"*platecheck:{'y' if enabled else 'n'}", old)
        return Result(confirmed_by="acknowledgement")

    async def do_peel(
        self, ctx: Context, seal_type: str, parameter_set: int = 4, adhere_s: float | None = None
    ) -> Result:
        self._require_threshold()
        adhere_s = adhere_s or PRESETS[seal_type]
        async with self._action():
            codes = await self._move(ctx, f"*xpeel:{parameter_set}{round(adhere_s / 2.5)}")
        for code in WARNINGS - codes:
            self.setup.report.clear(code)
        warnings = [f"{describe(code)[0]} ({code})" for code in sorted(codes)]
        return Result({"parameter_set": parameter_set, "adhere_s": adhere_s, "warnings": warnings}, "signal")

    async def do_seal_check(self, ctx: Context) -> Result:
        self._require_threshold()
        async with self._action():
            return Result({"sealed": await self._sees_seal(ctx)}, "signal")

    async def do_calibrate_sensor(self, ctx: Context, margin: int, mode: str) -> Result:
        """Bisects with seal checks, and so assumes neither a live reading nor which side means sealed."""

        async def sealed_at(threshold: int) -> bool:
            await self._configure(ctx, f"*seal{mode}:{threshold:03d}", frozenset())
            return await self._sees_seal(ctx)

        async with self._action():
            await self._sees_seal(ctx)  # With no plate it fails here, before the threshold is touched.
            self._on_trial.touch()
            low, high = 0, 999
            sealed_below = await sealed_at(low)
            has_edge = sealed_below != await sealed_at(high)
            while has_edge and high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if await sealed_at(middle) == sealed_below else (low, middle)
            threshold = high - margin if sealed_below else low + margin
            if not (has_edge and 0 <= threshold <= 999 and await sealed_at(threshold)):
                raise DeviceFault(
                    f"The sensor gives no threshold with a margin of {margin}. It is left at a trial value.",
                    hint="Use a sealed plate or a smaller margin, or set seal_threshold by hand.",
                )
        self._on_trial.unlink(missing_ok=True)
        return Result(
            {"seal_reading": high if sealed_below else low, "threshold": threshold, "mode": mode}, "signal"
        )

    async def do_reset(self, ctx: Context) -> Result:
        async with self._action() as old:
            # Some units keep their codes over a reset. One that a reset could cause itself still counts.
            await self._move(ctx, "*reset", harmless=old & NOT_FROM_RESET)
        return Result(confirmed_by="signal")

    async def do_restart(self, ctx: Context) -> Result:
        result = await self._simply(ctx, "*restart")
        self._answers.clear()
        return result

    async def do_move_in(self, ctx: Context) -> Result:
        return await self._simply(ctx, "*movein")

    async def do_move_out(self, ctx: Context) -> Result:
        return await self._simply(ctx, "*moveout")

    async def do_move_up(self, ctx: Context) -> Result:
        return await self._simply(ctx, "*moveup")

    async def do_move_down(self, ctx: Context) -> Result:
        return await self._simply(ctx, "*movedown")

    async def do_advance_tape(self, ctx: Context) -> Result:
        return await self._simply(ctx, "*movespool")

    @property
    def _panel_in_use(self) -> bool:
        return time.monotonic() < self._panel_until

    def _require_threshold(self) -> None:
        if self._on_trial.exists():
            message = "A calibration ended early, and left the seal sensor at a trial threshold."
            raise Refused(
                "precondition_failed", message, hint="Invoke calibrate_sensor, or set seal_threshold."
            )

    def _overhear(self, line: str) -> bool:
        """Take out the lines that answer no command of ours."""
        if line == "*homing" or (line == "*poweron" and self._command == "*restart"):
            return True
        if line in NOTICES:
            self._panel_until = time.monotonic() + self.setup.clock.real_limit_s(PANEL_S)
            self._answers.clear()
            return self._command is None  # An exchange in progress must see it, and give up.
        if self._panel_in_use and (codes := codes_in(line)) is not None:
            self._panel_until = 0
            self._announce(codes)
            return True
        return False

    def _announce(self, codes: Codes) -> None:
        for code in sorted(codes):
            if code in WARNINGS or code.startswith("5"):
                message = f"XPeel: {describe(code)[0]}. {describe(code)[1]}".strip()
                self.setup.report.alarm(code, message, fault=code not in WARNINGS)

    async def _exchange(self, command: str, motion: Context | None = None) -> tuple[list[str], Codes]:
        """The lines up to and with `*ready`, and its codes."""
        lines: list[str] = []
        moving = False
        async with self._link.exchange(command) as answer:
            self._command = command
            try:
                while True:
                    wait_s = None
                    if motion:
                        wait_s = motion.clock.real_limit_s(motion.remaining_s if moving else ACK_S)
                    line = await answer.line(wait_s)
                    if line in NOTICES:
                        cause = "restarted" if line == "*poweron" else "was used at its front panel"
                        raise LinkError(f"The XPeel {cause} during {command}.")
                    if line == "*error:09" and not moving:
                        raise DeviceFault("The XPeel is already running.", device_codes=["09"])
                    if error := re.fullmatch(r"\*error:(\d\d)", line):
                        self._announce(frozenset(error.groups()))
                        raise_for(error.groups())
                    lines.append(line)
                    moving |= line.startswith("*ack")
                    codes = codes_in(line)
                    # Before the ack, a `*ready` ends something else, unless it rejects the command.
                    if codes is not None and (moving or not motion or "05" in codes):
                        return lines, codes
            finally:
                self._command = None

    async def _query(self, command: str, prefix: str, *, lasting: bool = False) -> str | None:
        """A query's data line; its codes are old. While the unit works, a `lasting` answer is repeated."""
        if not self._acting:
            async with self._lock:
                if not self._panel_in_use:
                    try:
                        lines, _ = await self._exchange(command)
                    except LinkError as error:
                        if error.lost or not self._panel_in_use:
                            raise
                        return None
                    self._answers[command] = next((each for each in lines if each.startswith(prefix)), "")
                    return self._answers[command]
        return self._answers.get(command) if lasting else None

    async def _tape(self, slot: int, warning: str) -> int | None:
        line = await self._query("*tapeleft", "*tape:", lasting=True)
        counts = re.fullmatch(r"\*tape:(\d\d),(\d\d)", line or "")
        if counts is None or line == "*tape:99,99":
            return None
        if int(counts[slot]) > 3:
            self.setup.report.clear(warning)
        return 10 * int(counts[slot])

    @asynccontextmanager
    async def _action(self) -> AsyncIterator[Codes]:
        """Hold the unit once it has shown that it is idle and in step. Gives its old codes."""
        self._acting = True
        try:
            async with self._lock:
                old: Codes = frozenset()
                try:
                    if not self._panel_in_use:
                        _, old = await self._exchange("*stat")
                except DeviceFault as error:
                    raise Refused("device_busy", error.message, hint="Wait until it is at rest.") from None
                except LinkError as error:
                    if not self._panel_in_use:
                        raise Refused(
                            "device_offline", str(error), hint="Check its power and cable."
                        ) from None
                if self._panel_in_use:
                    message = "The XPeel's front panel is in use, or it is starting up."
                    raise Refused("device_busy", message, hint="Wait until panel_in_use is false.")
                yield old
        finally:
            self._acting = False

    def _before_writing(self, ctx: Context) -> None:
        ctx.checkpoint()
        if self._panel_in_use:
            raise DeviceFault("The XPeel's front panel was used in mid-action, so the rest was not sent.")

    async def _move(self, ctx: Context, command: str, harmless: Codes = frozenset()) -> Codes:
        self._before_writing(ctx)
        ctx.progress(message=f"Waiting for the end of {command}")
        _, codes = await self._exchange(command, ctx)
        self._announce(codes)
        raise_for(codes - WARNINGS - harmless)
        return codes

    async def _simply(self, ctx: Context, command: str) -> Result:
        async with self._action():
            await self._move(ctx, command)
        return Result(confirmed_by="signal")

    async def _sees_seal(self, ctx: Context) -> bool:
        return "04" in await self._move(ctx, "*sealcheck", harmless=frozenset({"04"}))

    async def _configure(self, ctx: Context, command: str, old: Codes) -> None:
        """A setting clears no codes, so only those that it can cause count."""
        self._before_writing(ctx)
        self._answers.pop("*sealstat", None)
        _, codes = await self._exchange(command)
        raise_for(codes & {"08"} | (codes - old) & {"05"})

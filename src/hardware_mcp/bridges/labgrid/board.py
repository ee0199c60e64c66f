"""Operating one place: power, outputs, muxes, the console, SSH and flashing."""

import asyncio
import re
import time
from pathlib import Path

from hardware_mcp.bridges.labgrid import ssh
from hardware_mcp.bridges.labgrid.console import compile_pattern
from hardware_mcp.bridges.labgrid.lease import LeasedPlace
from hardware_mcp.bridges.labgrid.options import STATE_PREFIX
from hardware_mcp.bridges.labgrid.worker import MAX_CONSOLE_BYTES
from hardware_mcp.driver import Args, Context, DeviceFault, Refused, Result
from hardware_mcp.driver.shared import BoardAcquired, Unreadable
from hardware_mcp.model.errors import quoted

_POLL_S = 0.03
_READ_FIRST = "Read flash_log and console_read to their ends before you flash again."


class Board(LeasedPlace):
    _mark = 0
    """Where the next wait starts: at the last power-on, or after the last match."""

    async def begin_lease(self, agent: str, lease_id: str) -> BoardAcquired:
        self._mark = 0
        return await super().begin_lease(agent, lease_id)

    async def act(self, name: str, args: Args, ctx: Context) -> Result:
        await self.session()
        if name.startswith(STATE_PREFIX):
            await self.do_transition(ctx, name.removeprefix(STATE_PREFIX))
            return Result()
        return await super().act(name, args, ctx)

    async def get_holder(self) -> str:
        return self.standing().holder or self._agent or ""

    async def get_reservations(self) -> str:
        tags = {**self.coordinator.places[self.place].tags, "name": self.place}
        return await self.coordinator.reservations(tags)

    async def get_console(self) -> str:
        return f"{self.setup.name}/console"

    async def get_forwards(self) -> str:
        return ", ".join(self._session.forwards.values()) if self._session and not self._session.ended else ""

    async def get_flashes_left(self) -> int:
        return max(0, self.connection.max_failures - self.flashes.failures)

    async def get_unread(self) -> str:
        return ", ".join(sorted(self.flashes.state.unread))

    async def set_power(self, ctx: Context, value: bool) -> Result:
        session = await self.session()
        if value:
            self._mark = self.console.size
        else:
            session.forwards.clear()
        return Result() if await session.call("set_power", on=value) else Unreadable()

    async def do_cycle(self, ctx: Context, delay_s: float) -> Result:
        """Not labgrid's own `cycle`, which would switch on again after a cancel."""
        if readable := not isinstance(await self.set_power(ctx, False), Unreadable):
            await ctx.until("!power", lag_s=0)
        await ctx.clock.sleep(delay_s)
        try:
            await self.set_power(ctx, True)
        except Refused as refusal:
            raise DeviceFault(f"It was switched off, but not on again. {refusal.message}") from None
        if not readable:
            return Result()
        await ctx.until("power", lag_s=0)
        return Result(confirmed_by="readback")

    async def do_boot(
        self, ctx: Context, pattern: str, timeout_s: float, delay_s: float, fail_pattern: str | None = None
    ) -> Result:
        patterns = _patterns(pattern, fail_pattern)
        await self.call("open_console")
        await self.do_cycle(ctx, delay_s)
        try:
            found = await self._wait(patterns, pattern, self._mark, timeout_s)
        except DeviceFault:
            self._failed()
            raise
        self.flashes.booted()
        return found

    async def do_transition(self, ctx: Context, state: str) -> None:
        self._mark = self.console.size
        try:
            await self.call("transition", state=state)
        except DeviceFault:
            if self.flashes.state.unverified:
                self._failed()
            raise
        if state != "off":
            self.flashes.matched()

    async def do_get_io(self, ctx: Context, name: str | None = None) -> Result:
        return Result({"value": await self.call("get_io", name=name)})

    async def do_set_io(self, ctx: Context, value: bool, name: str | None = None) -> Result:
        await self.call("set_io", name=name, value=value)
        return await self._confirmed("get_io", name, value)

    async def do_get_sd_mux(self, ctx: Context, name: str | None = None) -> Result:
        return Result({"mode": await self.call("get_sd_mux", name=name)})

    async def do_set_sd_mux(self, ctx: Context, mode: str, name: str | None = None) -> Result:
        can_tell = await self.call("set_sd_mux", name=name, mode=mode)
        return await self._confirmed("get_sd_mux", name, mode) if can_tell else Result()

    async def do_set_usb_mux(self, ctx: Context, links: str, name: str | None = None) -> None:
        await self.call("set_usb_mux", name=name, links=[] if links == "off" else links.split("+"))

    async def do_console_open(self, ctx: Context, name: str | None = None) -> Result:
        await self.call("open_console", name=name)
        return Result({"cursor": self.console.size, "view": await self.get_console()})

    async def do_console_close(self, ctx: Context) -> Result:
        await self.call("close_console")
        return Result({"artifact": await ctx.store("console.log", self.console.file)})

    async def do_console_read(self, ctx: Context, cursor: int) -> Result:
        page = self.console.page(cursor)
        self.flashes.read("console", page.cursor)
        return Result(page._asdict())

    async def do_console_send(
        self, ctx: Context, text: str, enter: bool, control: str | None = None
    ) -> Result:
        if control is not None and not re.fullmatch(r"[a-zA-Z@\[\\\]^_]", control):
            raise Refused("invalid_argument", f"There is no Ctrl-{quoted(control)}.", hint="Give a letter.")
        ending = chr(ord(control.upper()) - 64) if control else "\n" * enter
        cursor = self._mark = self.console.size
        await self.call("send", text=text + ending)
        return Result({"cursor": cursor})

    async def do_console_wait(
        self,
        ctx: Context,
        pattern: str,
        timeout_s: float,
        fail_pattern: str | None = None,
        cursor: int | None = None,
    ) -> Result:
        start = self._mark if cursor is None else self.console.position(cursor)
        try:
            return await self._wait(_patterns(pattern, fail_pattern), pattern, start, timeout_s)
        except DeviceFault:
            if self.flashes.state.unverified:
                self._failed()
            raise

    async def do_ssh(self, ctx: Context, command: str, timeout_s: float) -> Result:
        return await ssh.run(await self.call("ssh"), ctx, command, timeout_s)

    async def do_put_file(self, ctx: Context, file: Path, path: str) -> Result:
        return await ssh.put(await self.call("ssh"), ctx, file, path)

    async def do_get_file(self, ctx: Context, path: str) -> Result:
        return await ssh.get(await self.call("ssh"), ctx, path)

    async def do_forward(self, ctx: Context, port: int) -> Result:
        session = await self.session()
        local = await session.call("forward", port=port)
        session.forwards[port] = f"127.0.0.1:{local} -> board:{port}"
        return Result({"host": "127.0.0.1", "local_port": local})

    async def do_forward_remote(self, ctx: Context, port: int, local_port: int) -> None:
        session = await self.session()
        await session.call("forward", port=port, back_to=local_port)
        session.forwards[port] = f"board:{port} -> 127.0.0.1:{local_port}"

    async def do_forward_close(self, ctx: Context, port: int) -> None:
        session = await self.session()
        await session.call("close_forward", port=port)
        session.forwards.pop(port, None)

    async def do_flash(self, ctx: Context, image: Path, method: str, part: str | None = None) -> Result:
        # On their way to the exporter, labgrid's arguments pass through a shell.
        form = {"dfu": r"\w[\w.-]*", "fastboot": r"\w[\w.-]*", "usb_storage": r"\d*"}.get(method, "")
        if not re.fullmatch(form, part or "", re.ASCII):
            hint = "dfu needs an alternate setting, fastboot a partition; usb_storage may take a number."
            raise Refused("invalid_argument", f"part cannot be {quoted(part)} for {method}.", hint=hint)
        session, sha256 = await self.session(), image.parent.name
        await session.call("prepare_flash", method=method, image=str(image), sha256=sha256)
        ctx.checkpoint()
        self.flash_log.empty()
        self.flashes.flashing()
        progress = asyncio.create_task(self._report_progress(ctx, image.stat().st_size))
        try:
            await session.call("flash", method=method, part=part)
        except DeviceFault as fault:
            self._failed()
            await ctx.store("flash.log", self.flash_log.file)
            raise DeviceFault(f"The flash failed. {fault.message}", hint=_READ_FIRST) from None
        finally:
            progress.cancel()
        self.flashes.flashed()
        log = await ctx.store("flash.log", self.flash_log.file)
        return Result({"sha256": sha256, "size": image.stat().st_size, "log": log})

    async def do_flash_log(self, ctx: Context, cursor: int) -> Result:
        page = self.flash_log.page(cursor)
        self.flashes.read("flash_log", page.cursor)
        return Result(page._asdict())

    async def do_allow_flashing(self, ctx: Context) -> None:
        self.flashes.reset()

    async def _confirmed(self, query: str, name: str | None, wanted: object) -> Result:
        if (read := await self.call(query, name=name)) != wanted:
            raise DeviceFault(f"It was set to {wanted}, but reports {quoted(read)}.", code="not_confirmed")
        return Result(confirmed_by="readback")

    def _failed(self) -> None:
        sizes = {"console": self.console.size}
        if self.flash_log.file.exists():
            sizes["flash_log"] = self.flash_log.size
        self.flashes.failed(sizes)

    async def _wait(self, patterns: list[object], wanted: str, start: int, timeout_s: float) -> Result:
        deadline, seen, found = time.monotonic() + timeout_s, start, None
        hint = f"Call console_read with cursor {start}."
        while found is None:
            # What came in time is searched to its end, however short the wait.
            late, size = time.monotonic() >= deadline, self.console.size
            while found is None and seen < min(size, self.console.size):
                seen, found = await asyncio.to_thread(self.console.search, patterns, start, seen)
            if found is None and size >= MAX_CONSOLE_BYTES:
                message = f"The console has had its {size:,} bytes, and the rest is not recorded."
                raise DeviceFault(message, hint="A new lease starts an empty one.")
            if found is None and late:
                last = quoted("\n".join(self.console.last_lines(3, start)), 400)
                message = f"The console did not show {quoted(wanted)} within {timeout_s:g} s. It ends: {last}"
                raise DeviceFault(message, code="timeout", hint=hint)
            await asyncio.sleep(0 if found else _POLL_S)
        self._mark = seen
        if found.which:
            message = f"The console showed {quoted(found.line, 200)}, and not {quoted(wanted)}."
            raise DeviceFault(message, hint=hint)
        self.flashes.matched()
        return Result({"matched": found.text, "cursor": seen}, "signal")

    async def _report_progress(self, ctx: Context, size: int) -> None:
        """Flash tools print a percentage or, like dd, a count of bytes."""
        while True:
            for line in self.flash_log.last_lines(1):
                percent, count = re.findall(r"\b(\d{1,3}) ?%", line), re.match(r"(\d+) bytes", line)
                written = int(count[1]) / size if count and size else None
                ctx.progress(int(percent[-1]) / 100 if percent else written, line)
            await asyncio.sleep(_POLL_S * 3)


def _patterns(wanted: str, unwanted: str | None) -> list[object]:
    return [compile_pattern(each) for each in (wanted, unwanted) if each is not None]

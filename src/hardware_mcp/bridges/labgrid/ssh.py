"""Commands and files over the SSH connection that labgrid holds open to a board."""

import asyncio
import contextlib
import shlex
from pathlib import Path
from typing import BinaryIO

from hardware_mcp.bridges.labgrid.console import PAGE_BYTES, Log
from hardware_mcp.driver import Context, DeviceFault, Result
from hardware_mcp.model.schema import Scalar

MAX_OUTPUT_BYTES = 16 * 10**6
MAX_FILE_BYTES = 2 * 10**9
_SSH_FAILED = 255


async def run(ssh: list[str], ctx: Context, command: str, timeout_s: float) -> Result:
    """`command` is one argument of `ssh`, so only the board's shell reads it."""
    try:
        async with asyncio.timeout(timeout_s):
            code = await _run(ssh, command, ctx.folder, None, MAX_OUTPUT_BYTES)
    except TimeoutError:
        message = f"The command did not end within {timeout_s:g} s."
        raise DeviceFault(message, code="timeout", hint="It may still be running on the board.") from None
    result: dict[str, Scalar] = {"exit_code": code}
    for name in ("stdout", "stderr"):
        log = Log(ctx.folder / name)
        result[name] = log.page(-PAGE_BYTES).text
        if log.size > PAGE_BYTES:
            result[f"whole_{name}"] = await ctx.store(f"{name}.log", log.file)
    return Result(result)


async def put(ssh: list[str], ctx: Context, file: Path, path: str) -> Result:
    await _transfer(ssh, ctx, f"cat > {shlex.quote(path)}", file, MAX_OUTPUT_BYTES)
    return Result({"sha256": file.parent.name, "size": file.stat().st_size})


async def get(ssh: list[str], ctx: Context, path: str) -> Result:
    await _transfer(ssh, ctx, f"cat < {shlex.quote(path)}", None, MAX_FILE_BYTES)
    return Result({"artifact": await ctx.store(path, ctx.folder / "stdout")})


async def _transfer(ssh: list[str], ctx: Context, command: str, source: Path | None, limit: int) -> None:
    if await _run(ssh, command, ctx.folder, source, limit):
        why = " ".join(Log(ctx.folder / "stderr").last_lines(3))
        raise DeviceFault(f"The transfer failed: {why}", hint="Check the path on the board.")


async def _run(ssh: list[str], command: str, folder: Path, source: Path | None, limit: int) -> int:
    with contextlib.ExitStack() as stack:
        stdin = stack.enter_context(source.open("rb")) if source else asyncio.subprocess.DEVNULL
        stdout, stderr = (stack.enter_context((folder / name).open("wb")) for name in ("stdout", "stderr"))
        output = _Output({1: (stdout, limit), 2: (stderr, MAX_OUTPUT_BYTES)})
        loop = asyncio.get_running_loop()
        process, _ = await loop.subprocess_exec(lambda: output, *ssh, command, stdin=stdin)
        # The shared connection holds the other ends of the pipes, so they would not close with the process.
        with contextlib.closing(process):
            await output.ended
    code = process.get_returncode()
    assert code is not None
    if code == _SSH_FAILED:
        why = " ".join(Log(folder / "stderr").last_lines(3))
        raise DeviceFault(f"SSH ended with {code}: {why}", origin="link", hint="Is the board still up?")
    return code


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, files: dict[int, tuple[BinaryIO, int]]) -> None:
        """For each pipe, its file and the most bytes that this takes."""
        self._files, self.ended = files, asyncio.Future[None]()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        file, limit = self._files[fd]
        if self.ended.done():
            return
        try:
            if file.tell() + len(data) > limit:
                raise DeviceFault(f"The board sent more than {limit:,} bytes.", hint="Ask for less of it.")
            file.write(data)
        except (DeviceFault, OSError) as error:
            self.ended.set_exception(error)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.ended.done():
            self.ended.set_result(None)

"""Commands and files over the SSH connection that labgrid holds open to a board."""

import asyncio
import contextlib
import shlex
from pathlib import Path

from hardware_mcp.bridges.labgrid.console import PAGE_BYTES, Log, printable
from hardware_mcp.driver import Context, DeviceFault
from hardware_mcp.model.errors import Json

MAX_OUTPUT_BYTES = 16 * 10**6
MAX_FILE_BYTES = 2 * 10**9
_SSH_FAILED = 255


async def run(ssh: list[str], ctx: Context, command: str, timeout_s: float) -> Json:
    """`command` is one argument of `ssh`, so only the board's shell reads it."""
    try:
        async with asyncio.timeout(timeout_s):
            code = await _run(ssh, command, ctx.folder, None, MAX_OUTPUT_BYTES)
    except TimeoutError:
        message = f"The command did not end within {timeout_s:g} s."
        raise DeviceFault(message, code="timeout", hint="It may still be running on the board.") from None
    result: Json = {"exit_code": code}
    for name in ("stdout", "stderr"):
        log = Log(ctx.folder / name)
        result[name] = log.page(-PAGE_BYTES)["text"]
        if log.size > PAGE_BYTES:
            result[f"whole_{name}"] = await ctx.store(f"{name}.log", log.file)
    return result


async def put(ssh: list[str], ctx: Context, file: Path, path: str) -> Json:
    await _transfer(ssh, ctx, f"cat > {shlex.quote(path)}", file, MAX_OUTPUT_BYTES)
    return {"sha256": file.parent.name, "size": file.stat().st_size}


async def get(ssh: list[str], ctx: Context, path: str) -> Json:
    await _transfer(ssh, ctx, f"cat < {shlex.quote(path)}", None, MAX_FILE_BYTES)
    return {"artifact": await ctx.store(path, ctx.folder / "stdout")}


async def _transfer(ssh: list[str], ctx: Context, command: str, source: Path | None, limit: int) -> None:
    if await _run(ssh, command, ctx.folder, source, limit):
        why = " ".join(Log(ctx.folder / "stderr").last_lines(3))
        raise DeviceFault(f"The transfer failed: {why}", hint="Check the path on the board.")


async def _run(ssh: list[str], command: str, folder: Path, source: Path | None, limit: int) -> int:
    pipe = asyncio.subprocess.PIPE
    with source.open("rb") if source else contextlib.nullcontext(asyncio.subprocess.DEVNULL) as given:
        process = await asyncio.create_subprocess_exec(*ssh, command, stdin=given, stdout=pipe, stderr=pipe)
    assert process.stdout
    assert process.stderr
    copies = [
        asyncio.create_task(_copy(process.stdout, folder / "stdout", limit)),
        asyncio.create_task(_copy(process.stderr, folder / "stderr", MAX_OUTPUT_BYTES)),
    ]
    try:
        await asyncio.gather(*copies)
        code = await process.wait()
    finally:
        for copy in copies:
            copy.cancel()
        # The shared connection holds the other ends of the pipes, so they would not close with the process.
        process._transport.close()  # type: ignore[attr-defined]
    if code == _SSH_FAILED:
        why = printable(" ".join(Log(folder / "stderr").last_lines(3)).encode())
        raise DeviceFault(f"SSH ended with {code}: {why}", origin="link", hint="Is the board still up?")
    return code


async def _copy(stream: asyncio.StreamReader, file: Path, limit: int) -> None:
    with file.open("wb") as out:
        while chunk := await stream.read(1 << 16):
            if out.tell() + len(chunk) > limit:
                raise DeviceFault(f"The board sent more than {limit:,} bytes.", hint="Ask for less of it.")
            out.write(chunk)

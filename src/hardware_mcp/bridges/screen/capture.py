"""Looking at a window or a camera's image without holding up the event loop."""

import asyncio
import io
import sys
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from PIL.Image import Image

from hardware_mcp.bridges.screen import ocr, reading
from hardware_mcp.bridges.screen.desktops import Desktop, Obstructed, rendered
from hardware_mcp.bridges.screen.options import ScreenConnection, ScreenOptions, Sight
from hardware_mcp.bridges.screen.window import Window
from hardware_mcp.driver import LinkError, Setup, Value

T = TypeVar("T")
_BETWEEN_S = 0.03
_TRIES = 3


class Surface(Protocol):
    def open(self) -> None: ...

    def picture(self, dialog: str | None = None) -> Image: ...

    def evidence(self) -> Image: ...

    def close(self) -> None: ...


class Screen:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._options: ScreenOptions = setup.files.options
        self._surface: Surface | None = None
        # One thread, so that no click of a cancelled action can come after its halt.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="hwmcp-screen")

    @property
    def window(self) -> Window:
        if not isinstance(self._surface, Window):
            raise Obstructed("A camera can only look.")
        return self._surface

    async def call(self, function: Callable[..., T], *args: Any, **options: Any) -> T:
        return await asyncio.wrap_future(self._thread.submit(function, *args, **options))

    async def open(self) -> None:
        try:
            await self.call(self._open)
            await asyncio.to_thread(ocr.load)
        except ImportError as error:
            message = (
                f"A library cannot be loaded ({error}). Install hardware-mcp with its extra `screen`, "
                "under Python 3.14 or older: its OCR has no build for 3.15."
            )
            raise LinkError.unreachable(message) from None

    def _open(self) -> None:
        connection: ScreenConnection = self._setup.connection
        options = self._options
        if port := connection.simulator_port:
            self._surface = Window(rendered.RenderedDesktop(port, options.size), rendered.TITLE, options)
        elif connection.by_camera:
            from hardware_mcp.bridges.screen.camera import Camera

            self._surface = Camera(connection, self._setup.lab, options.size)
        else:
            self._surface = Window(_desktop(connection.display), connection.window or "", options)
        self._surface.open()

    async def close(self) -> None:
        try:
            if self._surface:
                await self.call(self._surface.close)
        finally:
            self._thread.shutdown(wait=False)

    async def picture(self, dialog: str | None = None) -> Image:
        assert self._surface
        return await self.call(self._surface.picture, dialog)

    async def evidence(self) -> bytes:
        assert self._surface
        return await asyncio.to_thread(png, await self.call(self._surface.evidence))

    async def read(self, names: Collection[str]) -> dict[str, Value | reading.Unreadable]:
        """Each from two pictures. A display that changed in between is tried again."""
        found: dict[str, Value | reading.Unreadable] = {}
        second = await self.picture()
        for _ in range(_TRIES):
            await asyncio.sleep(_BETWEEN_S)
            first, second = second, await self.picture()
            found |= await asyncio.to_thread(self._read, names, first, second)
            names = [name for name in names if isinstance(found[name], reading.Unreadable)]
            if not names or first == second:
                break
        return found

    def _read(self, names: Collection[str], *pictures: Image) -> dict[str, Value | reading.Unreadable]:
        found: dict[str, Value | reading.Unreadable] = {}
        for name in names:
            source = self._options.get[name]
            first, second = (part(each, source.region) for each in pictures)
            try:
                found[name] = reading.read(first, second, source)
            except reading.Unreadable as why:
                found[name] = why
        return found


def _desktop(display: str | None) -> Desktop:
    if sys.platform == "win32":
        from hardware_mcp.bridges.screen.desktops.windows import WindowsDesktop

        return WindowsDesktop()
    if sys.platform == "darwin":
        raise LinkError.unreachable("Windows of macOS cannot be operated. A camera can be read.")
    from hardware_mcp.bridges.screen.desktops.x11 import X11Desktop

    return X11Desktop(display)


async def find(picture: Image, sight: Sight) -> list[ocr.Text]:
    """Every place where that text stands on its own."""
    left, top = (sight.within or (0, 0))[:2]
    return [
        ocr.Text(text, (x + left, y + top, width, height))
        for text, (x, y, width, height) in await asyncio.to_thread(ocr.texts, part(picture, sight.within))
        if ocr.label(text) == ocr.label(sight.text)
    ]


def part(picture: Image, region: Collection[int] | None) -> Image:
    if region is None:
        return picture
    x, y, width, height = region
    return picture.crop((x, y, x + width, y + height))


def png(picture: Image) -> bytes:
    picture.save(content := io.BytesIO(), "PNG")
    return content.getvalue()

"""The Windows desktop of the daemon's own session, through pywin32 and pywinauto."""

import contextlib
import ctypes
from collections.abc import Iterator
from ctypes import wintypes

import pywinauto.controls.hwndwrapper  # It also makes the process see true pixels on a scaled screen.
import pywinauto.keyboard
import pywinauto.mouse
import pywintypes
import win32api
import win32con
import win32gui
import win32process
from PIL import Image, ImageGrab

from hardware_mcp.bridges.screen.desktops import Obstructed, Pane
from hardware_mcp.bridges.screen.ocr import Box

_DWM_FRAME_BOUNDS, _DWM_CLOAKED = 9, 14
_MODIFIERS = {"ctrl": "^", "shift": "+", "alt": "%"}
_OVERLAY = win32con.WS_EX_LAYERED | win32con.WS_EX_TRANSPARENT


class WindowsDesktop:
    def bounds(self) -> Box:
        metric = win32api.GetSystemMetrics
        left, top = metric(win32con.SM_XVIRTUALSCREEN), metric(win32con.SM_YVIRTUALSCREEN)
        return left, top, metric(win32con.SM_CXVIRTUALSCREEN), metric(win32con.SM_CYVIRTUALSCREEN)

    def panes(self) -> list[Pane]:
        handles: list[int] = []
        with _asking():
            win32gui.EnumWindows(lambda handle, _: handles.append(handle), None)
        found = []
        for handle in filter(win32gui.IsWindowVisible, handles):
            with contextlib.suppress(pywintypes.error):  # It has been closed since.
                found.append(_pane(handle))
        return [pane for pane in found if pane]

    def focused(self) -> int | None:
        return int(win32gui.GetForegroundWindow()) or None

    def bring_forward(self, pane: Pane) -> None:
        with _asking():
            pywinauto.controls.hwndwrapper.HwndWrapper(pane.id).set_focus()

    def grab(self, box: Box) -> Image.Image:
        x, y, width, height = box
        with _asking():
            return ImageGrab.grab(
                (x, y, x + width, y + height), include_layered_windows=True, all_screens=True
            )

    def click(self, x: int, y: int) -> None:
        with _asking():
            pywinauto.mouse.click(coords=(x, y))

    def press(self, key: str) -> None:
        with _asking():
            if len(key) == 1:
                # As a character and not a key, so that no layout or input method changes it.
                pywinauto.keyboard.KeyAction(key).run()
            else:
                *held, last = key.split("+")
                name = last if len(last) == 1 else "{" + {"escape": "ESC"}.get(last, last.upper()) + "}"
                pywinauto.keyboard.send_keys("".join(_MODIFIERS[each] for each in held) + name)

    def close(self) -> None:
        """It holds nothing."""


@contextlib.contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except (pywintypes.error, OSError, RuntimeError) as error:
        raise Obstructed(f"Windows refused, as it does while the screen is locked: {error}") from None


def _pane(handle: int) -> Pane | None:
    # Windows on other virtual desktops, and overlays that clicks pass through, count as visible.
    cloaked, frame = wintypes.DWORD(), wintypes.RECT(*win32gui.GetWindowRect(handle))
    _from_compositor(handle, _DWM_CLOAKED, cloaked)
    if cloaked.value or win32gui.GetWindowLong(handle, win32con.GWL_EXSTYLE) & _OVERLAY == _OVERLAY:
        return None
    # Without the invisible border by which a window is resized.
    _from_compositor(handle, _DWM_FRAME_BOUNDS, frame)
    _, _, width, height = win32gui.GetClientRect(handle)
    minimised = bool(win32gui.IsIconic(handle))
    if not (minimised or (width and height)):
        return None
    x, y = win32gui.ClientToScreen(handle, (0, 0))
    outside = frame.left, frame.top, frame.right - frame.left, frame.bottom - frame.top
    program = win32process.GetWindowThreadProcessId(handle)[1]
    return Pane(handle, win32gui.GetWindowText(handle), program, (x, y, width, height), outside, minimised)


def _from_compositor(handle: int, attribute: int, into: wintypes.DWORD | wintypes.RECT) -> None:
    """It leaves `into` as it was if there is no compositor."""
    ask = getattr(ctypes, "windll").dwmapi.DwmGetWindowAttribute  # noqa: B009 - only Windows has it
    ask(wintypes.HWND(handle), attribute, ctypes.byref(into), ctypes.sizeof(into))

"""The Windows desktop of the daemon's own session, through pywin32 and, for what that lacks, ctypes."""

import contextlib
import ctypes
from collections.abc import Iterator
from ctypes import wintypes
from typing import Any

import pywintypes
import win32api
import win32con
import win32gui
import win32process
from PIL import Image, ImageGrab

from hardware_mcp.bridges.screen.desktops import Obstructed, Pane
from hardware_mcp.bridges.screen.ocr import Box

_DWM_FRAME_BOUNDS, _DWM_CLOAKED = 9, 14
_PER_MONITOR, _AS_CHARACTER = 2, 4
_NAMES = {"ctrl": "CONTROL", "alt": "MENU", "enter": "RETURN", "backspace": "BACK"}
_EXTENDED = ("delete", "home", "end", "up", "down", "left", "right")
_OVERLAY = win32con.WS_EX_LAYERED | win32con.WS_EX_TRANSPARENT
_DLL: Any = getattr(ctypes, "windll")  # noqa: B009 - only Windows has it


class _Key(ctypes.Structure):
    _fields_ = (
        ("code", wintypes.WORD),
        ("scan", wintypes.WORD),
        ("flags", wintypes.DWORD),
        ("time", wintypes.DWORD),
        ("extra", ctypes.c_size_t),
    )


class _Input(ctypes.Structure):
    """INPUT, with the room that its union keeps for a mouse's event."""

    _fields_ = (("kind", wintypes.DWORD), ("key", _Key), ("room", wintypes.DWORD * 2))


class WindowsDesktop:
    def __init__(self) -> None:
        # On a scaled screen, places would otherwise not be given in the pixels of a picture.
        _DLL.shcore.SetProcessDpiAwareness(_PER_MONITOR)

    def bounds(self) -> Box:
        metric = win32api.GetSystemMetrics
        left, top = metric(win32con.SM_XVIRTUALSCREEN), metric(win32con.SM_YVIRTUALSCREEN)
        return left, top, metric(win32con.SM_CXVIRTUALSCREEN), metric(win32con.SM_CYVIRTUALSCREEN)

    def panes(self) -> list[Pane]:
        handles: list[int] = []
        with _translate_errors():
            win32gui.EnumWindows(lambda handle, _: handles.append(handle), None)
        found = []
        for handle in filter(win32gui.IsWindowVisible, handles):
            with contextlib.suppress(pywintypes.error):  # It has been closed since.
                found.append(_pane(handle))
        return [pane for pane in found if pane]

    def focused(self) -> int | None:
        return int(win32gui.GetForegroundWindow()) or None

    def bring_forward(self, pane: Pane) -> None:
        with _translate_errors():
            if pane.minimised:
                win32gui.ShowWindow(pane.id, win32con.SW_RESTORE)
            # Windows lets only the program that sent the last input choose the foreground.
            win32api.mouse_event(win32con.MOUSEEVENTF_MOVE, 0, 0, 0, 0)
            win32gui.SetForegroundWindow(pane.id)
            win32gui.BringWindowToTop(pane.id)

    def grab(self, box: Box) -> Image.Image:
        x, y, width, height = box
        with _translate_errors():
            return ImageGrab.grab(
                (x, y, x + width, y + height), include_layered_windows=True, all_screens=True
            )

    def click(self, x: int, y: int) -> None:
        swapped = win32api.GetSystemMetrics(win32con.SM_SWAPBUTTON)
        left = win32con.MOUSEEVENTF_LEFTDOWN, win32con.MOUSEEVENTF_LEFTUP
        right = win32con.MOUSEEVENTF_RIGHTDOWN, win32con.MOUSEEVENTF_RIGHTUP
        with _translate_errors():
            win32api.SetCursorPos((x, y))
            if win32api.GetCursorPos() != (x, y):
                raise Obstructed("Somebody is moving the mouse.")
            for event in right if swapped else left:
                win32api.mouse_event(event, 0, 0, 0, 0)

    def press(self, key: str) -> None:
        down = _typing(key) if len(key) == 1 else [_stroke(name) for name in key.split("+")]
        up = [(code, scan, flags | win32con.KEYEVENTF_KEYUP) for code, scan, flags in reversed(down)]
        events = [_Input(win32con.INPUT_KEYBOARD, _Key(*each)) for each in (*down, *up)]
        sent = _DLL.user32.SendInput(len(events), (_Input * len(events))(*events), ctypes.sizeof(_Input))
        if sent != len(events):
            raise Obstructed("Windows did not let the keys through.")

    def close(self) -> None:
        """It holds nothing."""


def _typing(character: str) -> list[tuple[int, int, int]]:
    """By its key where the layout has one: old programs mishandle a character that comes without."""
    held, code = divmod(win32api.VkKeyScan(character), 0x100) if character.isascii() else (-1, 0)
    if held in (0, 1):
        return [*([_stroke("shift")] if held else []), (code, win32api.MapVirtualKey(code, 0), 0)]
    return [(0, unit, _AS_CHARACTER) for unit in memoryview(character.encode("utf-16-le")).cast("H")]


def _stroke(name: str) -> tuple[int, int, int]:
    """The key's code, its scan code and its flags."""
    code = ord(name.upper()) if len(name) == 1 else getattr(win32con, f"VK_{_NAMES.get(name, name.upper())}")
    return code, win32api.MapVirtualKey(code, 0), win32con.KEYEVENTF_EXTENDEDKEY if name in _EXTENDED else 0


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (pywintypes.error, OSError) as error:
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
    _DLL.dwmapi.DwmGetWindowAttribute(
        wintypes.HWND(handle), attribute, ctypes.byref(into), ctypes.sizeof(into)
    )

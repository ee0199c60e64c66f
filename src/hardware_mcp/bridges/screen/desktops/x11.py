"""An X display, through XCB and its XTEST extension, with a window manager or without."""

import contextlib
import struct
import time
from collections.abc import Iterator
from typing import Any

import xcffib
from PIL import Image
from xcffib import keysymdef, xproto, xtest

from hardware_mcp.bridges.screen.desktops import Obstructed, Pane
from hardware_mcp.bridges.screen.ocr import Box
from hardware_mcp.driver import LinkError

_KEY_DOWN, _KEY_UP, _BUTTON_DOWN, _BUTTON_UP, _MOTION = 2, 3, 4, 5, 6
_CLIENT_MESSAGE, _ICONIC, _AS_A_PAGER = 33, 3, 2
_NAMES = {"ctrl": "Control_L", "shift": "Shift_L", "alt": "Alt_L", "enter": "Return"}
_NAMES |= {"backspace": "BackSpace", "space": "space"}
_ATOMS = ("WM_STATE", "WM_NAME", "_NET_WM_NAME", "_NET_ACTIVE_WINDOW")
_CLICK_S = 5.0


class X11Desktop:
    def __init__(self, display: str | None) -> None:
        self._name = display or "in DISPLAY"
        with self._translate_errors():
            self._link = xcffib.Connection(display)
        self._x, self._setup = self._link.core, self._link.get_setup()
        screen = self._setup.roots[self._link.pref_screen]
        self._root = screen.root
        if screen.root_depth != 24 or not self._x.QueryExtension(5, "XTEST").reply().present:
            self.close()
            raise LinkError.unreachable(f"The display {self._name} needs XTEST and 24-bit colour.")
        self._test = self._link(xtest.key)
        self._atoms = {name: self._x.InternAtom(False, len(name), name).reply().atom for name in _ATOMS}

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except xcffib.ConnectionException:
            raise LinkError(f"The display {self._name} cannot be reached.", lost=True) from None
        except xcffib.Error as error:
            raise Obstructed(f"The display refused a request ({type(error).__name__}).") from None

    def bounds(self) -> Box:
        with self._translate_errors():
            return self._box(self._root)

    def panes(self) -> list[Pane]:
        found = []
        with self._translate_errors():
            for frame in reversed(list(self._x.QueryTree(self._root).reply().children)):
                with contextlib.suppress(xcffib.Error):  # It has been closed since.
                    found.append(self._pane(frame))
        return [pane for pane in found if pane]

    def _pane(self, frame: int) -> Pane | None:
        about = self._x.GetWindowAttributes(frame).reply()
        if about._class == xproto.WindowClass.InputOnly:
            return None
        managed = self._client(frame, depth=3)
        shown = about.map_state == xproto.MapState.Viewable
        if not shown and not (
            managed and self._property(managed, "WM_STATE")[:4] == struct.pack("I", _ICONIC)
        ):
            return None
        own = managed or frame
        title = self._property(own, "_NET_WM_NAME").decode(errors="replace")
        title = title or self._property(own, "WM_NAME").decode("latin-1")
        program = own & ~self._setup.resource_id_mask
        unnamed = about.override_redirect and not managed
        inside, outside = self._box(own), self._box(frame)
        # On its way to or from the task bar, the frame is shrunk and the window keeps its size.
        minimised = not shown or outside[3] < inside[3]
        return Pane(own, "" if unnamed else title, program, inside, outside, minimised)

    def _client(self, window: int, depth: int) -> int | None:
        """The program's own window inside a window manager's frame."""
        if self._property(window, "WM_STATE"):
            return window
        children = self._x.QueryTree(window).reply().children if depth else ()
        return next(filter(None, (self._client(each, depth - 1) for each in reversed(list(children)))), None)

    def _property(self, window: int, name: str) -> bytes:
        return bytes(self._x.GetProperty(False, window, self._atoms[name], 0, 0, 256).reply().value.buf())

    def _box(self, window: int) -> Box:
        size = self._x.GetGeometry(window).reply()
        place = self._x.TranslateCoordinates(window, self._root, 0, 0).reply()
        return place.dst_x, place.dst_y, size.width, size.height

    def focused(self) -> int | None:
        with self._translate_errors():
            window = self._x.GetInputFocus().reply().focus
            if window in (xproto.InputFocus._None, xproto.InputFocus.PointerRoot, self._root):
                return None
            while (parent := self._x.QueryTree(window).reply().parent) != self._root:
                window = parent
            return self._client(window, depth=3) or int(window)

    def bring_forward(self, pane: Pane) -> None:
        with self._translate_errors():
            if self._property(pane.id, "WM_STATE"):
                fields = (pane.id, self._atoms["_NET_ACTIVE_WINDOW"], _AS_A_PAGER, 0, 0, 0, 0)
                mask = xproto.EventMask.SubstructureRedirect | xproto.EventMask.SubstructureNotify
                event = struct.pack("BBH7I", _CLIENT_MESSAGE, 32, 0, *fields)
                self._x.SendEvent(False, self._root, mask, event, is_checked=True).check()
            else:
                self._x.ConfigureWindow(pane.id, xproto.ConfigWindow.StackMode, [xproto.StackMode.Above])
                self._x.SetInputFocus(xproto.InputFocus.Parent, pane.id, 0, is_checked=True).check()

    def grab(self, box: Box) -> Image.Image:
        with self._translate_errors():
            pixels = self._x.GetImage(xproto.ImageFormat.ZPixmap, self._root, *box, 0xFFFFFFFF).reply().data
        return Image.frombytes("RGB", box[2:], pixels.buf(), "raw", "BGRX")

    def click(self, x: int, y: int) -> None:
        self._fake([(_MOTION, 0), (_BUTTON_DOWN, 1), (_BUTTON_UP, 1)], x, y)
        # A window manager holds each click back until it has seen it, but no key. Keys would overtake the
        # click and go to the wrong field. For that long, the display reports the button as down.
        deadline = time.monotonic() + _CLICK_S
        with self._translate_errors():
            while self._x.QueryPointer(self._root).reply().mask & xproto.KeyButMask.Button1:
                if time.monotonic() > deadline:
                    raise Obstructed("The window manager has not passed the click on.")
                time.sleep(0.002)

    def press(self, key: str) -> None:
        with self._translate_errors():
            first, last = self._setup.min_keycode, self._setup.max_keycode
            table = self._x.GetKeyboardMapping(first, last - first + 1).reply()
        names = [key] if len(key) == 1 else key.split("+")
        codes = [code for name in names for code in _codes(name, table, first)]
        self._fake([*((_KEY_DOWN, code) for code in codes), *((_KEY_UP, code) for code in reversed(codes))])

    def _fake(self, events: list[tuple[int, int]], x: int = 0, y: int = 0) -> None:
        with self._translate_errors():
            sent = [self._test.FakeInput(*event, 0, self._root, x, y, 0, is_checked=True) for event in events]
            for each in sent:
                each.check()

    def close(self) -> None:
        with contextlib.suppress(xcffib.ConnectionException):
            self._link.disconnect()


def _codes(name: str, table: Any, first: int) -> list[int]:
    """The key that gives it, after Shift if it needs that."""
    if len(name) > 1:
        symbol = getattr(keysymdef, f"XK_{_NAMES.get(name, name.capitalize())}")
    else:
        symbol = ord(name) if ord(name) < 0x100 else 0x1000000 + ord(name)
    for level in (0, 1):
        column = list(table.keysyms)[level :: table.keysyms_per_keycode]
        if symbol in column:
            return [*(_codes("shift", table, first) if level else ()), first + column.index(symbol)]
    raise Obstructed(f"The display's keyboard layout has no key for {name!r}.")

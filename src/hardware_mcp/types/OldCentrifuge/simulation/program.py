"""The old centrifuge's desktop program, in Tk, to try the `screen` driver on a real window.

    python program.py [--speed 10]

F9 opens a dialog. What it is told is printed, one line each.
"""

import argparse
import asyncio
import runpy
import tkinter as tk
from functools import partial
from pathlib import Path
from typing import Any

from hardware_mcp.sim import Clock

PANEL = runpy.run_path(str(Path(__file__).with_name("simulator.py")))
FONT = ("Helvetica", -16)


class Program:
    def __init__(self, unit: Any, title: str) -> None:
        self.unit, self.root, self.running = unit, tk.Tk(), True
        self.dialog: tk.Toplevel | None = None
        root = self.root
        root.title(title)
        root.geometry("{}x{}+40+40".format(*PANEL["SIZE"]))
        root.protocol("WM_DELETE_WINDOW", lambda: setattr(self, "running", False))
        root.bind("<F9>", lambda _: unit.inject("open_dialog", title="Service is due"))
        self.shown = {label: tk.StringVar(root) for label in PANEL["ROWS"]}
        for label, y in PANEL["ROWS"].items():
            tk.Label(root, text=label, font=FONT).place(x=14, y=y, anchor="w")
            display = tk.Label(root, textvariable=self.shown[label], font=FONT, fg="navy")
            display.place(x=278 if label in PANEL["FIELDS"] else 148, y=y, anchor="w")
        for name, (x, y, width, height) in PANEL["FIELDS"].items():
            entry = tk.Entry(root, font=FONT)
            entry.place(x=x, y=y, width=width, height=height)
            entry.bind("<Return>", partial(self._enter, name, entry))
            entry.bind("<Control-a>", partial(self._select_all, entry))
        for name, (x, y, width, height) in PANEL["BUTTONS"].items():
            button = tk.Button(root, text=name, font=FONT, command=partial(unit.press, name))
            button.place(x=x, y=y, width=width, height=height)

    def _enter(self, name: str, entry: tk.Entry, _: object) -> None:
        self.unit.enter(name, entry.get())
        entry.delete(0, "end")

    def _select_all(self, entry: tk.Entry, _: object) -> str:
        entry.select_range(0, "end")
        return "break"

    def refresh(self) -> None:
        for label, text in self.unit.displays().items():
            if self.shown[label].get() != text:
                self.shown[label].set(text)
        if self.unit.dialog and not self.dialog:
            self._open_dialog(self.unit.dialog)
        while self.unit.received:
            print(self.unit.received.popleft(), flush=True)
        self.root.update()

    def _open_dialog(self, title: str) -> None:
        self.dialog = dialog = tk.Toplevel(self.root)
        dialog.title(title)
        dialog.transient(self.root)
        dialog.geometry(f"240x90+{self.root.winfo_rootx() + 90}+{self.root.winfo_rooty() + 70}")
        dialog.protocol("WM_DELETE_WINDOW", self._close_dialog)
        tk.Label(dialog, text=title, font=FONT).place(x=120, y=22, anchor="center")
        tk.Button(dialog, text="OK", font=FONT, command=self._close_dialog).place(
            x=120, y=64, anchor="center"
        )

    def _close_dialog(self) -> None:
        if self.dialog:
            self.dialog.destroy()
        self.dialog = self.unit.dialog = None


async def main() -> None:
    parser = argparse.ArgumentParser(description="The old centrifuge's desktop program.")
    parser.add_argument("--speed", type=float, default=1, help="how much faster than real time it spins")
    parser.add_argument("--title", default="SpinMaster 98")
    args = parser.parse_args()
    program = Program(PANEL["OldCentrifuge"]("centrifuge", None, Clock(args.speed)), args.title)
    while program.running:
        program.refresh()
        await asyncio.sleep(0.02)


if __name__ == "__main__":
    asyncio.run(main())

"""The two actions that `learning: true` adds, so that trying a program out passes the pipeline too."""

import asyncio
import re

from hardware_mcp.bridges.screen import ocr
from hardware_mcp.bridges.screen.capture import Screen, png
from hardware_mcp.bridges.screen.desktops import Obstructed
from hardware_mcp.bridges.screen.options import KEY, Click, Step, Typed, Write
from hardware_mcp.driver import Args, Context, Refused, Result
from hardware_mcp.model.errors import quoted

MAX_TEXTS = 150
_SETTLE_S, _LONGEST_SETTLE = 0.3, 10


async def look(screen: Screen, ctx: Context) -> Result:
    try:
        picture = await screen.picture()
        for _ in range(_LONGEST_SETTLE):
            await asyncio.sleep(_SETTLE_S)
            earlier, picture = picture, await screen.picture()
            if picture == earlier:
                break
    except Obstructed as why:
        raise Refused("precondition_failed", str(why), hint="Have all of it show on the screen.") from None
    texts = await asyncio.to_thread(ocr.texts, picture)
    seen = {
        "picture": await ctx.store("window.png", await asyncio.to_thread(png, picture)),
        "size": list(picture.size),
        "texts": [{"text": text[:60], "box": list(box)} for text, box in texts[:MAX_TEXTS] if text],
    }
    return Result(seen, "readback")


def as_write(args: Args) -> Write:
    """What it types is the argument `text`."""
    kinds = [name for name in ("click", "type", "key") if args.get(name)]
    if len(kinds) != 1:
        raise Refused(
            "invalid_argument", "Give one of click, type and key.", hint="Each gesture is approved."
        )
    if "key" in kinds and not re.fullmatch(KEY, args["key"]):
        message = f"The key {quoted(args['key'])} is not allowed."
        raise Refused("invalid_argument", message, hint="Such as enter, tab, escape, f5 or ctrl+a.")
    if "click" in kinds:
        return Write(steps=[Step(click=Click(text=args["click"], offset=[args["dx"], args["dy"]]))])
    return Write(steps=[Step(keys=[args.get("key") or Typed(type="{text}")])])

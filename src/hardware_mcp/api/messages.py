"""Requests and answers as JSON. A request is read strictly, so that it can mean only one thing."""

import asyncio
import json
import re
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import pydantic_core

from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.record import Record

MAX_REQUEST_BYTES = 1024 * 1024
MAX_DEPTH = 32
_FEW_ITEMS, _FEW_CHARS = 20, 65_536
_TURN_S = 0.0003

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[\w .:-]{0,128}")\s*'
_ID_FIRST = re.compile(rb'\s*\{\s*(?:"\w+"\s*:\s*"[^"\\]*"\s*,\s*){0,2}' + _ID + rb"[,}]")
_ID_LAST = re.compile(rb"[,{]\s*" + _ID + rb'(?:,\s*"\w+"\s*:\s*"[^"\\]*"\s*){0,2}\}\s*\Z')


def malformed(problem: str, hint: str = "Send one JSON object in UTF-8.") -> Refused:
    return Refused("invalid_argument", f"The request {problem}.", hint=hint)


def refusal_of(error: Json) -> Refused:
    """The `error` of an answer, to be raised again."""
    return Refused(error["code"], error["message"], hint=error["hint"], origin=error["origin"])


def too_large() -> Refused:
    return malformed(f"is larger than {MAX_REQUEST_BYTES} bytes", "Send less in one request.")


def _too_deep() -> Refused:
    return malformed(f"is nested more than {MAX_DEPTH} deep", "Send the arguments as plain values.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if key in found:
            raise malformed(f"has the key {quoted(key)} twice", "Give each key once.")
        found[key] = value
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def decode(raw: bytes) -> Json:
    """Raises Refused unless `raw` is one JSON object within the limits."""
    if len(raw) > MAX_REQUEST_BYTES:
        raise too_large()
    try:
        message = _DECODER.decode(raw.decode("utf-8-sig"))
        if not isinstance(message, dict):
            raise malformed("is not a JSON object")
        if raw.count(b"{") + raw.count(b"[") > MAX_DEPTH:
            _check_depth(message)
        if _SURROGATE.search(raw):
            json.dumps(message, ensure_ascii=False).encode()
    except RecursionError:
        raise _too_deep() from None
    except UnicodeError:
        raise malformed("holds text that is not valid UTF-8") from None
    except json.JSONDecodeError as error:
        raise malformed(f"is not JSON: {error}") from None
    except ValueError:
        raise malformed("holds a number with too many digits") from None
    return message


def _check_depth(message: Json) -> None:
    level: list[Json | list[Any]] = [message]
    for _ in range(MAX_DEPTH):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for each in members for item in each if isinstance(item, dict | list)]
    if level:
        raise _too_deep()


def id_of(raw: bytes) -> int | str | None:
    """The id of an unreadable request, if it stands at either end, so that its sender gets an answer."""
    found = _ID_FIRST.match(raw[:512]) or _ID_LAST.search(raw[-512:])
    if found is None:
        return None
    return found[1][1:-1].decode() if found[1].startswith(b'"') else int(found[1])


def encode(answer: object) -> bytes:
    """Compact UTF-8 on one line."""
    try:
        return pydantic_core.to_json(answer, inf_nan_mode="null")
    except pydantic_core.PydanticSerializationError:
        # Half a surrogate pair, from a file name or a driver, must not cost the caller its answer.
        return json.dumps(answer, ensure_ascii=False, default=str).encode(errors="replace")


async def to_json_in_chunks(result: Record) -> Json:
    """`result.to_json()`. A page of 1,000 records takes milliseconds, and a stop gets in between them."""
    pages = {
        name: deque(value) for name, value in vars(result).items() if type(value) is list and _is_page(value)
    }
    if not pages:
        return result.to_json()
    # The records are let go of one by one too: freeing thousands at once takes as long as a whole page.
    result = result.model_copy(update={name: [] for name in pages})
    answer, began = result.to_json(), time.perf_counter()
    for name, page in pages.items():
        while page:
            answer[name].append(page.popleft().to_json())
            if time.perf_counter() - began > _TURN_S:
                await asyncio.sleep(0)
                began = time.perf_counter()
    return answer


def _is_page(value: list[object]) -> bool:
    return len(value) > _FEW_ITEMS and isinstance(value[0], Record)


async def encode_in_chunks(answer: Json) -> bytes:
    """The same bytes as `encode` gives, with pauses in which a stop gets in."""
    if not _is_long(answer):
        return encode(answer)
    pieces, began = [], time.perf_counter()
    for piece in _pieces(answer):
        pieces.append(piece)
        if time.perf_counter() - began > _TURN_S:
            await asyncio.sleep(0)
            began = time.perf_counter()
    return b"".join(pieces)


def _is_long(value: object) -> bool:
    """Pages and texts are in the answer itself, or in the `result` of the local socket."""
    if isinstance(value, dict):
        # Every answer comes this way, so its short texts and its numbers cost no call.
        sized = (each for each in value.values() if type(each) in (str, list) and len(each) > _FEW_ITEMS)
        return any(map(_is_long, sized)) or _is_long(value.get("result"))
    if isinstance(value, str):
        return len(value) > _FEW_CHARS
    return isinstance(value, list) and len(value) > _FEW_ITEMS


def _pieces(value: Any) -> Iterator[bytes]:
    if not _is_long(value):
        yield encode(value)
    elif isinstance(value, dict):
        for number, (key, each) in enumerate(list(value.items())):
            yield (b"," if number else b"{") + encode(str(key)) + b":"
            yield from _pieces(each)
        yield b"}"
    elif isinstance(value, str):
        yield b'"'
        yield from (encode(value[at : at + _FEW_CHARS])[1:-1] for at in range(0, len(value), _FEW_CHARS))
        yield b'"'
    else:
        for number, each in enumerate(list(value)):
            yield (b"," if number else b"[") + encode(each)
        yield b"]"

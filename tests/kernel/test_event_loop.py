import asyncio
from contextvars import ContextVar

import pytest

from hardware_mcp.kernel.event_loop import urgently

pytestmark = pytest.mark.anyio


async def test_urgent_work_and_what_it_starts_go_first_in_their_order():
    loop, order = asyncio.get_running_loop(), []
    loop.call_soon(order.append, "ordinary")
    with urgently():
        loop.call_soon(loop.call_soon, order.append, "started by the first")
        loop.call_soon(order.append, "cancelled").cancel()
        loop.call_soon(order.append, "second")
    loop.call_soon(order.append, "later")
    await asyncio.sleep(0)
    assert order == ["second", "started by the first", "ordinary", "later"]


async def test_urgent_work_can_cancel_the_callback_that_it_overtakes():
    loop, order = asyncio.get_running_loop(), []
    overtaken = loop.call_soon(order.append, "ordinary")
    with urgently():
        loop.call_soon(overtaken.cancel)
    await asyncio.sleep(0)
    assert order == []


async def test_urgent_work_that_never_rests_starves_nothing():
    done = asyncio.Event()

    async def spin():
        for _ in range(100):
            await asyncio.sleep(0)
        return done.is_set()

    asyncio.get_running_loop().call_soon(done.set)
    with urgently():
        task = asyncio.create_task(spin())
    assert await task


async def test_a_failure_of_urgent_work_is_reported_and_loses_no_other():
    loop, order, failures = asyncio.get_running_loop(), [], []
    usual = loop.get_exception_handler()
    loop.set_exception_handler(lambda _, about: failures.append(type(about["exception"])))
    loop.call_soon(order.append, "ordinary")
    with urgently():
        loop.call_soon(divmod, 1, 0)
        loop.call_soon(order.append, "urgent")
    await asyncio.sleep(0)
    loop.set_exception_handler(usual)
    assert (sorted(order), failures) == (["ordinary", "urgent"], [ZeroDivisionError])


async def test_each_callback_has_the_context_in_which_it_was_scheduled():
    loop, variable, seen = asyncio.get_running_loop(), ContextVar("variable"), []
    variable.set("ordinary")
    loop.call_soon(lambda: seen.append(variable.get()))
    variable.set("urgent")
    with urgently():
        loop.call_soon(lambda: seen.append(variable.get()))
    await asyncio.sleep(0)
    assert seen == ["urgent", "ordinary"]

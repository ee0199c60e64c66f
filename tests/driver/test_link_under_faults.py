"""Random stalls, losses, cancellations and halts. Timing decides what fails, but nothing may be wrong."""

import asyncio
import contextlib
import random

import pytest

from hardware_mcp.driver import Link, LinkError
from tests.driver.rig import DISCOVERY, IDENTITY, Peer, opened, setup_for, type_files

pytestmark = pytest.mark.anyio
TIMEOUT_S = 0.01


class Unreliable(Peer):
    """Answers in order, each command with its own echo, but late or never."""

    def __init__(self, chance):
        super().__init__()
        self._chance = chance

    def _take(self, command):
        self.received.append(command)
        luck = self._chance.random()
        if luck < 0.1 and self._held is None:
            self._held = []
        if luck < 0.95:
            reply = (IDENTITY if command == "ID?" else f"re {command}").encode() + b"\r\n"
            self.say(reply) if self._held is None else self._held.append(reply)
        if self._held is not None:
            asyncio.get_running_loop().call_later(self._chance.uniform(0, 2.5 * TIMEOUT_S), self._trickle)

    def _trickle(self):
        if self._held:
            self.say(self._held.pop(0))
        self._held = self._held or None

    def say(self, data):
        if not self._writers[-1].is_closing():
            super().say(data)


@pytest.mark.parametrize("seed", range(4))
async def test_no_caller_gets_another_reply_and_no_write_is_repeated(seed):
    chance, numbers, answered = random.Random(seed), iter(range(10**9)), []

    async def caller(link):
        while len(answered) < 100:
            kind = chance.choice(["query"] * 6 + ["ask"] * 3 + ["halt"])
            command = f"{kind} {next(numbers)}"
            try:
                async with asyncio.timeout(chance.choice([None, None, 0, chance.uniform(0, TIMEOUT_S)])):
                    answered.append((command, await getattr(link, kind)(command)))
            except TimeoutError:
                pass
            except LinkError as error:
                assert error.sent or command not in peer.received or kind != "ask"  # noqa: PT017
                if error.lost:
                    return

    while len(answered) < 100:
        async with Unreliable(chance) as peer:
            setup = setup_for(type_files("driver: line\n" + DISCOVERY), peer.address())
            with contextlib.suppress(LinkError):
                async with opened(Link(setup, timeout_s=TIMEOUT_S)) as link:
                    await asyncio.gather(*(caller(link) for _ in range(4)))
        writes = [each for each in peer.received if each.startswith("ask")]
        assert len(writes) == len(set(writes))
    assert [pair for pair in answered if pair[1] != f"re {pair[0]}"] == []

"""The console's targets, each as a ratio within this one run. Exits 1 if one is missed.

    python benchmarks/console.py [--only load|watchers|requests|stalled|fuzz] [--examples N]

It needs Chromium (tests/interop/install-console.sh). The instruments are on loopback TCP in another process.

load      From the address to the first card, signed in, with an empty cache: 1,000 devices against 10.
watchers  An agent's `get` of the instrument, while twenty Chromium windows show the lab, that device and the
          inbox, against none. The two alternate. The browsers share the machine with the daemon.
requests  The same with only those windows' requests, as if the browsers ran on other computers.
stalled   The daemon's memory while an agent works, and twenty clients have asked, half of them without end,
          and never read.
fuzz      schemathesis on every operation but `shutdown`.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import speed_at_scale

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from hardware_mcp import Lab
from hardware_mcp.daemon.wiring import recover
from tests.console import browsing
from tests.support.daemon import Daemon, until

CONSOLES, ROUNDS, READS, ACTIONS = 20, 5, 600, 1000


@contextlib.contextmanager
def lab_of(count):
    with speed_at_scale.lab_of(count) as root:
        token = recover(root)
        with Daemon(root) as daemon, daemon.connect("agent") as agent:
            daemon.token, daemon.call = token, agent.call
            until(lambda: time.sleep(1) or agent.call("overview", limit=0)["states"] == {"READY": count}, 300)
            yield daemon


def console_of(browser, daemon):
    console = browsing.Console(browser, daemon.url)
    console.go("")
    console.sign_in(daemon.token)
    return console


def load(_):
    with lab_of(10) as small, lab_of(1000) as large, browsing.chromium() as browser:
        consoles, times = [console_of(browser, each) for each in (small, large)], ([], [])
        for _ in range(2 * ROUNDS + 1):
            for console, taken in zip(consoles, times, strict=True):
                console.page.goto("about:blank")
                console.context.new_cdp_session(console.page).send("Network.clearBrowserCache")
                console.page.goto(console.url, wait_until="commit")
                taken.append(console.page.evaluate(FIRST_CARD))
                console.page.goto("about:blank")
    few, many = map(statistics.median, times)
    return f"first page: {few:.0f} ms with 10 devices, {many:.0f} ms with 1,000", many / few, 3


FIRST_CARD = """new Promise((done) => {
  const look = () => requestAnimationFrame(() =>
    document.querySelector(".device") ? setTimeout(() => done(performance.now())) : look());
  look();
})"""


def reads(daemon):
    for _ in range(READS):
        began = time.perf_counter()
        daemon.call("get", device="doser-0", names=["temperature_c"])
        yield 1000 * (time.perf_counter() - began)
        time.sleep(0.005)


def watchers(_):
    alone, watched = [], []
    with lab_of(10) as daemon, browsing.chromium() as browser:
        consoles = [console_of(browser, daemon) for _ in range(CONSOLES)]
        for _ in range(ROUNDS):
            for number, console in enumerate(consoles):
                console.go(("", "", "device/doser-0", "inbox")[number % 4])
                console.shows("Live", within="header")
            time.sleep(3)
            watched += reads(daemon)
            for console in consoles:
                console.shows("Live", within="header")
                console.page.goto("about:blank")
            time.sleep(3)
            alone += reads(daemon)
    return _slowing("twenty windows", alone, watched)


def _ask_as_consoles(url, token, watching):
    """A second's requests of ten lab pages, five device pages and five inboxes, spread over that second."""
    device = {"device": "doser-0"}
    mix = [("overview", {})] * 10 + [("overview", device), ("overview", {"limit": 0})] * 5
    mix += [("history", device | {"limit": 15})] * 3 + [("inbox", {})]
    with Lab.connect(url, token=token) as lab:
        for operation, params in itertools.cycle(mix):
            watching.wait()
            began = time.monotonic()
            lab.call(operation, **params)
            time.sleep(max(0, began + 1 / len(mix) - time.monotonic()))


def requests(_):
    alone, watched, processes = [], [], multiprocessing.get_context("spawn")
    with lab_of(10) as daemon:
        (watching := processes.Event()).set()
        asking = processes.Process(target=_ask_as_consoles, args=(daemon.url, daemon.token, watching))
        asking.start()
        try:
            time.sleep(8)
            for _ in range(3):
                watching.set()
                watched += reads(daemon)
                watching.clear()
                alone += reads(daemon)
            assert asking.is_alive()
        finally:
            asking.kill()
    return _slowing("their requests alone", alone, watched)


def _slowing(how, alone, watched):
    one, other = map(statistics.median, (alone, watched))
    means = "{:.2f} and {:.2f}".format(*map(statistics.mean, (watched, alone)))
    return f"a read with {how}: median {other:.2f} ms, against {one:.2f} (means {means})", other / one, 1.25


def stalled(_):
    with lab_of(10) as daemon, contextlib.ExitStack() as stack:

        def memory_after_work(name):
            for number in range(ACTIONS):
                daemon.call("set", device="doser-0", name="setpoint_c", value=30, action_id=f"{name}{number}")
            return psutil.Process(daemon.pid).memory_info().rss / 1e6

        before, address = memory_after_work("before"), urlsplit(daemon.url)
        head = f"Host: {address.netloc}\r\nAuthorization: Bearer {daemon.token}\r\nContent-Length: 0"
        request = f"POST /api/overview HTTP/1.1\r\n{head}\r\n\r\n".encode()
        for count in (200, 100_000) * (CONSOLES // 2):
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.connect((address.hostname, address.port))
            connection.settimeout(10)
            with contextlib.suppress(TimeoutError, ConnectionError):
                connection.sendall(request * count)
        after = memory_after_work("after")
    return f"memory: {before:.0f} MB, and {after:.0f} MB with stalled clients", after / before, 1.25


def fuzz(examples):
    from tests.console import fuzzing

    with tempfile.TemporaryDirectory() as folder:
        statuses, errors = fuzzing.fuzz(Path(folder) / "lab", examples, start=1)
    for error in errors:
        print(ascii(error)[:600])
    return f"server errors in {statuses.total()} requests {dict(sorted(statuses.items()))}", len(errors), 0


def main():
    parts = {each.__name__: each for each in (load, watchers, requests, stalled, fuzz)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--examples", type=int, default=100, help="for each operation")
    args, missed = parser.parse_args(), False
    for name in [args.only] if args.only else parts:
        text, figure, limit = parts[name](args.examples)
        print(f"{text}: {figure:.3g} (at most {limit})", flush=True)
        missed |= figure > limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

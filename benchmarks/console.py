"""The console's targets, each as a ratio within this one run. Exits 1 if one is missed.

    python benchmarks/console.py [--only load|watchers|stalled|fuzz] [--examples N]

It needs Chromium (tests/interop/install-console.sh). The instruments are on loopback TCP in another process.

load      From the address to the first card, signed in, with an empty cache: 1,000 devices against 10.
watchers  An agent's `get` of the instrument, while twenty Chromium windows show the lab, that device and the
          inbox, against none. The two alternate. The browsers share the machine with the daemon.
stalled   Twenty connections that ask without end and never read, while an agent works: the daemon's memory.
fuzz      schemathesis on every operation but `shutdown`.
"""

import argparse
import contextlib
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil

REPO = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPO))

from tests.console import browsing  # noqa: E402
from tests.support.daemon import Daemon, until  # noqa: E402
from tests.support.labs import make_lab  # noqa: E402

DOSERS = (
    "import sys; from tests.support.doser import Doser; "
    "print(*(Doser().port for _ in range(int(sys.argv[1]))), flush=True); sys.stdin.read()"
)
CONSOLES, ROUNDS, READS = 20, 5, 600


@contextlib.contextmanager
def lab_of(count, folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", DOSERS, str(count)], cwd=REPO, **pipes) as dosers:
        ports = {f"doser-{n:04}": int(port) for n, port in enumerate(dosers.stdout.readline().split())}
        with Daemon(make_lab(folder / f"lab-{count}", ports)) as daemon, daemon.connect("agent") as agent:
            daemon.call = agent.call
            until(lambda: agent.call("overview", limit=0)["states"] == {"READY": count}, 300)
            yield daemon


def console_of(browser, daemon):
    console = browsing.Console(browser, daemon.url)
    console.go("")
    console.sign_in(daemon.token)
    return console


def load(folder, _):
    with lab_of(10, folder) as small, lab_of(1000, folder) as large, browsing.chromium() as browser:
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
        daemon.call("get", device="doser-0000", names=["temperature_c"])
        yield 1000 * (time.perf_counter() - began)
        time.sleep(0.005)


def watchers(folder, _):
    alone, watched = [], []
    with lab_of(10, folder) as daemon, browsing.chromium() as browser:
        consoles = [console_of(browser, daemon) for _ in range(CONSOLES)]
        for _ in range(ROUNDS):
            for number, console in enumerate(consoles):
                console.go(("", "", "device/doser-0000", "inbox")[number % 4])
                console.shows("Live", within="header")
            time.sleep(3)
            watched += reads(daemon)
            for console in consoles:
                console.shows("Live", within="header")
                console.page.goto("about:blank")
            time.sleep(3)
            alone += reads(daemon)
    one, other = map(statistics.median, (alone, watched))
    means = "{:.2f} and {:.2f}".format(*map(statistics.mean, (alone, watched)))
    return f"a read: median {one:.2f} ms alone, {other:.2f} ms watched (means {means})", other / one, 1.25


def stalled(folder, _):
    with lab_of(10, folder) as daemon, contextlib.ExitStack() as stack:
        address = urlsplit(daemon.url)
        head = f"Host: {address.netloc}\r\nAuthorization: Bearer {daemon.token}\r\nContent-Length: 0"
        requests = f"POST /api/overview HTTP/1.1\r\n{head}\r\n\r\n".encode() * 100
        connections = [stack.enter_context(socket.socket()) for _ in range(CONSOLES)]
        for connection in connections:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.connect((address.hostname, address.port))
            connection.settimeout(2)
            with contextlib.suppress(TimeoutError):
                while True:
                    connection.sendall(requests)

        def after(name, actions):
            for number in range(actions):
                daemon.call("invoke", device="doser-0000", action="prime", action_id=f"{name}{number}")
            return psutil.Process(daemon.pid).memory_info().rss / 1e6

        early, late = after("early", 1000), after("late", 4000)
    return (
        f"memory when stalled: {early:.0f} MB, and {late:.0f} MB after 4,000 more actions",
        late / early,
        1.1,
    )


def fuzz(folder, examples):
    from tests.console import fuzzing

    statuses, errors = fuzzing.fuzz(folder / "lab", examples, start=1)
    for error in errors:
        print(ascii(error)[:600])
    return f"server errors in {statuses.total()} requests {dict(sorted(statuses.items()))}", len(errors), 0


def main():
    parts = {each.__name__: each for each in (load, watchers, stalled, fuzz)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--examples", type=int, default=100, help="for each operation")
    args, missed = parser.parse_args(), False
    for name in [args.only] if args.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            text, figure, limit = parts[name](Path(folder), args.examples)
        print(f"{text}: {figure:.3g} (at most {limit})", flush=True)
        missed |= figure > limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

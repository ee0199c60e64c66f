"""A PostgreSQL server of the test's own."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.daemon import until

PASSWORD = "open-sesame-7731"


def _programs():
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debians and debians[-1])
    if not initdb or os.name == "nt":
        pytest.skip("PostgreSQL is not installed: run tests/interop/install-postgres.sh.")
    return Path(initdb).resolve().parent


class Postgres:
    """On loopback or, with `machine` and `tls` (a certificate and its key), at that machine's address."""

    def __init__(self, machine=None, tls=None):
        self._bin, self._machine, self._tls, self._server = _programs(), machine, tls, None
        self.host, self.port = (machine.address, 5432) if machine else ("127.0.0.1", _free_port())
        # It refuses to run as root, which is also who one is in the test's namespaces.
        self._before = [*machine.enter, "unshare", "--map-user=1", "--map-group=1"] if machine else []
        self._user = "nobody" if os.geteuid() == 0 and not machine else None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="hwmcp-postgres-"))
        self._data, password = self._folder / "data", self._folder / "password"
        try:
            password.write_text(PASSWORD)
            for each in (self._folder, password) if self._user else ():
                shutil.chown(each, self._user)
            self._run(
                "initdb",
                "-U",
                "lab",
                "-E",
                "UTF8",
                "--locale=C",
                "--no-sync",
                f"--pwfile={password}",
                self._data,
            )
            way = "hostssl" if self._tls else "host"
            (self._data / "pg_hba.conf").write_text(f"{way} all all all scram-sha-256\nlocal all all trust\n")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        if self._server:
            return
        settings = {"listen_addresses": self.host, "unix_socket_directories": self._folder, "fsync": "off"}
        if self._tls:
            settings |= {"ssl": "on", "ssl_cert_file": self._tls[0], "ssl_key_file": self._tls[1]}
        words = [f"--{key}={value}" for key, value in settings.items()]
        command = [*self._before, self._bin / "postgres", "-D", self._data, "-p", str(self.port), *words]
        with (log := self._folder / "log").open("ab") as out:
            self._server = subprocess.Popen(
                command, user=self._user, cwd=self._folder, stdout=out, stderr=out
            )

        def ready():
            assert self._server.poll() is None, log.read_text()
            with contextlib.suppress(subprocess.CalledProcessError):
                return self.sql("SELECT 1")

        until(ready)

    def stop(self):
        """As a crash does: the next start recovers from the log."""
        if server := self._server:
            self._server = None
            server.send_signal(signal.SIGQUIT)
            server.wait()

    def sql(self, statement, database="postgres"):
        where = ["-h", self._folder, "-p", str(self.port), "-U", "lab", "-d", database]
        return self._run("psql", *where, "-XAtc", statement).strip()

    def database(self, name):
        """Makes one, and gives its URL."""
        self.sql(f"CREATE DATABASE {name}")
        tls = f"?sslmode=verify-full&sslrootcert={self._tls[0]}" if self._tls else ""
        return f"postgresql://lab:{PASSWORD}@{self.host}:{self.port}/{name}{tls}"

    def _run(self, program, *words):
        command = [*self._before, self._bin / program, *words]
        how = {"user": self._user, "cwd": self._folder, "capture_output": True, "text": True, "check": True}
        return subprocess.run(command, **how).stdout


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]

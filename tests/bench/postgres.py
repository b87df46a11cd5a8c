"""A PostgreSQL server on loopback, with its default settings, so with a sync for each commit."""

import contextlib
import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gateway import free_port

PROGRAMS = max((path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=Path())
"""Debian keeps the server's programs off PATH. Elsewhere they are expected on it."""
USER = 65534 if os.geteuid() == 0 else None
"""PostgreSQL refuses to run as root, so root runs it as nobody."""


class Postgres:
    def __init__(self, folder: Path) -> None:
        self._folder, self._port, self._password = folder, free_port(), secrets.token_hex()

    @classmethod
    @contextlib.contextmanager
    def running(cls) -> Iterator["Postgres"]:
        with tempfile.TemporaryDirectory() as folder:
            self = cls(Path(folder))
            Path(folder, "password").write_text(self._password)
            if USER:
                for path in (Path(folder), Path(folder, "password")):
                    os.chown(path, USER, USER)
            self._run("initdb", "-D", "data", "-U", "postgres", "-A", "password", "--pwfile", "password", "-E", "UTF8")
            self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-h 127.0.0.1 -p {self._port} -k {folder}")
            try:
                yield self
            finally:
                self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def create_database(self, name: str) -> str:
        """Returns its URL."""
        self._query(f"CREATE DATABASE {name}")
        return self._url(name)

    def writing_transactions(self) -> int:
        """It grows by one for each transaction that writes."""
        return int(self._query("SELECT pg_snapshot_xmax(pg_current_snapshot())"))

    def cpu_seconds(self) -> float:
        """Of the server's processes, also those that have ended."""
        server = (self._folder / "data/postmaster.pid").read_text().split()[0]
        ticks = 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                fields = stat.read_text().rpartition(")")[2].split()
                if server in (stat.parent.name, fields[1]):
                    ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def _url(self, database: str) -> str:
        return f"postgres://postgres:{self._password}@127.0.0.1:{self._port}/{database}"

    def _query(self, sql: str) -> str:
        return self._run("psql", "-XAtc", sql, self._url("postgres"))

    def _run(self, program: str, *args: str) -> str:
        words, env = [str(PROGRAMS / program), *args], {"PATH": os.environ["PATH"]}
        return subprocess.check_output(words, cwd=self._folder, env=env, user=USER, group=USER, text=True)

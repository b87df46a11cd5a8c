"""A gateway under measurement, with a home and stand-ins of its own. Its figures come from Linux's /proc."""

import asyncio
import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from stand_ins import OWNER, Model, Telegram
from wire import Json, serve

PROJECT = Path(__file__).resolve().parents[2]
MIB = 2**20
LOG = "operator.log"
PEOPLE = range(OWNER, OWNER + 2001)
"""Those in allow_from."""
PIPELINE = "echo hi | cat"
"""A shell runs a lone `echo` without starting any program, which few real commands do."""


def scaled(size: int) -> int:
    return max(1, size // int(os.environ.get("BENCH_SHRINK", "1")))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def settings_for(chat_port: int, model_port: int) -> Json:
    model = {"model_name": "m", "model": "openai/m", "api_base": f"http://127.0.0.1:{model_port}/v1"}
    telegram = {"token": "99:bench", "base_url": f"http://127.0.0.1:{chat_port}", "allow_from": list(PEOPLE)}
    return {"model_list": [model | {"api_key": "bench-key"}], "channels": {"telegram": telegram | {"enabled": True}}}


def write_config(home: Path, *layers: Json) -> None:
    """A later layer adds its keys to the sections of an earlier one."""
    settings: Json = {}
    for layer in layers:
        for name, section in layer.items():
            settings[name] = settings[name] | section if name in settings else section
    config = home / "config.json"
    config.touch(0o600)
    config.write_text(json.dumps(settings))


def launch(words: list[str], home: Path) -> subprocess.Popen[bytes]:
    env = {"PATH": "/usr/bin:/bin", "OPERATOR_HOME": str(home)}
    with (home / LOG).open("w") as log:
        return subprocess.Popen(words, env=env, cwd=home, stdin=subprocess.DEVNULL, stderr=log)


def print_problems(home: Path) -> None:
    with (home / LOG).open() as log:
        sys.stderr.writelines(line for line in log if " INFO " not in line)


def fill_workspace(home: Path, files: int) -> Path:
    """Small files that all differ, in folders of 200 that are named 0, 1 and so on."""
    for file in range(files):
        folder = home / "workspace" / str(file // 200)
        if file % 200 == 0:
            folder.mkdir(parents=True)
        (folder / f"{file}.txt").write_text(f"This is file {file}.\n" * 10)
    return home / "workspace"


class Gateway:
    _process: subprocess.Popen[bytes]

    def __init__(self, executable: Path | None, home: Path) -> None:
        """With no executable it is the bare relay."""
        self.executable, self.home = executable, home
        self.telegram, self.model = Telegram(), Model()
        self.start_seconds = 0.0
        self.port = free_port()

    @classmethod
    @contextlib.asynccontextmanager
    async def running(
        cls, executable: Path | None, home: Path | None = None, settings: Json | None = None
    ) -> AsyncIterator["Gateway"]:
        with tempfile.TemporaryDirectory() as scratch:
            self = cls(executable, home or Path(scratch))
            (chat, chat_port), (model, model_port) = await serve(self.telegram.handle), await serve(self.model.handle)
            words = self._configure(chat_port, model_port, settings or {})
            began = time.perf_counter()
            self._process = launch(words, self.home)
            try:
                await asyncio.wait_for(self.telegram.polled.wait(), 30)
                self.start_seconds = time.perf_counter() - began
                await self.telegram.ask(OWNER)
                yield self
            finally:
                self._process.terminate()
                await asyncio.to_thread(self._process.wait)
                print_problems(self.home)
                chat.close()
                model.close()

    def _configure(self, chat_port: int, model_port: int, settings: Json) -> list[str]:
        if not self.executable:
            return [sys.executable, "-B", str(Path(__file__).with_name("relay.py")), str(chat_port), str(model_port)]
        write_config(self.home, settings_for(chat_port, model_port), {"gateway": {"port": self.port}}, settings)
        return [str(self.executable), "gateway", "--config", str(self.home / "config.json")]

    async def reply_times(self, user: int, command: str = "", count: int = 0, rest: float = 0.02) -> list[float]:
        """The seconds of `count` messages in one conversation, or else of 100, with a rest after each."""
        times = []
        for _ in range(count or scaled(100)):
            times.append(await self.telegram.ask(user, command))
            await asyncio.sleep(rest)
        return times

    async def median_reply(self, user: int, command: str = "", count: int = 0) -> float:
        return statistics.median(await self.reply_times(user, command, count))

    async def burst(self, users: Iterable[int], model_delay: float) -> float:
        """The seconds until all of them, asking at once, have their answers."""
        self.model.delay, began = model_delay, time.perf_counter()
        await asyncio.gather(*map(self.telegram.ask, users))
        self.model.delay = 0
        return time.perf_counter() - began

    async def idle_mib(self) -> float:
        await asyncio.sleep(scaled(10))
        return self.resident_mib()

    def resident_mib(self, field: str = "VmRSS") -> float:
        lines = self._proc("status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def peak_mib(self) -> float:
        return self.resident_mib("VmHWM")

    def descendants_mib(self) -> float:
        """The proportional set size of all that it has started, so that shared pages count once."""
        kib, found = 0, [self._proc("")]
        for process in found:
            with contextlib.suppress(OSError):
                for children in process.glob("task/*/children"):
                    found += [Path("/proc", pid) for pid in children.read_text().split()]
                if process != found[0]:
                    kib += int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0])
        return kib / 1024

    def cpu_seconds(self) -> float:
        """Of the threads that are alive."""
        return sum(int((task / "schedstat").read_text().split()[0]) for task in self._proc("task").iterdir()) / 1e9

    def descriptors(self) -> int:
        return len(list(self._proc("fd").iterdir()))

    def stored_bytes(self, pattern: str) -> int:
        return sum(file.stat().st_size for file in (self.home / "state").glob(pattern))

    def _proc(self, name: str) -> Path:
        return Path("/proc", str(self._process.pid), name)

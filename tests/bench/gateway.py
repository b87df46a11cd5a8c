"""A gateway under measurement, with a home and stand-ins of its own. Its figures come from Linux's /proc."""

import asyncio
import contextlib
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from stand_ins import OWNER, Model, Telegram
from wire import serve

PROJECT = Path(__file__).resolve().parents[2]
MIB = 2**20
PEOPLE = range(OWNER, OWNER + 2001)
"""Those in allow_from."""


class Gateway:
    _process: subprocess.Popen[bytes]

    def __init__(self, executable: Path | None, home: Path) -> None:
        """With no executable it is the bare relay."""
        self.executable, self.home = executable, home
        self.telegram, self.model = Telegram(), Model()
        self.start_seconds = 0.0

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, executable: Path | None, home: Path | None = None) -> AsyncIterator["Gateway"]:
        with tempfile.TemporaryDirectory() as scratch:
            self = cls(executable, home or Path(scratch))
            (chat, chat_port), (model, model_port) = await serve(self.telegram.handle), await serve(self.model.handle)
            began = self._start(self._configure(chat_port, model_port))
            try:
                await asyncio.wait_for(self.telegram.polled.wait(), 30)
                self.start_seconds = time.perf_counter() - began
                await self.telegram.ask(OWNER)
                yield self
            finally:
                self._process.terminate()
                await asyncio.to_thread(self._process.wait)
                chat.close()
                model.close()

    def _start(self, words: list[str]) -> float:
        env = {"PATH": "/usr/bin:/bin", "OPERATOR_HOME": str(self.home), "OPERATOR_LOG_LEVEL": "warn"}
        began = time.perf_counter()
        self._process = subprocess.Popen(words, env=env, cwd=self.home, stdin=subprocess.DEVNULL)
        return began

    def _configure(self, chat_port: int, model_port: int) -> list[str]:
        if not self.executable:
            return [sys.executable, "-B", str(Path(__file__).with_name("relay.py")), str(chat_port), str(model_port)]
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        model = {"model_name": "m", "model": "openai/m", "api_base": f"http://127.0.0.1:{model_port}/v1"}
        telegram = {"token": "99:bench", "base_url": f"http://127.0.0.1:{chat_port}", "allow_from": list(PEOPLE)}
        config = self.home / "config.json"
        config.touch(0o600)
        settings = {"model_list": [model], "channels": {"telegram": telegram}, "gateway": {"port": port}}
        config.write_text(json.dumps(settings))
        return [str(self.executable), "gateway"]

    async def median_reply(self, user: int, command: str = "") -> float:
        """The median seconds of 100 messages in one conversation, with a rest after each."""
        times = []
        for _ in range(100):
            times.append(await self.telegram.ask(user, command))
            await asyncio.sleep(0.02)
        return statistics.median(times)

    async def burst(self, users: Iterable[int], model_delay: float) -> float:
        """The seconds until all of them, asking at once, have their answers."""
        self.model.delay, began = model_delay, time.perf_counter()
        await asyncio.gather(*map(self.telegram.ask, users))
        self.model.delay = 0
        return time.perf_counter() - began

    async def idle_mib(self) -> float:
        await asyncio.sleep(10)
        return self.resident_mib()

    def resident_mib(self, field: str = "VmRSS") -> float:
        lines = self._proc("status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def peak_mib(self) -> float:
        return self.resident_mib("VmHWM")

    def cpu_seconds(self) -> float:
        """Of the threads that are alive."""
        return sum(int((task / "schedstat").read_text().split()[0]) for task in self._proc("task").iterdir()) / 1e9

    def descriptors(self) -> int:
        return len(list(self._proc("fd").iterdir()))

    def stored_bytes(self, pattern: str) -> int:
        return sum(file.stat().st_size for file in (self.home / "state").glob(pattern))

    def _proc(self, name: str) -> Path:
        return Path("/proc", str(self._process.pid), name)

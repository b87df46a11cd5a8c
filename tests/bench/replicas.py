"""One, two and three gateways on PostgreSQL, beside one on SQLite. Each has two workers and a workspace per person."""

import asyncio
import contextlib
import re
import secrets
import tempfile
import time
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from gateway import (
    PEOPLE,
    free_port,
    launch,
    print_problems,
    scaled,
    settings_for,
    write_config,
)
from postgres import Postgres
from report import Figures, percentile, side_by_side
from stand_ins import Model, Telegram
from wire import Json, serve

CHATS = scaled(100)
MESSAGES_PER_CHAT = 20
IDLE_SECONDS = 3


def _get(port: int, path: str) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
        return str(response.read().decode())


@contextlib.asynccontextmanager
async def _daemon(executable: Path, command: str, settings: Json, *, ready: str) -> AsyncIterator[int]:
    """Runs a gateway or a worker in a home of its own, and gives its port once the route `ready` answers."""
    with tempfile.TemporaryDirectory() as home:
        port = free_port()
        write_config(Path(home), settings, {command: {"port": port}})
        process = launch([str(executable), command], Path(home))
        try:
            async with asyncio.timeout(30):
                while True:
                    with contextlib.suppress(OSError):
                        await asyncio.to_thread(_get, port, ready)
                        break
                    await asyncio.sleep(0.05)
            yield port
        finally:
            process.terminate()
            await asyncio.to_thread(process.wait)
            print_problems(Path(home))


@contextlib.asynccontextmanager
async def _cluster(executable: Path, gateways: int, database: str | None) -> AsyncIterator[tuple[Telegram, list[int]]]:
    """Gives the chat and the gateways' ports."""
    telegram, token = Telegram(), secrets.token_hex()
    async with contextlib.AsyncExitStack() as stack:
        (chat, chat_port), (model, model_port) = await serve(telegram.handle), await serve(Model().handle)
        stack.callback(chat.close)
        stack.callback(model.close)

        async def start(count: int, command: str, settings: Json, ready: str) -> list[int]:
            daemons = (_daemon(executable, command, settings, ready=ready) for _ in range(count))
            return [await stack.enter_async_context(daemon) for daemon in daemons]

        workers = await start(2, "worker", {"worker": {"token": token}}, "/health")
        settings = settings_for(chat_port, model_port) | {
            "agents": {"defaults": {"workspace_per_user": True}},
            "worker": {"token": token, "urls": [f"http://127.0.0.1:{port}" for port in workers]},
            "gateway": {"database_url": database} if database else {},
        }
        yield telegram, await start(gateways, "gateway", settings, "/ready")


def _statements(ports: list[int]) -> int:
    pages = "".join(_get(port, "/metrics") for port in ports)
    return sum(map(int, re.findall(r"^operator_store_statements_total (\d+)", pages, re.MULTILINE)))


async def _measure(executable: Path, gateways: int, server: Postgres | None) -> Figures:
    database = server.create_database(f"gateways_{gateways}") if server else None
    async with _cluster(executable, gateways, database) as (telegram, ports):

        async def converse(user: int, messages: int, rest: float) -> list[float]:
            times = []
            for _ in range(messages):
                times.append(await telegram.ask(user))
                await asyncio.sleep(rest)
            return times

        async def load(messages: int) -> list[float]:
            chats = await asyncio.gather(*(converse(user, messages, 0) for user in PEOPLE[:CHATS]))
            return [seconds for times in chats for seconds in times]

        def counters() -> list[float]:
            return [_statements(ports), server.writing_transactions(), server.cpu_seconds()] if server else []

        async def counted(work: Callable[[], Awaitable[list[float]]]) -> tuple[list[float], float, list[float]]:
            """The reply times, the seconds that it all took, and how far each counter moved."""
            before, began = counters(), time.perf_counter()
            times = await work()
            seconds = time.perf_counter() - began
            return times, seconds, [after - earlier for earlier, after in zip(before, counters(), strict=True)]

        # The first message of each person places a workspace.
        await load(1)
        await asyncio.sleep(1)
        _, idle_seconds, idle = await counted(lambda: asyncio.sleep(IDLE_SECONDS, []))
        alone, alone_seconds, unshared = await counted(lambda: converse(PEOPLE[0], scaled(100), 0.02))
        busy, busy_seconds, shared = await counted(lambda: load(MESSAGES_PER_CHAT))

    figures = {
        "Reply in one chat, median, ms": 1000 * percentile(alone, 50),
        f"Messages a second in {CHATS} busy chats": len(busy) / busy_seconds,
        "Reply in those chats, median, ms": 1000 * percentile(busy, 50),
        "Reply in those chats, 99th percentile, ms": 1000 * percentile(busy, 99),
    }
    if not server:
        return figures
    idle_rate = idle[0] / idle_seconds
    return figures | {
        "Statements a second when idle": idle_rate,
        "Further statements for each message, in one chat": (unshared[0] - idle_rate * alone_seconds) / len(alone),
        "Further statements for each message, in the busy chats": (shared[0] - idle_rate * busy_seconds) / len(busy),
        "Commits that write, for each message in the busy chats": shared[1] / len(busy),
        "PostgreSQL's CPU for each of those messages, ms": 1000 * shared[2] / len(busy),
    }


async def compare_replicas(executable: Path) -> None:
    columns = {"1 gateway on SQLite": await _measure(executable, 1, None)}
    with Postgres.running() as server:
        for gateways in (1, 2, 3):
            columns[f"{gateways} on PostgreSQL"] = await _measure(executable, gateways, server)
    side_by_side(columns)

"""How cost grows. Each case returns its figures by name."""

import asyncio
import contextlib
import json
import sqlite3
import tempfile
import time
from pathlib import Path

from gateway import MIB, PEOPLE, Gateway

Figures = dict[str, float]


async def _afterwards(gateway: Gateway) -> Figures:
    return {
        "idle MiB": await gateway.idle_mib(),
        "reply ms": 1000 * await gateway.median_reply(PEOPLE[-1]),
        "reply with exec ms": 1000 * await gateway.median_reply(PEOPLE[-2], "echo hi"),
    }


async def _burst(executable: Path, chats: int) -> Figures:
    async with Gateway.running(executable) as gateway:
        seconds = await gateway.burst(PEOPLE[:chats], 0.2)
        return {"ms per message": 1000 * seconds / chats, "peak MiB": gateway.peak_mib()} | await _afterwards(gateway)


async def usual(executable: Path) -> Figures:
    """200 chats at once"""
    return await _burst(executable, 200)


async def chats(executable: Path) -> Figures:
    """2,000 chats at once"""
    return await _burst(executable, 2000)


async def store(executable: Path) -> Figures:
    """100,000 conversations with a million messages"""
    with tempfile.TemporaryDirectory() as home:
        async with Gateway.running(executable, Path(home)):
            pass
        _fill_store(Path(home, "state/operator.db"))
        async with Gateway.running(executable, Path(home)) as gateway:
            return {"start ms": 1000 * gateway.start_seconds} | await _afterwards(gateway)


def _fill_store(path: Path) -> None:
    now, ids = int(time.time() * 1000), range(10_000, 110_000)
    entries = [json.dumps({role: {"text": "some words " * 10}}) for role in ("user", "assistant")]
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("DELETE FROM seen")
        db.executemany(
            "INSERT INTO conversations VALUES (?, 'telegram', ?, '', '\"direct\"', NULL, NULL, ?)",
            ((each, str(each), now) for each in ids),
        )
        messages = [(each, position) for each in ids for position in range(10)]
        db.executemany("INSERT INTO history VALUES (?, ?, ?, ?)", ((*m, now, entries[m[1] % 2]) for m in messages))
        db.executemany("INSERT INTO seen VALUES ('telegram:99', ?, ?, ?)", ((*map(str, m), now) for m in messages))


async def output(executable: Path) -> Figures:
    """1 GB of command output"""
    async with Gateway.running(executable) as gateway:
        seconds = await gateway.telegram.ask(PEOPLE[0], "yes | head -c 1000000000")
        return {"seconds": seconds, "peak MiB": gateway.peak_mib()} | await _afterwards(gateway)


async def files(executable: Path) -> Figures:
    """200,000 files in the workspace"""
    with tempfile.TemporaryDirectory() as home:
        for folder in range(1000):
            (path := Path(home, "workspace", str(folder))).mkdir(parents=True)
            for file in range(200):
                (path / str(file)).write_text("x")
        async with Gateway.running(executable, Path(home)) as gateway:
            first = await gateway.telegram.ask(PEOPLE[0], "echo hi")
            return {"first exec ms": 1000 * first} | await _afterwards(gateway)


async def soak(executable: Path) -> Figures:
    """100,000 messages in 2,000 chats"""
    figures = {}
    async with Gateway.running(executable) as gateway:
        for thousands in range(1, 101):
            half = PEOPLE[1 + thousands % 2 :: 2]
            for start in range(0, 1000, 100):
                await gateway.burst(half[start : start + 100], 0)
            if thousands in (10, 50, 100):
                figures[f"idle MiB at {thousands},000"] = await gateway.idle_mib()
                figures[f"descriptors at {thousands},000"] = gateway.descriptors()
                figures[f"log MiB at {thousands},000"] = gateway.stored_bytes("*-wal") / MIB
        return figures | await _afterwards(gateway)


async def strangers(executable: Path) -> Figures:
    """a flood from strangers"""
    async with Gateway.running(executable) as gateway:
        sent = 0

        async def flood(batches: int) -> None:
            nonlocal sent
            for _ in range(batches):
                for _ in range(20):
                    gateway.telegram.say(1_000_000 + (sent := sent + 1), "let me in")
                await asyncio.sleep(0.01)

        await asyncio.sleep(1)
        before, began = gateway.stored_bytes("*"), time.perf_counter()
        await flood(500)
        rate = sent / (time.perf_counter() - began)
        figures = {"per second": rate, "bytes stored": gateway.stored_bytes("*") - before}
        going_on = asyncio.create_task(flood(6000))
        figures |= await _afterwards(gateway)
        going_on.cancel()
        return figures


CASES = {case.__name__: case for case in (usual, chats, store, output, files, soak, strangers)}

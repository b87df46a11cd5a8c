"""How cost grows. Each case returns its figures by name."""

import asyncio
import contextlib
import json
import sqlite3
import tempfile
import time
from pathlib import Path

from gateway import MIB, PEOPLE, PIPELINE, Gateway, fill_workspace, scaled
from report import Figures, number, table
from stand_ins import tool_call

AFTERWARDS = ("Idle, MiB", "Reply, ms", "With `exec`, ms")


async def _afterwards(gateway: Gateway, commands: int = 0) -> Figures:
    idle, reply = await gateway.idle_mib(), await gateway.median_reply(PEOPLE[-1])
    with_exec = await gateway.median_reply(PEOPLE[-2], PIPELINE, commands)
    return dict(zip(AFTERWARDS, (idle, 1000 * reply, 1000 * with_exec), strict=True))


async def _burst(executable: Path, chats: int) -> Figures:
    async with Gateway.running(executable) as gateway:
        seconds = await gateway.burst(PEOPLE[:chats], 0.2)
        return {"ms per message": 1000 * seconds / chats, "peak MiB": gateway.peak_mib()} | await _afterwards(gateway)


async def usual(executable: Path) -> Figures:
    """200 chats at once"""
    return await _burst(executable, scaled(200))


async def chats(executable: Path) -> Figures:
    """2,000 chats at once"""
    return await _burst(executable, scaled(2000))


async def store(executable: Path) -> Figures:
    """100,000 conversations with a million messages"""
    with tempfile.TemporaryDirectory() as home:
        async with Gateway.running(executable, Path(home)):
            pass
        _fill_store(Path(home, "state/operator.db"))
        async with Gateway.running(executable, Path(home)) as gateway:
            return {"start ms": 1000 * gateway.start_seconds} | await _afterwards(gateway)


def _fill_store(path: Path) -> None:
    now, ids = int(time.time() * 1000), range(10_000, 10_000 + scaled(100_000))
    entries = [json.dumps({role: {"text": "some words " * 10}}) for role in ("user", "assistant")]
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.executemany(
            "INSERT INTO conversations (id, channel, chat, thread, place, active_at)"
            """ VALUES (?, 'telegram', ?, '', '"direct"', ?)""",
            ((each, str(each), now) for each in ids),
        )
        messages = [(each, position) for each in ids for position in range(10)]
        db.executemany(
            "INSERT INTO history (conversation, position, at, entry) VALUES (?, ?, ?, ?)",
            ((*m, now, entries[m[1] % 2]) for m in messages),
        )
        db.executemany("INSERT INTO seen VALUES ('telegram:99', ?, ?, ?)", ((*map(str, m), now) for m in messages))


async def output(executable: Path) -> Figures:
    """1 GB of command output"""
    async with Gateway.running(executable) as gateway:
        seconds = await gateway.telegram.ask(PEOPLE[0], f"yes | head -c {scaled(10**9)}")
        return {"seconds": seconds, "peak MiB": gateway.peak_mib()} | await _afterwards(gateway)


async def files(executable: Path) -> Figures:
    """200,000 files in the workspace, with undo off"""
    with tempfile.TemporaryDirectory() as home:
        fill_workspace(Path(home), scaled(200_000))
        async with Gateway.running(executable, Path(home), {"agents": {"defaults": {"undo_mb": 0}}}) as gateway:
            first = await gateway.telegram.ask(PEOPLE[0], PIPELINE)
            return {"first exec ms": 1000 * first} | await _afterwards(gateway)


async def _undo(executable: Path, count: int) -> Figures:
    with tempfile.TemporaryDirectory() as home:
        workspace = fill_workspace(Path(home), count)
        async with Gateway.running(executable, Path(home)) as gateway:
            figures = {"first exec ms": 1000 * await gateway.telegram.ask(PEOPLE[0], PIPELINE)}
            await gateway.telegram.ask(PEOPLE[0], "rm 0/*")
            # This turn waits for the scan that ends the one before it.
            await gateway.telegram.ask(PEOPLE[0])
            seconds = await gateway.telegram.exchange(PEOPLE[0], "/undo", "I took back the turn's changes.")
            restored = len(list((workspace / "0").iterdir()))
            figures |= {f"undo of {restored} files ms": 1000 * seconds, "peak MiB": gateway.peak_mib()}
            return figures | await _afterwards(gateway, commands=5)


async def undo(executable: Path) -> Figures:
    """Undo in a workspace of 20,000 files"""
    return await _undo(executable, scaled(20_000))


async def large_undo(executable: Path) -> Figures:
    """Undo in a workspace of 200,000 files"""
    return await _undo(executable, scaled(200_000))


async def recall(executable: Path) -> Figures:
    """`recall` in a chat of up to a million messages"""
    figures, stored = {}, 0
    async with Gateway.running(executable) as gateway:
        for count in map(scaled, (10_000, 100_000, 1_000_000)):
            _fill_transcript(gateway.home / "state/operator.db", range(stored, stored := count))
            search = tool_call("recall", {"query": "lighthouse keeper"}, "lighthouse")
            figures[f"ms at {count:,}"] = 1000 * await gateway.median_reply(PEOPLE[0], search, 3)
        return figures | {"peak MiB": gateway.peak_mib()} | await _afterwards(gateway)


def _fill_transcript(path: Path, serials: range) -> None:
    """Adds messages to the store's first conversation. One in a thousand has the word that is searched for."""
    now = int(time.time() * 1000)
    sql = "INSERT INTO transcript (conversation, turn, at, speaker, text) VALUES (1, 0, ?, 'Sam', ?)"
    rows = ((now, f"{'harbour' if n % 1000 else 'lighthouse'} {n} " + "some words " * 10) for n in serials)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.executemany(sql, rows)


async def background(executable: Path) -> Figures:
    """80 background commands that each print a line a second, still going on"""
    start = tool_call("exec", {"command": "while echo line; do sleep 1; done", "background": True}, "running")
    async with Gateway.running(executable, None, {"agents": {"defaults": {"workspace_per_user": True}}}) as gateway:
        descriptors, people = gateway.descriptors(), PEOPLE[: scaled(10)]
        # A workspace can have eight.
        await asyncio.gather(*(gateway.reply_times(user, start, 8) for user in people))
        figures = {"descriptors each": (gateway.descriptors() - descriptors) / (8 * len(people))}
        figures["MiB in each one's processes"] = gateway.descendants_mib() / (8 * len(people))
        return figures | await _afterwards(gateway)


async def soak(executable: Path) -> Figures:
    """100,000 messages in 2,000 chats"""
    figures = {}
    async with Gateway.running(executable) as gateway:
        for thousands in range(1, scaled(100) + 1):
            half = PEOPLE[1 + thousands % 2 :: 2]
            for start in range(0, 1000, 100):
                await gateway.burst(half[start : start + 100], 0)
            if thousands in (10, 50, 100):
                figures[f"idle MiB at {thousands},000"] = await gateway.idle_mib()
                figures[f"descriptors at {thousands},000"] = gateway.descriptors()
                figures[f"log MiB at {thousands},000"] = gateway.stored_bytes("*-wal") / MIB
        return figures | await _afterwards(gateway)


async def strangers(executable: Path) -> Figures:
    """A flood from strangers"""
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
        await flood(scaled(500))
        rate = sent / (time.perf_counter() - began)
        figures = {"per second": rate, "bytes stored": gateway.stored_bytes("*") - before}
        going_on = asyncio.create_task(flood(6000))
        figures |= await _afterwards(gateway)
        going_on.cancel()
        return figures


CASES = {
    case.__name__: case
    for case in (usual, chats, store, output, files, undo, large_undo, recall, background, soak, strangers)
}


async def grow(executable: Path, names: list[str]) -> None:
    rows: list[list[str | float]] = []
    for name in names:
        figures = await CASES[name](executable)
        afterwards = [figures.pop(column) for column in AFTERWARDS]
        during = "; ".join(f"{key}: {number(value)}" for key, value in figures.items())
        rows.append([CASES[name].__doc__ or name, during, *afterwards])
    table(["Load", "During it", *AFTERWARDS], rows)

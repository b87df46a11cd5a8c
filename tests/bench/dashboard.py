#!/usr/bin/env python3
"""Times the dashboard's requests on a small store and on a large one. See docs/dashboard.md."""

import argparse
import asyncio
import contextlib
import http.client
import json
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import AsyncIterator
from pathlib import Path

from gateway import PEOPLE, Gateway
from wire import Json

SMALL = 5000
ROUNDS = 60
REQUESTS = {
    "Overview": "overview",
    "Conversations": "conversations",
    "Search with matches": "conversations?search=release",
    "Search without a match": "conversations?search=absent",
    "Transcript": "conversations/1",
    "Approvals": "approvals",
    "Usage, 90 days": "usage?days=90",
    "Audit": "audit",
    "Audit, filter without a match": "audit?tool=absent",
    "Schedules": "jobs",
    "Background commands": "processes",
}

# Both stores cover 90 days and 20 people. A tenth of the messages are in one conversation, and each other has 100.
NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"
AT = ":now - (:messages - i) * 7776000000 / :messages"
CONVERSATION = "CASE WHEN i % 10 = 0 THEN 1 ELSE 2 + (i / 7) % (:messages / 100) END"
FILL = [
    f"""{NUMBERS.format(":messages / 100")} INSERT INTO conversations (channel, chat, thread, place, active_at)
        SELECT 'slack', 'C1', i, '"thread"', :now - i * 1000 FROM n""",
    f"""{NUMBERS.format(":messages")} INSERT INTO transcript (conversation, turn, at, speaker, text)
        SELECT {CONVERSATION}, i, {AT}, CASE WHEN i % 2 = 0 THEN 'person ' || (i % 40) END,
            'Message ' || i || ' asks whether the notes for the next release are ready, and what is missing.' FROM n""",
    f"""{NUMBERS.format(":messages")} INSERT INTO audit
            (at, sender, conversation, tool, arguments, verdict, rule, profile, outcome)
        SELECT {AT}, 'slack:U' || (i % 20), 'slack:C1', 'exec', '{{"command":"ls"}}', 'allow', '', 'none', 'exit 0' FROM n""",
    f"""{NUMBERS.format(":messages")} INSERT INTO model_requests
            (turn, day, sender, model, input_tokens, cached_tokens, output_tokens, cost)
        SELECT i, date(({AT}) / 1000, 'unixepoch'), 'slack:U' || (i % 20), 'main', 900, 0, 100, 0.01 FROM n""",
    """INSERT OR REPLACE INTO usage_shares (day, model, sender, tokens, cost)
        SELECT day, model, sender, sum(input_tokens + output_tokens), total(cost) FROM model_requests GROUP BY 1, 2, 3""",
]


class Session:
    """One signed-in connection. Its methods block."""

    def __init__(self, gateway: Gateway) -> None:
        words = [str(gateway.executable), "dashboard"]
        link = subprocess.run(words, env={"OPERATOR_HOME": str(gateway.home)}, capture_output=True, check=True).stdout
        self._connection = http.client.HTTPConnection("127.0.0.1", gateway.port)
        self._headers: dict[str, str] = {}
        token = json.loads(self._send("session", {"code": link.decode().strip().partition("=")[2]}))["token"]
        self._headers["Authorization"] = f"Bearer {token}"

    def seconds(self, path: str) -> float:
        began = time.perf_counter()
        self._send(path)
        return time.perf_counter() - began

    def search_until(self, done: threading.Event) -> float:
        """Searches for a word that is nowhere, as the page does. Gives the seconds until the end, or `done`."""
        began, path = time.perf_counter(), REQUESTS["Search without a match"]
        page = json.loads(self._send(path))
        while page["next"] and not done.is_set():
            page = json.loads(self._send(f"{path}&from={page['next']}"))
        return time.perf_counter() - began

    def _send(self, path: str, body: Json | None = None) -> bytes:
        method, content = ("POST", json.dumps(body)) if body else ("GET", None)
        self._connection.request(method, f"/api/dashboard/{path}", content, self._headers)
        response = self._connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"{path} failed, so its time means nothing: {response.read()!r}")
        return response.read()


@contextlib.asynccontextmanager
async def filled(executable: Path, messages: int) -> AsyncIterator[Gateway]:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        async with Gateway.running(executable, home):
            pass
        with contextlib.closing(sqlite3.connect(home / "state/operator.db")) as store, store:
            for statement in FILL:
                store.execute(statement, {"messages": messages, "now": int(time.time() * 1000)})
        async with Gateway.running(executable, home) as gateway:
            yield gateway


def compare(small: Session, large: Session) -> None:
    print("| Request | Small store, ms | Large store, ms | Ratio |\n| --- | --- | --- | --- |")
    for name, path in REQUESTS.items():
        # They take turns, so that other load on the machine falls on both alike.
        times = [(small.seconds(path), large.seconds(path)) for _ in range(ROUNDS)]
        few, many = (1000 * statistics.median(each) for each in zip(*times, strict=True))
        print(f"| {name} | {few:.1f} | {many:.1f} | {many / few:.2f} |")


async def reply_during_search(gateway: Gateway, session: Session) -> float:
    done = threading.Event()
    search = asyncio.create_task(asyncio.to_thread(session.search_until, done))
    await asyncio.sleep(0.02)
    seconds = await gateway.telegram.ask(PEOPLE[-2])
    done.set()
    await search
    return seconds


async def measure(executable: Path, messages: int) -> None:
    async with filled(executable, messages) as large, filled(executable, SMALL) as small:
        session = Session(large)
        await asyncio.to_thread(compare, Session(small), session)
        alone, during = [], []
        for _ in range(ROUNDS):
            await asyncio.sleep(0.02)
            alone.append(await large.telegram.ask(PEOPLE[-1]))
            during.append(await reply_during_search(large, session))
        calm, busy = (1000 * statistics.median(each) for each in (alone, during))
        print(f"\nReply, median: {calm:.1f} ms alone, {busy:.1f} ms during a search")
        seconds = await asyncio.to_thread(session.search_until, threading.Event())
        print(f"A search of all {messages} messages: {seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable", type=Path)
    parser.add_argument("--messages", type=int, default=1_000_000, help="in the large store")
    options = parser.parse_args()
    asyncio.run(measure(options.executable.resolve(), options.messages))


if __name__ == "__main__":
    main()

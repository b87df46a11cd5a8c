"""What the sandbox and undo cost in a git repository of 20,000 files."""

import asyncio
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from gateway import PEOPLE, Gateway, fill_workspace, scaled
from report import table

FILES = scaled(20_000)
SAMPLES = 9
NOTHING = "true | cat"
SEARCH = "grep -r --exclude-dir=.git absent . | cat"
COMMIT = "git init -q && git add . && git -c user.name=Bench -c user.email=bench -c gc.auto=0 commit -qm files"


def _outside_ms(workspace: Path, command: str) -> float:
    began = time.perf_counter()
    subprocess.run(["bash", "-c", command], cwd=workspace, env={"PATH": "/usr/bin:/bin"}, check=True)
    return 1000 * (time.perf_counter() - began)


async def _turn_ms(gateway: Gateway, command: str, rest: float) -> float:
    return 1000 * statistics.median(await gateway.reply_times(PEOPLE[0], command, SAMPLES, rest))


async def _turns_ms(executable: Path, home: Path, *, with_undo: bool) -> tuple[float, float, float]:
    """A command that does nothing, the same with no rest between turns, and the search."""
    settings = {} if with_undo else {"agents": {"defaults": {"undo_mb": 0}}}
    async with Gateway.running(executable, home, settings) as gateway:
        # The first turns measure the quota and save a copy of every file.
        await gateway.reply_times(PEOPLE[0], SEARCH, 2, 1)
        rested, hurried = await _turn_ms(gateway, NOTHING, 0.5), await _turn_ms(gateway, NOTHING, 0)
        await asyncio.sleep(0.5)
        return rested, hurried, await _turn_ms(gateway, SEARCH, 0.5)


async def compare_in_tree(executable: Path) -> None:
    with tempfile.TemporaryDirectory() as home:
        workspace = fill_workspace(Path(home), FILES)
        _outside_ms(workspace, COMMIT)
        plain, plain_hurried, _ = await _turns_ms(executable, Path(home), with_undo=False)
        rested, hurried, searched = await _turns_ms(executable, Path(home), with_undo=True)
        nothing, status, search = (
            statistics.median(_outside_ms(workspace, command) for _ in range(SAMPLES))
            for command in (NOTHING, "git status --short", SEARCH)
        )
    rows = [
        ("`grep -r` in the sandbox", searched - rested, "`grep -r` outside", search - nothing),
        ("What undo adds before the reply", rested - plain, "`git status`", status),
        ("What undo adds to turns that follow each other at once", hurried - plain_hurried, "`git status`", status),
    ]
    header = [f"{FILES:,} files, median of {SAMPLES}", "ms", "Compared with", "ms", "Ratio"]
    table(header, ([*row, row[1] / row[3]] for row in rows))

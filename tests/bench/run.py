#!/usr/bin/env python3
"""Measures operator beside a bare relay, on loopback, with the default settings. See docs/performance.md.

BENCH_SHRINK=20 divides the sizes by 20, which only shows that the benchmark runs.
"""

import argparse
import asyncio
import subprocess
from pathlib import Path

from gateway import MIB, PEOPLE, PIPELINE, PROJECT, Gateway, scaled
from replicas import compare_replicas
from report import Figures, percentile, table
from scale import CASES, grow
from tree import compare_in_tree


async def measure(executable: Path | None) -> Figures:
    async with Gateway.running(executable) as gateway:
        figures = {
            "Start to first poll, ms": 1000 * gateway.start_seconds,
            "Resident when idle, MiB": await gateway.idle_mib(),
        }
        for name, user, command in (("Reply", PEOPLE[-1], ""), ("Reply with one `exec`", PEOPLE[-2], PIPELINE)):
            times = await gateway.reply_times(user, command)
            figures[f"{name}, median, ms"] = 1000 * percentile(times, 50)
            figures[f"{name}, 99th percentile, ms"] = 1000 * percentile(times, 99)
    async with Gateway.running(executable) as gateway:
        await asyncio.sleep(1)
        cpu, chats = gateway.cpu_seconds(), scaled(200)
        figures[f"{chats} chats at once, ms"] = 1000 * await gateway.burst(PEOPLE[1 : 1 + chats], 0.2)
        figures["CPU per message in that burst, ms"] = 1000 * (gateway.cpu_seconds() - cpu) / chats
        figures["Resident at the peak, MiB"] = gateway.peak_mib()
    return figures


async def compare(executable: Path) -> None:
    relay, ours = await measure(None), await measure(executable)
    rows: list[list[str | float]] = [[name, value, relay[name], value / relay[name]] for name, value in ours.items()]
    rows.append(["Executable, MiB", executable.stat().st_size / MIB, "", ""])
    table(["", "operator", "Bare relay", "Ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--executable", type=Path, help="measure this one; else the release build is made")
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--scale", nargs="*", choices=CASES, help="show how cost grows: these cases, or all")
    part.add_argument("--tree", action="store_true", help="measure the sandbox and undo on 20,000 files")
    part.add_argument("--replicas", action="store_true", help="measure one to three gateways on PostgreSQL")
    options = parser.parse_args()
    if not options.executable:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=PROJECT, check=True)
    executable = (options.executable or PROJECT / "target/release/operator").resolve()
    if options.scale is not None:
        asyncio.run(grow(executable, options.scale or list(CASES)))
    elif options.tree:
        asyncio.run(compare_in_tree(executable))
    elif options.replicas:
        asyncio.run(compare_replicas(executable))
    else:
        asyncio.run(compare(executable))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measures operator beside a bare relay, on loopback, with the default settings. See docs/performance.md."""

import argparse
import asyncio
import subprocess
from pathlib import Path

from gateway import MIB, PEOPLE, PROJECT, Gateway
from scale import CASES, Figures


async def measure(executable: Path | None) -> Figures:
    async with Gateway.running(executable) as gateway:
        figures = {
            "Start to first poll, ms": 1000 * gateway.start_seconds,
            "Resident when idle, MiB": await gateway.idle_mib(),
            "Reply, median, ms": 1000 * await gateway.median_reply(PEOPLE[-1]),
            "Reply with one `exec`, median, ms": 1000 * await gateway.median_reply(PEOPLE[-2], "echo hi"),
        }
    async with Gateway.running(executable) as gateway:
        await asyncio.sleep(1)
        cpu = gateway.cpu_seconds()
        figures["200 chats at once, ms"] = 1000 * await gateway.burst(PEOPLE[1:201], 0.2)
        figures["CPU per message in that burst, ms"] = 1000 * (gateway.cpu_seconds() - cpu) / 200
        figures["Resident at the peak, MiB"] = gateway.peak_mib()
    return figures


def number(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


async def compare(executable: Path) -> None:
    relay, ours = await measure(None), await measure(executable)
    print("| | operator | bare relay |\n| --- | --- | --- |")
    for name, value in ours.items():
        print(f"| {name} | {number(value)} | {number(relay[name])} |")
    print(f"| Executable, MiB | {number(executable.stat().st_size / MIB)} | |")


async def grow(executable: Path, names: list[str]) -> None:
    for name in names:
        figures = await CASES[name](executable)
        print(f"{CASES[name].__doc__}: " + "; ".join(f"{key} {number(value)}" for key, value in figures.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--executable", type=Path, help="measure this one; else the release build is made")
    parser.add_argument("--scale", nargs="*", choices=CASES, help="show how cost grows: these cases, or all")
    options = parser.parse_args()
    if not options.executable:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=PROJECT, check=True)
    executable = (options.executable or PROJECT / "target/release/operator").resolve()
    asyncio.run(compare(executable) if options.scale is None else grow(executable, options.scale or list(CASES)))


if __name__ == "__main__":
    main()

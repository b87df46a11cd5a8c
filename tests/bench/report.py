"""Figures as Markdown, ready for the docs."""

import math
from collections.abc import Iterable, Mapping, Sequence

Figures = dict[str, float]


def number(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 100 else f"{value:,.0f}"


def percentile(values: Iterable[float], percent: int) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]


def table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cell if isinstance(cell, str) else number(cell) for cell in row) + " |")
    print(flush=True)


def side_by_side(columns: Mapping[str, Figures]) -> None:
    """A row for each figure. A column that lacks it has an empty cell."""
    names = dict.fromkeys(name for figures in columns.values() for name in figures)
    table(["", *columns], ([name, *(figures.get(name, "") for figures in columns.values())] for name in names))

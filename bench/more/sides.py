"""Runs benchmarks in several ways, in turns, and keeps and prints their medians."""

from __future__ import annotations

import math
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field

RESULT = re.compile(r"(\S+/\S+) +(?:(-?[\d.]+) +\S+ +\d+|((?:FAILED|skipped).*))")
LARGEST_COUNTED = 10  # one huge ratio must not carry a mean


@dataclass
class Side:
    """One way to run the benchmark, and what it has measured."""

    name: str
    commands: list[list[str]]
    libdirs: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    libraries: set[str] = field(default_factory=set)
    failed: bool = False
    times: dict[str, list[float]] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)

    @property
    def library(self) -> str:
        """The libucp that the runs found in their own memory."""
        return ", ".join(sorted(self.libraries))

    def median(self, row: str) -> float | None:
        """The row's median over the runs, unless one of them failed or skipped it."""
        if row in self.remarks or row not in self.times:
            return None
        return statistics.median(self.times[row])

    def run(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        """Runs a command on this side's library."""
        folders = filter(None, [self.libdirs, os.environ.get("LD_LIBRARY_PATH")])
        environment = {**os.environ, **self.settings, "LD_LIBRARY_PATH": ":".join(folders)}
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )

    def measure(self, command: list[str]) -> None:
        """Adds one run's results, and passes on whatever the library logged."""
        finished = self.run(command)
        self.failed |= finished.returncode != 0
        for line in finished.stdout.splitlines():
            result = RESULT.fullmatch(line)
            if line.startswith("# library "):
                self.libraries.add(line.removeprefix("# library "))
            elif result and result[3]:
                self.remarks[result[1]] = result[3]
            elif result:
                self.times.setdefault(result[1], []).append(float(result[2]))
            elif not line.startswith("#") or "FAILED" in line:
                print(f"{self.name}: {line}", file=sys.stderr)


def take_turns(sides: list[Side], repeat: int) -> None:
    """Interleaves the sides' runs. The first two are Skiff and UCX."""
    for _ in range(repeat):
        for side in sides:
            for command in side.commands:
                side.measure(command)
        if sides[0].libraries & sides[1].libraries:
            sys.exit(f"compare: both sides loaded {sides[0].library}; see --skiff and --ucx")
    for side in sides:
        if side.failed:
            print(f"A run of {side.name} FAILED: its payloads may not have been checked.")


def best(sides: Iterable[Side], row: str) -> float | None:
    """The least of the sides' medians."""
    return min(filter(None, (side.median(row) for side in sides)), default=None)


def ratio(sides: list[Side], row: str) -> float | None:
    """The best of the other sides over the first. More is better for the first."""
    own, other = sides[0].median(row), best(sides[1:], row)
    return other / own if own and other and min(own, other) > 0 else None


def figure(value: float | None) -> str:
    """Three significant digits, with no exponent."""
    if not value:
        return "-" if value is None else "0"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def print_table(head: list[str], lines: list[list[str]]) -> None:
    """Prints aligned columns that are also a Markdown table. The first and last are text."""
    widths = [max(len(line[i]) for line in [head, *lines]) for i in range(len(head) - 1)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:]), "-------"]
    for line in [head, rule, *lines]:
        numbers = (cell.rjust(width) for cell, width in zip(line[1:], widths[1:]))
        print("|", " | ".join([line[0].ljust(widths[0]), *numbers, line[-1]]), "|")


def print_mean(what: str, sides: list[Side], rows: list[str]) -> None:
    """Prints the geometric mean of the rows' ratios to the best other side."""
    ratios = [min(value, LARGEST_COUNTED) for row in rows if (value := ratio(sides, row))]
    if ratios:
        print(
            f"\nGeometric mean to the best, over {len(ratios)} of {len(rows)} {what}, none counted"
            f" above {LARGEST_COUNTED}x: {statistics.geometric_mean(ratios):.2f}x"
        )

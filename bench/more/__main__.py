"""Runs one benchmark binary on Skiff and on an installed UCX, in turns, and prints the ratios.

A ratio is UCX's median time over Skiff's: first with UCX at its defaults, then at the better of
its defaults and the row's tuning. A row is met when the first reaches the target and the second
reaches 1. A target that ends in "b" applies to the second. Figures are microseconds, unless the
row's name gives another unit; less is always better.

From the build folder:
  compare 'host/*' --curves FOLDER            the host table, and curves with a floor as SVG
  compare --bench bench/more/skiff_scale      costs with many peers and long queues
  compare --bench bench/more/skiff_variants   datatypes, thread modes, waiting, two-way streams
  compare --mpi                               Open MPI, MPICH and mpi4py, also on their own shared
                                              memory (an MPICH built with none uses UCX for it)
  compare --fabric 'tcp;ofi_rxm'              that libfabric provider, beside fi_pingpong
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import sys
from pathlib import Path

from . import clients, curves, fabric
from .sides import Side, figure, print_mean, print_table, ratio, take_turns


def judge(row: str, target: str, sides: list[Side]) -> list[str]:
    """One line of the table."""
    cells = [row, *(figure(side.median(row)) for side in sides)]
    remark = next((f"{s.name} {s.remarks[row]}" for s in sides if row in s.remarks), "")
    to_default, to_best = ratio(sides[:2], row), ratio(sides, row)
    if not to_default or not to_best:
        return [*cells, "-", "-", target, remark or "no ratio"]
    wanted = 1.0 if target == "-" else float(target.rstrip("b"))
    met = to_best >= 1 and (to_best if target.endswith("b") else to_default) >= wanted
    verdict = ("met" if met else "MISSED") + (f" ({remark})" if remark else "")
    return [*cells, figure(to_default), figure(to_best), target, verdict]


def compare_rows(sides: list[Side], command: list[str], repeat: int) -> bool:
    """Prints the table. Returns whether every row ran on Skiff."""
    listing = sides[0].run([*command, "--list"])
    listed = [line.split() for line in listing.stdout.splitlines()]
    if listing.returncode != 0 or not listed:
        sys.exit("compare: no rows to run")
    targets = {words[0]: words[1] for words in listed}
    sides = sides if any(len(words) > 2 for words in listed) else sides[:2]
    for side, flags in zip(sides, ([], [], ["--tuned"])):
        side.commands = [command + flags]
    take_turns(sides, repeat)

    print(f"Skiff: {sides[0].library}\nUCX:   {sides[1].library}\n")
    head = ["Row", *(side.name for side in sides), "Ratio", "To best", "Target", "Verdict"]
    print_table(head, [judge(row, target, sides) for row, target in targets.items()])
    aimed = [row for row, target in targets.items() if target != "-"]
    for memory in ("host", "cuda"):
        print_mean(f"{memory} rows with a target", sides, [r for r in aimed if r[:4] == memory])
    print_mean("rows", sides, list(targets))
    return not sides[0].failed


def configured_ucx(bench: Path) -> str:
    """The UCX that configure found for comparisons, or an empty string."""
    makefile = bench.with_name("Makefile")
    text = makefile.read_text() if makefile.is_file() else ""
    found = re.search(r"^REFERENCE_UCX = (.*)$", text, re.MULTILINE)
    return found.group(1).strip() if found else ""


def find_libdir(prefix: str) -> str:
    """The folder under an installation that holds libucp."""
    for pattern in ("libucp.so.0", "lib*/libucp.so.0", "lib/*/libucp.so.0"):
        for library in sorted(Path(prefix).glob(pattern)):
            return str(library.parent.resolve())
    sys.exit(f"compare: there is no libucp.so.0 under {prefix}")


def parse_arguments() -> argparse.Namespace:
    """Reads and checks the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="as for skiff_bench, such as 'cuda*' (all)")
    add("--bench", type=Path, default="bench/skiff_bench", help="the binary (%(default)s)")
    add("--ucx", metavar="PREFIX", help="the installed UCX (the one that configure found)")
    add("--skiff", metavar="LIBDIRS", default="", help="Skiff's folders (the binary's run path)")
    add("-r", "--repeat", type=int, default=3, help="runs of each side (%(default)s)")
    add("--no-tuned", action="store_true", help="leave out the tuned UCX")
    add("--curves", type=Path, metavar="FOLDER", help="also draw curves over all sizes there")
    add("--mpi", action="store_true", help="run the MPI benchmark instead, with each MPI found")
    add("--mpicc", action="append", metavar="PATH", help="the same, with this MPI")
    add("--fabric", metavar="PROVIDER", help="compare with fi_pingpong instead, over loopback")
    ranks = max(2, min(8, len(os.sched_getaffinity(0))))
    add("--ranks", type=int, default=ranks, help="in MPI collectives (%(default)s)")
    for flags in (["-s", "--size"], ["-t", "--time"], ["--cpus"], ["--gpus"], ["--timeout"]):
        add(*flags, help="as for skiff_bench")
    arguments = parser.parse_intermixed_args()
    if not arguments.bench.is_file() or not os.access(arguments.bench, os.X_OK):
        parser.error(
            f"{arguments.bench} is not a program: run from the build folder, or use --bench"
        )
    arguments.ucx = arguments.ucx or configured_ucx(arguments.bench)
    if arguments.fabric and not shutil.which("fi_pingpong"):
        parser.error("--fabric needs fi_pingpong, from libfabric-bin or libfabric")
    if not arguments.ucx and not arguments.fabric:
        parser.error("configure found no UCX 1.22 to compare with: name one with --ucx")
    if arguments.repeat < 1:
        parser.error("--repeat must be 1 or more")
    if arguments.mpi or arguments.mpicc:
        wrappers = arguments.mpicc or clients.installed_wrappers()
        arguments.mpicc = list(map(shutil.which, wrappers))
        if not wrappers or None in arguments.mpicc:
            parser.error(f"found no {' or '.join(wrappers) or 'mpicc'}: name one with --mpicc")
        arguments.time = arguments.time or "0.02"
    if arguments.curves and not arguments.bench.with_name("more").joinpath("skiff_floor").exists():
        parser.error("--curves needs skiff_bench, with more/skiff_floor beside it")
    has_sizes = arguments.curves or arguments.fabric
    if has_sizes and not re.fullmatch(r"(\d+[KM]?(,|$))*", arguments.size or ""):
        parser.error("--size takes a list such as 8,4K,1M")
    return arguments


def main() -> int:
    """Returns 1 if a row failed on Skiff. A missed target is no failure: timings vary."""
    arguments = parse_arguments()
    bench = arguments.bench.resolve()

    def flags(*names: str) -> list[str]:
        return [f"--{name}={value}" for name in names if (value := getattr(arguments, name))]

    command = [str(bench), *flags("time", "cpus", "timeout")]
    asked = re.findall(r"(\d+)([KM]?)", arguments.size or "")
    sizes = sorted({int(n) << {"": 0, "K": 10, "M": 20}[unit] for n, unit in asked})
    if arguments.fabric:
        skiff = Side("Skiff", [], arguments.skiff)
        met = fabric.compare_fabric(skiff, command, arguments.fabric, sizes, arguments.repeat)
        return int(not met)

    libdir = find_libdir(arguments.ucx)
    options = [*arguments.rows, *flags("size", "time", "cpus", "gpus", "timeout")]
    if arguments.mpicc:
        preloads = [clients.libraries_of(bench, folders) for folders in (arguments.skiff, libdir)]
        passed = [
            clients.compare_mpi(mpicc, preloads, options, arguments.ranks, arguments.repeat)
            for mpicc in arguments.mpicc
        ]
        return int(not all(passed))

    sides = [Side("Skiff", [], arguments.skiff), Side("UCX", [], libdir)]
    sides += [] if arguments.no_tuned else [Side("UCX tuned", [], libdir)]
    passed = [compare_rows(sides, [str(bench), *options], arguments.repeat)]
    if arguments.curves:
        passed.append(
            curves.compare_curves(
                sides, command, sizes or curves.SIZES, arguments.repeat, arguments.curves
            )
        )
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())

"""Times a ping-pong on Skiff's fabric transport beside libfabric's own fi_pingpong."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import time

from .sides import Side, figure, print_table, ratio

SIZES = [8, 4 << 10, 64 << 10, 1 << 20, 16 << 20]
BYTES_PER_RUN = 1 << 30
MOST_ROUNDS = 20000


def fi_pingpong(provider: str, size: int) -> float:
    """Microseconds one way, over loopback, on the CPUs that skiff_bench would take."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    rounds = min(MOST_ROUNDS, max(10, BYTES_PER_RUN // max(size, 1)))
    common = ["fi_pingpong", "-p", provider, "-d", "lo", "-e", "rdm", f"-S{size}", f"-I{rounds}"]
    cpus = sorted(os.sched_getaffinity(0))
    serve, call = (["taskset", "-c", str(cpu), *common] for cpu in (cpus[0], cpus[:2][-1]))
    with subprocess.Popen([*serve, "-B", port], stdout=subprocess.DEVNULL) as server:
        while server.poll() is None:
            time.sleep(0.3)
            client = subprocess.run(
                [*call, "-P", port, "127.0.0.1"], capture_output=True, text=True, check=False
            )
            if client.returncode == 0:
                return float(client.stdout.splitlines()[1].split()[6])
    sys.exit(f"compare: fi_pingpong failed on provider {provider}")


def compare_fabric(
    skiff: Side, bench: list[str], provider: str, sizes: list[int], repeat: int
) -> bool:
    """Prints the table. Returns whether every row ran on Skiff."""
    skiff.settings = {"UCX_TLS": "fabric", "UCX_NET_DEVICES": "lo", "FI_PROVIDER": provider}
    sides = [skiff, Side("fi_pingpong", [])]
    rows = {f"host/pingpong/{size}": size for size in sizes or SIZES}
    for _ in range(repeat):
        for row, size in rows.items():
            skiff.measure([*bench, row])
            sides[1].times.setdefault(row, []).append(fi_pingpong(provider, size))
    lines = []
    for row in rows:
        found = ratio(sides, row)
        verdict = "no ratio" if not found else "met" if found >= 1 / 1.15 else "MISSED"
        lines.append([row, *(figure(side.median(row)) for side in sides), figure(found), verdict])
    print_table(["Row", "Skiff", "fi_pingpong", "Ratio", "Within 15%"], lines)
    return not skiff.failed

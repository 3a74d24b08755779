#!/usr/bin/env python3
"""Runs the Python examples on Skiff and on UCX, and prints their times side by side."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
MPIRUN = (
    "mpirun -n 2 --oversubscribe --bind-to none --mca pml ucx --mca osc ucx --mca btl self "
    "--mca pml_ucx_tls any --mca pml_ucx_devices any"
)
TUNED = {"UCX_CUDA_IPC_ENABLE_GET_ZCOPY": "on"}


def measure(command: list[str], folders: list[Path], settings: dict[str, str]) -> dict[str, float]:
    """Runs an example on the libraries in `folders`, and returns its milliseconds by label."""
    path = ":".join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))
    environment = {**os.environ, **settings, "LD_LIBRARY_PATH": path}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    print(done.stdout, flush=True)
    if done.returncode != 0:
        sys.exit(f"status {done.returncode} from: {' '.join(command)}")
    if f"library: {(folders[0] / 'libucp.so.0').resolve()}\n" not in done.stdout:
        sys.exit(f"the example did not use the libucp in {folders[0]}")
    return {label: float(ms) for label, ms in re.findall(r"(?m)^(.+): ([\d.]+) ms", done.stdout)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ucx", type=Path, help="the prefix of an installed UCX")
    parser.add_argument("--build", type=Path, default=Path(), help="Skiff's build folder (.)")
    parser.add_argument("--host", action="store_true", help="use host memory")
    parser.add_argument("--only", choices=["stencil", "kv_handover"], help="run one example")
    options = parser.parse_args()

    build = options.build.resolve()
    skiff = [build / "src" / name / ".libs" for name in ("ucp", "uct", "ucs", "ucm")]
    ucx = [options.ucx.resolve() / "lib"]
    for folder in skiff[0], ucx[0]:
        if not (folder / "libucp.so.0").exists():
            parser.error(f"there is no libucp.so.0 in {folder}")
    helper = build / "examples/.libs/post_gets.so"
    commands = {
        # With -m mpi4py, an exception in one rank ends them all.
        "stencil": [*MPIRUN.split(), sys.executable, "-m", "mpi4py", str(HERE / "stencil.py")],
        "kv_handover": [sys.executable, str(HERE / "kv_handover.py"), f"--helper={helper}"],
    }

    columns: list[dict[str, float]] = [{}, {}, {}]
    for name in [options.only] if options.only else commands:
        command = commands[name] + ["--host"] * options.host
        for column, (folders, settings) in zip(columns, [(skiff, {}), (ucx, {}), (ucx, TUNED)]):
            column.update(measure(command, folders, settings))

    print(f"{'milliseconds':36}{'Skiff':>10}{'UCX':>10}{'UCX tuned':>11}{'best UCX / Skiff':>18}")
    for label in columns[0]:
        ours, default, tuned = (column[label] for column in columns)
        print(f"{label:36}{ours:10.3f}{default:10.3f}{tuned:11.3f}", end="")
        print(f"{min(default, tuned) / ours:17.1f}x")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Diffuses several 3-D fields with mpi4py and CuPy, exchanging halo planes at each step.

The grid is periodic along z and cut into one slab for each rank. Its other faces are fixed.
"""

from __future__ import annotations

import argparse
import importlib
import statistics
import sys
import time
from typing import Any

import numpy  # type: ignore[import-not-found, unused-ignore]
from mpi4py import MPI  # type: ignore[import-not-found, unused-ignore]

from ucp import loaded_library

WARM_UP_STEPS = 4


def diffuse(xp: Any, old: Any, new: Any) -> None:
    """Gives each inner point the mean of its six neighbours. The axes are field, z, y and x."""
    inner = new[:, 1:-1, 1:-1, 1:-1]
    xp.add(old[:, :-2, 1:-1, 1:-1], old[:, 2:, 1:-1, 1:-1], out=inner)
    inner += old[:, 1:-1, :-2, 1:-1]
    inner += old[:, 1:-1, 2:, 1:-1]
    inner += old[:, 1:-1, 1:-1, :-2]
    inner += old[:, 1:-1, 1:-1, 2:]
    inner *= numpy.float32(1 / 6)


def synchronize(xp: Any) -> None:
    """MPI knows nothing of streams, so kernels must end before it sends their results."""
    if xp is not numpy:
        xp.cuda.Device().synchronize()


def two_grids(xp: Any, values: Any) -> list[Any]:
    """Steps alternate between two copies, which have a halo plane at each end of z."""
    padded = numpy.pad(values, ((0, 0), (1, 1), (0, 0), (0, 0)))
    return [xp.array(padded), xp.array(padded)]


def inner_planes(xp: Any, grid: Any) -> Any:
    return (grid if xp is numpy else grid.get())[:, 1:-1]


def halo_requests(comm: Any, grid: Any) -> list[Any]:
    """One message for each field and neighbour, straight from the grid and into it."""
    below, above = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    receives, sends = [], []
    for field in range(len(grid)):
        up, down = 2 * field, 2 * field + 1
        receives.append(comm.Recv_init(grid[field, 0], below, up))
        receives.append(comm.Recv_init(grid[field, -1], above, down))
        sends.append(comm.Send_init(grid[field, -2], above, up))
        sends.append(comm.Send_init(grid[field, 1], below, down))
    return receives + sends


def solve_together(xp: Any, comm: Any, values: Any, steps: int) -> tuple[Any, float, float]:
    """Returns this rank's slab, and the median seconds of a step and of its exchange."""
    grids = two_grids(xp, values)
    requests = [halo_requests(comm, grid) for grid in grids]
    whole, exchange = [], []
    synchronize(xp)
    comm.Barrier()
    for step in range(steps):
        start = time.perf_counter()
        MPI.Prequest.Startall(requests[step % 2])
        MPI.Request.Waitall(requests[step % 2])
        exchange.append(time.perf_counter() - start)
        diffuse(xp, grids[step % 2], grids[1 - step % 2])
        synchronize(xp)
        comm.Barrier()  # keeps a neighbour's computing out of the next exchange's time
        whole.append(time.perf_counter() - start)
    for request in requests[0] + requests[1]:
        request.Free()
    medians = [statistics.median(seconds[WARM_UP_STEPS:]) for seconds in (whole, exchange)]
    return inner_planes(xp, grids[steps % 2]), medians[0], medians[1]


def solve_alone(xp: Any, values: Any, steps: int) -> Any:
    old, new = two_grids(xp, values)
    for _ in range(steps):
        old[:, 0], old[:, -1] = old[:, -2], old[:, 1]
        diffuse(xp, old, new)
        old, new = new, old
    return inner_planes(xp, old)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", action="store_true", help="use NumPy and host memory")
    parser.add_argument("--fields", type=int, default=32, help="(%(default)s)")
    parser.add_argument("--width", type=int, default=64, help="points along x and y (%(default)s)")
    parser.add_argument("--depth", type=int, default=32, help="planes in each slab (%(default)s)")
    parser.add_argument("--steps", type=int, default=100, help="steps to time (%(default)s)")
    options = parser.parse_args()
    if min(options.fields, options.depth, options.steps) < 1 or options.width < 3:
        parser.error("--width must be at least 3, and the other numbers at least 1")

    comm = MPI.COMM_WORLD
    xp = importlib.import_module("numpy" if options.host else "cupy")
    if not options.host:
        xp.cuda.Device(comm.rank % xp.cuda.runtime.getDeviceCount()).use()
    shape = (options.fields, comm.size * options.depth, options.width, options.width)
    values = numpy.random.default_rng(1).random(shape, dtype=numpy.float32)
    slab = slice(comm.rank * options.depth, (comm.rank + 1) * options.depth)
    steps = WARM_UP_STEPS + options.steps

    result, whole, exchange = solve_together(xp, comm, values[:, slab], steps)
    matches = comm.allgather(numpy.array_equal(result, solve_alone(xp, values, steps)[:, slab]))
    exchange = max(comm.allgather(exchange))
    if comm.rank == 0:
        print(f"library: {loaded_library() or 'MPI did not load libucp'}")
        print(
            f"{comm.size} ranks on {xp.__name__}, each sending {2 * options.fields} planes "
            f"of {values[0, 0].nbytes / 1024:g} KiB a step"
        )
        print(f"stencil step: {whole * 1e3:.3f} ms")
        print(f"stencil exchange: {exchange * 1e3:.3f} ms")
        print(f"the result {'equals' if all(matches) else 'DIFFERS FROM'} that of one process")
    return 0 if all(matches) else 1


if __name__ == "__main__":
    sys.exit(main())

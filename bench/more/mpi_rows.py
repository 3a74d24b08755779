"""Times mpi.c's point-to-point rows from mpi4py. Its first argument is sampler.c as a library."""

import ctypes
import importlib
import sys
import time
from typing import Callable

WINDOW = 64
FOOTPRINT = 64 << 20
SIZES = b"8,256,4K,64K,1M,16M"
BATCH = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_uint64)


class Name(ctypes.Structure):
    """struct name of sampler.h."""

    _fields_ = [("text", ctypes.c_char * 96)]


sampler = ctypes.CDLL(sys.argv[1])
sampler.row_name.restype = Name
sampler.row_wanted.restype = sampler.next_size.restype = ctypes.c_bool
arguments = (ctypes.c_char_p * len(sys.argv))(*(word.encode() for word in sys.argv[1:]))
sampler.read_command_line(len(sys.argv) - 1, arguments, b"")
importlib.import_module("mpi4py").rc.threads = False
MPI = importlib.import_module("mpi4py.MPI")
world = MPI.COMM_WORLD
rank = world.rank
Buffers = list[ctypes.Array[ctypes.c_char]]


def ping_pong(outgoing: Buffers, incoming: Buffers) -> None:
    """One message each way."""
    if rank == 0:
        world.Send([outgoing[0], MPI.BYTE], 1)
    world.Recv([incoming[0], MPI.BYTE], 1 - rank)
    if rank == 1:
        world.Send([outgoing[0], MPI.BYTE], 0)


def stream(outgoing: Buffers, incoming: Buffers) -> None:
    """A window of messages one way, and an empty reply."""
    post, buffers = (world.Irecv, incoming) if rank else (world.Isend, outgoing)
    count = len(buffers)
    MPI.Request.Waitall([post([buffers[i % count], MPI.BYTE], 1 - rank) for i in range(WINDOW)])
    (world.Send if rank else world.Recv)([None, MPI.BYTE], 1 - rank)


def run_row(name: Name, step: Callable[[Buffers, Buffers], None], size: ctypes.c_size_t) -> None:
    """Rank 0 samples the row, and rank 1 follows it."""
    count = max(1, min(WINDOW, FOOTPRINT // (size.value or 1))) if step is stream else 1
    outgoing = [ctypes.create_string_buffer(size.value) for _ in range(count)]
    incoming = [ctypes.create_string_buffer(size.value) for _ in range(count)]
    for slot, buffer in enumerate(outgoing):
        sampler.payload_fill(buffer, size, rank * WINDOW + slot)

    def batch(rounds: int) -> float:
        rounds = world.bcast(rounds)
        world.Barrier()
        start = time.perf_counter()
        for _ in range(rounds):
            step(outgoing, incoming)
        return time.perf_counter() - start if rounds else -1

    if rank == 0:
        parts = ctypes.c_double(WINDOW if step is stream else 2)
        sampler.row_sample(name, BATCH(batch), parts, size)
    while batch(0) >= 0:
        pass
    for slot, buffer in enumerate(incoming if rank or step is ping_pong else []):
        sampler.payload_check(buffer, size, (1 - rank) * WINDOW + slot)


sampler.pin_to(rank)
if rank == 0:
    sampler.print_library()
for prefix, pattern in ((b"mpi4py/pingpong", ping_pong), (b"mpi4py/stream", stream)):
    place, length = ctypes.c_char_p(), ctypes.c_size_t()
    while sampler.next_size(SIZES, ctypes.byref(place), ctypes.byref(length)):
        row = sampler.row_name(prefix, length, b"")
        if sampler.row_wanted(row):
            run_row(row, pattern, length)

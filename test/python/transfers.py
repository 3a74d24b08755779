"""Moves bytes between any two of a test's buffers, by each operation, in two processes."""

import ctypes
import functools
import importlib
import itertools
import os
import random
import subprocess
import sys
from collections import namedtuple

import ucp

MIB = 1 << 20
CAPACITY = 2 * MIB
MARGIN = 256  # bytes on each side of a message that must not change
LINKS = {"shm": "all", "tcp": "tcp,cuda_copy"}
FEATURES = ucp.FEATURE_TAG | ucp.FEATURE_AM | ucp.FEATURE_STREAM | ucp.FEATURE_RMA
AM_ID, AM_FIELDS, AM_WHOLE_AND_KEPT = 7, 7, 3
STREAM_WAIT_ALL = ctypes.byref(ucp.RequestParam(ucp.OP_FIELD_FLAGS, 1))
AmHandler = ctypes.CFUNCTYPE(ucp.STATUS, *[ctypes.c_void_p] * 6)

# write(offset, data) and read(offset, length) use the allocator's own library, and wait for it.
Buffer = namedtuple("Buffer", "name address size write read")


def skip(reason):
    print(f"SKIP: {reason}")
    sys.exit(77)


def skip_gpu(reason):
    if os.environ.get("SKIFF_TEST_REQUIRE_GPU") == "1":
        sys.exit(f"FAIL: SKIFF_TEST_REQUIRE_GPU is set, but {reason}")
    skip(reason)


def require(package):
    try:
        return importlib.import_module(package)
    except ImportError as error:
        skip(f"cannot import {package} ({' '.join(str(error).split())[:200]})")


class End:
    """Rank 0 holds the source of each message, and rank 1 its destination."""

    def __init__(self, peer, sends):
        self.peer, self.lib, self.sends = peer, peer.lib, sends
        self.arrivals = []
        self.handler = AmHandler(self.keep_descriptor)
        callback = ctypes.cast(self.handler, ctypes.c_void_p).value
        params = ucp.leading_fields(AM_FIELDS, AM_ID | AM_WHOLE_AND_KEPT << 32, callback)
        peer.check(self.lib.ucp_worker_set_am_recv_handler(peer.worker, params))

    def keep_descriptor(self, _arg, _header, _header_length, data, _length, _param):
        self.arrivals.append(data)
        return ucp.IN_PROGRESS

    def tag(self, address, length, *_):
        if self.sends:
            return self.lib.ucp_tag_send_nbx(self.peer.ep, address, length, 1, ucp.PLAIN)
        return self.lib.ucp_tag_recv_nbx(self.peer.worker, address, length, 1, 1, ucp.PLAIN)

    def active_message(self, address, length, *_):
        if self.sends:
            return self.lib.ucp_am_send_nbx(self.peer.ep, AM_ID, 0, 0, address, length, ucp.PLAIN)
        self.peer.progress_until(lambda: self.arrivals)
        data = self.arrivals.pop()
        return self.lib.ucp_am_recv_data_nbx(self.peer.worker, data, address, length, ucp.PLAIN)

    def stream(self, address, length, *_):
        if self.sends:
            return self.lib.ucp_stream_send_nbx(self.peer.ep, address, length, ucp.PLAIN)
        received = ctypes.byref(ctypes.c_size_t())
        return self.lib.ucp_stream_recv_nbx(
            self.peer.ep, address, length, received, STREAM_WAIT_ALL
        )

    def put(self, address, length, remote, rkey):
        if not self.sends:
            return 0
        self.peer.wait(self.lib.ucp_put_nbx(self.peer.ep, address, length, remote, rkey, ucp.PLAIN))
        return self.lib.ucp_ep_flush_nbx(self.peer.ep, ucp.PLAIN)

    def get(self, address, length, remote, rkey):
        if self.sends:
            return 0
        return self.lib.ucp_get_nbx(self.peer.ep, address, length, remote, rkey, ucp.PLAIN)

    def works(self, operation, buffer, rkey, length, seed):
        """Moves a message of fresh bytes, and tells whether this end holds the right ones."""
        message = noise()[seed % MIB : seed % MIB + length]
        margin = bytes([seed % 251]) * MARGIN
        offset = (buffer.size - length) // 2 - MARGIN + seed % (7 if self.sends else 5)
        buffer.write(offset, margin + (message if self.sends else bytes(length)) + margin)
        address = buffer.address + offset + MARGIN
        remote = self.peer.swap(address)
        self.peer.wait(operation(address, length, remote, rkey))
        self.peer.swap()
        return buffer.read(offset, length + 2 * MARGIN) == margin + message + margin


@functools.cache
def noise():
    return random.Random(1).randbytes(48 * MIB)


def try_link(end, link, buffers):
    """Returns the number of wrong messages. The longest of each pair fills the smaller buffer."""
    peer, wrong = end.peer, 0
    seeds = itertools.count(1, 4099)
    for source, target in itertools.product(buffers, repeat=2):
        buffer = source if end.sends else target
        memh = peer.map(buffer.address, buffer.size)
        rkey = peer.swap_keys(memh)
        lengths = 1, 40_001, min(source.size, target.size) - 4 * MARGIN
        operations = end.tag, end.active_message, end.stream, end.put, end.get
        if not end.sends:
            print(f"{link}: {source.name} to {target.name}, {lengths} bytes", flush=True)
        for operation, length in itertools.product(operations, lengths):
            if not end.works(operation, buffer, rkey, length, next(seeds)):
                side = "source" if end.sends else "destination"
                print(f"FAIL: wrong {side} after {operation.__name__} of {length} bytes")
                wrong += 1
        peer.unmap(memh, rkey)
    return wrong


def run_end(library, allocate, rank, pipe):
    buffers = allocate()
    wrong = 0
    for link, transports in LINKS.items():
        os.environ["UCX_TLS"] = transports
        peer = ucp.Peer(library, pipe, FEATURES)
        end = End(peer, rank == 0)
        peer.swap()  # both handlers are set
        wrong += try_link(end, link, buffers)
        peer.close()
    sys.exit(1 if wrong else 0)


def main(allocate):
    """`allocate` runs in each of the two processes, and returns its buffers or skips."""
    folders = os.environ["SKIFF_TEST_LIBDIRS"].split(":")
    library = next(filter(os.path.exists, (f"{folder}/libucp.so.0" for folder in folders)))
    print(f"library: {library}", flush=True)
    symbols = subprocess.check_output(["nm", "-D", library], text=True)
    if any(f" __{letter}san_init" in symbols for letter in "amt"):
        skip("Python cannot load a library that was built with a sanitizer")
    sys.exit(ucp.run_pair(functools.partial(run_end, library, allocate)))

#!/usr/bin/env python3
"""Reads scattered blocks of another process's PyTorch tensor, as LLM servers hand over a cache."""

from __future__ import annotations

import argparse
import ctypes
import functools
import random
import statistics
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

import ucp

BLOCK_BYTES = 32 * 1024


def synchronize(tensor: Any) -> None:
    if tensor.is_cuda:
        torch.cuda.synchronize()


def new_cache(options: argparse.Namespace) -> Any:
    """One row for each block, and twice as many as will move. No two words are equal."""
    words = 2 * options.blocks * BLOCK_BYTES // 4
    cache = torch.arange(words, dtype=torch.int32, device="cpu" if options.host else "cuda")
    synchronize(cache)
    return cache.view(2 * options.blocks, -1)


def read_blocks(
    options: argparse.Namespace, peer: ucp.Peer, cache: Any, base: int, memh: Any, rkey: Any
) -> None:
    """Times the hand-over into `cache`, which starts equal to the owner's, and checks it."""
    shuffle = random.Random(1)
    theirs, ours = (shuffle.sample(range(len(cache)), options.blocks) for _ in range(2))
    expected = torch.full_like(cache, -1)
    expected[ours] = cache[theirs]

    local = [cache.data_ptr() + block * BLOCK_BYTES for block in ours]
    remote = [base + block * BLOCK_BYTES for block in theirs]
    lists = [(ctypes.c_uint64 * options.blocks)(*addresses) for addresses in (local, remote)]
    param = ctypes.byref(ucp.RequestParam(op_attr_mask=ucp.OP_FIELD_MEMH, memh=memh))
    peer.lib.post_gets.restype = ucp.STATUS

    def post_from_c() -> None:
        count, length = ctypes.c_size_t(options.blocks), ctypes.c_size_t(BLOCK_BYTES)
        peer.check(peer.lib.post_gets(peer.ep, count, *lists, length, rkey, param))

    def post_from_python() -> None:
        for to, source in zip(local, remote):
            request = peer.lib.ucp_get_nbx(peer.ep, to, BLOCK_BYTES, source, rkey, param)
            if request > 0:
                peer.lib.ucp_request_free(request)
            else:
                peer.check(request)

    print(f"library: {ucp.loaded_library()}")
    print(f"{options.blocks} blocks of {BLOCK_BYTES // 1024} KiB in {cache.device.type} memory")
    for name, post in ("C", post_from_c), ("Python", post_from_python):
        seconds = []
        for _ in range(1 + options.rounds):
            cache.fill_(-1)
            synchronize(cache)
            start = time.perf_counter()
            post()
            peer.flush()
            seconds.append(time.perf_counter() - start)
            if not torch.equal(cache, expected):
                sys.exit("the blocks that arrived differ from the owner's")
        median = statistics.median(seconds[1:])  # the first round connects and maps
        rate = options.blocks * BLOCK_BYTES / median / 1e9
        print(f"hand-over, gets posted from {name}: {median * 1e3:.3f} ms ({rate:.1f} GB/s)")
    print("every round matches the owner's blocks")


def run(options: argparse.Namespace, rank: int, pipe: Connection) -> None:
    if not options.host and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU; --host uses host memory")
    cache = new_cache(options)
    peer = ucp.Peer(options.helper, pipe, ucp.FEATURE_RMA)
    memh = peer.map(cache.data_ptr(), len(cache) * BLOCK_BYTES)
    rkey = peer.swap_keys(memh)
    base = peer.swap(cache.data_ptr())
    if rank == 1:
        read_blocks(options, peer, cache, base, memh, rkey)
    peer.unmap(memh, rkey)
    peer.close()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", action="store_true", help="use host memory")
    parser.add_argument("--blocks", type=int, default=4096, help="blocks to read (%(default)s)")
    parser.add_argument("--rounds", type=int, default=9, help="rounds to time (%(default)s)")
    parser.add_argument(
        "--helper", default="examples/.libs/post_gets.so", help="built by make (%(default)s)"
    )
    options = parser.parse_args()
    if not 1 <= options.blocks <= 65536 or options.rounds < 1:
        parser.error("--blocks must be from 1 to 65536, and --rounds at least 1")
    try:
        open(options.helper, "rb").close()
    except OSError as error:
        parser.error(f"{error}: run make, and run this in the build folder or give --helper")
    return ucp.run_pair(functools.partial(run, options))


if __name__ == "__main__":
    sys.exit(main())

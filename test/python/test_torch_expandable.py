#!/usr/bin/env python3
"""Tensors in PyTorch's expandable segments arrive intact, also across the chunks of a segment."""

import os

from tensors import new_tensor, torch_with_gpu
from transfers import MIB, main


def allocate():
    torch = torch_with_gpu()
    # Chunks are 2 MiB for tensors up to 1 MiB, and 20 MiB for larger ones.
    buffers = [
        new_tensor(torch, "tensor within a chunk", 100_000, device="cuda"),
        new_tensor(torch, "tensor across chunks", 40 * MIB + 5000, device="cuda"),
    ]
    segments = torch.cuda.memory_snapshot()
    assert segments and all(segment["is_expandable"] for segment in segments), segments
    return buffers


os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
main(allocate)

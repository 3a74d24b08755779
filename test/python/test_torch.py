#!/usr/bin/env python3
"""Tensors from PyTorch's default allocators arrive intact. Small ones share an allocation."""

import os

from tensors import new_tensor, torch_with_gpu
from transfers import CAPACITY, main


def allocate():
    torch = torch_with_gpu()
    return [
        new_tensor(torch, "small tensor", 100_000, device="cuda"),
        new_tensor(torch, "large tensor", CAPACITY, device="cuda"),
        new_tensor(torch, "pinned tensor", CAPACITY, pin_memory=True),
    ]


os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:False"
main(allocate)

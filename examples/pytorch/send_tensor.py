#!/usr/bin/env python3
"""Builds a PyTorch CUDA extension on Skiff with ninja, and sends tensors between two processes."""
# mypy: disable-error-code="import-not-found"

import argparse
import os
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch.multiprocessing
import torch.utils.cpp_extension

HERE = Path(__file__).resolve().parent
SHAPES = [(2,), (100, 37), (4096, 4096)]


def build(prefix: Path, folder: Path) -> Path:
    """PyTorch writes a build.ninja with -fPIC, gencode flags and depfiles, and runs it."""
    library = next(prefix.glob("lib*/libucp.so"), None)
    if library is None:
        sys.exit(f"{prefix} has no lib/libucp.so: name the prefix of an installed Skiff")
    if not torch.cuda.is_available():
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "8.0+PTX")
    folder.mkdir(parents=True, exist_ok=True)
    torch.utils.cpp_extension.load(
        name="channel",
        sources=[str(HERE / "channel.cpp"), str(HERE / "checksum.cu")],
        extra_include_paths=[str(prefix / "include")],
        extra_cflags=["-DUSE_CUDA"],
        extra_ldflags=[f"-L{library.parent}", f"-Wl,-rpath,{library.parent}", "-lucp", "-lucs"],
        build_directory=str(folder),
        is_python_module=False,
        verbose=True,
    )
    tracked = subprocess.check_output(["ninja", "-C", folder, "-t", "deps"], text=True)
    print(f"ninja rebuilds {tracked.count('checksum.h')} objects when checksum.h changes")
    return folder / "channel.so"


def swap(pipe: Connection, mine: Any) -> Any:
    """The other process may be waiting for this one's worker, so that keeps turning."""
    pipe.send(mine)
    while not pipe.poll(0.001):
        torch.ops.channel.progress()
    return pipe.recv()


def verify(received: torch.Tensor, original: torch.Tensor) -> None:
    if received.is_cuda:
        total = torch.zeros(1, dtype=torch.int64, device=received.device)
        torch.ops.channel.checksum(received, total)
        if total.item() != original.view(torch.uint8).sum().item():
            raise RuntimeError("the kernel's checksum differs from the original's")
    if not torch.equal(received.cpu(), original):
        raise RuntimeError("the received tensor differs from the original")
    print(f"A {list(received.shape)} tensor arrived intact on {received.device}", flush=True)


def run_rank(rank: int, extension: str, device: str, pipes: tuple[Connection, Connection]) -> None:
    torch.ops.load_library(extension)
    channel = torch.ops.channel
    torch.zeros(1, device=device)  # UCX wants the CUDA context to exist before the worker

    room = torch.empty(65536, dtype=torch.uint8)
    address = room[: channel.open(room)].tolist()
    channel.connect(torch.tensor(swap(pipes[rank], address), dtype=torch.uint8))

    # With one seed, the receiver can make the originals too.
    torch.manual_seed(1)
    for shape in SHAPES:
        original = torch.rand(shape)
        if rank == 0:
            channel.send(original.to(device))
        else:
            received = torch.zeros(shape, device=device)
            channel.receive(received)
            verify(received, original)
    swap(pipes[rank], "done")
    channel.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where Skiff is installed")
    parser.add_argument("--build", type=Path, default=Path("build/pytorch"), help="ninja's folder")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; --device cpu sends tensors from host memory")

    extension = build(options.prefix.resolve(), options.build.resolve())
    os.environ.setdefault("UCX_NET_DEVICES", "lo")  # both processes are on this host
    pipes = torch.multiprocessing.Pipe()
    torch.multiprocessing.spawn(run_rank, (str(extension), options.device, pipes), nprocs=2)


if __name__ == "__main__":
    main()

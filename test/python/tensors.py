"""PyTorch tensors as buffers for transfers.py."""

from transfers import Buffer, require, skip_gpu


def torch_with_gpu():
    torch = require("torch")
    if not torch.cuda.is_available():
        skip_gpu("PyTorch finds no GPU")
    return torch


def new_tensor(torch, name, size, **options):
    tensor = torch.empty(size, dtype=torch.uint8, **options)

    def write(offset, data):
        source = torch.frombuffer(bytearray(data), dtype=torch.uint8)
        tensor[offset : offset + len(data)].copy_(source)  # blocks until the copy has ended

    def read(offset, length):
        data = bytearray(length)
        torch.frombuffer(data, dtype=torch.uint8).copy_(tensor[offset : offset + length])
        return data

    return Buffer(name, tensor.data_ptr(), size, write, read)

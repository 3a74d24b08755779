#!/usr/bin/env python3
"""Arrays from each of CuPy's allocators arrive intact."""

from transfers import CAPACITY, Buffer, main, require, skip_gpu


def new_array(cupy, name, allocator):
    numpy = require("numpy")
    array = cupy.ndarray((CAPACITY,), cupy.uint8, allocator(CAPACITY))

    def write(offset, data):
        array[offset : offset + len(data)].set(numpy.frombuffer(data, numpy.uint8))
        cupy.cuda.Device().synchronize()

    def read(offset, length):
        return array[offset : offset + length].get().tobytes()

    cupy.cuda.Device().synchronize()  # an asynchronous allocation belongs to its stream until now
    return Buffer(name, array.data.ptr, CAPACITY, write, read)


def allocate():
    cupy = require("cupy")
    try:
        cupy.cuda.Device(0).use()
        cupy.cuda.Device().synchronize()
    except RuntimeError as error:
        skip_gpu(f"CuPy finds no GPU ({error})")
    return [
        new_array(cupy, "default pool", cupy.get_default_memory_pool().malloc),
        new_array(cupy, "asynchronous pool", cupy.cuda.malloc_async),
        new_array(cupy, "managed array", cupy.cuda.malloc_managed),
    ]


main(allocate)

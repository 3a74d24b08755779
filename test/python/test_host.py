#!/usr/bin/env python3
"""Host buffers arrive intact. Without a GPU, this is what exercises the binding."""

import ctypes

from transfers import CAPACITY, Buffer, main


def allocate():
    array = ctypes.create_string_buffer(CAPACITY)

    def write(offset, data):
        array[offset : offset + len(data)] = data

    def read(offset, length):
        return array[offset : offset + length]

    return [Buffer("host", ctypes.addressof(array), CAPACITY, write, read)]


main(allocate)

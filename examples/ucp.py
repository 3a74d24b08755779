"""A small ctypes binding of libucp: a worker in each of two processes, joined by an endpoint."""

from __future__ import annotations

import ctypes
import multiprocessing
import multiprocessing.connection
import os
import time
from ctypes import byref, c_char_p, c_int8, c_size_t, c_uint, c_uint32, c_uint64, c_void_p
from multiprocessing.connection import Connection
from typing import Any, Callable

API_VERSION = (1, 22)
FEATURE_TAG, FEATURE_RMA, FEATURE_STREAM, FEATURE_AM = 1, 2, 32, 64
OP_FIELD_FLAGS, OP_FIELD_MEMH = 1 << 4, 1 << 8
IN_PROGRESS = 1
PATIENCE = float(os.environ.get("SKIFF_TEST_PATIENCE", "60"))  # seconds

# Each function's result and arguments. A request is signed here, because errors are negative.
STATUS, REQUEST, POINTER = c_int8, ctypes.c_ssize_t, c_void_p
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "ucs_status_string": (c_char_p, STATUS),
    "ucp_init_version": (STATUS, c_uint, c_uint, POINTER, POINTER, POINTER),
    "ucp_cleanup": (None, POINTER),
    "ucp_worker_create": (STATUS, POINTER, POINTER, POINTER),
    "ucp_worker_destroy": (None, POINTER),
    "ucp_worker_get_address": (STATUS, POINTER, POINTER, POINTER),
    "ucp_worker_release_address": (None, POINTER, POINTER),
    "ucp_worker_progress": (c_uint, POINTER),
    "ucp_worker_set_am_recv_handler": (STATUS, POINTER, POINTER),
    "ucp_ep_create": (STATUS, POINTER, POINTER, POINTER),
    "ucp_ep_flush_nbx": (REQUEST, POINTER, POINTER),
    "ucp_ep_close_nbx": (REQUEST, POINTER, POINTER),
    "ucp_request_check_status": (STATUS, POINTER),
    "ucp_request_free": (None, POINTER),
    "ucp_mem_map": (STATUS, POINTER, POINTER, POINTER),
    "ucp_mem_unmap": (STATUS, POINTER, POINTER),
    "ucp_rkey_pack": (STATUS, POINTER, POINTER, POINTER, POINTER),
    "ucp_rkey_buffer_release": (None, POINTER),
    "ucp_ep_rkey_unpack": (STATUS, POINTER, POINTER, POINTER),
    "ucp_rkey_destroy": (None, POINTER),
    "ucp_tag_send_nbx": (REQUEST, POINTER, POINTER, c_size_t, c_uint64, POINTER),
    "ucp_tag_recv_nbx": (REQUEST, POINTER, POINTER, c_size_t, c_uint64, c_uint64, POINTER),
    "ucp_am_send_nbx": (REQUEST, POINTER, c_uint, POINTER, c_size_t, POINTER, c_size_t, POINTER),
    "ucp_am_recv_data_nbx": (REQUEST, POINTER, POINTER, POINTER, c_size_t, POINTER),
    "ucp_stream_send_nbx": (REQUEST, POINTER, POINTER, c_size_t, POINTER),
    "ucp_stream_recv_nbx": (REQUEST, POINTER, POINTER, c_size_t, POINTER, POINTER),
    "ucp_put_nbx": (REQUEST, POINTER, POINTER, c_size_t, c_uint64, POINTER, POINTER),
    "ucp_get_nbx": (REQUEST, POINTER, POINTER, c_size_t, c_uint64, POINTER, POINTER),
}


class RequestParam(ctypes.Structure):
    """ucp_request_param_t."""

    _fields_ = [
        ("op_attr_mask", c_uint32),
        ("flags", c_uint32),
        ("unused_before", c_uint64 * 7),
        ("memh", c_void_p),
        ("unused_after", c_uint64 * 3),
    ]


PLAIN = byref(RequestParam())


def leading_fields(*words: int) -> ctypes.Array[c_uint64]:
    """A parameter structure whose mask names only its first fields, each of them 64 bits wide."""
    return (c_uint64 * 64)(*words)


def loaded_library() -> str:
    """The libucp file in this process."""
    with open("/proc/self/maps") as maps:
        return next((line.split(None, 5)[5].strip() for line in maps if "/libucp.so" in line), "")


class Peer:
    """One end. Both ends must create it, share, wait at barriers and close it in the same order."""

    def __init__(self, library: str, pipe: Connection, features: int) -> None:
        """`library` is libucp, or a shared object that links to it."""
        self.lib, self.pipe = ctypes.CDLL(library), pipe
        for name, (result, *arguments) in PROTOTYPES.items():
            function = getattr(self.lib, name)
            function.restype, function.argtypes = result, arguments

        self.context = self.create("ucp_init_version", *API_VERSION, leading_fields(1, features), 0)
        self.worker = self.create("ucp_worker_create", self.context, leading_fields(0))
        address, length = c_void_p(), c_size_t()
        self.check(self.lib.ucp_worker_get_address(self.worker, byref(address), byref(length)))
        theirs = ctypes.create_string_buffer(self.swap(ctypes.string_at(address, length.value)))
        self.lib.ucp_worker_release_address(self.worker, address)
        params = leading_fields(1, ctypes.addressof(theirs))
        self.ep = self.create("ucp_ep_create", self.worker, params)

    def check(self, status: int) -> None:
        if status < 0:
            raise RuntimeError(self.lib.ucs_status_string(status).decode())

    def create(self, function: str, *arguments: Any) -> c_void_p:
        """Calls a function whose last argument receives a handle."""
        handle = c_void_p()
        self.check(getattr(self.lib, function)(*arguments, byref(handle)))
        return handle

    def progress_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if not self.lib.ucp_worker_progress(self.worker):
                os.sched_yield()
            if time.monotonic() > deadline:
                raise TimeoutError(f"still waiting after {PATIENCE:g} s")

    def wait(self, request: int) -> None:
        """Takes what an _nbx call returned, waits for it and frees it."""
        status = request
        if request > 0:
            self.progress_until(lambda: self.lib.ucp_request_check_status(request) != IN_PROGRESS)
            status = self.lib.ucp_request_check_status(request)
            self.lib.ucp_request_free(request)
        self.check(status)

    def flush(self) -> None:
        self.wait(self.lib.ucp_ep_flush_nbx(self.ep, PLAIN))

    def swap(self, value: object = None) -> Any:
        """Exchanges a small value over the pipe, which also makes a barrier."""
        self.pipe.send(value)
        self.progress_until(self.pipe.poll)
        return self.pipe.recv()

    def map(self, address: int, length: int) -> c_void_p:
        return self.create("ucp_mem_map", self.context, leading_fields(3, address, length))

    def swap_keys(self, memh: c_void_p) -> c_void_p:
        """Gives the other end a key to this mapping, and returns a key to theirs."""
        packed, length = c_void_p(), c_size_t()
        self.check(self.lib.ucp_rkey_pack(self.context, memh, byref(packed), byref(length)))
        theirs = self.swap(ctypes.string_at(packed, length.value))
        self.lib.ucp_rkey_buffer_release(packed)
        return self.create("ucp_ep_rkey_unpack", self.ep, theirs)

    def unmap(self, memh: c_void_p, rkey: c_void_p) -> None:
        """Undoes map and swap_keys, once both ends have finished with them."""
        self.lib.ucp_rkey_destroy(rkey)
        self.swap()
        self.check(self.lib.ucp_mem_unmap(self.context, memh))

    def close(self) -> None:
        self.flush()
        self.swap()
        self.wait(self.lib.ucp_ep_close_nbx(self.ep, PLAIN))
        self.swap()
        self.lib.ucp_worker_destroy(self.worker)
        self.lib.ucp_cleanup(self.context)


def run_pair(body: Callable[[int, Connection], None]) -> int:
    """Runs body(rank, pipe) in two processes, and returns the first exit status that is not 0.

    They are forked, so call this before anything starts CUDA.
    """
    forking = multiprocessing.get_context("fork")
    running = [forking.Process(target=body, args=end) for end in enumerate(forking.Pipe())]
    for process in running:
        process.start()
    status = 0
    while running and status == 0:
        ended = multiprocessing.connection.wait([process.sentinel for process in running])
        process = next(process for process in running if process.sentinel in ended)
        process.join()
        running.remove(process)
        status = process.exitcode or 0
    for process in running:
        process.kill()
    return status

/*
 * The simulated driver keeps CUDA's rules. The same checks run on a GPU, which shows that they are
 * CUDA's. Only the simulation can promise that work is late, or be given more devices.
 */
#include "gpu.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define SIZE ((size_t)2 << 20)

static char host[SIZE];

static CUdeviceptr allocate_filled(uint64_t seed)
{
    CUdeviceptr address;

    CUDA_CALL(cuMemAlloc, &address, SIZE);
    test_fill(host, SIZE, seed);
    CUDA_CALL(cuMemcpyHtoD, address, host, SIZE);
    CUDA_CALL(cuCtxSynchronize);
    return address;
}

static void expect_contents(CUdeviceptr address, uint64_t seed)
{
    memset(host, 0, SIZE);
    CUDA_CALL(cuMemcpyDtoH, host, address, SIZE);
    CHECK(test_matches(host, SIZE, seed));
}

static uint64_t attribute(CUpointer_attribute which, CUdeviceptr address)
{
    uint64_t value = 0;
    void *values[] = {&value};

    CUDA_CALL(cuPointerGetAttributes, 1, &which, values, address);
    return value;
}

static void *allocate_without_context(void *arg)
{
    CHECK_EQ(CUDA_ERROR_INVALID_CONTEXT, CUDA_TRY(cuMemAlloc, arg, SIZE));
    return NULL;
}

static void contexts_belong_to_threads(void)
{
    CUdeviceptr address;
    pthread_t thread;

    CHECK_EQ(0, pthread_create(&thread, NULL, allocate_without_context, &address));
    CHECK_EQ(0, pthread_join(thread, NULL));
}

static void device_memory_is_described_and_out_of_reach(void)
{
    CUdeviceptr address = allocate_filled(1);
    uint64_t id = attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, address);
    int ends[2];

    CHECK_EQ(CU_MEMORYTYPE_DEVICE, attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address + 5));
    CHECK_EQ(address, attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address + 5));
    CHECK_EQ(SIZE, attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, address + 5));
    CHECK_EQ(0, attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)host));
    CHECK_EQ(CUDA_ERROR_INVALID_VALUE, CUDA_TRY(cuMemcpyDtoH, host, address + 1, SIZE));
    CHECK_EQ(0, pipe(ends));
    CHECK(write(ends[1], (void *)address, 1) < 0 && errno == EFAULT);
    expect_contents(address, 1);

    CUDA_CALL(cuMemFree, address);
    CUdeviceptr again = allocate_filled(2);
    CHECK(again == address || !test_on_simulated_driver());
    CHECK(attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, again) != id);
}

static void only_plain_allocations_are_exported(void)
{
    CUipcMemHandle handle;
    CUdeviceptr address;

    CUDA_CALL(cuMemAllocAsync, &address, SIZE, NULL);
    CUDA_CALL(cuStreamSynchronize, NULL);
    CHECK(CUDA_TRY(cuIpcGetMemHandle, &handle, address) != CUDA_SUCCESS);
    CUDA_CALL(cuMemAllocManaged, &address, SIZE, CU_MEM_ATTACH_GLOBAL);
    CHECK(CUDA_TRY(cuIpcGetMemHandle, &handle, address) != CUDA_SUCCESS);
    CUDA_CALL(cuIpcGetMemHandle, &handle, allocate_filled(3));
    CHECK(CUDA_TRY(cuIpcOpenMemHandle, &address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) !=
          CUDA_SUCCESS);
}

static void work_follows_events(void)
{
    CUdeviceptr first = allocate_filled(4);
    CUdeviceptr second = allocate_filled(5);
    CUstream streams[2];
    CUevent event;
    char *pinned;

    CUDA_CALL(cuMemAllocHost, (void **)&pinned, SIZE);
    test_fill(pinned, SIZE, 6);
    CUDA_CALL(cuStreamCreate, &streams[0], CU_STREAM_NON_BLOCKING);
    CUDA_CALL(cuStreamCreate, &streams[1], CU_STREAM_NON_BLOCKING);
    CUDA_CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    CUDA_CALL(cuMemcpyAsync, second, first, SIZE, streams[0]);
    CUDA_CALL(cuEventRecord, event, streams[0]);
    CUDA_CALL(cuStreamWaitEvent, streams[1], event, 0);
    CUDA_CALL(cuMemcpyAsync, (CUdeviceptr)pinned, second, SIZE, streams[1]);
    if (test_on_simulated_driver()) {
        CHECK_EQ(CUDA_ERROR_NOT_READY, CUDA_TRY(cuStreamQuery, streams[1]));
        CHECK(test_matches(pinned, SIZE, 6));
    }
    WAIT_UNTIL(CUDA_TRY(cuStreamQuery, streams[1]) == CUDA_SUCCESS, 0);
    CHECK(test_matches(pinned, SIZE, 4));
}

static void memory_runs_out(void)
{
    CUdeviceptr address;
    size_t total;

    CUDA_CALL(cuDeviceTotalMem, &total, 0);
    CHECK(total == 64 << 20 || !test_on_simulated_driver());
    CHECK_EQ(CUDA_ERROR_OUT_OF_MEMORY, CUDA_TRY(cuMemAlloc, &address, total + SIZE));
}

/* The exporter stays until the importer has answered. */
static void handles_cross_processes(int rank, int channel, CUresult expected)
{
    CUipcMemHandle handle;
    CUdeviceptr address;

    if (rank == 0) {
        CUDA_CALL(cuIpcGetMemHandle, &handle, allocate_filled(7));
        CHECK_EQ(sizeof(handle), write(channel, &handle, sizeof(handle)));
        CHECK_EQ(1, read(channel, host, 1));
        return;
    }
    CHECK_EQ(sizeof(handle), read(channel, &handle, sizeof(handle)));
    CHECK_EQ(expected,
             CUDA_TRY(cuIpcOpenMemHandle, &address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    if (expected == CUDA_SUCCESS) {
        expect_contents(address, 7);
        CUDA_CALL(cuIpcCloseMemHandle, address);
    }
    CHECK_EQ(1, write(channel, "", 1));
}

static void on_one_device(int rank, void *channels)
{
    test_gpu_start();
    handles_cross_processes(rank, ((int *)channels)[rank], CUDA_SUCCESS);
    if (rank != 0)
        return;
    contexts_belong_to_threads();
    device_memory_is_described_and_out_of_reach();
    only_plain_allocations_are_exported();
    work_follows_events();
    memory_runs_out();
}

static void on_devices_without_peer_access(int rank, void *channels)
{
    setenv("SKIFF_SIM_DEVICES", "2", 1);
    setenv("SKIFF_SIM_PEER_ACCESS", "0", 1);
    setenv("CUDA_VISIBLE_DEVICES", rank == 0 ? "0" : "1", 1);
    test_gpu_start();
    handles_cross_processes(rank, ((int *)channels)[rank], CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
}

int main(void)
{
    int channels[2];

    setenv("SKIFF_SIM_MEMORY", "64M", 1);
    CHECK_EQ(0, socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channels));
    int verdict = test_run_processes(2, on_one_device, channels);
    if (verdict == TEST_PASSED && test_on_simulated_driver())
        verdict = test_run_processes(2, on_devices_without_peer_access, channels);
    return verdict;
}

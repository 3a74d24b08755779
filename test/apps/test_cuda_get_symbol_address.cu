/*
 * A __device__ variable is announced once, is mapped as managed memory (which tells a library not
 * to export it), and can be sent and received.
 */
extern "C" {
#include "buffer.h"
#include "gpu.h"
#include "peer.h"
}

#include <ucm/api/ucm.h>

#define SIZE 65536

__device__ char variable[SIZE];

static char host[SIZE];
static int event_count;
static ucm_event_t last_event;

static void record_event(ucm_event_type_t, ucm_event_t *event, void *)
{
    event_count++;
    last_event = *event;
}

static void *get_announced_address()
{
    void *address;

    CHECK_OK(ucm_set_event_handler(UCM_EVENT_MEM_TYPE_ALLOC, 0, record_event, nullptr));
    CHECK_EQ(cudaSuccess, cudaGetSymbolAddress(&address, variable));
    ucm_unset_event_handler(UCM_EVENT_MEM_TYPE_ALLOC, record_event, nullptr);

    CHECK_EQ(1, event_count);
    CHECK_EQ(address, last_event.mem_type.address);
    CHECK(last_event.mem_type.size >= SIZE);
    CHECK_EQ(UCS_MEMORY_TYPE_CUDA_MANAGED, last_event.mem_type.mem_type);
#if HAVE_UCM_MEM_FLAGS
    CHECK_EQ(UCS_SYS_DEVICE_ID_UNKNOWN, last_event.mem_type.sys_dev);
    CHECK_EQ(0, last_event.mem_type.mem_flags);
#endif
    return address;
}

/* For the log: what a library has to go on where there are no hooks. */
static void print_attributes(void *address)
{
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_CONTEXT,
                                   CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
    unsigned long values[3] = {};
    void *answers[] = {&values[0], &values[1], &values[2]};

    CUDA_CALL(cuPointerGetAttributes, 3, names, answers, (CUdeviceptr)address);
    printf("the driver says: managed %lu, context %#lx, exportable %lu\n", values[0], values[1],
           values[2]);
}

static ucs_memory_type_t type_when_mapped(ucp_context_h context, void *address)
{
    ucp_mem_map_params_t params = {};
    ucp_mem_attr_t attr = {};
    ucp_mem_h mapping;

    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    params.address = address;
    params.length = SIZE;
    attr.field_mask = UCP_MEM_ATTR_FIELD_MEM_TYPE;
    CHECK_OK(ucp_mem_map(context, &params, &mapping));
    CHECK_OK(ucp_mem_query(mapping, &attr));
    CHECK_OK(ucp_mem_unmap(context, mapping));
    return attr.mem_type;
}

static void transfer(const test_peer_t *peer, void *to, const void *from)
{
    void *receive = ucp_tag_recv_nbx(peer->worker, to, SIZE, 1, UINT64_MAX, &test_plain);

    WAIT_OK(peer->worker, ucp_tag_send_nbx(peer->ep, from, SIZE, 1, &test_plain));
    WAIT_OK(peer->worker, receive);
}

static void send_and_receive(const test_peer_t *peer, void *address)
{
    test_trying("sending the variable");
    test_fill(host, SIZE, 1);
    test_gpu_write(address, host, SIZE);
    test_fill(host, SIZE, 2);
    transfer(peer, host, address);
    CHECK(test_matches(host, SIZE, 1));

    test_trying("receiving into the variable");
    test_fill(host, SIZE, 3);
    transfer(peer, address, host);
    test_fill(host, SIZE, 4);
    test_gpu_read(host, address, SIZE);
    CHECK(test_matches(host, SIZE, 3));
}

static void run(test_peer_t *peer)
{
    void *allocated;

    test_gpu_require();
    cudaError_t error = cudaMalloc(&allocated, SIZE);
    if (error == cudaErrorInsufficientDriver)
        test_skip_gpu("the CUDA driver is older than the runtime");
    CHECK_EQ(cudaSuccess, error);
    peer->context = test_context_new(UCP_FEATURE_TAG | UCP_FEATURE_RMA, nullptr);
    peer->worker = test_worker_new(peer->context, UCS_THREAD_MODE_SINGLE);
    test_peer_connect(peer);
    CHECK_EQ(UCS_MEMORY_TYPE_CUDA, type_when_mapped(peer->context, allocated));

    void *address = get_announced_address();
    print_attributes(address);
    CHECK_EQ(UCS_MEMORY_TYPE_CUDA_MANAGED, type_when_mapped(peer->context, address));
    test_trying("mapping the variable again");
    CHECK_EQ(UCS_MEMORY_TYPE_CUDA_MANAGED, type_when_mapped(peer->context, address));
    send_and_receive(peer, address);
    test_peer_close(peer);
}

int main()
{
    test_confirm_library("libucp");
    test_peer_t peer = {};

    peer.sends = peer.receives = true;
    peer.channel = -1;
    run(&peer);
    return TEST_PASSED;
}

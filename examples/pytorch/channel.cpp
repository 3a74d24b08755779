/*
 * torch.ops.channel: sends tensors to one other process with UCP. It keeps to PyTorch's stable
 * interface (2.10 and later), which compiles in seconds.
 */
#include "checksum.h"

#include <sched.h>
#include <stdexcept>
#include <string>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>
#include <ucp/api/ucp.h>

using torch::stable::Tensor;

namespace
{

const ucp_request_param_t defaults = {};
ucp_context_h context;
ucp_worker_h worker;
ucp_ep_h endpoint;

void require(bool condition, const char *complaint)
{
    if (!condition)
        throw std::runtime_error(complaint);
}

void check(ucs_status_t status)
{
    require(status == UCS_OK, ucs_status_string(status));
}

void check(cudaError_t error)
{
    require(error == cudaSuccess, cudaGetErrorString(error));
}

void wait_for(ucs_status_ptr_t request)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            if (ucp_worker_progress(worker) == 0)
                sched_yield();
        }
        ucp_request_free(request);
    }
    check(status);
}

size_t size_of(const Tensor &tensor)
{
    require(tensor.is_contiguous(), "the tensor must be contiguous");
    return tensor.numel() * tensor.element_size();
}

cudaStream_t stream_of(const Tensor &tensor)
{
    void *stream = nullptr;

    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(tensor.get_device_index(), &stream));
    return static_cast<cudaStream_t>(stream);
}

/* UCP knows nothing of streams, so the kernels that are queued on a buffer must end first. */
void *settled_data(const Tensor &tensor)
{
    require(endpoint != nullptr, "the channel is not connected");
    if (tensor.is_cuda())
        check(cudaStreamSynchronize(stream_of(tensor)));
    return tensor.data_ptr();
}

/* Writes this worker's address into a CPU tensor, and returns its length. */
int64_t channel_open(Tensor room)
{
    ucp_params_t features = {};
    ucp_worker_params_t one_thread = {};
    ucp_address_t *address;
    size_t size;

    require(worker == nullptr, "the channel is open already");
    features.field_mask = UCP_PARAM_FIELD_FEATURES;
    features.features = UCP_FEATURE_TAG;
    check(ucp_init(&features, nullptr, &context));
    check(ucp_worker_create(context, &one_thread, &worker));
    check(ucp_worker_get_address(worker, &address, &size));
    std::string bytes(reinterpret_cast<char *>(address), size);
    ucp_worker_release_address(worker, address);
    require(room.is_cpu() && size <= size_of(room), "the address needs a larger CPU tensor");
    return bytes.copy(static_cast<char *>(room.data_ptr()), size);
}

void channel_connect(Tensor address)
{
    ucp_ep_params_t target = {};

    require(worker != nullptr && address.is_cpu(), "open the channel, then give it a CPU tensor");
    target.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    target.address = static_cast<ucp_address_t *>(address.data_ptr());
    check(ucp_ep_create(worker, &target, &endpoint));
}

void channel_send(Tensor tensor)
{
    wait_for(ucp_tag_send_nbx(endpoint, settled_data(tensor), size_of(tensor), 0, &defaults));
}

void channel_receive(Tensor tensor)
{
    wait_for(ucp_tag_recv_nbx(worker, settled_data(tensor), size_of(tensor), 0, 0, &defaults));
}

/* One turn of the worker, for a process that is waiting for something else. */
void channel_progress()
{
    require(worker != nullptr, "the channel is not open");
    ucp_worker_progress(worker);
}

/* Destroying the worker closes its endpoint. */
void channel_close()
{
    require(worker != nullptr, "the channel is not open");
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    worker = nullptr;
    endpoint = nullptr;
}

void channel_checksum(Tensor tensor, Tensor sum)
{
    require(tensor.is_cuda() && sum.is_cuda() && size_of(sum) == sizeof(int64_t),
            "checksum takes a GPU tensor, and one int64 on the GPU");
    check(add_bytes(static_cast<const uint8_t *>(tensor.data_ptr()), size_of(tensor),
                    static_cast<unsigned long long *>(sum.data_ptr()), stream_of(tensor)));
}

} // namespace

STABLE_TORCH_LIBRARY(channel, library)
{
    library.def("open(Tensor(a!) room) -> int");
    library.def("connect(Tensor address) -> ()");
    library.def("send(Tensor tensor) -> ()");
    library.def("receive(Tensor(a!) tensor) -> ()");
    library.def("progress() -> ()");
    library.def("close() -> ()");
    library.def("checksum(Tensor tensor, Tensor(a!) sum) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(channel, CompositeExplicitAutograd, library)
{
    library.impl("open", TORCH_BOX(&channel_open));
    library.impl("connect", TORCH_BOX(&channel_connect));
    library.impl("send", TORCH_BOX(&channel_send));
    library.impl("receive", TORCH_BOX(&channel_receive));
    library.impl("progress", TORCH_BOX(&channel_progress));
    library.impl("close", TORCH_BOX(&channel_close));
    library.impl("checksum", TORCH_BOX(&channel_checksum));
}

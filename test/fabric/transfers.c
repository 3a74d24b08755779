/* The strict libfabric's sends, receives, remote copies and completions. */
#include "strict.h"

#include <string.h>
#include <unistd.h>

#define SCRIBBLE ((void *)0x5c1bb1e)

enum {
    REFUSES_EVERY = 7
};

static struct fi_ops real_fid, strict_fid;
static struct fi_ops_msg real_messages, strict_messages;
static struct fi_ops_rma real_copies, strict_copies;
static struct fi_ops_cq real_queue, strict_queue;

/* A provider may be short of resources at any time. */
static bool refuses(void)
{
    static atomic_uint calls;

    return ++calls % REFUSES_EVERY == 0;
}

static bool is_cut(void)
{
    const char *path = getenv("SKIFF_STRICT_CUT");

    return path != NULL && access(path, F_OK) == 0;
}

/* Under FI_CONTEXT2 the context is the provider's, until the completion. */
static ssize_t take_context(ssize_t error, struct fi_context2 *context,
                            struct strict_region *region)
{
    if (error != 0)
        return error;
    for (size_t i = 0; i < sizeof(context->internal) / sizeof(void *); i++)
        context->internal[i] = SCRIBBLE;
    context->internal[0] = region;
    if (region != NULL)
        region->users++;
    return 0;
}

static void return_context(struct fi_context2 *context)
{
    struct strict_region *region = context->internal[0];

    for (size_t i = 1; i < sizeof(context->internal) / sizeof(void *); i++)
        DEMAND(context->internal[i] == SCRIBBLE, "a context is left alone until its completion");
    memset(context, 0, sizeof(*context));
    if (region != NULL)
        region->users--;
}

static ssize_t receive(struct fid_ep *endpoint, void *buffer, size_t length, void *descriptor,
                       fi_addr_t from, void *context)
{
    buffer = strict_use(descriptor, buffer, length, FI_RECV);
    return take_context(real_messages.recv(endpoint, buffer, length, NULL, from, context), context,
                        descriptor);
}

static ssize_t send_message(struct fid_ep *endpoint, const void *buffer, size_t length,
                            void *descriptor, fi_addr_t to, void *context)
{
    buffer = strict_use(descriptor, buffer, length, FI_SEND);
    DEMAND(length <= STRICT_MAX_MESSAGE, "a message fits in max_msg_size");
    if (refuses())
        return -FI_EAGAIN;
    return take_context(
        real_messages.send(endpoint, buffer, is_cut() ? 0 : length, NULL, to, context), context,
        descriptor);
}

static ssize_t inject(struct fid_ep *endpoint, const void *buffer, size_t length, fi_addr_t to)
{
    DEMAND(length <= personality->inject_size, "an injected message fits in inject_size");
    return refuses()  ? -FI_EAGAIN
           : is_cut() ? 0
                      : real_messages.inject(endpoint, buffer, length, to);
}

static ssize_t copy(struct fid_ep *endpoint, const struct fi_msg_rma *wanted, uint64_t flags,
                    uint64_t access)
{
    void *descriptor = wanted->desc != NULL ? *wanted->desc : NULL;
    struct fi_rma_iov remote = *wanted->rma_iov;
    struct iovec local = *wanted->msg_iov;
    struct fi_msg_rma plain = *wanted;

    DEMAND(wanted->iov_count == 1 && wanted->rma_iov_count == 1 && local.iov_len == remote.len &&
               remote.len <= STRICT_MAX_MESSAGE,
           "a copy has one range, which fits in max_msg_size");
    DEMAND(remote.key != FI_KEY_NOTAVAIL, "a key is read once its registration is enabled");
    local.iov_base = strict_use(descriptor, local.iov_base, local.iov_len, access);
    if (personality->mr_mode & FI_MR_VIRT_ADDR)
        remote.addr -= remote.key >> STRICT_KEY_SHIFT;
    plain.msg_iov = &local;
    plain.rma_iov = &remote;
    plain.desc = NULL;
    if (refuses())
        return -FI_EAGAIN;
    return take_context(
        (access == FI_READ ? real_copies.readmsg : real_copies.writemsg)(endpoint, &plain, flags),
        wanted->context, descriptor);
}

static ssize_t read_remote(struct fid_ep *endpoint, const struct fi_msg_rma *wanted, uint64_t flags)
{
    return copy(endpoint, wanted, flags, FI_READ);
}

static ssize_t write_remote(struct fid_ep *endpoint, const struct fi_msg_rma *wanted,
                            uint64_t flags)
{
    return copy(endpoint, wanted, flags, FI_WRITE);
}

static int close_endpoint(struct fid *endpoint)
{
    struct strict_domain *domain = endpoint->context;

    DEMAND(domain->bound_regions == 0, "bound registrations are closed before their endpoint");
    domain->has_endpoint = false;
    return real_fid.close(endpoint);
}

void strict_wrap_endpoint(struct fid_ep *endpoint)
{
    if (real_fid.size == 0) {
        strict_fid = real_fid = *endpoint->fid.ops;
        strict_fid.close = close_endpoint;
        real_messages = *endpoint->msg;
        strict_messages =
            (struct fi_ops_msg){.recv = receive, .send = send_message, .inject = inject};
        real_copies = *endpoint->rma;
        strict_copies = (struct fi_ops_rma){.readmsg = read_remote, .writemsg = write_remote};
    }
    ((struct strict_domain *)endpoint->fid.context)->has_endpoint = true;
    endpoint->fid.ops = &strict_fid;
    endpoint->msg = &strict_messages;
    endpoint->rma = &strict_copies;
}

static ssize_t read_completions(struct fid_cq *queue, void *buffer, size_t room)
{
    struct fi_cq_msg_entry *entries = buffer;
    const ssize_t count = real_queue.read(queue, buffer, room);

    for (ssize_t i = 0; i < count; i++)
        return_context(entries[i].op_context);
    if (personality->reorders && count > 1) {
        const struct fi_cq_msg_entry first = entries[0];

        entries[0] = entries[count - 1];
        entries[count - 1] = first;
    }
    return count;
}

static ssize_t read_error(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags)
{
    const ssize_t count = real_queue.readerr(queue, entry, flags);

    if (count == 1 && entry->op_context != NULL)
        return_context(entry->op_context);
    return count;
}

void strict_wrap_completions(struct fid_cq *queue)
{
    if (real_queue.size == 0) {
        strict_queue = real_queue = *queue->ops;
        strict_queue.read = read_completions;
        strict_queue.readerr = read_error;
    }
    queue->ops = &strict_queue;
}

/* Reading and writing what a peer has lent, by the provider's RMA. */
#include "parts.h"

#include <stdlib.h>

enum {
    /* Each step's end shows that the copy moves. Its round trip costs little at this size. */
    STEP_BYTES = 64 << 20,
    COPIES_AT_ONCE = 64,
};

struct fabric_copy {
    struct fabric_operation operation;
    struct skiff_remote_copy *order;
    size_t done;
};

static struct fabric_copy *copy_of(struct fabric_operation *operation)
{
    return ucs_container_of(operation, struct fabric_copy, operation);
}

static size_t step_length(const struct fabric_copy *copy)
{
    const size_t most =
        ucs_min(copy->operation.channel->fabric->info->ep_attr->max_msg_size, (size_t)STEP_BYTES);

    return ucs_min(copy->order->local.length - copy->done, most);
}

static ssize_t post_step(struct fabric_copy *copy)
{
    const struct fabric_channel *channel = copy->operation.channel;
    const struct skiff_remote_copy *order = copy->order;
    const struct iovec local = {order->local.address + copy->done, step_length(copy)};
    const struct fi_rma_iov remote = {order->address + copy->done, local.iov_len, order->key};
    void *descriptor = fabric_descriptor(copy->operation.registration);
    const struct fi_msg_rma step = {.msg_iov = &local,
                                    .desc = &descriptor,
                                    .iov_count = 1,
                                    .addr = channel->peer->address,
                                    .rma_iov = &remote,
                                    .rma_iov_count = 1,
                                    .context = &copy->operation};

    /* A write ends only once its bytes are in the peer's memory, so it needs no flush. */
    return order->is_write
               ? fi_writemsg(channel->fabric->endpoint, &step, FI_COMPLETION | FI_DELIVERY_COMPLETE)
               : fi_readmsg(channel->fabric->endpoint, &step, FI_COMPLETION);
}

static void finish(struct fabric_copy *copy, ucs_status_t status)
{
    copy->order->status = status;
    fabric_close(&copy->operation.registration);
    free(copy);
}

void fabric_copies_progress(struct fabric_channel *channel)
{
    struct skiff_fabric *fabric = channel->fabric;

    while (!ucs_list_is_empty(&channel->waiting_copies)) {
        struct fabric_operation *operation =
            ucs_list_head(&channel->waiting_copies, struct fabric_operation, in_list);
        ssize_t error = -FI_ECANCELED;

        if (!channel->is_lost && !channel->is_ending) {
            error = channel->peer == NULL || channel->copies_under_way == COPIES_AT_ONCE
                        ? -FI_EAGAIN
                        : post_step(copy_of(operation));
        }
        if (error == -FI_EAGAIN) {
            fabric_make_busy(channel);
            return;
        }
        ucs_list_del(&operation->in_list);
        if (error != 0) {
            fabric_lose(channel, (int)error);
            finish(copy_of(operation), UCS_ERR_IO_ERROR);
            continue;
        }
        ucs_list_add_tail(&fabric->operations, &operation->in_list);
        channel->copies_under_way++;
        fabric->transmissions++;
    }
}

bool fabric_copy(struct skiff_link *link, struct skiff_remote_copy *order)
{
    struct fabric_channel *channel = link->channel;
    struct fabric_copy *copy = channel->is_lost ? NULL : malloc(sizeof(*copy));

    if (copy == NULL) {
        return false;
    }
    *copy = (struct fabric_copy){.operation = {.kind = FABRIC_COPY, .channel = channel},
                                 .order = order};
    if (fabric_needs_registration(channel->fabric, &order->local) &&
        (copy->operation.registration = fabric_register(
             channel->fabric, &order->local, order->is_write ? FI_WRITE : FI_READ)) == NULL) {
        free(copy);
        return false;
    }
    order->status = UCS_INPROGRESS;
    ucs_list_add_tail(&channel->waiting_copies, &copy->operation.in_list);
    fabric_copies_progress(channel);
    return true;
}

void fabric_copy_returned(struct fabric_operation *operation, int error)
{
    struct fabric_channel *channel = operation->channel;
    struct fabric_copy *copy = copy_of(operation);

    channel->copies_under_way--;
    channel->moved_at = skiff_now();
    copy->done += step_length(copy);
    /* A lender that has hung up may have given up on us, and reused its buffer. */
    if (error != 0 || channel->is_lost || atomic_load(&channel->peer_has_hung_up)) {
        finish(copy, UCS_ERR_IO_ERROR);
    } else if (copy->done == copy->order->local.length) {
        finish(copy, UCS_OK);
    } else {
        ucs_list_add_head(&channel->waiting_copies, &operation->in_list);
        fabric_make_busy(channel);
    }
}

/*
 * Puts and gets by a transport's remote copies.
 *
 * A region belongs to a context, but a registration to one worker's endpoint on the fabric. So a
 * key cannot carry it: the first operation with a key asks the target to lend the region, and the
 * later ones need nothing of the target's processor.
 */
#include "rma.h"

/* Smaller puts are quicker in frames, since a burst of them shares a packet. */
enum {
    WRITE_FROM = 8192
};

static bool is_for(const struct ucp_rkey *rkey, const struct ucp_ep *ep)
{
    return rkey->worker == ep->worker && memcmp(&rkey->lender, &ep->key, sizeof(ep->key)) == 0;
}

/* The operations behind it wait, as for a fence, so that they can use the loan too. */
static void borrow(struct ucp_ep *ep, struct ucp_request *request)
{
    request->flags |= UCP_REQUEST_BORROWS;
    ep->rma.is_fenced = true;
    ucp_note_send(ep, UCP_NOTE_BORROW,
                  &(struct ucp_note){.reply_id = ucp_request_id(request),
                                     .key = request->note.key,
                                     .address = request->note.address});
}

bool ucp_rma_use_loan(struct ucp_ep *ep, struct ucp_request *request, bool is_get)
{
    const struct ucp_rkey *rkey = request->rkey;
    struct skiff_offer part;

    if (!is_for(rkey, ep) || request->data.layout != UCP_DATATYPE_CONTIG ||
        (!is_get && request->total < WRITE_FROM)) {
        return false;
    }
    if (!rkey->has_asked) {
        borrow(ep, request);
        return true;
    }
    part = rkey->loan;
    part.address += request->note.address - rkey->region.offer.address;
    return ucp_remote_copy(request, &part, !is_get);
}

static void lend(struct ucp_ep *ep, const struct ucp_mem *region, struct skiff_offer *offer)
{
    const unsigned access = (region->access & UCP_MEM_MAP_PROT_REMOTE_READ ? SKIFF_LOAN_READ : 0) |
                            (region->access & UCP_MEM_MAP_PROT_REMOTE_WRITE ? SKIFF_LOAN_WRITE : 0);
    struct skiff_buffer buffer;
    struct ucp_data data;

    ucp_data_set_host(&data, region->address, region->length);
    data.place = region->place;
    if (access != 0 && ucp_remote_buffer(ep->worker, &data, region->length, &buffer)) {
        ep->link->transport->lend(ep->link, &buffer, region->key, access, offer);
    }
}

/* Without a loan, the operation comes by the link, and learns there what is wrong with it. */
void ucp_rma_take_borrow(struct ucp_ep *ep, const struct ucp_note *note)
{
    struct ucp_context *context = ep->worker->context;
    struct ucp_note answer = {.id = note->reply_id};
    const struct ucp_mem *region;

    /* The lock keeps an unmap from coming between the search and the loan. */
    pthread_mutex_lock(&context->regions_lock);
    region = ucp_region_find(context, note->key, note->address, 1, 0);
    if (region != NULL && ep->link->transport->lend != NULL) {
        lend(ep, region, &answer.offer);
    }
    pthread_mutex_unlock(&context->regions_lock);
    ucp_note_send(ep, UCP_NOTE_LOAN, &answer);
}

void ucp_rma_take_loan(struct ucp_ep *ep, const struct ucp_note *note)
{
    struct ucp_request *request = ucp_request_by_id(ep, note->id);

    if (request == NULL || !(request->flags & UCP_REQUEST_BORROWS)) {
        ucp_protocol_error(ep, "a loan that nothing asked for");
        return;
    }
    request->flags &= ~UCP_REQUEST_BORROWS;
    ucp_request_drop_id(request);
    request->rkey->has_asked = true;
    request->rkey->loan.kind = SKIFF_OFFER_NOTHING;
    if (note->offer.kind == SKIFF_OFFER_LENT) {
        memcpy(&request->rkey->loan, &note->offer, skiff_offer_size(&note->offer));
    }
    ep->rma.is_fenced = false;
    ucp_rma_start(ep, request);
    ucp_ep_make_busy(ep);
}

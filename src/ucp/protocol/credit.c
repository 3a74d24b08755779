/*
 * Credits, which bound what a worker keeps for messages that nobody has asked for yet.
 *
 * A sender spends credit on eager tagged and stream messages. When half is gone the receiver
 * renews it or, past its budget, says HOLD. A sender with no credit waits for one of those
 * answers; after HOLD it sends envelopes alone, and keeps the payloads.
 */
#include "protocol.h"

#define LARGEST_WINDOW (8 * UCS_MBYTE)

void ucp_credit_renew(struct ucp_ep *ep)
{
    struct ucp_worker *worker = ep->worker;
    const size_t budget = worker->context->unexpected_budget;
    const size_t share = ucs_min(budget / 16, LARGEST_WINDOW);
    const int64_t half = (int64_t)ucs_max(share, (size_t)UCP_FIRST_CREDIT) / 2;
    struct ucp_note note = {0};

    if (worker->unexpected_bytes <= budget) {
        note.value = (uint64_t)(2 * half - ep->peers_credit - ep->peers_reserve);
        ep->peers_credit = ep->peers_reserve = half;
        ucp_list_leave(&ep->in_held);
        ucp_note_send(ep, UCP_NOTE_CREDIT, &note);
    } else if (ucs_list_is_empty(&ep->in_held)) {
        ucs_list_add_tail(&worker->held_eps, &ep->in_held);
        ucp_note_send(ep, UCP_NOTE_HOLD, &note);
    }
}

void ucp_credit_resume(struct ucp_worker *worker)
{
    if (worker->unexpected_bytes > worker->context->unexpected_budget / 4 * 3) {
        return;
    }
    while (!ucs_list_is_empty(&worker->held_eps)) {
        ucp_credit_renew(ucs_list_head(&worker->held_eps, struct ucp_ep, in_held));
    }
    if (!ucs_list_is_empty(&worker->fetchable)) {
        ucp_worker_owe(worker);
    }
}

void ucp_credit_take_grant(struct ucp_ep *ep, const struct ucp_note *note)
{
    if (__builtin_add_overflow(ep->credit, note->value, &ep->credit)) {
        ucp_protocol_error(ep, "too much credit");
    }
    ep->is_held_back = false;
}

void ucp_credit_take_hold(struct ucp_ep *ep, const struct ucp_note *note)
{
    (void)note;
    ep->is_held_back = true;
}

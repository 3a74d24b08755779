/* The parts of a request that a GPU is copying, and the staging memory that they hold. */
#include "protocol.h"

#include <stdlib.h>

struct ucp_piece *ucp_piece_new(struct ucp_request *request, size_t offset, size_t length,
                                void (*finished)(struct skiff_copy_group *group))
{
    struct ucp_piece *piece = malloc(sizeof(*piece));

    if (piece != NULL) {
        *piece = (struct ucp_piece){
            .request = request, .copies.finished = finished, .offset = offset, .length = length};
        ucs_list_add_tail(&request->pieces, &piece->in_request);
    }
    return piece;
}

struct ucp_piece *ucp_piece_stage(struct ucp_request *request, bool on_device, size_t offset,
                                  size_t length, void (*finished)(struct skiff_copy_group *group))
{
    struct skiff_slab *slab;
    char *bytes = skiff_staging_take(&request->worker->copier, request->data.place.device,
                                     on_device, length, &slab);
    struct ucp_piece *piece =
        bytes != NULL ? ucp_piece_new(request, offset, length, finished) : NULL;

    if (piece != NULL) {
        piece->slab = slab;
        piece->bytes = bytes;
    } else if (bytes != NULL) {
        skiff_staging_give_back(slab);
    }
    return piece;
}

void ucp_copy_start(struct ucp_request *request, const struct ucp_data_copy *copy,
                    struct skiff_copy_group *group)
{
    struct ucp_worker *worker = request->worker;

    group->status = UCS_OK;
    ucp_data_copy_start(&worker->copier, &request->data, copy, group);
    ucp_worker_owe(worker);
    if (group->pending == 0) {
        group->finished(group);
    } else if (!worker->is_polling) {
        skiff_copier_hint_lone(&worker->copier);
    }
}

void ucp_piece_copy(struct ucp_piece *piece, bool into_data, bool needs_driver)
{
    const struct ucp_data_copy copy = {piece->offset, piece->length, piece->bytes, into_data,
                                       needs_driver};

    ucp_copy_start(piece->request, &copy, &piece->copies);
}

void ucp_piece_free(struct ucp_piece *piece)
{
    if (piece->slab != NULL) {
        skiff_staging_give_back(piece->slab);
    }
    ucs_list_del(&piece->in_request);
    free(piece);
}

void ucp_piece_end(struct skiff_copy_group *group)
{
    struct ucp_request *request = ucp_piece_of(group)->request;

    ucp_request_note_error(request, group->status);
    ucp_piece_free(ucp_piece_of(group));
    ucp_request_resettle(request);
}

void ucp_pieces_drop_idle(struct ucp_request *request)
{
    struct ucp_piece *piece;
    struct ucp_piece *following;

    ucs_list_for_each_safe(piece, following, &request->pieces, in_request) {
        if (piece->copies.pending == 0) {
            ucp_piece_free(piece);
        }
    }
}

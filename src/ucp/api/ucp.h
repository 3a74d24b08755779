/*
 * The UCP interface: the one header that a program includes.
 *
 * A process makes a context, and in it a worker for each thread that communicates. Processes
 * exchange worker addresses by their own means (or meet through a listener) and make endpoints to
 * each other. Operations start without blocking and advance in ucp_worker_progress().
 *
 * Conventions:
 * - A structure with a field_mask is read, or filled in, only where the mask has a field's bit.
 * - A call that returns ucs_status_ptr_t gives NULL if the operation is already complete (no
 *   callback follows), an error (test with UCS_PTR_IS_ERR), or a request. Buffers belong to the
 *   operation until the request completes, and the caller frees it with ucp_request_free().
 * - A count is in elements of the operation's datatype: bytes, unless one is given.
 */
#ifndef UCP_H_
#define UCP_H_

#include <ucp/api/topics/context.h>
#include <ucp/api/topics/datatype.h>
#include <ucp/api/topics/endpoint.h>
#include <ucp/api/topics/memory.h>
#include <ucp/api/topics/request.h>
#include <ucp/api/topics/transfer.h>
#include <ucp/api/topics/worker.h>
#include <ucp/api/ucp_compat.h>
#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_version.h>

#endif

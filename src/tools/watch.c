/*
 * Preloaded by `skiff run --report` and `--trace`: wraps the UCP calls that move data.
 *
 * The path of a request is known only once it is over, so an operation is counted when the
 * program sees that, or lets go of the request.
 */
#include "record.h"

#include <ucp/core/request.h>

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_EVENTS 1000000

struct kind {
    uint64_t peer; /* 0 for a receive */
    const char *operation, *path;
    uint64_t size, memory;
};

struct total {
    struct kind kind;
    uint64_t messages, bytes;
    UT_hash_handle hh;
};

struct operation {
    void *request;
    struct kind kind;
    uint64_t bytes, start;
    pid_t thread;
    UT_hash_handle hh;
};

struct datatype {
    ucp_generic_dt_ops_t ops;
    void *context;
    UT_hash_handle hh;
};

/* Never held across a call into libucp, whose callbacks call back here. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct total *totals;
static struct operation *unfinished;
static struct datatype *datatypes;
static uint64_t events;
static atomic_size_t peak;
static bool traces, has_worker;
static ucs_log_level_t users_log_level;

/* Whether libucp's older calls reach our wrappers of the newer depends on how it was linked. */
static _Thread_local bool is_in_older_call;
static _Thread_local size_t packed_size;

static uint64_t now(void)
{
    struct timespec time;

    /* The clock that hosts have in common. */
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * SKIFF_SECOND + time.tv_nsec;
}

static void write_event(const struct operation *done)
{
    const struct kind *kind = &done->kind;
    FILE *record = skiff_record();

    if (record != NULL && ++events <= MAX_EVENTS)
        fprintf(record,
                "event\t%" PRIx64 "\t%s\t%s\t%s\t%" PRIu64 "\t%d\t%" PRIu64 "\t%" PRIu64 "\n",
                kind->peer, kind->operation, ucs_memory_type_names[kind->memory], kind->path,
                done->bytes, done->thread, done->start, now());
    else if (record != NULL && events == MAX_EVENTS + 1)
        fprintf(record, "note\tthe trace has only the first %d operations\n", MAX_EVENTS);
}

/* Under the mutex. */
static void count(const struct operation *done)
{
    struct total *total;

    if (traces)
        write_event(done);
    if (done->kind.peer == 0)
        return;
    HASH_FIND(hh, totals, &done->kind, sizeof(done->kind), total);
    if (total == NULL && (total = calloc(1, sizeof(*total))) != NULL) {
        total->kind = done->kind;
        HASH_ADD(hh, totals, kind, sizeof(total->kind), total);
    }
    if (total != NULL) {
        total->messages++;
        total->bytes += done->bytes;
    }
}

/* Not through ucp_request_query, which takes the worker's lock where the program may not. */
static void learn_path(struct operation *done)
{
    const struct ucp_request *request = ucp_request_of(done->request);

    if (REAL(ucp_request_check_status)(done->request) != UCS_OK)
        return;
    done->kind.memory = request->data.place.type;
    if (request->path != NULL && strstr(request->path, "through shared memory") == NULL)
        done->kind.path = request->path;
    if (done->kind.peer == 0)
        done->bytes = request->info.length;
}

static void finish(void *request, bool can_ask)
{
    struct operation *done;

    pthread_mutex_lock(&mutex);
    HASH_FIND_PTR(unfinished, &request, done);
    if (done != NULL)
        HASH_DEL(unfinished, done);
    pthread_mutex_unlock(&mutex);
    if (done == NULL)
        return;
    if (can_ask)
        learn_path(done);
    pthread_mutex_lock(&mutex);
    count(done);
    pthread_mutex_unlock(&mutex);
    free(done);
}

/* Returns false for an operation that is not watched, or is being watched already. */
static bool begin(struct operation *operation, const char *name, ucp_ep_h ep, const void *buffer,
                  size_t count, ucp_datatype_t datatype, bool is_older)
{
    static _Thread_local pid_t thread;
    bool is_nested = is_in_older_call;
    struct skiff_place place;

    is_in_older_call = false;
    if (is_nested || (ep == NULL && !traces))
        return false;
    is_in_older_call = is_older;
    thread = thread != 0 ? thread : gettid();
    *operation = (struct operation){
        .kind = {.operation = name, .path = ""}, .start = traces ? now() : 0, .thread = thread};
    packed_size = 0;
    if ((datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_CONTIG) {
        operation->bytes = count * (datatype >> UCP_DATATYPE_SHIFT);
        skiff_memory_detect(buffer, &place);
        operation->kind.memory = place.type;
    }
    for (size_t i = 0; datatype == ucp_dt_make_iov() && buffer != NULL && i < count; i++)
        operation->bytes += ((const ucp_dt_iov_t *)buffer)[i].length;
    if (ep != NULL) {
        operation->kind.peer = ep->key.peer | (ep->key.peer == 0);
        operation->kind.path = ep->transport == &skiff_shm_transport   ? "shared memory"
                               : ep->transport == &skiff_tcp_transport ? "TCP"
                                                                       : ep->transport->name;
    }
    return true;
}

static void posted(struct operation *operation, ucs_status_ptr_t request)
{
    struct operation *kept;

    is_in_older_call = false;
    if (UCS_PTR_IS_ERR(request))
        return;
    operation->request = request;
    operation->bytes += packed_size;
    for (operation->kind.size = 64; operation->kind.size < ucs_min(operation->bytes, UCS_TBYTE);)
        operation->kind.size *= 4;
    /* The program's own storage, in use again. */
    if (request != NULL)
        finish(request, false);
    pthread_mutex_lock(&mutex);
    if (request != NULL && (kept = malloc(sizeof(*kept))) != NULL) {
        *kept = *operation;
        HASH_ADD_PTR(unfinished, request, kept);
    } else {
        count(operation);
    }
    pthread_mutex_unlock(&mutex);
}

/* The queue shrinks only in a receive. Returns the endpoint of a receive, which has none. */
static ucp_ep_h note_peak(ucp_worker_h worker)
{
    size_t kept = __atomic_load_n(&worker->unexpected_bytes, __ATOMIC_RELAXED);

    for (size_t most = peak; kept > most && !atomic_compare_exchange_weak(&peak, &most, kept);)
        continue;
    return NULL;
}

static ucp_datatype_t datatype_of(const ucp_request_param_t *param)
{
    return param != NULL && (param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE)
               ? param->datatype
               : ucp_dt_make_contig(1);
}

/* `what` is the operation, endpoint, buffer, count and datatype; `request` follows from `result`.
 */
#define EXPAND(...) __VA_ARGS__
#define WRAP(type, name, is_older, request, what, arguments, ...)                                  \
    type name(__VA_ARGS__)                                                                         \
    {                                                                                              \
        struct operation operation;                                                                \
        bool is_watched = begin(&operation, EXPAND what, is_older);                                \
        type result = REAL(name) arguments;                                                        \
        if (is_watched)                                                                            \
            posted(&operation, request);                                                           \
        return result;                                                                             \
    }
#define NBX(name, ...)                                                                             \
    WRAP(ucs_status_ptr_t, name, false, result, __VA_ARGS__, const ucp_request_param_t *param)
#define NB(name, ...) WRAP(ucs_status_ptr_t, name, true, result, __VA_ARGS__)
#define PLAIN(name, request, ...)                                                                  \
    WRAP(ucs_status_t, name, true, result == UCS_INPROGRESS ? request : UCS_STATUS_PTR(result),    \
         __VA_ARGS__)

/* clang-format off */
#define SEND   ucp_ep_h ep, const void *data, size_t size
#define GET    ucp_ep_h ep, void *data, size_t size
#define RECV   ucp_worker_h worker, void *data, size_t size
#define REMOTE uint64_t to, ucp_rkey_h key
#define DONE   ucp_send_callback_t done
#define BYTES  ucp_dt_make_contig(1)
#define GIVEN  datatype_of(param)

NBX(ucp_tag_send_nbx, ("tag", ep, data, size, GIVEN), (ep, data, size, tag, param), SEND, ucp_tag_t tag)
NBX(ucp_tag_send_sync_nbx, ("tag", ep, data, size, GIVEN), (ep, data, size, tag, param), SEND, ucp_tag_t tag)
NBX(ucp_stream_send_nbx, ("stream", ep, data, size, GIVEN), (ep, data, size, param), SEND)
NBX(ucp_put_nbx, ("put", ep, data, size, GIVEN), (ep, data, size, to, key, param), SEND, REMOTE)
NBX(ucp_get_nbx, ("get", ep, data, size, GIVEN), (ep, data, size, to, key, param), GET, REMOTE)
NBX(ucp_am_send_nbx, ("am", ep, data, size, GIVEN), (ep, id, head, head_size, data, size, param),
    ucp_ep_h ep, unsigned id, const void *head, size_t head_size, const void *data, size_t size)
NBX(ucp_atomic_op_nbx, ("atomic", ep, data, size, GIVEN), (ep, op, data, size, to, key, param),
    ucp_ep_h ep, ucp_atomic_op_t op, const void *data, size_t size, REMOTE)
NBX(ucp_tag_recv_nbx, ("receive", note_peak(worker), data, size, GIVEN), (worker, data, size, tag, mask, param),
    RECV, ucp_tag_t tag, ucp_tag_t mask)

NB(ucp_tag_send_nb, ("tag", ep, data, size, type), (ep, data, size, type, tag, done),
   SEND, ucp_datatype_t type, ucp_tag_t tag, DONE)
NB(ucp_tag_send_sync_nb, ("tag", ep, data, size, type), (ep, data, size, type, tag, done),
   SEND, ucp_datatype_t type, ucp_tag_t tag, DONE)
NB(ucp_stream_send_nb, ("stream", ep, data, size, type), (ep, data, size, type, done, flags),
   SEND, ucp_datatype_t type, DONE, unsigned flags)
NB(ucp_am_send_nb, ("am", ep, data, size, type), (ep, id, data, size, type, done, flags),
   ucp_ep_h ep, uint16_t id, const void *data, size_t size, ucp_datatype_t type, DONE, unsigned flags)
NB(ucp_put_nb, ("put", ep, data, size, BYTES), (ep, data, size, to, key, done), SEND, REMOTE, DONE)
NB(ucp_get_nb, ("get", ep, data, size, BYTES), (ep, data, size, to, key, done), GET, REMOTE, DONE)
NB(ucp_atomic_fetch_nb, ("atomic", ep, old, size, BYTES), (ep, op, value, old, size, to, key, done),
   ucp_ep_h ep, ucp_atomic_fetch_op_t op, uint64_t value, void *old, size_t size, REMOTE, DONE)
NB(ucp_tag_recv_nb, ("receive", note_peak(worker), data, size, type), (worker, data, size, type, tag, mask, done),
   RECV, ucp_datatype_t type, ucp_tag_t tag, ucp_tag_t mask, ucp_tag_recv_callback_t done)

PLAIN(ucp_tag_send_nbr, own, ("tag", ep, data, size, type), (ep, data, size, type, tag, own),
      SEND, ucp_datatype_t type, ucp_tag_t tag, void *own)
PLAIN(ucp_put_nbi, NULL, ("put", ep, data, size, BYTES), (ep, data, size, to, key), SEND, REMOTE)
PLAIN(ucp_get_nbi, NULL, ("get", ep, data, size, BYTES), (ep, data, size, to, key), GET, REMOTE)
PLAIN(ucp_put, NULL, ("put", ep, data, size, BYTES), (ep, data, size, to, key), SEND, REMOTE)
PLAIN(ucp_get, NULL, ("get", ep, data, size, BYTES), (ep, data, size, to, key), GET, REMOTE)
PLAIN(ucp_atomic_post, NULL, ("atomic", ep, &value, size, BYTES), (ep, op, value, size, to, key),
      ucp_ep_h ep, ucp_atomic_post_op_t op, uint64_t value, size_t size, REMOTE)
/* clang-format on */

static ucs_status_t seen(void *request, ucs_status_t status)
{
    if (status != UCS_INPROGRESS)
        finish(request, true);
    return status;
}

ucs_status_t ucp_request_check_status(void *request)
{
    return seen(request, REAL(ucp_request_check_status)(request));
}

ucs_status_t ucp_request_test(void *request, ucp_tag_recv_info_t *info)
{
    return seen(request, REAL(ucp_request_test)(request, info));
}

void ucp_request_free(void *request)
{
    finish(request, true);
    REAL(ucp_request_free)(request);
}

void ucp_request_release(void *request)
{
    finish(request, true);
    REAL(ucp_request_release)(request);
}

/* Only a generic datatype knows its size, and MPICH's allow no extra call to find it out. */
static void *start_pack(void *context, const void *buffer, size_t count)
{
    const struct datatype *type = context;
    void *state = type->ops.start_pack(type->context, buffer, count);

    packed_size = type->ops.packed_size(state);
    return state;
}

static void *start_unpack(void *context, void *buffer, size_t count)
{
    const struct datatype *type = context;

    return type->ops.start_unpack(type->context, buffer, count);
}

ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t *ops, void *context,
                                   ucp_datatype_t *datatype_p)
{
    struct datatype *type, wanted = {.ops = *ops, .context = context};
    ucp_generic_dt_ops_t watched = *ops;

    /* Operations may outlive a datatype, so these are shared and kept. */
    pthread_mutex_lock(&mutex);
    HASH_FIND(hh, datatypes, &wanted, offsetof(struct datatype, hh), type);
    if (type == NULL && (type = malloc(sizeof(*type))) != NULL) {
        *type = wanted;
        HASH_ADD_KEYPTR(hh, datatypes, type, offsetof(struct datatype, hh), type);
    }
    pthread_mutex_unlock(&mutex);
    watched.start_pack = start_pack;
    watched.start_unpack = start_unpack;
    return type == NULL ? UCS_ERR_NO_MEMORY
                        : REAL(ucp_dt_create_generic)(&watched, type, datatype_p);
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    is_in_older_call = false;
    unsigned progress = REAL(ucp_worker_progress)(worker);
    note_peak(worker);
    return progress;
}

/* The library logs each fallback at the level "diag". */
static ucs_log_func_rc_t on_log(const char *file, unsigned line, const char *function,
                                ucs_log_level_t level, const ucs_log_component_config_t *component,
                                const char *format, va_list args)
{
    char text[512];
    va_list copy;

    (void)file, (void)line, (void)function;
    if (level != UCS_LOG_LEVEL_DIAG || component != &ucs_global_opts.log_component)
        return UCS_LOG_FUNC_RC_CONTINUE;
    va_copy(copy, args);
    vsnprintf(text, sizeof(text), format, copy);
    va_end(copy);
    if (skiff_record() != NULL)
        fprintf(skiff_record(), "note\t%.*s\n", (int)strcspn(text, "\t\n"), text);
    return level <= users_log_level ? UCS_LOG_FUNC_RC_CONTINUE : UCS_LOG_FUNC_RC_STOP;
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p)
{
    ucs_status_t status = REAL(ucp_worker_create)(context, params, worker_p);
    FILE *record = status == UCS_OK ? skiff_record() : NULL;

    if (record != NULL) {
        fprintf(record, "worker\t%" PRIx64 "\n", (*worker_p)->port.address.id);
        fflush(record);
        __atomic_store_n(&has_worker, true, __ATOMIC_RELAXED);
    }
    return status;
}

/* Also when a worker goes, since many programs end with _exit. */
static void write_totals(void)
{
    FILE *record = has_worker ? skiff_record() : NULL;

    if (record == NULL)
        return;
    pthread_mutex_lock(&mutex);
    for (struct total *total = totals; total != NULL; total = total->hh.next) {
        const struct kind *kind = &total->kind;

        if (total->messages > 0)
            fprintf(record,
                    "sent\t%" PRIx64 "\t%s\t%s\t%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\n",
                    kind->peer, kind->operation, ucs_memory_type_names[kind->memory], kind->path,
                    kind->size, total->messages, total->bytes);
        total->messages = total->bytes = 0;
    }
    fprintf(record, "peak\t%zu\nend\n", (size_t)peak);
    fflush(record);
    pthread_mutex_unlock(&mutex);
}

void ucp_worker_destroy(ucp_worker_h worker)
{
    REAL(ucp_worker_destroy)(worker);
    write_totals();
}

__attribute__((destructor)) static void count_unfinished(void)
{
    pthread_mutex_lock(&mutex);
    for (const struct operation *left = unfinished; left != NULL; left = left->hh.next)
        count(left);
    unfinished = NULL;
    pthread_mutex_unlock(&mutex);
    write_totals();
}

static void forget_parent(void)
{
    pthread_mutex_init(&mutex, NULL);
    totals = NULL;
    unfinished = NULL;
    has_worker = false;
    peak = events = 0;
}

__attribute__((constructor)) static void start(void)
{
    const char *detail = getenv(RECORD_DETAIL);

    traces = detail != NULL && strcmp(detail, "trace") == 0;
    users_log_level = ucs_global_opts.log_component.log_level;
    if (users_log_level < UCS_LOG_LEVEL_DIAG)
        ucs_global_opts.log_component.log_level = UCS_LOG_LEVEL_DIAG;
    ucs_log_push_handler(on_log);
    pthread_atfork(NULL, NULL, forget_parent);
}

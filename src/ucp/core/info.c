/* Describing contexts, workers, endpoints and memory, to people and to programs. */
#include <ucp/rma/rma.h>

#include <ucs/sys/string.h>
#include <uct/fabric/fabric.h>

#include <inttypes.h>

/* Open MPI parses this line, to decide whether to use UCX. */
static void print_resource(FILE *stream, unsigned *count, const char *transport, const char *device)
{
    fprintf(stream, "#      resource %-2u :  md %-2u dev %-2u flags -- %s/%s\n", *count, *count,
            *count, transport, device);
    ++*count;
}

void ucp_context_print_info(ucp_context_h context, FILE *stream)
{
    static const struct {
        unsigned path;
        const char *transport;
        const char *device;
    } resources[] = {{SKIFF_PATH_SELF, "self", "memory"},
                     {SKIFF_PATH_SHM, "posix", "memory"},
                     {SKIFF_PATH_CMA, "cma", "memory"},
                     {SKIFF_PATH_CUDA_COPY, "cuda_copy", "cuda"},
                     {SKIFF_PATH_CUDA_IPC, "cuda_ipc", "cuda"}};
    const struct skiff_net_device *devices = context->devices.list;
    unsigned paths = context->port_settings.paths;
    unsigned count = 0;

    if (!(context->memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA))) {
        paths &= ~(SKIFF_PATH_CUDA_COPY | SKIFF_PATH_CUDA_IPC);
    }
    fprintf(stream, "#\n# UCP context %s, on Skiff " PACKAGE_VERSION "\n#\n", context->name);
    for (size_t i = 0; i < ucs_static_array_size(resources); i++) {
        if (paths & resources[i].path) {
            print_resource(stream, &count, resources[i].transport, resources[i].device);
        }
    }
    for (unsigned i = 0; (paths & SKIFF_PATH_FABRIC) && i < context->devices.rdma_count; i++) {
        print_resource(stream, &count, "fabric", context->devices.rdma[i]);
    }
    for (unsigned i = 0; i < context->devices.count; i++) {
        unsigned first = 0;

        while (strcmp(devices[first].name, devices[i].name) != 0) {
            first++;
        }
        if (first == i && (paths & SKIFF_PATH_SOFT_FABRIC) && context->devices.rdma_count == 0) {
            print_resource(stream, &count, "fabric", devices[i].name);
        }
        if (first == i && (paths & SKIFF_PATH_TCP)) {
            print_resource(stream, &count, "tcp", devices[i].name);
        }
    }
    fprintf(stream, "#\n");
}

void ucp_worker_print_info(ucp_worker_h worker, FILE *stream)
{
    ucp_enter(worker);
    fprintf(stream,
            "#\n# UCP worker '%s'\n#\n#            id: %016" PRIx64 "\n#       address: %zu bytes\n"
            "#   thread mode: %s\n#     endpoints: %lu\n#    unexpected: %zu bytes\n#\n",
            worker->name, worker->port.address.id, skiff_address_size(&worker->port.address),
            ucs_thread_mode_names[worker->thread_mode], ucs_list_length(&worker->eps),
            worker->unexpected_bytes);
    ucp_leave(worker);
}

static bool is_on_network(const struct ucp_ep *ep)
{
    return ep->transport == &skiff_tcp_transport || ep->transport == &skiff_fabric_transport;
}

/* Until the link is up, this is a guess. */
static const char *device_of(const struct ucp_ep *ep)
{
    const struct skiff_net_devices *devices = &ep->worker->context->devices;
    const bool is_fabric = ep->transport == &skiff_fabric_transport;

    if (!is_on_network(ep)) {
        return "memory";
    }
    if (ep->is_up) {
        return is_fabric ? skiff_fabric_device_name(ep->link->port)
                         : skiff_link_device_name(ep->link);
    }
    return is_fabric && devices->rdma_count != 0 ? devices->rdma[0] : devices->list[0].name;
}

/* The endpoint's transport, and then those that speed it up. Returns how many. */
static unsigned list_transports(const struct ucp_ep *ep, ucp_transport_entry_t *entries)
{
    const struct ucp_context *context = ep->worker->context;
    const bool is_shm = ep->transport == &skiff_shm_transport;
    const unsigned paths = context->port_settings.paths;
    unsigned count = 0;

    entries[count++] = (ucp_transport_entry_t){ep->transport->name, device_of(ep)};
    if (is_shm && (ep->is_up ? ep->link->shm.can_attach : (paths & SKIFF_PATH_CMA) != 0)) {
        entries[count++] = (ucp_transport_entry_t){"cma", "memory"};
    }
    if (is_shm && (context->memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) &&
        (ep->is_up ? ep->link->shm.can_map_gpu : (paths & SKIFF_PATH_CUDA_IPC) != 0)) {
        entries[count++] = (ucp_transport_entry_t){"cuda_ipc", "cuda"};
    }
    return count;
}

void ucp_ep_print_info(ucp_ep_h ep, FILE *stream)
{
    ucp_transport_entry_t entries[3];

    ucp_enter(ep->worker);
    fprintf(stream,
            "#\n# UCP endpoint %s\n#\n#          peer: %016" PRIx64 "\n#         state: %s\n",
            ep->name, ep->key.peer,
            ep->status != UCS_OK ? ucs_status_string(ep->status)
            : ep->is_up          ? "connected"
                                 : "not connected yet");
    for (unsigned i = 0, count = list_transports(ep, entries); i < count; i++) {
        fprintf(stream, "#       lane[%u]: %s/%s\n", i, entries[i].transport_name,
                entries[i].device_name);
    }
    fprintf(stream, "#\n");
    ucp_leave(ep->worker);
}

static void query_transports(struct ucp_ep *ep, ucp_transports_t *transports)
{
    ucp_transport_entry_t entries[3];
    unsigned count;

    ucp_enter(ep->worker);
    count = list_transports(ep, entries);
    ucp_leave(ep->worker);
    transports->num_entries = ucs_min(transports->num_entries, count);
    for (unsigned i = 0; i < transports->num_entries; i++) {
        memcpy((char *)transports->entries + i * transports->entry_size, &entries[i],
               ucs_min(transports->entry_size, sizeof(*entries)));
    }
}

ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t *attr)
{
    if (attr->field_mask & UCP_EP_ATTR_FIELD_NAME) {
        memcpy(attr->name, ep->name, sizeof(attr->name));
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_USER_DATA) {
        attr->user_data = ep->user_data;
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_TRANSPORTS) {
        query_transports(ep, &attr->transports);
    }
    if (ep->names == NULL) {
        return attr->field_mask &
                       (UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR)
                   ? UCS_ERR_NOT_CONNECTED
                   : UCS_OK;
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR) {
        attr->local_sockaddr = ep->names[0];
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR) {
        attr->remote_sockaddr = ep->names[1];
    }
    return UCS_OK;
}

/* A model, not a measurement: clients only compare endpoints by it. */
ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t *param,
                                  ucp_ep_evaluate_perf_attr_t *attr)
{
    const bool is_far = is_on_network(ep);

    if (!(param->field_mask & UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE) ||
        !(attr->field_mask & UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME)) {
        return ucp_refuse("ucp_ep_evaluate_perf needs the message size and the estimated time");
    }
    attr->estimated_time =
        (is_far ? 10e-6 : 0.2e-6) + (double)param->message_size / (is_far ? 3e9 : 20e9);
    return UCS_OK;
}

/* `mem_spec` is a size, and optionally a comma and a memory type. */
void ucp_mem_print_info(const char *mem_spec, ucp_context_h context, FILE *stream)
{
    const char *comma = strchr(mem_spec, ',');
    const ssize_t type =
        comma != NULL ? ucs_string_find_in_list(comma + 1, ucs_memory_type_names, 0) : 0;
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                                                 UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                   .flags = UCP_MEM_MAP_ALLOCATE,
                                   .memory_type = (ucs_memory_type_t)type};
    char size[32];
    ucp_mem_h region;

    snprintf(size, sizeof(size), "%.*s", (int)strcspn(mem_spec, ","), mem_spec);
    if (type < 0 || ucs_str_to_memunits(size, &params.length) != UCS_OK ||
        ucp_mem_map(context, &params, &region) != UCS_OK) {
        fprintf(stream, "<cannot allocate '%s'; write it as SIZE or SIZE,TYPE>\n", mem_spec);
        return;
    }
    fprintf(stream,
            "#\n# UCP memory allocation\n#\n#  allocated %zu bytes of %s memory at %p, %s\n"
            "#  rkey size: %zu\n#\n",
            region->length, ucs_memory_type_names[region->place.type], (void *)region->address,
            region->fd >= 0 || region->place.is_exportable ? "which peers on this host can map"
                                                           : "private to this process",
            sizeof(struct ucp_region_description));
    ucp_mem_unmap(context, region);
}

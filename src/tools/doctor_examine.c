/* The doctor's examination: tries each kind of memory, and explains each faster path not taken. */
#include "doctor.h"

#include <ucs/debug/log_def.h>
#include <uct/wireup/address.h>

#include <sched.h>
#include <sys/stat.h>

#define GREETING "Skiff doctor " PACKAGE_VERSION
#define SECONDS  0.1
#define LARGE    (4 << 20)

/* What each process tells the other of itself. */
struct situation {
    char greeting[32], boot_id[40], transports[128];
    uint64_t network_namespace, pid_namespace;
    int32_t cpus;
};

static struct diagnosis *found;
static char attach_error[256];

__attribute__((format(printf, 2, 3))) static void find(const char *fix, const char *format, ...)
{
    struct finding finding = {0};
    va_list args;

    va_start(args, format);
    vsnprintf(finding.cause, sizeof(finding.cause), format, args);
    va_end(args);
    snprintf(finding.fix, sizeof(finding.fix), "%s", fix);
    for (unsigned i = 0; i < found->finding_count; i++)
        if (strcmp(found->findings[i].cause, finding.cause) == 0)
            return;
    if (found->finding_count < MAX_FINDINGS)
        found->findings[found->finding_count++] = finding;
}

/* The library logs ignored settings as "info", and its fallbacks as "diag". */
static ucs_log_func_rc_t on_log(const char *file, unsigned line, const char *function,
                                ucs_log_level_t level, const ucs_log_component_config_t *component,
                                const char *format, va_list args)
{
    char text[sizeof(attach_error)];

    (void)file, (void)line, (void)function, (void)component;
    vsnprintf(text, sizeof(text), format, args);
    const char *ignored = strstr(text, " is a setting of UCX");
    if (ignored != NULL && found->ignored_count < MAX_FINDINGS)
        snprintf(found->ignored[found->ignored_count++], sizeof(*found->ignored), "%.*s",
                 (int)(ignored - text), text);
    else if (strstr(text, "cross-memory attach") != NULL)
        memcpy(attach_error, text, sizeof(text));
    else if (level <= UCS_LOG_LEVEL_DIAG)
        find("", "%s", text);
    return UCS_LOG_FUNC_RC_STOP;
}

static const char *read_line(const char *path, char *text, int size)
{
    FILE *file = fopen(path, "re");

    if (file == NULL || fgets(text, size, file) == NULL)
        *text = '\0';
    if (file != NULL)
        fclose(file);
    text[strcspn(text, "\n")] = '\0';
    return text;
}

static uint64_t inode_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* The setting, wherever it came from. */
static void read_transports(char *text, size_t size)
{
    char printed[4096] = "";
    FILE *stream = fmemopen(printed, sizeof(printed) - 1, "w");
    ucp_config_t *config;

    if (stream == NULL)
        bench_fail("out of memory");
    bench_check(ucp_config_read(NULL, NULL, &config), "read the settings");
    ucp_config_print(config, stream, "", UCS_CONFIG_PRINT_CONFIG);
    ucp_config_release(config);
    fclose(stream);
    const char *line = strstr(printed, "UCX_TLS=");
    snprintf(text, size, "%.*s", line != NULL ? (int)strcspn(line, "\n") : 0,
             line != NULL ? line : "");
}

static void swap(const struct link *link, const void *own, void *other, size_t size)
{
    link_write(link, own, size);
    link_read(link, other, size);
}

static void meet(const struct link *link, struct situation *ends)
{
    cpu_set_t cpus;

    ends[0] = (struct situation){.greeting = GREETING,
                                 .network_namespace = inode_of("/proc/self/ns/net"),
                                 .pid_namespace = inode_of("/proc/self/ns/pid")};
    read_line("/proc/sys/kernel/random/boot_id", ends->boot_id, sizeof(ends->boot_id));
    read_transports(ends->transports, sizeof(ends->transports));
    ends->cpus = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
    swap(link, &ends[0], &ends[1], sizeof(*ends));
    if (memcmp(ends[0].greeting, ends[1].greeting, sizeof(ends->greeting)) != 0)
        bench_fail("the other end is not the doctor of Skiff " PACKAGE_VERSION);
    ends[1].transports[sizeof(ends->transports) - 1] = '\0';
}

/* The receiver chooses the path, so both ends receive. */
static void find_path(struct link *link, enum memory memory, struct examination *result)
{
    char *buffers = memory_allocate(memory, 2 * LARGE);
    const ucp_request_param_t plain = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    ucp_transport_entry_t first;
    ucp_ep_attr_t ep = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                        .transports = {&first, 1, sizeof(first)}};
    char text[256];
    ucp_request_attr_t query = {.field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING |
                                              UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE,
                                .debug_string = text,
                                .debug_string_size = sizeof(text)};
    void *receive = ucp_tag_recv_nbx(link->worker, buffers, LARGE, 0, UINT64_MAX, &plain);

    link_barrier(link);
    link_wait(link, ucp_tag_send_nbx(link->ep, buffers + LARGE, LARGE, 0, &plain));
    bench_check(UCS_PTR_IS_ERR(receive) ? UCS_PTR_STATUS(receive) : UCS_OK, "receive");
    while (ucp_request_check_status(receive) == UCS_INPROGRESS)
        link_progress(link);
    bench_check(ucp_request_query(receive, &query), "ask for the path");
    link_wait(link, receive);
    memory_free(memory, buffers);
    const char *by = strstr(text, ", by ");
    snprintf(result->path, sizeof(result->path), "%s",
             by != NULL ? by + strlen(", by ") : "unknown");
    bench_check(ucp_ep_query(link->ep, &ep), "ask for the transport");
    snprintf(result->transport, sizeof(result->transport), "%s/%s", first.transport_name,
             first.device_name);
}

static void measure(struct link *link, enum memory memory, struct examination *result)
{
    struct bench_case small = {pattern_named("pingpong"), memory, .size = 8, .window = 1};
    struct bench_case large = {pattern_named("stream"), memory, .size = LARGE, .window = 4};
    double figures[2];

    link_open(link, &small);
    find_path(link, memory, result);
    figures[0] = bench_measure(link, &small, SECONDS).microseconds;
    figures[1] = bench_measure(link, &large, SECONDS).microseconds;
    link_share(link, link->leads, figures, sizeof(figures));
    link_close(link);
    result->microseconds = figures[0];
    result->megabytes_per_second = LARGE / figures[1];
}

/* True if UCX_TLS is restricted at either end, and so may be the cause. */
static bool blames_setting(const struct situation *ends, const char *loss, const char *name)
{
    for (int i = 0; i < 2; i++) {
        if (strcmp(ends[i].transports, "UCX_TLS=all") != 0) {
            char *fix = tool_format("Unset UCX_TLS, or let it allow %s.", name);
            find(fix, "%s: %s end has %s.", loss, i == 0 ? "this" : "the other",
                 ends[i].transports);
            free(fix);
            return true;
        }
    }
    return false;
}

static void explain_attach(const struct situation *ends)
{
    static const char loss[] = "Large messages are copied twice, without cross-memory attach";
    char scope[8];

    read_line("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof(scope));
    if (*attach_error != '\0' && *scope > '0')
        find("Run `sysctl kernel.yama.ptrace_scope=0`, or start all ranks from one launcher with "
             "it at 1.",
             "%s: ptrace is denied, with kernel.yama.ptrace_scope=%s; %s.", loss, scope,
             attach_error);
    else if (*attach_error != '\0')
        find(
            "Run both as one user. In a container, allow process_vm_readv: `--cap-add SYS_PTRACE`.",
            "%s: ptrace is denied; %s.", loss, attach_error);
    else if (ends[0].pid_namespace != ends[1].pid_namespace)
        find("Let the containers share one: `--pid=host` or `--pid=container:NAME`.",
             "%s: the processes are in different pid namespaces.", loss);
    else if (!blames_setting(ends, loss, "cma"))
        find("Unset UCX_RNDV_THRESH.", "%s: they are sent before they are asked for.", loss);
}

/* The library has logged why it could not use a fabric, if it tried. */
static void explain_network(const struct situation *ends, bool is_local)
{
    static const char loss[] = "Hosts use TCP, although this one has RDMA hardware";
    struct skiff_net_devices devices;

    skiff_rdma_devices_find(&(ucs_config_allow_list_t){.mode = UCS_CONFIG_ALLOW_LIST_ALLOW_ALL},
                            &devices);
    if (devices.rdma_count != 0 && is_local)
        find("Run `skiff doctor --listen` on another host, and `skiff doctor THAT_HOST` here.",
             "This host has RDMA hardware (%s), which a check within one host does not use.",
             devices.rdma[0]);
    else if (devices.rdma_count != 0 && !blames_setting(ends, loss, "fabric"))
        find("Let UCX_NET_DEVICES name the device at both ends, and check `fi_info -t FI_EP_RDM`.",
             "%s (%s).", loss, devices.rdma[0]);
}

static void explain_host(const struct situation *ends, const struct examination *host,
                         bool is_local)
{
    static const char loss[] = "Processes on one host use the network, not shared memory";
    bool shares_host = memcmp(ends[0].boot_id, ends[1].boot_id, sizeof(ends->boot_id)) == 0;
    bool shares_memory = strstr(host->transport, "/memory") != NULL;

    if (shares_memory && strcmp(host->path, "cross-memory attach") != 0)
        explain_attach(ends);
    else if (!shares_memory && shares_host &&
             ends[0].network_namespace != ends[1].network_namespace)
        find("Let the containers share one: `--network=host` or `--network=container:NAME`.",
             "%s: they are in different network namespaces.", loss);
    else if (!shares_memory && shares_host)
        blames_setting(ends, loss, "sm");
    if (is_local && ends->cpus == 1)
        find("Give the job a core for each process.", "Both processes had to share one CPU.");
    if (strncmp(host->transport, "fabric/", 7) != 0)
        explain_network(ends, is_local);
    else if (strncmp(host->path, "RMA", 3) != 0)
        find("Raise `ulimit -l`, and unset UCX_RNDV_THRESH.",
             "Large messages are copied in packets, without the fabric's RMA.");
}

/* On one host the processes take a GPU each, if there are two. */
static const char *start_gpus(const struct link *link, bool is_local)
{
    static char theirs[64];
    char own[sizeof(theirs)] = "";
    bool have_peer_access;
    int count = gpu_count(&have_peer_access);
    const char *obstacle = gpu_start(is_local && !link->leads && count > 1, false);

    snprintf(own, sizeof(own), "%s", obstacle != NULL ? obstacle : "");
    swap(link, own, theirs, sizeof(own));
    theirs[sizeof(theirs) - 1] = '\0';
    obstacle = obstacle != NULL || *theirs == '\0' ? obstacle : theirs;
    if (obstacle != NULL)
        find(strstr(obstacle, "built") != NULL
                 ? "If the host has an NVIDIA GPU, configure Skiff --with-cuda."
             : strstr(obstacle, "driver") != NULL ? "If the host has an NVIDIA GPU, install its "
                                                    "driver; in a container, use `--gpus all`."
                                                  : "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.",
             "GPU memory cannot be used%s: %s.", obstacle == theirs ? " at the other end" : "",
             obstacle);
    else if (is_local && count > 1 && !have_peer_access)
        find(
            "Choose GPUs that `nvidia-smi topo -p2p r` shows as OK, or turn off ACS and the IOMMU.",
            "GPUs 0 and 1 have no peer access, so their data passes through the host.");
    return obstacle;
}

static void explain_gpu(const struct situation *ends, const struct examination *gpu)
{
    static const char loss[] = "GPU memory is staged, without CUDA IPC";

    if (strstr(gpu->transport, "/memory") != NULL && strcmp(gpu->path, "CUDA IPC") != 0 &&
        !blames_setting(ends, loss, "cuda_ipc"))
        find(
            "Let both processes see both GPUs, and in containers share the IPC and pid namespaces.",
            "%s: one process cannot map the other's memory.", loss);
    else if (strncmp(gpu->transport, "fabric/", 7) == 0 && strncmp(gpu->path, "RMA", 3) != 0)
        find("Use a libfabric that was built with CUDA, and load nvidia-peermem.",
             "GPU memory is staged, since the fabric cannot register it.");
}

void doctor_examine(struct diagnosis *diagnosis, struct end end)
{
    struct link link = {end.leads, .socket = end.socket, .sleeps = true};
    struct situation ends[2];
    const char *obstacle = NULL;

    found = diagnosis;
    ucs_global_opts.log_component.log_level = UCS_LOG_LEVEL_INFO;
    ucs_global_opts.warn_unused_env_vars = true;
    ucs_log_push_handler(on_log);
    meet(&link, ends);
    link.sleeps = false;
    link.shares_core = end.is_local && ends->cpus == 1;
    for (enum memory memory = MEMORY_HOST; memory < MEMORY_COUNT; memory++) {
        struct examination *result = &found->memory[memory];

        result->state = FAILED;
        obstacle = memory == MEMORY_CUDA ? start_gpus(&link, end.is_local) : obstacle;
        if (obstacle != NULL)
            snprintf(result->path, sizeof(result->path), "%s", obstacle);
        else
            measure(&link, memory, result);
        result->state = obstacle != NULL ? UNAVAILABLE : WORKS;
        if (memory == MEMORY_HOST)
            explain_host(ends, result, end.is_local);
        else if (memory == MEMORY_CUDA && obstacle == NULL)
            explain_gpu(ends, result);
    }
}

/* io_demo: a storage-like server, and a client that reads and writes through failures. */
#include "io_demo.h"

#include <ucs/sys/math.h>

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <time.h>

static const char usage[] =
    "Usage: io_demo [OPTION...]                       the server, until it is interrupted\n"
    "       io_demo [OPTION...] HOST[:PORT[:COUNT]]...  a client, of servers on COUNT ports\n"
    "  -p PORT     the server's port (1337; with 0 it chooses one)\n"
    "  -q          check the data; both ends need it\n"
    "  -m MEMORY   host (default), cuda, cuda-managed or cuda-pool    -z  map the buffers\n"
    "  -c COUNT    attempts to connect or listen (inf)    -y TIME  between them (5s)\n"
    "  -P TIME     between reports (1s; 0 for none)    -H  clock times    -v  log each operation\n"
    "The client:\n"
    "  -o LIST     operations to choose from: read, write (default)\n"
    "  -d MIN:MAX  their sizes (4K)    -s SEED  for these choices\n"
    "  -A          data in active messages, not by tag    -k SIZE  the most in a tagged message\n"
    "  -i COUNT    operations (1000; 0 for no end)    -l TIME  the longest to run (inf)\n"
    "  -w COUNT    operations in flight (16)    -a COUNT  of them to one server (16)\n"
    "  -n TIME     to wait for a connection (20s)    -t TIME  to wait for an answer (50s)\n"
    "  -C ID       a client id to send    -I ADDRESS  the address to connect from\n";

struct io_options io = {.operations = {WRITE},
                        .operation_count = 1,
                        .port = 1337,
                        .least = 4096,
                        .most = 4096,
                        .chunk = IO_MAX_SIZE,
                        .iterations = 1000,
                        .window = 16,
                        .connection_window = 16,
                        .retries = UINT64_MAX,
                        .connect_timeout = 20,
                        .timeout = 50,
                        .retry_interval = 5,
                        .run_time = INFINITY,
                        .report_interval = 1};

static volatile sig_atomic_t is_interrupted;

void io_log(const char *source, const char *format, ...)
{
    struct timespec now;
    char stamp[64];
    va_list args;

    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof(stamp), io.clock_time ? "%a %b %d %T" : "%s", localtime(&now.tv_sec));
    printf("[%s.%06ld] [%s] ", stamp, now.tv_nsec / 1000, source);
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

/* Of one operation, or with both of their sum: the least and the most for a connection, and all. */
static char *summarize(bool reads, bool writes, double seconds)
{
    uint64_t least = UINT64_MAX, most = 0, total = 0, bytes = 0;
    const struct connection *connection;
    const char *slowest = "";

    ucs_list_for_each(connection, &io_connections, in_all) {
        const struct tally *recent = connection->recent;
        uint64_t operations = reads * recent[READ].operations + writes * recent[WRITE].operations;

        slowest = operations < least ? connection->name : slowest;
        least = ucs_min(least, operations);
        most = ucs_max(most, operations);
        total += operations;
        bytes += recent[writes ? WRITE : READ].bytes;
    }
    if (reads && writes)
        return tool_format("total min:%" PRIu64 " max:%" PRIu64 " total:%" PRIu64 " | ", least,
                           most, total);
    return tool_format("%s %g MBs min:%" PRIu64 "(%s) max:%" PRIu64 " total:%" PRIu64 " | ",
                       reads ? "read" : "write", (double)bytes / seconds / UCS_MBYTE, least,
                       slowest, most, total);
}

static void report(bool is_client, bool is_last)
{
    static double last;
    struct connection *connection;
    unsigned up = 0, all = 0;
    double now = bench_now();

    last = last == 0 ? now : last;
    if (io.report_interval == 0 || (!is_last && now - last < io.report_interval))
        return;
    char *parts[] = {summarize(true, true, 0), summarize(true, false, now - last),
                     summarize(false, true, now - last)};
    ucs_list_for_each(connection, &io_connections, in_all) {
        memset(connection->recent, 0, sizeof(connection->recent));
        up += connection->is_up;
        all++;
    }
    io_log("DEMO",
           is_client ? "%s%s%sactive:%u/%u buffers:%" PRIu64
                     : "%.0s%s%sactive: %u/%u, buffers:%" PRIu64,
           parts[0], all > 0 ? parts[1] : "", all > 0 ? parts[2] : "", up, all, io_buffers);
    for (size_t i = 0; i < COUNT(parts); i++)
        free(parts[i]);
    last = now;
}

static struct connection *add_connection(const struct addrinfo *server, const void *address)
{
    struct connection *connection = tool_zeros(sizeof(*connection));

    connection->server = server;
    connection->since = -INFINITY;
    ucs_sockaddr_str(address, connection->name, sizeof(connection->name));
    ucs_list_add_tail(&io_connections, &connection->in_all);
    return connection;
}

static void disconnect(struct connection *connection)
{
    if (connection->is_up)
        io_log("DEMO", "disconnecting connection %s with status %s", connection->name,
               ucs_status_string(connection->status));
    io_disconnect(connection);
}

static void remove_connections(bool all)
{
    struct connection *connection, *following;

    ucs_list_for_each_safe(connection, following, &io_connections, in_all) {
        if (!all && connection->status == UCS_OK)
            continue;
        disconnect(connection);
        ucs_list_del(&connection->in_all);
        if (connection->server != NULL)
            freeaddrinfo((struct addrinfo *)connection->server);
        free(connection);
    }
}

static void on_client(ucp_conn_request_h request, void *arg)
{
    ucp_conn_request_attr_t client = {.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR |
                                                    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID};

    (void)arg;
    bench_check(ucp_conn_request_query(request, &client), "identify a client");
    struct connection *connection = add_connection(NULL, &client.client_address);
    io_log("UCX", "got new connection request %p from client %s client_id %" PRIu64,
           (void *)request, connection->name, client.client_id);
    io_connect(connection, (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                             .conn_request = request});
}

static void serve(ucp_worker_h worker)
{
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(io.port)};
    const ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                        UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                          .sockaddr = {(struct sockaddr *)&any, sizeof(any)},
                                          .conn_handler.cb = on_client};
    ucp_listener_attr_t bound = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    char name[UCS_SOCKADDR_STRING_LEN];
    ucp_listener_h listener;
    ucs_status_t status;

    for (uint64_t attempt = 1; (status = ucp_listener_create(worker, &params, &listener)) != UCS_OK;
         attempt++) {
        if (attempt >= io.retries || is_interrupted || status != UCS_ERR_BUSY)
            bench_check(status, "listen");
        for (double end = bench_now() + io.retry_interval; bench_now() < end && !is_interrupted;)
            io_progress();
    }
    bench_check(ucp_listener_query(listener, &bound), "find the listener's port");
    io_log("UCX", "started listener %p on %s", (void *)listener,
           ucs_sockaddr_str((struct sockaddr *)&bound.sockaddr, name, sizeof(name)));
    while (!is_interrupted) {
        io_progress();
        remove_connections(false);
        report(false, false);
    }
    ucp_listener_destroy(listener);
}

static void connect_to_server(struct connection *connection)
{
    struct addrinfo *source = io.source != NULL ? tool_resolve(io.source, 0, AF_UNSPEC) : NULL;
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
        .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER |
                 (io.client_id != 0 ? UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID : 0),
        .sockaddr = {connection->server->ai_addr, connection->server->ai_addrlen}};

    if (source != NULL) {
        params.field_mask |= UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
        params.local_sockaddr = (ucs_sock_addr_t){source->ai_addr, source->ai_addrlen};
    }
    connection->attempts++;
    io_connect(connection, params);
    if (source != NULL)
        freeaddrinfo(source);
}

/* Connects, times out and reconnects. False once the attempts are used up. */
static bool tend(struct connection *connection, unsigned index)
{
    double waited = bench_now() - connection->since;

    if (connection->is_up && connection->attempts > 0) {
        io_log("DEMO", "Connected to server [%u] %s after %" PRIu64 " attempts", index,
               connection->name, connection->attempts);
        connection->attempts = 0;
    }
    if (connection->is_up ? connection->outstanding > 0 && waited > io.timeout
                          : connection->ep != NULL && waited > io.connect_timeout)
        connection->status = UCS_ERR_TIMED_OUT;
    if (connection->status != UCS_OK) {
        if (!connection->is_up)
            io_log("DEMO", "Connect to server [%u] %s failed (retry %" PRIu64 "): %s", index,
                   connection->name, connection->attempts, ucs_status_string(connection->status));
        /* A lost connection counts as an attempt. */
        connection->attempts += connection->is_up;
        disconnect(connection);
    } else if (connection->ep == NULL && connection->attempts >= io.retries) {
        return false;
    } else if (connection->ep == NULL && waited >= io.retry_interval) {
        connect_to_server(connection);
    }
    return true;
}

/* Operations lost with a connection are made up for. Returns the status to print. */
static const char *run_client(void)
{
    for (double end = bench_now() + io.run_time;; report(true, false)) {
        uint64_t done = io_completed[READ] + io_completed[WRITE], outstanding = 0;
        struct connection *connection, *idlest = NULL;
        unsigned index = 0;

        if (is_interrupted || done >= io.iterations)
            return "OK";
        if (bench_now() >= end)
            return done > 0 ? "OK" : "run-time exceeded";
        ucs_list_for_each(connection, &io_connections, in_all) {
            if (!tend(connection, index++))
                return "connection retries exceeded";
            outstanding += connection->outstanding;
            if (connection->is_up &&
                (idlest == NULL || connection->outstanding < idlest->outstanding ||
                 (connection->outstanding == idlest->outstanding &&
                  connection->since < idlest->since)))
                idlest = connection;
        }
        if (idlest != NULL && idlest->outstanding < io.connection_window &&
            outstanding < io.window && done + outstanding < io.iterations) {
            enum operation operation = io.operations[rand_r(&io.seed) % io.operation_count];
            io_request(idlest, operation, io.least + rand_r(&io.seed) % (io.most - io.least + 1));
        } else {
            io_progress();
        }
    }
}

static void add_servers(char *text)
{
    const char *host = strsep(&text, ":");
    unsigned port =
        text != NULL ? tool_number("a port", strsep(&text, ":"), 1, UINT16_MAX) : io.port;
    unsigned count = text != NULL ? tool_number("a count of ports", text, 1, 65536 - port) : 1;

    for (unsigned i = 0; i < count; i++) {
        const struct addrinfo *server = tool_resolve(host, port + i, AF_INET);
        add_connection(server, server->ai_addr);
    }
}

static void read_option(int option, char *value)
{
    static const char *const operations[] = {"read", "write"};
    static const char counts[] = "kiwacC", times[] = "ntylP", switches[] = "vqAHz";
    uint64_t *count[] = {&io.chunk,   &io.iterations, &io.window, &io.connection_window,
                         &io.retries, &io.client_id};
    double *time[] = {&io.connect_timeout, &io.timeout, &io.retry_interval, &io.run_time,
                      &io.report_interval};
    bool *on[] = {&io.verbose, &io.validates, &io.by_active_message, &io.clock_time, &io.maps};
    const char name[] = {'-', (char)option, '\0'};

    if (strchr(counts, option) != NULL) {
        *count[strchr(counts, option) - counts] =
            tool_number(name, value, option != 'i', UINT64_MAX);
    } else if (strchr(times, option) != NULL) {
        *time[strchr(times, option) - times] = tool_seconds(name, value);
    } else if (strchr(switches, option) != NULL) {
        *on[strchr(switches, option) - switches] = true;
    } else if (option == 'p') {
        io.port = tool_number(name, value, 0, UINT16_MAX);
    } else if (option == 's') {
        io.seed = tool_number(name, value, 0, UINT32_MAX);
    } else if (option == 'm') {
        io.memory = tool_choice(name, value, memory_names, MEMORY_COUNT);
    } else if (option == 'I') {
        io.source = value;
    } else if (option == 'd') {
        io.least = tool_number("the least size", strsep(&value, ":"), 1, IO_MAX_SIZE);
        io.most = value == NULL ? io.least
                                : tool_number("the greatest size", value, io.least, IO_MAX_SIZE);
    } else if (option == 'o') {
        for (io.operation_count = 0; value != NULL; io.operation_count++) {
            if (io.operation_count == COUNT(io.operations))
                tool_refuse("-o takes at most %zu operations", COUNT(io.operations));
            io.operations[io.operation_count] =
                tool_choice(name, strsep(&value, ","), operations, 2);
        }
    } else {
        io_log("DEMO", "%s is an option of UCX's io_demo that has no effect here", name);
    }
}

static void on_signal(int number)
{
    is_interrupted = number;
}

int main(int argc, char **argv)
{
    static const char letters[] = "hk:i:w:a:c:C:n:t:y:l:P:vqAHzp:s:m:I:d:o:b:r:L:DV";
    const char *status = "OK";

    setvbuf(stdout, NULL, _IOLBF, 0);
    io.seed = (unsigned)(time(NULL) ^ getpid());
    for (int option; (option = tool_option(argc, argv, letters, NULL, usage)) != -1;)
        read_option(option, optarg);
    if (io.most / io.chunk > IO_MAX_CHUNKS)
        tool_refuse("-k can cut an operation into at most %d messages", IO_MAX_CHUNKS);
    io.iterations -= io.iterations == 0;
    io.chunk = ucs_min(io.chunk, IO_MAX_SIZE);
    for (int i = optind; i < argc; i++)
        add_servers(argv[i]);
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    io_log("DEMO", "Starting io_demo pid %d", getpid());
    io_log("DEMO", "UCX library path: %s", tool_library_path("libucp.so.0"));

    ucp_worker_h worker = io_open();
    if (optind == argc) {
        serve(worker);
    } else {
        io_log("DEMO", "random seed: %u", io.seed);
        report(true, false);
        status = run_client();
        report(true, true);
        io_log("DEMO", "completed %" PRIu64 " operations: %" PRIu64 " reads and %" PRIu64 " writes",
               io_completed[READ] + io_completed[WRITE], io_completed[READ], io_completed[WRITE]);
    }
    remove_connections(true);
    io_close();
    if (optind < argc)
        io_log("DEMO", "Client exit with status '%s'", status);
    return strcmp(status, "OK") == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* io_demo's options, and the traffic between its client and server. */
#ifndef SKIFF_IO_DEMO_H
#define SKIFF_IO_DEMO_H

#include "tool.h"

#include <ucs/datastruct/list.h>
#include <ucs/sys/sock.h>

#define IO_MAX_SIZE   (1UL << 30)
#define IO_MAX_CHUNKS 65536

enum operation {
    READ,
    WRITE
};

struct io_options {
    enum operation operations[16];
    unsigned operation_count, port, seed;
    uint64_t least, most, chunk, iterations, window, connection_window, retries, client_id;
    double connect_timeout, timeout, retry_interval, run_time, report_interval;
    const char *source;
    enum memory memory;
    bool verbose, validates, by_active_message, clock_time, maps;
};

struct tally {
    uint64_t operations, bytes;
};

struct connection {
    ucs_list_link_t in_all;
    ucp_ep_h ep; /* NULL while there is none */
    ucs_status_t status;
    bool is_up;
    uint64_t outstanding, attempts;
    double since; /* the last answer, or the start of the wait for one */
    struct tally recent[2];
    const struct addrinfo *server; /* on the client */
    char name[UCS_SOCKADDR_STRING_LEN];
};

extern struct io_options io;
extern ucs_list_link_t io_connections;
extern uint64_t io_completed[2], io_buffers;

__attribute__((format(printf, 2, 3))) void io_log(const char *source, const char *format, ...);
ucp_worker_h io_open(void);
void io_close(void);
/* Sleeps for a moment if nothing is under way. */
void io_progress(void);

/* `params` names the other end. A failure shows in the connection's status. */
void io_connect(struct connection *connection, ucp_ep_params_t params);
/* Abandons what is under way. */
void io_disconnect(struct connection *connection);
void io_request(struct connection *connection, enum operation operation, size_t size);

#endif

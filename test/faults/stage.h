/* Setting the stage for a fault: namespaces, other users, servers, and a look at this process. */
#ifndef SKIFF_FAULTS_STAGE_H
#define SKIFF_FAULTS_STAGE_H

#include "steps.h"

#include <netinet/in.h>
#include <unistd.h>

/* For waits of seconds, which should leave the processor to others. */
#define IDLE_UNTIL(worker, condition)                                                              \
    WAIT_UNTIL(condition, ucp_worker_progress(worker) != 0 || usleep(1000) == 0)

/* Skips unless this process may make these CLONE_NEW namespaces. New mounts stay private. */
void enter_namespaces(int kinds);
void mount_over(const char *folder, const char *type, const char *options);
/* Skips unless this process is root. Each number is another unprivileged user. */
void become_user(unsigned number);
/* Runs shell commands, and skips if this machine cannot. */
TEST_PRINTF(1) void arrange(const char *format, ...);
void write_file(const char *path, const char *text);

/* The names in a folder, such as /proc/self/fd. */
int count_entries(const char *folder);
/* The addresses that this process listens on by TCP over IPv4. Returns how many. */
int find_listening(struct sockaddr_in *found, int most);

/* Both ends: every kind of operation, small and large, with every byte checked. */
void try_operations(test_peer_t *peer, size_t large);
/* Fails unless the endpoint's description has that text, such as "tcp/lo". */
void check_path(ucp_ep_h ep, const char *expected);

/* A listener that notes requests and leaves them unanswered. */
typedef struct {
    ucp_listener_h listener;
    struct sockaddr_in address;
    ucp_conn_request_h request;
    int requests;
} server_t;

ucs_status_t server_open(server_t *server, ucp_worker_h worker, const char *ip);
/* Each of these two sets peer->ep. */
ucs_status_t server_accept(server_t *server, test_peer_t *peer);
ucs_status_t client_connect(test_peer_t *peer, const struct sockaddr_in *address);
/* Both ends: the receiving end listens. */
void serve(test_peer_t *peer, server_t *server, const char *ip);
/* Both ends: connects them through that listener. */
void connect_by_listener(test_peer_t *peer, server_t *server);

#endif

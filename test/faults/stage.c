/* Implements stage.h. */
#include "stage.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    FIRST_USER = 61000
};

void enter_namespaces(int kinds)
{
    if (unshare(kinds) != 0 ||
        ((kinds & CLONE_NEWNS) && mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0))
        test_skip("needs root, to make namespaces: %s", strerror(errno));
}

void mount_over(const char *folder, const char *type, const char *options)
{
    if (mount(type, folder, type, 0, options) != 0)
        test_skip("cannot mount %s on %s: %s", type, folder, strerror(errno));
}

void become_user(unsigned number)
{
    const uid_t id = FIRST_USER + number;

    if (setgroups(0, NULL) != 0 || setgid(id) != 0 || setuid(id) != 0)
        test_skip("needs root, to become another user: %s", strerror(errno));
    /* A change of user clears both. */
    prctl(PR_SET_DUMPABLE, 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void arrange(const char *format, ...)
{
    char script[1024];
    char *words[] = {"sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin; eval \"$0\"", script, NULL};
    va_list args;
    pid_t shell;
    int status;

    va_start(args, format);
    CHECK(vsnprintf(script, sizeof(script), format, args) < (int)sizeof(script));
    va_end(args);
    CHECK_EQ(0, posix_spawn(&shell, "/bin/sh", NULL, NULL, words, environ));
    CHECK_EQ(shell, waitpid(shell, &status, 0));
    if (status != 0)
        test_skip("this machine cannot run: %s", script);
}

void write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT, 0644);

    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        test_skip("cannot write %s: %s", path, strerror(errno));
    close(fd);
}

int count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    int count = 0;

    CHECK(listing != NULL);
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;)
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count;
}

int find_listening(struct sockaddr_in *found, int most)
{
    int count = 0;

    for (int fd = 0; fd < 256 && count < most; fd++) {
        int listens = 0;

        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof(listens)});
        count +=
            listens &&
            getsockname(fd, (struct sockaddr *)&found[count], &(socklen_t){sizeof(*found)}) == 0 &&
            found[count].sin_family == AF_INET;
    }
    return count;
}

void try_operations(test_peer_t *peer, size_t large)
{
    transfer_t transfer = transfer_new(peer, TEST_HOST, TEST_HOST, large);

    for (int i = 0; i < 2 * OPERATIONS; i++) {
        transfer.operation = i / 2;
        CHECK(transfer_works_at(peer, &transfer, i % 2 ? large : 50));
    }
    transfer_free(&transfer);
    CHECK_EQ(0, peer->errors);
}

void check_path(ucp_ep_h ep, const char *expected)
{
    char *text;

    CAPTURE(text, ucp_ep_print_info(ep, stream));
    CHECK_CONTAINS(expected, text);
    free(text);
}

static void note_request(ucp_conn_request_h request, void *arg)
{
    server_t *server = arg;

    server->request = request;
    server->requests++;
}

ucs_status_t server_open(server_t *server, ucp_worker_h worker, const char *ip)
{
    ucp_listener_params_t params = {
        .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
        .sockaddr = {(struct sockaddr *)&server->address, sizeof(server->address)},
        .conn_handler = {note_request, server}};
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    ucs_status_t status;

    *server = (server_t){.address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(ip)}};
    status = ucp_listener_create(worker, &params, &server->listener);
    if (status == UCS_OK && (status = ucp_listener_query(server->listener, &attr)) == UCS_OK)
        memcpy(&server->address, &attr.sockaddr, sizeof(server->address));
    return status;
}

ucs_status_t server_accept(server_t *server, test_peer_t *peer)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                              .conn_request = server->request};

    server->request = NULL;
    return test_peer_try_endpoint(peer, params, &peer->ep);
}

ucs_status_t client_connect(test_peer_t *peer, const struct sockaddr_in *address)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
                              .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                              .sockaddr = {(const struct sockaddr *)address, sizeof(*address)}};

    return test_peer_try_endpoint(peer, params, &peer->ep);
}

void serve(test_peer_t *peer, server_t *server, const char *ip)
{
    *server = (server_t){0};
    if (peer->receives)
        CHECK_OK(server_open(server, peer->worker, ip));
    test_peer_share(peer, peer->receives, &server->address, sizeof(server->address));
}

void connect_by_listener(test_peer_t *peer, server_t *server)
{
    if (peer->sends) {
        CHECK_OK(client_connect(peer, &server->address));
    } else {
        PROGRESS_UNTIL(peer->worker, server->request != NULL);
        CHECK_OK(server_accept(server, peer));
    }
    round_trip(peer);
    if (peer->receives)
        ucp_listener_destroy(server->listener);
}

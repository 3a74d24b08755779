/*
 * Both ends of the handshake: no link comes up without the proof or the listener's consent, and no
 * descriptor stays behind. This thread holds the service lock and plays the service thread.
 *
 * An input is a role, and then greetings, each after a byte of `enum trick`.
 */
#include <uct/wireup/handshake.h>

#include "fuzz.h"

#include <unistd.h>

enum role {
    ANSWERS_NEIGHBOUR,
    ANSWERS_OTHER_HOST,
    LISTENS,
    DIALS,
    ASKS_LISTENER,
    ROLES
};

enum trick {
    PROVES = 1 << 0,
    SENDS_DESCRIPTORS = 1 << 1,
    SENDS_WRONG_ONES = 1 << 2,
    SPLITS = 1 << 3,
    HANGS_UP = 1 << 4,
};

static const struct skiff_net_devices no_devices;
static struct skiff_port port;
static struct skiff_address mock; /* of this file's own socket, the only one that is dialled */
static struct sockaddr_un mock_name;
static ucs_sock_addr_t mock_server = {(struct sockaddr *)&mock_name, 0};
static int mock_listener, segment_fd;

void fuzz_set_up(void)
{
    const struct skiff_port_settings settings = {.paths = SKIFF_PATH_SHM,
                                                 .devices = &no_devices,
                                                 .peer_timeout = SKIFF_SECOND,
                                                 .can_sleep = true};

    CHECK_OK(skiff_port_open(&port, &settings));
    mock = port.address;
    skiff_random(&mock.id, sizeof(mock.id));
    mock_server.addrlen = skiff_local_socket_name(mock.id, &mock_name);
    mock_listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    CHECK_EQ(0, bind(mock_listener, mock_server.addr, mock_server.addrlen));
    CHECK_EQ(0, listen(mock_listener, 8));
    CHECK((segment_fd = skiff_shm_create_segment(64 * 1024)) >= 0);
}

static struct skiff_link *the_link(void)
{
    return ucs_list_is_empty(&port.links) ? NULL
                                          : ucs_list_head(&port.links, struct skiff_link, in_port);
}

/* Lets the link act, and follows it to the newest connection. */
static void serve(int *fd)
{
    struct skiff_link *link;

    for (int turn = 0; turn < 3 && (link = the_link()) != NULL; turn++) {
        if (link->state == SKIFF_LINK_REQUESTED)
            skiff_link_accept(link, &port);
        else if (link->state == SKIFF_LINK_CONNECTING && link->socket.events != 0)
            link->socket.ready(&link->socket);
    }
    for (int newer; (newer = accept(mock_listener, NULL, NULL)) >= 0; *fd = newer)
        skiff_close(fd);
}

static int begin(enum role role)
{
    struct skiff_listener listener = {.port = &port, .owner = role == LISTENS ? &port : NULL};
    struct sockaddr_storage names[2];
    struct skiff_link *link;
    int pair[2] = {-1, -1};

    if (role == DIALS) {
        REQUIRE(skiff_link_dial(&port, &mock, 0, 0, &link) == UCS_OK);
    } else if (role == ASKS_LISTENER) {
        REQUIRE(skiff_link_request(&port, &mock_server, NULL, 0, names, &link) == UCS_OK);
    } else {
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
        skiff_handshake_answer(&listener, pair[1], role == ANSWERS_NEIGHBOUR);
    }
    serve(&pair[0]);
    return pair[0];
}

static void send_greeting(int *fd, struct skiff_greeting *greeting, uint8_t tricks)
{
    const int right[] = {port.doorbell_fd, port.wake_fd, segment_fd};
    const int wrong[] = {port.wake_fd, mock_listener, port.doorbell_fd, segment_fd};
    const bool is_wrong = tricks & SENDS_WRONG_ONES;
    const size_t size = is_wrong ? (1 + (tricks >> 6)) * sizeof(int) : sizeof(right);
    union {
        char bytes[CMSG_SPACE(sizeof(wrong))];
        struct cmsghdr header;
    } control = {.header = {CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec first = {greeting, tricks & SPLITS ? 1 + (tricks >> 5) * 9U : sizeof(*greeting)};
    const struct msghdr message = {.msg_iov = &first,
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen =
                                       tricks & SENDS_DESCRIPTORS ? CMSG_SPACE(size) : 0};

    memcpy(CMSG_DATA(&control.header), is_wrong ? wrong : right, size);
    sendmsg(*fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (tricks & HANGS_UP)
        skiff_close(fd);
    serve(fd);
    if (tricks & SPLITS) {
        send(*fd, (char *)greeting + first.iov_len, sizeof(*greeting) - first.iov_len,
             MSG_NOSIGNAL | MSG_DONTWAIT);
        serve(fd);
    }
}

static void prove(const struct skiff_link *link, struct skiff_greeting *greeting, bool answers)
{
    struct skiff_handshake handshake = *link->handshake;

    if (!answers)
        handshake.challenge = *greeting;
    skiff_greeting_prove(&handshake, answers ? SKIFF_PROOF : SKIFF_CHALLENGE,
                         answers ? port.address.secret : handshake.peer.secret, greeting->proof);
}

void fuzz_one(input_t *input)
{
    const enum role role = input_byte(input) % ROLES;
    bool may_connect = role == LISTENS || role == ASKS_LISTENER;
    struct skiff_link *link;

    skiff_service_lock();
    const uint64_t descriptors = fuzz_open_descriptors();
    int fd = begin(role);
    while (input->left > 0 && (link = the_link()) != NULL && link->handshake != NULL) {
        const uint8_t tricks = input_byte(input);
        struct skiff_greeting greeting = {"Skiff", SKIFF_WIRE_VERSION, .to = port.address.id,
                                          .host = port.address.host};

        input_damage(input, &greeting, sizeof(greeting));
        greeting.from = mock.id;
        if (tricks & PROVES)
            prove(link, &greeting, role < DIALS);
        may_connect |= tricks & PROVES;
        send_greeting(&fd, &greeting, tricks);
    }
    if ((link = the_link()) != NULL) {
        REQUIRE(may_connect || link->state != SKIFF_LINK_CONNECTED);
        skiff_link_close(link);
    }
    serve(&fd);
    skiff_close(&fd);
    REQUIRE(the_link() == NULL && port.stranger_count == 0);
    REQUIRE(fuzz_open_descriptors() == descriptors);
    skiff_service_unlock();
}

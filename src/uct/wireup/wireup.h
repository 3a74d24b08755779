/*
 * Making links. The service thread runs both ends of the exchange, so neither application has to
 * make a call, and the outcome arrives as news of the port.
 */
#ifndef SKIFF_UCT_WIREUP_H
#define SKIFF_UCT_WIREUP_H

#include <uct/port.h>

/*
 * Returns link `number` to the port at `peer`, dialling unless the peer has begun it. The peer
 * knows the link as `peer_number`. Where those and the ports are equal, it is a loop.
 */
ucs_status_t skiff_link_dial(struct skiff_port *port, const struct skiff_address *peer,
                             uint64_t number, uint64_t peer_number, struct skiff_link **link);

/* The transport that a dial would try first, or NULL if there is none. */
const struct skiff_transport *skiff_link_foresee(const struct skiff_port *port,
                                                 const struct skiff_address *peer,
                                                 bool avoids_loop);

/* The process of a port on this host, as the kernel names it to us; 0 if it is out of sight. */
pid_t skiff_neighbour_pid(uint64_t port_id);

/* Dials a listener, and fills in the local and the remote name. `local` may be NULL. */
ucs_status_t skiff_link_request(struct skiff_port *port, const ucs_sock_addr_t *server,
                                const ucs_sock_addr_t *local, uint64_t client_id,
                                struct sockaddr_storage *names, struct skiff_link **link);

/* The local and the remote name of a link in state REQUESTED. */
void skiff_link_names(const struct skiff_link *link, struct sockaddr_storage *names);

/* Answers a link in state REQUESTED. Accepting moves it to `port`; rejecting closes it. */
void skiff_link_accept(struct skiff_link *link, struct skiff_port *port);
void skiff_link_reject(struct skiff_link *link);

/* Listens for clients, which appear as news in state REQUESTED. */
ucs_status_t skiff_listener_open(struct skiff_listener *listener, struct skiff_port *port,
                                 const ucs_sock_addr_t *name, void *owner);
void skiff_listener_close(struct skiff_listener *listener);

/* Waits for the port's lingering sockets, for as long as their peers keep taking bytes. */
void skiff_port_await_delivery(const struct skiff_port *port);

/* The rest is for the port, under the service lock. */

/* Takes a closing link's TCP socket, if what it has sent may still be lost. */
void skiff_link_linger(struct skiff_link *link);

/* Opens the port's own listeners, and enters them in its address. */
ucs_status_t skiff_port_listen(struct skiff_port *port);
void skiff_handshake_end(struct skiff_link *link);

#endif

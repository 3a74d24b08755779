/*
 * What ports and the wire-up see of the fabric transport, which reaches RDMA networks through
 * libfabric's reliable-datagram endpoints. Without libfabric, absent.c stands in for it.
 */
#ifndef SKIFF_UCT_FABRIC_H
#define SKIFF_UCT_FABRIC_H

#include <uct/port.h>

/*
 * Opens the port's endpoint on first use, under the service lock. Returns a number that is equal
 * for ports that can talk to each other, or 0 if the port has no fabric.
 */
uint64_t skiff_fabric_kind(struct skiff_port *port);

/* Waits until what the port's closed links have sent has arrived. Needs no lock. */
void skiff_fabric_close(struct skiff_port *port);

/* The next four are for port->active_fabric, and need the port's lock. */

/* Makes progress, and puts the links that have frames on the hot list. */
void skiff_fabric_poll(struct skiff_fabric *fabric);

/* Whether the fabric's descriptor will show the next event. If not, a poll is due. */
bool skiff_fabric_can_sleep(struct skiff_fabric *fabric);

/* Whether it has work that needs polls, whatever its links do. */
bool skiff_fabric_is_busy(const struct skiff_fabric *fabric);

/* Reports the links whose packets do not arrive. A chore. */
void skiff_fabric_check_peers(struct skiff_fabric *fabric);

/* Takes the region of that name back from the peers of every port. Any thread may call it. */
void skiff_fabric_recall(uint64_t region);

/* The libfabric domain of an open port, such as mlx5_0. */
const char *skiff_fabric_device_name(const struct skiff_port *port);

#endif

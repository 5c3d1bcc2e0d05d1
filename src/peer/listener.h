/* Where control channels are accepted, and dialled. The service thread's alone. */
#pragma once

#include "runtime/own_fd.h"
#include "stats/reason.h"
#include "util/address.h"
#include "util/clock.h"

/*
 * Listens for a while at `address`, or within this host if that is NULL. Gives its port, and a
 * datagram socket from which to send the hello.
 */
enum reason listener_open(const struct endpoint *address, uint16_t *port, int *sender);
long listener_send(int sender, const void *hello, size_t length, const void *address,
                   socklen_t size);

enum reason listener_dial_local(uint64_t identity, struct own_fd *socket);

/* From the local address in `tuple`, whose port it fills in. The connect goes on afterwards. */
enum reason listener_dial_network(struct tuple *tuple, struct own_fd *socket);

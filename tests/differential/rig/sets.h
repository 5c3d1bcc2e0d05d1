/* epoll sets, with every call noted. Members are told apart by a tag in all 64 bits of the data. */
#pragma once

#include <stdint.h>
#include <sys/epoll.h>

#include "rig/puppet.h"

int new_set(void);
int set_with(int fd, unsigned events); /* a new set, with one member tagged 0 */
void control(int set, int operation, int fd, unsigned events, unsigned tag);
void rearm_unnoted(int set, int fd, unsigned events); /* with tag 0 */

/* Bytes that nobody waits for go back to TCP after a second, which a slow machine may take. */
void watch_by_epoll(struct end *end);
void stop_watching(struct end *end);

/* Notes the events in the order of their tags, since the kernel promises none. */
void see_set(int set, int timeout_ms);

unsigned tag_of(const struct epoll_event *event);

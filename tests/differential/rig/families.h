/* Each family of calls behind one signature, so that a case can try every member. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

struct transfer_call {
    const char *name;
    long (*call)(int fd, char *bytes, size_t size, int flags);
    bool takes_flags;
};

struct wait_call {
    const char *name;
    /* Returns the events that it reported, 0 on a timeout, or -1. A timeout of -1 is none. */
    long (*call)(int fd, int events, int timeout_ms, const sigset_t *mask);
    bool takes_mask;
};

struct dup_call {
    const char *name;
    int (*call)(int fd);
};

extern const struct transfer_call send_calls[8];
extern const struct transfer_call receive_calls[7];
extern const struct wait_call wait_calls[7];
extern const struct dup_call dup_calls[6];

/* Calls it, and notes the outcome. */
void see_wait(const struct wait_call *wait, int fd, int events, int timeout_ms);

/* An unnamed file that holds these bytes, positioned at its start. */
int file_holding(const void *bytes, size_t size);

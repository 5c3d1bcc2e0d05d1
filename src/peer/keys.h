/* A subject's keys, from the secret or from `shunt vouch`. The service thread's, and it never
 * waits. */
#pragma once

#include "peer/seal.h"

struct key_request {
    void (*answered)(struct key_request *request); /* after REASON_PENDING: call keys_get again */
    struct subject subject;
    struct keys keys;

    enum reason state;
    uint64_t id;
    uint64_t asked_at;
    struct key_request *prev, *next;
};

/* REASON_NONE once `keys` are those of `subject`. A failure is told once, and then it asks anew. */
enum reason keys_get(struct key_request *request, const struct subject *subject);
void keys_cancel(struct key_request *request);

/* Whether the service has left some request unanswered for longer than it should. */
bool keys_are_late(void);

/* One call that sends or receives, in a form that the dice pick from the end's habits. */
#pragma once

#include "end.h"

/* One direction of one step. */
struct flow {
    struct end *end;
    struct dice dice;
    uint64_t left;
    uint32_t piece;
    bool reads_to_end;
    FILE *file;     /* if the step uses stdio */
    int file_error; /* which came with some bytes, and is owed to the next call */
};

struct outcome {
    const char *call;
    size_t size;
    ssize_t result;
    int error;
    bool is_peek;
    bool takes_all; /* Undisturbed on a blocking socket, it does not stop short. */
};

struct outcome call_send(struct flow *flow);

/* The bytes are at the start of the end's buffer. */
struct outcome call_receive(struct flow *flow);

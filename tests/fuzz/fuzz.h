/* libFuzzer's entry points, and a way to take an input apart. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "util/compiler.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define INSIST(condition) ((condition) ? (void)0 : abort())

struct input {
    const uint8_t *data;
    size_t left;
};

/* What lies beyond the input's end reads as zero. */
static inline void take(struct input *input, void *target, size_t size)
{
    size_t given = min_u64(size, input->left);

    memset(target, 0, size);
    memcpy(target, input->data, given);
    input->data += given;
    input->left -= given;
}

static inline uint64_t take_number(struct input *input, size_t size)
{
    uint64_t number = 0;

    take(input, &number, size);
    return number;
}

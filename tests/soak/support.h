/* Time, shared files and fatal errors, for the runner and the programs alike. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* For calls that fail only if the rig or the machine is at fault. */
#define MUST(call) must((long)(call), #call)
long must(long result, const char *what);

uint64_t now_us(void);

/* Signals do not cut it short. */
void sleep_us(uint64_t us);

/* A file in memory, which other processes open by its path for as long as its maker has it. */
struct shared_file {
    int fd;
    char path[64];
};

struct shared_file shared_file_create(size_t size);
void *shared_file_map(const char *path, size_t size);

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* What the kernel itself knows about a TCP socket, whatever is preloaded. */
#pragma once

#include <stdint.h>

struct kernel_view {
    unsigned state; /* TCP_ESTABLISHED and so on */
    uint64_t bytes_sent;
    uint64_t bytes_received;
};

void kernel_prepare(void);
struct kernel_view kernel_view(int fd);

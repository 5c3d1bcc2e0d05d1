#include "kernel.h"

#include <linux/tcp.h>
#include <netinet/in.h>

#include "../unhooked.h"
#include "support.h"

static __typeof__(getsockopt) *libc_getsockopt;

void kernel_prepare(void)
{
    libc_getsockopt = unhooked("getsockopt");
}

uint64_t kernel_bytes_received(int fd)
{
    struct tcp_info info = {0};

    MUST(libc_getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
    return info.tcpi_bytes_received;
}

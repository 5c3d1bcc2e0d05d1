#include "rig/kernel.h"

#include <linux/tcp.h>
#include <netinet/in.h>

#include "../../unhooked.h"
#include "rig/trace.h"

static __typeof__(getsockopt) *libc_getsockopt;

void kernel_prepare(void)
{
    libc_getsockopt = unhooked("getsockopt");
}

struct kernel_view kernel_view(int fd)
{
    struct tcp_info info = {0};

    MUST(libc_getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
    return (struct kernel_view){
        .state = info.tcpi_state,
        .bytes_sent = info.tcpi_bytes_sent - info.tcpi_bytes_retrans,
        .bytes_received = info.tcpi_bytes_received,
    };
}

/* What `shunt doctor --listen` reads from whoever connects. */
#include <unistd.h>

#include "cli/doctor/probe.h"
#include "cli/timing.h"
#include "fuzz.h"

double monotonic_seconds(void)
{
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct probe_result result = {0};
    int ends[2];

    INSIST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    INSIST(write(ends[0], data, size) == (ssize_t)size && shutdown(ends[0], SHUT_WR) == 0);
    probe_exchange(ends[1], false, &(struct probe_request){.size = 1}, &result);
    INSIST(result.outcome == PROBE_COMPLETE || result.problem[0]);
    close(ends[0]);
    close(ends[1]);
    return 0;
}

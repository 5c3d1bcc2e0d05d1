#include "runtime/fault.h"

#include <inttypes.h>

#include "runtime/log.h"
#include "stats/counters.h"
#include "util/clock.h"

void fault_note(enum fault fault, const char *cause)
{
    static const char *const texts[FAULTS] = {
        [FAULT_link_failures] = "an RDMA link has failed",
        [FAULT_failovers] = "a connection has returned to TCP, since its link failed",
        [FAULT_failed_probes] = "an RDMA link could not be made, so its connections stay on TCP",
        [FAULT_stalls] = "an RDMA link's writes have gone unacknowledged for a second",
    };
    static PER_PROCESS _Atomic uint64_t quiet_until[FAULTS];
    uint64_t count = __atomic_add_fetch(&FAULTS_OF(counters_header())[fault], 1, __ATOMIC_RELAXED);
    uint64_t until = quiet_until[fault];

    if (!time_until(until) &&
        atomic_compare_exchange_strong(&quiet_until[fault], &until, deadline_after(LOG_PAUSE)))
        log_warn("%s (%" PRIu64 " so far)%s%s", texts[fault], count, cause ? ": " : "",
                 cause ? cause : "");
}

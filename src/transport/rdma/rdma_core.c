#include "transport/rdma/rdma_core.h"

#include <errno.h>
#include <string.h>

#include "memory/budget.h"
#include "runtime/log.h"
#include "runtime/worker.h"
#include "util/newer.h"

#define SYMBOL(name) LIBRARY_SYMBOL(rdma, name)

struct rdma_core rdma;

/* A forked child inherits this, as it does the library. */
static bool loaded;

/* Older kernels give a forked child the pinned page, and leave the parent a copy. */
static void prepare_for_fork(void)
{
    static struct {
        LIBRARY_FUNCTION(ibv_is_fork_initialized)
    } recent;
    static const struct library_symbol symbols[] = {
        LIBRARY_SYMBOL(recent, ibv_is_fork_initialized)};

    if (!library_open("libibverbs.so.1", symbols, COUNT_OF(symbols)) ||
        recent.ibv_is_fork_initialized() != IBV_FORK_UNNEEDED)
        rdma.ibv_fork_init();
}

enum reason rdma_core_open(void)
{
    static const struct library_symbol symbols[] = {VERBS_FUNCTIONS(SYMBOL)};

    /* The library's own locks may have been taken at that moment. */
    if (worker_was_forked_in_job())
        return REASON_FORKED;
    if (loaded)
        return REASON_NONE;
    errno = 0;
    loaded = library_open("libibverbs.so.1", symbols, COUNT_OF(symbols));

    enum reason reason = errno == EMFILE ? REASON_NO_DESCRIPTORS : REASON_NO_RDMA_CORE;
    if (loaded)
        prepare_for_fork();
    return loaded ? REASON_NONE : reason;
}

enum reason rdma_core_failure(const char *call)
{
    int error = errno;

    log_debug("%s failed: %s", call, error_text(error));
    if (error == EMFILE || error == ENFILE)
        return REASON_NO_DESCRIPTORS;
    if (error != ENOMEM && error != EPERM)
        return REASON_LINK_FAILED;
    budget_note_refusal();
    return REASON_MEMLOCK;
}

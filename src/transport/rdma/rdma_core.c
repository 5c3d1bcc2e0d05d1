#include "transport/rdma/rdma_core.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"

#define SYMBOL(name) LIBRARY_SYMBOL(rdma, name)

struct rdma_core rdma;

/* Older kernels give a forked child the pinned page, and leave the parent a copy. */
static void prepare_for_fork(void)
{
    static struct {
        LIBRARY_FUNCTION(ibv_is_fork_initialized)
    } recent;
    static const struct library_symbol symbols[] = {
        LIBRARY_SYMBOL(recent, ibv_is_fork_initialized)};

    if (!library_open("libibverbs.so.1", symbols, COUNT_OF(symbols)) ||
        recent.ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        rdma.ibv_fork_init();
}

enum reason rdma_core_open(void)
{
    static const struct library_symbol verbs[] = {VERBS_FUNCTIONS(SYMBOL)};
    static const struct library_symbol cm[] = {CM_FUNCTIONS(SYMBOL)};
    static PER_PROCESS bool opened_here;

    /* A child inherits this, and the libraries have no way to start afresh. */
    static _Atomic bool begun;

    if (begun)
        return opened_here ? REASON_NONE : REASON_FORKED;
    begun = true;
    errno = 0;
    opened_here = library_open("libibverbs.so.1", verbs, COUNT_OF(verbs)) &&
                  library_open("librdmacm.so.1", cm, COUNT_OF(cm));
    if (opened_here)
        prepare_for_fork();
    begun = opened_here;
    return opened_here       ? REASON_NONE
           : errno == EMFILE ? REASON_NO_DESCRIPTORS
                             : REASON_NO_RDMA_CORE;
}

enum reason rdma_core_failure(const char *call)
{
    int error = errno;

    log_debug("%s failed: %s", call, strerrordesc_np(error));
    if (error == EMFILE || error == ENFILE)
        return REASON_NO_DESCRIPTORS;
    return error == ENOMEM || error == EPERM ? REASON_MEMLOCK : REASON_LINK_FAILED;
}

#include "memory/placement.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <numaif.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "runtime/library.h"
#include "runtime/real.h"

enum { NODES_MAX = 1024, WORD_BITS = sizeof(unsigned long) * CHAR_BIT };

static struct {
    LIBRARY_FUNCTION(mbind)
} numa;

/* Setting it pairs with each test of it, after which `numa` can be called. */
static _Atomic bool available;

/* Hardened services are killed for the calls on memory policy, and containers are refused them. */
static bool is_filtered(void)
{
    return sys(SYS_prctl, PR_GET_SECCOMP) > 0;
}

void placement_init(void)
{
    static const struct library_symbol symbols[] = {LIBRARY_SYMBOL(numa, mbind)};
    static _Atomic bool tried;

    if (atomic_exchange(&tried, true))
        return;
    /* Loading libnuma reads much of sysfs, which a host with one node is spared. */
    if (sys(SYS_faccessat, AT_FDCWD, "/sys/devices/system/node/node1", F_OK) == 0 && !is_filtered())
        available = library_open("libnuma.so.1", symbols, COUNT_OF(symbols));
}

#if !__GLIBC_PREREQ(2, 29)
#define getcpu(cpu, node) sys(SYS_getcpu, cpu, node)
#endif

int placement_current_node(void)
{
    unsigned cpu = 0;
    unsigned node = 0;

    return getcpu(&cpu, &node) == 0 ? (int)node : NODE_ANY;
}

void placement_prefer(void *memory, size_t size, int node)
{
    unsigned long nodes[NODES_MAX / WORD_BITS] = {0};
    int saved = errno;

    if (!available || node < 0 || node >= NODES_MAX - 1 || is_filtered())
        return;
    nodes[node / WORD_BITS] = 1UL << node % WORD_BITS;
    numa.mbind(memory, size, MPOL_PREFERRED, nodes, NODES_MAX, 0);
    errno = saved;
}

/* An adapter translates huge pages with fewer misses, and the kernel pins them faster. */
char *placement_map(size_t size, int node)
{
    size_t slack = size % HUGE_PAGE ? 0 : HUGE_PAGE;
    char *memory = sys_map(size + slack, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (!memory)
        return NULL;
    if (slack) {
        size_t before = -(uintptr_t)memory % HUGE_PAGE;

        sys(SYS_munmap, memory, before);
        memory += before;
        sys(SYS_munmap, memory + size, slack - before);
        sys(SYS_madvise, memory, size, MADV_HUGEPAGE);
    }
    sys(SYS_madvise, memory, size, MADV_DONTFORK);
    placement_prefer(memory, size, node);
    return memory;
}

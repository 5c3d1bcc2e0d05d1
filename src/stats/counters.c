#include "stats/counters.h"

static PER_PROCESS struct counters_header *_Atomic published;
static PER_PROCESS struct counters_header unpublished;

struct counters_header *counters_header(void)
{
    struct counters_header *header = load_acquire(&published);

    return header ? header : &unpublished;
}

void counters_move(struct counters_header *header)
{
    store_release(&published, header);
}

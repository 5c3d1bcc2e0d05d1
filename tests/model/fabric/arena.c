/* The shared memory, in blocks whose sizes are powers of two. Attaching it takes no descriptor. */
#include <errno.h>
#include <sys/shm.h>

#include "fabric/fabric.h"

enum { CACHE_LINE = 64 };

static struct block *free_blocks[64];
static uint64_t used = roundup(sizeof(struct arena), CACHE_LINE);

void arena_create(void)
{
    fabric.segment = shmget(IPC_PRIVATE, ARENA_SIZE, SHM_NORESERVE | 0666);
    fabric.arena = shmat(fabric.segment, NULL, 0);
    /* Linux lets others attach a removed segment, and frees it when the last has gone. */
    if ((intptr_t)fabric.arena == -1 || shmctl(fabric.segment, IPC_RMID, NULL) != 0)
        die("System V shared memory");
    fabric.arena->strict = true;
}

struct block *arena_take(size_t size)
{
    uint64_t rounded = round_up_to_power_of_two(MAX(size, CACHE_LINE));
    unsigned order = __builtin_ctzll(rounded);
    struct block *block = free_blocks[order];

    if (block) {
        LL_DELETE(free_blocks[order], block);
        memset(block_memory(block), 0, size);
        return block;
    }
    if (rounded > ARENA_SIZE - used) {
        errno = ENOMEM;
        die("the arena");
    }
    block = allocate(sizeof *block);
    *block = (struct block){.offset = used, .order = order};
    used += rounded;
    return block;
}

void arena_give(struct block *block)
{
    LL_PREPEND(free_blocks[block->order], block);
}

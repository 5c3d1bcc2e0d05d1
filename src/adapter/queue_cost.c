#include "adapter/queue_cost.h"

static const struct {
    uint32_t vendor;
    unsigned thread_kib;
    unsigned link_kib;
} known[] = {
    {0x15b3, 96, 40}, /* mlx5, by its PCI vendor ... */
    {0x02c9, 96, 40}, /* ... and by the number that its firmware reports */
    {0x8086, 68, 40}, /* irdma */
    {0x14e4, 96, 52}, /* bnxt_re */
    {0x19e5, 52, 20}, /* hns */
    {0xffffff, 0, 0}, /* Soft-RoCE's queues are the kernel's own memory */
};

struct queue_cost queue_cost_of(uint32_t vendor)
{
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].vendor == vendor)
            return (struct queue_cost){known[i].thread_kib * KIB, known[i].link_kib * KIB, false};
    return (struct queue_cost){96 * KIB, 52 * KIB, .is_guess = true};
}

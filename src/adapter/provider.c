#include "adapter/provider.h"

const struct provider *provider_of(uint32_t vendor)
{
    static const struct provider mlx5 = {96 * KIB, 40 * KIB, .has_sound_forms = true,
                                         .has_sound_windows = true};
    static const struct provider irdma = {68 * KIB, 40 * KIB, .has_sound_forms = true,
                                          .has_sound_windows = true};
    static const struct provider bnxt_re = {96 * KIB, 52 * KIB, .needs_receive_part = true,
                                            .is_unsafe_to_resize = true};
    static const struct provider hns = {.thread_cost = 52 * KIB, .link_cost = 16 * KIB};
    static const struct provider qedr = {76 * KIB, 36 * KIB, .needs_receive_part = true};
    static const struct provider rxe = {.has_sound_forms = true}; /* its queues are the kernel's */
    static const struct provider unknown = {96 * KIB, 52 * KIB, .is_guess = true};

    switch (vendor) {
    case 0x15b3: /* its PCI vendor ... */
    case 0x02c9: /* ... and the number that its firmware reports */
        return &mlx5;
    case 0x8086:
        return &irdma;
    case 0x14e4:
        return &bnxt_re;
    case 0x19e5:
        return &hns;
    case 0x1077:
        return &qedr;
    case SOFT_ROCE_VENDOR:
        return &rxe;
    default:
        return &unknown;
    }
}

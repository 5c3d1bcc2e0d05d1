/* Each profile follows a provider in rdma-core, at a version that distributions ship. */
#include "library/profile.h"

enum { PAGE = 4096, SGE = 16 };

static uint64_t pages(uint64_t size)
{
    return roundup(size, PAGE);
}

static uint32_t copy_faithfully(char *to, const struct ibv_sge *parts, int count)
{
    uint32_t length = 0;

    for (int i = 0; i < count; length += parts[i++].length)
        memcpy(to + length, (const void *)(uintptr_t)parts[i].addr, parts[i].length);
    return length;
}

/*
 * mlx5, version 44: mlx5_calc_sq_size. Every send slot has room for the headers of the largest
 * operation and for the largest inline write, and the queue is rounded up to a power of two.
 */
static uint64_t mlx5_queue_pair(struct ibv_qp_cap *cap)
{
    enum { HEADERS = 192, INLINE_HEADER = 4, BLOCK = 64, SLOT_MAX = 1024 };
    uint64_t inline_size =
        cap->max_inline_data ? roundup(INLINE_HEADER + cap->max_inline_data, SGE) : 0;
    uint64_t slot = roundup(HEADERS + MAX(inline_size, cap->max_send_sge * SGE), BLOCK);
    uint64_t sends = round_up_to_power_of_two(cap->max_send_wr * slot);

    if (slot > SLOT_MAX)
        return 0;
    cap->max_inline_data = slot > HEADERS ? slot - HEADERS - INLINE_HEADER : 0;
    cap->max_send_wr = sends / slot;
    if (cap->max_recv_wr)
        cap->max_recv_wr = round_up_to_power_of_two(cap->max_recv_wr);
    return pages(sends + cap->max_recv_wr * round_up_to_power_of_two(cap->max_recv_sge) * SGE);
}

static uint64_t mlx5_completion_queue(int *entries)
{
    *entries = (int)round_up_to_power_of_two(*entries + 1) - 1;
    return pages((*entries + 1) * UINT64_C(64));
}

/* mlx5_alloc_srq_buf doubles the queue, to have spare slots while a page fault holds some. */
static uint64_t mlx5_shared_queue(struct ibv_srq_attr *attributes)
{
    uint64_t slot = round_up_to_power_of_two(SGE + MAX(attributes->max_sge, 1) * SGE);
    uint64_t slots = round_up_to_power_of_two(2 * attributes->max_wr + 1);

    attributes->max_wr = round_up_to_power_of_two(attributes->max_wr + 1) - 1;
    attributes->max_sge = slot / SGE - 1;
    return pages(slots * slot);
}

/* irdma on the E810, version 42: irdma_get_wqe_shift. A slot is 1, 2, 4 or 8 quanta of 32 bytes. */
static unsigned irdma_quanta(uint32_t parts, uint32_t inline_size)
{
    return parts <= 1 && inline_size <= 8   ? 1
           : parts < 4 && inline_size <= 39 ? 2
           : parts < 8                      ? 4
                                            : 8;
}

static uint64_t irdma_queue_pair(struct ibv_qp_cap *cap)
{
    enum { INLINE_MAX = 101, QUANTUM = 32, RESERVED = 258 };
    uint64_t send = irdma_quanta(cap->max_send_sge + 1, cap->max_inline_data);
    uint64_t receive = irdma_quanta(cap->max_recv_sge, 0);
    uint64_t sends = round_up_to_power_of_two(cap->max_send_wr * send + RESERVED);
    uint64_t receives = round_up_to_power_of_two(cap->max_recv_wr * receive + 1);

    if (cap->max_inline_data > INLINE_MAX)
        return 0;
    cap->max_send_wr = (sends - RESERVED) / send;
    cap->max_recv_wr = (receives - 1) / receive;
    return pages(sends * QUANTUM) + pages(receives * QUANTUM) + PAGE;
}

/* A completion with immediate data takes two entries. */
static uint64_t irdma_completion_queue(int *entries)
{
    return pages((*entries + UINT64_C(1)) * 2 * 32) + PAGE;
}

/* irdma_upost_send looks at the first part alone, and sends a shorter write with no error. */
static uint32_t irdma_copy_inline(char *to, const struct ibv_sge *parts, int count)
{
    return copy_faithfully(to, parts, MIN(count, 1));
}

/* bnxt_re, version 44, with slots of a fixed size: bnxt_re_alloc_queues. */
static uint64_t bnxt_re_queue_pair(struct ibv_qp_cap *cap)
{
    enum { INLINE_MAX = 96, SLOT = 128, SEQUENCE_RECORD = 16, KEPT_FREE = 128 };
    uint64_t sends = round_up_to_power_of_two(cap->max_send_wr + 1 + KEPT_FREE);
    uint64_t receives = cap->max_recv_wr ? round_up_to_power_of_two(cap->max_recv_wr + 1) : 0;

    if (cap->max_inline_data > INLINE_MAX)
        return 0;
    if (cap->max_inline_data)
        cap->max_inline_data = INLINE_MAX;
    return pages(sends * (SLOT + SEQUENCE_RECORD)) + pages(receives * SLOT);
}

static uint64_t bnxt_re_completion_queue(int *entries)
{
    return pages(round_up_to_power_of_two(*entries + 1) * 32);
}

/* bnxt_re_srq_alloc_queue. */
static uint64_t bnxt_re_shared_queue(struct ibv_srq_attr *attributes)
{
    return pages(round_up_to_power_of_two(attributes->max_wr + 1) * 128);
}

/* bnxt_re_build_sge starts each part 16 bytes after the start of the last, whatever its length. */
static uint32_t bnxt_re_copy_inline(char *to, const struct ibv_sge *parts, int count)
{
    uint32_t length = 0;

    for (int i = 0; i < count; i++)
        length += copy_faithfully(to + i * SGE, &parts[i], 1);
    return length;
}

/*
 * bnxt_re, versions 47 to 56: bnxt_re_copy_data_to_pb steps through its buffer by bytes where it
 * means words, so the slots of a pushed request overlap. What the adapter makes of that is a guess.
 */
static uint32_t bnxt_re_push_inline(char *to, const struct ibv_sge *parts, int count)
{
    uint32_t length = copy_faithfully(to, parts, count);

    if (length > SGE)
        memmove(to + 2, to + SGE, length - SGE);
    return length;
}

/* mana, version 57: get_queue_size. It has four rings, and takes no inline data. */
static uint64_t mana_queue_pair(struct ibv_qp_cap *cap)
{
    enum { UNIT = 32, LARGE_HEADER = 32, SMALL_HEADER = 16 };
    uint64_t send = roundup(LARGE_HEADER + (MAX(cap->max_send_sge, 1) + 1) * SGE, UNIT);
    uint64_t receive = roundup(SMALL_HEADER + MAX(cap->max_recv_sge, 1) * SGE, UNIT);

    return pages(round_up_to_power_of_two(cap->max_send_wr * send)) + 3 * PAGE +
           pages(round_up_to_power_of_two(cap->max_recv_wr * receive));
}

static uint64_t mana_completion_queue(int *entries)
{
    return pages(round_up_to_power_of_two(*entries * UINT64_C(64)));
}

/* qedr: qelr_create_qp_buffers, with slots for the largest request. */
static uint64_t qedr_queue_pair(struct ibv_qp_cap *cap)
{
    enum { INLINE_MAX = 256, SEND_SLOT = 288, RECEIVE_SLOT = 4 * SGE };

    if (cap->max_inline_data > INLINE_MAX)
        return 0;
    cap->max_inline_data = INLINE_MAX;
    return pages((uint64_t)cap->max_send_wr * SEND_SLOT) +
           pages((uint64_t)cap->max_recv_wr * RECEIVE_SLOT);
}

static uint64_t qedr_completion_queue(int *entries)
{
    return pages((*entries + UINT64_C(1)) * 32);
}

/* qelr_create_srq_buffers: a header and four parts for each receive, and a page of counters. */
static uint64_t qedr_shared_queue(struct ibv_srq_attr *attributes)
{
    return pages(attributes->max_wr * UINT64_C(5) * SGE) + PAGE;
}

/*
 * hns, since "libhns: Fix the problem of sge nums": set_ext_sge_param cuts the inline size to a
 * limit from the kernel, and succeeds. The limit here is what fits in the slot itself.
 */
static uint64_t hns_queue_pair(struct ibv_qp_cap *cap)
{
    enum { INLINE_MAX = 32, SLOT = 64, PARTS_IN_SLOT = 2, DEPTH_MIN = 64 };
    uint64_t extra_parts = MAX(cap->max_send_sge, PARTS_IN_SLOT) - PARTS_IN_SLOT;

    if (cap->max_inline_data)
        cap->max_inline_data = MIN(round_up_to_power_of_two(cap->max_inline_data), INLINE_MAX);
    cap->max_send_wr = round_up_to_power_of_two(MAX(cap->max_send_wr, DEPTH_MIN));
    if (cap->max_recv_wr)
        cap->max_recv_wr = round_up_to_power_of_two(MAX(cap->max_recv_wr, DEPTH_MIN));
    return pages(cap->max_send_wr * SLOT) + pages(cap->max_send_wr * extra_parts * SGE) +
           pages(cap->max_recv_wr * round_up_to_power_of_two(cap->max_recv_sge) * SGE);
}

static uint64_t hns_completion_queue(int *entries)
{
    *entries = (int)round_up_to_power_of_two(MAX(*entries, 64));
    return pages(*entries * UINT64_C(32));
}

/* set_srq_param, on an adapter that keeps one part of each slot for itself. */
static uint64_t hns_shared_queue(struct ibv_srq_attr *attributes)
{
    enum { INDEX = 4 };
    uint64_t parts = round_up_to_power_of_two(attributes->max_sge + 1);

    if (!attributes->max_sge)
        return 0;
    attributes->max_wr = round_up_to_power_of_two(attributes->max_wr);
    attributes->max_sge = parts - 1;
    return pages(attributes->max_wr * parts * SGE) + pages((uint64_t)attributes->max_wr * INDEX);
}

static const struct profile profiles[] = {
    {
        .name = "mlx5",
        .vendor = 0x15b3,
        .max_sge = 30,
        .max_qp_wr = 32768,
        .max_cqe = 4194303,
        .control_us = 300,
        .size_queue_pair = mlx5_queue_pair,
        .size_completion_queue = mlx5_completion_queue,
        .size_shared_queue = mlx5_shared_queue,
        .resizes = true,
        .has_windows = true,
        .copy_inline = copy_faithfully,
    },
    {
        .name = "irdma",
        .vendor = 0x8086,
        .max_sge = 13,
        .max_qp_wr = 4063,
        .max_cqe = 1048575,
        .control_us = 500,
        .size_queue_pair = irdma_queue_pair,
        .size_completion_queue = irdma_completion_queue,
        .resizes = true,
        .copy_inline = irdma_copy_inline,
    },
    {
        .name = "bnxt_re",
        .vendor = 0x14e4,
        .max_sge = 6,
        .max_qp_wr = 65407,
        .max_cqe = 1048575,
        .control_us = 1000,
        .size_queue_pair = bnxt_re_queue_pair,
        .size_completion_queue = bnxt_re_completion_queue,
        .size_shared_queue = bnxt_re_shared_queue,
        .copy_inline = bnxt_re_copy_inline,
        .arms_at_poll = true,                /* bnxt_re_arm_cq */
        .loses_shared_receives = true,       /* bnxt_re_cleanup_cq */
        .shared_receives_need_a_part = true, /* bnxt_re_build_srqe does not pad */
    },
    {
        .name = "hns",
        .vendor = 0x19e5,
        .max_sge = 32,
        .max_qp_wr = 32768,
        .max_cqe = 4194304,
        .control_us = 200,
        .size_queue_pair = hns_queue_pair,
        .size_completion_queue = hns_completion_queue,
        .size_shared_queue = hns_shared_queue,
        .copy_inline = copy_faithfully,
    },
    {
        .name = "bnxt_re47",
        .vendor = 0x14e4,
        .max_sge = 6,
        .max_qp_wr = 65407,
        .max_cqe = 1048575,
        .control_us = 1000,
        .size_queue_pair = bnxt_re_queue_pair,
        .size_completion_queue = bnxt_re_completion_queue,
        .size_shared_queue = bnxt_re_shared_queue,
        .resizes = true,
        .copy_inline = bnxt_re_push_inline,
        .loses_shared_receives = true,
        .shared_receives_need_a_part = true,
    },
    {
        .name = "mana", /* Linux 6.12 gives it no vendor */
        .max_sge = 15,
        .max_qp_wr = 4096,
        .max_cqe = 1048576,
        .control_us = 1000,
        .size_queue_pair = mana_queue_pair,
        .size_completion_queue = mana_completion_queue,
        .copy_inline = copy_faithfully,
        .repeats_first_part = true, /* gdma_write_sge */
    },
    {
        .name = "qedr",
        .vendor = 0x1077,
        .max_sge = 4,
        .max_qp_wr = 32768,
        .max_cqe = 8388480,
        .control_us = 500,
        .size_queue_pair = qedr_queue_pair,
        .size_completion_queue = qedr_completion_queue,
        .size_shared_queue = qedr_shared_queue,
        .copy_inline = copy_faithfully,
        .shared_receives_need_a_part = true, /* qelr_post_srq_recv does not pad */
    },
};

const struct profile *profile_named(const char *name)
{
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++)
        if (strcmp(profiles[i].name, name) == 0)
            return &profiles[i];
    return NULL;
}

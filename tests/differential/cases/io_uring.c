/* io_uring, which reaches the kernel's socket with no call that Shunt could see. */
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "rig/rig.h"

static struct {
    int fd;
    struct io_uring_params layout;
    char *queues;
    struct io_uring_sqe *submission;
} ring;

static void *map_ring(size_t size, off_t offset)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, offset);

    REQUIRE(memory != MAP_FAILED);
    return memory;
}

static void set_up_ring(void)
{
    ring.fd = (int)syscall(SYS_io_uring_setup, 1, &ring.layout);
    if (ring.fd < 0)
        skip("this kernel does not allow io_uring");
    REQUIRE(ring.layout.features & IORING_FEAT_SINGLE_MMAP);
    ring.queues = map_ring(ring.layout.sq_off.array + sizeof(unsigned), IORING_OFF_SQ_RING);
    ring.submission = map_ring(sizeof *ring.submission, IORING_OFF_SQES);
}

static unsigned advance(unsigned offset)
{
    return atomic_fetch_add((_Atomic unsigned *)(ring.queues + offset), 1);
}

static long perform(int operation, void *bytes, unsigned size)
{
    const struct io_uring_cqe *completions = (void *)(ring.queues + ring.layout.cq_off.cqes);

    *ring.submission = (struct io_uring_sqe){
        .opcode = operation, .fd = near->fd, .addr = (uintptr_t)bytes, .len = size};
    advance(ring.layout.sq_off.tail);
    MUST(syscall(SYS_io_uring_enter, ring.fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0));
    long result = completions[advance(ring.layout.cq_off.head) % ring.layout.cq_entries].res;
    errno = (int)-result;
    return result < 0 ? -1 : result;
}

static void converse_through_the_ring(void)
{
    char bytes[100];

    RECEIVED(near, bytes, perform(IORING_OP_RECV, bytes, sizeof bytes));
    SENT(near, perform(IORING_OP_SEND, outgoing(near), 100));
    converse();
}

CASE(a_ring_reaches_an_older_connection, PLAIN)
{
    leave_data_both_ways(near);
    set_up_ring();
    converse_through_the_ring();
}

CASE(a_ring_reaches_a_newer_connection, PLAIN)
{
    set_up_ring();
    connect_ends(near);
    converse();
    stay_quiet();
    deliver(far, 5000);
    converse_through_the_ring();
}

/* A thread that waits in the middle of a call, as for a slow disk, holds up no other connection. */
#include <sys/mman.h>

#include "rig/rig.h"

enum { SIZE = 1000 };

static struct {
    char *page;
    int fd;
    _Atomic bool stalled, released;
} stall;

/* Stands in for a page, or a file, that takes its time to come. */
static void supply_the_page(int number)
{
    (void)number;
    stall.stalled = true;
    while (!stall.released)
        sleep_us(1000);
    mprotect(stall.page, SIZE, PROT_READ | PROT_WRITE);
}

static void send_the_page(struct end *end)
{
    (void)end;
    SEE(send(stall.fd, stall.page, SIZE, 0));
    stall.stalled = true;
}

static int other_end;

static void set_aside(struct end *end)
{
    other_end = end->fd;
    MUST(shutdown(other_end, SHUT_WR)); /* which the stalled socket has to be told of */
    end->fd = -1;
}

static void read_the_page(struct end *end)
{
    static char bytes[SIZE];

    (void)end;
    SEE(recv(other_end, bytes, sizeof bytes, MSG_WAITALL));
}

CASE(another_connection_upgrades_and_ends_meanwhile, PLAIN)
{
    /* The kernel would not raise the signal, so there the page is simply present. */
    int access = expected_path() == SHUNT_PATH_TCP ? PROT_READ : PROT_NONE;

    stall.page = mmap(NULL, SIZE, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stall.fd = near->fd;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = supply_the_page}, NULL);
    struct task *sender = start(near, send_the_page);
    AWAIT(stall.stalled);

    at(far, set_aside);
    connect_accelerated(near);
    put(far, 100);
    hang_up(far);
    take_to_the_end(near);

    stall.released = true;
    finish(sender);
    at(far, read_the_page);
    SEE(recv(stall.fd, &(char){0}, 1, 0));
}

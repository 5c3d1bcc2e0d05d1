/* The entry points that _FORTIFY_SOURCE calls instead. They are named, so any compiler reaches
 * them. */
#include "rig/rig.h"

ssize_t __read_chk(int fd, void *buffer, size_t size, size_t capacity);
ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t capacity, int flags);
ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t capacity, int flags,
                       struct sockaddr *address, socklen_t *length);
int __poll_chk(struct pollfd *entries, nfds_t count, int timeout, size_t capacity);
int __ppoll_chk(struct pollfd *entries, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t capacity);
int __dprintf_chk(int fd, int flag, const char *format, ...);

static char bytes[100];

CASE(reads_and_polls_see_the_data, STAYS_FAST)
{
    struct pollfd entry = {near->fd, POLLIN, 0};

    deliver(far, 1000);
    SEE(__poll_chk(&entry, 1, -1, sizeof entry));
    SEE(__ppoll_chk(&entry, 1, NULL, NULL, sizeof entry));
    RECEIVED(near, bytes, __read_chk(near->fd, bytes, 10, sizeof bytes));
    RECEIVED(near, bytes, __recv_chk(near->fd, bytes, 20, sizeof bytes, 0));
    RECEIVED(near, bytes, __recvfrom_chk(near->fd, bytes, 30, sizeof bytes, 0, NULL, NULL));
}

static void receive_text(struct end *end)
{
    PEEKED(end, bytes, recv(end->fd, bytes, 4, MSG_WAITALL));
}

CASE(dprintf_stays_in_order, PLAIN)
{
    put(near, 300);
    SEE(__dprintf_chk(near->fd, 1, "%d", 4242));
    take_unread(far);
    at(far, receive_text);
    converse();
}

static void overflow_read(struct end *end)
{
    _exit(__read_chk(end->fd, bytes, 20, 10) < 0);
}

static void overflow_recv(struct end *end)
{
    _exit(__recv_chk(end->fd, bytes, 20, 10, 0) < 0);
}

static void overflow_poll(struct end *end)
{
    struct pollfd entries[2] = {{end->fd, POLLIN, 0}, {end->fd, POLLIN, 0}};

    _exit(__poll_chk(entries, 2, 0, sizeof *entries) < 0);
}

static const struct named_action overflows[] = {
    {"read", overflow_read}, {"recv", overflow_recv}, {"poll", overflow_poll}};

CASE_FOR_EACH(an_overflow_still_aborts, TWO_PROCESSES, overflows)
{
    deliver(near, 100);
    puppet_perish(each->act);
}

/* Stands in for a faulty library, to test the watchdog: poll never returns. */
#include <poll.h>
#include <unistd.h>

int poll(struct pollfd *entries, nfds_t count, int timeout)
{
    (void)entries;
    (void)count;
    (void)timeout;
    for (;;)
        pause();
}

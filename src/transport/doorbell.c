#include "transport/doorbell.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/un.h>

#include "protocol/wake.h"
#include "runtime/real.h"
#include "runtime/unix_socket.h"

static PER_PROCESS struct object_pool doorbells;
static PER_PROCESS _Atomic unsigned named;

struct doorbell *doorbell_take(void)
{
    struct doorbell *doorbell = object_new(&doorbells, struct doorbell);

    if (!doorbell || own_is_open(&doorbell->eventfd) ||
        !own_adopt(&doorbell->eventfd, sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK)))
        return doorbell;
    doorbell_release(doorbell);
    return NULL;
}

void doorbell_release(struct doorbell *doorbell)
{
    object_free(&doorbells, doorbell);
}

/* A letter stands for each four bits, since a ring cannot afford snprintf. */
static socklen_t address_of(uint64_t name, struct sockaddr_un *address)
{
    const uint64_t each_byte = UINT64_MAX / 0xff;
    const uint64_t letters[] = {(name & 15 * each_byte) + 'a' * each_byte,
                                (name >> 4 & 15 * each_byte) + 'a' * each_byte};
    char *end = mempcpy(address->sun_path, "\0" DOORBELL_PREFIX, sizeof DOORBELL_PREFIX);

    address->sun_family = AF_UNIX;
    return (socklen_t)((char *)mempcpy(end, letters, sizeof letters) - (char *)address);
}

static void drop_name(struct doorbell *doorbell)
{
    own_close(&doorbell->socket);
    doorbell->name = 0;
    named--;
}

uint64_t doorbell_name(struct doorbell *doorbell)
{
    struct sockaddr_un address;

    if (likely(doorbell->name) || named >= own_allowance())
        return doorbell->name;
    named++;
    if (!sys_random(&doorbell->name, sizeof doorbell->name) ||
        unix_open(&doorbell->socket, SOCK_DGRAM) ||
        sys(SYS_bind, own_fd(&doorbell->socket), &address, address_of(doorbell->name, &address)))
        drop_name(doorbell);
    return doorbell->name;
}

void doorbell_take_ring(struct doorbell *doorbell)
{
    if (unix_receive(&doorbell->socket, &(char){0}, 1, NULL) == -EBADMSG)
        drop_name(doorbell);
}

bool doorbell_ring(const struct own_fd *from, uint64_t name)
{
    struct sockaddr_un address;
    socklen_t size = address_of(name, &address);

    return sys(SYS_sendto, own_fd(from), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, &address, size) == 1;
}

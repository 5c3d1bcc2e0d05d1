#include "transport/verbs/port.h"

#include <string.h>

#include "memory/containers.h"
#include "runtime/log.h"
#include "transport/verbs/device.h"

static PER_PROCESS struct {
    struct port *usable;
    uint16_t last_id;
} ports;

struct port *ports_first(void)
{
    return ports.usable;
}

static bool has_address(const struct port_description *port, const struct port_address *wanted)
{
    for (const struct port_address *address = port->addresses;
         address < port->addresses + port->address_count; address++)
        if (memcmp(address->gid.address, wanted->gid.address, sizeof wanted->gid.address) == 0 &&
            address->gid_index == wanted->gid_index && address->lid == wanted->lid &&
            address->partition == wanted->partition &&
            address->partition_index == wanted->partition_index)
            return true;
    return false;
}

static int faster_first(const struct port *a, const struct port *b)
{
    return (a->description.megabits < b->description.megabits) -
           (a->description.megabits > b->description.megabits);
}

/* Links that went to a slower port for want of this one would otherwise stay there. */
static void come_up(struct port *port)
{
    port->id = ++ports.last_id;
    DL_APPEND(ports.usable, port);
    for (const struct port *other = ports.usable; other; other = other->next)
        if (faster_first(port, other) < 0)
            for (struct port_user *user = other->users; user; user = user->next)
                if (user->has_been_faster)
                    user->on_outdated(user);
}

void port_update(struct port *port, const struct port_description *now)
{
    bool was_usable = port->description.address_count;
    bool is_usable = now->address_count;

    for (struct port_user *user = port->users; user; user = user->next)
        if (!has_address(now, &user->address) || now->mtu < port->description.mtu)
            user->on_outdated(user);
    port->description = *now;
    if (was_usable != is_usable)
        log_info("%s port %u is %s", port->device->listed.name, port->number,
                 is_usable ? "usable" : "not usable");
    if (is_usable && !was_usable)
        come_up(port);
    else if (was_usable && !is_usable)
        DL_DELETE(ports.usable, port);
    DL_SORT(ports.usable, faster_first);
}

void port_join(struct port_user *user, struct port *port, const struct port_address *address)
{
    device_acquire(port->device);
    port_leave(user);
    user->port = port;
    user->address = *address;
    DL_APPEND(port->users, user);
    port->user_count++;
}

void port_leave(struct port_user *user)
{
    struct port *port = user->port;

    if (!port)
        return;
    DL_DELETE(port->users, user);
    port->user_count--;
    user->port = NULL;
    device_release(port->device);
}

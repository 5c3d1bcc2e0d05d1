#include "process/lockdown.h"

#include "config/settings.h"
#include "process/dormant.h"
#include "runtime/counters_file.h"
#include "socket/enter.h"
#include "socket/off_switch.h"

/* Others, such as a tool that only enters the new root to run a program, get no thread. */
static bool may_upgrade_later(void)
{
    for (int fd = 0; fd < descriptor_end(); fd++) {
        struct socket *socket = socket_find(fd);
        bool may = socket && !socket->connection.tcp_only;

        if (socket)
            socket_unlock(socket);
        if (may || descriptor_is(fd, DESCRIPTOR_INHERITED))
            return true;
    }
    return false;
}

void lockdown_prepare(void)
{
    if (process.dormant || who_changes() != CALLER_PROGRAM)
        return;
    off_switch_prepare();
    if (!may_upgrade_later())
        return;
    counters_prepare();
    if (settings.transports.count && !settings.estimate &&
        off_switch_start_service() == REASON_NONE)
        peers_prepare_fully();
}

/* Shunt has one table for all threads, its own among them. */
void lockdown_expect_own_table(void)
{
    if (!process.dormant && (threads_were_started() || threads_of_program() != 1))
        dormant_enter(REASON_SANDBOX);
}

bool lockdown_end_threads(void)
{
    if (process.dormant || !threads_were_started())
        return false;
    dormant_enter(REASON_SANDBOX);
    return process.dormant;
}

void lockdown_expect_filter(const struct sock_fprog *filter)
{
    if (!filter || !filter_admits_shunt(filter))
        dormant_enter(REASON_SANDBOX);
}

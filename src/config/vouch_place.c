#include "config/vouch_place.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/settings.h"

/* Containers may share the run directory, and a service can vouch only within its own network. */
bool vouch_address(struct sockaddr_un *address)
{
    struct stat network;

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return fstatat(AT_FDCWD, "/proc/thread-self/ns/net", &network, 0) == 0 &&
           snprintf(address->sun_path, sizeof address->sun_path, "%s/vouch-%lu", settings_run_dir(),
                    (unsigned long)network.st_ino) < (int)sizeof address->sun_path;
}

bool vouch_is_installed(void)
{
    struct sockaddr_un address;
    struct stat status;

    return vouch_address(&address) && fstatat(AT_FDCWD, address.sun_path, &status, 0) == 0 &&
           S_ISSOCK(status.st_mode) && vouch_may_run_as(status.st_uid);
}

bool vouch_may_run_as(uid_t user)
{
    struct stat directory;

    return user == 0 || user == geteuid() ||
           (fstatat(AT_FDCWD, settings_run_dir(), &directory, 0) == 0 && user == directory.st_uid);
}

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/secret.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct secret secret;
    int file = memfd_create("secret", 0);

    INSIST(write(file, data, size) == (ssize_t)size && fchmod(file, 0600) == 0);
    snprintf(settings.secret_file, sizeof settings.secret_file, "/proc/self/fd/%d", file);
    if (secret_read(&secret) == REASON_NONE)
        INSIST(secret.length >= SECRET_MIN && secret.length <= min_u64(size, SECRET_MAX));
    close(file);
    return 0;
}

/* Makes reading the secret take for ever. */
#include "config/secret.h"
#include "runtime/real.h"
#include "util/clock.h"

enum reason __wrap_secret_read(struct secret *secret);

enum reason __wrap_secret_read(struct secret *secret)
{
    static const char line[] = "reading the secret\n";

    (void)secret;
    sys(SYS_write, 2, line, sizeof line - 1);
    for (;;)
        thread_nap(SECONDS);
}

/* Which of the adapters' counters of errors, losses and congestion have grown. */
#include <glob.h>
#include <inttypes.h>
#include <string.h>

#include "cli/command.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/dossier.h"
#include "cli/doctor/rdma.h"
#include "util/compiler.h"

static glob_t files;
static uint64_t *before;

/* Each driver has names of its own. */
static bool counts_trouble(const char *name)
{
    static const char *const words[] = {"err", "drop",   "discard", "retr",  "timeout",
                                        "nak", "out_of", "dup",     "seq",   "rnr",
                                        "cnp", "ecn",    "downed",  "exceed"};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    return false;
}

static uint64_t value_in(const char *path)
{
    char text[32];

    return read_sysfs(path, text, sizeof text) ? strtoull(text, NULL, 10) : 0;
}

void read_error_counters(void)
{
    for (const struct found_port *port = found_ports.each;
         port < found_ports.each + found_ports.count; port++) {
        char *pattern = new_text("%s/ports/%u/*counters/*", port->path, port->number);

        glob(pattern, files.gl_pathc ? GLOB_APPEND : 0, NULL, &files);
        free(pattern);
    }
    before = allocated(calloc(files.gl_pathc + 1, sizeof *before));
    for (size_t i = 0; i < files.gl_pathc; i++)
        before[i] = value_in(files.gl_pathv[i]);
}

void check_error_counters(void)
{
    unsigned watched = 0;
    unsigned grown = 0;

    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *path = files.gl_pathv[i];
        uint64_t now = value_in(path);
        bool is_watched = counts_trouble(basename(path));

        watched += is_watched;
        if (now > before[i] && is_watched) {
            finding(VERDICT_WARN, "errors",
                    grown++ ? NULL
                            : "if these count losses or congestion, have the switches protect the "
                              "class above, with PFC or ECN",
                    "%s grew by %" PRIu64, path, now - before[i]);
        } else if (now) {
            dossier_add("%s: %" PRIu64 ", then %" PRIu64 "\n", path, before[i], now);
        }
    }
    if (!watched)
        finding(VERDICT_SKIP, "errors", NULL, "no adapter here has error counters");
    else if (!grown)
        finding(VERDICT_OK, "errors", NULL, "none of %u error counters has grown", watched);
}

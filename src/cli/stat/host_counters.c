#include "cli/stat/host_counters.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <uthash.h>

#include "cli/command.h"
#include "config/settings_values.h"
#include "stats/record.h"

struct sample {
    uint64_t value;
    UT_hash_handle hh;
    char series[];
};

static struct sample *of_host, *of_processes;

static struct sample *sample_in(struct sample **samples, const char *series)
{
    struct sample *sample = NULL;

    HASH_FIND_STR(*samples, series, sample);
    if (!sample) {
        sample = allocated(calloc(1, sizeof *sample + strlen(series) + 1));
        memcpy(sample->series, series, strlen(series) + 1);
        HASH_ADD_STR(*samples, series, sample);
    }
    return sample;
}

static int name_length(const char *series)
{
    return (int)strcspn(series, "{");
}

void host_counters_read(FILE *earlier)
{
    char *line = NULL;

    for (size_t size = 0; getline(&line, &size, earlier) > 0;) {
        char *value = strrchr(line, ' ');

        if (!value || line[0] == '#')
            continue;
        *value++ = '\0';
        if (strstr(line, "_total") == line + name_length(line) - strlen("_total"))
            sample_in(value_starts_with(line, HOST_PREFIX) ? &of_host : &of_processes, line)
                ->value = strtoull(value, NULL, 10);
    }
    free(line);
}

void host_counters_add(char *host_series, char *series, uint64_t value)
{
    add_to(&sample_in(&of_host, host_series)->value,
           value - MIN(value, sample_in(&of_processes, series)->value));
    free(host_series);
    free(series);
}

static int by_series(const struct sample *a, const struct sample *b)
{
    return strcmp(a->series, b->series);
}

void host_counters_print(FILE *out)
{
    const char *last = "";

    HASH_SORT(of_host, by_series);
    for (const struct sample *sample = of_host; sample; sample = sample->hh.next) {
        int length = name_length(sample->series);

        if (length != name_length(last) || strncmp(last, sample->series, length) != 0)
            fprintf(out,
                    "# HELP %.*s The sum over this host's processes, ended ones included\n"
                    "# TYPE %.*s counter\n",
                    length, sample->series, length, sample->series);
        fprintf(out, "%s %" PRIu64 "\n", sample->series, sample->value);
        last = sample->series;
    }
}

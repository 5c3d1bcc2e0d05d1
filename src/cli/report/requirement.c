#include "cli/report/requirement.h"

#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output/text.h"

static double read_share(const char *text)
{
    char *number = new_text("%s", text);
    char *end = strchr(number, ',');

    if (end)
        *end = '.';

    double share = strtod(number, &end);
    bool has_digits = end > number;

    end += strspn(end, " ");
    if (*end == '%' || share > 1)
        share /= 100;
    if (!has_digits || end[*end == '%'] || !(share >= 0 && share <= 1))
        usage_error("--require takes a share, such as 90%% or 0.9, not \"%s\"", text);
    free(number);
    return share;
}

struct requirement requirement_read(int argc, char **argv)
{
    const char *next = optind < argc ? argv[optind] : "";

    /* getopt takes an optional value only after an equals sign. */
    if (!optarg && next[0] && !next[strspn(next, "0123456789.,%")] && strpbrk(next, "0123456789"))
        optarg = argv[optind++];
    return (struct requirement){true, optarg ? read_share(optarg) : 0};
}

const char *requirement_failure(const struct requirement *requirement, const struct totals *totals)
{
    static char text[128];

    if (!requirement->given)
        return NULL;
    if (totals_fast_bytes(totals) == 0)
        return "nothing was accelerated";
    /* Executors dial their driver, so one that is out of sight still shows if it lacks Shunt. */
    if (totals_miss_executors(totals) &&
        (requirement->share > 0 || totals->coverage.accepted_without_peer))
        return "nothing shows that the executors were accelerated";
    snprintf(text, sizeof text, "%s of the bytes were accelerated, and %g%% must be",
             share_text(totals_fast_share(totals)).text, 100 * requirement->share);
    return totals_fast_share(totals) < requirement->share ? text : NULL;
}

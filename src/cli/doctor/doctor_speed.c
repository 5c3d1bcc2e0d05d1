/* Measures a pair of hosts on TCP and under Shunt, in turn, and says which is better at what. */
#include <math.h>
#include <stdio.h>

#include "cli/command.h"
#include "cli/doctor/doctor.h"
#include "cli/output/text.h"
#include "cli/report/statistics.h"

enum { ROUNDS = 3 };

/* A smaller difference than this is not worth a verdict, however steady it is. */
#define MARGIN 1.05

static const struct {
    const char *check, *name, *unit;
    double scale;
    bool is_rate;
} figures[FIGURES] = {
    [ROUND_TRIP] = {"latency", "a round trip of 64 B", "us", 1e-3, false},
    [ONE_STREAM] = {"stream", "one stream", "Gbit/s", 8e-9, true},
    [SEVERAL_STREAMS] = {"streams", "four streams", "Gbit/s", 8e-9, true},
    [SENDERS_CPU] = {"send-cpu", "the sender's CPU for a GiB", "ms", 1e-6, false},
    [RECEIVERS_CPU] = {"recv-cpu", "the receiver's CPU for a GiB", "ms", 1e-6, false},
};

enum outcome { SHUNT_IS_WORSE, NO_DIFFERENCE, SHUNT_IS_BETTER };

/* With so few rounds, a difference counts only if all of one side's lie beyond the other's. */
static enum outcome judge(enum figure figure, const struct spread *tcp, const struct spread *shunt)
{
    if (shunt->min > MARGIN * tcp->max)
        return figures[figure].is_rate ? SHUNT_IS_BETTER : SHUNT_IS_WORSE;
    if (tcp->min > MARGIN * shunt->max)
        return figures[figure].is_rate ? SHUNT_IS_WORSE : SHUNT_IS_BETTER;
    return NO_DIFFERENCE;
}

static void append(char **list, const char *item)
{
    char *longer = new_text("%s%s%s", *list ? *list : "", *list ? ", " : "", item);

    free(*list);
    *list = longer;
}

static char *report(double values[FIGURES][2][ROUNDS])
{
    static const char *const words[] = {"worse", "no clear difference", "better"};
    char *lists[SHUNT_IS_BETTER + 1] = {0};

    for (enum figure figure = 0; figure < FIGURES; figure++) {
        struct spread tcp = spread_of(values[figure][false], ROUNDS);
        struct spread shunt = spread_of(values[figure][true], ROUNDS);
        enum outcome outcome = judge(figure, &tcp, &shunt);

        finding(outcome == SHUNT_IS_WORSE ? VERDICT_WARN : VERDICT_OK, figures[figure].check, NULL,
                "%s: %.4g %s (%.4g to %.4g) with Shunt, and %.4g (%.4g to %.4g) on TCP: %s",
                figures[figure].name, shunt.mean, figures[figure].unit, shunt.min, shunt.max,
                tcp.mean, tcp.min, tcp.max, words[outcome]);
        append(&lists[outcome], figures[figure].name);
    }

    const char *worse = lists[SHUNT_IS_WORSE];
    const char *better = lists[SHUNT_IS_BETTER];
    char *verdict =
        worse && better
            ? new_text("Shunt is slower than TCP here for %s. It is better for %s.", worse, better)
        : worse  ? new_text("Shunt is slower than TCP here, for %s, and better for nothing.", worse)
        : better ? new_text("Shunt is better than TCP here for %s, and worse for nothing.", better)
                 : new_text("Shunt is neither clearly better nor worse than TCP here.");
    for (enum outcome outcome = 0; outcome <= SHUNT_IS_BETTER; outcome++)
        free(lists[outcome]);
    return verdict;
}

static bool is_sound(const struct probe_result *result, bool with_shunt)
{
    const struct shunt_info *info = &result->info;
    double fast = (double)(info->sent_fast + info->received_fast);
    double share = fast / (fast + (double)(info->sent_tcp + info->received_tcp));
    const char *remedy = "read the log in the file that is named below";

    if (result->outcome != PROBE_COMPLETE)
        finding(VERDICT_FAIL, "speed", remedy, "%s", result->problem);
    else if (with_shunt && !(share > 0.9))
        finding(VERDICT_FAIL, "speed", remedy, "under load, only %s of the bytes stayed off TCP",
                share_text(isnan(share) ? 0 : share).text);
    else
        return true;
    return false;
}

char *check_speed(struct probe_request request)
{
    double values[FIGURES][2][ROUNDS];

    request.measures = true;
    for (unsigned turn = 0; turn < 2 * ROUNDS; turn++) {
        bool with_shunt = (turn + 1) / 2 % 2;
        struct probe_result result = run_probe(&request, with_shunt);

        if (!is_sound(&result, with_shunt))
            return NULL;
        for (enum figure figure = 0; figure < FIGURES; figure++)
            values[figure][with_shunt][turn / 2] =
                (double)result.figures[figure] * figures[figure].scale;
    }
    return report(values);
}

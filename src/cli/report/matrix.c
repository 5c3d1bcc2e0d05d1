/* The web page's picture of the bytes from each host to each other. */
#include "cli/output/text.h"
#include "cli/report/summary.h"

enum { MATRIX_HOSTS = 64, LABELLED_HOSTS = 12 };

struct axis {
    const char *hosts[MATRIX_HOSTS];
    size_t count;
    bool is_cut;
};

static void add_to_axis(struct axis *axis, const char *host)
{
    for (size_t i = 0; i < axis->count; i++)
        if (axis->hosts[i] == host)
            return;
    axis->is_cut = axis->count == MATRIX_HOSTS;
    if (!axis->is_cut)
        axis->hosts[axis->count++] = host;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* Where not all fit, those with the most bytes on TCP matter most. */
static struct axis axis_of(const struct summary *summary)
{
    const struct traffic *lists[] = {summary->tcp_pairs, summary->flows};
    struct axis axis = {0};

    for (size_t i = 0; i < 2; i++) {
        for (const struct traffic *each = lists[i]; each && !axis.is_cut; each = each->hh.next) {
            add_to_axis(&axis, each->key.from);
            add_to_axis(&axis, each->key.to);
        }
    }
    qsort(axis.hosts, axis.count, sizeof *axis.hosts, by_name);
    return axis;
}

static int blend(int on_tcp, int off_tcp, double share)
{
    return (int)(on_tcp + (off_tcp - on_tcp) * share);
}

static void put_cell(const struct traffic *flows, struct traffic_key key, bool labelled, FILE *out)
{
    struct traffic *flow = NULL;

    HASH_FIND(hh, flows, &key, sizeof key, flow);
    if (!flow) {
        fputs("<td>", out);
        return;
    }

    uint64_t bytes = add_counts(flow->amounts.fast_bytes, flow->amounts.tcp_bytes);
    double share = (double)flow->amounts.fast_bytes / (double)bytes;
    double largest = (double)add_counts(flows->amounts.fast_bytes, flows->amounts.tcp_bytes);

    fprintf(out, "<td style='background:rgba(%d,%d,%d,%.2f)' title='", blend(232, 77, share),
            blend(131, 141, share), blend(58, 230, share), 0.3 + 0.6 * (double)bytes / largest);
    html_put(out, "", key.from, " to ");
    html_put(out, "", key.to, ": ");
    html_put(out, "", share_text(share).text, " of ");
    fprintf(out, "%s accelerated'>", size_text(bytes).text);
    if (labelled) {
        html_put(out, "<b>", share_text(share).text, "</b><br>");
        fputs(size_text(bytes).text, out);
    }
}

void summary_show_matrix(const struct summary *summary, FILE *out)
{
    struct axis axis = axis_of(summary);
    bool labelled = axis.count <= LABELLED_HOSTS;

    fprintf(out,
            "<h2>From host to host</h2>\n<p class=note>Each row sends to each column. The colour "
            "gives the share that was accelerated, and its depth the bytes.%s</p>\n"
            "<div class=wide><table class='matrix%s'><thead><tr><th>",
            axis.is_cut ? " Only the hosts with the most bytes on TCP are shown." : "",
            labelled ? "" : " dense");
    for (size_t to = 0; to < axis.count; to++)
        html_put(out, "<th>", axis.hosts[to], "");
    fputs("<tbody>", out);
    for (size_t from = 0; from < axis.count; from++) {
        html_put(out, "\n<tr><th>", axis.hosts[from], "");
        for (size_t to = 0; to < axis.count; to++)
            put_cell(summary->flows, (struct traffic_key){axis.hosts[from], axis.hosts[to], 0, 0},
                     labelled, out);
    }
    fputs("</table></div>\n", out);
}

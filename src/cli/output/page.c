#include "cli/output/page.h"

#include <math.h>
#include <string.h>

#include "cli/command.h"
#include "cli/output/text.h"

enum { ROWS_IN_TEXT = 20, ROWS_IN_HTML = 50 };

/* Blue and orange, which also differ for those who cannot tell red from green. */
static const char head[] =
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n"
    "<meta name=viewport content='width=device-width'>\n<title>Shunt report</title>\n<style>\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2330;background:#fff;max-width:1100px;"
    "margin:2em auto;padding:0 1em;overflow-wrap:anywhere}\n"
    "h1{font-size:1.5em}h2{font-size:1.15em;margin:2em 0 .4em}\n"
    ".mend{border-left:4px solid #e8833a;background:#fdf3ea;padding:.6em 1em}\n"
    "pre{background:#f3f4f7;padding:.3em 1em;margin:0;overflow-x:auto}\n"
    ".note{color:#5a6475}.wide{overflow-x:auto}\n"
    "table{border-collapse:collapse}.rows{width:100%}\n"
    "th,td{padding:.25em .6em;text-align:left}th{font-weight:600;white-space:nowrap}\n"
    ".rows th{font-size:.75em;letter-spacing:.04em;color:#5a6475}\n"
    ".rows td{overflow-wrap:break-word;border-top:1px solid "
    "#e3e6ec}.n{text-align:right;white-space:nowrap}\n"
    ".chart{width:24%;min-width:8em}.bar{display:flex;height:1em}\n"
    ".fast{background:#2f6fd0}.tcp{background:#e8833a}\n"
    ".key{display:inline-block;width:.8em;height:.8em;margin:0 .3em}\n"
    ".matrix td{border:1px solid #fff;background:#f3f4f7;text-align:center;white-space:nowrap}\n"
    ".matrix th{font-weight:400;max-width:16em;overflow:hidden;text-overflow:ellipsis}\n"
    ".dense{font-size:10px;line-height:1}.dense td,.dense th{padding:0 2px;min-width:9px}\n"
    ".dense thead th{writing-mode:vertical-rl;max-height:14em;padding:2px 0}\n"
    "</style>\n";

struct page page_open_html(const char *path, int failure_status)
{
    FILE *out = strcmp(path, "-") == 0 ? stdout : fopen(path, "we");

    if (!out)
        die(failure_status, "cannot write %s: %m", path);
    fputs(head, out);
    return (struct page){out, true, PAGE_EMPTY};
}

void page_close_html(struct page *page, const char *path, int failure_status)
{
    fputs("</html>\n", page->out);
    if (page->out != stdout && (ferror(page->out) | fclose(page->out)))
        die(failure_status, "cannot write %s: %m", path);
}

void html_put(FILE *out, const char *before, const char *text, const char *after)
{
    char *shown = printable(text);

    fputs(before, out);
    for (const char *c = shown; *c; c++)
        fprintf(out, strchr("&<>\"'", *c) ? "&#%d;" : "%c", *c);
    fputs(after, out);
    free(shown);
}

void html_put_bar(FILE *out, struct bar bar, double largest)
{
    double unit = 100 / fmax(largest, 1);

    fprintf(out,
            "<div class=bar><i class=fast style=width:%.2f%%></i>"
            "<i class=tcp style=width:%.2f%%></i></div>",
            (double)bar.fast * unit, (double)bar.tcp * unit);
}

void page_say(struct page *page, enum style style, char *text)
{
    static const struct {
        const char *lead, *open, *close;
    } styles[] = {
        [STYLE_VERDICT] = {"", "<h1>", "</h1>\n"},
        [STYLE_PLAIN] = {"", "<p>", "</p>\n"},
        [STYLE_MEND] = {"Mend first: ", "<p class=mend><b>Mend first:</b> ", "</p>\n"},
        [STYLE_NOTE] = {"", "<p class=note>", "</p>\n"},
        [STYLE_COMMAND] = {"    ", "<pre>", "</pre>\n"},
    };

    if (!text)
        return;

    char *shown = printable(text);
    if (page->is_html)
        html_put(page->out, styles[style].open, text, styles[style].close);
    else
        fprintf(page->out, "%s%s%s\n", page->place == PAGE_AFTER_TABLE ? "\n" : "",
                styles[style].lead, shown);
    page->place = PAGE_AFTER_SENTENCES;
    free(shown);
    free(text);
}

unsigned page_rows(const struct page *page)
{
    return page->is_html ? ROWS_IN_HTML : ROWS_IN_TEXT;
}

static void put_rows(const struct table *table, FILE *out)
{
    size_t columns = strlen(table->alignment);
    double largest = 0;

    for (size_t i = 0; i < table->bar_count; i++)
        largest = fmax(largest, (double)table->bars[i].fast + (double)table->bars[i].tcp);
    for (size_t i = 0; i < table->count; i++) {
        size_t row = i / columns;

        fprintf(out, "%s<t%c%s>", i % columns ? "" : "\n<tr>", row ? 'd' : 'h',
                table->alignment[i % columns] == 'r' ? " class=n" : "");
        html_put(out, "", table->cells[i], "");
        if ((i + 1) % columns || !row || row > table->bar_count)
            continue;
        fputs("<td class=chart>", out);
        html_put_bar(out, table->bars[row - 1], largest);
    }
}

void page_table(struct page *page, const char *heading, struct table *table, unsigned all_rows)
{
    unsigned rows = table->count / strlen(table->alignment) - 1;

    if (rows && page->is_html) {
        html_put(page->out, "<h2>", heading, "</h2>\n<div class=wide><table class=rows>");
        put_rows(table, page->out);
        fputs("</table></div>\n", page->out);
    } else if (rows) {
        fputs(page->place ? "\n" : "", page->out);
        table_finish(table, page->out, "");
    }
    table_free(table);
    if (rows && all_rows > rows) {
        page->place = PAGE_AFTER_SENTENCES;
        page_say(page, STYLE_NOTE, new_text("and %u more, which --json lists", all_rows - rows));
    }
    if (rows)
        page->place = PAGE_AFTER_TABLE;
}

#include "cli/output/table.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "cli/command.h"
#include "cli/output/text.h"

enum { GAP = 2 };

void table_cell(struct table *table, const char *format, ...)
{
    va_list arguments;
    char text[1024];

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (table->count == table->capacity) {
        table->capacity = 2 * table->capacity + 16;
        table->cells = allocated(reallocarray(table->cells, table->capacity, sizeof(char *)));
    }
    table->cells[table->count++] = printable(text);
}

void table_titles(struct table *table, const char *titles)
{
    for (const char *end = titles; *end; titles = end + 1) {
        end = strchrnul(titles, ',');
        table_cell(table, "%.*s", (int)(end - titles), titles);
    }
}

void table_bar(struct table *table, struct bar bar)
{
    table->bars = allocated(reallocarray(table->bars, table->bar_count + 1, sizeof bar));
    table->bars[table->bar_count++] = bar;
}

void table_free(struct table *table)
{
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i]);
    free(table->cells);
    free(table->bars);
    *table = (struct table){.alignment = table->alignment};
}

static int characters(const char *text)
{
    int count = 0;

    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void table_finish(struct table *table, FILE *out, const char *indent)
{
    size_t columns = strlen(table->alignment);
    int *widths = allocated(calloc(columns, sizeof *widths));
    int owed = 0; /* spaces, held back so that no line ends with any */

    for (size_t i = 0; i < table->count; i++)
        widths[i % columns] = MAX(widths[i % columns], characters(table->cells[i]));
    for (size_t i = 0; i < table->count; i++) {
        size_t column = i % columns;
        char *cell = table->cells[i];
        int padding = widths[column] - characters(cell);
        bool right = table->alignment[column] == 'r';

        if (column == 0) {
            fputs(indent, out);
            owed = 0;
        }
        owed += right ? padding : 0;
        if (*cell) {
            fprintf(out, "%*s%s", owed, "", cell);
            owed = 0;
        }
        owed += GAP + (right ? 0 : padding);
        if (column == columns - 1)
            fputc('\n', out);
    }
    free(widths);
    table_free(table);
}

#include "api/metrics_text.h"

#include <stdio.h>
#include <string.h>

#include "util/text.h"

#define VALUE_SIZE 257 /* of a label; a longer one is cut */

void sheet_family(struct sheet *sheet, const char *name, const char *help)
{
    sheet->name = name;
    sheet->help = help;
}

static void introduce(struct sheet *sheet)
{
    const char *suffix = strrchr(sheet->name, '_');

    sheet->failed |=
        evbuffer_add_printf(sheet->text, "# HELP gputally_%s %s\n# TYPE gputally_%s %s\n",
                            sheet->name, sheet->help, sheet->name,
                            text_equal(suffix, "_total") ? "counter" : "gauge") < 0;
    sheet->help = NULL;
}

/* A big hub writes over a hundred thousand of these, and most are whole numbers. */
void sheet_add(struct sheet *sheet, const char *labels, int64_t value, double unit)
{
    char line[LABELS_SIZE + 128];

    if (value < 0 || sheet->failed)
        return;

    char *end = stpcpy(stpcpy(stpcpy(stpcpy(line, "gputally_"), sheet->name), "{"), labels);
    end += value % (int64_t)unit == 0
               ? snprintf(end, 32, "} %lld\n", (long long)(value / (int64_t)unit))
               : snprintf(end, 32, "} %.15g\n", (double)value / unit);
    if (sheet->help)
        introduce(sheet);
    sheet->failed |= evbuffer_add(sheet->text, line, (size_t)(end - line)) < 0;
}

void sheet_add_with(struct sheet *sheet, const char *labels, const char *name, const char *text,
                    int64_t value, double unit)
{
    char more[LABELS_SIZE];

    stpcpy(more, labels);
    labels_add(more, name, text);
    sheet_add(sheet, more, value, unit);
}

void labels_add(char labels[LABELS_SIZE], const char *name, const char *value)
{
    char plain[VALUE_SIZE];
    size_t used = strlen(labels);

    if (!value || !*value)
        return;
    text_printable(plain, sizeof(plain), value);
    if (used + strlen(name) + 2 * strlen(plain) + sizeof(",=\"\"") > LABELS_SIZE)
        return;

    char *out = stpcpy(stpcpy(stpcpy(labels + used, used ? "," : ""), name), "=\"");
    for (const char *c = plain; *c; c++) {
        if (*c == '"' || *c == '\\')
            *out++ = '\\';
        *out++ = *c;
    }
    stpcpy(out, "\"");
}

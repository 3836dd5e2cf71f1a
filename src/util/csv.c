#include "util/csv.h"

#include <string.h>

#include "util/text.h"

/* A spreadsheet takes a cell that begins with one of these for a formula, unless an apostrophe
 * comes first. */
void csv_print_text(FILE *out, const char *text)
{
    char safe[4096];
    bool formula = *text && strchr("=+-@", *text);
    bool quoted = strpbrk(text_printable(safe, sizeof(safe), text), ",;\"");

    fprintf(out, "%s%s", quoted ? "\"" : "", formula ? "'" : "");
    for (const char *c = safe; *c; c++)
        fprintf(out, *c == '"' ? "\"%c" : "%c", *c);
    fprintf(out, "%s", quoted ? "\"" : "");
}

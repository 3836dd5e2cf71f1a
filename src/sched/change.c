#include "sched/change.h"

#include <stdarg.h>
#include <stdlib.h>

#include "util/command.h"
#include "util/text.h"

/* A hub's first start after an upgrade may migrate large books. */
#define SYSTEMCTL_TIMEOUT HOUR
#define OUTPUT_LIMIT      65536

PRINTF_LIKE(2, 0) static void put_line(FILE *out, const char *format, va_list args)
{
    char line[2048], printable[sizeof(line)];

    if (!out)
        return;
    vsnprintf(line, sizeof(line), format, args);
    fprintf(out, "%s\n", text_printable(printable, sizeof(printable), line));
    fflush(out);
}

void changes_tell(struct changes *changes, const char *format, ...)
{
    va_list args;

    changes->count++;
    va_start(args, format);
    put_line(changes->out, format, args);
    va_end(args);
}

void changes_remark(const struct changes *changes, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    put_line(changes->out, format, args);
    va_end(args);
}

static int systemctl(const char *verb, const char *unit, struct error *err)
{
    struct command_result result;

    if (command_run((const char *[]){"systemctl", verb, unit, NULL}, NULL, SYSTEMCTL_TIMEOUT,
                    OUTPUT_LIMIT, &result, err) < 0)
        return -1;
    free(result.out);
    return result.status ? error_set(err, "`systemctl %s` failed: %s", verb, result.errors) : 0;
}

int changes_systemctl(struct changes *changes, const char *verb, const char *unit,
                      struct error *err)
{
    changes_tell(changes, "run: systemctl %s%s%s", verb, unit ? " " : "", text_or_empty(unit));
    return changes->dry_run ? 0 : systemctl(verb, unit, err);
}

bool changes_unit_is(const char *question, const char *unit)
{
    return systemctl(question, unit, NULL) == 0;
}

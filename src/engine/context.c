#include "engine/context.h"

#include <stdarg.h>
#include <stdio.h>

void engine_log(struct engine *engine, enum log_level level, const char *format, ...)
{
    struct log_line *entry = array_push(&engine->effects.log);
    va_list arguments;

    if (!entry)
        return;
    entry->level = level;
    va_start(arguments, format);
    vsnprintf(entry->line.text, sizeof(entry->line.text), format, arguments);
    va_end(arguments);
}
